//! `statefulset-stalled`: an `OrderedReady` set recreates no member while a lower one is down.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::plan::{Census, Code, Finding, Health, Plan, PodPlan, Remedy, Replacement, Severity, Stranded};
use crate::snapshot::{Controller, Kind, Snapshot, Str, WorkloadId};

pub fn check(census: &Census<'_>, draining: &BTreeSet<Str>, plan: &mut Plan) {
    let stranded = plan.pods.iter().filter(|entry| matches!(entry.replacement, Replacement::Stranded(_)));
    let stranded: HashSet<_> = stranded.map(|entry| entry.pod.uid()).collect();
    let stalled = |(at, entry)| Some((at, obstacle(census, draining, plan, &stranded, entry)?));
    let stalled: Vec<_> = plan.pods.iter().enumerate().filter_map(stalled).collect();
    for (at, obstacle) in stalled {
        let entry = &mut plan.pods[at];
        (entry.replacement, entry.destination, entry.turn) = (Replacement::Stranded(Stranded::Stalled), None, None);
        if census.inputs.health(&entry.pod).is_up() {
            let message = format!("Its OrderedReady StatefulSet would not recreate it, because {obstacle}.");
            let finding = Finding::new(Code::StatefulsetStalled, Severity::Blocker, message)
                .or(Remedy::Advice("fix the lower member first".into()))
                .or(Remedy::Allow("evict it and not wait for it"));
            plan.findings.push(finding.or(Remedy::Leave).about(entry));
        }
    }
}

/// The workload's controller, if it is an `OrderedReady` StatefulSet.
pub fn ordered_set<'a>(snapshot: &'a Snapshot, id: &WorkloadId) -> Option<&'a Arc<Controller>> {
    snapshot.controller(id).filter(|set| id.is(Kind::StatefulSet) && set.spec.pod_management_policy != "Parallel")
}

fn obstacle(
    census: &Census<'_>,
    draining: &BTreeSet<Str>,
    plan: &Plan,
    stranded: &HashSet<&Str>,
    entry: &PodPlan,
) -> Option<String> {
    let (inputs, id) = (census.inputs, &entry.workload);
    if !entry.moves() || !entry.replacement.comes() || !entry.is_stateful() {
        return None;
    }
    let set = ordered_set(inputs.snapshot, id)?;
    let was_moved = plan.workloads.contains_key(id);
    (set.spec.ordinals.start..entry.pod.ordinal()?).find_map(|ordinal| {
        let name = format!("{}-{ordinal}", id.name);
        let Some(lower) = inputs.snapshot.pods.get(&id.namespace, &name) else {
            return (!was_moved).then(|| format!("{name} is missing"));
        };
        match inputs.health(lower) {
            health if !draining.contains(lower.node()) && census.counts_as(lower) != health => {
                Some(format!("{name} is on {}, which has been drained", lower.node()))
            }
            Health::Available | Health::Warming => {
                stranded.contains(lower.uid()).then(|| format!("{name} will have nowhere to run"))
            }
            Health::Starting | Health::Over if was_moved => None,
            _ => Some(format!("{name} is not ready")),
        }
    })
}
