//! What a drain does with a pod, judged from that pod alone.

use crate::projects::{self, DRAIN_LABEL, SAFE_TO_EVICT};
use crate::snapshot::{Kind, Pod, WorkloadId};
use crate::stored::Record;
use crate::text::elapsed;

use super::{Action, Inputs, Right, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Stay(Stay),
    Move,
    /// It has finished, so removing it costs nothing.
    Remove,
    /// It is already terminating.
    AwaitStop,
    AwaitCompletion,
    /// It is terminating, and nobody waits to see it stop.
    Unconfirmed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Stay {
    #[strum(to_string = "DaemonSet pod")]
    DaemonSet,
    #[strum(to_string = "static pod")]
    Mirror,
    #[strum(to_string = "this program runs in it")]
    OwnPod,
    #[strum(to_string = "labelled cluster.x-k8s.io/drain=skip")]
    SkipLabel,
    #[strum(to_string = "outside --pod-selector")]
    OutsideSelector,
    #[strum(to_string = "it came back after its eviction")]
    Returned,
    #[strum(to_string = "left on request")]
    ByChoice,
    #[strum(to_string = "finished, and this user may not remove it")]
    Finished,
    #[strum(to_string = "just finished; its controller may not have its result yet")]
    JustFinished,
    #[strum(to_string = "finished, and its claims would be deleted with it")]
    OwnsClaims,
}

impl Role {
    pub fn of(inputs: Inputs<'_>, pod: &Pod, workload: &WorkloadId, record: Option<&Record>) -> Self {
        let settings = inputs.settings;
        if let Some(reason) = reason_to_stay(inputs, pod, workload, record) {
            return Self::Stay(reason);
        }
        if let Some(deadline) = pod.metadata.deletion_timestamp {
            let is_overdue = settings.skip_wait_after.is_some_and(|limit| elapsed(deadline, inputs.now) > limit);
            let is_written_off = record.is_some_and(|record| record.pods.unconfirmed.contains(pod.uid()));
            // A pod that may still be running on a node that answers can be seen to stop after all.
            let is_written_off = is_written_off && (inputs.is_out_of_reach(pod) || pod.has_stopped());
            return if is_overdue || is_written_off { Self::Unconfirmed } else { Self::AwaitStop };
        }
        let is_awaited = has_drain_label(pod, "wait-completed") || (settings.wait_for_jobs && runs_to_completion(pod));
        match pod.is_finished() {
            true if inputs.lacks(Right::to_remove_pods(settings), &pod.metadata.namespace) => {
                Self::Stay(Stay::Finished)
            }
            true if settings.started.zip(pod.finished_at()).is_some_and(|(started, finished)| finished >= started) => {
                Self::Stay(Stay::JustFinished)
            }
            true if owns_a_claim(inputs, pod) => Self::Stay(Stay::OwnsClaims),
            true => Self::Remove,
            false if is_awaited && !inputs.is_out_of_reach(pod) => Self::AwaitCompletion,
            false => Self::Move,
        }
    }

    /// Until the dry run has said which pods are surged.
    pub fn action(self) -> Action {
        match self {
            Self::Move | Self::Remove => Action::Evict,
            Self::AwaitStop | Self::AwaitCompletion => Action::Wait,
            Self::Stay(_) | Self::Unconfirmed => Action::Leave,
        }
    }

    pub fn stays(self) -> bool {
        matches!(self, Self::Stay(_))
    }

    /// It is part of the node, and nobody needs telling that it stops with it.
    pub fn is_routine(self) -> bool {
        matches!(self, Self::Stay(Stay::DaemonSet | Stay::Mirror))
    }

    /// Whether the drain has anything to do, or to wait for, on this pod's account.
    pub fn is_work(self) -> bool {
        !matches!(self, Self::Stay(_) | Self::Unconfirmed)
    }
}

fn reason_to_stay(inputs: Inputs<'_>, pod: &Pod, workload: &WorkloadId, record: Option<&Record>) -> Option<Stay> {
    let settings = inputs.settings;
    let reason = if pod.is_mirror() {
        Stay::Mirror
    } else if pod.is_daemon() && !inputs.snapshot.is_gone(workload) {
        Stay::DaemonSet
    } else if settings.pod_selector.as_ref().is_some_and(|selector| !selector.matches(&pod.metadata.labels)) {
        Stay::OutsideSelector
    } else if inputs.access.is_some_and(|access| access.own_pod.is(pod)) {
        Stay::OwnPod
    } else if has_drain_label(pod, "skip") {
        Stay::SkipLabel
    } else if record.is_some_and(|record| record.has_returned(workload, pod)) && !pod.is_released() {
        Stay::Returned
    } else if !settings.policy.leave.is_empty() && settings.policy.leaves_by_name(&Subject::of(inputs.snapshot, pod)) {
        Stay::ByChoice
    } else {
        return None;
    };
    Some(reason)
}

/// A claim that could not be read may be its own.
fn owns_a_claim(inputs: Inputs<'_>, pod: &Pod) -> bool {
    let claims = &inputs.snapshot.claims;
    pod.claim_names().any(|name| match claims.get(&pod.metadata.namespace, &name) {
        Some(claim) => claim.metadata.owner_references.iter().any(|owner| owner.uid == pod.uid()),
        None => !claims.is_known(),
    })
}

fn has_drain_label(pod: &Pod, value: &str) -> bool {
    pod.metadata.labels.get(DRAIN_LABEL).is_some_and(|own| own.eq_ignore_ascii_case(value))
}

pub fn runs_to_completion(pod: &Pod) -> bool {
    (matches!(pod.spec.restart_policy.as_str(), "Never" | "OnFailure") && !projects::never_finishes(pod))
        || pod.metadata.controller().is_some_and(|owner| owner.built_in_kind() == Some(Kind::Job))
        || pod.metadata.annotations.get(SAFE_TO_EVICT) == Some("on-completion")
}
