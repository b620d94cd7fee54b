//! One pass over the pods: the ledger says what may go, and this says how and whether to ask for it now.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::tracked::{Phase, Sent, Tracked, Wait};
use super::{Command, Consistency, Drain, Outcome, Request, eviction, surge};
use crate::event::{Event, EventKind};
use crate::plan::ledger::{self, Ledger, Move, Next, Progress, Reason};
use crate::plan::{self, Action, Census, Code, Inputs, Role, Stay, rules};
use crate::snapshot::{Key, Pod, Str, WorkloadId};
use crate::text::elapsed;

/// Each request is a connection of its own, and one that had to queue would act on an old decision.
const MOST_IN_FLIGHT: usize = 12;
/// A finished pod that a finalizer holds for longer than this is not worth the wait.
const FINISHED_PATIENCE: Duration = Duration::from_secs(3);
/// A quota is credited a moment after a pod has gone, and the ReplicaSet then tries again.
const FAILURE_PATIENCE: Duration = Duration::from_secs(2);
/// A new plan that did not help is not made again at once.
const REPLAN_PAUSE: Duration = Duration::from_secs(3);

pub(super) enum Decision {
    Send(Request),
    Wait(Wait),
    /// It stays, and nothing speaks against switching it off.
    Stay,
    /// It is as it was before it was set going.
    Reset,
    End(Outcome),
    GiveUp(Outcome),
}

pub(super) struct Pass<'a> {
    pub drain: &'a Drain,
    pub inputs: Inputs<'a>,
    consistency: Consistency,
    /// Two evictions at once collide on a PDB's status, and the server then backs off for long.
    pub busy_pdbs: HashSet<Key>,
    free_slots: usize,
    /// The workloads with a request under way.
    asking: HashSet<&'a WorkloadId>,
}

impl Drain {
    pub(super) fn decide(&mut self, census: &Census<'_>, consistency: Consistency) -> Vec<Command> {
        let inputs = census.inputs;
        // Once a pod that was excused has recovered, it counts like any other.
        for (id, baseline) in self.baselines.iter_mut().filter(|(_, baseline)| baseline.is_excused) {
            let members = inputs.snapshot.members(id).into_iter();
            let is_going = |uid| self.pods.get(uid).is_some_and(|pod| pod.began.is_some());
            baseline.had =
                baseline.had.max(members.filter(|pod| pod.is_ready() && !is_going(pod.uid())).count() as u32);
        }
        let decisions = Pass::new(self, inputs, consistency).run(census);
        decisions.into_iter().filter_map(|(uid, decision)| self.carry_out(inputs, &uid, decision)).collect()
    }

    fn carry_out(&mut self, inputs: Inputs<'_>, uid: &Str, decision: Decision) -> Option<Command> {
        let tracked = self.pods.get_mut(uid)?;
        let request = match decision {
            Decision::Send(request) => request,
            Decision::GiveUp(outcome) => {
                tracked.phase = Phase::HandingBack(outcome);
                Request::HandBack
            }
            Decision::End(outcome) => {
                self.end(inputs, uid, outcome);
                return None;
            }
            Decision::Stay => {
                tracked.wait = None;
                return None;
            }
            Decision::Reset => {
                tracked.reset_as_seen(inputs);
                return None;
            }
            Decision::Wait(wait) => {
                if let (Wait::Blocked(reason), false) = (&wait, tracked.is_blocked()) {
                    self.events.push(Event::on_pod(EventKind::Blocked, tracked.pod(), reason));
                }
                let since = tracked.wait.take().filter(|(old, _)| *old == wait).map_or(inputs.now, |(_, since)| since);
                tracked.wait = Some((wait, since));
                return None;
            }
        };
        if matches!(request, Request::Release(..) | Request::LeaveServices(_) | Request::Evict(_))
            && tracked.began.is_none()
        {
            tracked.began = Some(inputs.now);
            self.known_pods
                .extend(inputs.snapshot.pods_of(&tracked.plan.workload).into_iter().map(|pod| pod.uid().clone()));
            if tracked.plan.moves() && !tracked.pod().is_released() {
                tracked.plan.action =
                    if matches!(request, Request::Release(..)) { Action::Surge } else { Action::Evict };
            }
        }
        tracked.wait.take_if(|(wait, _)| !matches!(wait, Wait::Refused | Wait::Operator(_)));
        tracked.sent = Some(Sent { request: request.clone(), versions: eviction::versions(inputs, tracked.pod()) });
        Some(Command::Pod(tracked.pod().clone(), request))
    }
}

