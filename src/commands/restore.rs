//! `--restore`, and the same undoing after a failed drain.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::future::{join_all, try_join_all};
use itertools::Itertools;

use super::turn::Pause;
use super::{Run, Stop, consent};
use crate::cli::Mode;
use crate::cluster::events::Reason;
use crate::cluster::undo::{self, Undone};
use crate::cluster::{nodes, pods};
use crate::event::{Event, EventKind, Waiting};
use crate::output::{Verdict, prompt, question};
use crate::plan::turns::Attendance;
use crate::plan::{Code, Consent, Finding, Remedy, Severity};
use crate::snapshot::{Node, Pod, Str};
use crate::stored::{Record, Stored};

pub const BACK: &str = "back in service";
const BACK_UNDONE: &str = "back in service, and the command was not run";
pub const STAYS_CORDONED: &str = "it stays cordoned, since that was somebody else's doing";
const IN_SERVICE: &str = "back in its Services";
/// Only a courtesy to the next plan, so it must leave time for the rest of the cleaning up.
const TIME_FOR_ADOPTION: Duration = Duration::from_millis(700);
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub async fn run(run: &mut Run<'_>) -> Result<Verdict, Stop> {
    let (api, watchdog) = (run.api.clone(), run.watchdog);
    let look = async {
        let all = nodes::all(&api, false).await?;
        let resolved = run.options.targets.resolve(&all)?;
        let touched = try_join_all(resolved.nodes.iter().map(|name| pods::touched_on(&api, name))).await;
        Ok((all, resolved, touched.context("cannot read the pods")?.concat()))
    };
    let (all, resolved, touched) = watchdog.while_reading(look).await?;
    let mut targets = all.all_named(&resolved.nodes).cloned().collect_vec();
    for node in &targets {
        Record::read(&node.metadata).with_context(|| format!("cannot tell what was done to {}", node.name()))?;
    }
    let has_work = !touched.is_empty() || targets.iter().any(|node| nodes::has_anything_to_restore(node));
    if !run.options.yes && has_work {
        if !prompt::is_possible() {
            return Err(Stop::Unasked);
        }
        run.ui.aside(|layout| crate::output::plan::source(layout, run.account).join("\n"));
        let summary = question::restoring(&targets, touched.len());
        watchdog.unless_interrupted(consent::proceed(&summary)).await?;
        watchdog.restart();
        targets = watchdog.while_reading(read(run, &resolved.nodes)).await?;
    }
    resolved.missing.iter().for_each(|name| run.account.set(name, Verdict::Done, Some("there is no such Node".into())));
    resolved.nodes.iter().for_each(|name| run.account.set(name, Verdict::Incomplete, None));
    let restoring = async {
        let targets = unattended(run, targets).await?;
        let are_all_back = touched.is_empty() || self::pods(run, &resolved.nodes).await;
        put_back(run, &targets).await?;
        Ok(are_all_back)
    };
    let are_all_back = watchdog.guard(restoring).await?;
    for (name, node) in &mut run.account.nodes {
        if run.account.waiting.iter().all(|item| item.node.as_ref() != Some(name)) {
            node.verdict = Verdict::Done;
        }
    }
    if are_all_back { Ok(Verdict::Done) } else { Err(Stop::Incomplete("a pod could not be handed back".into())) }
}

async fn read(run: &Run<'_>, names: &[Str]) -> anyhow::Result<Vec<Arc<Node>>> {
    let found = try_join_all(names.iter().map(|name| nodes::get(&run.api, name))).await;
    Ok(found.context("cannot read the nodes")?.into_iter().flatten().collect())
}

/// Watches the claims on these nodes for long enough to tell a running roll from a dead one.
async fn unattended(run: &mut Run<'_>, mut targets: Vec<Arc<Node>>) -> Result<Vec<Arc<Node>>, Stop> {
    let (names, mut pause) = (targets.iter().map(|node| node.name().clone()).collect_vec(), Pause::default());
    loop {
        let now = run.api.now();
        let seen = targets.iter().map(|node| (run.command_claims.observe(node, now), node)).collect_vec();
        let with = |wanted| seen.iter().find(|(attendance, _)| *attendance == wanted).map(|(_, node)| *node);
        if let Some((node, record)) = with(Attendance::Renewed).and_then(|node| Some((node, Record::in_force(node)?))) {
            let message = format!(
                "The roll of {} is running its command on it, or waiting for it to come back.",
                record.author()
            );
            let advice = Remedy::Advice("wait for that roll, or stop it".into());
            let finding = Finding::new(Code::CommandRunning, Severity::Blocker, &message).on(node).or(advice);
            run.account.run_findings.push(Finding { consent: Consent::IsNotEnough, ..finding });
            names.iter().for_each(|name| {
                run.account.set(name, Verdict::Blocked, (name == node.name()).then(|| message.clone()))
            });
            return Err(Stop::Blocked);
        }
        let Some(node) = with(Attendance::Unknown) else { return Ok(targets) };
        pause.note(run, format!("a roll's command may still be running on {}", node.name()));
        tokio::time::sleep(LOOK_EVERY).await;
        targets = read(run, &names).await?;
    }
}

