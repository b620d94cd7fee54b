//! What the server said to a request, and when to ask again.

use std::time::Duration;

use super::eviction::{self, SLOW_RETRY};
use super::tracked::{Phase, Refused, Sent, Wait};
use super::{Answer, Command, Drain, Outcome, Refusal, Refuser, Request, after, surge};
use crate::event::{Event, EventKind};
use crate::plan::{Action, Inputs, Role, Stay};
use crate::snapshot::Pod;
use crate::text::span;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// A restarting server denies everything for a moment, so one denial is not final.
const MOST_DENIALS: u32 = 6;
impl Drain {
    pub fn answer(&mut self, inputs: Inputs<'_>, command: Command, answer: Answer) {
        match command {
            Command::Record(node, record) => self.answer_record(inputs.now, &node, record, answer),
            Command::Pod(pod, _) => self.answer_pod(inputs, &pod, answer),
            Command::Requeue(node, id, pod, _) => self.answer_requeue(inputs.now, &node, id, &pod, &answer),
        }
    }

    fn answer_pod(&mut self, inputs: Inputs<'_>, pod: &Pod, answer: Answer) {
        let Some(tracked) = self.pods.get_mut(pod.uid()) else { return };
        let Some(sent) = tracked.sent.take() else { return };
        if let Some(current) = inputs.snapshot.pods.current(pod) {
            tracked.plan.pod = current.clone();
        }
        let is_evicted = matches!((&answer, &sent.request), (Answer::Evicted, _) | (Answer::Done, Request::Evict(_)));
        let is_denied = tracked.refused.as_ref().is_some_and(|refused| refused.in_a_row >= MOST_DENIALS);
        // On a node that dies regardless, no pod is given up on: it is still told to stop when it is due.
        let is_dying = self.options.deadline.is_some();
        let (kind, message) = match (answer, &sent.request, tracked.phase.clone()) {
            (_, request, phase) if is_evicted => {
                tracked.phase = match phase {
                    Phase::Ended(Outcome::Gone) => Phase::Ended(Outcome::Evicted),
                    Phase::Ended(outcome) => Phase::Ended(outcome),
                    _ => Phase::Stopping { evicted: Some(inputs.now) },
                };
                let is_deleted = matches!(request, Request::Evict(eviction) if eviction.by_deletion);
                (EventKind::Evicted, if is_deleted { "deleted" } else { "evicted" }.to_owned())
            }
            (_, _, Phase::Ended(_) | Phase::Stopping { .. }) => return,
            (Answer::Failed(cause), ..) if is_dying => {
                return self.refused(inputs, pod, sent, Refusal::new(Refuser::Admission, cause));
            }
            (Answer::Refused(refusal), request, _) if refusal.by == Refuser::Authorizer && is_denied && !is_dying => {
                let way_out =
                    matches!(request, Request::Release(..)).then(|| format!("; {}", surge::way_out(&tracked.plan)));
                return self.end(inputs, pod.uid(), Outcome::Failed(refusal.message + &way_out.unwrap_or_default()));
            }
            (Answer::Refused(refusal), ..) => return self.refused(inputs, pod, sent, refusal),
            (Answer::Failed(cause), Request::Release(..), _) => {
                let cause = format!("it cannot be surged: {cause}; {}", surge::way_out(&tracked.plan));
                tracked.reset(inputs);
                return self.end(inputs, pod.uid(), Outcome::Failed(cause));
            }
            (Answer::Failed(cause), ..) => return self.end(inputs, pod.uid(), Outcome::Failed(cause)),
            (Answer::Unmarkable(cause), ..) => return self.go_on_unmarked(inputs, pod, &cause),
            (Answer::Saved(path), ..) => {
                let message = format!("manifest saved to {}", path.display());
                tracked.manifest = Some(path);
                (EventKind::ManifestSaved, message)
            }
            (_, Request::Release(..), _) => {
                tracked.phase = Phase::Released;
                (EventKind::Released, "released; it serves until its replacement is ready".into())
            }
            (_, Request::LeaveServices(_), Phase::OutOfServices { until }) => {
                return self.renewed_mark(inputs, pod, until);
            }
            (_, Request::LeaveServices(_), _) => {
                let delay = inputs.settings.traffic_delay;
                tracked.phase = Phase::OutOfServices { until: after(inputs.now, delay) };
                (EventKind::LeftServices, format!("out of its Services; it stops in {}", span(delay)))
            }
            (_, Request::ReturnToServices, _) => {
                // The answer held the pod as it is now.
                tracked.reset_as_seen(inputs);
                return self.events.push(Event::on_pod(EventKind::ReturnedToServices, pod, "back in its Services"));
            }
            (_, _, Phase::HandingBack(outcome)) => return self.handed_back(inputs, pod, outcome),
            _ => return,
        };
        (tracked.refused, tracked.wait) = (None, None);
        self.events.push(Event::on_pod(kind, pod, message));
        if is_evicted {
            self.charge_pdbs(inputs, pod, &sent.versions);
        }
        // A pod that keeps leaving its Services and coming back makes no progress.
        if kind != EventKind::LeftServices {
            self.last_progress = inputs.now;
        }
        self.await_pdb_status(inputs, pod);
    }

