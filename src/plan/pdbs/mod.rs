//! Disruption PDBs. A dry run reserves nothing, so the plan keeps its own ledger for each.

mod arithmetic;
pub mod operators;

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::availability::recovering;
use super::{Code, Finding, Inputs, Plan, Planner, PodPlan, Remedy, Severity, SurgeMode};
use crate::snapshot::{Key, Pdb, Pod, WorkloadId};
use crate::text::count;
use operators::Keeper;

pub use arithmetic::{Standing, skips_pdbs};

/// The PDBs that will have a say in this pod's eviction.
pub fn pacing<'a>(inputs: Inputs<'a>, pod: &Pod) -> Vec<&'a Arc<Pdb>> {
    match inputs.settings.disable_eviction || skips_pdbs(pod) {
        true => Vec::new(),
        false => inputs.snapshot.pdbs.selecting(pod),
    }
}

pub fn is_shut_for(planner: &Planner<'_>, pod: &Pod) -> bool {
    pacing(planner.inputs, pod).iter().any(|pdb| planner.census.standing(pdb).allowed <= 0)
}

pub fn check(planner: &Planner<'_>, plan: &mut Plan) {
    let inputs = planner.inputs;
    let mut queues = BTreeMap::<Key, (&Arc<Pdb>, Vec<usize>)>::new();
    let is_charged =
        |entry: &PodPlan| !skips_pdbs(&entry.pod) && (entry.moves() || (entry.is_left() && entry.pod.is_ready()));
    // Unready pods go at once, and those that are left stop last, with the node.
    let turn = |entry: &PodPlan| (entry.is_left(), entry.pod.is_ready(), entry.rank);
    for at in plan.pods.iter().positions(is_charged).sorted_by_key(|&at| turn(&plan.pods[at])) {
        let entry = &plan.pods[at];
        let pdbs = inputs.snapshot.pdbs.selecting(&entry.pod);
        if pdbs.len() > 1 && entry.moves() {
            plan.findings.push(overlap(inputs, &pdbs).about(entry));
            continue;
        }
        for pdb in pdbs {
            queues.entry(pdb.metadata.key()).or_insert((pdb, Vec::new())).1.push(at);
        }
    }
    for (pdb, queue) in queues.into_values() {
        Ledger::open(planner, plan, pdb).spend(plan, &queue);
    }
}

fn overlap(inputs: Inputs<'_>, pdbs: &[&Arc<Pdb>]) -> Finding {
    let names: Vec<_> = pdbs.iter().map(|pdb| pdb.metadata.name.as_str()).collect();
    let namespace = pdbs.first().map_or("", |pdb| &pdb.metadata.namespace);
    let message =
        format!("The budgets {} all select it, and the server evicts no pod that has several.", names.join(", "));
    let edit = inputs.settings.kubectl(["edit", "pdb", "-n", namespace].into_iter().chain(names));
    Finding::new(Code::PdbOverlap, Severity::Blocker, message)
        .or(Remedy::Run(edit, "make only one select it"))
        .or(Remedy::Allow("try, and wait for that"))
}

struct Ledger<'a, 'p> {
    planner: &'a Planner<'p>,
    inputs: Inputs<'a>,
    pdb: &'a Pdb,
    standing: Arc<Standing>,
    /// Evictions that can be under way at once, when an unfinished drain's replacements are ready.
    room: i32,
    slack: i32,
    /// Pods let through that will never be healthy again.
    lost: i32,
}

impl<'a, 'p> Ledger<'a, 'p> {
    fn open(planner: &'a Planner<'p>, plan: &Plan, pdb: &'a Pdb) -> Self {
        let (inputs, standing) = (planner.inputs, planner.census.standing(pdb));
        let awaited = plan.nodes.iter().flat_map(|node| &node.record).flat_map(|record| &record.pods.replacements);
        let is_covered = |id: &&WorkloadId| inputs.snapshot.pods_of(id).iter().any(|pod| pdb.selects(pod));
        let covered: Vec<_> = awaited.map(|awaited| &awaited.workload).unique().filter(is_covered).collect();
        let (mut room, mut slack) = (standing.allowed, standing.slack());
        // An unfinished drain has spent from this PDB, and the status may be in mid-stride.
        if !covered.is_empty() && standing.failure.is_none() {
            let settled = Standing::worked_out(inputs.snapshot, pdb).slack();
            slack = covered.iter().map(|id| recovering(planner, plan, id)).fold(settled, i32::saturating_add_unsigned);
            room = room.max(slack);
        }
        Self { planner, inputs, pdb, standing, room, slack, lost: 0 }
    }

