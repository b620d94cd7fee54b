//! Extended resources that a DeviceClass serves. No node lists them, so the usual count would find no capacity.

use super::cluster::Cluster;
use crate::snapshot::{Phase, Pod, Str};

/// Every DeviceClass can be asked for under this prefix.
const CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// Those among the pod's requests.
pub fn served_by_a_class(cluster: &Cluster<'_>, pod: &Pod) -> Vec<Str> {
    let claimed = pod.status.extended_resource_claim_status.iter().flat_map(|claim| claim.request_mappings.iter());
    let is_served = |name: &Str| {
        // A pod that runs has been given it by something.
        let is_unlisted = || pod.status.phase == Phase::Running && !cluster.lists_resource(name);
        name.starts_with(CLASS_PREFIX) || claimed.clone().any(|request| request.resource_name == name) || is_unlisted()
    };
    let amounts =
        pod.spec.all_containers().flat_map(|it| it.resources.requests.iter().chain(it.resources.limits.iter()));
    let mut names: Vec<_> =
        amounts.map(|(name, _)| name).filter(|name| name.contains('/') && is_served(name)).cloned().collect();
    names.sort_unstable();
    names.dedup();
    names
}