impl Tracked {
    /// The pod has just been read, so an eviction that it does not show has not happened.
    pub(super) fn reset_as_seen(&mut self, inputs: Inputs<'_>) {
        if !self.pod().is_terminating() {
            self.refused.iter_mut().for_each(|refused| refused.may_have_passed = false);
        }
        self.reset(inputs);
    }

    /// After a request was refused or undone.
    pub(super) fn reset(&mut self, inputs: Inputs<'_>) {
        if matches!(self.phase, Phase::OutOfServices { .. }) && !self.pod().is_out_of_services() {
            self.phase = Phase::InPlace;
        }
        self.follow_phase(inputs);
        if self.is_untouched() {
            (self.began, self.successor) = (None, None);
        }
    }
}

impl<'a> Pass<'a> {
    fn new(drain: &'a Drain, inputs: Inputs<'a>, consistency: Consistency) -> Self {
        let asking =
            || drain.pods.values().filter(|pod| pod.is_open() && pod.sent.is_some() && !pod.pod().is_terminating());
        let evicting = asking().filter(|pod| pod.may_be_evicted());
        Self {
            drain,
            inputs,
            consistency,
            busy_pdbs: evicting.flat_map(|pod| eviction::charged_pdbs(inputs, pod.pod())).collect(),
            asking: asking().map(|pod| &pod.plan.workload).collect(),
            free_slots: MOST_IN_FLIGHT.saturating_sub(asking().count()),
        }
    }

    fn run(mut self, census: &Census<'a>) -> Vec<(Str, Decision)> {
        let drain = self.drain;
        let pods: Vec<_> = drain.pods.values().collect();
        let entries = pods.iter().map(|pod| (&pod.plan, self.progress(pod)));
        let mut ledger = Ledger::open(census, &drain.baselines, entries, !self.inputs.settings.disable_eviction);
        let mut decisions = Vec::new();
        for index in ledger.queue() {
            let pod = pods[index];
            let is_ours = pod.is_open() && (pod.sent.is_none() || pod.pod().is_terminating());
            let decision = is_ours.then(|| self.decide(pod, ledger.next(index)));
            let began = match &decision {
                Some(Decision::Send(Request::Release(..))) => Some(Move::Surge),
                Some(Decision::Send(Request::LeaveServices(Some(_)))) => Some(Move::LeaveServices),
                Some(Decision::Send(Request::Evict(_))) => Some(Move::Evict),
                Some(Decision::Stay) => Some(Move::SwitchOff),
                _ => None,
            };
            if began == Some(Move::Evict) {
                self.busy_pdbs.extend(eviction::charged_pdbs(self.inputs, pod.pod()));
            }
            if matches!(decision, Some(Decision::Send(_))) {
                self.free_slots = self.free_slots.saturating_sub(1);
                self.asking.insert(&pod.plan.workload);
            }
            ledger.apply(began.map_or(ledger::Event::Stayed(index), |step| ledger::Event::Began(index, step)));
            decisions.extend(decision.map(|decision| (pod, decision)));
        }
        self.check_fit(&mut decisions);
        decisions.into_iter().map(|(pod, decision)| (pod.pod().uid().clone(), decision)).collect()
    }

    /// Our own unanswered requests count as done.
    fn progress(&self, pod: &Tracked) -> Progress {
        use ledger::Phase::*;
        let phase = match (&pod.phase, pod.sent.as_ref().map(|sent| &sent.request)) {
            (Phase::Ended(Outcome::Failed(_)), _) => Progress::of(pod.pod()).phase,
            (Phase::Ended(_), _) if pod.plan.role.stays() && self.inputs.snapshot.pods.current(pod.pod()).is_some() => {
                InPlace
            }
            (Phase::Ended(_), _) => Gone,
            (Phase::Stopping { .. }, _) | (_, Some(Request::Evict(_))) => Stopping,
            (Phase::OutOfServices { .. }, _) | (_, Some(Request::LeaveServices(_))) => OutOfServices,
            _ if pod.may_be_evicted() => OutOfServices,
            (Phase::Released, _) if self.replacements(pod).is_ok() => Replaced,
            (Phase::Released | Phase::HandingBack(_), _) | (_, Some(Request::Release(..))) => Released,
            (Phase::InPlace, _) => InPlace,
        };
        Progress { phase, hold: pod.hold(), is_placed: pod.is_placed(self.inputs.snapshot) }
    }

    pub(super) fn replacements(&self, pod: &Tracked) -> Result<Vec<Arc<Pod>>, surge::NotYet> {
        let is_leaving = |uid: &Str| self.drain.pods.get(uid).is_some_and(|member| member.began.is_some());
        surge::replacements(self.inputs, &pod.plan, &self.drain.names, |member| is_leaving(member.uid()))
    }

