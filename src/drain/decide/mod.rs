//! What each pod does next.

mod order;
mod pace;
mod pdb;
mod surging;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::intake::objection;
use super::tally::Tally;
use super::tracked::{Retry, Tracked, Wait};
use super::{Command, Drain, Outcome, Request, answer};
use crate::event::{Event, EventKind};
use crate::plan::{Code, Finding, Inputs, Rank, Role, pdbs, rules};
use crate::snapshot::{Key, Pdb, Pod, Str, WorkloadId};
use crate::text::elapsed;

/// Each request is a connection of its own, and one that had to queue would act on an old decision.
const MOST_IN_FLIGHT: usize = 12;
/// A finished pod that a finalizer holds for longer than this is not worth the wait.
const FINISHED_PATIENCE: Duration = Duration::from_secs(3);

enum Next {
    Send(Request),
    Wait(Wait),
    End(Outcome),
    GiveUp(Outcome),
}

/// One pass over the pods, in order. Each decision is booked before the next is made.
struct Pass<'a> {
    drain: &'a Drain,
    inputs: Inputs<'a>,
    by_workload: HashMap<&'a WorkloadId, Vec<&'a Tracked>>,
    tallies: HashMap<&'a WorkloadId, Tally>,
    /// Two evictions at once collide on a PDB's status, and the server then backs off for long.
    busy_pdbs: HashSet<Key>,
    /// Budgets that are too loose for now, because a Deployment that they count owns no pod.
    loose_pdbs: HashSet<Key>,
    first_in_pdb: HashMap<Key, Rank>,
    /// The pods that have a second copy, or are about to.
    doubled: Vec<&'a Pod>,
    open_stage: i32,
    free_slots: usize,
    findings: Vec<Finding>,
}

impl Drain {
    pub(super) fn decide(&mut self, inputs: Inputs<'_>) -> Vec<Command> {
        let (decisions, findings) = Pass::new(self, inputs).run();
        findings.into_iter().for_each(|finding| finding.put_in(&mut self.findings));
        let mut commands = Vec::new();
        for (uid, next) in decisions {
            let Some(tracked) = self.pods.get_mut(&uid) else { continue };
            let request = match next {
                Next::Send(request) => request,
                Next::GiveUp(outcome) => {
                    tracked.after_undo = Some(outcome);
                    Request::Undo
                }
                Next::End(outcome) => {
                    self.end(inputs, &uid, outcome);
                    continue;
                }
                Next::Wait(wait) => {
                    if let (Wait::Blocked(reason), false) = (&wait, tracked.is_stuck()) {
                        self.events.push(Event::on_pod(EventKind::Blocked, &tracked.entry.pod, reason));
                    }
                    let since =
                        tracked.wait.take().filter(|(old, _)| *old == wait).map_or(inputs.now, |(_, since)| since);
                    tracked.wait = Some((wait, since));
                    continue;
                }
            };
            tracked.wait = tracked.wait.take().filter(|(wait, _)| !matches!(wait, Wait::Blocked(_)));
            tracked.is_surged |= matches!(request, Request::Release(..));
            tracked.in_flight = Some((request.clone(), answer::resource_versions(inputs, &tracked.entry.pod)));
            commands.push(Command::Pod(tracked.entry.pod.clone(), request));
        }
        commands
    }
}

