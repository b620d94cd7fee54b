//! A node that dies regardless: each pod is told to stop in time, whatever else it was waiting for.

use std::time::Duration;

use jiff::Timestamp;

use super::decide::{Decision, Pass};
use super::tracked::Tracked;
use super::{Eviction, Request, after};
use crate::plan::Inputs;
use crate::plan::ledger::{Move, Next};
use crate::snapshot::Pod;
use crate::text::elapsed;

/// Grace periods are whole seconds, so a pod that is asked any later would lose one.
const TIME_TO_ASK: Duration = Duration::from_secs(1);
const PDB_STATUS_LAG: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    /// Every pod is to have stopped by then.
    pub stop_by: Timestamp,
    /// A pod whose time has come is deleted, past its PDB.
    pub deletes: bool,
}

impl Deadline {
    /// How the pod is removed, once it must be told to stop to have its grace period.
    pub(super) fn eviction(self, inputs: Inputs<'_>, pod: &Pod) -> Option<Eviction> {
        let grace = inputs.settings.grace_seconds_for(pod);
        let time_left = elapsed(inputs.now, self.stop_by);
        (time_left.saturating_sub(TIME_TO_ASK) <= Duration::from_secs(grace)).then(|| Eviction {
            by_deletion: self.deletes,
            grace_seconds: Some(time_left.as_secs().min(grace)),
            ..Eviction::default()
        })
    }
}

impl Pass<'_> {
    pub(super) fn due_eviction(&self, pod: &Tracked) -> Option<Eviction> {
        self.drain.options.deadline.filter(|_| pod.plan.role.is_work())?.eviction(self.inputs, pod.pod())
    }

    pub(super) fn is_due(&self, pod: &Tracked) -> bool {
        self.due_eviction(pod).is_some()
    }

    /// Its siblings will soon be judged by their PDB's status alone, which would not show a mark made now.
    pub(super) fn is_almost_due(&self, pod: &Tracked) -> bool {
        let soon = Inputs { now: after(self.inputs.now, PDB_STATUS_LAG), ..self.inputs };
        self.drain.options.deadline.is_some_and(|deadline| deadline.eviction(soon, pod.pod()).is_some())
    }

    pub(super) fn when_due(&self, pod: &Tracked, next: &Next) -> Decision {
        let deletes = self.drain.options.deadline.is_some_and(|deadline| deadline.deletes);
        match () {
            // It gets one try: the pod is lost either way.
            () if pod.lacks_manifest() && pod.refused.is_none() => Decision::Send(Request::SaveManifest),
            // The server would take the mark for a reason not to ask its PDB.
            () if pod.pod().is_out_of_services()
                && !deletes
                && (*next != Next::Go(Move::Evict) || pod.was_refused()) =>
            {
                Decision::Send(Request::ReturnToServices)
            }
            () => self.evict(pod),
        }
    }
}
