//! Applies the filters to many nodes.
//!
//! A pod that fits almost nowhere would cost a pass over the cluster each time. But a node that no pod
//! leaves or joins gives the same verdict to all the pods of a workload, so that pass is made once.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::{Filters, check_capacity};
use crate::placement::census::{DomainId, Subject};
use crate::placement::cluster::NodeIndex;
use crate::placement::node_set::Difference;
use crate::placement::reason::Verdict;
use crate::placement::shortlist::Shortlist;
use crate::snapshot::{CsiSource, Labels, PodSpec, Str};

/// How many nodes to try before surveying them all.
pub const QUICK_LOOK: usize = 32;

/// All that decides the verdict of an untouched node.
#[derive(PartialEq, Eq, Hash)]
pub struct Outlook {
    pod: (Str, Labels, PodSpec),
    attached: BTreeSet<CsiSource>,
    claims: Verdict<'static>,
    is_first: bool,
    fewest: Vec<i64>,
    wide_changes: Vec<(Arc<Subject>, BTreeMap<DomainId, i64>)>,
}

impl<'a> Filters<'_, 'a> {
    /// The nodes off the draining ones that fit, among those that are covered or those that are not.
    pub fn destinations(&self, covered: bool) -> impl Iterator<Item = NodeIndex> {
        let scene = self.state.scene;
        let boundary = scene.cluster.nodes.partition_point(|info| info.is_covered);
        let part = if covered { 0..boundary } else { boundary..scene.cluster.nodes.len() };
        // Like the scheduler on a large cluster, move on through the nodes, so that the first few do not fill up.
        let start = part.start + if part.len() > QUICK_LOOK { self.state.arrivals.len() / 2 % part.len() } else { 0 };
        let shortlist = &self.incoming.shortlist.nodes;
        let between =
            |from, to| Difference::starting_at(from, shortlist, &scene.draining).take_while(move |&node| node < to);
        let listed = between(start, part.end).chain(between(part.start, start)).filter(|&node| scene.is_open(node));
        let first = listed.take(QUICK_LOOK + 1).collect_vec();
        let are_all = first.len() <= QUICK_LOOK;
        let rest = std::iter::once_with(move || match are_all {
            true => scene.vacated().collect_vec(),
            false => self.survey().1.nodes.ones().chain(self.touched()).collect(),
        });
        let candidates = first.into_iter().chain(rest.flatten()).filter(move |node| part.contains(node));
        candidates.filter(|node| !scene.draining.contains(*node) && self.check(*node).is_ok()).unique()
    }

    /// Whether every node refuses it by the filters that go by its demand alone.
    pub fn lacks_capacity_everywhere(&self) -> bool {
        let (state, incoming) = (self.state, self.incoming);
        let has_capacity = |node: NodeIndex| {
            self.check_node(node).is_ok()
                && check_capacity(&incoming.load, &state.scene.cluster.nodes[node], state.load(node)).is_ok()
        };
        !incoming.shortlist.nodes.ones().chain(state.scene.vacated()).any(has_capacity)
    }

    /// Counts the nodes by the reason for which they refuse.
    pub fn explain(&self) -> String {
        let (nodes, incoming) = (&self.state.scene.cluster.nodes, self.incoming);
        let (untouched, survey) = self.survey();
        let mut refusals = survey.refusals.clone();
        for id in self.touched() {
            let info = &nodes[id];
            let at_first =
                incoming.rules.check(info.node).and_then(|()| check_capacity(&incoming.load, info, &info.load));
            refusals.retract(at_first.and_then(|()| untouched.check_as_found(id)));
            refusals.add(self.check(id));
        }
        refusals.describe(nodes.len(), &incoming.load.requested)
    }

    fn touched(&self) -> impl Iterator<Item = NodeIndex> {
        let scene = self.state.scene;
        let mut touched = &scene.draining | &scene.excluded;
        touched.extend(scene.vacated().chain(self.state.filled()));
        touched.into_ones()
    }

    /// These filters as untouched nodes feel them, and their verdict on every node as it was found.
    fn survey(&self) -> (Self, Arc<Shortlist<'a>>) {
        let (mut untouched, incoming) = (self.clone(), self.incoming);
        let censuses =
            untouched.spread.iter_mut().map(|skew| &mut skew.census).chain(untouched.affinity.censuses_mut());
        let wide_changes = censuses.map(|census| {
            *census = census.without_local_changes();
            census.changes()
        });
        let outlook = Outlook {
            wide_changes: wide_changes.collect(),
            pod: (
                incoming.pod.metadata.namespace.clone(),
                incoming.pod.metadata.labels.clone(),
                incoming.pod.spec.clone(),
            ),
            attached: incoming.load.attached.clone(),
            claims: self.claims,
            is_first: self.affinity.is_first,
            fewest: self.spread.iter().map(|skew| skew.fewest).collect(),
        };
        let survey =
            |_: &Outlook| Shortlist::clone(&incoming.shortlist).narrowed(|node| untouched.check_as_found(node));
        let survey = match incoming.shortlist.nodes.is_clear() {
            true => incoming.shortlist.clone(),
            false => self.state.scene.cluster.shortlists.by_outlook.get(outlook, survey),
        };
        (untouched, survey)
    }

    fn check_as_found(&self, node: NodeIndex) -> Verdict<'a> {
        let load = Cow::Borrowed(&self.state.scene.cluster.nodes[node].load);
        self.check_among(node, &self.with_nominees(node, load), None)
    }
}
