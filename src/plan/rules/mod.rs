//! The rules, one to a file. Each only reports; the policy is applied afterwards.

pub mod availability;
pub mod capacity;
mod claims;
pub mod control_plane;
mod do_not_disrupt;
mod gaps;
pub mod host_path;
mod jobs;
mod leftovers;
mod local_storage;
pub mod pdbs;
mod record;
mod rights;
mod stale_volumes;
pub mod stateful;
pub mod terminating;
pub mod twins;
mod unmanaged;
mod unmatched;
pub mod unreachable;

use std::collections::BTreeSet;

use super::{Finding, Inputs, Plan, PodPlan, Role};
use crate::snapshot::{Node, Str};

pub use gaps::unread;
pub use unmanaged::is_unmanaged;

/// The rules that need only the pod. A drain runs them again just before it evicts.
pub fn about_pod(inputs: Inputs<'_>, entry: &PodPlan, draining: &BTreeSet<Str>) -> Vec<Finding> {
    let pod = &entry.pod;
    let findings = match entry.role {
        role if role.is_work() && pod.is_terminating() => vec![terminating::check(inputs, pod)],
        Role::Move => vec![
            local_storage::data(pod),
            local_storage::scratch(pod),
            claims::check(inputs, pod, draining),
            host_path::check(pod),
            unmanaged::check(inputs, entry),
            do_not_disrupt::check(inputs, pod),
            jobs::check(inputs, entry, draining),
            gaps::eviction_responders(pod),
        ],

        _ => Vec::new(),
    };
    findings.into_iter().flatten().map(|finding| finding.about(entry)).collect()
}

/// The same, with what the state of its node means for the pod.
pub fn about_pod_in_place(inputs: Inputs<'_>, entry: &PodPlan, draining: &BTreeSet<Str>) -> Vec<Finding> {
    let node = inputs.snapshot.nodes.named(entry.pod.node()).filter(|_| entry.needs_kubelet());
    node.and_then(|node| unreachable::check(inputs, node))
        .into_iter()
        .chain(about_pod(inputs, entry, draining))
        .collect()
}

pub fn about_node(inputs: Inputs<'_>, node: &Node, pods: &[PodPlan]) -> impl Iterator<Item = Finding> {
    let has_work = pods.iter().any(PodPlan::needs_kubelet);
    let findings = [
        twins::check(inputs, node),
        if has_work { unreachable::check(inputs, node) } else { unreachable::volumes(inputs, node) },
        record::check(node),
        stale_volumes::check(inputs, node),
    ];
    findings.into_iter().flatten().map(|finding| finding.on(node))
}

pub fn about_cluster(inputs: Inputs<'_>, plan: &Plan) -> Vec<Finding> {
    [rights::check(inputs, plan), gaps::check(inputs, plan), leftovers::check(inputs), unmatched::check(inputs)]
        .concat()
}
