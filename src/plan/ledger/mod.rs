//! What goes next. The drain asks with the live counts, and the plan asks in a loop, so the two agree.
//!
//! The ledger keeps an account for each workload and each PDB. [`Ledger::next`] lets a pod go only if
//! all of these still hold afterwards, apart from what a plan has shown and so waived:
//!
//! 1. Each PDB has `available >= desired`, by our count, which is never higher than the server's.
//! 2. A workload without a PDB has no more pods down than its pace, and a StatefulSet keeps its majority.
//! 3. A workload has an available pod.
//! 4. No replacement can take the only place of a pod that is still to move.
//! 5. No pod of an earlier stage still runs.

mod accounts;
mod decide;
mod open;
pub mod rehearsal;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use super::{Health, Inputs, PodPlan, Replacement, Role, surge};
use crate::snapshot::{Pdb, Pod, Str, WorkloadId};
use accounts::{PdbAccount, WorkloadAccount};

/// A position in the list of pods that the ledger was opened with.
pub type PodIndex = usize;

/// How far a pod has come. A request that is under way counts as done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    InPlace,
    /// Out of its ReplicaSet, and serving until its replacement is available.
    Released,
    Replaced,
    /// Out of its Services. It counts as down, and can still be put back.
    OutOfServices,
    Stopping,
    Gone,
}

/// Why a pod's turn is not the drain's to decide. It then holds up no other pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// It needs consent that the run does not have.
    Blocked,
    /// By this admission webhook.
    Webhook(Str),
    /// By an operator's PDB, or by a server that keeps failing.
    Other,
}

#[derive(Clone, Debug)]
pub struct Progress {
    pub phase: Phase,
    pub hold: Option<Hold>,
    /// Its replacement has a node.
    pub is_placed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Go(Move),
    /// Something that is under way will end the wait.
    Wait(Reason),
    /// Not unless the cluster changes, or this is waived.
    Never(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Surge,
    LeaveServices,
    ReturnToServices,
    Evict,
    /// For a pod that stays: it may stop with its node.
    SwitchOff,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Turn,
    EarlierStage,
    /// Its replacement must run near a pod of this workload, and all of those have yet to move.
    Affinity(WorkloadId),
    /// Its replacement could take the only place of a pod of this workload.
    Capacity(WorkloadId),
    MinReadySeconds,
    Pace,
    LastReady,
    Pdb(PdbRef),
    Outage(Harm),
    Replacement,
    Completion,
    Stopping,
}

/// Equal by name, so that a wait goes on while the PDB's status changes.
#[derive(Clone, Debug)]
pub struct PdbRef(pub Arc<Pdb>);

impl PartialEq for PdbRef {
    fn eq(&self, other: &Self) -> bool {
        self.0.metadata.key() == other.0.metadata.key()
    }
}

impl Eq for PdbRef {}

/// What a workload suffers, the lesser first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    LosesMajority,
    GoesDark,
}

pub enum Event {
    Began(PodIndex, Move),
    /// It was asked about and did not go, so the pods behind it keep their places.
    Stayed(PodIndex),
    Waived(PodIndex, Reason),
    /// Every pod that was told to stop is gone, and every replacement on its way is available.
    Settled,
}

struct Entry<'a> {
    plan: &'a PodPlan,
    progress: Progress,
    /// Its own, as if no drain had touched it.
    health: Health,
    workload: usize,
    pdbs: Vec<usize>,
    /// It stops with the node: it is left, or has come back.
    stays: bool,
    /// It has, or had, a second copy.
    is_surged: bool,
    waives_pdb: bool,
}

pub struct Ledger<'a> {
    inputs: Inputs<'a>,
    entries: Vec<Entry<'a>>,
    by_uid: HashMap<&'a str, PodIndex>,
    workloads: Vec<WorkloadAccount<'a>>,
    pdbs: Vec<PdbAccount<'a>>,
    /// The pods that may still have something to do, in the order in which to ask about them.
    queue: Vec<PodIndex>,
    open_stage: i32,
    /// The admission webhooks that are holding a pod.
    holding_webhooks: Vec<Str>,
    /// Pods from this position on could take the only place of that pod.
    contested: Option<(usize, PodIndex)>,
    /// By namespace, the pods whose second copy is charged to a quota.
    doubled: HashMap<&'a str, Vec<&'a Pod>>,
}

