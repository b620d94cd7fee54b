//! Counts pods by topology domain: once for the whole cluster, then adjusted for a scheduling cycle.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::cluster::{Cluster, NodeIndex};
use super::filters::spread::Eligibility;
use super::local::HOSTNAME;
use super::query::{PodQuery, Term};
use crate::memo::Memo;
use crate::snapshot::{Pod, Snapshot, Str, Tag};

pub type DomainId = u32;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Topology {
    pub key: Str,
    /// Which nodes take part, if not all that have the label.
    pub among: Option<Eligibility>,
}

impl Topology {
    pub fn by(key: &Str) -> Self {
        Self { key: key.clone(), among: None }
    }
}

/// Nodes, grouped by their value for one label.
pub struct Domains {
    of_node: Vec<Option<DomainId>>,
    /// The number of nodes in each.
    pub sizes: Vec<usize>,
    pub widest: usize,
    pub is_per_node: bool,
}

impl Domains {
    fn new(cluster: &Cluster, topology: &Topology) -> Self {
        let (mut ids, mut sizes) = (HashMap::new(), Vec::new());
        let of_node = cluster.nodes.iter().map(|info| {
            let takes_part = topology.among.as_ref().is_none_or(|among| among.includes(info.node));
            let value = info.node.metadata.labels.get(&topology.key).filter(|_| takes_part)?;
            let id = *ids.entry(value).or_insert(sizes.len());
            sizes.resize(ids.len(), 0);
            sizes[id] += 1;
            DomainId::try_from(id).ok()
        });
        let of_node = of_node.collect();
        Self { of_node, widest: sizes.iter().copied().max().unwrap_or(0), sizes, is_per_node: topology.key == HOSTNAME }
    }

    pub fn of(&self, node: NodeIndex) -> Option<DomainId> {
        self.of_node[node]
    }
}

/// Which pods are counted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    MatchingAll(Vec<PodQuery>),
    /// Terminating pods are left out.
    Staying(PodQuery),
    /// The pods that have this anti-affinity term.
    WithAntiAffinity(Term),
}

impl Subject {
    pub fn includes(&self, snapshot: &Snapshot, pod: &Pod) -> bool {
        match self {
            Self::MatchingAll(queries) => queries.iter().all(|query| query.matches(snapshot, pod)),
            Self::Staying(query) => query.matches(snapshot, pod) && !pod.is_terminating(),
            Self::WithAntiAffinity(term) => Term::anti_affinity_of(pod).contains(term),
        }
    }

    /// `None` where its pods cannot be told by their labels.
    pub fn tags(&self) -> Option<Vec<Tag>> {
        match self {
            Self::MatchingAll(queries) => queries.first().map(PodQuery::tags),
            Self::Staying(query) => Some(query.tags()),
            Self::WithAntiAffinity(_) => None,
        }
    }

    fn candidates<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Arc<Pod>> {
        match self {
            Self::MatchingAll(queries) => queries.first().map_or_default(|query| query.candidates(snapshot)),
            Self::Staying(query) => query.candidates(snapshot),
            Self::WithAntiAffinity(_) => snapshot.pods.iter().collect(),
        }
    }
}

/// Pods in each domain that has any.
#[derive(Default)]
pub struct Counts {
    by_domain: BTreeMap<DomainId, i64>,
    fewest_first: Vec<DomainId>,
    lowest_priority: Option<i32>,
}

impl Counts {
    pub fn new<'p>(domains: &Domains, pods: impl Iterator<Item = (NodeIndex, &'p Pod)>) -> Self {
        let mut counts = Self::default();
        for (domain, pod) in pods.filter_map(|(node, pod)| Some((domains.of(node)?, pod))) {
            *counts.by_domain.entry(domain).or_default() += 1;
            counts.lowest_priority = Some(pod.spec.priority.min(counts.lowest_priority.unwrap_or(i32::MAX)));
        }
        counts.fewest_first = counts.by_domain.keys().copied().sorted_by_key(|id| counts.by_domain[id]).collect();
        counts
    }
}

#[derive(Default)]
pub struct Censuses {
    domains: Memo<Topology, Domains>,
    counts: Memo<(Topology, Subject), Counts>,
}

