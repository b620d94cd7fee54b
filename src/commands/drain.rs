//! A drain without a command, and the draining of one turn of a roll.

use std::time::Duration;

use anyhow::Context;
use futures::future::join_all;
use itertools::Itertools;
use tokio::time::timeout;

use super::consent::{self, Ask};
use super::driver::Driver;
use super::turn::{self, Turn};
use super::{Run, Stop, restore};
use crate::cluster::cache::Cache;
use crate::cluster::nodes::{self, Cordon};
use crate::cluster::read::{Depth, Reading};
use crate::drain::{Drain, Ending, Outcome, Patience};
use crate::event::{Event, EventKind};
use crate::output::{self, Verdict, prompt};
use crate::plan::targets::Targets;
use crate::plan::{Finding, Plan, Planner};
use crate::snapshot::{Kind, Str, WorkloadId};
use crate::stored::Record;
use crate::text::{count, quoted};

const LAST_REPLIES: Duration = Duration::from_secs(1);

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
    let turn = Turn::new(run, &agreed.reading.snapshot.nodes, &names, names.len());
    let (reading, names) = turn::wait(run, &turn, Some(agreed.reading).filter(|_| !agreed.was_asked)).await?;
    let plan = plan_again(run, &reading, &names);
    if plan.is_blocked() {
        return Err(Stop::Blocked);
    }
    if plan.changes_anything() && !run.has_consent {
        return Err(Stop::Unasked);
    }
    let result = nodes(run, reading, &plan).await;
    if matches!(result, Err(Stop::Incomplete(_) | Stop::Interrupted)) {
        let again = run
            .options
            .typed
            .iter()
            .map(|word| quoted(word).into_owned())
            .chain(agreed.flags.into_iter().unique())
            .join(" ");
        run.account.next.insert(0, (format!("kubectl safe-drain {again}"), "carry on"));
    }
    result.map(|_| Verdict::Done)
}

/// The plan as the cluster is now. What was accepted at the prompt covers only the pods shown there.
pub fn plan_again(run: &mut Run<'_>, reading: &Reading, names: &[Str]) -> Plan {
    let plan = Planner::new(run.inputs(&reading.snapshot)).plan(names);
    run.account.update(&plan);
    let deleted = names.iter().filter(|name| reading.snapshot.nodes.named(name).is_none()).cloned().collect_vec();
    run.account.note_missing(&deleted, Verdict::Done);
    if plan.is_blocked() && run.options.format.is_for_people() {
        let open = plan.findings.iter().filter(|finding| finding.is_open()).cloned().collect_vec();
        let late = open.iter().flat_map(Finding::pod_key).unique().join(", ");
        let late = if late.is_empty() { late } else { format!(": {late}") };
        run.ui.show(|layout| layout.paragraph(&format!("The cluster has changed since the plan{late}."), ""));
        run.ui.show(|layout| output::plan::render_findings(layout, &open, run.account.plan.nodes.len() > 1));
    }
    plan
}

/// Drains the nodes of a plan. Returns the workloads that wait for them to come back, with the pods each had.
pub async fn nodes(run: &mut Run<'_>, reading: Reading, plan: &Plan) -> Result<Vec<(WorkloadId, u32)>, Stop> {
    let (names, watchdog) = (plan.node_names(), run.watchdog);
    let drain = Drain::new(run.inputs(&reading.snapshot), plan, patience(run, plan));
    let owners = [Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::ReplicationController];
    let kinds = [[Kind::Node, Kind::Pod, Kind::PodDisruptionBudget, Kind::VolumeAttachment], owners].concat();
    let cache = Cache::start(&run.api, run.scope(Targets::named(&names), Depth::Exact), kinds, reading);
    let mut driver = Driver::new(drain, cache);
    let ending = watchdog.guard(async {
        cordon(run, &mut driver, plan).await?;
        driver.drive(run).await
    });
    let ending = ending.await;
    run.ui.clear_status();
    if matches!(ending, Err(Stop::Unasked)) {
        return Err(Stop::Unasked);
    }
    if !matches!(ending, Ok(Ending::Drained)) {
        watchdog.clean_up(timeout(LAST_REPLIES, driver.collect_replies(run))).await;
    }
    let stop = record_outcome(run, &driver, &names, ending);
    let Some(stop) = stop else { return Ok(driver.drain.waiting_for_the_nodes()) };
    if driver.drain.may_have_released() && watchdog.clean_up(restore::hand_back_pods(run, &names)).await.is_none() {
        run.ui.event(&Event::notice("There was no time to hand released pods back; either command below does it."));
    }
    let has_evicted =
        run.account.results.iter().any(|result| result.was_asked && names.contains(result.entry.pod.node()));
    let to_restore = match stop {
        _ if run.options.restore_on_failure => names.clone(),
        // An error before any eviction leaves the nodes as they were.
        Stop::Error(_) if !has_evicted => {
            plan.nodes.iter().filter(|node| node.record.is_none()).map(|node| node.node.name().clone()).collect()
        }
        _ => Vec::new(),
    };
    let is_restored =
        !to_restore.is_empty() && matches!(watchdog.clean_up(restore::nodes(run, &to_restore)).await, Some(Ok(())));
    if !is_restored {
        run.account.next.push((run.restore_command(&names), "undo"));
    }
    Err(match stop {
        Stop::Error(error) if has_evicted => Stop::Incomplete(format!("{error:#}")),
        other => other,
    })
}

