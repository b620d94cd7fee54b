//! PodTopologySpread: no domain may get too far ahead of the emptiest.

use itertools::Itertools;

use super::node_affinity::NodeAffinity;
use super::{NodeRules, taints};
use crate::placement::census::{Census, Change, Subject, Topology, Victims};
use crate::placement::cluster::{Cluster, NodeIndex};
use crate::placement::cycle_state::{CycleState, Originals};
use crate::placement::query::PodQuery;
use crate::placement::reason::{Reason, Verdict};
use crate::snapshot::{List, Node, Pod, Str, Toleration};

/// The nodes that a constraint counts. One that cannot take the pod still counts, unless a policy says otherwise.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Eligibility {
    /// The keys of all the pod's constraints.
    keys: List<Str>,
    affinity: Option<NodeAffinity>,
    tolerations: Option<List<Toleration>>,
}

impl Eligibility {
    pub fn includes(&self, node: &Node) -> bool {
        let tolerate = |given: &List<_>| taints::check(given, node).is_ok() && taints::tolerate_state(given, node);
        self.keys.iter().all(|key| node.metadata.labels.has(key))
            && self.affinity.as_ref().is_none_or(|affinity| affinity.allows(node))
            && self.tolerations.as_ref().is_none_or(tolerate)
    }
}

pub struct Constraint {
    pub census: Census,
    key: Str,
    max_skew: i64,
    min_domains: usize,
    counts_itself: bool,
    counts_cordoned: bool,
}

impl Constraint {
    pub fn all_of(cluster: &Cluster, pod: &Pod, rules: &NodeRules) -> Vec<Self> {
        let required = || pod.spec.topology_spread_constraints.iter().filter(|spread| spread.is_required());
        let keys: List<Str> = required().map(|spread| spread.topology_key.clone()).collect();
        let constraints = required().map(|spread| {
            let honours_taints = spread.node_taints_policy == "Honor";
            let among = Eligibility {
                keys: keys.clone(),
                affinity: (spread.node_affinity_policy != "Ignore").then(|| rules.affinity.clone()),
                tolerations: honours_taints.then(|| rules.tolerations.clone()),
            };
            let (key, query) = (spread.topology_key.clone(), PodQuery::spread_by(spread, pod));
            Self {
                counts_itself: query.matches(cluster.snapshot, pod),
                counts_cordoned: !honours_taints || rules.tolerates_cordon(),
                census: cluster.census(Topology { key: key.clone(), among: Some(among) }, Subject::Staying(query)),
                key,
                max_skew: spread.max_skew.max(1).into(),
                min_domains: spread.min_domains.unwrap_or(1) as usize,
            }
        });
        constraints.collect()
    }

    pub fn during(&self, state: &CycleState, originals: Originals) -> Skew<'_> {
        let (cluster, domains) = (state.scene.cluster, &self.census.domains);
        let dropped = (!self.counts_cordoned).then_some(&state.scene.draining);
        let dropped_nodes = || dropped.into_iter().flat_map(|draining| draining.ones());
        let dropped_pods = dropped_nodes().flat_map(|node| {
            cluster.nodes[node].pods.iter().map(move |pod| Change { pod, anti_affinity_terms: &[], node, by: -1 })
        });
        let changes = state.changes_to(&self.census.subject, originals);
        let changes = changes.filter(|change| dropped.is_none_or(|all| !all.contains(change.node)));
        let census = self.census.after(cluster.snapshot, changes.chain(dropped_pods));
        let losses = dropped_nodes().filter_map(|node| domains.of(node)).counts().into_iter();
        let lost = losses.filter(|&(domain, nodes)| domains.sizes[domain as usize] == nodes);
        let lost = lost.map(|(domain, _)| domain).collect_vec();
        let has_enough_domains = domains.sizes.len() - lost.len() >= self.min_domains;
        Skew { constraint: self, fewest: if has_enough_domains { census.fewest(&lost) } else { 0 }, census }
    }
}

#[derive(Clone)]
pub struct Skew<'m> {
    constraint: &'m Constraint,
    pub census: Census,
    pub fewest: i64,
}

impl Skew<'_> {
    pub fn check(&self, id: NodeIndex, node: &Node, victims: Option<&Victims>) -> Verdict<'static> {
        let rule = self.constraint;
        match self.census.around(id, victims) {
            Some(count) => Reason::Spread.unless(count + i64::from(rule.counts_itself) - self.fewest <= rule.max_skew),
            // With this label it lacks another constraint's, and that one refuses it.
            None => Reason::SpreadLabel.unless(node.metadata.labels.has(&rule.key)),
        }
    }
}
