//! What must hold, besides the pods being gone, before a node may be switched off.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::plan::{Health, Inputs};
use crate::snapshot::{Pod, Snapshot, Str, WorkloadId};
use crate::stored::PodRecord;
use crate::text::{count, some_of};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Awaits {
    Replacements(WorkloadId),
    Volume(Str),
}

#[derive(Clone, Debug)]
pub struct Outstanding {
    pub node: Str,
    pub what: Awaits,
    pub missing: u32,
}

impl Outstanding {
    pub fn subject(&self) -> String {
        match &self.what {
            Awaits::Replacements(id) => id.to_string(),
            Awaits::Volume(name) => format!("volume {name}"),
        }
    }

    pub fn reason(&self, inputs: Inputs<'_>) -> String {
        match &self.what {
            Awaits::Replacements(id) => {
                format!("{} not ready{}", count(self.missing as usize, "replacement"), trouble(inputs, id))
            }
            Awaits::Volume(_) => "still attached".to_owned(),
        }
    }
}

/// `health` tells how a pod elsewhere counts, and `excused` how many of a workload's pods a node need not wait for.
pub fn replacements(
    inputs: Inputs<'_>,
    records: &[(&Str, &PodRecord)],
    health: impl Fn(&Pod) -> Health,
    excused: impl Fn(&Str, &WorkloadId) -> u32,
) -> Vec<Outstanding> {
    let (snapshot, nodes) = (inputs.snapshot, records.iter().map(|(node, _)| *node).collect::<HashSet<_>>());
    // A pod that stays on a drained node keeps its place, and may go off with the node.
    let is_in_place =
        |pod: &Pod| if nodes.contains(pod.node()) { pod.is_live() } else { health(pod) == Health::Available };
    let awaited =
        records.iter().flat_map(|&(node, record)| record.replacements.iter().map(move |awaited| (node, awaited)));
    let mut shortfalls = HashMap::new();
    let outstanding =
        awaited.filter(|(_, awaited)| snapshot.is_replicated(&awaited.workload)).filter_map(|(node, awaited)| {
            let (id, had) = (&awaited.workload, awaited.ready.saturating_sub(awaited.stranded));
            let short = *shortfalls.entry((id, had)).or_insert_with(|| shortfall(snapshot, id, had, is_in_place));
            let missing = short.saturating_sub(excused(node, id));
            (missing > 0).then(|| Outstanding { node: node.clone(), what: Awaits::Replacements(id.clone()), missing })
        });
    outstanding.collect()
}

/// How far a workload is below what it had, or now wants if that is less.
pub fn shortfall(snapshot: &Snapshot, id: &WorkloadId, had: u32, counts: impl Fn(&Pod) -> bool) -> u32 {
    let present = snapshot.members(id).into_iter().filter(|pod| counts(pod)).count() as u32;
    had.min(snapshot.wanted(id).unwrap_or(had)).saturating_sub(present)
}

pub fn volumes(inputs: Inputs<'_>, records: &[(&Str, &PodRecord)]) -> Vec<Outstanding> {
    let snapshot = inputs.snapshot;
    let is_awaited = |node: &str, record: &PodRecord| {
        snapshot.nodes.named(node).is_some_and(|node| !(node.is_unreachable() && record.unreachable_accepted))
    };
    let awaiting = records.iter().filter(|(node, record)| !record.volumes.is_empty() && is_awaited(node, record));
    let attached = awaiting.flat_map(|&(node, record)| {
        let awaited = snapshot.unused_volumes(node).into_iter().filter(|name| record.volumes.contains(*name));
        awaited.map(|name| Outstanding { node: node.clone(), what: Awaits::Volume(name.clone()), missing: 1 })
    });
    attached.collect()
}

/// What is wrong with a workload's unready pods, in brackets; empty where nothing shows.
pub fn trouble(inputs: Inputs<'_>, id: &WorkloadId) -> String {
    let snapshot = inputs.snapshot;
    let describe = |pod: &Pod| {
        let waiting = pod.status.container_statuses.iter().find_map(|container| container.state.waiting.as_ref());
        let state = match (pod.unschedulable(), waiting) {
            (Some(refusal), _) => format!("is unschedulable: {refusal}"),
            _ if pod.is_ready() && !inputs.is_out_of_reach(pod) => "has not been Ready for minReadySeconds".to_owned(),
            _ if pod.node().is_empty() => "awaits a node".to_owned(),
            (_, Some(waiting)) => format!("is in {} on {}", waiting.reason, pod.node()),
            _ => format!("on {}", pod.node()),
        };
        format!("{} {state}", pod.metadata.name)
    };
    let unready = snapshot
        .members(id)
        .into_iter()
        .filter(|pod| pod.is_live() && inputs.health(pod) != Health::Available && !pod.is_out_of_services());
    let pods = unready.sorted_by_key(|pod| (pod.unschedulable().is_none(), pod.key())).map(|pod| describe(pod));
    let owners = snapshot.replica_sets.controlled_by(&id.uid).chain(snapshot.controller(id));
    let failure = owners.filter_map(|owner| owner.replica_failure()).take(1).map(str::to_owned);
    Some(some_of(failure.chain(pods), 1)).filter(|text| !text.is_empty()).map_or_default(|text| format!(" ({text})"))
}