fn patience(run: &Run<'_>, plan: &Plan) -> Patience {
    let now = run.api.now();
    let labelled =
        plan.nodes.iter().map(|node| node.record.as_ref().and_then(|record| record.left_load_balancers).unwrap_or(now));
    let not_before = run.options.leave_load_balancers.and_then(|delay| labelled.max()?.checked_add(delay).ok());
    Patience { wait_ready: run.options.wait_ready, not_before: not_before.unwrap_or(now) }
}

/// All are cordoned before any pod moves, so that none moves twice.
async fn cordon(run: &Run<'_>, driver: &mut Driver, plan: &Plan) -> anyhow::Result<()> {
    let leaves_load_balancers = run.options.leave_load_balancers.is_some();
    let cordons = plan.nodes.iter().map(|entry| {
        let pods = driver.drain.record_for(entry.node.name());
        nodes::cordon(&run.api, &entry.node, Cordon { by: &run.who, leaves_load_balancers, pods })
    });
    for (entry, cordoned) in plan.nodes.iter().zip(join_all(cordons).await) {
        let (name, store) = (entry.node.name(), &mut driver.cache.snapshot_mut().nodes);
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
    }
    // The load balancers' time counts from when the label is on.
    driver.drain.set_patience(patience(run, plan));
    Ok(())
}

fn record_outcome(run: &mut Run<'_>, driver: &Driver, names: &[Str], ending: Result<Ending, Stop>) -> Option<Stop> {
    let inputs = run.inputs(driver.cache.snapshot());
    let (results, mut waiting) = (driver.drain.results(inputs), driver.drain.waiting_besides_pods(inputs));
    waiting.extend(driver.cache.trouble());
    let unfinished =
        results.iter().filter(|result| !result.outcome.as_ref().is_some_and(Outcome::is_success)).collect_vec();
    for name in names {
        let verdict = match &ending {
            Ok(Ending::Drained) => Verdict::Done,
            // In a roll, no node of this turn gets its command.
            Ok(Ending::Stuck) if run.options.roll.is_some() => Verdict::Incomplete,
            Ok(Ending::Stuck) if unfinished.iter().all(|result| result.entry.pod.node() != name) => Verdict::Done,
            Err(Stop::Interrupted) => Verdict::Interrupted,
            Err(Stop::Error(_)) => Verdict::Error,
            _ => Verdict::Incomplete,
        };
        if verdict == Verdict::Done {
            run.ui.event(&Event::on_node(EventKind::Drained, name, "drained"));
        }
        let is_deleted = driver.cache.snapshot().nodes.named(name).is_none();
        run.account.set(name, verdict, is_deleted.then(|| "the Node was deleted meanwhile".into()));
    }
    let stop = match ending {
        Ok(Ending::Drained) => None,
        Ok(Ending::Stuck) => Some(Stop::Incomplete(format!("{} could not be moved", count(unfinished.len(), "pod")))),
        Ok(Ending::Uncordoned(name)) => {
            Some(Stop::Incomplete(format!("somebody put {name} back in service (uncordoned it)")))
        }
        Err(stop) => Some(stop),
    };
    // The drain has judged these again.
    run.account.plan.findings.retain(|finding| !(finding.is_open() && finding.is_about_a_pod_on(names)));
    driver.drain.later_findings().iter().for_each(|finding| finding.clone().put_in(&mut run.account.plan.findings));
    if !matches!(stop, Some(Stop::Error(_))) || results.iter().any(|result| result.was_asked) {
        run.account.results.extend(results);
        run.account.waiting.extend(waiting);
    }
    stop
}
