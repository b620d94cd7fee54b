//! A drain with a command: the nodes take turns.

use std::sync::Arc;

use anyhow::Context;
use futures::future::try_join_all;
use itertools::Itertools;

use super::consent::{self, Ask};
use super::turn::{self, Turn};
use super::{Run, Stop, drain, service};
use crate::cli::Roll;
use crate::cluster::{ApiError, nodes};
use crate::event::Event;
use crate::output::{Fleet, Verdict};
use crate::plan::Finding;
use crate::snapshot::{Node, Store, Str};

pub async fn run(run: &mut Run<'_>, roll: &Roll) -> Result<Verdict, Stop> {
    let targets = consent::obtain(run, Ask::IfThePlanNeedsIt).await?.reading.resolved.nodes;
    let to_do = run.account.plan.node_names();
    let done = targets.iter().filter(|name| !to_do.contains(name)).cloned().collect();
    let mut progress = Progress {
        fleet: Fleet { done, in_progress: Vec::new(), waiting: to_do },
        has_changed: false,
        has_drained: false,
    };
    let result = take_turns(run, roll, &targets, &mut progress).await;
    let is_complete = result.is_ok();
    if is_complete || progress.has_changed {
        tidy(run, &targets, is_complete).await;
    }
    let stop = match result {
        Ok(()) => return Ok(Verdict::Done),
        Err(Stop::Blocked) if progress.has_drained => {
            Stop::Incomplete(format!("a blocker has appeared on {}", progress.fleet.in_progress.iter().join(", ")))
        }
        Err(Stop::Error(error)) if progress.has_drained => Stop::Incomplete(format!("{error:#}")),
        Err(stop) => stop,
    };
    if matches!(stop, Stop::Incomplete(_) | Stop::Interrupted) && progress.has_changed {
        run.ui.event(&Event::notice("The same command line resumes this roll for the next 24 hours."));
        let touched = [progress.fleet.done, progress.fleet.in_progress].concat();
        run.account.next = vec![(run.restore_command(&touched), "give the roll up")];
    }
    Err(stop)
}

struct Progress {
    fleet: Fleet,
    has_changed: bool,
    has_drained: bool,
}

async fn take_turns(run: &mut Run<'_>, roll: &Roll, targets: &[Str], progress: &mut Progress) -> Result<(), Stop> {
    let (watchdog, api) = (run.watchdog, run.api.clone());
    while !progress.fleet.waiting.is_empty() {
        watchdog.restart();
        let all = watchdog.while_reading(nodes::all(&api, false)).await?;
        let (present, deleted): (Vec<_>, Vec<_>) =
            progress.fleet.waiting.drain(..).partition(|name| all.named(name).is_some());
        run.account.note_missing(&deleted, Verdict::Done);
        progress.fleet.waiting = present;
        if progress.fleet.waiting.is_empty() {
            break;
        }
        let turn = Turn::new(run, &all, &progress.fleet.waiting, targets.len());
        let (reading, names) = turn::wait(run, &turn, None).await?;
        progress.fleet.waiting.retain(|name| !names.contains(name));
        progress.fleet.in_progress.clone_from(&names);
        run.ui.fleet(progress.fleet.clone());
        let plan = drain::plan_again(run, &reading, &names);
        // Once the roll is under way, a blocked pod holds up only itself.
        let can_go_round = |finding: &Finding| progress.has_drained && finding.is_about_a_pod_on(&names);
        if plan.findings.iter().any(|finding| finding.is_open() && !can_go_round(finding)) {
            return Err(Stop::Blocked);
        }
        let all = &reading.snapshot.nodes;
        let is_first = !std::mem::replace(&mut progress.has_changed, true);
        let marking = async {
            // With marks of the run before still on, a second failure would skip nodes that this one has not done.
            each(all, if is_first && roll.restart { targets } else { &[] }, |node| nodes::unmark(&api, node)).await?;
            Ok(each(all, &progress.fleet.waiting, |node| nodes::set_pending(&api, node, true))
                .await
                .context("cannot taint the nodes to come")?)
        };
        watchdog.guard(marking).await?;
        let stranded = drain::nodes(run, reading, &plan).await?;
        progress.has_drained = true;

        service::nodes(run, roll, &plan.node_names()).await?;
        progress.fleet.done.append(&mut progress.fleet.in_progress);
        let all = watchdog.unless_interrupted(async { Ok(nodes::all(&api, false).await?) }).await?;
        let is_back = |name: &Str| all.named(name).is_some_and(|node| !node.spec.unschedulable);
        if !stranded.is_empty() && names.iter().all(is_back) {
            service::await_recovery(run, &stranded).await?;
        }
    }
    Ok(())
}

async fn each<'a, F>(all: &'a Store<Node>, names: &[Str], change: impl Fn(&'a Arc<Node>) -> F) -> Result<(), ApiError>
where
    F: Future<Output = Result<Option<Arc<Node>>, ApiError>>,
{
    try_join_all(names.iter().filter_map(|name| all.named(name)).map(change)).await.map(drop)
}

/// The taints go however the roll ends. The marks stay until it is complete, so that it can resume.
async fn tidy(run: &Run<'_>, targets: &[Str], is_complete: bool) {
    let api = &run.api;
    let tidying = async {
        let all = nodes::all(api, false).await?;
        let tidy_one = |node| async move {
            match nodes::set_pending(api, node, false).await? {
                Some(node) if is_complete => nodes::unmark(api, &node).await,
                other => Ok(other),
            }
        };
        anyhow::Ok(each(&all, targets, tidy_one).await?)
    };
    let result = if is_complete { Some(tidying.await) } else { run.watchdog.clean_up(tidying).await };
    if let Err(error) = result.unwrap_or_else(|| Err(anyhow::anyhow!("there was no time"))) {
        run.ui.event(&Event::notice(format!(
            "Warning: the roll's taints or marks remain ({error:#}); --restore removes them."
        )));
    }
}
