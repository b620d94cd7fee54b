//! The steps of a surge: probe, release, wait, and evict or give up.

use std::time::Duration;

use itertools::Itertools;

use super::{Next, Pass};
use crate::drain::tracked::{Tracked, Wait};
use crate::drain::{Outcome, Request, surge};
use crate::placement;
use crate::plan::{self, Stay, SurgeMode};
use crate::stored::Record;

/// A quota is credited a moment after a pod has gone, and the ReplicaSet then tries again.
const FAILURE_PATIENCE: Duration = Duration::from_secs(2);

impl<'a> Pass<'a> {
    pub(super) fn start_surge(&mut self, pod: &'a Tracked, mode: SurgeMode) -> Next {
        let (inputs, entry) = (self.inputs, &pod.entry);
        let deployment = inputs.snapshot.controller(&entry.workload).filter(|_| mode == SurgeMode::Always);
        let is_short_of_quota = self.is_short_of_quota(pod);
        let tally = self.tally(pod);
        if is_short_of_quota
            || tally.has_ripe_pod
            || tally.surging >= deployment.map_or(1, |deployment| deployment.max_surge())
        {
            return Next::Wait(Wait::Turn);
        }
        if !pod.is_probed {
            return self.unless_refused(pod, Request::Probe);
        }
        let unreplaced = inputs.snapshot.released_from(&entry.workload).count() as u32;
        match surge::release(&entry.pod, tally.up, tally.up_elsewhere + unreplaced + 1, inputs.now) {
            Some(release) => self.unless_refused(pod, Request::Release(entry.workload.clone(), release)),
            None => Next::Wait(Wait::CannotSurge(plan::surge::Refusal::NotADeployment)),
        }
    }

    /// A second copy is charged to the quota until the first is gone.
    fn is_short_of_quota(&self, pod: &Tracked) -> bool {
        let namespace = &pod.entry.pod.metadata.namespace;
        let others = self.doubled.iter().filter(|other| other.metadata.namespace == *namespace).copied().collect_vec();
        !others.is_empty() && placement::full_quota(self.inputs.snapshot, &pod.entry.pod, &others).is_some()
    }

    pub(super) fn finish_surge(&mut self, pod: &'a Tracked) -> Next {
        let (inputs, entry) = (self.inputs, &pod.entry);
        if pod.after_undo.is_some() {
            return self.unless_refused(pod, Request::Undo);
        }
        if inputs.is_out_of_reach(&entry.pod) {
            return self.evict(pod, Vec::new());
        }
        let has_returned = inputs.snapshot.members(&entry.workload).into_iter().any(|member| {
            let node =
                inputs.snapshot.nodes.named(member.node()).filter(|_| self.drain.nodes.contains_key(member.node()));
            let record = node.and_then(|node| Record::in_force(node));
            member.is_live() && record.is_some_and(|record| record.has_returned(&entry.workload, member))
        });
        if has_returned {
            return Next::GiveUp(Outcome::Left(Stay::Returned.to_string()));
        }
        match surge::replacements(inputs, entry, &self.drain.names, |member| self.drain.is_leaving(member)) {
            Ok(witnesses) => {
                self.tally(pod).has_ripe_pod = true;
                self.evict(pod, witnesses)
            }
            Err(surge::NotYet::Hopeless(_)) if pod.waited(inputs.now) < FAILURE_PATIENCE => {
                Next::Wait(Wait::Replacement)
            }
            Err(surge::NotYet::Hopeless(cause)) => {
                Next::GiveUp(Outcome::Failed(format!("its replacement cannot start: {cause}")))
            }
            Err(surge::NotYet::Starting) => Next::Wait(Wait::Replacement),
        }
    }
}
