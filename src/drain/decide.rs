//! What each pod does next.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::intake::objection;
use super::tally::Tally;
use super::tracked::{Retry, Tracked, Wait};
use super::{Command, Drain, Outcome, Request, answer, surge};
use crate::event::{Event, EventKind};
use crate::placement;
use crate::plan::budgets::operators::{self, Keeper};
use crate::plan::budgets::{self, Standing};
use crate::plan::{self, Code, Finding, Inputs, Rank, Replacement, Role, Severity, Stay, SurgeMode, rules};
use crate::snapshot::{Budget, Key, Pod, Str, WorkloadId};
use crate::stored::Record;
use crate::text::elapsed;

/// Each request is a connection of its own, and one that had to queue would act on an old decision.
const MOST_IN_FLIGHT: usize = 12;
/// A finished pod that a finalizer holds for longer than this is not worth the wait.
const FINISHED_PATIENCE: Duration = Duration::from_secs(3);
/// A quota is credited a moment after a pod has gone, and the ReplicaSet then tries again.
const FAILURE_PATIENCE: Duration = Duration::from_secs(2);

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
    /// Two evictions at once collide on a budget's status, and the server then backs off for long.
    busy_budgets: HashSet<Key>,
    /// Budgets that are too loose for now, because a Deployment that they count owns no pod.
    loose_budgets: HashSet<Key>,
    first_in_budget: HashMap<Key, Rank>,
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
            tracked.in_flight = Some((request.clone(), answer::revisions(inputs, &tracked.entry.pod)));
            commands.push(Command::Pod(tracked.entry.pod.clone(), request));
        }
        commands
    }
}

