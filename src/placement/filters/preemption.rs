//! DefaultPreemption: whether a host would fit a pod if it lost every pod of lower priority.

use std::borrow::Cow;

use super::Filters;
use super::volume_restrictions::check_claims;
use crate::placement::census::{Subject, Victims};
use crate::placement::cluster::NodeIndex;
use crate::placement::cycle_state::Originals;
use crate::placement::load::Load;
use crate::snapshot::Pod;

impl Filters<'_, '_> {
    pub fn host_by_preemption(&self) -> Option<NodeIndex> {
        let (state, incoming, below) = (self.state, self.incoming, self.incoming.priority());
        let (scene, cluster, snapshot) = (state.scene, state.scene.cluster, state.scene.cluster.snapshot);
        if !incoming.may_preempt() || cluster.lowest_priority >= below {
            return None;
        }
        let is_victim = |pod: &&Pod| pod.spec.priority < below;
        let thinned = cluster.loads_from(below);
        let fits = |&host: &NodeIndex| {
            let load = match state.changed_load(host) {
                Some(_) => Cow::Owned(Load::total(snapshot, state.occupants(host).filter(|pod| !is_victim(pod)))),
                None => Cow::Borrowed(&thinned[host]),
            };
            let count = &|subject: &Subject| {
                state.occupants(host).filter(is_victim).filter(|pod| subject.includes(snapshot, pod)).count()
            };
            let mut filters = Cow::Borrowed(self);
            if self.claims.is_err() {
                let is_victim = |home, pod: &Pod| home == host && is_victim(&pod);
                filters.to_mut().claims = check_claims(state, incoming, Originals::Gone, is_victim);
            }
            filters.check_among(host, &self.with_nominees(host, load), Some(&Victims { below, count })).is_ok()
        };
        let spacious = cluster.hosts_with_capacity(&incoming.rules, &incoming.load, Some(below));
        spacious.hosts.ones().filter(|host| !scene.draining.contains(host) && !scene.excluded.contains(host)).find(fits)
    }
}