impl<'a> Pass<'a> {
    fn new(drain: &'a Drain, inputs: Inputs<'a>) -> Self {
        let open = || drain.pods.values().filter(|pod| pod.outcome.is_none());
        let pdbs_of = |pod: &Tracked| pdbs::pacing(inputs, &pod.entry.pod).into_iter().map(|pdb| pdb.metadata.key());
        let holds_its_stage = |tracked: &&Tracked| {
            // The kubelet unmounts a pod's volumes after its containers have stopped, and only then removes it.
            let pod = &tracked.entry.pod;
            let is_unmounting = pod.is_terminating() && pod.metadata.finalizers.is_empty();
            (!pod.has_stopped() || is_unmounting) && !tracked.is_out_of_our_hands()
        };
        let owns_no_pod = |pod: &&Tracked| {
            pod.is_out_or_going_out()
                && inputs.snapshot.members(&pod.entry.workload).iter().all(|own| own.uid() == pod.entry.pod.uid())
        };
        Self {
            drain,
            inputs,
            by_workload: drain.pods.values().into_group_map_by(|pod| &pod.entry.workload),
            tallies: HashMap::new(),
            busy_pdbs: open().filter(|pod| pod.is_evicting()).flat_map(pdbs_of).collect(),
            loose_pdbs: open().filter(owns_no_pod).flat_map(pdbs_of).collect(),
            first_in_pdb: HashMap::new(),
            doubled: open().filter(|pod| pod.is_out_or_going_out()).map(|pod| &*pod.entry.pod).collect(),
            open_stage: open().filter(holds_its_stage).map(|pod| pod.entry.rank.stage).min().unwrap_or(i32::MAX),
            free_slots: MOST_IN_FLIGHT
                .saturating_sub(open().filter(|pod| pod.in_flight.is_some() && !pod.is_leaving()).count()),
            findings: Vec::new(),
        }
    }

    fn run(mut self) -> (Vec<(Str, Next)>, Vec<Finding>) {
        let open = self.drain.pods.values().filter(|pod| pod.outcome.is_none());
        let turn = |pod: &&'a Tracked| (!pod.entry.pod.is_released(), pod.entry.rank, &pod.entry.pod.metadata.name);
        let mut decisions = Vec::new();
        for pod in open.sorted_by_key(turn) {
            let next = (pod.in_flight.is_none() || pod.is_leaving()).then(|| self.next(pod));
            self.book(pod, next.as_ref());
            decisions.extend(next.map(|next| (pod.entry.pod.uid().clone(), next)));
        }
        (decisions, self.findings)
    }

    fn tally(&mut self, pod: &'a Tracked) -> &mut Tally {
        let id = &pod.entry.workload;
        let own = self.by_workload.get(id).map_or(&[][..], Vec::as_slice);
        self.tallies.entry(id).or_insert_with(|| Tally::of(self.drain, self.inputs, id, own))
    }

