//! Predicts where the default scheduler would put the replacements of evicted pods. No I/O.
//!
//! A `Cluster` is prepared once and remembers what it has counted. Each question is a `CycleState`: a
//! thin layer of departures and arrivals over it, so an answer costs about as much as the pods that move.

mod admission;
mod affinity_terms;
mod autoscaler;
mod census;
mod cluster;
mod contention;
mod cycle_state;
mod devices;
mod exclusions;
mod filters;
mod incoming_pod;
mod load;
mod local;
mod node_set;
mod query;
mod quota;
mod reads;
mod reason;
mod replacement;
mod search;
mod shortlist;
#[cfg(test)]
mod tests;

pub use admission::Admission;
pub use affinity_terms::AffinityTerms;

pub use local::{HOSTNAME, local_claims};
pub use quota::full_quota;
pub use reads::{kinds_to_read, selectors_to_read};

use std::collections::HashSet;

use crate::snapshot::{Key, Pod, Snapshot, Str};
use cluster::Cluster;
use cycle_state::Scene;
use filters::NodeRules;
use filters::resources::Amounts;
use incoming_pod::IncomingPod;
use load::Load;
use replacement::replacement_of;

pub struct Scheduler<'a> {
    cluster: Cluster<'a>,
    /// The pods without a node that some node may yet take.
    pending: Vec<IncomingPod<'a>>,
}

#[derive(Default)]
pub struct Request<'a> {
    /// They stay in the model, cordoned, with every pod that is not listed below.
    pub draining: Vec<&'a str>,
    /// Stale twins, which are never a destination.
    pub excluded: Vec<&'a str>,
    /// Each gets a replacement.
    pub incoming_pods: Vec<&'a Pod>,
    /// They leave with no replacement.
    pub vanishing: Vec<&'a Pod>,
    pub holds: Holds,
}

/// Whether to work out [`Turn::holds_from`]. On a full cluster that costs more than the places do.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Holds {
    #[default]
    Wanted,
    Skipped,
}

#[derive(Clone, Debug)]
pub struct Forecast {
    pub placement: Placement,
    /// For a pod that takes up free capacity on another node.
    pub turn: Option<Turn>,
}

/// A pod's place in the order in which the replacements fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    pub position: usize,
    /// The pods from this position on could take its last place, so they must wait until it has one.
    pub holds_from: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    Fits {
        node: Str,
        /// Some node off the draining ones fits it even while the old pods are in place, as a surge needs.
        beside_original: bool,
    },
    /// Only a draining node takes it.
    Returns,
    /// It fits once the scheduler has preempted pods there. Placeholders are not among the victims.
    Preempts { node: Str, reasons: String, victims: Vec<Key> },
    /// Only a node that an autoscaler adds would take it.
    NewNode { reasons: String, beside_original: bool },
    /// With the nodes counted by reason, in the scheduler's words.
    Nowhere { reasons: String },
    /// What leaves the answer open.
    Unmodelled(String),
    /// No covered node fits, but these may: read their pods and ask again.
    NeedsPodsOf(Vec<Str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReturnCause {
    NamesNode,
    ToleratesCordon,
}

impl<'a> Scheduler<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let cluster = Cluster::new(snapshot);
        // A nominated pod is counted on its node already.
        let unbound =
            snapshot.pods.on_node("").filter(|pod| pod.is_live() && pod.status.nominated_node_name.is_empty());
        let pending = unbound.map(|pod| IncomingPod::new(&cluster, pod));
        let pending = pending.filter(|pod| !pod.shortlist.nodes.is_clear() && pod.doubt().is_none()).collect();
        Self { cluster, pending }
    }

    /// One answer for each incoming pod, in order.
    pub fn place(&self, request: &Request<'a>) -> Vec<Forecast> {
        search::place(&Scene::new(&self.cluster, request), &self.pending, &self.incoming(request), request.holds)
    }

    /// The first `under_way` incoming pods have been set going. Answers for the others, in order.
    pub fn admit(&self, request: &Request<'a>, under_way: usize) -> Vec<Admission> {
        let scene = Scene::new(&self.cluster, request);
        admission::admit(&search::with_pending(&scene, &self.pending), &self.incoming(request), under_way)
    }

    /// The requested share of the CPU or the memory of the other nodes in service, whichever is higher,
    /// once they have taken over the pods of these. `None` where not every node's pods are known.
    pub fn utilisation_without(&self, out: &HashSet<&str>) -> Option<f64> {
        self.totals_without(out).and_then(|(requested, allocatable)| requested.share_of(&allocatable))
    }

    /// Whether the totals alone show that the other nodes cannot take over the pods of these.
    pub fn overflows_without(&self, out: &HashSet<&str>) -> bool {
        self.totals_without(out).is_some_and(|(requested, allocatable)| requested.exceeds(&allocatable))
    }

    /// What would be requested, and what is allocatable.
    fn totals_without(&self, out: &HashSet<&str>) -> Option<(Amounts, Amounts)> {
        let (mut allocatable, mut requested) = (Amounts::default(), Amounts::default());
        for info in &self.cluster.nodes {
            info.is_covered.then_some(())?;
            let is_out = out.contains(info.node.name().as_str());
            if is_out {
                let moving = info.pods.iter().copied().filter(|pod| !pod.is_daemon() && !pod.is_mirror());
                requested.add(&Load::total(self.cluster.snapshot, moving).requested);
            } else if info.is_worker_in_service() {
                requested.add(&info.load.requested);
                allocatable.add(&info.allocatable);
            }
        }
        Some((requested, allocatable))
    }

    /// The node whose failure would cost the most capacity, of those in service apart from these.
    pub fn largest_node(&self, except: &HashSet<&str>) -> Option<&'a Str> {
        let others = self.cluster.nodes.iter().filter(|info| info.is_covered && info.is_worker_in_service());
        let others = others.filter(|info| !except.contains(info.node.name().as_str()));
        others.max_by_key(|info| (info.allocatable.size(), info.load.requested.size())).map(|info| info.node.name())
    }

    fn incoming(&self, request: &Request<'a>) -> Vec<IncomingPod<'a>> {
        request.incoming_pods.iter().map(|pod| IncomingPod::new(&self.cluster, pod)).collect()
    }
}

/// Why the pod's replacement could land on the same node in spite of a cordon.
pub fn may_return(snapshot: &Snapshot, pod: &Pod) -> Option<ReturnCause> {
    let spec = replacement_of(snapshot, pod).spec;
    if !spec.node_name.is_empty() {
        return (spec.node_name == pod.node()).then_some(ReturnCause::NamesNode);
    }
    let rules = NodeRules::of(&spec);
    let is_welcome = || snapshot.nodes.named(pod.node()).is_none_or(|node| rules.check(node).is_ok());
    (rules.tolerates_cordon() && is_welcome()).then_some(ReturnCause::ToleratesCordon)
}
