//! One question's changes to the cluster: a scene of cordons and departures, and a state of arrivals.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashSet};

use fixedbitset::FixedBitSet;

use super::Request;
use super::census::{Change, Subject};
use super::cluster::{Cluster, NodeIndex};
use super::incoming_pod::{DemandId, IncomingPod};
use super::load::Load;
use super::query::{TagIndex, Term, tags_of};
use crate::snapshot::{Pod, Str};

struct Departure<'a> {
    pod: &'a Pod,
    anti_affinity_terms: Vec<Term>,
    node: NodeIndex,
}

/// Finds the few changes that concern one pod, so that placing many is not quadratic.
#[derive(Default)]
struct ChangeIndex {
    indexed: usize,
    by_label: TagIndex,
    by_anti_affinity: TagIndex,
}

impl ChangeIndex {
    fn add(&mut self, change: Change<'_>) {
        self.by_label.insert(tags_of(change.pod), self.indexed);
        self.by_anti_affinity.insert(change.anti_affinity_terms.iter().flat_map(|term| term.pods.tags()), self.indexed);
        self.indexed += 1;
    }
}

pub struct Scene<'c, 'a> {
    pub cluster: &'c Cluster<'a>,
    pub draining: FixedBitSet,
    pub excluded: FixedBitSet,
    departures: Vec<Departure<'a>>,
    departed: HashSet<(&'a Str, &'a Str)>,
    index: OnceCell<ChangeIndex>,
    /// The load of each node that a pod leaves.
    vacated: BTreeMap<NodeIndex, Load>,
    /// Whether any pod that leaves has an anti-affinity.
    has_anti_affinity: bool,
}

impl<'c, 'a> Scene<'c, 'a> {
    pub fn new(cluster: &'c Cluster<'a>, request: &Request<'a>) -> Self {
        let ids = |names: &[&str]| {
            let mut ids = FixedBitSet::with_capacity(cluster.nodes.len());
            ids.extend(names.iter().filter_map(|name| cluster.id(name)));
            ids
        };
        let mut departed = HashSet::new();
        let leaving = request.incoming_pods.iter().chain(&request.vanishing);
        let departure = |pod| {
            Some(Departure { pod, node: cluster.node_of(pod)?, anti_affinity_terms: Term::anti_affinity_of(pod) })
        };
        let departures: Vec<_> = leaving
            .filter(|pod| departed.insert((&pod.metadata.namespace, &pod.metadata.name)))
            .filter(|pod| cluster.snapshot.pods.current(pod).is_some())
            .filter_map(|pod| departure(pod))
            .collect();
        let mut scene = Self {
            cluster,
            draining: ids(&request.draining),
            excluded: ids(&request.excluded),
            has_anti_affinity: departures.iter().any(|departure| !departure.anti_affinity_terms.is_empty()),
            vacated: departures.iter().map(|departure| (departure.node, Load::default())).collect(),
            departures,
            departed,
            index: OnceCell::new(),
        };
        scene.vacated =
            scene.vacated().map(|node| (node, Load::total(cluster.snapshot, scene.remaining(node)))).collect();
        scene
    }

    pub fn is_gone(&self, pod: &Pod) -> bool {
        self.departed.contains(&(&pod.metadata.namespace, &pod.metadata.name))
    }

    /// Neither draining nor excluded.
    pub fn is_open(&self, node: NodeIndex) -> bool {
        !self.draining.contains(node) && !self.excluded.contains(node)
    }

    pub fn vacated(&self) -> impl Iterator<Item = NodeIndex> {
        self.vacated.keys().copied()
    }

