//! The pods that a pod must run near, by its required affinity.

use std::sync::Arc;

use super::local::HOSTNAME;
use super::query::Term;
use crate::snapshot::{Pod, Snapshot};

pub struct AffinityTerms<'a> {
    snapshot: &'a Snapshot,
    terms: Vec<Term>,
}

impl<'a> AffinityTerms<'a> {
    fn of(snapshot: &'a Snapshot, pod: &Pod) -> Option<Self> {
        Some(Self { snapshot, terms: Term::affinity_of(pod) }).filter(|required| !required.terms.is_empty())
    }

    /// Only for a pod that matches its own affinity terms.
    pub fn of_its_kind(snapshot: &'a Snapshot, pod: &Pod) -> Option<Self> {
        Self::of(snapshot, pod).filter(|required| required.includes(pod))
    }

    /// Only for a pod that needs others to be there first. One that has affinity to its own kind can be the first.
    pub fn followed_by(snapshot: &'a Snapshot, pod: &Pod) -> Option<Self> {
        Self::of(snapshot, pod).filter(|required| !required.includes(pod))
    }

    pub fn includes(&self, pod: &Pod) -> bool {
        self.terms.iter().all(|term| term.pods.matches(self.snapshot, pod))
    }

    pub fn is_on_one_node(&self) -> bool {
        self.terms.iter().any(|term| term.topology_key == HOSTNAME)
    }

    /// Those that the scheduler counts, which includes the terminating ones.
    pub fn placed(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        let candidates = self.terms.iter().take(1).flat_map(|term| term.pods.candidates(self.snapshot));
        candidates.filter(|pod| !pod.node().is_empty() && !pod.is_finished() && self.includes(pod))
    }
}