    fn pdbs(&self, pod: &Tracked) -> Vec<&'a Arc<Pdb>> {
        pdbs::pacing(self.inputs, &pod.entry.pod)
    }

    fn book(&mut self, pod: &'a Tracked, next: Option<&Next>) {
        let is_serving = self.inputs.is_serving(&pod.entry.pod);
        if let Some(Next::Send(request)) = next {
            self.free_slots = self.free_slots.saturating_sub(1);
            match request {
                Request::Evict { .. } => {
                    self.busy_pdbs.extend(self.pdbs(pod).iter().map(|pdb| pdb.metadata.key()));
                    if is_serving && !pod.is_uncertain {
                        self.tally(pod).take_one();
                    }
                }
                Request::Probe | Request::Release(..) => {
                    self.tally(pod).surging += 1;
                    self.doubled.push(&pod.entry.pod);
                }
                Request::SaveManifest | Request::Undo => {}
            }
        }
        if is_serving && pod.entry.moves() && !pod.is_leaving() && !pod.is_out_of_our_hands() {
            self.tally(pod).next_in_line.get_or_insert(pod.entry.rank);
            for pdb in self.pdbs(pod) {
                self.first_in_pdb.entry(pdb.metadata.key()).or_insert(pod.entry.rank);
            }
        }
    }

    fn next(&mut self, pod: &'a Tracked) -> Next {
        let next = match pod.entry.role {
            Role::Stay(reason) => return Next::End(Outcome::Left(reason.to_string())),
            Role::Unconfirmed => return Next::End(Outcome::Unconfirmed("it is not waited for".into())),
            _ if pod.is_leaving() => return self.await_stop(pod),
            Role::AwaitCompletion => return Next::Wait(Wait::Completion),
            Role::Move if self.inputs.is_out_of_reach(&pod.entry.pod) => match self.objection(pod) {
                Some(blocked) => return blocked,
                None => self.towards_eviction(pod),
            },
            Role::Move | Role::Remove | Role::AwaitStop => self.towards_eviction(pod),
        };
        match next {
            Next::Send(_) if self.free_slots == 0 || !self.drain.is_recorded() => Next::Wait(Wait::Turn),
            Next::Send(Request::Undo) => next,
            Next::Send(_) => self.objection(pod).unwrap_or(next),
            other => other,
        }
    }

    /// The plan's own rules, once more, on the pod as it is now.
    fn objection(&mut self, pod: &Tracked) -> Option<Next> {
        let policy = &self.inputs.settings.policy;
        let unreachable = self.unreachable(pod).filter(|_| pod.entry.moves());
        for mut finding in rules::about_pod(self.inputs, &pod.entry, &self.drain.names).into_iter().chain(unreachable) {
            policy.judge(&mut finding);
            // Leaving it now would skip the check of its PDB, so a new finding only ever stops it.
            if finding.is_open() {
                let next = Next::Wait(Wait::Blocked(objection(&finding)));
                self.findings.push(finding);
                return Some(next);
            }
        }
        None
    }

    fn unreachable(&self, pod: &Tracked) -> Option<Finding> {
        rules::unreachable::check(self.inputs, self.inputs.snapshot.nodes.named(pod.entry.pod.node())?)
    }

    fn await_stop(&mut self, pod: &Tracked) -> Next {
        let inputs = self.inputs;
        let is_lingering = pod.accepted.is_some_and(|at| elapsed(at, inputs.now) > FINISHED_PATIENCE);
        if pod.planned.role == Role::Remove && is_lingering {
            return Next::End(Outcome::Unconfirmed("it has finished, and a finalizer holds the object".into()));
        }
        let stuck = || {
            rules::about_pod(inputs, &pod.entry, &self.drain.names)
                .into_iter()
                .find(|f| f.code == Code::StuckTerminating)
        };
        let Some(mut finding) = self.unreachable(pod).or_else(stuck) else { return Next::Wait(Wait::Stopping) };
        inputs.settings.policy.judge(&mut finding);
        let needs_no_kubelet = finding.code == Code::NodeUnreachable && pod.entry.pod.is_finished();
        let next = match finding.is_open() && !needs_no_kubelet {
            true => Next::Wait(Wait::Blocked(objection(&finding))),
            false => Next::End(Outcome::Unconfirmed(objection(&finding))),
        };
        self.findings.push(finding);
        next
    }

    fn towards_eviction(&mut self, pod: &'a Tracked) -> Next {
        let (inputs, entry) = (self.inputs, &pod.entry);
        if let Some(veto) = pod.veto.clone().filter(|_| entry.moves()) {
            return Next::Wait(Wait::Blocked(veto));
        }
        if inputs.now < self.drain.patience.not_before {
            return Next::Wait(Wait::LoadBalancers);
        }
        if entry.pod.is_released() {
            return self.finish_surge(pod);
        }
        if entry.moves() && entry.rank.stage > self.open_stage && !self.is_in_the_way(pod) {
            return Next::Wait(Wait::EarlierStage);
        }
        if pod.has_lost_its_room(inputs.snapshot) {
            return Next::Wait(Wait::Turn);
        }
        if self.would_be_down_for_nothing(pod) {
            return Next::Wait(Wait::Blocked("it can run nowhere else, and another pod holds up the command".into()));
        }
        if let Some(wait) = self.wait_for_company(pod) {
            return Next::Wait(wait);
        }
        if let Some(next) = inputs.is_serving(&entry.pod).then(|| self.keep_workload_up(pod)).flatten() {
            return next;
        }
        if entry.moves() && pod.manifest.is_none() && rules::is_unmanaged(inputs.snapshot, entry) {
            return self.unless_refused(pod, Request::SaveManifest);
        }
        self.evict(pod, Vec::new())
    }

    fn unless_refused(&self, pod: &Tracked, request: Request) -> Next {
        let is_due = |(refusal, retry): &(answer::Refusal, Retry)| {
            self.inputs.now >= retry.at
                || (refusal.by.follows_state() && retry.seen != answer::resource_versions(self.inputs, &pod.entry.pod))
        };
        if pod.refusal.as_ref().is_none_or(is_due) { Next::Send(request) } else { Next::Wait(Wait::Refused) }
    }
}
