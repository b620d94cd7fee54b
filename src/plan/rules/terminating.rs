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

/// Whether it is overdue, and has finished or is held only by a finalizer.
pub fn is_only_an_object(inputs: Inputs<'_>, pod: &Pod) -> bool {
    let is_over = pod.is_finished() || (pod.has_stopped() && !pod.metadata.finalizers.is_empty());
    is_over && !inputs.is_out_of_reach(pod) && overdue(inputs, pod).is_some()
}

pub fn check(inputs: Inputs<'_>, pod: &Pod) -> Option<Finding> {
    let overdue = overdue(inputs, pod).filter(|_| !inputs.is_out_of_reach(pod))?;
    let finalizers = pod.metadata.finalizers.iter().join(", ");
    let late = format!("Still terminating {} after its grace period", span(overdue));
    let finding = |severity, message| Finding::new(Code::StuckTerminating, severity, message);
    if is_only_an_object(inputs, pod) {
        let (state, holder) = match finalizers.is_empty() {
            true => ("It has finished; only the object is left".to_owned(), "its kubelet".to_owned()),
            false => (
                format!("It has stopped; the finalizer {finalizers} holds the object"),
                format!("the controller behind {finalizers}"),
            ),
        };
        let advice = Remedy::Advice(format!("see why {holder} has not let go"));
        return Some(finding(Severity::Warning, format!("{late}. {state}.")).or(advice));
    }
    let held = if finalizers.is_empty() { String::new() } else { format!(" It has the finalizer {finalizers}.") };
    let describe = inputs.settings.kubectl(["describe", "pod", "-n", &pod.metadata.namespace, &pod.metadata.name]);
    let finding = finding(Severity::Blocker, format!("{late}, and it may still be running.{held}"));
    Some(finding.or(Remedy::Run(describe, "see why")).or(Remedy::Allow("go on without seeing it stop")))
}
