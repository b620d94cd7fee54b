//! `--plan` and `--audit`, and the plan that a drain opens with.

use std::path::Path;

use itertools::Itertools;
use jiff::Timestamp;

use super::{Run, Stop, Watchdog};
use crate::cli::{Mode, Options};
use crate::cluster::read::Depth;
use crate::dump;
use crate::output::{self, Account, Source, Ui, Verdict};
use crate::plan::targets::Resolved;
use crate::plan::{Inputs, Planner, roll};
use crate::snapshot::Str;
use crate::text::count;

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
    account.plan = match (&options.roll, &options.limit) {
        _ if options.mode == Mode::Audit => {
            Planner::new(inputs).plan_in_turns(&nodes.iter().map(|name| vec![name.clone()]).collect_vec())
        }
        (Some(roll), Some(limit)) => {
            let plan = roll::plan(inputs, nodes, limit, (!roll.restart).then_some(&roll.hash))?;
            let to_do = plan.node_names();
            nodes.iter().filter(|name| !to_do.contains(name)).for_each(|name| account.set(name, Verdict::Done, None));
            plan
        }
        (_, Some(limit)) if limit.of(inputs.snapshot.nodes.len()) < nodes.len() => {
            let targets = count(nodes.len(), "node");
            return Err(Stop::Usage(format!(
                "--max-unavailable is below the {targets} that would be drained together; give a command to take them in turns"
            )));
        }
        _ => Planner::new(inputs).plan(nodes),
    };
    Ok(())
}
