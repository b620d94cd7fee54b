//! Carries out a drain: shows the state machine the cluster, and sends what it asks for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::future::join_all;
use itertools::Itertools;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::turn::{self, Pause};
use super::{Run, Stop, restore};
use crate::cluster::cache::{Cache, Freshness};
use crate::cluster::events::Reason;
use crate::cluster::nodes::{self, Cordon};
use crate::cluster::read::{Depth, Reading};
use crate::cluster::requests::{self, Changed, Reply};
use crate::drain::verdict::{Unfinished, Verdict};
use crate::drain::{Command, Consistency, Drain, DrainOptions, Ending, Outcome};
use crate::event::{Event, EventKind, Status};
use crate::plan::Plan;
use crate::plan::targets::Targets;
use crate::snapshot::{Kind, Node, Str, WorkloadId};
use crate::stored::{Record, RollId};
use crate::text::{count, elapsed};

const STATUS_EVERY: Duration = Duration::from_millis(200);
/// A step looks at every pod. Resting this many times as long after it lets a burst of events share the next.
const REST_PER_STEP: u32 = 12;
const LONGEST_REST: Duration = Duration::from_millis(25);
const LAST_REPLIES: Duration = Duration::from_secs(1);
const WATCHED: [Kind; 8] = [
    Kind::Node,
    Kind::Pod,
    Kind::PodDisruptionBudget,
    Kind::VolumeAttachment,
    Kind::Deployment,
    Kind::ReplicaSet,
    Kind::StatefulSet,
    Kind::ReplicationController,
];

pub struct Driver {
    pub drain: Drain,
    pub cache: Cache,
    requests: JoinSet<Reply>,
    /// The nodes that an earlier run had taken out of service.
    were_out: BTreeSet<Str>,
    after_reading: Consistency,
    rest: Duration,
    shown: Option<Instant>,
}

impl Driver {
    pub fn new(run: &Run<'_>, options: DrainOptions) -> Self {
        Self {
            drain: Drain::new(options),
            cache: Self::follow(run, &[], Reading::default()),
            requests: JoinSet::new(),
            were_out: BTreeSet::new(),
            after_reading: Consistency::Fresh,
            rest: Duration::ZERO,
            shown: None,
        }
    }

    fn follow(run: &Run<'_>, names: &[Str], reading: Reading) -> Cache {
        Cache::start(&run.api, run.scope(Targets::named(names), Depth::Exact), WATCHED.into(), reading)
    }

