//! What is out of service or unfinished, for `--status` and for one line of the audit.

use console::Style;
use itertools::Itertools;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::layout::line;
use super::{Account, Layout, plan};
use crate::plan::overview::{OutNode, Overview, UnfinishedRoll};
use crate::snapshot::Str;
use crate::text::{count, elapsed, quoted, some_of, span};

const MOST_NAMES: usize = 8;

/// The page, before its last line.
pub fn render(layout: &Layout, account: &Account) -> String {
    let Some(overview) = &account.overview else { return String::new() };
    [plan::source(layout, account).join("\n")].into_iter().chain(sections(layout, overview)).join("\n\n") + "\n\n"
}

/// The audit's line.
pub fn mention(layout: &Layout, overview: &Overview) -> Option<String> {
    (!overview.is_clear())
        .then(|| layout.paint(&format!("{} See --status.", headline(overview)), Style::new().yellow()))
}
pub fn sections(layout: &Layout, overview: &Overview) -> Vec<String> {
    let most = if layout.shows_all { usize::MAX } else { MOST_NAMES };
    let ago = |then| span(elapsed(then, overview.at));
    let section = |title: &str, body: String| format!("{}\n{body}", layout.heading(title, Style::new()));
    let sentences = |all: Vec<String>| all.iter().map(|text| layout.paragraph(text, "  ")).join("\n");
    let row = |node: &OutNode| match &node.record {
        Ok(record) => {
            let why = [
                Some(format!("by {}", record.author())),
                record.reason.as_ref().map(|it| format!("reason: {it}")),
                state(node),
            ];
            vec![line(&node.name), line(ago(record.at)), why.into_iter().flatten().collect()]
        }
        Err(error) => vec![line(&node.name), line("?"), line(error)],
    };
    let mut blocks = Vec::new();
    if !overview.out.is_empty() {
        blocks.push(section(
            "Out of service",
            layout.table(&["NODE", "FOR", "WHO AND WHY"], overview.out.iter().map(row)),
        ));
    }
    for roll in &overview.rolls {
        let targets = roll.targets().into_iter().map(quoted).join(" ");
        let list =
            |label: &str, names: &[Str]| (!names.is_empty()).then(|| format!("{label}: {}", some_of(names, most)));
        let lines = [
            Some(format!("Progress: {}, last {} ago", progress(roll), ago(roll.last_change))),
            (!roll.id.targets.is_empty()).then(|| format!("Targets: {targets}")),
            roll.by.as_ref().map(|by| format!("By: {by}")),
            roll.reason.as_ref().map(|reason| format!("Reason: {reason}")),
            list("Done", &roll.done),
            list("Out", &roll.out),
            roll.failure.as_ref().filter(|_| !roll.is_attended).map(|failure| format!("Stopped: {failure}")),
        ];
        let title = if roll.is_attended { "Roll under way" } else { "Unfinished roll" };
        blocks.push(section(title, sentences(lines.into_iter().flatten().collect())));
    }
    let released = overview.released.iter().map(|(pod, node)| format!("{pod} on {node}")).collect_vec();
    let names = |names: &[Str]| names.iter().map(Str::to_string).collect_vec();
    let lists = [
        ("Still serving while a surge starts their replacements", released),
        ("Still to come in a roll, and tainted so that new pods prefer other nodes", names(&overview.tainted)),
        ("Uncordoned by hand, with a label or annotation of a drain left on", names(&overview.half_restored)),
        ("Cordoned, but not by safe-drain", names(&overview.cordoned_otherwise)),
    ];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
    let notes = lists.map(|(label, items)| format!("{label}: {}.", some_of(items, most)));
    let lock = overview.lock_holder.iter().map(|holder| format!("{holder} holds the lock, so a run is at work."));
    let notes = lock.chain(notes).chain(overview.unchecked.iter().map(|gap| format!("Warning: {gap}"))).collect_vec();
    blocks.extend((!notes.is_empty()).then(|| sentences(notes)));
    blocks
}

fn state(node: &OutNode) -> Option<String> {
    let failure = node.record.as_ref().ok()?.failure.as_ref().map(|failure| format!("stopped: {failure}"));
    let work = if node.is_attended {
        Some("a roll is running its command there, or awaits the node".to_owned())
    } else {
        failure
    };
    (!node.is_ready)
        .then(|| "NotReady".to_owned())
        .into_iter()
        .chain(work)
        .reduce(|one, other| format!("{one}; {other}"))
}

