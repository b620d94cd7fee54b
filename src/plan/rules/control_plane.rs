//! `control-plane-node`: switching it off can cost the cluster its quorum, or its last API server.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use crate::plan::{Code, Finding, Remedy, Severity};
use crate::snapshot::{Node, Str};
use crate::text::some_of;

pub fn check(control_plane: &[&Arc<Node>], node: &Node, draining: &BTreeSet<Str>) -> Option<Finding> {
    let has_etcd_roles = control_plane.iter().any(|other| other.has_etcd_role());
    let judge = |noun: &str, is_member: fn(&Node) -> bool, needs_majority: bool| {
        let why_down = |other: &Node| match () {
            () if draining.contains(other.name()) => Some("drained now"),
            () if !other.is_ready() => Some("not ready"),
            () => other.spec.unschedulable.then_some("cordoned"),
        };
        let members = control_plane.iter().filter(|other| is_member(other)).collect_vec();
        let down =
            members.iter().filter_map(|other| Some(format!("{} ({})", other.name(), why_down(other)?))).collect_vec();
        let (total, up) = (members.len(), members.len() - down.len());
        let tally = format!("{up} of {total} {noun} nodes would be left");
        // Where there is no redundancy to keep, switching one off can only be meant.
        let is_redundant = if needs_majority { total >= 3 } else { total >= 2 };
        let finding = |severity, message: String| Finding::new(Code::ControlPlaneNode, severity, message).on(node);
        let loss = if needs_majority { "which is no majority" } else { "so no API server" };
        is_member(node).then(|| match () {
            () if needs_majority && up > total / 2 => {
                finding(Severity::Warning, format!("{tally}, which is a majority."))
            }
            () if !needs_majority && up > 0 => finding(Severity::Warning, format!("{tally}.")),
            () if !is_redundant => finding(Severity::Warning, format!("{tally}: the API may be down while it is off.")),
            () => finding(Severity::Blocker, format!("{tally}, {loss}. Down: {}.", some_of(down, 5)))
                .or(Remedy::Advice("bring the others back, and take one at a time".into()))
                .or(Remedy::Allow("risk the control plane")),
        })
    };
    // Without that role on any node, etcd is taken to run beside each API server.
    let findings =
        [judge("etcd", Node::has_etcd_role, true), judge("control-plane", Node::runs_api_server, !has_etcd_roles)];
    findings.into_iter().flatten().min_by_key(|finding| finding.severity)
}
