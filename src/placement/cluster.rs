//! The cluster as the scheduler sees it, prepared once for any number of questions.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;

use super::autoscaler::{self, NodeTemplate};
use super::census::Censuses;
use super::filters::attach_limits::AttachLimits;
use super::filters::pod_affinity::ExistingAntiAffinity;
use super::filters::resources::Amounts;
use super::filters::volume_restrictions::ExclusiveClaims;
use super::load::Load;
use super::shortlist::Shortlists;
use crate::memo::Memo;
use crate::snapshot::{Node, Pod, Snapshot, Str};

/// A position in `Cluster::nodes`.
pub type NodeIndex = usize;

pub struct NodeInfo<'a> {
    pub node: &'a Node,
    /// Whether the snapshot holds all of its pods.
    pub is_covered: bool,
    pub allocatable: Amounts,
    pub attach_limits: AttachLimits,
    /// Terminating pods hold their capacity; finished ones do not.
    pub pods: Vec<&'a Pod>,
    /// Pending pods for which the scheduler is making capacity here.
    pub nominees: Vec<&'a Pod>,
    pub load: Load,
}

pub struct Cluster<'a> {
    pub snapshot: &'a Snapshot,
    /// The covered ones first, and the emptiest first among them, so that a search ends early.
    pub nodes: Vec<NodeInfo<'a>>,
    pub lowest_priority: i32,
    /// Where no node does, the scheduler does not look for any.
    pub declares_features: bool,
    pub shortlists: Shortlists<'a>,
    pub censuses: Censuses,
    ids: HashMap<&'a str, NodeIndex>,
    listed_resources: OnceLock<HashSet<&'a Str>>,
    loads_from: Memo<i32, Vec<Load>>,
    existing_anti_affinity: OnceLock<ExistingAntiAffinity>,
    exclusive_claims: OnceLock<ExclusiveClaims<'a>>,
    node_templates: OnceLock<Vec<NodeTemplate>>,
}

impl<'a> NodeInfo<'a> {
    /// A control-plane node counts as a worker unless it is tainted.
    pub fn is_worker_in_service(&self) -> bool {
        let is_reserved = self.node.is_control_plane()
            && self.node.spec.taints.iter().any(|taint| taint.effect != "PreferNoSchedule");
        self.node.is_ready() && !self.node.spec.unschedulable && !is_reserved
    }
    fn new(snapshot: &'a Snapshot, node: &'a Node) -> Self {
        let pods = snapshot.pods.on_node(node.name()).map(AsRef::as_ref);
        let pods: Vec<&Pod> = pods.filter(|pod| !pod.is_finished()).collect();
        let status = &node.status;
        Self {
            node,
            is_covered: snapshot.coverage.includes(node.name()),
            allocatable: Amounts::from(if status.allocatable.is_empty() {
                &status.capacity
            } else {
                &status.allocatable
            }),
            attach_limits: AttachLimits::of(snapshot, node),
            load: Load::total(snapshot, pods.iter().copied()),
            pods,
            nominees: Vec::new(),
        }
    }
}

impl<'a> Cluster<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut nodes: Vec<_> = snapshot.nodes.iter().map(|node| NodeInfo::new(snapshot, node)).collect();
        nodes.sort_by_cached_key(|info| {
            let free = info.allocatable.share_left(&[&info.load.requested]);
            // Of nodes whose pods are unknown, the newest tend to be the emptiest.
            let created = info.node.metadata.creation_timestamp.filter(|_| !info.is_covered);
            Reverse((info.is_covered, free, info.allocatable.size(), created))
        });
        // Taking the zones in turn keeps a search short for a pod that needs one of them.
        let mut seen = HashMap::<_, usize>::new();
        let turn = |info: NodeInfo<'a>| {
            let turn = seen.entry((info.is_covered, info.node.zone())).and_modify(|turn| *turn += 1).or_default();
            ((!info.is_covered, *turn), info)
        };
        let mut nodes: Vec<_> =
            nodes.into_iter().map(turn).sorted_by_key(|(turn, _)| *turn).map(|(_, node)| node).collect();
        let ids: HashMap<_, _> = nodes.iter().enumerate().map(|(id, info)| (info.node.name().as_str(), id)).collect();
        for pod in snapshot.pods.on_node("").filter(|pod| pod.is_live()) {
            if let Some(&id) = ids.get(pod.status.nominated_node_name.as_str()) {
                nodes[id].nominees.push(pod);
            }
        }
        let priorities = nodes.iter().flat_map(|info| &info.pods).map(|pod| pod.spec.priority);
        Self {
            snapshot,
            lowest_priority: priorities.min().unwrap_or(i32::MAX),
            declares_features: nodes.iter().any(|info| !info.node.status.declared_features.is_empty()),
            nodes,
            ids,
            listed_resources: OnceLock::new(),
            shortlists: Shortlists::default(),
            censuses: Censuses::default(),
            loads_from: Memo::default(),
            existing_anti_affinity: OnceLock::new(),
            exclusive_claims: OnceLock::new(),
            node_templates: OnceLock::new(),
        }
    }

    pub fn id(&self, node: &str) -> Option<NodeIndex> {
        self.ids.get(node).copied()
    }

    /// Where the pod takes up capacity, if anywhere.
    pub fn node_of(&self, pod: &Pod) -> Option<NodeIndex> {
        self.id(pod.node()).filter(|_| !pod.is_finished())
    }

    pub fn pods(&self) -> impl Iterator<Item = (NodeIndex, &'a Pod)> {
        self.nodes.iter().enumerate().flat_map(|(id, info)| info.pods.iter().map(move |pod| (id, *pod)))
    }

    /// Each node's load without the pods below this priority.
    pub fn loads_from(&self, priority: i32) -> Arc<Vec<Load>> {
        self.loads_from.get(priority, |_| {
            let load = |info: &NodeInfo<'a>| {
                Load::total(self.snapshot, info.pods.iter().copied().filter(|pod| pod.spec.priority >= priority))
            };
            self.nodes.iter().map(load).collect()
        })
    }

    /// Whether any node has this resource in its status, even at zero.
    pub fn lists_resource(&self, name: &Str) -> bool {
        let statuses = self.nodes.iter().map(|info| &info.node.status);
        let amounts = statuses.flat_map(|status| status.allocatable.iter().chain(status.capacity.iter()));
        self.listed_resources.get_or_init(|| amounts.map(|(name, _)| name).collect()).contains(name)
    }

    pub fn existing_anti_affinity(&self) -> &ExistingAntiAffinity {
        self.existing_anti_affinity.get_or_init(|| ExistingAntiAffinity::new(self))
    }

    pub fn node_templates(&self) -> &[NodeTemplate] {
        self.node_templates.get_or_init(|| autoscaler::node_templates(self))
    }

    pub fn exclusive_claims(&self) -> &ExclusiveClaims<'a> {
        self.exclusive_claims.get_or_init(|| ExclusiveClaims::new(self))
    }
}
