//! InterPodAffinity: the pod's own required terms, and other pods' anti-affinity towards it.

use std::sync::Arc;

use itertools::Itertools;

use crate::placement::census::{Census, Counts, Subject, Topology, Victims};
use crate::placement::cluster::{Cluster, NodeIndex};
use crate::placement::cycle_state::{CycleState, Originals};
use crate::placement::query::{TagIndex, Term, tags_of};
use crate::placement::reason::{Reason, Verdict};
use crate::snapshot::Pod;

/// Each distinct anti-affinity term in the cluster with the pods that have it, found by what it selects.
pub struct ExistingAntiAffinity {
    all: Vec<(Term, Census)>,
    by_target: TagIndex,
}

impl ExistingAntiAffinity {
    pub fn new(cluster: &Cluster) -> Self {
        let carried = cluster.pods().flat_map(|(node, pod)| {
            Term::anti_affinity_of(pod).into_iter().unique().map(move |term| (term, (node, pod)))
        });
        let mut existing_anti_affinity = Self { all: Vec::new(), by_target: TagIndex::default() };
        for (term, carriers) in carried.into_group_map() {
            existing_anti_affinity.by_target.insert(term.pods.tags(), existing_anti_affinity.all.len());
            let census = carriers_of(cluster, &term, carriers);
            existing_anti_affinity.all.push((term, census));
        }
        existing_anti_affinity
    }

    /// A superset of the terms that match the pod.
    fn aimed_at(&self, pod: &Pod) -> impl Iterator<Item = &(Term, Census)> {
        self.by_target.find(tags_of(pod)).into_iter().map(|position| &self.all[position])
    }
}

fn carriers_of(cluster: &Cluster, term: &Term, carriers: Vec<(NodeIndex, &Pod)>) -> Census {
    let domains = cluster.domains(&Topology::by(&term.topology_key));
    let counts = Arc::new(Counts::new(&domains, carriers.into_iter()));
    Census::new(Subject::WithAntiAffinity(term.clone()), domains, counts)
}

#[derive(Clone)]
pub struct PodAffinity {
    /// One for each term, though a pod counts only if it matches all of them.
    affinity_counts: Vec<Census>,
    matches_itself: bool,
    /// It has affinity to its own kind and there is none yet, so it may go anywhere.
    pub is_first: bool,
    anti_affinity_counts: Vec<Census>,
    existing_anti_affinity: Vec<Census>,
    /// Some term was passed over for want of the namespaces' labels.
    pub is_undecidable: bool,
}

impl PodAffinity {
    pub fn of(cluster: &Cluster, pod: &Pod, anti_affinity_terms: &[Term]) -> Self {
        let snapshot = cluster.snapshot;
        let (mut affinity_terms, others) =
            (Term::affinity_of(pod), cluster.existing_anti_affinity().aimed_at(pod).collect_vec());
        let is_undecidable =
            affinity_terms.iter().chain(anti_affinity_terms).any(|term| term.pods.is_undecidable(snapshot))
                || (!snapshot.namespaces.is_known()
                    && others.iter().any(|(term, _)| term.pods.hinges_on_namespace(pod)));
        if affinity_terms.iter().any(|term| term.pods.is_undecidable(snapshot)) {
            affinity_terms.clear();
        }
        let required = Subject::MatchingAll(affinity_terms.iter().map(|term| term.pods.clone()).collect());
        let census = |term: &Term, subject| cluster.census(Topology::by(&term.topology_key), subject);
        let existing_anti_affinity = others.into_iter().filter(|(term, _)| term.pods.matches(snapshot, pod));
        Self {
            affinity_counts: affinity_terms.iter().map(|term| census(term, required.clone())).collect(),
            matches_itself: required.includes(snapshot, pod),
            is_first: false,
            anti_affinity_counts: anti_affinity_terms
                .iter()
                .map(|term| census(term, Subject::MatchingAll(vec![term.pods.clone()])))
                .collect(),
            existing_anti_affinity: existing_anti_affinity.map(|(_, census)| census.clone()).collect(),
            is_undecidable,
        }
    }

    pub fn affinity_counts(&self) -> &[Census] {
        &self.affinity_counts
    }

    pub fn censuses_mut(&mut self) -> impl Iterator<Item = &mut Census> {
        self.affinity_counts.iter_mut().chain(&mut self.anti_affinity_counts).chain(&mut self.existing_anti_affinity)
    }

    pub fn has_affinity_terms(&self) -> bool {
        !self.affinity_counts.is_empty()
    }

    pub fn during(&self, state: &CycleState, pod: &Pod, originals: Originals) -> Self {
        let (cluster, snapshot) = (state.scene.cluster, state.scene.cluster.snapshot);
        let adjust = |all: &[Census]| {
            all.iter().map(|one| one.after(snapshot, state.changes_to(&one.subject, originals))).collect_vec()
        };
        let mut existing_anti_affinity = self.existing_anti_affinity.clone();
        for change in state.changes_aimed_at(pod, originals) {
            for term in change.anti_affinity_terms.iter().filter(|term| term.pods.matches(snapshot, pod)).unique() {
                let is_its =
                    |census: &Census| matches!(&*census.subject, Subject::WithAntiAffinity(own) if own == term);
                let position = existing_anti_affinity.iter().position(is_its).unwrap_or_else(|| {
                    existing_anti_affinity.push(carriers_of(cluster, term, Vec::new()));
                    existing_anti_affinity.len() - 1
                });
                existing_anti_affinity[position].shift(&change);
            }
        }
        let affinity_counts = adjust(&self.affinity_counts);
        let is_first = self.matches_itself && affinity_counts.iter().all(Census::is_empty);
        Self {
            affinity_counts,
            is_first,
            anti_affinity_counts: adjust(&self.anti_affinity_counts),
            existing_anti_affinity,
            ..*self
        }
    }

    /// For a node that is yet to be added beside this one. It shares all its domains but the node's own.
    pub fn allows_a_copy_of(&self, node: NodeIndex) -> bool {
        let around = |census: &Census| if census.domains.is_per_node { Some(0) } else { census.around(node, None) };
        let mut anti_affinity = self.anti_affinity_counts.iter().chain(&self.existing_anti_affinity);
        self.affinity_counts.iter().all(|census| around(census).is_some_and(|count| count > 0 || self.is_first))
            && anti_affinity.all(|census| around(census).is_none_or(|count| count <= 0))
    }

    pub fn check(&self, node: NodeIndex, victims: Option<&Victims>) -> Verdict<'static> {
        let is_satisfied = |census: &Census| census.around(node, victims).is_some_and(|n| n > 0 || self.is_first);
        let is_clear = |census: &Census| census.around(node, victims).is_none_or(|count| count <= 0);
        Reason::Affinity.unless(self.affinity_counts.iter().all(is_satisfied))?;
        Reason::AntiAffinity.unless(self.anti_affinity_counts.iter().all(is_clear))?;
        Reason::OthersAntiAffinity.unless(self.existing_anti_affinity.iter().all(is_clear))
    }
}
