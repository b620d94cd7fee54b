//! The nodes that a node autoscaler could add.

use itertools::Itertools;

use super::cluster::{Cluster, NodeIndex};
use super::load::Load;
use super::local::HOSTNAME;
use crate::projects::{self, AUTOSCALER_STATUS};
use crate::snapshot::{Condition, List, Node, Snapshot};

const NEW_NAME: &str = "(new node)";
/// Taints that tell of one node's state, and that its copy would not have.
const PASSING_TAINTS: [&str; 2] = ["node.kubernetes.io/", "safe-drain/"];

/// A fresh copy of a managed node.
pub struct NodeTemplate {
    pub like: NodeIndex,
    pub node: Node,
    pub daemons: Load,
}

/// One for each kind of managed node.
pub fn node_templates(cluster: &Cluster<'_>) -> Vec<NodeTemplate> {
    // Which node groups cluster-autoscaler has cannot be read from the cluster, so every worker counts.
    let manages_workers = has_cluster_autoscaler(cluster.snapshot);
    let nodes = cluster.nodes.iter().enumerate();
    let managed = nodes
        .filter(|(_, info)| projects::is_autoscaled(info.node) || (manages_workers && !info.node.is_control_plane()));
    let copies = managed.map(|(like, info)| (like, info, fresh_copy(info.node)));
    let kinds = copies.unique_by(|(_, _, node)| {
        let taints = node.spec.taints.iter().map(|taint| (taint.key.clone(), taint.value.clone())).collect_vec();
        (node.metadata.labels.clone(), node.status.allocatable.clone(), taints)
    });
    let templates = kinds.map(|(like, info, node)| {
        let daemons = info.pods.iter().copied().filter(|pod| pod.is_daemon() || pod.is_mirror());
        NodeTemplate { like, node, daemons: Load::total(cluster.snapshot, daemons) }
    });
    templates.collect()
}

fn has_cluster_autoscaler(snapshot: &Snapshot) -> bool {
    let runs_it = snapshot.deployments.iter().filter(|owner| owner.replicas() > 0).any(|owner| {
        let (meta, pods) = (&owner.metadata, &owner.spec.template.metadata);
        let labels = ["app.kubernetes.io/name", "k8s-app"]
            .into_iter()
            .flat_map(|key| [meta.labels.get(key), pods.labels.get(key)])
            .flatten();
        labels.chain([meta.name.as_str()]).any(projects::scales_workers)
    });
    runs_it || snapshot.config_maps.get(AUTOSCALER_STATUS.0, AUTOSCALER_STATUS.1).is_some()
}

fn fresh_copy(node: &Node) -> Node {
    let mut copy = node.clone();
    let is_own_name =
        |key, value| key == HOSTNAME || value == node.name() || node.metadata.labels.get(HOSTNAME) == Some(value);
    let labels = node.metadata.labels.iter();
    copy.metadata.labels =
        labels.map(|(key, value)| (key, if is_own_name(key, value) { NEW_NAME } else { value })).collect();
    copy.metadata.name = NEW_NAME.into();
    let passes = |key: &str| PASSING_TAINTS.iter().any(|own| key.starts_with(own)) || projects::is_passing_taint(key);
    let lasting = node.spec.taints.iter().filter(|taint| !passes(&taint.key));
    (copy.spec.taints, copy.spec.unschedulable) = (lasting.cloned().collect(), false);
    let ready = Condition { kind: "Ready".into(), status: "True".into(), ..Condition::default() };
    copy.status.conditions = List::from_iter([ready]);
    copy
}
