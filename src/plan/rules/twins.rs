//! `duplicate-ip`: two Node objects that stand for one machine.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use crate::plan::{Code, Finding, Inputs, Remedy, Severity};
use crate::snapshot::{EXTERNAL_IP, INTERNAL_IP, Node, Snapshot, Str};
use crate::text::{elapsed, some_of, span};

/// The other nodes that have one of this node's addresses, each with the address.
pub fn of<'a>(snapshot: &'a Snapshot, node: &'a Node, kind: &'a str) -> Vec<(&'a Str, &'a Arc<Node>)> {
    let sharers =
        |address: &'a Str| snapshot.nodes.with_address(kind, address).into_iter().map(move |twin| (address, twin));
    let all = node.addresses(kind).filter(|address| !address.is_empty()).flat_map(sharers);
    all.filter(|(_, twin)| twin.name() != node.name()).unique_by(|&(_, twin)| twin.name()).collect()
}

/// A machine that registers again leaves its old Node behind, first Ready and then silent.
fn freshness(node: &Node) -> (bool, Option<Timestamp>, Option<Timestamp>) {
    let heartbeat = node.ready_condition().and_then(|ready| ready.last_heartbeat_time);
    (node.is_ready(), node.metadata.creation_timestamp, heartbeat)
}

pub fn stale(snapshot: &Snapshot) -> Vec<&str> {
    // The name breaks a tie, because one machine must not count as capacity twice.
    let is_outdone = |node: &&Arc<Node>| {
        of(snapshot, node, INTERNAL_IP)
            .iter()
            .any(|(_, twin)| (freshness(twin), node.name()) > (freshness(node), twin.name()))
    };
    snapshot.nodes.iter().filter(is_outdone).map(|node| node.name().as_str()).collect()
}

pub fn check(inputs: Inputs<'_>, node: &Node) -> Option<Finding> {
    let twins = of(inputs.snapshot, node, INTERNAL_IP);
    let Some((address, _)) = twins.first() else { return shared_external_address(inputs.snapshot, node) };
    let all: Vec<&Node> = [node].into_iter().chain(twins.iter().map(|&(_, twin)| &**twin)).collect();
    let stale = all.iter().min_set_by_key(|node| freshness(node)).into_iter().exactly_one().ok();
    let verdict = stale.map_or("Neither looks staler.".to_owned(), |stale| format!("{} looks stale.", stale.name()));
    let nodes = some_of(all.iter().map(|node| describe(node, inputs.now)), 4);
    let message = format!("{address} is the InternalIP of {nodes}. {verdict}");
    let mut finding = Finding::new(Code::DuplicateIp, Severity::Blocker, message);
    // Deleting a Node deletes its pods, so that is never offered for one that still answers.
    if let Some(dead) = stale.filter(|stale| stale.is_unreachable()) {
        finding =
            finding.or(Remedy::Run(inputs.settings.kubectl(["delete", "node", dead.name()]), "drop the stale Node"));
    }
    Some(finding.or(Remedy::Allow("drain each as its own node")))
}

fn describe(node: &Node, now: Timestamp) -> String {
    let readiness = if node.is_ready() { "Ready" } else { "NotReady" };
    let age = node
        .metadata
        .creation_timestamp
        .map_or("age unknown".into(), |born| format!("{} old", span(elapsed(born, now))));
    let provider = if node.spec.provider_id.is_empty() { "no provider ID" } else { &node.spec.provider_id };
    format!("{} ({readiness}, {age}, {provider})", node.name())
}

fn shared_external_address(snapshot: &Snapshot, node: &Node) -> Option<Finding> {
    let twins = of(snapshot, node, EXTERNAL_IP);
    let (address, _) = twins.first()?;
    let others = some_of(twins.iter().map(|(_, twin)| twin.name()), 3);
    let message = format!("It shares the ExternalIP {address} with {others}, as nodes behind one NAT do.");
    let advice = Remedy::Advice("name nodes, not that address, in scripts".into());
    Some(Finding::new(Code::DuplicateIp, Severity::Warning, message).or(advice))
}
