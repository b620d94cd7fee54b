//! The scheduler's default filters, one to a file, applied in its order.

pub mod attach_limits;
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
use super::cluster::{Host, HostId};
use super::load::Load;
use super::mover::Mover;
use super::reason::{Reason, Verdict};
use super::trial::{Originals, Trial};
use crate::snapshot::{List, Node, PodSpec, Str, Toleration};
use node_affinity::NodeAffinity;

/// What a pod asks of a node, whatever else runs there.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct NodeRules {
    name: Str,
    tolerations: List<Toleration>,
    affinity: NodeAffinity,
}

impl NodeRules {
    pub fn of(spec: &PodSpec) -> Self {
        Self { name: spec.node_name.clone(), tolerations: spec.tolerations.clone(), affinity: NodeAffinity::of(spec) }
    }

    pub fn tolerates_cordon(&self) -> bool {
        taints::tolerate_cordon(&self.tolerations)
    }

    pub fn check<'a>(&self, node: &'a Node) -> Verdict<'a> {
        Reason::NodeName.unless(self.name.is_empty() || self.name == node.name())?;
        taints::check(&self.tolerations, node)?;
        Reason::NotReady.unless(node.is_ready())?;
        Reason::NodeAffinity.unless(self.affinity.allows(node))
    }
}

pub fn check_room(wanted: &Load, host: &Host, taken: &Load) -> Verdict<'static> {
    ports::check(&wanted.ports, &taken.ports)?;
    resources::check(&wanted.requested, &host.allocatable, &taken.requested)
}

/// One mover's view of a trial, prepared so that each host is cheap to check.
#[derive(Clone)]
pub struct Filters<'t, 'a> {
    trial: &'t Trial<'t, 'a>,
    mover: &'t Mover<'a>,
    tolerates_cordon: bool,
    claims: Verdict<'static>,
    spread: Vec<spread::Skew<'t>>,
    affinity: pod_affinity::PodAffinity,
}

impl<'t, 'a> Filters<'t, 'a> {
    pub fn new(trial: &'t Trial<'t, 'a>, mover: &'t Mover<'a>, originals: Originals) -> Self {
        Self {
            trial,
            mover,
            tolerates_cordon: mover.rules.tolerates_cordon(),
            claims: volume_restrictions::check_claims(trial, mover, originals, |_, _| false),
            spread: mover.spread.iter().map(|constraint| constraint.during(trial, originals)).collect(),
            affinity: mover.affinity.during(trial, &mover.pod, originals),
        }
    }

    pub fn check(&self, host: HostId) -> Verdict<'a> {
        self.check_node(host)?;
        self.check_among(host, &self.load(host), None)
    }

    fn check_node(&self, host: HostId) -> Verdict<'a> {
        let scene = self.trial.scene;
        Reason::Unschedulable.unless(self.tolerates_cordon || !scene.draining.contains(&host))?;
        Reason::StaleTwin.unless(!scene.excluded.contains(&host))?;
        if self.mover.shortlist.hosts.contains(host) {
            return Ok(());
        }
        self.mover.rules.check(scene.cluster.hosts[host].node)
    }

    /// The filters that depend on other pods or on volumes.
    fn check_among(&self, id: HostId, taken: &Load, victims: Option<&Victims>) -> Verdict<'a> {
        let (mover, host) = (self.mover, &self.trial.scene.cluster.hosts[id]);
        check_room(&mover.load, host, taken)?;
        volume_restrictions::check_disks(&mover.load.disks, &taken.disks)?;
        self.claims?;
        host.attach_limits.check(&mover.load.attached, &taken.attached)?;
        mover.volumes.check(host.node)?;
        self.spread.iter().try_for_each(|skew| skew.check(id, host.node, victims))?;
        self.affinity.check(id, victims)
    }

    fn load(&self, host: HostId) -> Cow<'t, Load> {
        self.with_nominees(host, Cow::Borrowed(self.trial.load(host)))
    }

    /// Room that is being made for a pod is closed to all that do not outrank it.
    fn with_nominees<'l>(&self, host: HostId, mut load: Cow<'l, Load>) -> Cow<'l, Load> {
        let cluster = self.trial.scene.cluster;
        for nominee in cluster.hosts[host].nominees.iter().filter(|pod| pod.spec.priority >= self.mover.priority()) {
            load.to_mut().add(&Load::of(cluster.snapshot, nominee));
        }
        load
    }
}
