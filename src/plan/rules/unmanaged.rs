//! `unmanaged-pod`: nothing will recreate it.

use crate::plan::{Code, Finding, Inputs, PodPlan, Remedy, Severity};
use crate::snapshot::{Kind, Snapshot, WorkloadId};

pub fn is_unmanaged(snapshot: &Snapshot, entry: &PodPlan) -> bool {
    let has_no_controller = entry.pod.metadata.controller().is_none() && !entry.pod.is_released();
    let stands_alone = has_no_controller || entry.workload.uid == *entry.pod.uid() || entry.workload.is(Kind::Node);
    // A ReplicaSet that has outlived its Deployment still replaces its pods.
    stands_alone || (snapshot.is_gone(&entry.workload) && snapshot.direct_owner(&entry.pod).is_none())
}

pub fn check(inputs: Inputs<'_>, entry: &PodPlan) -> Option<Finding> {
    if !is_unmanaged(inputs.snapshot, entry) {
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
