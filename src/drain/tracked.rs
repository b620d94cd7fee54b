//! Where one pod stands.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use super::intake::objection;
use super::{Refusal, Refuser, Request};
use crate::event::{Event, EventKind};
use crate::plan::{Finding, Inputs, PodPlan, Replacement, Role, surge};
use crate::snapshot::{Key, Pod, Snapshot, Str, WorkloadId};
use crate::text::elapsed;

const FAILURES_TO_BELIEVE: u32 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Evicted,
    /// It went without our asking.
    Gone,
    Left(String),
    Unconfirmed(String),
    Failed(String),
}

impl Outcome {
    pub fn is_success(&self) -> bool {
        !matches!(self, Self::Failed(_))
    }

    pub(super) fn event(&self, pod: &Pod) -> Event {
        let (kind, message) = match self {
            Self::Evicted | Self::Gone => (EventKind::Gone, "gone".to_owned()),
            Self::Left(reason) => (EventKind::Left, format!("left: {reason}")),
            Self::Unconfirmed(reason) => (EventKind::Unconfirmed, format!("not seen to stop: {reason}")),
            Self::Failed(reason) => (EventKind::Blocked, format!("not moved: {reason}")),
        };
        Event::on_pod(kind, pod, message)
    }
}

/// Why a pod is still there. `explain` puts it into words, from the cluster as it is then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    Turn,
    LoadBalancers,
    EarlierStage,
    /// Its replacement must run near a pod of this workload, and all of those have yet to move.
    AffinityTerms(WorkloadId),
    Pace,
    LastReady,
    Pdb {
        pdb: Key,
        has_operator: bool,
    },
    Refused,
    Replacement,
    CannotSurge(surge::Refusal),
    Stopping,
    Completion,
    /// It needs consent that this run does not have.
    Blocked(String),
}

pub(super) struct Tracked {
    pub entry: PodPlan,
    /// The entry as it was first judged, for the report.
    pub planned: PodPlan,
    pub was_ready: bool,
    /// The plan told of an outage for it.
    pub may_go_dark: bool,
    /// A blocker that a whole plan has found, and that nobody has accepted.
    pub veto: Option<String>,
    /// Its destination, where that was in service when it was judged.
    room: Option<Str>,
    /// With the revisions that it was decided on.
    pub in_flight: Option<(Request, Vec<u64>)>,
    pub accepted: Option<Timestamp>,
    /// An eviction went unanswered, so it may have happened.
    pub is_uncertain: bool,
    pub refusal: Option<(Refusal, Retry)>,
    pub attempts: u32,
    pub is_probed: bool,
    pub is_surged: bool,
    /// How it ends once its surge has been undone.
    pub after_undo: Option<Outcome>,
    pub manifest: Option<PathBuf>,
    pub wait: Option<(Wait, Timestamp)>,
    pub outcome: Option<Outcome>,
    pub ended: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub(super) struct Retry {
    pub at: Timestamp,
    /// The revisions of the pod and its PDBs. When they change, the answer may too.
    pub seen: Vec<u64>,
}

impl Tracked {
    pub fn new(entry: &PodPlan) -> Self {
        Self {
            entry: entry.clone(),
            planned: entry.clone(),
            was_ready: entry.pod.is_ready(),
            may_go_dark: false,
            veto: None,
            room: None,
            in_flight: None,
            accepted: None,
            is_uncertain: false,
            refusal: None,
            attempts: 0,
            is_probed: false,
            is_surged: entry.pod.is_released(),
            after_undo: None,
            manifest: None,
            wait: None,
            outcome: match entry.role {
                Role::Stay(reason) => Some(Outcome::Left(reason.to_string())),
                _ => None,
            },
            ended: None,
        }
    }

    pub fn heed(&mut self, blocker: Option<&Finding>) {
        self.veto = blocker.map(objection);
        // A pod that is left against a PDB is still no reason to call the node drained.
        if let Some(veto) = self.veto.clone().filter(|_| self.entry.role.stays()) {
            self.outcome = Some(Outcome::Failed(veto));
        }
    }

    /// It will not be moved, unless the cluster changes.
    pub fn is_barred(&self) -> bool {
        self.outcome.as_ref().map_or(self.veto.is_some(), |outcome| !outcome.is_success())
    }

