//! Letting further nodes into the window: the schedule chooses them, and the gate and `--window` may hold them back.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use itertools::Itertools;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::Rolling;
use super::service::RollContext;
use crate::cluster::nodes;
use crate::cluster::read::{Depth, Reading};
use crate::commands::turn::{self, Pause};
use crate::commands::{Run, Stop, command, drain};
use crate::output::Verdict;
use crate::plan::schedule::{Admission, Caveat, Window};
use crate::plan::targets::Targets;
use crate::plan::{Finding, Health, Plan, roll, turns};
use crate::snapshot::{Node, Store, Str};
use crate::stored::{Record, Serviced};
use crate::text::{count, some_of, span};

/// What keeps a node out often passes in a moment, as when a replacement has been placed.
const SHORTEST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_millis(500);
/// Looking takes at most about one part in this many of the time.
const REST_PER_LOOK: u32 = 5;
/// The previous node's pods may put right what is in the way, though none of them is seen to be starting.
const PATIENCE: Duration = Duration::from_secs(20);
const LOOKAHEAD: usize = 8;
const GATE_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Admissions {
    /// `None` for at once.
    next_look: Option<Instant>,
    /// Doubles while nothing is known to have changed.
    rest: Duration,
    /// Ends with the nodes for which the gate has succeeded.
    gate: Option<AbortOnDropHandle<Result<Vec<Str>, Stop>>>,
    /// Since when the next node has not been as the plan showed it.
    in_doubt_since: Option<Instant>,
    pub pause: Pause,
}

impl Admissions {
    pub fn look_soon(&mut self) {
        (self.next_look, self.rest) = (None, Duration::ZERO);
    }

    pub fn is_at_gate(&self) -> bool {
        self.gate.is_some()
    }

    pub fn close(&mut self) {
        self.gate = None;
    }
}

struct Choice {
    reading: Reading,
    nodes: Vec<Str>,
    plan: Plan,
}

