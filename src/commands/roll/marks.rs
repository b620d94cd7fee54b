//! What a roll leaves on nodes that are in service: a taint on those to come, and a mark on those done.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context;
use futures::future::try_join_all;
use itertools::Itertools;

use super::Rolling;
use crate::cli::Roll;
use crate::cluster::{Api, ApiError, nodes};
use crate::commands::{Run, Stop};
use crate::event::Event;
use crate::output::Verdict;
use crate::plan::roll::Start;
use crate::plan::targets::Choice;
use crate::snapshot::{Node, Operator, Requirement, Selector, Snapshot, Str};
use crate::stored::{Record, RollId, Serviced, Stored};

/// Each finished node carries them.
const LONGEST_TARGETS: usize = 400;
const STAYS_OUT: &str = "not finished, and still cordoned";

/// The nodes that giving the roll up would restore.
struct Traces {
    done: BTreeSet<Str>,
    out: BTreeSet<Str>,
}

pub fn roll_id(run: &Run<'_>, roll: &Roll, targets: &[Str]) -> RollId {
    let words = match &run.options.targets.choice {
        Choice::Selector(selector) => vec!["-l".into(), as_people_type_it(selector)],
        Choice::Words(_) | Choice::Names(_) => targets.iter().map(ToString::to_string).collect_vec(),
    };
    let is_short = words.iter().map(String::len).sum::<usize>() <= LONGEST_TARGETS;
    RollId {
        command: roll.hash.clone(),
        targets: if is_short { words } else { Vec::new() },
        nodes: Some(targets.len()),
    }
}

fn as_people_type_it(selector: &Selector) -> String {
    let term = |term: &Requirement| match (term.operator, &term.values[..]) {
        (Operator::In, [value]) => format!("{}={value}", term.key),
        _ => term.to_string(),
    };
    let equalities = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
    equalities.chain(selector.match_expressions.iter().map(term)).join(",")
}

fn mark_on(node: &Node) -> Option<Serviced> {
    Serviced::read(&node.metadata).ok().flatten()
}

impl Rolling<'_> {
    /// Before nodes are cordoned, so that their pods prefer finished nodes.
    pub(super) async fn set_marks(&mut self, run: &Run<'_>, snapshot: &Snapshot) -> anyhow::Result<()> {
        let (api, all) = (&run.api, &snapshot.nodes);
        if !std::mem::replace(&mut self.has_changed, true) {
            try_join_all(all.all_named(&self.targets).map(|node| self.adopt(run, snapshot, node)))
                .await
                .context("cannot renew the roll's marks")?;
        }
        let tainting = try_join_all(all.all_named(&self.to_come).map(|node| nodes::set_pending(api, node, true)));
        tainting.await.map(drop).context("cannot taint the nodes to come")
    }

    /// What earlier runs left on a node becomes this roll's, or goes: a second failure must leave one roll, which
    /// skips the right nodes.
    async fn adopt(&self, run: &Run<'_>, snapshot: &Snapshot, node: &Arc<Node>) -> Result<(), ApiError> {
        let api = &run.api;
        let is_done = self.roll.start != Start::Restart && self.done.contains(node.name());
        let node = match mark_on(node).filter(|_| is_done) {
            Some(old) => {
                let new = self.context.mark();
                nodes::mark(api, node, &Serviced { reason: new.reason.clone().or(old.reason), ..new }).await?
            }
            None => nodes::unmark(api, node).await?,
        };
        let Some(node) = node else { return Ok(()) };
        let is_ours = |old: &Record| match self.to_come.contains(node.name()) {
            true => !run.identity(self.roll).is_anothers(run.inputs(snapshot), old),
            false => old.roll.is_some() && self.roll.start != Start::ByCommand,
        };
        let take_over = |old: Record| if is_ours(&old) { Record { roll: Some(self.id.clone()), ..old } } else { old };
        nodes::update_record(api, &node, take_over).await.map(drop)
    }

    /// The marks of a complete roll go, those on the nodes that replaced its own too.
    pub(super) async fn remove_marks(&self, run: &Run<'_>) {
        let api = &run.api;
        let tidying = async {
            let all = nodes::all(api, false).await?;
            let is_ours = |node: &&Arc<Node>| {
                self.targets.contains(node.name())
                    || mark_on(node).is_some_and(|mark| mark.roll.command == self.id.command)
            };
            let tidy = |node| async move {
                match nodes::set_pending(api, node, false).await? {
                    Some(node) => nodes::unmark(api, &node).await,
                    None => Ok(None),
                }
            };
            Ok(try_join_all(all.iter().filter(is_ours).map(tidy)).await.map(drop)?)
        };
        warn(run, Some(tidying.await));
    }

    /// The taints go however the roll ends. The marks stay, so that it can resume, and tell what stopped it.
    pub(super) async fn leave_marks(&self, run: &mut Run<'_>, stop: &Stop) {
        let own = |names: &[Str]| names.iter().filter(|name| !self.anothers.contains(*name)).cloned().collect();
        let mut traces = Traces { done: own(&self.done), out: own(&self.failed) };
        warn(run, run.watchdog.clean_up(self.note_stop(&run.api, stop, &mut traces)).await);
        for name in &traces.out {
            run.account.set(
                name,
                run.account.nodes.get(name).map_or(Verdict::Incomplete, |it| it.verdict),
                Some(STAYS_OUT.into()),
            );
        }
        let touched = traces.done.union(&traces.out).cloned().collect_vec();
        if matches!(stop, Stop::Incomplete(_) | Stop::Interrupted) {
            run.ui.event(&Event::notice("The same command line resumes this roll for the next 24 hours."));
            run.account.next.extend((!touched.is_empty()).then(|| (run.restore_command(&touched), "give the roll up")));
        }
    }

    /// Also brings `traces` up to date.
    async fn note_stop(&self, api: &Api, stop: &Stop, traces: &mut Traces) -> anyhow::Result<()> {
        let all = nodes::all(api, false).await?;
        let marked = all
            .iter()
            .filter_map(|node| {
                Some((node, Serviced::in_force(node, api.now()).filter(|mark| mark.roll.command == self.id.command)?))
            })
            .collect_vec();
        // A finished node that is out is not this roll's to put back.
        traces.done.retain(|name| all.named(name).is_some_and(|node| !Record::holds(node)));
        // An earlier run may have left one out that this run did not come to.
        let is_out = |node: &&Arc<Node>| {
            Record::in_force(node).and_then(|record| record.roll).is_some_and(|roll| roll.command == self.id.command)
        };
        traces.out = all.iter().filter(is_out).map(|node| node.name().clone()).collect();
        traces
            .done
            .extend(marked.iter().map(|(node, _)| node.name()).filter(|name| !self.targets.contains(name)).cloned());
        try_join_all(all.all_named(&self.targets).map(|node| nodes::set_pending(api, node, false))).await?;
        // The time to resume counts from now, for each node.
        let stopped = marked
            .into_iter()
            .map(|(node, old)| (node, Serviced { at: api.now(), failure: Some(stop.describe()), ..old }))
            .collect_vec();
        try_join_all(stopped.iter().map(|(node, mark)| nodes::mark(api, node, mark))).await?;
        Ok(())
    }
}

fn warn(run: &Run<'_>, result: Option<anyhow::Result<()>>) {
    if let Err(error) = result.unwrap_or_else(|| Err(anyhow::anyhow!("there was no time"))) {
        run.ui.event(&Event::notice(format!(
            "Warning: the roll's taints or marks remain ({error:#}); --restore removes them."
        )));
    }
}
