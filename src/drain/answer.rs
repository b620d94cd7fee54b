//! What the server said to a request, and when to ask again.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use super::tracked::Retry;
use super::{Command, Drain, Outcome, Request};
use crate::event::{Event, EventKind};
use crate::plan::{Inputs, pdbs};
use crate::snapshot::{Pod, Str};
use crate::stored::PodRecord;

/// A watched PDB tells when it opens, so this is only a safety net.
const SLOW_RETRY: Duration = Duration::from_secs(20);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// A restarting server denies everything for a moment, so one denial is not final.
const MOST_DENIALS: u32 = 6;

#[derive(Clone, Debug)]
pub enum Answer {
    Done,
    Saved(PathBuf),
    Refused(Refusal),
    /// Asking again would not help.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub by: Refuser,
    pub message: String,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refuser {
    Pdb,
    /// Several PDBs select the pod, which no room in them can mend.
    Overlap,
    /// A webhook or an admission policy. It may be an operator that is taking over.
    Admission,
    Authorizer,
    /// The object has changed since we saw it.
    Conflict,
    /// The server has no time for us now, or wants new credentials.
    Throttle,
    /// The server failed, perhaps after the request had taken effect.
    Fault,
    /// No answer came, so the request may have taken effect.
    Silence,
}

impl Refuser {
    pub(super) fn is_lasting(self) -> bool {
        matches!(self, Self::Admission | Self::Overlap)
    }

    /// Whether a change to the pod or its PDBs is a reason to ask again at once.
    pub(super) fn follows_state(self) -> bool {
        matches!(self, Self::Pdb | Self::Overlap | Self::Conflict)
    }
}

pub(super) fn resource_versions(inputs: Inputs<'_>, pod: &Pod) -> Vec<u64> {
    let pdbs = pdbs::pacing(inputs, pod).into_iter().map(|pdb| pdb.metadata.version());
    pdbs.chain([pod.metadata.version()]).collect()
}

fn after(now: Timestamp, delay: Duration) -> Timestamp {
    now.checked_add(delay).unwrap_or(Timestamp::MAX)
}

impl Drain {
    pub fn answer(&mut self, inputs: Inputs<'_>, command: Command, answer: Answer) {
        match command {
            Command::Record(node, record) => self.answer_record(inputs.now, &node, record, answer),
            Command::Pod(pod, request) => self.answer_pod(inputs, &pod, &request, answer),
            Command::Requeue(node, id, pod) => self.answer_requeue(inputs.now, &node, id, &pod, &answer),
        }
    }

    fn answer_record(&mut self, now: Timestamp, name: &Str, record: PodRecord, answer: Answer) {
        let Some(node) = self.nodes.get_mut(name) else { return };
        node.is_writing = false;
        node.refusal = match answer {
            Answer::Refused(Refusal { message, .. }) | Answer::Failed(message) => {
                Some((message, after(now, Duration::from_secs(2))))
            }
            Answer::Done | Answer::Saved(_) => {
                node.written = record;
                None
            }
        };
    }

