//! `unmanaged-pod`: nothing will recreate it.

use crate::plan::{Code, Finding, Inputs, PodPlan, Remedy, Severity};
use crate::snapshot::{Kind, Pod, Snapshot, WorkloadId};

pub fn is_unmanaged(snapshot: &Snapshot, pod: &Pod, workload: &WorkloadId) -> bool {
    let has_no_controller = pod.metadata.controller().is_none() && !pod.is_released();
    let stands_alone = has_no_controller || workload.uid == *pod.uid() || workload.is(Kind::Node);
    // A ReplicaSet that has outlived its Deployment still replaces its pods.
    stands_alone || (snapshot.is_gone(workload) && snapshot.direct_owner(pod).is_none())
}

pub fn check(inputs: Inputs<'_>, entry: &PodPlan) -> Option<Finding> {
    if !entry.is_unmanaged {
        return None;
    }
    let WorkloadId { kind, name, .. } = &entry.workload;
    let message = match inputs.snapshot.is_gone(&entry.workload) {
        true => format!("Its {kind} {name} no longer exists, so nothing will recreate it."),
        false => "It has no controller, so nothing will recreate it.".to_owned(),
    };
    let finding = Finding::new(Code::UnmanagedPod, Severity::Blocker, message);
    Some(finding.or(Remedy::Allow("save its manifest, then evict it")).or(Remedy::Leave))
}