    fn spend(mut self, plan: &mut Plan, queue: &[usize]) {
        let is_charged = |&&at: &&usize| !self.standing.lets_go_free(self.pdb, &plan.pods[at].pod);
        let queue: Vec<_> = queue.iter().filter(is_charged).copied().collect();
        let mut passed = Vec::new();
        for &at in &queue {
            let entry = &mut plan.pods[at];
            let asked_to_surge = self.inputs.settings.surge_for(&entry.workload) == SurgeMode::Always;
            entry.will_surge |= asked_to_surge && self.opens_by_surge(entry) && queue.len() as i32 > self.room;
            if self.room <= self.lost && !entry.will_surge {
                plan.findings.push(self.refusal(entry).about(entry));
                continue;
            }
            self.lost += i32::from(entry.pod.is_ready() && (!entry.replacement.comes() || entry.tie.is_some()));
            passed.extend(entry.moves().then_some(at));
        }
        let surging =
            passed.iter().map(|&at| &plan.pods[at]).filter(|entry| entry.will_surge).map(|entry| &entry.workload);
        let extra = surging
            .unique()
            .filter_map(|id| self.inputs.snapshot.controller(id))
            .map(|owner| owner.max_surge() as usize);
        let at_once = (self.room.max(0) as usize + extra.sum::<usize>()).max(1);
        if passed.len() > at_once && !self.inputs.settings.disable_eviction {
            let (name, rounds) = (&self.pdb.metadata.name, passed.len().div_ceil(at_once));
            let message = format!("The budget {name} lets {} through in {rounds} rounds.", count(passed.len(), "pod"));
            let finding = Finding::new(Code::PdbPaced, Severity::Info, message);
            for at in passed {
                plan.pods[at].rounds = rounds;
                plan.findings.push(finding.clone().about(&plan.pods[at]));
            }
        }
    }

    fn opens_by_surge(&self, entry: &PodPlan) -> bool {
        entry.moves() && entry.can_surge.is_ok() && entry.pod.is_ready() && self.slack >= self.lost
    }

    fn refusal(&self, entry: &PodPlan) -> Finding {
        let (snapshot, meta) = (self.inputs.snapshot, &self.pdb.metadata);
        let mut message = format!("The budget {} {}.", meta.name, self.planner.census.describe(self.pdb));
        match operators::keeper(snapshot, self.pdb, &entry.pod) {
            Keeper::Operator(operator) if self.room <= 0 && entry.moves() => {
                let message =
                    format!("The budget {} is shut; {operator} is expected to open it after the cordon.", meta.name);
                return Finding::new(Code::PdbOperator, Severity::Warning, message);
            }
            Keeper::LonePrimary => message += " It is a database primary with no ready standby to take over.",
            _ => {}
        }
        if self.lost > 0 {
            message += &format!(
                " The drain would shut it for good, as {} before this one cannot be replaced.",
                count(self.lost as usize, "pod")
            );
        }
        if entry.is_left() {
            message += " A pod that is left counts, because it stops with the node.";
        }
        let mut finding = Finding::new(Code::PdbBlocked, Severity::Blocker, message);
        if self.opens_by_surge(entry) {
            finding = finding.or(Remedy::Surge);
        } else {
            let edit = self.inputs.settings.kubectl(["edit", "pdb", "-n", &meta.namespace, &meta.name]);
            finding = finding.or(Remedy::Run(edit, "loosen the budget"));
        }
        finding.or(Remedy::Allow(if entry.is_left() {
            "leave it all the same"
        } else {
            "try, and wait for it to open"
        }))
    }
}
