//! One question's changes to the cluster: a scene of cordons and departures, and a trial of arrivals.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Request;
use super::census::Change;
use super::cluster::{Cluster, HostId};
use super::load::Load;
use super::mover::Mover;
use super::query::Term;
use crate::snapshot::{Pod, Str};

struct Departure<'a> {
    pod: &'a Pod,
    shuns: Vec<Term>,
    host: HostId,
}

pub struct Scene<'c, 'a> {
    pub cluster: &'c Cluster<'a>,
    pub draining: BTreeSet<HostId>,
    pub excluded: BTreeSet<HostId>,
    departures: Vec<Departure<'a>>,
    departed: HashSet<(&'a Str, &'a Str)>,
    /// The load of each host that a pod leaves.
    vacated: BTreeMap<HostId, Load>,
}

impl<'c, 'a> Scene<'c, 'a> {
    pub fn new(cluster: &'c Cluster<'a>, request: &Request<'a>) -> Self {
        let ids = |names: &[&str]| names.iter().filter_map(|name| cluster.id(name)).collect();
        let mut departed = HashSet::new();
        let leaving = request.movers.iter().chain(&request.vanishing);
        let departures = leaving
            .filter(|pod| departed.insert((&pod.metadata.namespace, &pod.metadata.name)))
            .filter_map(|pod| Some(Departure { pod, host: cluster.host_of(pod)?, shuns: Term::shunned_by(pod) }))
            .collect();
        let (draining, excluded) = (ids(&request.draining), ids(&request.excluded));
        let mut scene = Self { cluster, draining, excluded, departures, departed, vacated: BTreeMap::new() };
        let hosts: BTreeSet<_> = scene.departures.iter().map(|departure| departure.host).collect();
        let load = |host| (host, Load::total(cluster.snapshot, scene.remaining(host)));
        scene.vacated = hosts.into_iter().map(load).collect();
        scene
    }

    pub fn has_left(&self, pod: &Pod) -> bool {
        self.departed.contains(&(&pod.metadata.namespace, &pod.metadata.name))
    }

    pub fn vacated(&self) -> impl Iterator<Item = HostId> {
        self.vacated.keys().copied()
    }

    fn remaining(&self, host: HostId) -> impl Iterator<Item = &'a Pod> {
        let has_lost_pods = self.departures.iter().any(|departure| departure.host == host);
        self.cluster.hosts[host].residents.iter().copied().filter(move |pod| !(has_lost_pods && self.has_left(pod)))
    }
}

/// Whether the pods being replaced are still there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Originals {
    Gone,
    InPlace,
}

pub struct Trial<'c, 'a> {
    pub scene: &'c Scene<'c, 'a>,
    pub arrivals: Vec<(&'c Mover<'a>, HostId)>,
    /// The load of each host that a pod arrives on.
    filled: BTreeMap<HostId, Load>,
}

impl<'c, 'a> Trial<'c, 'a> {
    pub fn new(scene: &'c Scene<'c, 'a>) -> Self {
        Self { scene, arrivals: Vec::new(), filled: BTreeMap::new() }
    }

    pub fn seat(&mut self, mover: &'c Mover<'a>, host: HostId) {
        let mut load = self.filled.remove(&host).unwrap_or_else(|| self.load(host).clone());
        load.add(&mover.load);
        self.filled.insert(host, load);
        self.arrivals.push((mover, host));
    }

    /// The host's load, if it is not what it was.
    pub fn changed_load(&self, host: HostId) -> Option<&Load> {
        self.filled.get(&host).or_else(|| self.scene.vacated.get(&host))
    }

    pub fn load(&self, host: HostId) -> &Load {
        self.changed_load(host).unwrap_or(&self.scene.cluster.hosts[host].load)
    }

    pub fn filled(&self) -> impl Iterator<Item = HostId> {
        self.filled.keys().copied()
    }

    pub fn occupants(&self, host: HostId) -> impl Iterator<Item = &Pod> {
        let arrived = self.arrivals.iter().filter(move |(_, seat)| *seat == host).map(|(mover, _)| &mover.pod);
        self.scene.remaining(host).map(|pod| -> &Pod { pod }).chain(arrived)
    }

    pub fn changes(&self, originals: Originals) -> impl Iterator<Item = Change<'_>> {
        let departures = if originals == Originals::Gone { &self.scene.departures[..] } else { &[] };
        let gone = departures.iter().map(|gone| Change { pod: gone.pod, shuns: &gone.shuns, host: gone.host, by: -1 });
        gone.chain(self.arrivals.iter().map(|&(new, host)| Change { pod: &new.pod, shuns: &new.shuns, host, by: 1 }))
    }
}
