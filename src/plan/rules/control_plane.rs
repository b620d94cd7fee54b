//! `control-plane-node`: switching it off can cost the cluster its quorum.

use std::sync::Arc;

use crate::plan::{Code, Finding, Remedy, Severity};
use crate::snapshot::{Node, Str};
use crate::text::some_of;

pub fn check(control_plane: &[&Arc<Node>], node: &Node, draining: &[Str]) -> Option<Finding> {
    if !node.is_control_plane() {
        return None;
    }
    let why_down = |other: &Node| match () {
        () if draining.contains(other.name()) => Some("drained now"),
        () if !other.is_ready() => Some("not ready"),
        () => other.spec.unschedulable.then_some("cordoned"),
    };
    let down: Vec<_> =
        control_plane.iter().filter_map(|other| Some(format!("{} ({})", other.name(), why_down(other)?))).collect();
    let (total, up) = (control_plane.len(), control_plane.len() - down.len());
    let tally = format!("{up} of {total} control-plane nodes would be left");
    let finding = |severity, message: String| Finding::new(Code::ControlPlaneNode, severity, message).on(node);
    Some(match (up > total / 2, total) {
        (true, _) => finding(Severity::Warning, format!("{tally}, which is a majority.")),
        (false, ..3) => finding(Severity::Warning, format!("{tally}: the API may be down while it is off.")),
        (false, _) => finding(Severity::Blocker, format!("{tally}, which is no majority. Down: {}.", some_of(down, 5)))
            .or(Remedy::Advice("bring the others back, and take one at a time".into()))
            .or(Remedy::Allow("risk the quorum")),
    })
}