impl Entry<'_> {
    fn is_to_move(&self) -> bool {
        self.plan.moves() && !self.stays && !matches!(self.progress.phase, Phase::Stopping | Phase::Gone)
    }

    /// Whether taking it down leaves its workload one short until a successor is available.
    fn is_owed_a_successor(&self) -> bool {
        !self.stays && !self.is_surged && self.plan.replacement.comes()
    }

    fn can_surge(&self) -> bool {
        self.plan.can_surge.is_ok() && self.plan.surge != surge::Mode::Never
    }
}

impl<'a> Ledger<'a> {
    /// Each must be asked about in this order, and the outcome applied before the next.
    pub fn queue(&self) -> Vec<PodIndex> {
        self.queue.clone()
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Began(pod, step) => self.begin(pod, step),
            Event::Stayed(pod) => self.keep_place(pod),
            Event::Waived(pod, reason) => {
                let entry = &mut self.entries[pod];
                match reason {
                    Reason::Pdb(_) => entry.waives_pdb = true,
                    Reason::Pace => self.workloads[entry.workload].excuse(),
                    Reason::Outage(harm) => self.workloads[entry.workload].foresee(harm),
                    _ => {}
                }
            }
            Event::Settled => self.settle(),
        }
    }

    fn begin(&mut self, pod: PodIndex, step: Move) {
        let entry = &mut self.entries[pod];
        let (workload, was) = (&mut self.workloads[entry.workload], entry.progress.phase);
        entry.progress.phase = match step {
            Move::Surge => Phase::Released,
            Move::LeaveServices => Phase::OutOfServices,
            Move::ReturnToServices if entry.is_surged => Phase::Released,
            Move::ReturnToServices => Phase::InPlace,
            Move::Evict => Phase::Stopping,
            Move::SwitchOff => Phase::Gone,
        };
        let is_owed = i32::from(entry.is_owed_a_successor());
        let (available, coming) = match step {
            Move::Surge => (0, 1),
            Move::ReturnToServices => (1, -is_owed),
            _ if was == Phase::OutOfServices || entry.health != Health::Available => (0, 0),
            _ => (-1, is_owed),
        };
        let is_lost = !entry.is_surged && is_owed == 0;
        workload.shift(available, coming, if is_lost { -available } else { 0 });
        // A tied pod's successor starts only once all its siblings have gone, so no PDB can wait for it.
        let coming = if entry.plan.tie.is_some() { 0 } else { coming };
        entry.pdbs.iter().for_each(|&pdb| self.pdbs[pdb].balance.shift(available, coming));
        if step == Move::Surge {
            (entry.is_surged, workload.surging) = (true, workload.surging + 1);
            self.doubled.entry(&entry.plan.pod.metadata.namespace).or_default().push(&entry.plan.pod);
        } else if was == Phase::Replaced {
            workload.surging = workload.surging.saturating_sub(1);
        }
        workload.out_of_services += u32::from(step == Move::LeaveServices);
        workload.out_of_services -= u32::from(was == Phase::OutOfServices);
        workload.stopping += u32::from(step == Move::Evict && entry.plan.moves());
        self.keep_place(pod);
    }

    /// Notes what the pods behind this one must not overtake.
    fn keep_place(&mut self, pod: PodIndex) {
        let entry = &self.entries[pod];
        if entry.progress.hold.is_some() || entry.stays {
            return;
        }
        let (workload, phase) = (&mut self.workloads[entry.workload], entry.progress.phase);
        if entry.is_to_move() && entry.health.is_up() && phase != Phase::OutOfServices {
            workload.line.join(entry.plan, phase);
            entry.pdbs.iter().for_each(|&pdb| self.pdbs[pdb].line.join(entry.plan, phase));
        }
        // A pod that is itself held up permanently must not hold up the others: they might be what it waits for.
        let is_pacing = workload.balance.coming > 0 || entry.pdbs.iter().any(|&pdb| self.pdbs[pdb].balance.coming > 0);
        // One that may go can still be waiting for the server, whose PDB status trails the pods.
        let may_go = || !entry.waives_pdb && matches!(self.next(pod), Next::Go(_));
        let holds_from = entry.plan.turn.and_then(|turn| turn.holds_from).filter(|_| !entry.progress.is_placed);
        if let Some(position) = holds_from.filter(|_| phase != Phase::InPlace || is_pacing || may_go()) {
            self.contested = Some(self.contested.map_or((position, pod), |known| known.min((position, pod))));
        }
    }

    fn settle(&mut self) {
        for &pod in &self.queue {
            let entry = &mut self.entries[pod];
            entry.progress.is_placed |= entry.progress.phase != Phase::InPlace;
            entry.progress.phase = match entry.progress.phase {
                Phase::Released => Phase::Replaced,
                Phase::Stopping if entry.plan.replacement == Replacement::Here => {
                    entry.stays = true;
                    Phase::InPlace
                }
                Phase::Stopping => Phase::Gone,
                Phase::InPlace if entry.plan.role == Role::AwaitCompletion => Phase::Gone,
                phase => phase,
            };
            if entry.health == Health::Warming {
                entry.health = Health::Available;
            }
            self.workloads[entry.workload].settle();
            entry.pdbs.iter().for_each(|&pdb| self.pdbs[pdb].balance.settle());
        }
        self.start_round();
    }

    /// Works out again what depends on all the pods together.
    fn start_round(&mut self) {
        let entries = &self.entries;
        for entry in self.queue.iter().map(|&pod| &entries[pod]) {
            let workload = &mut self.workloads[entry.workload];
            (workload.line, workload.surging, workload.stopping, workload.out_of_services) = Default::default();
            entry.pdbs.iter().for_each(|&pdb| self.pdbs[pdb].line = Default::default());
        }
        self.queue.retain(|&pod| {
            let Entry { plan, progress, stays, .. } = &entries[pod];
            // One that is gone still keeps others from its place until its successor has it.
            if progress.phase == Phase::Gone {
                plan.turn.is_some() && !progress.is_placed
            } else {
                *stays || plan.role.is_work()
            }
        });
        self.queue.sort_by_key(|&pod| {
            let Entry { plan, progress, stays, health, .. } = &entries[pod];
            (*stays, progress.phase == Phase::InPlace, plan.rank.stage, health.is_up(), plan.step, plan.rank)
        });
        (self.open_stage, self.contested, self.holding_webhooks) = (i32::MAX, None, Vec::new());
        self.doubled.clear();
        for entry in
            self.queue.iter().map(|&pod| &entries[pod]).filter(|it| !it.stays && it.progress.phase != Phase::Gone)
        {
            let (workload, pod) = (&mut self.workloads[entry.workload], &entry.plan.pod);
            workload.surging += u32::from(matches!(entry.progress.phase, Phase::Released | Phase::Replaced));
            workload.stopping += u32::from(entry.progress.phase == Phase::Stopping && !pod.is_finished());
            workload.out_of_services += u32::from(entry.progress.phase == Phase::OutOfServices);
            if entry.is_surged {
                self.doubled.entry(&pod.metadata.namespace).or_default().push(pod);
            }
            // The kubelet unmounts a pod's volumes after its containers have stopped, and only then removes it.
            let is_running = !pod.has_stopped() || (pod.is_terminating() && pod.metadata.finalizers.is_empty());
            match &entry.progress.hold {
                None if is_running => self.open_stage = self.open_stage.min(entry.plan.rank.stage),
                Some(Hold::Webhook(name)) if !entry.plan.webhooks.contains(name) => {
                    self.holding_webhooks.push(name.clone())
                }
                _ => {}
            }
            if entry.is_to_move() && entry.progress.hold != Some(Hold::Blocked) {
                workload.line.expect(entry.plan);
                entry.pdbs.iter().for_each(|&pdb| self.pdbs[pdb].line.expect(entry.plan));
            }
        }
    }
}
