//! `node-unreachable`: no kubelet can confirm that pods stop.

use std::time::Duration;

use crate::plan::{Code, Finding, Inputs, Remedy, Severity};
use crate::snapshot::Node;
use crate::text::{elapsed, span};

/// The shortest default of `--node-monitor-grace-period`.
const GRACE_PERIOD: Duration = Duration::from_secs(40);

pub fn check(inputs: Inputs<'_>, node: &Node) -> Option<Finding> {
    if !node.is_unreachable() {
        return None;
    }
    // The condition turns Unknown only after the node controller's grace period, so the silence is that much older.
    let since = node.ready_condition().and_then(|ready| {
        let noticed = ready.last_transition_time?.checked_sub(GRACE_PERIOD).ok()?;
        // The status is written seldom while the kubelet's Lease speaks for it.
        Some(ready.last_heartbeat_time.map_or(noticed, |heard| heard.max(noticed)))
    });
    let since = since.map(|since| format!(" for {}", span(elapsed(since, inputs.now)))).unwrap_or_default();
    let message = format!("Its kubelet has been silent{since}, so nothing can confirm that its pods stop.");
    let finding = Finding::new(Code::NodeUnreachable, Severity::Blocker, message).on(node);
    Some(finding.or(Remedy::Allow("evict them and not wait for them to stop")))
}
