//! Waiting until this run may change the cluster: its turn under `--max-unavailable`, then the lock.

use std::time::{Duration, Instant};

use itertools::Itertools;

use super::{Run, Stop, preview};
use crate::cluster::lock::Attempt;
use crate::cluster::read::{Depth, Reading};
use crate::cluster::{ApiError, nodes};
use crate::event::{Event, Status, Waiting};
use crate::output::Verdict;
use crate::plan::roll::Start;
use crate::plan::targets::Targets;
use crate::plan::{Code, Finding, Remedy, Severity, turns};
use crate::snapshot::{Node, Store, Str};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A restarting server denies everything for a moment.
const SECOND_OPINION_AFTER: Duration = Duration::from_millis(300);

/// Reads the cluster and plans. What another run does makes PDBs allow less and takes up capacity for a while,
/// which is no reason to give up, so such a plan is made again after that run.
pub async fn first_plan(run: &mut Run<'_>) -> Result<Reading, Stop> {
    let watchdog = run.watchdog;
    let first_look = async {
        // The Lease comes first: only then does an unchanged one prove that the reading is still true.
        let is_locked = !run.is_without_lock && matches!(run.lock.look().await, Ok(Some(_)));
        Ok((run.read(run.options.targets.clone(), Depth::Drain).await?, is_locked))
    };
    let (mut reading, is_locked) = watchdog.while_reading(first_look).await?;
    replan(run, &reading)?;
    run.account.note_missing(&reading.resolved.missing, Verdict::Done);
    let open = run.account.plan.findings.iter().filter(|finding| finding.is_open()).map(|finding| finding.code);
    // Another roll removes its marks and its records when it is complete.
    let may_pass =
        |code: Code| code.can_pass_with_time() || matches!(code, Code::UnfinishedRoll | Code::DrainedByOther);
    let may_all_pass = open.map(may_pass).all_equal_value() == Ok(true);
    let names = reading.resolved.nodes.clone();
    if may_all_pass && (is_locked || check(run, &reading.snapshot.nodes, &names).is_err()) {
        reading = wait(run, &names, None).await?;
        replan(run, &reading)?;
    }
    Ok(reading)
}

pub fn replan(run: &mut Run<'_>, reading: &Reading) -> Result<(), Stop> {
    let plan = preview::make_plan(run.options, Some(&run.who), run.inputs(&reading.snapshot), &reading.resolved.nodes)?;
    run.account.open_with(plan, &reading.resolved.nodes);
    Ok(())
}

/// The error is what is in the way.
fn check(run: &mut Run<'_>, all: &Store<Node>, names: &[Str]) -> Result<(), String> {
    let options = run.options;
    let limit = |total| options.limit.as_ref().and_then(|limit| limit.of(total));
    match options.roll {
        // A plain drain may be the command's own doing, as in a shutdown hook, so only a roll stands back for a claim.
        None => turns::check(all, names, limit(all.len())),
        Some(_) => check_other_rolls(run, all, names).and(turns::check_roll(all, names, names, limit(names.len()))),
    }
}

/// The error names one of these nodes that another roll may not be done with.
pub fn check_other_rolls(run: &mut Run<'_>, all: &Store<Node>, names: &[Str]) -> Result<(), String> {
    let now = run.api.now();
    run.command_claims.check(all, names, now)?;
    let roll = run.options.roll.as_ref().filter(|roll| roll.start == Start::ByCommand);
    roll.map_or(Ok(()), |roll| turns::check_marks(all, names, &roll.hash, now))
}

/// Returns with the lock held, and a reading taken under it. An `earlier` reading is used if no other run can
/// have changed anything since.
pub async fn wait(run: &mut Run<'_>, names: &[Str], mut earlier: Option<Reading>) -> Result<Reading, Stop> {
    let watchdog = run.watchdog;
    let mut pause = Pause::default();
    watchdog.progress(Duration::ZERO);
    let result = watchdog.guard(async {
        loop {
            let has_no_limit = run.options.limit.is_none();
            if !earlier.as_ref().map_or(has_no_limit, |reading| check(run, &reading.snapshot.nodes, names).is_ok()) {
                earlier = None;
                await_turn(run, names, &mut pause).await;
            }
            let is_undisturbed = take_lock(run, &mut pause).await?;
            let reading = match earlier.take().filter(|_| is_undisturbed) {
                Some(reading) => reading,
                None => run.read(Targets::named(names), Depth::Drain).await?,
            };
            match check(run, &reading.snapshot.nodes, names) {
                Ok(()) => return Ok(reading),
                // The run whose node is in the way may need the lock to get on.
                Err(_) => run.lock.release().await,
            }
        }
    });
    let result = result.await;
    run.ui.clear_status();
    watchdog.progress(Duration::ZERO);
    run.account.waiting.extend(pause.waiting().filter(|_| result.is_err()));
    result
}

/// What the run is waiting for, said once and then kept on display.
#[derive(Default)]
pub struct Pause(Option<(String, Instant)>);

impl Pause {
    pub fn note(&mut self, run: &Run<'_>, reason: String) {
        if self.0.as_ref().is_none_or(|(known, _)| *known != reason) {
            run.ui.event(&Event::notice(format!("Waiting: {reason}")));
            self.0 = Some((reason, Instant::now()));
        }
    }

    pub fn waiting(&self) -> Option<Waiting> {
        self.0.as_ref().map(|(reason, since)| Waiting::of_run(reason, since.elapsed()))
    }

    async fn because(&mut self, run: &Run<'_>, reason: String) {
        self.note(run, reason);
        run.ui.status(Status { waiting: self.waiting().into_iter().collect(), ..Status::default() });
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn await_turn(run: &mut Run<'_>, names: &[Str], pause: &mut Pause) {
    loop {
        let started = Instant::now();
        let all = nodes::all(&run.api, true).await.map_err(|error| format!("{error:#}"));
        let Err(obstacle) = all.and_then(|all| check(run, &all, names)) else { return };
        // A long list is asked for less often.
        tokio::time::sleep(started.elapsed() * 4).await;
        pause.because(run, obstacle).await;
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
            Err(error) if error.is(403) || error.is_admission_denial() => {
                return go_without(run, &error).map(|()| !has_waited);
            }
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
    run.add_finding(Finding::new(Code::Unchecked, Severity::Warning, message).or(advice))
}