impl Rolling<'_> {
    pub(super) async fn admit(&mut self, run: &mut Run<'_>) -> Result<(), Stop> {
        if self.to_come.is_empty() {
            return Ok(());
        }
        if let Some(window) = self.roll.window.filter(|window| self.began.elapsed() >= *window) {
            self.admissions.close();
            let (window, rest) = (span(window), count(self.to_come.len(), "node"));
            return Err(Stop::Incomplete(format!("the --window of {window} has closed, with {rest} still to come")));
        }
        let cleared = match self.admissions.gate.as_mut().map(FutureExt::now_or_never) {
            Some(None) => return Ok(()),
            Some(Some(passed)) => {
                self.admissions.gate = None;
                passed??
            }
            None if self.admissions.next_look.is_some_and(|due| Instant::now() < due) => return Ok(()),
            None => Vec::new(),
        };
        let started = Instant::now();
        let choice = match self.choose(run, &cleared).await {
            // A command may well restart the API server.
            Err(Stop::Error(error)) if self.has_drained => self.wait(run, format!("{error:#}")),
            other => other?,
        };
        let longest = LONGEST_REST.max(started.elapsed() * REST_PER_LOOK);
        let rest = if choice.is_some() { longest } else { self.admissions.rest * 2 };
        self.admissions.rest = rest.max(SHORTEST_REST.max(started.elapsed())).min(longest);
        self.admissions.next_look = Some(Instant::now() + self.admissions.rest);
        match choice {
            Some(choice) => self.start(run, choice).await,
            None => Ok(()),
        }
    }

    /// While our own nodes are out, waiting is what a roll does, and needs no word.
    fn wait(&mut self, run: &Run<'_>, reason: String) -> Option<Choice> {
        if self.out().is_empty() {
            self.admissions.pause.note(run, reason);
        }
        None
    }

    /// The nodes that may start now, by a reading under the lock.
    async fn choose(&mut self, run: &mut Run<'_>, cleared: &[Str]) -> Result<Option<Choice>, Stop> {
        if self.schedule.limit.is_some_and(|limit| self.out().len() >= limit) {
            return Ok(None);
        }
        loop {
            let has_lock = run.is_without_lock || run.lock.is_held();
            if !has_lock && !self.draining.is_empty() {
                return Ok(None);
            }
            // The Lease comes first: only then does an unchanged one prove that the reading is still true.
            if !has_lock && let Ok(Some(holder)) = run.lock.look().await {
                return Ok(self.wait(run, format!("{holder} holds the lock {}", run.lock.key())));
            }
            let all = nodes::all(&run.api, true).await?;
            if let Err(obstacle) = self.check_turn(run, &all) {
                return Ok(self.wait(run, obstacle));
            }
            let (draining, mut candidates) = (self.driver.drain.names(), self.candidates(&all));
            let reading =
                run.read(Targets::named(&[draining.clone(), candidates.clone()].concat()), Depth::Exact).await?;
            self.pass_over_finished(run, &reading);
            if let Err(obstacle) = self.check_turn(run, &reading.snapshot.nodes) {
                return Ok(self.wait(run, obstacle));
            }
            candidates.retain(|name| self.to_come.contains(name));
            let (out, sizes) = (&self.out(), self.driver.drain.sizes());
            let unreplaced = &self.driver.drain.unreplaced(&reading.snapshot);
            let finished =
                &self.done.iter().filter(|name| self.is_meant_to_stay_out(&reading, name)).cloned().collect_vec();
            let window = Window {
                to_come: &candidates,
                out,
                draining: &draining,
                finished,
                done: self.finished,
                sizes,
                unreplaced,
            };
            let Admission { nodes, plan, bound, caveat } = self.schedule.admit(run.inputs(&reading.snapshot), &window);
            if nodes.is_empty() {
                return Ok(if candidates.is_empty() { None } else { self.wait(run, bound.to_string()) });
            }
            let choice = Choice { reading, nodes, plan };
            match caveat {
                Some(caveat) if self.is_worth_waiting(run, &choice, &caveat) => return Ok(self.wait(run, caveat.text)),
                Some(_) => {}
                None => self.admissions.in_doubt_since = None,
            }
            let Some(choice) = self.through_gate(run, choice, cleared) else { return Ok(None) };
            if has_lock || turn::take_lock(run, &mut self.admissions.pause).await? {
                return Ok(Some(choice));
            }
        }
    }

    /// A roll of one node at a time need not read the pods of all the rest. Those that are down go first.
    fn candidates(&self, all: &Store<Node>) -> Vec<Str> {
        let most = if self.schedule.limit == Some(1) { LOOKAHEAD } else { usize::MAX };
        let is_up = |name: &&Str| all.named(name).is_some_and(|node| node.is_ready() && !Record::holds(node));
        let (up, down): (Vec<_>, Vec<_>) = self.to_come.iter().partition(is_up);
        down.into_iter().chain(up.into_iter().take(most)).cloned().collect()
    }

    /// A finished node that has been drained again since, or has failed, takes a turn like any other.
    fn is_meant_to_stay_out(&self, reading: &Reading, name: &Str) -> bool {
        let node = reading.snapshot.nodes.named(name);
        node.is_some_and(|node| Record::holds(node) && Serviced::in_force(node, self.context.api.now()).is_some())
    }

    fn check_turn(&self, run: &mut Run<'_>, all: &Store<Node>) -> Result<(), String> {
        turn::check_other_rolls(run, all, &self.to_come)?;
        let unfinished = [self.to_come.clone(), self.out()].concat();
        turns::check_roll(all, &self.targets, &unfinished, self.schedule.limit)
    }

    /// Nodes that have been deleted, or that another run of this roll has finished.
    fn pass_over_finished(&mut self, run: &mut Run<'_>, reading: &Reading) {
        let (all, inputs) = (&reading.snapshot.nodes, run.inputs(&reading.snapshot));
        let is_finished = |name: &mut Str| {
            all.named(name).is_some_and(|node| run.identity(self.roll).finished(inputs, node).is_some())
        };
        let finished = self.to_come.extract_if(.., is_finished).collect_vec();
        let deleted = self.to_come.extract_if(.., |name| all.named(name).is_none()).collect_vec();
        run.account.note_missing(&deleted, Verdict::Done);
        finished
            .iter()
            .for_each(|name| run.account.set(name, Verdict::Done, Some("another run has finished it".into())));
        self.done.extend(finished);
    }

    /// A PDB that allows nothing now may do so once the previous node's pods have started.
    fn is_worth_waiting(&mut self, run: &Run<'_>, Choice { reading, plan, .. }: &Choice, caveat: &Caveat) -> bool {
        let (inputs, since) =
            (run.inputs(&reading.snapshot), *self.admissions.in_doubt_since.get_or_insert_with(Instant::now));
        let may_pass =
            plan.findings.iter().filter(|finding| finding.is_open()).all(|finding| finding.code.can_pass_with_time());
        let mut siblings = caveat.workloads.iter().flat_map(|id| reading.snapshot.members(id));
        let is_one_starting = siblings.any(|pod| matches!(inputs.health(pod), Health::Starting | Health::Warming));
        let patience = PATIENCE.min(
            run.options.stall_timeout.into_iter().chain(run.options.timeout).min().map_or(PATIENCE, |limit| limit / 2),
        );
        self.has_drained && may_pass && (is_one_starting || since.elapsed() < patience)
    }

    /// Keeps the nodes for which the gate has just succeeded. If there are none, it is run for those chosen.
    fn through_gate(&mut self, run: &Run<'_>, mut choice: Choice, cleared: &[Str]) -> Option<Choice> {
        let snapshot = &choice.reading.snapshot;
        // A node that is out already may be the very reason why the gate fails.
        let may_go =
            |name: &Str| cleared.contains(name) || snapshot.nodes.named(name).is_some_and(|node| Record::holds(node));
        let Some(words) = self.roll.gate.clone().filter(|_| !choice.nodes.iter().all(may_go)) else {
            return Some(choice);
        };
        if !choice.nodes.iter().any(may_go) {
            let nodes = snapshot.nodes.all_named(&choice.nodes).cloned().collect();
            self.admissions.pause = Pause::default();
            self.admissions.gate =
                Some(AbortOnDropHandle::new(tokio::spawn(pass_gate(self.context.clone(), words, nodes))));
            return None;
        }
        choice.nodes.retain(may_go);
        choice.plan = self.driver.drain.plan_with(run.inputs(snapshot), &choice.nodes);
        Some(choice)
    }

    async fn start(&mut self, run: &mut Run<'_>, Choice { reading, nodes, mut plan }: Choice) -> Result<(), Stop> {
        let (inputs, identity) = (run.inputs(&reading.snapshot), run.identity(self.roll));
        let chosen = reading.snapshot.nodes.all_named(&nodes);
        let mut findings = chosen.filter_map(|node| roll::drained_by_other(inputs, node, identity)).collect_vec();
        // Another roll may have come and stopped while this one waited for its turn.
        let to_do = reading.snapshot.nodes.all_named(&self.to_come).map(AsRef::as_ref).collect_vec();
        findings.extend(roll::unfinished_roll(inputs, &to_do, identity).filter(|_| !self.has_changed));
        run.settings.policy.apply(&mut findings);
        self.anothers.extend(findings.iter().filter_map(|finding| finding.node.clone()));
        plan.findings.extend(findings);
        drain::note_new_plan(run, &reading.snapshot, &nodes, &plan.narrowed_to(&nodes));
        // Once the roll is under way, a blocked pod holds up only itself.
        let names = plan.node_names();
        let can_go_round = |finding: &Finding| self.has_drained && finding.is_about_a_pod_on(&names);
        if plan.findings.iter().any(|finding| finding.is_open() && !can_go_round(finding)) {
            let appeared = Stop::Incomplete(format!("a blocker has appeared on {}", some_of(&nodes, 3)));
            return Err(if self.has_changed { appeared } else { Stop::Blocked });
        }
        self.to_come.retain(|name| !nodes.contains(name));
        (self.admissions.pause, self.admissions.in_doubt_since) = (Pause::default(), None);
        if self.draining.is_empty() {
            run.watchdog.restart();
        }
        self.set_marks(run, &reading.snapshot).await?;
        self.draining.extend(nodes.into_iter().map(|name| (name, Instant::now())));
        self.report_progress(run);
        Ok(self.driver.take_on(run, reading, &plan, |name| (!self.anothers.contains(name)).then_some(&self.id)).await?)
    }
}

async fn pass_gate(context: Arc<RollContext>, words: Vec<String>, nodes: Vec<Arc<Node>>) -> Result<Vec<Str>, Stop> {
    for node in &nodes {
        let mut last_failure = None;
        let trying = async {
            context.show(node.name(), "waits for the gate");
            while let Err(failure) = command::gate(&words, node, &context.ui, &context.stopping).await {
                context.show(node.name(), format!("waits for the gate, which {failure}"));
                last_failure = Some(failure);
                sleep(GATE_RETRY).await;
            }
            Ok(())
        };
        if let Err(stop) = context.watchdog.apart(context.stopping.clone()).guard(trying).await {
            let failure = last_failure.map_or("did not end".into(), |failure| failure.to_string());
            return Err(Stop::Incomplete(format!("the gate for {} {failure}; {}", node.name(), stop.describe())));
        }
        context.take_waiting(node.name());
    }
    Ok(nodes.iter().map(|node| node.name().clone()).collect())
}
