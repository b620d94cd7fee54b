//! Whether a pod is sure of a place, wherever the scheduler puts the pods that compete with it.

use std::iter::StepBy;

use itertools::Itertools;

use super::census::Topology;
use super::cluster::NodeIndex;
use super::cycle_state::{CycleState, Originals};
use super::filters::resources::Amounts;
use super::filters::{Filters, ports};
use super::incoming_pod::IncomingPod;
use super::node_set::Difference;

/// Up to this many nodes are each looked at. Of more, an even sample stands for the rest.
const MOST_SAMPLES: usize = 48;

/// The pods that may be scheduled before a pod is.
#[derive(Clone, Default)]
pub struct Rivals {
    count: i64,
    total: Amounts,
    largest: Amounts,
    /// How many nodes they can close to it by being there, whatever capacity is left.
    closed_nodes: i64,
}

impl Rivals {
    pub fn len(&self) -> i64 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn closing(self, closed_nodes: i64) -> Self {
        Self { closed_nodes, ..self }
    }

    pub fn add(&mut self, rival: &IncomingPod<'_>) {
        self.count += 1;
        self.total.add(&rival.load.requested);
        self.largest.raise_to(&rival.load.requested);
    }
}

/// The nodes that fit a pod. They are looked at only as far as a question needs.
pub struct Places<'t, 'a> {
    state: &'t CycleState<'t, 'a>,
    incoming: &'t IncomingPod<'a>,
    filters: Filters<'t, 'a>,
    unseen: StepBy<Difference<'t>>,
    /// Each with what it would have left of each resource that the pod asks for. None is negative.
    seen: Vec<(NodeIndex, Vec<i64>)>,
    /// How many nodes each one stands for.
    weight: i64,
}

impl<'t, 'a> Places<'t, 'a> {
    pub fn of(state: &'t CycleState<'t, 'a>, incoming: &'t IncomingPod<'a>) -> Self {
        let (shortlist, draining) = (&incoming.shortlist.nodes, &state.scene.draining);
        let least = shortlist.difference_count(draining).div_ceil(MOST_SAMPLES).max(1);
        // Nodes take their zones in turn, so the stride must not be a multiple of the usual numbers of zones.
        let stride = (least..).find(|stride| stride % 2 != 0 && stride % 3 != 0).unwrap_or(least);
        Self {
            state,
            incoming,
            filters: Filters::new(state, incoming, Originals::Gone),
            unseen: Difference::starting_at(0, shortlist, draining).step_by(stride),
            seen: Vec::new(),
            weight: stride as i64,
        }
    }

    pub fn is_exact(&self) -> bool {
        self.weight == 1
    }

    /// Returns whether there was another.
    fn see_one_more(&mut self) -> bool {
        let Some(node) = self.unseen.find(|&node| self.filters.check(node).is_ok()) else { return false };
        let (demand, load) = (&self.incoming.load.requested, self.filters.load(node));
        let allocatable = self.state.scene.cluster.nodes[node].allocatable.along(demand);
        let amounts = itertools::izip!(allocatable, load.requested.along(demand), demand.along(demand));
        self.seen
            .push((node, amounts.map(|(all, taken, own)| all.saturating_sub(taken).saturating_sub(own)).collect()));
        true
    }

    pub fn is_empty(&self) -> bool {
        self.seen.is_empty() && self.filters.destinations(true).chain(self.filters.destinations(false)).next().is_none()
    }

    /// How many such pods would fit, up to `enough`.
    pub fn count(&mut self, enough: i64) -> i64 {
        let (demand, mut count) = (&self.incoming.load.requested, 0i64);
        while count < enough && self.see_one_more() {
            let spare = self.seen.last().map_or(&[][..], |(_, spare)| spare);
            count = count.saturating_add(pods_to_fill(spare, demand, demand).saturating_mul(self.weight));
        }
        count.min(enough)
    }

    /// Whether one is left however the rivals land.
    pub fn survive(&mut self, rivals: &Rivals) -> bool {
        while !self.seen_survive(rivals) {
            if !(0..self.seen.len().max(1)).map(|_| self.see_one_more()).fold(false, |any, found| any | found) {
                return false;
            }
        }
        true
    }

    /// Each bound alone proves it: the first suits few rivals or equal ones, and the second many small ones.
    fn seen_survive(&self, rivals: &Rivals) -> bool {
        let demand = &self.incoming.load.requested;
        let needed = self.seen.iter().map(|(_, spare)| pods_to_fill(spare, &rivals.largest, demand));
        let by_count = self.nodes_filled(needed, rivals.count);
        let by_resource = rivals.total.along(demand).enumerate().map(|(resource, total)| {
            self.nodes_filled(self.seen.iter().map(|(_, spare)| spare[resource].saturating_add(1)), total)
        });
        by_count.min(by_resource.sum()) + rivals.closed_nodes < self.seen.len() as i64 * self.weight
    }

    /// The most nodes that can be filled with `supply`, given what each takes.
    fn nodes_filled(&self, costs: impl Iterator<Item = i64>, mut supply: i64) -> i64 {
        let fill = |cost: i64| {
            let nodes = (supply / cost.max(1)).min(self.weight);
            supply -= nodes * cost;
            nodes
        };
        costs.sorted_unstable().map(fill).sum()
    }

    /// Counts a pod among the rivals, if it could land on one of these nodes. `can_exclude` is whether
    /// its mere presence is counted too.
    pub fn reckon_with(&mut self, other: &IncomingPod<'_>, can_exclude: bool, rivals: &mut Rivals) {
        while self.see_one_more() {}
        let closes = if can_exclude { self.nodes_closed_by(other) } else { 0 };
        // A domain wider than a node can be entered from a node that is not one of these.
        if closes > 1 || !self.is_exact() || self.seen.iter().any(|&(node, _)| other.shortlist.nodes.contains(node)) {
            rivals.add(other);
            rivals.closed_nodes += closes;
        }
    }

    pub fn nodes_closed_by(&self, other: &IncomingPod<'_>) -> i64 {
        let (own, cluster) = (self.incoming, self.state.scene.cluster);
        let ours = own.anti_affinity_terms.iter().filter(|term| term.pods.matches(cluster.snapshot, &other.pod));
        let theirs = other.anti_affinity_terms.iter().filter(|term| term.pods.matches(cluster.snapshot, &own.pod));
        let spread = own.spread.iter().filter(|rule| rule.census.subject.includes(cluster.snapshot, &other.pod));
        let domains = ours.chain(theirs).map(|term| cluster.domains(&Topology::by(&term.topology_key)));
        let widths = domains.chain(spread.map(|rule| rule.census.domains.clone())).map(|domains| domains.widest as i64);
        widths.max().unwrap_or(0).max(ports::check(&own.load.ports, &other.load.ports).is_err().into())
    }
}

/// How many pods, none larger than `size`, it takes to leave a node without capacity for `demand`.
fn pods_to_fill(spare: &[i64], size: &Amounts, demand: &Amounts) -> i64 {
    let by_resource = spare.iter().zip(size.along(demand)).filter_map(|(spare, size)| spare.checked_div(size));
    by_resource.min().unwrap_or(i64::MAX).saturating_add(1)
}