    fn decide(&self, pod: &Tracked, next: Next) -> Decision {
        let decision = match (&pod.phase, next) {
            (Phase::Stopping { evicted }, _) => return self.await_stop(pod, *evicted),
            (Phase::HandingBack(_), _) => self.unless_refused(pod, Request::HandBack),
            (_, next) if self.is_due(pod) => self.when_due(pod, &next),
            (Phase::OutOfServices { until }, next) => self.while_out_of_services(pod, *until, &next),
            (_, next) => self.obstacle(pod).unwrap_or_else(|| self.follow_ledger(pod, next)),
        };
        let is_recorded = self.drain.nodes.get(pod.pod().node()).is_none_or(|node| node.is_recorded());
        match decision {
            Decision::Send(Request::ReturnToServices | Request::LeaveServices(None)) => decision,
            Decision::Send(_) if self.free_slots > 0 && self.is_due(pod) => decision,
            Decision::Send(_) if self.free_slots == 0 || !is_recorded => Decision::Wait(Wait::Ledger(Reason::Turn)),
            Decision::Send(Request::HandBack) => decision,
            Decision::Send(_) if self.has_news(pod) => self.turn_back(pod, Wait::NewPlan),
            other => other,
        }
    }

    /// Whether a new plan would say more of the pod than the last one did.
    fn has_news(&self, pod: &Tracked) -> bool {
        let findings = rules::about_pod_in_place(self.inputs, &pod.plan, &self.drain.names);
        findings.iter().any(|finding| !pod.plan.reported.contains(&(finding.code, finding.severity)))
            || (pod.has_changed_owner(self.inputs) && !pod.may_be_evicted())
    }

    /// A pod that has to wait does so in service.
    pub(super) fn turn_back(&self, pod: &Tracked, wait: Wait) -> Decision {
        match pod.pod().is_out_of_services() {
            true => Decision::Send(Request::ReturnToServices),
            false => Decision::Wait(wait),
        }
    }

    /// Asks for a new plan, unless the last one was only just made.
    pub(super) fn doubt(&self, pod: &Tracked, meanwhile: Wait) -> Decision {
        let is_recent = pod.replanned.is_some_and(|at| elapsed(at, self.inputs.now) < REPLAN_PAUSE);
        self.turn_back(pod, if is_recent { meanwhile } else { Wait::NewPlan })
    }

    /// What holds a pod whatever the ledger says.
    pub(super) fn obstacle(&self, pod: &Tracked) -> Option<Decision> {
        let node = pod.pod().node();
        let holds_up_the_node =
            |other: &Tracked| other.pod().node() == node && other.hold() == Some(ledger::Hold::Blocked);
        let is_down_for_nothing = || {
            // It was accepted that it waits for the node, but a node that cannot be drained will not be back soon.
            let is_other = |other: &&Tracked| other.plan.objection.is_some() || !other.is_open();
            self.inputs.settings.node_returns
                && pod.plan.is_lost()
                && !pod.plan.is_unmanaged
                && self.drain.pods.values().filter(is_other).any(holds_up_the_node)
        };
        Some(Decision::Wait(match &pod.plan.objection {
            _ if pod.wait() == Some(&Wait::NewPlan) => Wait::NewPlan,
            Some(objection) => Wait::Blocked(objection.clone()),
            None if self.inputs.now < self.drain.nodes.get(node)?.not_before && pod.plan.role.is_work() => {
                Wait::LoadBalancers
            }
            None if is_down_for_nothing() => {
                Wait::Blocked("it can run nowhere else, and another pod holds up the command".into())
            }
            None => return None,
        }))
    }

    fn follow_ledger(&self, pod: &Tracked, next: Next) -> Decision {
        match next {
            Next::Go(Move::SwitchOff) => Decision::Stay,
            Next::Go(Move::Surge) => self.release(pod),
            Next::Go(_) if pod.lacks_manifest() => self.unless_refused(pod, Request::SaveManifest),
            Next::Go(Move::LeaveServices) if self.is_almost_due(pod) => self.evict(pod),
            Next::Go(Move::LeaveServices) => self.ask_pdbs(pod, Request::LeaveServices(Some(self.eviction(pod)))),
            Next::Go(Move::Evict) if self.must_pause(pod) => Decision::Wait(Wait::Proxies),
            Next::Go(Move::Evict) => self.evict(pod),
            // An eviction went unanswered, and would not be sent now.
            Next::Go(Move::ReturnToServices) => self.reset_if_sure(),
            Next::Wait(Reason::Replacement) => self.await_replacement(pod),
            Next::Never(Reason::Affinity(leader)) => {
                Decision::Wait(Wait::Blocked(format!("it must run beside {leader}, which cannot move")))
            }
            Next::Never(reason) if matches!(reason, Reason::Outage(_)) || pod.plan.stops_with_node() => {
                self.doubt(pod, Wait::Ledger(reason))
            }
            Next::Wait(reason) | Next::Never(reason) => Decision::Wait(self.wait_for(pod, reason)),
        }
    }

