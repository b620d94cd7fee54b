//! `node-unreachable`: no kubelet can confirm that pods stop.

use crate::plan::{Code, Finding, Inputs, Remedy, Severity};
use crate::snapshot::Node;
use crate::text::{elapsed, span};

pub fn check(inputs: Inputs<'_>, node: &Node) -> Option<Finding> {
    if !node.is_unreachable() {
        return None;
    }
    let since = node.ready_condition().and_then(|ready| ready.last_transition_time);
    let since = since.map(|since| format!(" for {}", span(elapsed(since, inputs.now)))).unwrap_or_default();
    let message = format!("Its kubelet has been silent{since}, so nothing can confirm that its pods stop.");
    let finding = Finding::new(Code::NodeUnreachable, Severity::Blocker, message).on(node);
    Some(finding.or(Remedy::Allow("evict them and not wait for them to stop")))
}
