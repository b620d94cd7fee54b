//! Applies the filters to many hosts.
//!
//! A pod that fits almost nowhere would cost a pass over the cluster each time. But a host that no pod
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

/// How many hosts to try before surveying them all.
pub const QUICK_LOOK: usize = 32;

/// All that decides the verdict of an untouched host.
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
    /// The hosts off the draining ones that fit, among those that are covered or those that are not.
    pub fn destinations(&self, covered: bool) -> impl Iterator<Item = NodeIndex> {
        let scene = self.state.scene;
        let boundary = scene.cluster.hosts.partition_point(|host| host.is_covered);
        let part = if covered { 0..boundary } else { boundary..scene.cluster.hosts.len() };
        // Like the scheduler on a large cluster, move on through the hosts, so that the first few do not fill up.
        let start = part.start + if part.len() > QUICK_LOOK { self.state.arrivals.len() / 2 % part.len() } else { 0 };
        let shortlist = &self.incoming.shortlist.hosts;
        let between =
            |from, to| Difference::starting_at(from, shortlist, &scene.draining).take_while(move |&host| host < to);
        let listed = between(start, part.end).chain(between(part.start, start)).filter(|&host| scene.is_open(host));
        let first = listed.take(QUICK_LOOK + 1).collect_vec();
        let are_all = first.len() <= QUICK_LOOK;
        let rest = std::iter::once_with(move || match are_all {
            true => scene.vacated().collect_vec(),
            false => self.survey().1.hosts.ones().chain(self.touched()).collect(),
        });
        let candidates = first.into_iter().chain(rest.flatten()).filter(move |host| part.contains(host));
        candidates.filter(|host| !scene.draining.contains(*host) && self.check(*host).is_ok()).unique()
    }

    /// Whether every host refuses it by the filters that go by its demand alone.
    pub fn lacks_capacity_everywhere(&self) -> bool {
        let (state, incoming) = (self.state, self.incoming);
        let has_capacity = |host: NodeIndex| {
            self.check_node(host).is_ok()
                && check_capacity(&incoming.load, &state.scene.cluster.hosts[host], state.load(host)).is_ok()
        };
        !incoming.shortlist.hosts.ones().chain(state.scene.vacated()).any(has_capacity)
    }

    /// Counts the hosts by the reason for which they refuse.
    pub fn explain(&self) -> String {
        let (hosts, incoming) = (&self.state.scene.cluster.hosts, self.incoming);
        let (untouched, survey) = self.survey();
        let mut refusals = survey.refusals.clone();
        for id in self.touched() {
            let host = &hosts[id];
            let at_first =
                incoming.rules.check(host.node).and_then(|()| check_capacity(&incoming.load, host, &host.load));
            refusals.retract(at_first.and_then(|()| untouched.check_as_found(id)));
            refusals.add(self.check(id));
        }
        refusals.describe(hosts.len(), &incoming.load.requested)
    }

    fn touched(&self) -> impl Iterator<Item = NodeIndex> {
        let scene = self.state.scene;
        let mut touched = &scene.draining | &scene.excluded;
        touched.extend(scene.vacated().chain(self.state.filled()));
        touched.into_ones()
    }

    /// These filters as untouched hosts feel them, and their verdict on every host as it was found.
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
            |_: &Outlook| Shortlist::clone(&incoming.shortlist).narrowed(|host| untouched.check_as_found(host));
        let survey = match incoming.shortlist.hosts.is_clear() {
            true => incoming.shortlist.clone(),
            false => self.state.scene.cluster.shortlists.by_outlook.get(outlook, survey),
        };
        (untouched, survey)
    }

    fn check_as_found(&self, host: NodeIndex) -> Verdict<'a> {
        let load = Cow::Borrowed(&self.state.scene.cluster.hosts[host].load);
        self.check_among(host, &self.with_nominees(host, load), None)
    }
}
