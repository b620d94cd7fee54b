//! The scheduler's default filters, one to a file, applied in its order.

pub mod attach_limits;
pub mod node_affinity;
pub mod pod_affinity;
pub mod ports;
pub mod resources;
pub mod spread;
pub mod taints;
pub mod volume_binding;
pub mod volume_restrictions;
pub mod volume_zone;

use std::borrow::Cow;
use std::collections::BTreeSet;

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
            claims: volume_restrictions::check_claims(trial, mover, originals),
            spread: mover.spread.iter().map(|constraint| constraint.during(trial, originals)).collect(),
            affinity: mover.affinity.during(trial, &mover.pod, originals),
        }
    }

    pub fn check(&self, host: HostId) -> Verdict<'a> {
        self.check_node(host)?;
        self.check_among(host, &self.load(host), None)
    }

    /// The hosts off the draining ones that fit, among those that are covered or those that are not.
    pub fn destinations(&self, covered: bool) -> impl Iterator<Item = HostId> {
        let (scene, listed) = (self.trial.scene, &self.mover.shortlist.hosts);
        let boundary = scene.cluster.hosts.partition_point(|host| host.is_covered);
        let part = listed.ones().skip_while(move |&host| !covered && host < boundary);
        let part = part.take_while(move |&host| !covered || host < boundary);
        let vacated = scene.vacated().filter(move |&host| covered && host < boundary && !listed.contains(host));
        part.chain(vacated).filter(|host| !scene.draining.contains(host) && self.check(*host).is_ok())
    }

    /// Counts the hosts by reason. The shortlist has done so for those that it left out and that are unchanged.
    pub fn explain(&self) -> String {
        let (scene, mover) = (self.trial.scene, self.mover);
        let mut refusals = mover.shortlist.refusals.clone();
        let changed = scene.draining.iter().chain(&scene.excluded).copied().chain(scene.vacated());
        let changed: BTreeSet<_> = changed.chain(self.trial.filled()).collect();
        for id in changed.into_iter().filter(|&host| !mover.shortlist.hosts.contains(host)) {
            let host = &scene.cluster.hosts[id];
            refusals.retract(mover.rules.check(host.node).and_then(|()| check_room(&mover.load, host, &host.load)));
            refusals.add(self.check(id));
        }
        mover.shortlist.hosts.ones().for_each(|host| refusals.add(self.check(host)));
        refusals.describe(scene.cluster.hosts.len(), &mover.load.requested)
    }

    /// A host that would fit if it lost every pod of lower priority.
    pub fn host_by_preemption(&self) -> Option<HostId> {
        let (scene, mover, below) = (self.trial.scene, self.mover, self.mover.priority());
        let (cluster, snapshot) = (scene.cluster, scene.cluster.snapshot);
        if !mover.may_preempt() || cluster.lowest_priority >= below {
            return None;
        }
        let thinned = cluster.loads_from(below);
        let fits = |&host: &HostId| {
            let (pods, spared): (Vec<_>, Vec<_>) = self.trial.occupants(host).partition(|p| p.spec.priority < below);
            let load = match self.trial.changed_load(host) {
                Some(_) => Cow::Owned(Load::total(snapshot, spared.into_iter())),
                None => Cow::Borrowed(&thinned[host]),
            };
            let victims = Victims { snapshot, below, pods };
            self.check_among(host, &self.with_nominees(host, load), Some(&victims)).is_ok()
        };
        let roomy = cluster.hosts_with_room(&mover.rules, &mover.load, Some(below));
        let usable = |&host: &HostId| {
            !scene.draining.contains(&host)
                && !scene.excluded.contains(&host)
                && mover.volumes.check(cluster.hosts[host].node).is_ok()
        };
        roomy.hosts.ones().filter(usable).find(fits)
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