    pub fn note_room(&mut self, snapshot: &Snapshot) {
        self.room = self.entry.destination.clone().filter(|node| is_in_service(snapshot, node));
    }

    /// Whether it must be judged again, as the node that the plan found for it has dropped out.
    pub fn has_lost_its_room(&self, snapshot: &Snapshot) -> bool {
        self.can_be_judged_again() && self.room.as_ref().is_some_and(|node| !is_in_service(snapshot, node))
    }

    pub fn can_be_judged_again(&self) -> bool {
        self.outcome.is_none() && !self.may_be_leaving() && !self.is_surged
    }

    pub fn is_evicting(&self) -> bool {
        matches!(self.in_flight, Some((Request::Evict { .. }, _)))
    }

    pub fn was_asked(&self) -> bool {
        self.accepted.is_some() || self.is_uncertain || self.is_evicting()
    }

    /// It is certain to go, or has gone.
    pub fn is_leaving(&self) -> bool {
        self.accepted.is_some()
            || self.entry.pod.is_terminating()
            || matches!(self.outcome, Some(Outcome::Evicted | Outcome::Gone))
    }

    /// Nothing may count on it any more.
    pub fn may_be_leaving(&self) -> bool {
        self.is_leaving() || self.was_asked()
    }

    /// It is out of its ReplicaSet, or a request that leads there is under way.
    pub fn is_out_or_going_out(&self) -> bool {
        self.entry.pod.is_released() || matches!(self.in_flight, Some((Request::Probe | Request::Release(..), _)))
    }

    /// How long it has been waiting for its replacement.
    pub fn waited(&self, now: Timestamp) -> Duration {
        match self.wait {
            Some((Wait::Replacement, since)) => elapsed(since, now),
            _ => Duration::ZERO,
        }
    }

    /// The server has failed on it so often that the failure is the answer.
    pub fn is_failing(&self) -> bool {
        self.attempts >= FAILURES_TO_BELIEVE
            && self.refusal.as_ref().is_some_and(|(refusal, _)| refusal.by == Refuser::Fault)
    }

    pub fn has_ended_well(&self) -> bool {
        self.outcome.as_ref().is_some_and(Outcome::is_success)
    }

    pub fn is_stuck(&self) -> bool {
        matches!(self.wait, Some((Wait::Blocked(_), _)))
    }

    /// Somebody else decides when it goes, and may be waiting for the other pods to go first.
    pub fn is_out_of_our_hands(&self) -> bool {
        let is_refused = self.refusal.as_ref().is_some_and(|(refusal, _)| refusal.by.is_lasting());
        is_refused
            || self.is_failing()
            || matches!(self.wait, Some((Wait::Blocked(_) | Wait::Pdb { has_operator: true, .. }, _)))
    }

    pub fn is_stranded(&self) -> bool {
        self.was_ready && self.planned.moves() && !self.entry.replacement.comes()
    }

    /// For a pod that will not be seen to stop: returns whether that costs it its replacement.
    pub fn write_off(&mut self, inputs: Inputs<'_>) -> bool {
        let is_lost = self.entry.replacement.comes() && self.entry.needs_confirmed_stop(inputs.snapshot);
        if is_lost {
            self.entry.replacement = Replacement::Stranded;
        }
        is_lost && self.was_ready
    }

    pub fn finish(&mut self, outcome: Outcome, now: Timestamp) {
        (self.outcome, self.ended, self.wait) = (Some(outcome), Some(now), None);
    }
}

fn is_in_service(snapshot: &Snapshot, node: &str) -> bool {
    snapshot.nodes.named(node).is_some_and(|node| node.is_ready() && !node.spec.unschedulable)
}

/// What became of a pod, for the report.
#[derive(Clone, Debug)]
pub struct PodResult {
    pub entry: PodPlan,
    /// `None` where the drain ended first.
    pub outcome: Option<Outcome>,
    pub waiting_on: Option<String>,
    pub is_blocked: bool,
    pub is_leaving: bool,
    /// This run has sent its eviction.
    pub was_asked: bool,
    pub manifest: Option<PathBuf>,
}
