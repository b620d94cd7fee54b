//! What each workload had before a drain, which is the level to return to.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::ledger::Harm;
use super::{Plan, Planner, PodPlan, Replacement, Stranded};
use crate::snapshot::WorkloadId;

#[derive(Clone, Debug, Default)]
pub struct Baseline {
    /// The pods that were up before this drain, or an unfinished one before it, began.
    pub had: u32,
    /// How many of those will have no successor until a node is back.
    pub stranded: u32,
    /// How many pods it is known to run, for an owner whose scale cannot be read.
    pub size: u32,
    /// Pods that were unschedulable already, beside stranded ones. Waiting would not change that.
    pub pending_anyway: u32,
    /// By consent, pods that were down before do not count against its pace.
    pub is_excused: bool,
    /// What the plan has shown that it will suffer.
    pub foreseen: Option<Harm>,
    /// Some of its pods are down until the node is back, and for no other reason.
    pub recovers_with_the_node: bool,
}

/// What the records on the plan's own nodes say: the pods that each workload had, and those stranded.
pub fn recorded(plan: &Plan) -> BTreeMap<WorkloadId, Baseline> {
    let mut earlier = BTreeMap::<_, Baseline>::new();
    for awaited in plan.nodes.iter().flat_map(|node| &node.record).flat_map(|record| &record.pods.replacements) {
        let known = earlier.entry(awaited.workload.clone()).or_default();
        (known.had, known.stranded) = (known.had.max(awaited.ready), known.stranded.max(awaited.stranded));
    }
    earlier
}

/// Completes the recorded baselines with the pods that are there now.
pub fn take(planner: &Planner<'_>, plan: &mut Plan) {
    let affected = plan.pods.iter().filter(|entry| (entry.moves() || entry.stops_with_node()) && !entry.is_unmanaged);
    for entry in affected {
        plan.workloads.entry(entry.workload.clone()).or_default();
    }
    let groups = plan.pods.iter().into_group_map_by(|entry| &entry.workload);
    for (id, baseline) in &mut plan.workloads {
        *baseline = of(planner, id, baseline, groups.get(id).map_or(&[], Vec::as_slice));
    }
}

fn of(planner: &Planner<'_>, id: &WorkloadId, before: &Baseline, here: &[&PodPlan]) -> Baseline {
    let (census, snapshot) = (&planner.census, planner.inputs.snapshot);
    let count = census.workload(id);
    let tally = |test: &dyn Fn(&PodPlan) -> bool| here.iter().filter(|entry| test(entry)).count() as u32;
    // Here, a pod also counts if it is only said to be ready, or keeps its place by staying.
    let also_counts = |entry: &PodPlan| {
        !census.counts_as(&entry.pod).is_up()
            && (entry.pod.is_healthy() || (entry.stops_with_node() && entry.pod.is_live()))
    };
    let present = count.up() + tally(&also_counts);
    let stranded = tally(&|entry| entry.is_lost());
    let stranded_before = (before.stranded.saturating_sub(stranded).max(count.unschedulable))
        .min(before.stranded)
        .min(before.had.saturating_sub(present));
    // A released pod and its ready replacement are one pod, not two.
    let released = snapshot.released_from(id).count() as u32;
    let had = if before.had > 0 { before.had.max(present.saturating_sub(released)) } else { present };
    let has = |cause| here.iter().any(|entry| entry.replacement == Replacement::Stranded(cause));
    let is_down =
        stranded + stranded_before > 0 || tally(&|entry| entry.stops_with_node() && entry.pod.is_healthy()) > 0;
    let is_hopeless = has(Stranded::ClaimDeleted) || (has(Stranded::Stalled) && !has(Stranded::NoCapacity));
    Baseline {
        had,
        stranded: stranded + stranded_before,
        size: had.max(count.total()).max(planner.known_sizes.get(id).copied().unwrap_or(0)),
        pending_anyway: if stranded > 0 { count.unschedulable.saturating_sub(stranded_before) } else { 0 },
        recovers_with_the_node: is_down && (has(Stranded::LocalVolume) || (snapshot.is_replicated(id) && !is_hopeless)),
        ..Baseline::default()
    }
}