fn progress(roll: &UnfinishedRoll) -> String {
    match roll.id.nodes {
        Some(total) => format!("{} of {} done", roll.done.len(), count(total, "node")),
        None => format!("{} done", count(roll.done.len(), "node")),
    }
}

/// Everything in one sentence.
pub fn headline(overview: &Overview) -> String {
    let out = overview.out.iter().map(|node| &node.name);
    let out = (!overview.out.is_empty())
        .then(|| format!("{} out of service ({})", count(out.len(), "node"), some_of(out, 2)));
    let roll = |roll| format!("a roll with {}", progress(roll));
    let littered = overview.half_restored.len() + if overview.rolls.is_empty() { overview.tainted.len() } else { 0 };
    let leftovers = [(overview.released.len(), "released pod"), (littered, "leftover mark")];
    let leftovers = leftovers.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun));
    let lock = overview.lock_holder.iter().map(|_| "the lock is held".to_owned());
    match out.into_iter().chain(overview.rolls.iter().map(roll)).chain(leftovers).chain(lock).join("; ").as_str() {
        "" if overview.unchecked.is_empty() => "No run has left anything out of service or unfinished.".to_owned(),
        "" => "No run has left anything out of service or unfinished, as far as could be read.".to_owned(),
        parts => format!("Unfinished: {parts}."),
    }
}

/// What `--status` found. An audit has it too, without the lock.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Status")]
pub struct Report {
    out_of_service: Vec<NodeStatus>,
    rolls: Vec<RollStatus>,
    lock_holder: Option<String>,
    /// NAMESPACE/NAME.
    released_pods: Vec<String>,
    /// Nodes with a roll's soft taint.
    tainted: Vec<String>,
    /// Nodes that were uncordoned by hand, and still have a label or annotation of a drain.
    half_restored: Vec<String>,
    /// Nodes that something else has cordoned. They do not count as unfinished.
    cordoned_otherwise: Vec<String>,
    /// What could not be read.
    unchecked: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct NodeStatus {
    name: String,
    ready: bool,
    /// A roll is running its command there, or waiting for the node to come back.
    attended: bool,
    since: Option<Timestamp>,
    /// The person and the machine.
    by: Option<String>,
    /// The name by which the cluster knows them.
    user: Option<String>,
    reason: Option<String>,
    /// What stopped the last run on it, or why its record cannot be read.
    failure: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RollStatus {
    /// The arguments that chose its nodes, where they were stored.
    targets: Vec<String>,
    total: Option<usize>,
    done: Vec<String>,
    out: Vec<String>,
    attended: bool,
    last_change: Timestamp,
    by: Option<String>,
    reason: Option<String>,
    failure: Option<String>,
}

impl Report {
    pub fn new(overview: &Overview) -> Self {
        let names = |names: &[Str]| names.iter().map(Str::to_string).collect();
        let node = |node: &OutNode| {
            let record = node.record.as_ref().ok();
            NodeStatus {
                name: node.name.to_string(),
                ready: node.is_ready,
                attended: node.is_attended,
                since: record.map(|record| record.at),
                by: record.map(|record| record.by.clone()),
                user: record.and_then(|record| record.user.clone()),
                reason: record.and_then(|record| record.reason.clone()),
                failure: node.record.as_ref().map_or_else(|error| Some(error.to_string()), |it| it.failure.clone()),
            }
        };
        let roll = |roll: &UnfinishedRoll| RollStatus {
            targets: roll.id.targets.clone(),
            total: roll.id.nodes,
            done: names(&roll.done),
            out: names(&roll.out),
            attended: roll.is_attended,
            last_change: roll.last_change,
            by: roll.by.clone(),
            reason: roll.reason.clone(),
            failure: roll.failure.clone(),
        };
        Self {
            out_of_service: overview.out.iter().map(node).collect(),
            rolls: overview.rolls.iter().map(roll).collect(),
            lock_holder: overview.lock_holder.clone(),
            released_pods: overview.released.iter().map(|(pod, _)| pod.to_string()).collect(),
            tainted: names(&overview.tainted),
            half_restored: names(&overview.half_restored),
            cordoned_otherwise: names(&overview.cordoned_otherwise),
            unchecked: overview.unchecked.clone(),
        }
    }
}
