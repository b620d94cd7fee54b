//! Predicts where the default scheduler would put the replacements of evicted pods. No I/O.
//!
//! A `Cluster` is prepared once and remembers what it has counted. Each question is a `CycleState`: a
//! thin layer of departures and arrivals over it, so an answer costs about as much as the pods that move.

mod affinity_terms;
mod census;
mod cluster;
mod cycle_state;
mod filters;
mod incoming_pod;
mod load;
mod local;
mod query;
mod quota;
mod reads;
mod reason;
mod replacement;
mod search;
mod shortlist;
#[cfg(test)]
mod tests;

pub use affinity_terms::AffinityTerms;
pub use local::local_claims;
pub use quota::full_quota;
pub use reads::{kinds_to_read, selectors_to_read};

use crate::snapshot::{Pod, Snapshot, Str};
use cluster::Cluster;
use cycle_state::Scene;
use filters::NodeRules;
use incoming_pod::IncomingPod;
use replacement::replacement_of;

pub struct Scheduler<'a> {
    cluster: Cluster<'a>,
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
    Nowhere {
        /// The nodes counted by reason, in the scheduler's words.
        reasons: String,
        /// Evicting pods of lower priority could make capacity.
        by_preemption: bool,
    },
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
        Self { cluster: Cluster::new(snapshot) }
    }

    /// One answer for each incoming pod, in order.
    pub fn place(&self, request: &Request<'a>) -> Vec<Placement> {
        let incoming_pods: Vec<_> =
            request.incoming_pods.iter().map(|pod| IncomingPod::new(&self.cluster, pod)).collect();
        search::place(&Scene::new(&self.cluster, request), &incoming_pods)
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