impl<'a> Pass<'a> {
    fn new(drain: &'a Drain, inputs: Inputs<'a>) -> Self {
        let open = || drain.pods.values().filter(|pod| pod.outcome.is_none());
        let budgets_of =
            |pod: &Tracked| budgets::pacing(inputs, &pod.entry.pod).into_iter().map(|budget| budget.metadata.key());
        let holds_its_stage = |pod: &&Tracked| !pod.entry.pod.has_stopped() && !pod.is_out_of_our_hands();
        let owns_no_pod = |pod: &&Tracked| {
            pod.is_out_or_going_out()
                && inputs.snapshot.members(&pod.entry.workload).iter().all(|own| own.uid() == pod.entry.pod.uid())
        };
        Self {
            drain,
            inputs,
            by_workload: drain.pods.values().into_group_map_by(|pod| &pod.entry.workload),
            tallies: HashMap::new(),
            busy_budgets: open().filter(|pod| pod.is_evicting()).flat_map(budgets_of).collect(),
            loose_budgets: open().filter(owns_no_pod).flat_map(budgets_of).collect(),
            first_in_budget: HashMap::new(),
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

    fn budgets(&self, pod: &Tracked) -> Vec<&'a Arc<Budget>> {
        budgets::pacing(self.inputs, &pod.entry.pod)
    }

    fn book(&mut self, pod: &'a Tracked, next: Option<&Next>) {
        let is_serving = self.inputs.is_serving(&pod.entry.pod);
        if let Some(Next::Send(request)) = next {
            self.free_slots = self.free_slots.saturating_sub(1);
            match request {
                Request::Evict { .. } => {
                    self.busy_budgets.extend(self.budgets(pod).iter().map(|budget| budget.metadata.key()));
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
            for budget in self.budgets(pod) {
                self.first_in_budget.entry(budget.metadata.key()).or_insert(pod.entry.rank);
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
            // Leaving it now would skip the check of its budget, so a new finding only ever stops it.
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
        if let Some(next) = inputs.is_serving(&entry.pod).then(|| self.keep_workload_up(pod)).flatten() {
            return next;
        }
        if entry.moves() && pod.manifest.is_none() && rules::is_unmanaged(inputs.snapshot, entry) {
            return self.unless_refused(pod, Request::SaveManifest);
        }
        self.evict(pod, Vec::new())
    }

    /// A sick pod can use up the pace or the budget of an earlier stage's pod, which would then wait for ever.
    fn is_in_the_way(&self, pod: &Tracked) -> bool {
        let budgets = self.inputs.snapshot.budgets.selecting(&pod.entry.pod);
        let is_held_up = |other: &Tracked| {
            let shares = other.entry.workload == pod.entry.workload
                || budgets.iter().any(|budget| budget.selects(&other.entry.pod));
            shares && other.outcome.is_none() && other.entry.rank.stage < pod.entry.rank.stage
        };
        !self.inputs.is_serving(&pod.entry.pod) && self.drain.pods.values().any(is_held_up)
    }

    /// What a serving pod must do first, if anything.
    fn keep_workload_up(&mut self, pod: &'a Tracked) -> Option<Next> {
        let (inputs, entry) = (self.inputs, &pod.entry);
        let budgets = self.budgets(pod);
        let is_behind = |first: Option<&Rank>| first.is_some_and(|first| *first < entry.rank);
        let is_behind_in = |budget: &&Arc<Budget>| is_behind(self.first_in_budget.get(&budget.metadata.key()));
        let is_behind_in_budget = !entry.replacement.comes() && budgets.iter().any(is_behind_in);
        let is_shut = budgets.iter().any(|budget| !self.has_room(budget, pod));
        let own = u32::from(pod.is_uncertain);
        let tally = self.tally(pod);
        let (is_last, owed, room) = (tally.up + own <= 1, tally.owed.saturating_sub(own), tally.room + own);
        let has_starting_pod = tally.has_starting_pod;
        if is_behind_in_budget || tally.has_surplus || is_behind(tally.next_in_line.as_ref()) {
            return Some(Next::Wait(Wait::Turn));
        }
        if entry.moves_as_a_group {
            return None;
        }
        let mode = inputs.settings.surge_for(&entry.workload);
        let is_paced = budgets.is_empty() && room == 0;
        let to_go_faster = mode == SurgeMode::Always && entry.will_surge && (is_last || is_shut || is_paced);
        let to_stay_up = mode != SurgeMode::Never && is_last && owed == 0 && entry.can_surge.is_ok();
        if to_go_faster || to_stay_up {
            return Some(match plan::surge::check_workload(inputs, entry) {
                Err(refusal) => Next::Wait(Wait::CannotSurge(refusal)),
                Ok(()) if is_shut && !to_go_faster => Next::Wait(self.budget_wait(budgets.first()?, pod)),
                Ok(()) => self.start_surge(pod, mode),
            });
        }
        if is_last && (owed > 0 || has_starting_pod) {
            return Some(Next::Wait(Wait::LastReady));
        }
        if is_paced {
            return Some(Next::Wait(Wait::Pace));
        }
        (is_last && !pod.may_go_dark && entry.workload.is_replicated() && entry.replacement != Replacement::None)
            .then(|| self.unplanned_outage(pod))
            .flatten()
    }

    fn unplanned_outage(&mut self, pod: &Tracked) -> Option<Next> {
        let message = "It has become the only ready pod since the plan, and cannot be surged.";
        let mut finding = Finding::new(Code::Outage, Severity::Warning, message).about(&pod.entry);
        self.inputs.settings.policy.judge(&mut finding);
        let next = finding.is_open().then(|| Next::Wait(Wait::Blocked(objection(&finding))));
        self.findings.push(finding);
        next
    }

    fn start_surge(&mut self, pod: &'a Tracked, mode: SurgeMode) -> Next {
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

    fn finish_surge(&mut self, pod: &'a Tracked) -> Next {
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

    fn evict(&mut self, pod: &Tracked, witnesses: Vec<Arc<Pod>>) -> Next {
        for budget in self.budgets(pod) {
            let key = budget.metadata.key();
            if self.busy_budgets.contains(&key) || (self.loose_budgets.contains(&key) && !pod.is_surged) {
                return Next::Wait(pod.wait.clone().map_or(Wait::Turn, |(wait, _)| wait.unless_blocked()));
            }
            // A shut budget is still tried now and then: an operator's webhook may be waiting to be asked.
            let wait = self.budget_wait(budget, pod);
            let is_first_try = pod.attempts == 0 && matches!(wait, Wait::Budget { has_operator: true, .. });
            let is_quiet = self.drain.budgets.get(&key).is_some_and(|state| self.inputs.now < state.quiet_until);
            let is_webhooks_turn = pod.refusal.as_ref().is_some_and(|(refusal, _)| refusal.by.is_lasting());
            if is_quiet && !is_first_try && !is_webhooks_turn && !self.has_room(budget, pod) {
                return Next::Wait(wait);
            }
        }
        self.unless_refused(pod, Request::Evict { witnesses })
    }

    fn has_room(&self, budget: &Budget, pod: &Tracked) -> bool {
        let Some(standing) = Standing::reported(budget) else { return false };
        let spent = self.drain.budgets.get(&budget.metadata.key()).map(|state| state.spent_at_revision);
        let spent = spent.filter(|(revision, _)| *revision == budget.metadata.revision()).map_or(0, |(_, spent)| spent);
        standing.allowed > spent || standing.lets_go_free(budget, &pod.entry.pod)
    }

    fn budget_wait(&self, budget: &Budget, pod: &Tracked) -> Wait {
        let has_operator =
            matches!(operators::keeper(self.inputs.snapshot, budget, &pod.entry.pod), Keeper::Operator(_));
        Wait::Budget { budget: budget.metadata.key(), has_operator }
    }

    fn unless_refused(&self, pod: &Tracked, request: Request) -> Next {
        let is_due = |(refusal, retry): &(answer::Refusal, Retry)| {
            self.inputs.now >= retry.at
                || (refusal.by.follows_state() && retry.seen != answer::revisions(self.inputs, &pod.entry.pod))
        };
        if pod.refusal.as_ref().is_none_or(is_due) { Next::Send(request) } else { Next::Wait(Wait::Refused) }
    }
}

impl Wait {
    fn unless_blocked(self) -> Self {
        if matches!(self, Self::Blocked(_)) { Self::Turn } else { self }
    }
}
