//! One question's changes to the cluster: a scene of cordons and departures, and a scheduling cycle of arrivals.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Request;
use super::census::Change;
use super::cluster::{Cluster, NodeIndex};
use super::incoming_pod::IncomingPod;
use super::load::Load;
use super::query::Term;
use crate::snapshot::{Pod, Str};

struct Departure<'a> {
    pod: &'a Pod,
    anti_affinity_terms: Vec<Term>,
    host: NodeIndex,
}

pub struct Scene<'c, 'a> {
    pub cluster: &'c Cluster<'a>,
    pub draining: BTreeSet<NodeIndex>,
    pub excluded: BTreeSet<NodeIndex>,
    departures: Vec<Departure<'a>>,
    departed: HashSet<(&'a Str, &'a Str)>,
    /// The load of each host that a pod leaves.
    vacated: BTreeMap<NodeIndex, Load>,
}

impl<'c, 'a> Scene<'c, 'a> {
    pub fn new(cluster: &'c Cluster<'a>, request: &Request<'a>) -> Self {
        let ids = |names: &[&str]| names.iter().filter_map(|name| cluster.id(name)).collect();
        let mut departed = HashSet::new();
        let leaving = request.incoming_pods.iter().chain(&request.vanishing);
        let departures = leaving
            .filter(|pod| departed.insert((&pod.metadata.namespace, &pod.metadata.name)))
            .filter_map(|pod| {
                Some(Departure { pod, host: cluster.host_of(pod)?, anti_affinity_terms: Term::anti_affinity_of(pod) })
            })
            .collect();
        let (draining, excluded) = (ids(&request.draining), ids(&request.excluded));
        let mut scene = Self { cluster, draining, excluded, departures, departed, vacated: BTreeMap::new() };
        let hosts: BTreeSet<_> = scene.departures.iter().map(|departure| departure.host).collect();
        let load = |host| (host, Load::total(cluster.snapshot, scene.remaining(host)));
        scene.vacated = hosts.into_iter().map(load).collect();
        scene
    }

    pub fn is_gone(&self, pod: &Pod) -> bool {
        self.departed.contains(&(&pod.metadata.namespace, &pod.metadata.name))
    }

    pub fn vacated(&self) -> impl Iterator<Item = NodeIndex> {
        self.vacated.keys().copied()
    }

    fn remaining(&self, host: NodeIndex) -> impl Iterator<Item = &'a Pod> {
        let has_lost_pods = self.departures.iter().any(|departure| departure.host == host);
        self.cluster.hosts[host].pods.iter().copied().filter(move |pod| !(has_lost_pods && self.is_gone(pod)))
    }
}

/// Whether the pods being replaced are still there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Originals {
    Gone,
    InPlace,
}

pub struct CycleState<'c, 'a> {
    pub scene: &'c Scene<'c, 'a>,
    pub arrivals: Vec<(&'c IncomingPod<'a>, NodeIndex)>,
    /// The load of each host that a pod arrives on.
    filled: BTreeMap<NodeIndex, Load>,
}

impl<'c, 'a> CycleState<'c, 'a> {
    pub fn new(scene: &'c Scene<'c, 'a>) -> Self {
        Self { scene, arrivals: Vec::new(), filled: BTreeMap::new() }
    }

    pub fn seat(&mut self, incoming: &'c IncomingPod<'a>, host: NodeIndex) {
        let mut load = self.filled.remove(&host).unwrap_or_else(|| self.load(host).clone());
        load.add(&incoming.load);
        self.filled.insert(host, load);
        self.arrivals.push((incoming, host));
    }

    /// The host's load, if it is not what it was.
    pub fn changed_load(&self, host: NodeIndex) -> Option<&Load> {
        self.filled.get(&host).or_else(|| self.scene.vacated.get(&host))
    }

    pub fn load(&self, host: NodeIndex) -> &Load {
        self.changed_load(host).unwrap_or(&self.scene.cluster.hosts[host].load)
    }

    pub fn filled(&self) -> impl Iterator<Item = NodeIndex> {
        self.filled.keys().copied()
    }

    pub fn occupants(&self, host: NodeIndex) -> impl Iterator<Item = &Pod> {
        let arrived = self.arrivals.iter().filter(move |(_, seat)| *seat == host).map(|(incoming, _)| &incoming.pod);
        self.scene.remaining(host).map(|pod| -> &Pod { pod }).chain(arrived)
    }

    pub fn changes(&self, originals: Originals) -> impl Iterator<Item = Change<'_>> {
        let departures = if originals == Originals::Gone { &self.scene.departures[..] } else { &[] };
        let gone = departures.iter().map(|gone| Change {
            pod: gone.pod,
            anti_affinity_terms: &gone.anti_affinity_terms,
            host: gone.host,
            by: -1,
        });
        gone.chain(self.arrivals.iter().map(|&(new, host)| Change {
            pod: &new.pod,
            anti_affinity_terms: &new.anti_affinity_terms,
            host,
            by: 1,
        }))
    }
}