/// Puts the pods of these nodes back in their Services and their ReplicaSets. Returns whether all are; the account
/// names those that are not.
pub async fn pods(run: &mut Run<'_>, names: &[Str]) -> bool {
    let (api, ui, mut touched, mut remaining) = (&run.api, run.ui, Vec::new(), Vec::new());
    let mut remains = |node: &Str, pod: Option<&Pod>, reason: String| {
        let subject = pod.map(|pod| pod.key().to_string());
        remaining.push(Waiting { node: Some(node.clone()), subject, ..Waiting::of_run(reason, Duration::ZERO) });
    };
    for (name, listed) in names.iter().zip(join_all(names.iter().map(|name| pods::touched_on(api, name))).await) {
        match listed {
            Ok(pods) => touched.extend(pods),
            Err(error) => remains(name, None, format!("its pods could not be read: {error}")),
        }
    }
    let marked = touched.iter().filter(|pod| pod.is_out_of_services()).collect_vec();
    for (pod, result) in marked.iter().zip(join_all(marked.iter().map(|pod| pods::return_to_services(api, pod))).await)
    {
        match result {
            Ok(_) => {
                ui.event(&Event::on_pod(EventKind::ReturnedToServices, pod, IN_SERVICE));
                let results = run.account.results.iter_mut().filter(|result| result.entry.pod.uid() == pod.uid());
                results.flat_map(|result| &mut result.waiting_on).for_each(|reason| *reason = IN_SERVICE.into());
            }
            Err(error) => {
                remains(pod.node(), Some(pod), format!("out of its Services until its kubelet next looks: {error}"))
            }
        }
    }
    // On a node that dies regardless, a replacement that has started is never undone.
    touched.retain(|pod| pod.is_released() && run.options.dies_in.is_none());
    let results = match undo::surges(api, &touched).await {
        Ok(results) => results.into_iter().map(|result| result.map_err(|error| error.to_string())).collect_vec(),
        Err(error) => touched.iter().map(|_| Err(error.to_string())).collect(),
    };
    let mut handed_back = Vec::new();
    for (pod, result) in touched.iter().zip(results) {
        match result {
            Ok(Undone::HandedBack(now)) => {
                handed_back.extend(now);
                ui.event(&Event::on_pod(EventKind::Readopted, pod, "handed back to its ReplicaSet"));
            }
            Ok(Undone::Evicted) => {
                ui.event(&Event::on_pod(EventKind::Evicted, pod, "evicted, as a rollout has replaced it"))
            }
            Err(cause) => {
                ui.event(&Event::on_pod(EventKind::Notice, pod, &cause));
                remains(pod.node(), Some(pod), cause);
            }
        }
    }
    let are_all_back = remaining.is_empty();
    run.account.waiting.extend(remaining);
    let _ = tokio::time::timeout(TIME_FOR_ADOPTION, undo::await_adoption(&run.api, handed_back)).await;
    are_all_back
}

/// Puts back nodes that this run has been draining.
pub async fn nodes(run: &mut Run<'_>, names: &[Str]) -> anyhow::Result<()> {
    let mut targets = read(run, names).await?;
    // This drain may be the doing of a roll's command.
    targets.retain(|node| run.command_claims.observe(node, run.api.now()) == Attendance::Nobody);
    put_back(run, &targets).await
}

async fn put_back(run: &mut Run<'_>, targets: &[Arc<Node>]) -> anyhow::Result<()> {
    let (mut result, mut changed) = (Ok(()), Vec::new());
    let restoring = join_all(targets.iter().map(|node| nodes::restore(&run.api, node, None))).await;
    for (before, restored) in targets.iter().zip(restoring) {
        let name = before.name();
        let note = match restored {
            Ok(Some(after)) if Record::in_force(&after).is_some() => {
                result = Err(anyhow::anyhow!("cannot restore {name}: a roll has just begun its command there"));
                continue;
            }
            Ok(Some(after)) if after.spec.unschedulable => STAYS_CORDONED,
            Ok(Some(_)) if before.spec.unschedulable && run.options.roll.is_some() => BACK_UNDONE,
            Ok(Some(_)) if before.spec.unschedulable => BACK,
            Ok(_) => continue,
            Err(error) => {
                result = Err(anyhow::Error::new(error).context(format!("cannot restore {name}")));
                continue;
            }
        };
        // The summary of a --restore says as much.
        if run.options.mode == Mode::Drain || note != BACK {
            run.account.nodes.entry(name.clone()).and_modify(|node| node.note = Some(note.into()));
        }
        run.ui.event(&Event::on_node(EventKind::Restored, name, "restored"));
        changed.extend(Record::holds(before).then(|| before.clone()));
    }
    run.announce(&changed, Reason::Restored, "Restored").await;
    result
}
