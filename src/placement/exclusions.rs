//! Finds the few incoming pods that can close a node to one of them, so that placing many is not quadratic.

use std::cell::OnceCell;

use itertools::Itertools;

use super::incoming_pod::IncomingPod;
use super::query::{TagIndex, tags_of};

pub struct Exclusions<'c, 'a> {
    pods: &'c [IncomingPod<'a>],
    /// Built on first use: on a roomy cluster of any size, nobody asks.
    index: OnceCell<Index>,
}

#[derive(Default)]
struct Index {
    by_label: TagIndex,
    by_anti_affinity: TagIndex,
    with_ports: Vec<usize>,
}

impl<'c, 'a> Exclusions<'c, 'a> {
    pub fn among(pods: &'c [IncomingPod<'a>]) -> Self {
        Self { pods, index: OnceCell::new() }
    }

    /// A superset of the other pods whose mere presence can keep this one off a node, in order.
    pub fn against(&self, own: usize) -> Vec<usize> {
        let (index, pod) = (self.index.get_or_init(|| Index::of(self.pods)), &self.pods[own]);
        let spread = pod.spread.iter().filter_map(|rule| rule.census.subject.tags());
        let counted = pod.anti_affinity_terms.iter().map(|term| term.pods.tags()).chain(spread).flatten();
        let clashing = if pod.load.ports.is_empty() { &[][..] } else { &index.with_ports };
        let all = [index.by_label.find(counted), index.by_anti_affinity.find(tags_of(&pod.pod)), clashing.to_vec()];
        all.into_iter().kmerge().dedup().filter(|&other| other != own).collect()
    }
}

impl Index {
    fn of(pods: &[IncomingPod<'_>]) -> Self {
        let mut index = Self::default();
        for (at, pod) in pods.iter().enumerate() {
            index.by_label.insert(tags_of(&pod.pod), at);
            index.by_anti_affinity.insert(pod.anti_affinity_terms.iter().flat_map(|term| term.pods.tags()), at);
            index.with_ports.extend((!pod.load.ports.is_empty()).then_some(at));
        }
        index
    }
}