    fn answer_pod(&mut self, inputs: Inputs<'_>, pod: &Pod, request: &Request, answer: Answer) {
        let Some(tracked) = self.pods.get_mut(pod.uid()) else { return };
        let seen = tracked.in_flight.take().map(|(_, seen)| seen).unwrap_or_default();
        let answer = match answer {
            // A PDB is what the surge is there to open.
            Answer::Refused(refusal) if refusal.by == Refuser::Pdb && matches!(request, Request::Probe) => Answer::Done,
            Answer::Refused(refusal) if refusal.by == Refuser::Authorizer && tracked.attempts >= MOST_DENIALS => {
                Answer::Failed(refusal.message)
            }
            other => other,
        };
        let event = match (answer, request) {
            (Answer::Refused(refusal), _) => return self.refused(inputs, pod, request, refusal, seen),
            (Answer::Failed(_), _) if tracked.outcome.is_some() => return,
            (Answer::Failed(cause), _) => return self.end(inputs, pod.uid(), Outcome::Failed(cause)),
            (Answer::Saved(path), _) => {
                let message = format!("manifest saved to {}", path.display());
                tracked.manifest = Some(path);
                Some((EventKind::ManifestSaved, message))
            }
            (Answer::Done, Request::SaveManifest) => None,
            (Answer::Done, Request::Probe) => {
                tracked.is_probed = true;
                None
            }
            (Answer::Done, Request::Release(..)) => {
                Some((EventKind::Released, "released; it serves until its replacement is ready".into()))
            }
            (Answer::Done, Request::Evict { .. }) => {
                tracked.accepted = Some(inputs.now);
                Some((EventKind::Evicted, if inputs.settings.disable_eviction { "deleted" } else { "evicted" }.into()))
            }
            (Answer::Done, Request::Undo) => {
                tracked.is_surged = false;
                Some((EventKind::Readopted, "handed back to its ReplicaSet".into()))
            }
        };
        (tracked.refusal, tracked.attempts, tracked.is_uncertain) = (None, 0, false);
        let ending = tracked.after_undo.take_if(|_| matches!(request, Request::Undo));
        let workload = tracked.entry.workload.uid.clone();
        self.events.extend(event.map(|(kind, message)| Event::on_pod(kind, pod, message)));
        self.last_progress = inputs.now;
        if matches!(request, Request::Evict { .. }) {
            self.charge_pdbs(inputs, pod, &seen);
        }
        if matches!(request, Request::Evict { .. } | Request::Release(..)) {
            self.hush_pdbs(inputs, pod);
        }
        if let Some(outcome) = ending {
            // It stands for its own replacement from now on, so that no later run tries again.
            if let (Outcome::Left(_), Some(node)) = (&outcome, self.nodes.get_mut(pod.node())) {
                node.wanted.returning.entry(workload).or_default().remove(pod.uid());
            }
            self.end(inputs, pod.uid(), outcome);
        }
    }

    fn charge_pdbs(&mut self, inputs: Inputs<'_>, pod: &Pod, seen: &[u64]) {
        for (pdb, &revision) in pdbs::pacing(inputs, pod).into_iter().zip(seen) {
            let state = self.pdbs.entry(pdb.metadata.key()).or_default();
            let (known, spent) = state.spent_at_revision;
            let cost = i32::from(pod.is_ready());
            state.spent_at_revision = (revision, if known == revision { spent + cost } else { cost });
        }
    }

    /// The watch will tell when these open, so there is no need to ask.
    fn hush_pdbs(&mut self, inputs: Inputs<'_>, pod: &Pod) {
        for pdb in pdbs::pacing(inputs, pod) {
            self.pdbs.entry(pdb.metadata.key()).or_default().quiet_until = after(inputs.now, SLOW_RETRY);
        }
    }

    fn refused(&mut self, inputs: Inputs<'_>, pod: &Pod, request: &Request, refusal: Refusal, seen: Vec<u64>) {
        if refusal.by == Refuser::Pdb {
            self.hush_pdbs(inputs, pod);
        }
        let pdbs = pdbs::pacing(inputs, pod);
        let Some(tracked) = self.pods.get_mut(pod.uid()) else { return };
        let backoff = FIRST_RETRY.saturating_mul(1 << tracked.attempts.min(8)).min(LONGEST_RETRY);
        let delay = match refusal.by {
            Refuser::Pdb | Refuser::Overlap if !pdbs.is_empty() => SLOW_RETRY,
            // A stale status asks for 10 s, and usually catches up far sooner.
            Refuser::Pdb => backoff,
            _ => refusal.retry_after.unwrap_or_default().max(backoff),
        };
        let previous = tracked.refusal.take().map(|(previous, _)| previous);
        let is_news = previous.as_ref().is_none_or(|previous| previous.message != refusal.message);
        if is_news && refusal.by != Refuser::Conflict && tracked.outcome.is_none() {
            self.events.push(Event::on_pod(
                EventKind::Refused,
                pod,
                format!("refused, will retry: {}", refusal.message),
            ));
        }
        tracked.attempts =
            if previous.is_none_or(|previous| previous.by == refusal.by) { tracked.attempts + 1 } else { 1 };
        // A denial says nothing of an earlier eviction that went unanswered.
        let is_denial = matches!(refusal.by, Refuser::Authorizer | Refuser::Throttle);
        let may_have_passed =
            matches!(refusal.by, Refuser::Silence | Refuser::Fault) || (tracked.is_uncertain && is_denial);
        tracked.refusal = Some((refusal, Retry { at: after(inputs.now, delay), seen }));
        if matches!(request, Request::Evict { .. }) {
            tracked.is_uncertain = may_have_passed && !tracked.is_failing();
        }
    }
}
