//! `node-unreachable`: no kubelet can confirm that pods stop, or that volumes are unmounted.

use std::time::Duration;

use itertools::Itertools;

use crate::plan::{Code, Finding, Inputs, Remedy, Severity};
use crate::snapshot::Node;
use crate::stored::Record;
use crate::text::{elapsed, some_of, span};

/// The shortest default of `--node-monitor-grace-period`.
const GRACE_PERIOD: Duration = Duration::from_secs(40);

pub fn check(inputs: Inputs<'_>, node: &Node) -> Option<Finding> {
    let finding =
        || blocker(inputs, node, "its pods stop").or(Remedy::Allow("evict them and not wait for them to stop"));
    node.is_unreachable().then(finding)
}

/// For a node that has no pod left to stop.
pub fn volumes(inputs: Inputs<'_>, node: &Node) -> Option<Finding> {
    if !node.is_unreachable() || Record::in_force(node).is_some_and(|record| record.pods.unreachable_accepted) {
        return None;
    }
    let attached = inputs.snapshot.unused_volumes(node.name()).into_iter().sorted().collect_vec();
    attached.first()?;
    let finding = blocker(inputs, node, &format!("it has unmounted {}", some_of(attached, 5)));
    Some(finding.or(Remedy::Allow("go on without seeing them detach")))
}

fn blocker(inputs: Inputs<'_>, node: &Node, unconfirmed: &str) -> Finding {
    // The condition turns Unknown only after the node controller's grace period, so the silence is that much older.
    let since = node.ready_condition().and_then(|ready| {
        let noticed = ready.last_transition_time?.checked_sub(GRACE_PERIOD).ok()?;
        // The status is written seldom while the kubelet's Lease speaks for it.
        Some(ready.last_heartbeat_time.map_or(noticed, |heard| heard.max(noticed)))
    });
    let since = since.map_or_default(|since| format!(" for {}", span(elapsed(since, inputs.now))));
    let message = format!("Its kubelet has been silent{since}, so nothing can confirm that {unconfirmed}.");
    Finding::new(Code::NodeUnreachable, Severity::Blocker, message).on(node)
}
