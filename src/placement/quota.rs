//! Whether a namespace has quota for one more pod.

use super::filters::resources;
use super::replacement::replacement_of;
use crate::snapshot::{Pod, PodSpec, Quantity, Requirement, Snapshot};

/// Names a ResourceQuota and a resource that one more such pod would exceed, beside one more of each of the others.
pub fn full_quota(snapshot: &Snapshot, pod: &Pod, others: &[&Pod]) -> Option<String> {
    let mut quotas = snapshot.quotas.in_namespace(&pod.metadata.namespace).peekable();
    quotas.peek()?;
    let extras: Vec<_> = [pod].iter().chain(others).map(|pod| replacement_of(snapshot, pod)).collect();
    quotas.find_map(|quota| {
        let charge = |extra: &Pod, resource: &str| match resource {
            _ if !quota.scopes().all(|scope| is_in(&scope, &extra.spec)) => None,
            "pods" | "count/pods" => Some(Quantity::ONE),
            _ => match resource.strip_prefix("limits.") {
                Some(name) => resources::limits(&extra.spec).get(name),
                None => resources::requests(extra).get(resource.trim_prefix("requests.")),
            },
        };
        quota.status.hard.iter().find_map(|(resource, hard)| {
            let own = charge(extras.first()?, resource).filter(|needed| *needed > Quantity::ZERO)?;
            let needed =
                extras.iter().skip(1).filter_map(|extra| charge(extra, resource)).fold(own, |sum, more| sum + more);
            let (name, used) = (quota.metadata.key(), quota.status.used.get(resource).unwrap_or_default());
            (used + needed > hard).then(|| {
                format!("ResourceQuota {name} has used {used} of {hard} {resource}, and another pod needs {needed}")
            })
        })
    })
}

fn is_in(scope: &Requirement, spec: &PodSpec) -> bool {
    match scope.key.as_str() {
        "Terminating" => spec.active_deadline_seconds.is_some(),
        "NotTerminating" => spec.active_deadline_seconds.is_none(),
        "BestEffort" => is_best_effort(spec),
        "NotBestEffort" => !is_best_effort(spec),
        "PriorityClass" => scope.accepts(Some(spec.priority_class_name.as_str()).filter(|name| !name.is_empty())),
        "CrossNamespacePodAffinity" => {
            let mut terms = spec.pod_affinity().iter().chain(spec.pod_anti_affinity());
            terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
        }
        _ => false,
    }
}

fn is_best_effort(spec: &PodSpec) -> bool {
    let stated = spec.all_containers().map(|container| &container.resources).chain([&spec.resources]);
    let mut amounts = stated.flat_map(|resources| resources.requests.iter().chain(resources.limits.iter()));
    !amounts.any(|(name, amount)| amount > Quantity::ZERO && (name == "cpu" || name == "memory"))
}
