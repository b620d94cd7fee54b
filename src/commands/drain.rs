//! A drain without a command.

use std::time::Duration;

use itertools::Itertools;
use tokio::time::timeout_at;

use super::consent::{self, Ask};
use super::driver::Driver;
use super::{Run, Stop, turn};
use crate::cluster::events::Reason;
use crate::cluster::read::Reading;
use crate::drain::{Deadline, DrainOptions, Ending, verdict};
use crate::event::{Event, EventKind};
use crate::output::{self, Verdict, prompt};
use crate::plan::{Code, Finding, Plan, Planner, Severity};
use crate::snapshot::{Snapshot, Str};
use crate::text::{quoted, some_of};

/// On a dying node, pods are to have stopped this long before the end, since a kubelet takes a moment to say so.
const TIME_TO_CONFIRM: Duration = Duration::from_secs(3);
const TIME_TO_REPORT: Duration = Duration::from_secs(1);

pub async fn run(run: &mut Run<'_>) -> Result<Verdict, Stop> {
    match attempt(run, Ask::IfThePlanNeedsIt).await {
        // It had nothing to ask about, and has since come upon something to change.
        Err(Stop::Unasked) if prompt::is_possible() => {
            run.lock.release().await;
            run.ui.aside(|layout| layout.paragraph("There is more to do than the plan showed.", "") + "\n");
            attempt(run, Ask::Regardless).await
        }
        ending => ending,
    }
}

async fn attempt(run: &mut Run<'_>, ask: Ask) -> Result<Verdict, Stop> {
    let agreed = consent::obtain(run, ask).await?;
    let names = agreed.reading.resolved.nodes.clone();
    if names.is_empty() {
        return Ok(Verdict::Done);
    }
    let reading = turn::wait(run, &names, (!agreed.was_asked).then_some(agreed.reading)).await?;
    let plan = Planner::new(run.inputs(&reading.snapshot)).plan(&names);
    note_new_plan(run, &reading.snapshot, &names, &plan);
    if plan.is_blocked() {
        return Err(Stop::Blocked);
    }
    if plan.changes_anything() && !run.has_consent {
        return Err(Stop::Unasked);
    }
    for entry in &plan.nodes {
        // It is not waited for, since this drain may be that command's own doing, as in a shutdown hook.
        if let Some(record) = entry.record.as_ref().filter(|record| record.attended_until > Some(run.api.now())) {
            let message = format!("The roll of {} is at work on it, and will put it back in service.", record.author());
            run.ui.event(&Event::on_node(EventKind::Notice, entry.node.name(), &message));
            run.add_finding(Finding::new(Code::CommandRunning, Severity::Warning, message).on(&entry.node))?;
        }
    }
    let result = nodes(run, reading, &plan).await;
    if matches!(result, Err(Stop::Incomplete(_) | Stop::Interrupted)) {
        let typed = run.options.typed.iter().map(|word| quoted(word).into_owned());
        let again = typed.chain(agreed.flags.into_iter().unique()).join(" ");
        run.account.next.insert(0, (format!("kubectl safe-drain {again}"), "carry on"));
    }
    result.map(|()| Verdict::Done)
}

/// Takes in the plan as the cluster is now. What was accepted at the prompt covers only the pods shown there.
pub fn note_new_plan(run: &mut Run<'_>, snapshot: &Snapshot, names: &[Str], plan: &Plan) {
    run.account.update(plan);
    let deleted = names.iter().filter(|name| snapshot.nodes.named(name).is_none()).cloned().collect_vec();
    run.account.note_missing(&deleted, Verdict::Done);
    if plan.is_blocked() && run.options.format.is_for_people() {
        let open = plan.findings.iter().filter(|finding| finding.is_open()).cloned().collect_vec();
        let late = open.iter().flat_map(Finding::pod_key).unique().join(", ");
        let late = if late.is_empty() { late } else { format!(": {late}") };
        run.ui.show(|layout| layout.paragraph(&format!("The cluster has changed since the plan{late}."), ""));
        run.ui.show(|layout| output::plan::render_findings(layout, &open, run.account.plan.nodes.len() > 1));
    }
}

async fn nodes(run: &mut Run<'_>, reading: Reading, plan: &Plan) -> Result<(), Stop> {
    let (options, watchdog, names) = (run.options, run.watchdog, plan.node_names());
    let deadline = options.dies_in.and_then(|life| {
        let stop_by = run.started().checked_add(life - TIME_TO_CONFIRM.min(life / 4)).ok()?;
        Some(Deadline { stop_by, deletes: options.deletes_when_due })
    });
    let mut driver =
        Driver::new(run, DrainOptions { wait_ready: options.wait_ready, deadline, ..DrainOptions::default() });
    let last_moment = options.dies_in.map(|life| run.began + (life - TIME_TO_REPORT.min(life / 12)));
    let driving = watchdog.guard(async {
        driver.take_on(run, reading, plan, |_| None).await?;
        loop {
            let ended = driver.advance(run).await?;
            if !ended.is_empty() {
                return Ok(ended);
            }
            driver.status(run).into_iter().for_each(|status| run.ui.status(status));
            driver.changed(run).await;
        }
    });
    let ending = match last_moment {
        Some(last_moment) => timeout_at(last_moment, driving).await.ok(),
        None => Some(driving.await),
    };
    run.ui.clear_status();
    let as_it_stands =
        |name: &Str| (name.clone(), if driver.remaining(run, name) == 0 { Ending::Drained } else { Ending::Stuck });
    let (ended, stop) = match ending.unwrap_or_else(|| Ok(names.iter().map(as_it_stands).collect())) {
        Ok(ended) => {
            let failure = driver.failure(run, &ended);
            (ended, failure)
        }
        Err(Stop::Unasked) => return Err(Stop::Unasked),
        Err(stop) => (Vec::new(), Some(stop)),
    };
    if let Some(life) = options.dies_in {
        watchdog.end_cleanup_by(run.began + life);
    }
    // Where one node fails and all are to be restored, none has ended by itself.
    let is_drained = |ending| ending == Ending::Drained && !(stop.is_some() && options.restore_on_failure);
    let drained = ended.iter().filter(|(_, ending)| is_drained(*ending)).map(|(name, _)| name).collect_vec();
    drained.iter().for_each(|name| drop(driver.close(run, name, Verdict::Done)));
    let drained = drained.iter().filter_map(|name| driver.node(name)).filter(|_| plan.changes_anything()).collect_vec();
    watchdog.clean_up(run.announce(&drained, Reason::Drained, "Drained, and may be switched off")).await;
    if let Some(stop) = stop {
        let (stop, kept) = driver.abandon(run, stop, |_| false).await;
        run.account.next.extend((!kept.is_empty()).then(|| (run.restore_command(&names), "undo")));
        return Err(stop);
    }
    match verdict::latecomers(&options.targets.choice, &driver.cache.snapshot().nodes, &names).as_slice() {
        [] => Ok(()),
        late => {
            late.iter()
                .for_each(|name| run.account.set(name, Verdict::Incomplete, Some("it is still in service".into())));
            Err(Stop::Incomplete(format!("{} came to match the selector meanwhile", some_of(late, 5))))
        }
    }
}