    /// Only the server can say whether a request that went unanswered took effect.
    pub(super) fn reset_if_sure(&self) -> Decision {
        if self.consistency == Consistency::Watched { Decision::Wait(Wait::NewPlan) } else { Decision::Reset }
    }

    fn release(&self, pod: &Tracked) -> Decision {
        let is_up = |member: &Pod| {
            self.inputs.health(member).is_up()
                && self
                    .drain
                    .pods
                    .get(member.uid())
                    .is_none_or(|it| it.began.is_none() || member.is_released() && it.phase == Phase::Released)
        };
        let note = plan::surge::check_workload(self.inputs, &pod.plan).and_then(|()| {
            surge::note_for(self.inputs, &pod.plan, &self.drain.names, is_up)
                .ok_or(plan::surge::Refusal::NotADeployment)
        });

        match note {
            Err(refusal) => Decision::Wait(Wait::CannotSurge(refusal)),
            // The counts in the note must include every earlier release, so those of one workload go one by one.
            Ok(_) if self.asking.contains(&pod.plan.workload) => Decision::Wait(Wait::Ledger(Reason::Turn)),
            Ok(note) => {
                self.unless_refused(pod, Request::Release(self.eviction(pod), pod.plan.workload.clone(), note.into()))
            }
        }
    }

    fn await_replacement(&self, pod: &Tracked) -> Decision {
        let waiting = Wait::Ledger(Reason::Replacement);
        let waited = pod.waited_for(&waiting, self.inputs.now);
        let has_returned = |other: &Tracked| {
            other.plan.workload == pod.plan.workload
                && other.plan.role == Role::Stay(Stay::Returned)
                && other.pod().is_live()
                && other.is_open()
        };
        // Until a replacement has proved itself, the ReplicaSet could delete the pod in its favour.
        let can_undo = || {
            surge::undo(self.inputs, std::slice::from_ref(pod.pod()))
                .iter()
                .all(|(_, undo)| !matches!(undo, surge::Undo::Unsafe(_)))
        };
        match self.replacements(pod) {
            // A replacement that has started is never undone on a node that dies regardless.
            _ if self.drain.options.deadline.is_some() => Decision::Wait(waiting),
            _ if self.drain.pods.values().any(has_returned) && can_undo() => {
                Decision::GiveUp(Outcome::Left(Stay::Returned.to_string()))
            }
            Err(surge::NotYet::Hopeless(cause)) if waited >= FAILURE_PATIENCE => {
                let way_out = surge::way_out(&pod.plan);
                Decision::GiveUp(Outcome::Failed(format!("its replacement cannot start: {cause}; {way_out}")))
            }
            _ => Decision::Wait(waiting),
        }
    }

    fn await_stop(&self, pod: &Tracked, evicted: Option<Timestamp>) -> Decision {
        let is_lingering = evicted.is_some_and(|at| elapsed(at, self.inputs.now) > FINISHED_PATIENCE);
        if pod.plan.role == Role::Remove && is_lingering {
            return Decision::End(Outcome::Unconfirmed("it has finished, and a finalizer holds the object".into()));
        }
        let findings = rules::about_pod_in_place(self.inputs, &pod.plan, &self.drain.names);
        let doubt = findings.iter().find(|it| matches!(it.code, Code::NodeUnreachable | Code::StuckTerminating));
        match (doubt, &pod.plan.objection) {
            (None, _) if pod.pod().is_finished() && self.inputs.is_out_of_reach(pod.pod()) => {
                Decision::End(Outcome::Unconfirmed("it has finished, and no kubelet is there to remove it".into()))
            }
            (None, _) => Decision::Wait(Wait::Ledger(Reason::Stopping)),
            (Some(doubt), _) if !pod.plan.reported.contains(&(doubt.code, doubt.severity)) => {
                Decision::Wait(Wait::NewPlan)
            }
            (Some(_), Some(objection)) => Decision::Wait(Wait::Blocked(objection.clone())),
            (Some(doubt), None) => Decision::End(Outcome::Unconfirmed(doubt.brief())),
        }
    }
}
