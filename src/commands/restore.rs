//! `--restore`, and the same undoing after a failed drain.

use anyhow::Context;
use futures::future::{join_all, try_join_all};
use itertools::Itertools;

use super::{Run, Stop, consent, undo};
use crate::cli::Mode;
use crate::cluster::{nodes, pods};
use crate::event::{Event, EventKind, Waiting};
use crate::output::{Verdict, prompt};
use crate::snapshot::Str;
use crate::stored::{Record, Stored};
use crate::text::{count, some_of};

const BACK: &str = "back in service";

pub async fn run(run: &mut Run<'_>) -> Result<Verdict, Stop> {
    let (api, watchdog) = (run.api.clone(), run.watchdog);
    let look = async {
        let all = nodes::all(&api, false).await?;
        let resolved = run.options.targets.resolve(&all)?;
        let released = try_join_all(resolved.nodes.iter().map(|name| pods::released_on(&api, name))).await;
        Ok((all, resolved, released.context("cannot read the pods")?.concat()))
    };
    let (all, resolved, released) = watchdog.while_reading(look).await?;
    let targets = resolved.nodes.iter().filter_map(|name| all.named(name)).collect_vec();
    for node in &targets {
        Record::read(&node.metadata).with_context(|| format!("cannot tell what was done to {}", node.name()))?;
    }
    let touched =
        targets.iter().filter(|node| nodes::has_anything_to_restore(node)).map(|node| node.name()).collect_vec();
    if !run.options.yes && (!touched.is_empty() || !released.is_empty()) {
        if !prompt::is_possible() {
            return Err(Stop::Unasked);
        }
        run.ui.aside(|layout| crate::output::plan::source(layout, run.account).join("\n"));
        let pods = if released.is_empty() {
            String::new()
        } else {
            format!(" and hands back {}", count(released.len(), "pod"))
        };
        watchdog
            .unless_interrupted(consent::proceed(&format!("This restores {}{pods}.", some_of(&resolved.nodes, 3))))
            .await?;
        watchdog.restart();
    }
    resolved.missing.iter().for_each(|name| run.account.set(name, Verdict::Done, Some("there is no such Node".into())));
    resolved.nodes.iter().for_each(|name| run.account.set(name, Verdict::Incomplete, None));
    let restoring = async {
        let are_all_back = released.is_empty() || hand_back_pods(run, &resolved.nodes).await;
        self::nodes(run, &resolved.nodes).await?;
        Ok(are_all_back)
    };
    let are_all_back = watchdog.guard(restoring).await?;
    for (name, node) in &mut run.account.nodes {
        if run.account.waiting.iter().all(|item| item.node.as_ref() != Some(name)) {
            node.verdict = Verdict::Done;
        }
    }
    if are_all_back {
        Ok(Verdict::Done)
    } else {
        Err(Stop::Incomplete("a released pod could not be handed back".into()))
    }
}

/// Undoes the surges on these nodes. Returns whether none remains; the account names those that do.
pub async fn hand_back_pods(run: &mut Run<'_>, names: &[Str]) -> bool {
    let (api, ui) = (&run.api, run.ui);
    let remains = |node: &Str, subject, reason: String| Waiting {
        node: Some(node.clone()),
        subject,
        ..Waiting::of_run(reason, Default::default())
    };
    let mut remaining = Vec::new();
    let mut released = Vec::new();
    for (name, listed) in names.iter().zip(join_all(names.iter().map(|name| pods::released_on(api, name))).await) {
        match listed {
            Ok(pods) => released.extend(pods),
            Err(error) => remaining.push(remains(name, None, format!("its released pods could not be read: {error}"))),
        }
    }
    // Each pod that is handed back changes what is safe for the next of its Deployment.
    let by_deployment = released.iter().into_group_map_by(|pod| {
        pod.metadata.owner_references.iter().find(|owner| owner.kind == "Deployment").map(|owner| &owner.uid)
    });
    let undoing = by_deployment.into_values().map(|group| async move {
        let mut remaining = Vec::new();
        for pod in group {
            match undo::surge_of(api, pod).await {
                Ok(_) => ui.event(&Event::on_pod(EventKind::Readopted, pod, "handed back to its ReplicaSet")),
                Err(error) => {
                    ui.event(&Event::on_pod(EventKind::Notice, pod, error.to_string()));
                    remaining.push(remains(pod.node(), Some(pod.key().to_string()), error.to_string()));
                }
            }
        }
        remaining
    });
    remaining.extend(join_all(undoing).await.concat());
    let are_all_back = remaining.is_empty();
    run.account.waiting.extend(remaining);
    are_all_back
}

pub async fn nodes(run: &mut Run<'_>, names: &[Str]) -> anyhow::Result<()> {
    let api = &run.api;
    let restore = |name| async move {
        let Some(before) = nodes::get(api, name).await? else { return Ok(None) };
        anyhow::Ok(nodes::restore(api, &before, None).await?.map(|after| (before, after)))
    };
    let mut result = Ok(());
    for (name, restored) in names.iter().zip(join_all(names.iter().map(|name| restore(name.as_str()))).await) {
        let note = match restored {
            Ok(Some((_, after))) if after.spec.unschedulable => {
                "it stays cordoned, since that was somebody else's doing"
            }
            Ok(Some((before, _))) if before.spec.unschedulable => BACK,
            Ok(_) => continue,
            Err(error) => {
                result = Err(error.context(format!("cannot restore {name}")));
                continue;
            }
        };
        // The summary of a --restore says as much.
        if run.options.mode == Mode::Drain || note != BACK {
            run.account.nodes.entry(name.clone()).and_modify(|node| node.note = Some(note.into()));
        }
        run.ui.event(&Event::on_node(EventKind::Restored, name, "restored"));
    }
    result
}
