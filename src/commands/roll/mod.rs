//! A drain with a command: a window slides over the nodes. One drain moves the pods of all that are in it, and
//! each node that is drained goes to a task of its own.

mod admission;
mod claim;
mod comeback;
mod marks;
mod recovery;
mod service;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::consent::{self, Ask};
use super::driver::{self, Driver};
use super::{Run, Stop, command, restore};
use crate::cli::Roll;
use crate::cluster::events::Reason;
use crate::cluster::read::Reading;
use crate::drain::{DrainOptions, Ending};
use crate::event::{Event, EventKind, Status};
use crate::output::{Fleet, Verdict};
use crate::plan::schedule::Schedule;
use crate::snapshot::Str;
use crate::stored::RollId;
use crate::text::some_of;
use admission::Admissions;
use service::{Finished, NodeTask, Return, RollContext};

const IDLE_TICK: Duration = Duration::from_millis(100);

struct Rolling<'r> {
    roll: &'r Roll,
    id: RollId,
    schedule: Schedule,
    targets: Vec<Str>,
    to_come: Vec<Str>,
    /// With when each was cordoned.
    draining: BTreeMap<Str, Instant>,
    /// Under the command, or awaited.
    under_command: BTreeSet<Str>,
    done: Vec<Str>,
    /// How many nodes this run has seen come back or be replaced, which proves the command.
    finished: usize,
    /// The nodes that a failure has left out of service.
    failed: Vec<Str>,
    /// Drained by another user, so not ours to put back.
    anothers: BTreeSet<Str>,
    driver: Driver,
    services: JoinSet<Finished>,
    context: Arc<RollContext>,
    admissions: Admissions,
    /// Why no further node will start.
    halt: Option<Stop>,
    /// Some node has failed, so the drains of the others are only cut short.
    has_culprit: bool,
    began: Instant,
    has_changed: bool,
    has_drained: bool,
}

pub async fn run(run: &mut Run<'_>, roll: &Roll) -> Result<Verdict, Stop> {
    command::check_programs(roll)?;
    let Reading { snapshot, resolved, .. } = consent::obtain(run, Ask::IfThePlanNeedsIt).await?.reading;
    let targets = resolved.nodes;
    let (to_come, id) = (run.account.plan.node_names(), marks::roll_id(run, roll, &targets));
    let Some(schedule) = run.account.plan.schedule.clone() else { return Ok(Verdict::Done) };
    let options = DrainOptions { wait_ready: run.options.wait_ready, ends_singly: true, ..DrainOptions::default() };
    let mut rolling = Rolling {
        roll,
        schedule,
        done: targets.iter().filter(|name| !to_come.contains(name)).cloned().collect(),
        to_come,
        targets,
        draining: BTreeMap::new(),
        under_command: BTreeSet::new(),
        finished: 0,
        failed: Vec::new(),
        anothers: BTreeSet::new(),
        driver: Driver::new(run, options),
        services: JoinSet::new(),
        context: Arc::new(RollContext::new(run, roll, &id, &snapshot.nodes)),
        id,
        admissions: Admissions::default(),
        halt: None,
        has_culprit: false,
        began: Instant::now(),
        has_changed: false,
        has_drained: false,
    };
    drop(snapshot);
    let watchdog = run.watchdog;
    watchdog.restart();
    match watchdog.guard(rolling.slide(run)).await {
        Ok(()) => {
            run.ui.clear_status();
            rolling.remove_marks(run).await;
            Ok(Verdict::Done)
        }
        Err(stop) => Err(rolling.wind_down(run, stop).await),
    }
}

