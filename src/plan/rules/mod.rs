//! The rules, one to a file. Each only reports; the policy is applied afterwards.

pub mod capacity;
pub mod control_plane;
mod do_not_disrupt;
mod gaps;
mod host_path;
mod jobs;
mod leftovers;
mod local_storage;
mod record;
mod rights;
pub mod stateful;
pub mod terminating;
pub mod twins;
mod unmanaged;
pub mod unreachable;

use super::{Finding, Inputs, Plan, PodPlan, Role};
use crate::snapshot::{Node, Str};

pub use gaps::unread;
pub use unmanaged::is_unmanaged;

/// The rules that need only the pod. A drain runs them again just before it evicts.
pub fn about_pod(inputs: Inputs<'_>, entry: &PodPlan, draining: &[Str]) -> Vec<Finding> {
    let pod = &entry.pod;
    let findings = match entry.role {
        Role::Move => vec![
            local_storage::data(pod),
            local_storage::scratch(pod),
            host_path::check(pod),
            unmanaged::check(inputs, entry),
            do_not_disrupt::check(inputs, pod),
            jobs::check(inputs, entry, draining),
        ],
        Role::AwaitStop => vec![terminating::check(inputs, pod)],
        _ => Vec::new(),
    };
    findings.into_iter().flatten().map(|finding| finding.about(entry)).collect()
}

pub fn about_node(inputs: Inputs<'_>, node: &Node, pods: &[PodPlan]) -> impl Iterator<Item = Finding> {
    let has_work = pods.iter().any(|entry| entry.role.is_work() && !entry.pod.is_finished());
    let findings =
        [twins::check(inputs, node), unreachable::check(inputs, node).filter(|_| has_work), record::check(node)];
    findings.into_iter().flatten().map(|finding| finding.on(node))
}

pub fn about_cluster(inputs: Inputs<'_>, plan: &Plan) -> Vec<Finding> {
    [rights::check(inputs, plan), gaps::check(inputs, plan), leftovers::check(inputs)].concat()
}
