//! The drain's dry run: the ledger is asked round by round, and replacements arrive as placement predicts.

use std::collections::{BTreeMap, BTreeSet};

use super::{Event, Harm, Ledger, Move, Next, Phase, PodIndex, Progress, Reason};
use crate::plan::{Baseline, Census, PodPlan};
use crate::snapshot::WorkloadId;

#[derive(Default)]
pub struct Rehearsal {
    /// For each pod that goes, in which round, and whether by a surge.
    pub moves: Vec<Option<(u32, bool)>>,
    /// What would hold a pod permanently. Each was waived, so that the rest could be seen too.
    pub obstacles: Vec<Obstacle>,
    /// The workloads that have no available pod once the nodes are off.
    pub dark: BTreeSet<WorkloadId>,
}

pub struct Obstacle {
    pub pod: PodIndex,
    pub reason: Reason,
    /// The pod's workload at that moment.
    pub available: u32,
    pub wanted: u32,
    pub pace: u32,
    /// How many of its PDBs' pods had gone by then with no successor to come.
    pub lost_before: u32,
    /// One more pod would have made its PDBs allow it.
    pub surge_helps: bool,
}

pub fn rehearse<'a>(
    census: &Census<'a>,
    baselines: &'a BTreeMap<WorkloadId, Baseline>,
    pods: &'a [PodPlan],
    heeds_pdbs: bool,
) -> Rehearsal {
    let mut ledger =
        Ledger::open(census, baselines, pods.iter().map(|entry| (entry, Progress::of(&entry.pod))), heeds_pdbs);
    let mut rehearsal = Rehearsal { moves: vec![None; pods.len()], ..Rehearsal::default() };
    // What is under way already belongs to the first round.
    for (index, entry) in ledger.entries.iter().enumerate().filter(|(_, entry)| entry.plan.role.is_work()) {
        let is_under_way = !entry.plan.moves() || entry.progress.phase != Phase::InPlace;
        rehearsal.moves[index] = is_under_way.then_some((1, entry.is_surged));
    }
    let at_best = ledger.pdbs.iter().map(|pdb| pdb.balance.available + pdb.balance.coming).collect::<Vec<_>>();
    let (mut step, mut idle_rounds) = (1, 0);
    while !ledger.queue.is_empty() {
        let (mut has_moved, mut has_started) = (false, false);
        for pod in ledger.queue() {
            let next = match rehearsal.waive_obstacles(&mut ledger, pod, &at_best) {
                Next::Go(next) => Some(next),
                // Only a change from outside, such as a PDB that somebody loosens, lets it go on from here.
                _ if idle_rounds > 1 && !has_moved && ledger.entries[pod].progress.phase != Phase::Gone => {
                    Some(if ledger.entries[pod].stays { Move::SwitchOff } else { Move::Evict })
                }
                _ => None,
            };
            if let Some(next) = next.filter(|next| *next != Move::SwitchOff && rehearsal.moves[pod].is_none()) {
                (rehearsal.moves[pod], has_started) = (Some((step, next == Move::Surge)), true);
            }
            has_moved |= next.is_some();
            ledger.apply(next.map_or(Event::Stayed(pod), |next| Event::Began(pod, next)));
            // The time that it spends out of its Services is part of its round.
            if next == Some(Move::LeaveServices) {
                ledger.apply(Event::Began(pod, Move::Evict));
            }
        }
        ledger.apply(Event::Settled);
        step += u32::from(has_started);
        idle_rounds = if has_moved { 0 } else { idle_rounds + 1 };
    }
    let is_dark = |workload: &&super::WorkloadAccount<'_>| {
        workload.foreseen == Some(Harm::GoesDark) && workload.balance.available + workload.balance.coming == 0
    };
    rehearsal.dark = ledger.workloads.iter().filter(is_dark).map(|workload| workload.id.clone()).collect();
    rehearsal
}

impl Rehearsal {
    fn waive_obstacles(&mut self, ledger: &mut Ledger<'_>, pod: PodIndex, at_best: &[u32]) -> Next {
        let known = self.obstacles.len();
        loop {
            let reason = match ledger.next(pod) {
                Next::Never(reason) if self.obstacles[known..].iter().all(|seen| seen.reason != reason) => reason,
                next => return next,
            };
            let (entry, pdbs) = (&ledger.entries[pod], &ledger.pdbs);
            let workload = &ledger.workloads[entry.workload];
            let lost = entry.pdbs.iter().map(|&pdb| at_best[pdb].saturating_sub(pdbs[pdb].balance.available));
            self.obstacles.push(Obstacle {
                pod,
                reason: reason.clone(),
                available: workload.balance.available,
                wanted: workload.wanted,
                pace: workload.pace,
                lost_before: lost.max().unwrap_or(0),
                surge_helps: entry.plan.can_surge.is_ok()
                    && entry.health.is_up()
                    && !entry.stays
                    && entry.pdbs.iter().all(|&pdb| pdbs[pdb].allows(0)),
            });
            ledger.apply(Event::Waived(pod, reason));
        }
    }
}