impl Rolling<'_> {
    async fn slide(&mut self, run: &mut Run<'_>) -> Result<(), Stop> {
        loop {
            while let Some(finished) = self.services.try_join_next() {
                self.take_back(run, finished?).await?;
            }
            // What keeps further nodes out of the window is no reason to cut short those that are in it.
            if self.halt.is_none() && !self.context.stopping.is_cancelled() {
                self.halt = self.admit(run).await.err();
            }
            let is_fatal = |stop: &mut Stop| {
                matches!(stop, Stop::Error(_)) || (self.draining.is_empty() && self.services.is_empty())
            };
            if let Some(stop) = self.halt.take_if(is_fatal) {
                return Err(stop);
            }
            if self.draining.is_empty() {
                if self.services.is_empty() && self.to_come.is_empty() {
                    return Ok(());
                }
                run.lock.release().await;
                self.driver.cache.stop();
            } else {
                self.driver.drain.options.expects_relief = !self.services.is_empty();
                let ended = self.driver.advance(run).await?;
                self.hand_over(run, ended).await?;
            }
            self.keep_time(run);
            self.show(run);
            if self.draining.is_empty() { sleep(IDLE_TICK).await } else { self.driver.changed(run).await }
        }
    }

    /// Each node's drain has the whole `--timeout`. A command and a gate have deadlines of their own.
    fn keep_time(&self, run: &Run<'_>) {
        let is_awaiting_a_task = !self.services.is_empty() || self.admissions.is_at_gate();
        match self.draining.values().min() {
            Some(&oldest) => run.watchdog.count_from(oldest),
            None if is_awaiting_a_task => run.watchdog.restart(),
            None => {}
        }
        // A node on its way back may be just what a drain is waiting for.
        if !self.services.is_empty() {
            run.watchdog.progress(Duration::ZERO);
        }
    }

    fn show(&mut self, run: &Run<'_>) {
        if let Some(mut status) = self.driver.status(run) {
            status.waiting.splice(..0, self.context.waiting().into_iter().chain(self.admissions.pause.waiting()));
            run.ui.status(status);
        }
    }

    fn out(&self) -> Vec<Str> {
        self.draining.keys().chain(&self.under_command).cloned().collect()
    }

    fn report_progress(&self, run: &Run<'_>) {
        let (in_progress, waiting) = (self.out(), self.to_come.clone());
        run.ui.fleet(Fleet { done: self.done.clone(), in_progress, waiting });
    }

    /// Starts the command of each node that is drained. The claims go on while the lock is still held.
    async fn hand_over(&mut self, run: &mut Run<'_>, ended: Vec<(Str, Ending)>) -> Result<(), Stop> {
        if let Some(stop) = self.driver.failure(run, &ended) {
            self.has_culprit = true;
            self.failed
                .extend(ended.into_iter().filter(|(_, ending)| *ending != Ending::Drained).map(|(name, _)| name));
            return Err(stop);
        }
        if ended.is_empty() {
            return Ok(());
        }
        let nodes = ended.iter().filter_map(|(name, _)| self.driver.node(name)).collect_vec();
        let claims = futures::future::try_join_all(nodes.iter().map(|node| claim::take(&self.context, node)));
        tokio::join!(claims, run.announce(&nodes, Reason::Drained, "Drained for a command")).0?;
        if ended.len() == self.draining.len() {
            run.lock.release().await;
        }
        for (name, _) in ended {
            let stranded = self.driver.close(run, &name, Verdict::Done);
            run.account.set(&name, Verdict::Incomplete, None);
            let stays_cordoned = self.anothers.contains(&name);
            self.services
                .spawn(NodeTask { context: self.context.clone(), name: name.clone(), stranded, stays_cordoned }.run());
            self.draining.remove(&name);
            self.under_command.insert(name);
        }
        self.has_drained = true;
        self.admissions.look_soon();
        Ok(())
    }

    /// Notes how a node's command and return ended.
    async fn take_back(
        &mut self,
        run: &mut Run<'_>,
        Finished { name, returned, failure }: Finished,
    ) -> Result<(), Stop> {
        self.under_command.remove(&name);
        self.admissions.look_soon();
        self.driver.cache.ask_for_read();
        if let Some(returned) = &returned {
            run.account.set(&name, Verdict::Done, returned.note());
            run.ui.event(&Event::on_node(EventKind::Restored, &name, returned.note().unwrap_or(restore::BACK.into())));
            self.done.push(name.clone());
            self.finished += usize::from(!matches!(returned, Return::Deleted | Return::Skipped));

            self.report_progress(run);
        }
        match &returned {
            Some(Return::Back(node)) => {
                run.announce(std::slice::from_ref(node), Reason::Restored, "Restored after its command").await
            }
            // From now on no pod may count on its node's return.
            Some(Return::Deleted | Return::Skipped) => Arc::make_mut(&mut run.settings).node_returns = false,
            Some(_) => {}
            None => self.failed.push(name.clone()),
        }
        let Some(stop) = failure else { return Ok(()) };
        self.has_culprit = true;
        run.account.waiting.extend(self.context.take_waiting(&name));
        run.account.nodes.entry(name.clone()).and_modify(|node| node.verdict = stop.verdict().after(true));
        if returned.is_none() {
            let node = run.watchdog.clean_up(crate::cluster::nodes::get(&run.api, &name)).await;
            let node = node.and_then(Result::ok).flatten();
            run.watchdog.clean_up(driver::record_failure(run, node.as_slice(), &stop)).await;
        }
        Err(stop)
    }

    /// Ends the drains, and lets the commands that are running finish and their nodes return.
    async fn wind_down(mut self, run: &mut Run<'_>, stop: Stop) -> Stop {
        let watchdog = run.watchdog;
        self.admissions.close();
        self.context.stopping.cancel();
        run.ui.clear_status();
        run.account.waiting.extend(self.admissions.pause.waiting());
        let is_bystander = |name: &Str| self.has_culprit && !self.failed.contains(name);
        let (stop, kept) = self.driver.abandon(run, stop.after(self.has_drained), is_bystander).await;
        self.failed.retain(|name| !self.draining.contains_key(name));
        self.failed.extend(kept);
        self.draining.clear();
        watchdog.clean_up(run.lock.release()).await;
        if !self.services.is_empty() {
            let how = if watchdog.is_interrupted() { "A second interrupt stops" } else { "Two interrupts stop" };
            let nodes = some_of(&self.under_command, 3);
            run.ui.event(&Event::notice(format!(
                "No further node is started. Waiting for {nodes} to finish and return. {how} the command."
            )));
        }
        while !self.services.is_empty() {
            run.ui.status(Status { waiting: self.context.waiting(), ..Status::default() });
            if let Ok(Some(Ok(finished))) = tokio::time::timeout(IDLE_TICK, self.services.join_next()).await {
                watchdog.renew_cleanup();
                if let Err(later @ (Stop::Incomplete(_) | Stop::Error(_))) = self.take_back(run, finished).await {
                    run.ui.event(&Event::notice(later.describe()));
                }
            }
        }
        run.ui.clear_status();
        if self.has_changed {
            self.leave_marks(run, &stop).await;
        }
        stop
    }
}
