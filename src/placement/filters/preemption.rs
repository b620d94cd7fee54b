//! DefaultPreemption: whether a host would fit a pod if it lost every pod of lower priority.

use std::borrow::Cow;

use super::Filters;
use super::volume_restrictions::check_claims;
use crate::placement::census::{Subject, Victims};
use crate::placement::cluster::HostId;
use crate::placement::load::Load;
use crate::placement::trial::Originals;
use crate::snapshot::Pod;

impl Filters<'_, '_> {
    pub fn host_by_preemption(&self) -> Option<HostId> {
        let (trial, mover, below) = (self.trial, self.mover, self.mover.priority());
        let (scene, cluster, snapshot) = (trial.scene, trial.scene.cluster, trial.scene.cluster.snapshot);
        if !mover.may_preempt() || cluster.lowest_priority >= below {
            return None;
        }
        let is_victim = |pod: &&Pod| pod.spec.priority < below;
        let thinned = cluster.loads_from(below);
        let fits = |&host: &HostId| {
            let load = match trial.changed_load(host) {
                Some(_) => Cow::Owned(Load::total(snapshot, trial.occupants(host).filter(|pod| !is_victim(pod)))),
                None => Cow::Borrowed(&thinned[host]),
            };
            let count = &|subject: &Subject| {
                trial.occupants(host).filter(is_victim).filter(|pod| subject.includes(snapshot, pod)).count()
            };
            let mut filters = Cow::Borrowed(self);
            if self.claims.is_err() {
                let is_victim = |home, pod: &Pod| home == host && is_victim(&pod);
                filters.to_mut().claims = check_claims(trial, mover, Originals::Gone, is_victim);
            }
            filters.check_among(host, &self.with_nominees(host, load), Some(&Victims { below, count })).is_ok()
        };
        let roomy = cluster.hosts_with_room(&mover.rules, &mover.load, Some(below));
        roomy.hosts.ones().filter(|host| !scene.draining.contains(host) && !scene.excluded.contains(host)).find(fits)
    }
}
