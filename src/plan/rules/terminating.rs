//! `stuck-terminating`: a pod that should be gone by now.

use std::time::Duration;

use itertools::Itertools;

use crate::plan::{Code, Finding, Inputs, Remedy, Severity};
use crate::snapshot::Pod;
use crate::text::{elapsed, span};

const PATIENCE: Duration = Duration::from_secs(60);

/// How far past its grace period a pod is, once that is more than a kubelet ever needs.
pub fn overdue(inputs: Inputs<'_>, pod: &Pod) -> Option<Duration> {
    Some(elapsed(pod.metadata.deletion_timestamp?, inputs.now)).filter(|overdue| *overdue > PATIENCE)
}

pub fn check(inputs: Inputs<'_>, pod: &Pod) -> Option<Finding> {
    let overdue = overdue(inputs, pod).filter(|_| !inputs.is_out_of_reach(pod))?;
    let finalizers = pod.metadata.finalizers.iter().join(", ");
    let late = format!("Still terminating {} after its grace period", span(overdue));
    let finding = |severity, message| Finding::new(Code::StuckTerminating, severity, message);
    if pod.has_stopped() && !finalizers.is_empty() {
        let message = format!("{late}. It has stopped; the finalizer {finalizers} holds the object.");
        let advice = Remedy::Advice(format!("see why the controller behind {finalizers} has not let go"));
        return Some(finding(Severity::Warning, message).or(advice));
    }
    let held = if finalizers.is_empty() { String::new() } else { format!(" It has the finalizer {finalizers}.") };
    let describe = inputs.settings.kubectl(["describe", "pod", "-n", &pod.metadata.namespace, &pod.metadata.name]);
    let finding = finding(Severity::Blocker, format!("{late}, and it may still be running.{held}"));
    Some(finding.or(Remedy::Run(describe, "see why")).or(Remedy::Allow("go on without seeing it stop")))
}
