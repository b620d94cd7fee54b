//! `--plan` and `--audit`, and the plan that a drain opens with.

use std::path::Path;

use itertools::Itertools;
use jiff::Timestamp;

use super::{Run, Stop, Watchdog};
use crate::cli::{Mode, Options};
use crate::cluster::read::Depth;
use crate::dump;
use crate::output::{self, Account, Source, Ui, Verdict};
use crate::plan::rules::twins;
use crate::plan::targets::Resolved;
use crate::plan::{Code, Finding, Inputs, Planner, Remedy, Severity, waves};
use crate::snapshot::{INTERNAL_IP, Snapshot, Str};
use crate::stored::{Record, Serviced};
use crate::text::{count, elapsed, span};

pub async fn live(run: &mut Run<'_>) -> Result<Verdict, Stop> {
    let reading = run.watchdog.while_reading(run.read(run.options.targets.clone(), Depth::Preview)).await?;
    let (settings, access) = (run.settings.clone(), run.access.clone());
    let inputs = Inputs { snapshot: &reading.snapshot, settings: &settings, access: Some(&access), now: run.api.now() };
    let verdict = present(run.options, run.ui, inputs, &reading.resolved, run.account);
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
    let verdict = present(options, ui, inputs, &options.targets.resolve(&dump.snapshot.nodes)?, account);
    // Freeing a large cluster pod by pod takes a noticeable time, and the process is about to end.
    std::mem::forget(dump);
    verdict
}

fn present(
    options: &Options,
    ui: &Ui,
    inputs: Inputs<'_>,
    resolved: &Resolved,
    account: &mut Account,
) -> Result<Verdict, Stop> {
    make_plan(options, inputs, &resolved.nodes, account)?;
    note_missing(account, &resolved.missing, Verdict::Ready);
    if options.mode == Mode::Plan && options.format.is_for_people() {
        ui.show(|layout| output::plan::render(layout, account, options.roll.as_ref()));
    }
    Ok(if account.plan.is_blocked() { Verdict::Blocked } else { Verdict::Ready })
}

pub fn note_missing(account: &mut Account, missing: &[Str], verdict: Verdict) {
    missing
        .iter()
        .for_each(|name| account.set(name, verdict, Some("there is no such Node, so it counts as drained".into())));
}

/// Plans for all the nodes, in the groups in which this mode would take them.
pub fn make_plan(options: &Options, inputs: Inputs<'_>, nodes: &[Str], account: &mut Account) -> Result<(), Stop> {
    let (planner, snapshot) = (Planner::new(inputs), inputs.snapshot);
    account.plan = match (&options.roll, &options.limit) {
        _ if options.mode == Mode::Audit => {
            planner.plan_in_turns(&nodes.iter().map(|name| vec![name.clone()]).collect_vec())
        }
        (Some(roll), Some(limit)) => {
            refuse_twins(snapshot, nodes)?;
            let marked = nodes.iter().filter(|_| !roll.restart).filter_map(|name| snapshot.nodes.named(name));
            let marked = marked
                .filter(|node| !Record::holds(node))
                .filter_map(|node| Some((node, Serviced::by(&roll.hash, node, inputs.now)?)));
            let skipped: Vec<_> = marked.map(|(node, mark)| already_serviced(inputs, &mark).on(node)).collect();
            let is_skipped = |name: &&Str| skipped.iter().any(|finding| finding.node.as_ref() == Some(name));
            let (done, to_do): (Vec<_>, Vec<_>) = nodes.iter().partition(is_skipped);
            done.into_iter().for_each(|name| account.set(name, Verdict::Done, None));
            let to_do = to_do.into_iter().cloned().collect_vec();
            let mut plan = planner.plan_in_turns(&waves::split(&snapshot.nodes, &to_do, limit.of(nodes.len())));
            plan.findings.extend(skipped);
            plan
        }
        (_, Some(limit)) if limit.of(snapshot.nodes.len()) < nodes.len() => {
            let targets = count(nodes.len(), "node");
            return Err(Stop::Usage(format!(
                "--max-unavailable is below the {targets} that would be drained together; give a command to take them in turns"
            )));
        }
        _ => planner.plan(nodes),
    };
    Ok(())
}

fn already_serviced(inputs: Inputs<'_>, mark: &Serviced) -> Finding {
    let message = format!(
        "This command finished on it {} ago, in a roll that then stopped, so it is skipped.",
        span(elapsed(mark.at, inputs.now))
    );
    let mut finding =
        Finding::new(Code::AlreadyServiced, Severity::Warning, message).or(Remedy::Flag("--restart", "begin anew"));
    inputs.settings.policy.judge(&mut finding);
    finding
}

/// The command for one would stop the other's pods undrained.
fn refuse_twins(snapshot: &Snapshot, nodes: &[Str]) -> anyhow::Result<()> {
    for node in nodes.iter().filter_map(|name| snapshot.nodes.named(name)) {
        if let Some((address, twin)) =
            twins::of(snapshot, node, INTERNAL_IP).into_iter().find(|(_, twin)| nodes.contains(twin.name()))
        {
            anyhow::bail!(
                "{} and {} share the address {address}, so a command would run twice on one machine; drain them without a command",
                node.name(),
                twin.name()
            );
        }
    }
    Ok(())
}