    fn remaining(&self, node: NodeIndex) -> impl Iterator<Item = &'a Pod> {
        let has_lost_pods = self.vacated.contains_key(&node);
        self.cluster.nodes[node].pods.iter().copied().filter(move |pod| !(has_lost_pods && self.is_gone(pod)))
    }

    fn change(&self, position: usize) -> Change<'_> {
        let Departure { pod, anti_affinity_terms, node } = &self.departures[position];
        Change { pod, anti_affinity_terms, node: *node, by: -1 }
    }

    fn index(&self) -> &ChangeIndex {
        self.index.get_or_init(|| {
            let mut index = ChangeIndex::default();
            (0..self.departures.len()).for_each(|position| index.add(self.change(position)));
            index
        })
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
    /// Brought up to date only when it is asked, which most pods never do.
    index: RefCell<ChangeIndex>,
    has_anti_affinity: bool,
    /// The load of each node that a pod arrives on.
    filled: BTreeMap<NodeIndex, Load>,
    /// The demands that no node has capacity for. Arrivals only take more, so that stays true.
    pub exhausted: RefCell<HashSet<DemandId>>,
}

impl<'c, 'a> CycleState<'c, 'a> {
    pub fn new(scene: &'c Scene<'c, 'a>) -> Self {
        let has_anti_affinity = scene.has_anti_affinity;
        Self {
            scene,
            arrivals: Vec::new(),
            index: RefCell::default(),
            has_anti_affinity,
            filled: BTreeMap::new(),
            exhausted: RefCell::default(),
        }
    }

    /// Takes the pod as bound to the node.
    pub fn assume(&mut self, incoming: &'c IncomingPod<'a>, node: NodeIndex) {
        let mut load = self.filled.remove(&node).unwrap_or_else(|| self.load(node).clone());
        load.add(&incoming.load);
        self.filled.insert(node, load);
        self.has_anti_affinity |= !incoming.anti_affinity_terms.is_empty();
        self.arrivals.push((incoming, node));
    }

    /// The node's load, if it is not what it was.
    pub fn changed_load(&self, node: NodeIndex) -> Option<&Load> {
        self.filled.get(&node).or_else(|| self.scene.vacated.get(&node))
    }

    pub fn load(&self, node: NodeIndex) -> &Load {
        self.changed_load(node).unwrap_or(&self.scene.cluster.nodes[node].load)
    }

    pub fn filled(&self) -> impl Iterator<Item = NodeIndex> {
        self.filled.keys().copied()
    }

    pub fn occupants(&self, node: NodeIndex) -> impl Iterator<Item = &Pod> {
        let arrived = self.arrivals.iter().filter(move |(_, own)| *own == node).map(|(incoming, _)| &incoming.pod);
        self.scene.remaining(node).map(|pod| -> &Pod { pod }).chain(arrived)
    }

    /// A superset of the changes to the subject's pods.
    pub fn changes_to(&self, subject: &Subject, originals: Originals) -> impl Iterator<Item = Change<'_>> {
        let tags = subject.tags();
        self.changes(originals, move |index| match &tags {
            Some(tags) => index.by_label.find(tags.iter().copied()),
            None => (0..index.indexed).collect(),
        })
    }

    /// A superset of the changes to pods whose anti-affinity matches this one.
    pub fn changes_aimed_at(&self, pod: &Pod, originals: Originals) -> impl Iterator<Item = Change<'_>> {
        let changes = || self.changes(originals, |index| index.by_anti_affinity.find(tags_of(pod))).collect::<Vec<_>>();
        self.has_anti_affinity.then(changes).into_iter().flatten()
    }

    fn changes<F: Fn(&ChangeIndex) -> Vec<usize>>(
        &self,
        originals: Originals,
        find: F,
    ) -> impl Iterator<Item = Change<'_>> + use<'_, 'c, 'a, F> {
        let arrival = |position: usize| {
            let (new, node) = self.arrivals[position];
            Change { pod: &new.pod, anti_affinity_terms: &new.anti_affinity_terms, node, by: 1 }
        };
        let mut index = self.index.borrow_mut();
        (index.indexed..self.arrivals.len()).for_each(|position| index.add(arrival(position)));
        let departures = if originals == Originals::Gone { find(self.scene.index()) } else { Vec::new() };
        departures.into_iter().map(|position| self.scene.change(position)).chain(find(&index).into_iter().map(arrival))
    }
}
