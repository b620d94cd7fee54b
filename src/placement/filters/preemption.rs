//! DefaultPreemption: whether a node would fit a pod if it lost pods of lower priority, and which ones.

use std::borrow::Cow;
use std::cmp::Reverse;

use itertools::Itertools;

use super::Filters;
use super::volume_restrictions::check_claims;
use crate::placement::census::{Subject, Victims};
use crate::placement::cluster::NodeIndex;
use crate::placement::cycle_state::Originals;
use crate::placement::load::Load;
use crate::snapshot::Pod;

/// How many nodes to compare. The scheduler too stops at a sample.
const CANDIDATES: usize = 8;

impl<'t> Filters<'t, '_> {
    /// The node where the least important pods would go, and those pods.
    pub fn preemption(&self) -> Option<(NodeIndex, Vec<&'t Pod>)> {
        // Placeholders of negative priority are looked for first, as the scheduler prefers such victims.
        let ceilings = [self.incoming.priority().min(0), self.incoming.priority()];
        ceilings.into_iter().dedup().find_map(|below| self.preemption_below(below))
    }

    fn preemption_below(&self, below: i32) -> Option<(NodeIndex, Vec<&'t Pod>)> {
        let (state, incoming, cluster) = (self.state, self.incoming, self.state.scene.cluster);
        if !incoming.may_preempt() || cluster.lowest_priority >= below {
            return None;
        }
        let spacious = cluster.nodes_with_capacity(&incoming.rules, &incoming.load, Some(below));
        let open = spacious.nodes.ones().filter(|&node| state.scene.is_open(node));
        let candidates = open.filter_map(|node| Some((node, self.victims_on(node, below)?))).take(CANDIDATES);
        candidates.min_by_key(|(_, victims)| (victims.iter().map(|pod| pod.spec.priority).max(), victims.len()))
    }

    /// Removes every pod below the priority, then puts back those that can stay, the most important first.
    fn victims_on(&self, node: NodeIndex, below: i32) -> Option<Vec<&'t Pod>> {
        let lower = self.state.occupants(node).filter(|pod| pod.spec.priority < below);
        let lower = lower.sorted_by_key(|pod| (Reverse(pod.spec.priority), pod.status.start_time)).collect_vec();
        let mut victims = self.fits_without(node, &lower, below).then(|| lower.clone())?;
        for pod in lower {
            let fewer = victims.iter().copied().filter(|victim| !std::ptr::eq(*victim, pod)).collect_vec();
            if self.fits_without(node, &fewer, below) {
                victims = fewer;
            }
        }
        Some(victims)
    }

    fn fits_without(&self, node: NodeIndex, victims: &[&Pod], below: i32) -> bool {
        let (state, snapshot) = (self.state, self.state.scene.cluster.snapshot);
        let is_victim = |pod: &Pod| victims.iter().any(|victim| std::ptr::eq(*victim, pod));
        let load = Cow::Owned(Load::total(snapshot, state.occupants(node).filter(|pod| !is_victim(pod))));
        let count = &|subject: &Subject| victims.iter().filter(|pod| subject.includes(snapshot, pod)).count();
        let mut filters = Cow::Borrowed(self);
        if self.claims.is_err() {
            filters.to_mut().claims = check_claims(state, self.incoming, Originals::Gone, is_victim);
        }
        filters.check_among(node, &self.with_nominees(node, load), Some(&Victims { below, count })).is_ok()
    }
}
