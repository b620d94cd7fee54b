//! The scheduler's default filters, one to a file, applied in its order.

pub mod attach_limits;
pub mod declared_features;
mod new_node;
pub mod node_affinity;
pub mod pod_affinity;
pub mod ports;
mod preemption;
pub mod resources;
pub mod spread;
pub mod survey;
pub mod taints;
pub mod volume_binding;
pub mod volume_restrictions;
pub mod volume_zone;

use std::borrow::Cow;

use super::census::Victims;
use super::cluster::{NodeIndex, NodeInfo};
use super::cycle_state::{CycleState, Originals};
use super::incoming_pod::IncomingPod;
use super::load::Load;
use super::reason::{Reason, Verdict};
use crate::snapshot::{List, Node, PodSpec, Str, Toleration};
use node_affinity::NodeAffinity;

/// What a pod asks of a node, whatever else runs there.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct NodeRules {
    name: Str,
    tolerations: List<Toleration>,
    affinity: NodeAffinity,
    pub features: Vec<&'static str>,
}

impl NodeRules {
    pub fn of(spec: &PodSpec) -> Self {
        Self {
            name: spec.node_name.clone(),
            tolerations: spec.tolerations.clone(),
            affinity: NodeAffinity::of(spec),
            features: Vec::new(),
        }
    }

    pub fn tolerates_cordon(&self) -> bool {
        taints::tolerate_cordon(&self.tolerations)
    }

    pub fn check<'a>(&self, node: &'a Node) -> Verdict<'a> {
        Reason::NodeName.unless(self.name.is_empty() || self.name == node.name())?;
        taints::check(&self.tolerations, node)?;
        Reason::NotReady.unless(node.is_ready())?;
        Reason::NodeAffinity.unless(self.affinity.allows(node))?;
        Reason::Features.unless(declared_features::are_declared(&self.features, node))
    }
}

pub fn check_capacity(wanted: &Load, info: &NodeInfo, taken: &Load) -> Verdict<'static> {
    ports::check(&wanted.ports, &taken.ports)?;
    resources::check(&wanted.requested, &info.allocatable, &taken.requested)
}

/// One incoming pod's view of a scheduling cycle, prepared so that each node is cheap to check.
#[derive(Clone)]
pub struct Filters<'t, 'a> {
    state: &'t CycleState<'t, 'a>,
    incoming: &'t IncomingPod<'a>,
    tolerates_cordon: bool,
    claims: Verdict<'static>,
    spread: Vec<spread::Skew<'t>>,
    affinity: pod_affinity::PodAffinity,
}

impl<'t, 'a> Filters<'t, 'a> {
    pub fn new(state: &'t CycleState<'t, 'a>, incoming: &'t IncomingPod<'a>, originals: Originals) -> Self {
        Self {
            state,
            incoming,
            tolerates_cordon: incoming.rules.tolerates_cordon(),
            claims: volume_restrictions::check_claims(state, incoming, originals, |_| false),
            spread: incoming.spread.iter().map(|constraint| constraint.during(state, originals)).collect(),
            affinity: incoming.affinity.during(state, &incoming.pod, originals),
        }
    }

    pub fn check(&self, node: NodeIndex) -> Verdict<'a> {
        self.check_node(node)?;
        self.check_among(node, &self.load(node), None)
    }

    fn check_node(&self, node: NodeIndex) -> Verdict<'a> {
        let scene = self.state.scene;
        Reason::Unschedulable.unless(self.tolerates_cordon || !scene.draining.contains(node))?;
        Reason::StaleTwin.unless(!scene.excluded.contains(node))?;
        if self.incoming.shortlist.nodes.contains(node) {
            return Ok(());
        }
        self.incoming.rules.check(scene.cluster.nodes[node].node)
    }

    /// The filters that depend on other pods or on volumes.
    fn check_among(&self, id: NodeIndex, taken: &Load, victims: Option<&Victims>) -> Verdict<'a> {
        let (incoming, info) = (self.incoming, &self.state.scene.cluster.nodes[id]);
        check_capacity(&incoming.load, info, taken)?;
        volume_restrictions::check_disks(&incoming.load.disks, &taken.disks)?;
        self.claims?;
        info.attach_limits.check(&incoming.load.attached, &taken.attached)?;
        incoming.volumes.check(info.node)?;
        self.spread.iter().try_for_each(|skew| skew.check(id, info.node, victims))?;
        self.affinity.check(id, victims)
    }

    pub fn load(&self, node: NodeIndex) -> Cow<'t, Load> {
        self.with_nominees(node, Cow::Borrowed(self.state.load(node)))
    }

    /// Capacity that is being made for a pod is closed to all that do not outrank it.
    fn with_nominees<'l>(&self, node: NodeIndex, mut load: Cow<'l, Load>) -> Cow<'l, Load> {
        let cluster = self.state.scene.cluster;
        for nominee in cluster.nodes[node].nominees.iter().filter(|pod| pod.spec.priority >= self.incoming.priority()) {
            load.to_mut().add(&Load::of(cluster.snapshot, nominee));
        }
        load
    }
}