impl Cluster<'_> {
    pub fn domains(&self, topology: &Topology) -> Arc<Domains> {
        self.censuses.domains.get(topology.clone(), |topology| Domains::new(self, topology))
    }

    pub fn census(&self, topology: Topology, subject: Subject) -> Census {
        let domains = self.domains(&topology);
        let counts = self.censuses.counts.get((topology, subject.clone()), |_| {
            let pods = subject.candidates(self.snapshot).into_iter().filter(|pod| subject.includes(self.snapshot, pod));
            Counts::new(&domains, pods.filter_map(|pod| Some((self.node_of(pod)?, pod.as_ref()))))
        });
        Census::new(subject, domains, counts)
    }
}

#[derive(Clone)]
pub struct Census {
    pub subject: Arc<Subject>,
    pub domains: Arc<Domains>,
    before: Arc<Counts>,
    changes: BTreeMap<DomainId, i64>,
    lowest_priority: i32,
}

impl Census {
    pub fn new(subject: Subject, domains: Arc<Domains>, before: Arc<Counts>) -> Self {
        let lowest_priority = before.lowest_priority.unwrap_or(i32::MAX);
        Self { subject: Arc::new(subject), domains, before, changes: BTreeMap::new(), lowest_priority }
    }

    /// Counts one of its subjects in or out.
    pub fn shift(&mut self, change: &Change) {
        if let Some(domain) = self.domains.of(change.node) {
            *self.changes.entry(domain).or_default() += change.by;
            self.lowest_priority = self.lowest_priority.min(change.pod.spec.priority);
        }
    }

    pub fn after<'p>(&self, snapshot: &Snapshot, changes: impl Iterator<Item = Change<'p>>) -> Self {
        let mut adjusted = self.clone();
        changes.filter(|change| self.subject.includes(snapshot, change.pod)).for_each(|change| adjusted.shift(&change));
        adjusted
    }

    fn count(&self, domain: DomainId) -> i64 {
        self.before.by_domain.get(&domain).unwrap_or(&0) + self.changes.get(&domain).unwrap_or(&0)
    }

    /// Leaves out the changes that only one node feels.
    pub fn without_local_changes(&self) -> Self {
        let mut census = self.clone();
        census.changes.retain(|&domain, by| *by != 0 && self.domains.sizes[domain as usize] > 1);
        census
    }

    pub fn changes(&self) -> (Arc<Subject>, BTreeMap<DomainId, i64>) {
        (self.subject.clone(), self.changes.clone())
    }

    /// The pods in the node's domain, if it is in one.
    pub fn around(&self, node: NodeIndex, victims: Option<&Victims>) -> Option<i64> {
        let count = self.count(self.domains.of(node)?);
        let victims = victims.filter(|victims| count > 0 && self.lowest_priority < victims.below);
        Some(count - victims.map_or(0, |victims| (victims.count)(&self.subject)) as i64)
    }

    pub fn is_empty(&self) -> bool {
        self.before.fewest_first.iter().chain(self.changes.keys()).all(|domain| self.count(*domain) <= 0)
    }

    /// The pods in the emptiest domain.
    pub fn fewest(&self, ignoring: &[DomainId]) -> i64 {
        let before = &self.before;
        let changed = || self.changes.keys().filter(|domain| !ignoring.contains(domain));
        let mentioned = self.changes.keys().chain(ignoring).unique();
        let newly_mentioned = mentioned.filter(|domain| !before.by_domain.contains_key(domain)).count();
        if before.by_domain.len() + newly_mentioned < self.domains.sizes.len() {
            return 0;
        }
        let unchanged = before.fewest_first.iter().find(|id| !self.changes.contains_key(id) && !ignoring.contains(id));
        changed().chain(unchanged).map(|domain| self.count(*domain)).min().unwrap_or(0)
    }
}

/// A pod that arrives on a node or leaves it.
#[derive(Clone, Copy)]
pub struct Change<'p> {
    pub pod: &'p Pod,
    pub anti_affinity_terms: &'p [Term],
    pub node: NodeIndex,
    pub by: i64,
}

/// The pods that preemption could remove from one node.
pub struct Victims<'f> {
    pub below: i32,
    pub count: &'f dyn Fn(&Subject) -> usize,
}
