//! What the conversation says. Each question comes with its evidence, and the two fit one screen.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::findings::{Block, by_workload, subject};
use super::{Layout, layout};
use crate::plan::schedule::Schedule;
use crate::plan::{Code, Finding, Plan, Remedy};
use crate::snapshot::Node;
use crate::stored::{Record, Serviced, Stored};
use crate::text::{count, some_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Abort,
    Surge,
    Accept,
    AcceptForRoll,
    Leave,
    OneByOne,
}

/// The open findings of one code, put to the user.
pub struct Question<'a> {
    pub findings: &'a [&'a Finding],
    /// Surge has been chosen for them already, and has not helped.
    pub is_surged: bool,
}

impl<'a> Question<'a> {
    pub fn groups(&self) -> Vec<Vec<&'a Finding>> {
        by_workload(self.findings)
    }

    /// One line, since the menu does not fold it.
    pub fn title(&self) -> String {
        let Some(first) = self.findings.first() else { return String::new() };
        match &self.groups()[..] {
            [group] if subject(group).is_empty() => first.code.to_string(),
            [group] => format!("{} of {}", first.code, subject(group)),
            groups if first.pod.is_some() => format!("{} of {}", first.code, count(groups.len(), "workload")),
            groups => format!("{} ({})", first.code, count(groups.len(), "finding")),
        }
    }

    /// Abort is the default, and the best remedy follows it.
    pub fn choices(&self) -> Vec<(Answer, String)> {
        let offering = |remedy| self.findings.iter().filter(move |finding| finding.remedies.contains(&remedy)).count();
        let offers = self.findings.iter().flat_map(|finding| finding.offers());
        let effects = offers.filter_map(|remedy| if let Remedy::Allow(effect) = remedy { Some(*effect) } else { None });
        let effect = effects.unique().exactly_one().unwrap_or("go on anyway");
        let may_come_again = self.findings.iter().all(|it| it.pod.as_ref().is_some_and(|pod| pod.may_come_again));
        let scope = if may_come_again { " for these pods only" } else { "" };
        let can_surge = if self.is_surged { 0 } else { offering(Remedy::Surge) };
        let surge = if can_surge == self.findings.len() { "Surge" } else { "Surge where that helps" };
        let choices = [
            (true, Answer::Abort, "Abort".to_owned()),
            (can_surge > 0, Answer::Surge, format!("{surge}: start the replacements first")),
            (true, Answer::Accept, format!("Accept{scope}: {effect}")),
            (may_come_again, Answer::AcceptForRoll, "Accept for the whole roll, replacements too".into()),
            (
                offering(Remedy::Leave) == self.findings.len(),
                Answer::Leave,
                "Leave the pods here, for a reboot in place".into(),
            ),
            (self.groups().len() > 1, Answer::OneByOne, "Choose workload by workload".into()),
        ];
        choices.into_iter().filter(|(applies, ..)| *applies).map(|(_, answer, label)| (answer, label)).collect()
    }

    /// As much as fits above the menu.
    pub fn evidence(&self, layout: &Layout) -> String {
        let layout = &Layout::brief(*layout);
        // A blank line, the title and the cursor's line.
        let space = layout.height.saturating_sub(self.choices().len() + 3);
        let groups = self.groups();
        let render = |shown: usize| {
            let findings = groups[..shown].concat();
            let block = Block::new(layout, &findings, false, true).map(|block| block.render());
            let rest = (shown < groups.len())
                .then(|| format!("  and {} more; choose workload by workload to see each", groups.len() - shown));
            block.into_iter().chain(rest).join("\n")
        };
        let fewer = (2..groups.len().min(space)).rev();
        let fitting = [groups.len()].into_iter().chain(fewer).map(render).find(|text| layout::height(text) <= space);
        format!("\n{}", fitting.unwrap_or_else(|| render(groups.len().min(1))))
    }
}

pub fn script_flags(layout: &Layout, flags: &[String]) -> String {
    let flags = format!("--yes {}", flags.iter().unique().join(" "));
    format!("\nThe same answers in a script:\n{}\n", layout.pasteable("  ", Some(&flags), ""))
}

/// What the last question is about: what happens, and what it costs.
pub fn stakes(plan: &Plan, is_roll: bool) -> String {
    let moves = count(plan.pods.iter().filter(|entry| entry.moves()).count(), "pod");
    let nodes = if plan.nodes.len() == 1 { some_of(plan.node_names(), 1) } else { count(plan.nodes.len(), "node") };
    let pace = match plan.schedule.as_ref().map(Schedule::width) {
        Some(width @ 2..) => format!(", up to {width} at a time,"),
        _ if plan.nodes.len() > 1 => " in turn".to_owned(),
        _ => String::new(),
    };
    let what = match is_roll {
        true => format!("This drains {nodes}{pace} and runs the command on each."),
        false if plan.changes_anything() => format!("This cordons {nodes} and moves {moves}."),
        false => format!("This finishes the drain of {nodes}."),
    };
    let moving: HashSet<_> = plan.pods.iter().filter(|it| it.moves()).map(|it| it.pod.uid()).collect();
    let cost = |(code, lead): (Code, &str)| {
        let pods = plan.findings.iter().filter(|finding| finding.code == code).flat_map(|finding| &finding.pod);
        let pods = pods.filter(|pod| code == Code::Outage || moving.contains(&pod.uid));
        let names = some_of(pods.map(|pod| &pod.workload).unique(), 4);
        (!names.is_empty()).then(|| format!("{lead}: {names}."))
    };
    let costs =
        [(Code::LocalStorage, "Data is lost in"), (Code::Outage, "Down for a time")].into_iter().filter_map(cost);
    [what].into_iter().chain(costs).join(" ")
}

/// The same for `--restore`. A node on which a roll stopped may be half patched.
pub fn restoring(nodes: &[Arc<Node>], pods: usize) -> String {
    let pods = if pods > 0 { format!(" and hands back {}", count(pods, "pod")) } else { String::new() };
    let what = format!("This restores {}{pods}.", some_of(nodes.iter().map(|node| node.name()), 3));
    let unfinished = nodes.iter().filter_map(|node| {
        let record = Record::in_force(node).filter(|record| record.roll.is_some())?;
        Some(record.failure.map_or_else(|| node.name().to_string(), |failure| format!("{} ({failure})", node.name())))
    });
    let unfinished = Some(some_of(unfinished, 5)).filter(|names| !names.is_empty());
    let unfinished =
        unfinished.map(|names| format!("Back in service although a roll has not finished there: {names}."));
    let done = nodes.iter().filter(|node| node.metadata.annotations.has(Serviced::ANNOTATION)).count();
    let done =
        (done > 0).then(|| format!("The roll will no longer skip the {} that it has done.", count(done, "node")));
    [what].into_iter().chain(unfinished).chain(done).join(" ")
}
