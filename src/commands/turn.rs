//! Waiting until this run may change the cluster: its turn under `--max-unavailable`, then the lock.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Run, Stop};
use crate::cluster::lock::Attempt;
use crate::cluster::read::{Depth, Reading};
use crate::cluster::{ApiError, nodes};
use crate::event::{Event, Status, Waiting};
use crate::plan::targets::Targets;
use crate::plan::{Code, Finding, Remedy, Severity, turns};
use crate::snapshot::{Node, Store, Str};
use crate::stored::Record;
use crate::text::some_of;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A restarting server denies everything for a moment.
const SECOND_OPINION_AFTER: Duration = Duration::from_millis(300);

/// The nodes that would go out of service next, and how many may be out in all.
pub struct Turn {
    nodes: Vec<Str>,
    limit: Option<usize>,
    /// A roll takes as many as there is room for; a plain drain needs them all at once.
    is_divisible: bool,
}

impl Turn {
    /// For a roll, the first turn of the nodes that remain.
    pub fn new(run: &Run<'_>, all: &Store<Node>, remaining: &[Str], targets: usize) -> Self {
        let is_divisible = run.options.roll.is_some();
        let limit = run.options.limit.as_ref().map(|limit| limit.of(if is_divisible { targets } else { all.len() }));
        let nodes = match limit.filter(|_| is_divisible) {
            Some(size) => turns::split(all, remaining, size).into_iter().next().unwrap_or_default(),
            None => remaining.to_vec(),
        };
        Self { nodes, limit, is_divisible }
    }

    /// The nodes that may go now, or else what is in the way.
    fn admitted(&self, all: &Store<Node>, now: Timestamp) -> Result<Vec<Str>, String> {
        // A plain drain may be the command's own doing, as in a shutdown hook, so only a roll stands back.
        for node in self.nodes.iter().filter(|_| self.is_divisible).filter_map(|name| all.named(name)) {
            if let Some(record) = Record::in_force(node).filter(|record| record.attended_until > Some(now)) {
                return Err(format!("the roll of {} is still at work on {}", record.by, node.name()));
            }
        }
        let others = turns::out_of_service(all, &self.nodes);
        let are_out_already = self.nodes.iter().filter_map(|name| all.named(name)).all(|node| Record::holds(node));
        let room =
            self.limit.filter(|_| !are_out_already).map_or(usize::MAX, |limit| limit.saturating_sub(others.len()));
        match room >= self.nodes.len() || (self.is_divisible && room > 0) {
            true => Ok(self.nodes.iter().take(room).cloned().collect()),
            false => {
                Err(format!("--max-unavailable leaves no room while these are out of service: {}", some_of(others, 10)))
            }
        }
    }

    pub fn is_ours(&self, all: &Store<Node>, now: Timestamp) -> bool {
        self.admitted(all, now).is_ok()
    }
}

/// Returns with the lock held, a reading taken under it, and the nodes that may go. An `earlier`
/// reading is used if no other run can have changed anything since.
pub async fn wait(run: &mut Run<'_>, turn: &Turn, mut earlier: Option<Reading>) -> Result<(Reading, Vec<Str>), Stop> {
    let watchdog = run.watchdog;
    let mut pause = Pause::default();
    watchdog.progress(Duration::ZERO);
    let result = watchdog.guard(async {
        loop {
            let is_ours = |reading: &Reading| turn.is_ours(&reading.snapshot.nodes, run.api.now());
            if !earlier.as_ref().map_or(turn.limit.is_none(), is_ours) {
                earlier = None;
                await_room(run, turn, &mut pause).await;
            }
            let is_undisturbed = take_lock(run, &mut pause).await?;
            let reading = match earlier.take().filter(|_| is_undisturbed) {
                Some(reading) => reading,
                None => run.read(Targets::named(&turn.nodes), Depth::Drain).await?,
            };
            match turn.admitted(&reading.snapshot.nodes, run.api.now()) {
                Ok(nodes) => return Ok((reading, nodes)),
                // The run whose node is in the way may need the lock to get on.
                Err(_) => run.lock.release().await,
            }
        }
    });
    let result = result.await;
    run.ui.clear_status();
    watchdog.progress(Duration::ZERO);
    if result.is_err() {
        run.account.waiting.extend(pause.0.map(|(reason, since)| Waiting::of_run(reason, since.elapsed())));
    }
    result
}

/// What the run is waiting for, said once and then kept on display.
#[derive(Default)]
pub struct Pause(Option<(String, Instant)>);

impl Pause {
    async fn because(&mut self, run: &Run<'_>, reason: String) {
        if self.0.as_ref().is_none_or(|(known, _)| *known != reason) {
            run.ui.event(&Event::notice(format!("Waiting: {reason}")));
            run.ui.status(Status { waiting: vec![Waiting::of_run(&reason, Duration::ZERO)], ..Status::default() });
            self.0 = Some((reason, Instant::now()));
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn await_room(run: &Run<'_>, turn: &Turn, pause: &mut Pause) {
    loop {
        let started = Instant::now();
        let reason = match nodes::all(&run.api, true).await.map(|all| turn.admitted(&all, run.api.now())) {
            Ok(Ok(_)) => return,
            Ok(Err(obstacle)) => obstacle,
            Err(error) => format!("{error:#}"),
        };
        // A long list is asked for less often.
        tokio::time::sleep(started.elapsed() * 4).await;
        pause.because(run, reason).await;
    }
}

/// Returns whether no other run has held the lock since it was last looked at.
pub async fn take_lock(run: &mut Run<'_>, pause: &mut Pause) -> Result<bool, Stop> {
    let (mut has_waited, mut was_denied) = (false, false);
    while !run.is_without_lock {
        let reason = match run.lock.try_take().await {
            Ok(Attempt::Taken { is_undisturbed }) => return Ok(is_undisturbed && !has_waited),
            Ok(Attempt::HeldBy(holder)) => format!("{holder} holds the lock {}", run.lock.key()),
            Err(error) if error.is(403) && !was_denied => {
                was_denied = true;
                tokio::time::sleep(SECOND_OPINION_AFTER).await;
                continue;
            }
            Err(error) if error.is(403) => return go_without(run, &error).map(|()| !has_waited),
            Err(error) if error.is_passing() || error.is(401) || matches!(error, ApiError::Timeout(..)) => {
                error.to_string()
            }
            Err(error) => {
                return Err(anyhow::Error::new(error)
                    .context(format!("cannot take the lock {}", run.lock.key()))
                    .into());
            }
        };
        (has_waited, was_denied) = (true, false);
        pause.because(run, reason).await;
    }
    Ok(true)
}

fn go_without(run: &mut Run<'_>, error: &ApiError) -> Result<(), Stop> {
    run.is_without_lock = true;
    let message = format!(
        "The Lease {} could not be taken, so another run may be draining at the same time: {error}",
        run.lock.key()
    );
    run.ui.event(&Event::notice(format!("Warning: {message}")));
    let advice = Remedy::Advice("have get, create and update on leases granted, or name another with --lock".into());
    run.stand(Finding::new(Code::Unchecked, Severity::Warning, message).or(advice))
}
