//! The order in which a roll offers its nodes to the window.

use std::collections::{HashMap, VecDeque};

use itertools::Itertools;

use super::harm;
use crate::plan::{Plan, PodPlan};
use crate::snapshot::{Node, Str, WorkloadId};
use crate::stored::Record;

/// How many of a zone's next nodes to choose among.
const CHOICES: usize = 8;
/// How many of the nodes before it a node is taken to be draining beside.
const NEIGHBOURS: usize = 10;

/// It is out of service already, so taking it costs nothing more.
pub fn is_down(node: &Node) -> bool {
    !node.is_ready() || Record::holds(node)
}

/// The nodes that are down, and then zone by zone, beginning with theirs.
pub fn by_zone<'a>(nodes: impl Iterator<Item = &'a Node>) -> Vec<&'a Node> {
    let mut nodes = nodes.sorted_by_cached_key(|node| (!Record::holds(node), !is_down(node))).collect_vec();
    let first_zone = nodes.first().filter(|node| is_down(node)).map(|node| node.zone());
    nodes.sort_by_cached_key(|node| {
        (!is_down(node), Some(node.zone()) != first_zone, node.zone(), !node.spec.unschedulable)
    });
    nodes
}

fn has_few_places(entry: &PodPlan) -> bool {
    let (pod, spec) = (&entry.pod, &entry.pod.spec);
    let is_bound =
        !spec.pod_affinity().is_empty() || !spec.pod_anti_affinity().is_empty() || pod.claim_names().next().is_some();
    harm::waits_for_node(entry) || (entry.moves() && is_bound)
}

/// By node, the workloads of the pods that have few places.
pub fn constrained(plan: &Plan) -> HashMap<&Str, Vec<WorkloadId>> {
    let pods = plan.pods.iter().filter(|entry| has_few_places(entry));
    pods.map(|entry| (entry.pod.node(), entry.workload.clone())).into_group_map()
}

/// A wide window fills the other nodes, and a pod with few places would find none. So the nodes that hold no
/// such pod go first. They come back empty, and leave every zone capacity for the rest.
pub fn for_auto<'a>(nodes: Vec<&'a Node>, plan: &Plan, constrained: &HashMap<&Str, Vec<WorkloadId>>) -> Vec<&'a Node> {
    let (mut ordered, up): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|node| is_down(node));
    let (last, first): (Vec<_>, Vec<_>) = up.into_iter().partition(|node| constrained.contains_key(node.name()));
    let pods = plan.pods.iter().filter(|entry| entry.moves()).into_group_map_by(|entry| entry.pod.node());
    for group in [first, last] {
        ordered.extend(interleave(group, |node| pods.get(node.name()).map_or(&[], Vec::as_slice)));
    }
    ordered
}

/// Takes a node from each zone in turn. Pods of one workload move one after the other, so it is the node that
/// shares the least with those just before it. A pod with few places holds up the others too, and counts first.
fn interleave<'a, 'p>(nodes: Vec<&'a Node>, pods_on: impl Fn(&Node) -> &'p [&'p PodPlan]) -> Vec<&'a Node> {
    let by_zone = nodes.into_iter().chunk_by(|node| node.zone());
    let mut zones: VecDeque<VecDeque<_>> = by_zone.into_iter().map(|(_, nodes)| nodes.collect()).collect();
    let (mut ordered, mut taken_at) = (Vec::new(), HashMap::<&WorkloadId, Vec<usize>>::new());
    while let Some(mut zone) = zones.pop_front() {
        // A sibling on the node just before weighs NEIGHBOURS, and one less for each node since.
        let shared = |entry: &&PodPlan| -> usize {
            let siblings = taken_at.get(&entry.workload).into_iter().flatten().rev().take(NEIGHBOURS);
            siblings.map(|at| (at + 1 + NEIGHBOURS).saturating_sub(ordered.len())).sum()
        };
        let cost = |node: &&Node| -> (bool, usize, usize) {
            let pods = pods_on(node).iter();
            let scarce = pods.clone().filter(|entry| has_few_places(entry)).map(shared).sum();
            (!node.spec.unschedulable, scarce, pods.map(shared).map(|weight| weight * weight).sum())
        };
        let best = zone.iter().take(CHOICES).position_min_by_key(cost);
        let Some(node) = best.and_then(|at| zone.remove(at)) else { continue };
        pods_on(node).iter().for_each(|entry| taken_at.entry(&entry.workload).or_default().push(ordered.len()));
        ordered.push(node);
        zones.push_back(zone);
    }
    ordered
}
