//! What a roll leaves on nodes that are in service: a taint on those to come, and a mark on those done.

use std::sync::Arc;

use anyhow::Context;
use futures::future::try_join_all;
use itertools::Itertools;

use super::Rolling;
use crate::cli::Roll;
use crate::cluster::{Api, nodes};
use crate::commands::{Run, Stop};
use crate::event::Event;
use crate::plan::roll::Start;
use crate::plan::targets::Choice;
use crate::snapshot::{Node, Operator, Requirement, Selector, Store, Str};
use crate::stored::{Record, RollId, Serviced, Stored};

/// Each finished node carries them.
const LONGEST_TARGETS: usize = 400;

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
    pub(super) async fn set_marks(&mut self, run: &Run<'_>, all: &Store<Node>) -> anyhow::Result<()> {
        let api = &run.api;
        if !std::mem::replace(&mut self.has_changed, true) {
            // The marks of the roll before become this one's, or go: a second failure must skip the right nodes.
            let adopt = async |node: &Arc<Node>| match mark_on(node)
                .filter(|_| self.roll.start != Start::Restart && self.done.contains(node.name()))
            {
                Some(old) => {
                    nodes::mark(api, node, &Serviced { at: api.now(), roll: self.id.clone(), failure: None, ..old })
                        .await
                }
                None => nodes::unmark(api, node).await,
            };
            try_join_all(all.all_named(&self.targets).map(adopt)).await.context("cannot renew the roll's marks")?;
        }
        let tainting = try_join_all(all.all_named(&self.to_come).map(|node| nodes::set_pending(api, node, true)));
        tainting.await.map(drop).context("cannot taint the nodes to come")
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
        let mut touched = [self.done.clone(), self.failed.clone()].concat();
        touched.retain(|name| !self.anothers.contains(name));
        warn(run, run.watchdog.clean_up(self.note_stop(&run.api, stop, &mut touched)).await);
        if matches!(stop, Stop::Incomplete(_) | Stop::Interrupted) {
            run.ui.event(&Event::notice("The same command line resumes this roll for the next 24 hours."));
            run.account.next.extend((!touched.is_empty()).then(|| (run.restore_command(&touched), "give the roll up")));
        }
    }

    /// Also brings `touched` up to date.
    async fn note_stop(&self, api: &Api, stop: &Stop, touched: &mut Vec<Str>) -> anyhow::Result<()> {
        let all = nodes::all(api, false).await?;
        let marked = all
            .iter()
            .filter_map(|node| {
                Some((node, Serviced::in_force(node, api.now()).filter(|mark| mark.roll.command == self.id.command)?))
            })
            .collect_vec();
        // A finished node that is out is not this roll's to put back.
        touched.retain(|name| all.named(name).is_some_and(|node| self.failed.contains(name) || !Record::holds(node)));
        touched.extend(marked.iter().map(|(node, _)| node.name()).filter(|name| !self.targets.contains(name)).cloned());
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
