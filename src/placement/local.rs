//! Claims whose data lives on one node.

use itertools::Itertools;

use super::filters::node_affinity;
use crate::snapshot::{Node, NodeTerm, Operator, PersistentVolume, Pod, Requirement, Snapshot, Str};

pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// The pod's claims, other than ephemeral ones, whose volume exists on its node only.
pub fn local_claims(snapshot: &Snapshot, pod: &Pod) -> Vec<Str> {
    let Some(node) = snapshot.nodes.named(pod.node()) else { return Vec::new() };
    let sources = pod.spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    let claims = sources.filter_map(|source| snapshot.claims.get(&pod.metadata.namespace, &source.claim_name));
    let local = claims.filter(|claim| snapshot.volume_of(claim).is_some_and(|volume| is_local(snapshot, volume, node)));
    local.map(|claim| claim.metadata.name.clone()).unique().collect()
}

fn is_local(snapshot: &Snapshot, volume: &PersistentVolume, node: &Node) -> bool {
    let affinity = volume.node_affinity();
    let terms = affinity.map_or(&[][..], |affinity| &affinity.node_selector_terms);
    let is_per_node = !terms.is_empty() && terms.iter().all(|term| singles_out(term, node));
    // The terms are ORed: a replicating driver writes one for each replica, and a `local` disk can be shared.
    let is_reached_from_elsewhere = || {
        let mut others = snapshot.nodes.iter().filter(|other| other.name() != node.name());
        affinity.is_some_and(|affinity| others.any(|other| node_affinity::selects(affinity, other)))
    };
    volume.spec.host_path.is_some()
        || (is_per_node && terms.len() == 1)
        || ((is_per_node || volume.spec.local.is_some()) && !is_reached_from_elsewhere())
}

/// Drivers each have their own key for a node, so go by the value too.
fn singles_out(term: &NodeTerm, node: &Node) -> bool {
    let is_per_node = |rule: &Requirement| {
        let [value] = &rule.values[..] else { return false };
        let noun = rule.key.rsplit(['/', '.']).next().unwrap_or_default().to_ascii_lowercase();
        let is_nodes_name = value == node.name() || node.metadata.labels.get(HOSTNAME) == Some(value);
        rule.operator == Operator::In
            && !["zone", "region"].contains(&noun.as_str())
            && (is_nodes_name || ["hostname", "host", "node", "nodename", "nodeid"].contains(&noun.as_str()))
    };
    term.match_expressions.iter().chain(term.match_fields.iter()).any(is_per_node)
}
