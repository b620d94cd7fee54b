//! Where one pod stands.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Refusal, Refuser, Request};
use crate::event::{Event, EventKind};
use crate::plan::ledger::{Hold, Reason};
use crate::plan::rules::stateful;
use crate::plan::{Finding, Inputs, PodPlan, Role, surge};
use crate::snapshot::{Pod, Str};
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

/// What the server is known to have done with the pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    InPlace,
    Released,
    /// Its surge is being undone, after which it ends like this.
    HandingBack(Outcome),
    /// Until the proxies have had their time.
    OutOfServices {
        until: Timestamp,
    },
    /// With when the server accepted our eviction, if it was ours.
    Stopping {
        evicted: Option<Timestamp>,
    },
    Ended(Outcome),
}

impl Phase {
    /// It is stopping, or has gone.
    pub fn is_leaving(&self) -> bool {
        matches!(self, Self::Stopping { .. } | Self::Ended(Outcome::Evicted | Outcome::Gone))
    }
}

/// Why a pod is still there. `explain` puts it into words, from the cluster as it is then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    Ledger(Reason),
    /// A PDB that an operator is expected to open.
    Operator(Reason),
    LoadBalancers,
    Proxies,
    /// Until other replacements have their nodes, it is not sure of one.
    Scheduler,
    /// Its plan no longer holds.
    NewPlan,
    Refused,
    CannotSurge(surge::Refusal),
    /// It needs consent that this run does not have.
    Blocked(String),
}

/// A request that has no answer yet.
pub(super) struct Sent {
    pub request: Request,
    /// The resourceVersions of the pod's PDBs, then its own.
    pub versions: Vec<u64>,
}

/// The last answers, where they were refusals.
pub(super) struct Refused {
    pub refusal: Refusal,
    pub in_a_row: u32,
    pub retry_at: Timestamp,
    /// When these change, the answer may too.
    pub versions: Vec<u64>,
    /// An eviction went unanswered, so it may have happened.
    pub may_have_passed: bool,
    /// The pod's time on a dying node had come already, so its coming is no reason to ask again.
    pub was_due: bool,
}

pub(super) struct Tracked {
    /// With the pod as it was last seen.
    pub plan: PodPlan,
    /// When a new plan was last made for it.
    pub replanned: Option<Timestamp>,
    pub phase: Phase,
    pub sent: Option<Sent>,
    pub refused: Option<Refused>,
    pub wait: Option<(Wait, Timestamp)>,
    /// When the drain set it going.
    pub began: Option<Timestamp>,
    pub successor: Option<Arc<Pod>>,
    /// How often it has left its Services for nothing.
    pub wasted_marks: u32,
    /// Why it goes without leaving its Services, although its plan says that it does.
    pub unmarkable: Option<Finding>,
    pub manifest: Option<PathBuf>,
    /// A webhook's first refusal of the eviction, which may say that an operator has taken over.
    pub webhook_answer: Option<String>,
}

impl Tracked {
    pub fn new(plan: &PodPlan) -> Self {
        let phase = match plan.role {
            Role::Stay(reason) if !plan.stops_with_node() => Phase::Ended(Outcome::Left(reason.to_string())),
            _ => Phase::InPlace,
        };
        let plan = plan.clone();
        Self {
            plan,
            replanned: None,
            phase,
            sent: None,
            refused: None,
            wait: None,
            began: None,
            successor: None,
            wasted_marks: 0,
            unmarkable: None,
            manifest: None,
            webhook_answer: None,
        }
    }

    pub fn pod(&self) -> &Arc<Pod> {
        &self.plan.pod
    }

    pub fn wait(&self) -> Option<&Wait> {
        self.wait.as_ref().map(|(wait, _)| wait)
    }

    /// Zero where it waits for something else.
    pub fn waited_for(&self, what: &Wait, now: Timestamp) -> Duration {
        self.wait.as_ref().filter(|(wait, _)| wait == what).map_or(Duration::ZERO, |(_, since)| elapsed(*since, now))
    }

    pub fn lacks_manifest(&self) -> bool {
        self.plan.moves() && self.plan.is_unmanaged && self.manifest.is_none()
    }

    /// The server has said no, and not only that our copy of the pod was old.
    pub fn was_refused(&self) -> bool {
        self.refused.as_ref().is_some_and(|it| it.refusal.by != Refuser::Conflict && !it.may_have_passed)
    }

    /// A pod that stays has one as long as nothing speaks against switching it off.
    pub fn outcome(&self) -> Option<Outcome> {
        match (&self.phase, self.plan.role) {
            (Phase::Ended(outcome), _) => Some(outcome.clone()),
            (_, Role::Stay(reason)) if self.wait.is_none() && self.plan.objection.is_none() => {
                Some(Outcome::Left(reason.to_string()))
            }
            _ => None,
        }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.phase, Phase::Ended(_))
    }

    /// Nothing has been done to it, so a new plan can take the place of its old one.
    pub fn is_untouched(&self) -> bool {
        self.phase == Phase::InPlace && self.sent.is_none() && !self.may_be_evicted()
    }

    /// This run has sent its eviction, and has not been refused.
    pub fn may_be_evicted(&self) -> bool {
        matches!(self.phase, Phase::Stopping { evicted: Some(_) } | Phase::Ended(Outcome::Evicted))
            || self.sent.as_ref().is_some_and(|sent| matches!(sent.request, Request::Evict(_)))
            || self.refused.as_ref().is_some_and(|refused| refused.may_have_passed)
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.wait(), Some(Wait::Blocked(_)))
    }

    /// Whether the replacements of its siblings cannot start while it stays as it is.
    pub fn holds_up_siblings(&self, inputs: Inputs<'_>) -> bool {
        let is_ordered = || stateful::ordered_set(inputs.snapshot, &self.plan.workload).is_some();
        self.plan.tie.is_some() || (!self.pod().is_healthy() && is_ordered())
    }

    /// The server has failed on it so often that the failure is the answer.
    pub fn is_failing(&self) -> bool {
        self.refused.as_ref().is_some_and(|it| it.refusal.by == Refuser::Fault && it.in_a_row >= FAILURES_TO_BELIEVE)
    }

    pub fn hold(&self) -> Option<Hold> {
        let refusal = self.refused.as_ref().map(|refused| &refused.refusal).filter(|refusal| refusal.by.is_lasting());
        match (self.wait(), refusal) {
            _ if self.plan.objection.is_some() || matches!(self.phase, Phase::Ended(Outcome::Failed(_))) => {
                Some(Hold::Blocked)
            }
            (Some(Wait::Blocked(_)), _) => Some(Hold::Blocked),
            (_, Some(refusal)) => Some(refusal.webhook().map_or(Hold::Other, |name| Hold::Webhook(name.into()))),
            (Some(Wait::Operator(_)), _) => Some(Hold::Other),
            _ => self.is_failing().then_some(Hold::Other),
        }
    }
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
    /// The node of its replacement.
    pub moved_to: Option<Str>,
    pub webhook_answer: Option<String>,
    pub manifest: Option<PathBuf>,
}
