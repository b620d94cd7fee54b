//! The order in which pods leave.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::placement::AffinityTerms;
use crate::snapshot::{Kind, Pod, Service, Snapshot};

use super::{Inputs, PodPlan, Replacement};

/// From this priority up, a pod is `system-cluster-critical` or `system-node-critical`.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;
pub const LAST_STAGE: i32 = i32::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// A stage starts when the pods of those before it have stopped.
    pub stage: i32,
    /// A pod with no replacement never gives its PDB back, so it lets the others go first.
    pub spends_for_good: bool,
    ordinal: Reverse<Option<u32>>,
}

pub fn webhook_services(snapshot: &Snapshot) -> Vec<&Arc<Service>> {
    let configurations = snapshot.validating_webhooks.iter().chain(snapshot.mutating_webhooks.iter());
    let references = configurations.flat_map(|configuration| configuration.services());
    references.filter_map(|service| snapshot.services.get(&service.namespace, &service.name)).collect()
}

pub fn rank(inputs: Inputs<'_>, webhook_services: &[&Arc<Service>], entry: &PodPlan) -> Rank {
    let pod = &entry.pod;
    let serves = |service: &&Arc<Service>| {
        service.metadata.namespace == pod.metadata.namespace && service.selects(&pod.metadata.labels)
    };
    let by_default = || if is_critical(pod) || webhook_services.iter().any(serves) { LAST_STAGE } else { 0 };
    let ordinal = pod.ordinal().filter(|_| entry.workload.is(Kind::StatefulSet));
    Rank {
        stage: inputs.settings.policy.order.stage(&pod.key()).unwrap_or_else(by_default),
        spends_for_good: ordinal.is_none() && entry.replacement != Replacement::Elsewhere,
        ordinal: Reverse(ordinal),
    }
}

fn is_critical(pod: &Pod) -> bool {
    pod.spec.priority >= CRITICAL_PRIORITY || pod.spec.priority_class_name.starts_with("system-")
}

/// A replacement that must run near another pod can start only once that has moved, so that one goes no later.
pub fn bring_company_forward(snapshot: &Snapshot, entries: &mut [PodPlan]) {
    let follower = |(at, entry): (usize, &PodPlan)| Some((at, AffinityTerms::followed_by(snapshot, &entry.pod)?));
    let followers: Vec<_> =
        entries.iter().enumerate().filter(|(_, entry)| entry.moves()).filter_map(follower).collect();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (at, company) in &followers {
            let stage = entries[*at].rank.stage;
            for entry in entries.iter_mut().filter(|entry| entry.rank.stage > stage && company.includes(&entry.pod)) {
                (entry.rank.stage, has_changed) = (stage, true);
            }
        }
    }
}
