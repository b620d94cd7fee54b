//! `--plan` and `--audit`, and the plan that a drain opens with.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use super::{Run, Stop, Watchdog};
use crate::cli::{Format, Mode, Options};
use crate::cluster::read::Depth;
use crate::dump;
use crate::output::question::Answer;
use crate::output::{self, Account, Source, Ui, Verdict, saved_policy};
use crate::plan::overview::Overview;
use crate::plan::targets::Resolved;
use crate::plan::{Finding, Inputs, Plan, Planner, roll, schedule};
use crate::snapshot::Str;
use crate::text::count;

pub async fn live(run: &mut Run<'_>) -> Result<Verdict, Stop> {
    let reading = run.watchdog.while_reading(run.read(run.options.targets.clone(), Depth::Preview)).await?;
    run.access = Arc::new(run.access.for_preview());
    let plan = make_plan(run.options, Some(&run.who), run.inputs(&reading.snapshot), &reading.resolved.nodes)?;
    run.account.overview = overview(run.options, run.inputs(&reading.snapshot), &reading.resolved);
    let verdict = present(run.options, run.ui, plan, &reading.resolved, run.account);
    std::mem::forget(reading);
    verdict
}

pub async fn from_dump(
    options: &Options,
    ui: &Ui,
    watchdog: &Watchdog,
    account: &mut Account,
    path: &Path,
) -> Result<Verdict, Stop> {
    account.source = Some(Source::Dump(path.to_owned()));
    let path = path.to_owned();
    let dump = watchdog.while_reading(async { tokio::task::spawn_blocking(move || dump::read(&path)).await? }).await?;
    let now = dump.taken.unwrap_or_else(Timestamp::now);
    let inputs = Inputs { snapshot: &dump.snapshot, settings: &options.settings, access: None, now };
    let resolved = options.targets.resolve(&dump.snapshot.nodes)?;
    account.overview = overview(options, inputs, &resolved);
    let verdict = present(options, ui, make_plan(options, None, inputs, &resolved.nodes)?, &resolved, account);
    // Freeing a large cluster pod by pod takes a noticeable time, and the process is about to end.
    std::mem::forget(dump);
    verdict
}

fn overview(options: &Options, inputs: Inputs<'_>, resolved: &Resolved) -> Option<Overview> {
    (options.mode == Mode::Audit).then(|| Overview::of(inputs.snapshot, &resolved.nodes, inputs.now))
}

fn present(
    options: &Options,
    ui: &Ui,
    plan: Plan,
    resolved: &Resolved,
    account: &mut Account,
) -> Result<Verdict, Stop> {
    account.open_with(plan, &resolved.nodes);
    account.note_missing(&resolved.missing, Verdict::Ready);
    if options.mode == Mode::Plan && options.format.is_for_people() {
        ui.show(|layout| output::plan::render(layout, account, options.roll.as_ref()));
    }
    // The file is a proposal to review, so it accepts what a team usually decides once and for all.
    let proposed = account.plan.findings.iter().filter(|finding| finding.is_open() && finding.code.is_about_volumes());
    let proposed = proposed.filter(|_| options.save_policy.is_some()).map(|finding| (Answer::Accept, finding.clone()));
    save_policy(options, ui, &proposed.collect_vec(), account)?;
    Ok(if account.plan.is_blocked() { Verdict::Blocked } else { Verdict::Ready })
}

/// A run saves its policy once, before it changes anything.
pub fn save_policy(
    options: &Options,
    ui: &Ui,
    answers: &[(Answer, Finding)],
    account: &mut Account,
) -> Result<(), Stop> {
    let Some(path) = options.save_policy.as_ref().filter(|_| !account.has_saved_policy) else { return Ok(()) };
    saved_policy::write(path, &saved_policy::render(options, answers, &account.plan.findings))?;
    account.has_saved_policy = true;
    // A long audit would push it off the screen, so its summary says it.
    if options.mode != Mode::Audit || !matches!(options.format, Format::Table | Format::Wide) {
        ui.say(&saved_policy::notice(path));
    }
    Ok(())
}

/// Plans for all the nodes, in the groups in which this mode would take them.
pub fn make_plan(options: &Options, by: Option<&str>, inputs: Inputs<'_>, nodes: &[Str]) -> Result<Plan, Stop> {
    match (&options.roll, &options.limit) {
        (_, Some(limit)) if options.mode == Mode::Audit => Ok(schedule::plan(inputs, nodes, limit, nodes.len())),
        _ if options.mode == Mode::Audit => {
            Ok(Planner::new(inputs).plan_in_turns(&nodes.iter().map(|name| vec![name.clone()]).collect_vec()))
        }
        (Some(roll), Some(limit)) => {
            Ok(roll::plan(inputs, nodes, limit, roll::Identity { hash: &roll.hash, start: roll.start, by })?)
        }
        (_, Some(limit)) if limit.of(inputs.snapshot.nodes.len()).is_some_and(|most| most < nodes.len()) => {
            let targets = count(nodes.len(), "node");
            Err(Stop::Usage(format!(
                "--max-unavailable is below the {targets} that would be drained together; give a command to take them in turns"
            )))
        }
        _ => Ok(Planner::new(inputs).plan(nodes)),
    }
}