    /// Takes in the nodes that the plan adds. All are cordoned before any of their pods moves, so that none moves twice.
    /// `roll_of` names the roll that is to put a node back.
    pub async fn take_on<'r>(
        &mut self,
        run: &Run<'_>,
        reading: Reading,
        plan: &Plan,
        roll_of: impl Fn(&Str) -> Option<&'r RollId>,
    ) -> anyhow::Result<()> {
        let names = self.drain.adopt(run.inputs(&reading.snapshot), plan);
        self.cache = Self::follow(run, &self.drain.names(), reading);
        let new = plan.nodes.iter().filter(|entry| names.contains(entry.node.name())).collect_vec();
        self.were_out.extend(new.iter().filter(|entry| entry.record.is_some()).map(|entry| entry.node.name().clone()));
        let cordons = new.iter().map(|entry| {
            let roll = roll_of(entry.node.name());
            let is_anothers = roll.is_none() && run.options.roll.is_some();
            let cordon = Cordon {
                by: &run.who,
                user: run.access.user.as_deref(),
                reason: run.options.reason.as_deref().filter(|_| !is_anothers),
                roll,
                is_anothers,
                keeps_autoscalers_off: roll.is_some() && run.options.roll.as_ref().is_some_and(|roll| !roll.replace),
                leaves_load_balancers: run.options.leave_load_balancers.is_some(),
                pods: self.drain.record_for(entry.node.name()),
            };
            nodes::cordon(&run.api, &entry.node, cordon)
        });
        for (entry, cordoned) in new.iter().zip(join_all(cordons).await) {
            let (name, store) = (entry.node.name(), &mut self.cache.snapshot_mut().nodes);
            let Some(node) = cordoned.with_context(|| format!("cannot cordon {name}"))? else {
                store.forget(&entry.node.metadata.key());
                continue;
            };
            anyhow::ensure!(
                Record::holds(&node),
                "cannot cordon {name}: something undid the change on its way, such as a mutating webhook"
            );
            store.refresh(node);
            run.ui.event(&Event::on_node(EventKind::Cordoned, name, "cordoned"));
            // The load balancers' time counts from when the label is on.
            let labelled = entry.record.as_ref().and_then(|record| record.left_load_balancers).unwrap_or(run.api.now());
            if let Some(until) = run.options.leave_load_balancers.and_then(|delay| labelled.checked_add(delay).ok()) {
                self.drain.hold_until(name, until);
            }
        }
        Ok(())
    }

    /// Takes one step, and returns the nodes that it ends.
    pub async fn advance(&mut self, run: &mut Run<'_>) -> Result<Vec<(Str, Ending)>, Stop> {
        let has_lost_lock = |run: &Run<'_>| !run.is_without_lock && !run.lock.is_held();
        if has_lost_lock(run) {
            self.cache.distrust("the lock could not be renewed in time".into());
            turn::take_lock(run, &mut Pause::default()).await?;
            self.after_reading = Consistency::AfterPause;
        }
        let consistency = match self.cache.refresh().await {
            _ if has_lost_lock(run) => return Ok(Vec::new()),
            Freshness::JustRead => std::mem::replace(&mut self.after_reading, Consistency::Fresh),
            Freshness::Current => Consistency::Watched,
            Freshness::Unknown => return Ok(Vec::new()),
        };
        let (started, inputs) = (Instant::now(), run.inputs(self.cache.snapshot()));
        let step = self.drain.step(inputs, consistency);
        if !run.has_consent && step.commands.iter().any(|command| !matches!(command, Command::Record(..))) {
            return Err(Stop::Unasked);
        }
        for command in step.commands {
            let node = if let Command::Record(name, _) = &command { self.node(name) } else { None };
            self.requests.spawn(requests::send(run.api.clone(), node, command));
        }
        self.drain.take_events().iter().for_each(|event| run.ui.event(event));
        run.watchdog.progress(elapsed(self.drain.last_progress(), inputs.now));
        if step.wants_fresh_look {
            self.cache.ask_for_read();
        }
        if self.drain.expects_change() {
            self.cache.doubt_silence();
        }
        self.rest = (started.elapsed() * REST_PER_STEP).min(LONGEST_REST);
        Ok(step.ended)
    }

    /// What to show, if it is time to.
    pub fn status(&mut self, run: &Run<'_>) -> Option<Status> {
        self.shown.is_none_or(|at| at.elapsed() >= STATUS_EVERY).then(|| {
            let mut status = self.drain.status(run.inputs(self.cache.snapshot()));
            status.waiting.splice(..0, self.cache.trouble());
            self.shown = Some(Instant::now());
            status
        })
    }

    /// Returns when there may be something new, and within a tick in any case.
    pub async fn changed(&mut self, run: &Run<'_>) {
        tokio::time::sleep(std::mem::take(&mut self.rest)).await;
        tokio::select! {
            // What the watches brought during the rest must be in the next step, as must the replies.
            biased;
            () = self.cache.changed() => {}
            Some(Ok(reply)) = self.requests.join_next() => self.take(run, reply),
        }
        while let Some(Ok(reply)) = self.requests.try_join_next() {
            self.take(run, reply);
        }
    }

    fn take(&mut self, run: &Run<'_>, Reply { command, answer, changed }: Reply) {
        match changed {
            Changed::Nothing => {}
            Changed::Node(node) => self.cache.snapshot_mut().nodes.refresh(node),
            Changed::Pod(pod) => self.cache.snapshot_mut().pods.refresh(pod),
        }
        self.drain.answer(run.inputs(self.cache.snapshot()), command, answer);
    }

    pub fn node(&self, name: &str) -> Option<Arc<Node>> {
        self.cache.snapshot().nodes.named(name).cloned()
    }

    /// How many of the node's pods are neither gone nor rightly left.
    pub fn remaining(&self, run: &Run<'_>, name: &str) -> usize {
        let results = self.drain.results(run.inputs(self.cache.snapshot()), name);
        results.iter().filter(|result| !result.outcome.as_ref().is_some_and(Outcome::is_success)).count()
    }

    /// Why the run stops, if one of these endings is a failure.
    pub fn failure(&self, run: &Run<'_>, ended: &[(Str, Ending)]) -> Option<Stop> {
        let (name, ending) = ended.iter().find(|(_, ending)| *ending != Ending::Drained)?;
        let remaining = ended.iter().map(|(name, _)| self.remaining(run, name)).sum();
        Some(Stop::Incomplete(match ending {
            Ending::Uncordoned => format!("somebody put {name} back in service (uncordoned it)"),
            _ => format!("{} could not be moved", count(remaining, "pod")),
        }))
    }

    /// Puts what became of a node's pods in the account, and lets go of it. Returns the workloads that wait for it
    /// to come back, with the pods each had.
    pub fn close(&mut self, run: &mut Run<'_>, name: &Str, verdict: Verdict) -> Vec<(WorkloadId, u32)> {
        let inputs = run.inputs(self.cache.snapshot());
        let (results, mut waiting) = (self.drain.results(inputs, name), self.drain.waiting_besides_pods(inputs));
        waiting.retain(|item| item.node.as_ref() == Some(name));
        if verdict == Verdict::Done {
            run.ui.event(&Event::on_node(EventKind::Drained, name, "drained"));
        }
        run.account.set(name, verdict, self.node(name).is_none().then(|| "the Node was deleted meanwhile".into()));
        // The drain has judged these again.
        let findings = &mut run.account.plan.findings;
        findings.retain(|finding| !(finding.is_open() && finding.is_about_a_pod_on(std::slice::from_ref(name))));
        let later = self.drain.later_findings().iter().filter(|finding| finding.node.as_ref() == Some(name));
        later.for_each(|finding| finding.clone().put_in(findings));
        if verdict != Verdict::Error {
            run.account.results.extend(results);
            run.account.waiting.extend(waiting);
        }
        self.drain.remove(name)
    }

    /// Ends the drains that are under way, and puts back what they had begun. Returns the reason as the run is to
    /// report it, and the nodes that stay out of service.
    pub async fn abandon(
        &mut self,
        run: &mut Run<'_>,
        stop: Stop,
        is_bystander: impl Fn(&Str) -> bool,
    ) -> (Stop, Vec<Str>) {
        let (watchdog, names) = (run.watchdog, self.drain.names());
        watchdog.clean_up(timeout(LAST_REPLIES, self.collect_replies(run))).await;
        let inputs = run.inputs(self.cache.snapshot());
        let stop =
            stop.after(names.iter().flat_map(|name| self.drain.results(inputs, name)).any(|result| result.was_asked));
        let (verdict, needs_undoing) = (stop.verdict(), self.drain.may_need_undoing());
        run.account.waiting.extend(self.cache.trouble().filter(|_| !names.is_empty()));
        names.iter().for_each(|name| drop(self.close(run, name, verdict)));
        if needs_undoing && watchdog.clean_up(restore::pods(run, &names)).await.is_none() {
            run.ui.event(&Event::notice("There was no time to hand released pods back; either command below does it."));
        }
        let (restored, mut kept): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| {
            let record = self.node(name).and_then(|node| Record::in_force(&node));
            let is_anothers = record.is_some_and(|record| !record.is_by(&run.who, run.access.user.as_deref()));
            let node = Unfinished {
                verdict,
                is_anothers,
                was_out: self.were_out.contains(name),
                is_bystander: is_bystander(name),
            };
            node.is_restored(run.options.restore_on_failure)
        });
        if !matches!(watchdog.clean_up(restore::nodes(run, &restored)).await, Some(Ok(()))) {
            kept.extend(restored);
        }
        let failed = kept.iter().filter_map(|name| self.node(name)).collect_vec();
        watchdog.clean_up(record_failure(run, &failed, &stop)).await;
        (stop, kept)
    }

    /// Hears out the requests that are still under way, so that the report and the undoing know of them.
    async fn collect_replies(&mut self, run: &Run<'_>) {
        while let Some(Ok(reply)) = self.requests.join_next().await {
            self.take(run, reply);
            self.drain.take_events().iter().for_each(|event| run.ui.event(event));
        }
    }
}

/// Tells whoever comes next what stopped the work on these nodes, as far as the server lets us.
pub async fn record_failure(run: &Run<'_>, failed: &[Arc<Node>], stop: &Stop) {
    let failure = stop.describe();
    let note = |node| nodes::update_record(&run.api, node, |old| Record { failure: Some(failure.clone()), ..old });
    let what = format!("Not finished: {failure}");
    tokio::join!(join_all(failed.iter().map(note)), run.announce(failed, Reason::DrainFailed, &what));
}