    fn handed_back(&mut self, inputs: Inputs<'_>, pod: &Pod, outcome: Outcome) {
        self.events.push(Event::on_pod(EventKind::Readopted, pod, "handed back to its ReplicaSet"));
        let Some(tracked) = self.pods.get_mut(pod.uid()) else { return };
        (tracked.phase, tracked.began, tracked.successor, tracked.refused) = (Phase::InPlace, None, None, None);
        let (Outcome::Left(_), Some(node)) = (&outcome, self.nodes.get_mut(pod.node())) else {
            return self.end(inputs, pod.uid(), outcome);
        };
        // It stands for its own replacement from now on, so that no later run tries again.
        node.wanted.returning.entry(tracked.plan.workload.uid.clone()).or_default().remove(pod.uid());
        (tracked.plan.role, tracked.plan.action) = (Role::Stay(Stay::Returned), Action::Leave);
        self.events.push(outcome.event(pod));
    }

    fn refused(&mut self, inputs: Inputs<'_>, pod: &Pod, sent: Sent, refusal: Refusal) {
        if refusal.by == Refuser::Pdb {
            self.await_pdb_status(inputs, pod);
        }
        let Some(tracked) = self.pods.get_mut(pod.uid()) else { return };
        let previous = tracked.refused.take();
        let alike = previous.as_ref().filter(|previous| previous.refusal.by == refusal.by);
        let in_a_row = alike.map_or(0, |previous| previous.in_a_row) + 1;
        let backoff = FIRST_RETRY.saturating_mul(1 << (in_a_row - 1).min(8)).min(LONGEST_RETRY);
        let delay = match refusal.by {
            Refuser::Pdb | Refuser::Overlap if !eviction::binding_pdbs(inputs, pod).is_empty() => SLOW_RETRY,
            // A stale status asks for 10 s, and usually catches up far sooner.
            Refuser::Pdb => backoff,
            _ => refusal.retry_after.unwrap_or_default().max(backoff),
        };
        let is_news = previous.as_ref().is_none_or(|previous| previous.refusal.message != refusal.message);
        if is_news && !matches!(refusal.by, Refuser::Conflict | Refuser::Outdated) {
            self.events.push(Event::on_pod(
                EventKind::Refused,
                pod,
                format!("refused, will retry: {}", refusal.message),
            ));
        }
        let is_eviction = matches!(sent.request, Request::Evict(_));
        if refusal.webhook().is_some() {
            tracked.webhook_answer.get_or_insert_with(|| refusal.message.clone());
        }
        let may_be_marked = matches!(sent.request, Request::LeaveServices(_)) && refusal.by.is_unclear();
        let has_wasted_mark =
            is_eviction && pod.is_out_of_services() && matches!(refusal.by, Refuser::Admission | Refuser::Pdb);
        let was_in_doubt = previous.is_some_and(|previous| previous.may_have_passed);
        // No refusal says anything of an earlier eviction that went unanswered. A fresh look does.
        let may_have_passed = was_in_doubt || (is_eviction && refusal.by.is_unclear());
        if refusal.by == Refuser::Outdated || (was_in_doubt && !refusal.by.is_unclear()) {
            tracked.wait = Some((Wait::NewPlan, inputs.now));
        }
        let was_due =
            self.options.deadline.is_some_and(|deadline| is_eviction && deadline.eviction(inputs, pod).is_some());
        let (retry_at, versions) = (after(inputs.now, delay), sent.versions);
        tracked.refused = Some(Refused { refusal, in_a_row, retry_at, versions, may_have_passed, was_due });
        if tracked.is_failing() {
            tracked.refused.iter_mut().for_each(|refused| refused.may_have_passed = false);
        }
        if may_be_marked && !matches!(tracked.phase, Phase::OutOfServices { .. }) {
            tracked.phase = Phase::OutOfServices { until: after(inputs.now, inputs.settings.traffic_delay) };
        }
        if tracked.phase == Phase::InPlace {
            tracked.reset(inputs);
        }
        if has_wasted_mark {
            self.wasted_mark(inputs, pod, "its eviction passes the dry run, and is then refused");
        }
    }
}
