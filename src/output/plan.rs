//! The plan, as a person reads it: where, what is in the way, and what happens to each workload.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::layout::{Lines, height, line};
use super::{Account, Layout, Source, findings, schedule};
use crate::cli::Roll;
use crate::plan::{Action, Finding, LAST_STAGE, NodePlan, PodPlan, Replacement, Role};
use crate::text::{count, quoted, some_of};

/// The table of workloads is folded to keep the plan and its last line within this.
const SHORT: usize = 40;
/// A longer table is no easier to read than a list.
const MOST_ROWS: usize = 12;
/// On a narrower terminal, a pod's details go under its name.
const FITS_POD_AND_DETAIL: usize = 120;

pub fn render(layout: &Layout, account: &Account, roll: Option<&Roll>) -> String {
    let plan = &account.plan;
    let mut opening = source(layout, account);
    let (most, to_do) = (if layout.shows_all { usize::MAX } else { 12 }, plan.node_names());
    let label = if account.node_names().len() == 1 { "Node" } else { "Nodes" };
    let nodes = Some(some_of(plan.nodes.iter().map(describe_node), most)).filter(|nodes| !nodes.is_empty());
    opening.push(field(layout, label, nodes.as_deref().unwrap_or("none")));
    let skipped = some_of(account.nodes.keys().filter(|name| !to_do.contains(name)), most);
    opening.extend((!skipped.is_empty()).then(|| field(layout, "Skipped", &skipped)));
    opening.extend(roll.map(|roll| field(layout, "Command", &roll.command.iter().map(|word| quoted(word)).join(" "))));
    let mut blocks = vec![opening.join("\n")];
    blocks.extend(findings::sections(layout, &account.findings_that_stand(), plan.nodes.len() > 1));
    blocks.extend(plan.schedule.as_ref().and_then(|it| schedule::render(layout, it)));
    if !plan.pods.is_empty() {
        // A blank line on each side of the table, and the last line.
        let space = SHORT.saturating_sub(height(&blocks.join("\n\n")) + 3);
        blocks.push(if layout.shows_all { pods(layout, account) } else { workloads(layout, account, space) });
    }
    blocks.join("\n\n") + "\n"
}

pub fn render_findings(layout: &Layout, findings: &[Finding], names_nodes: bool) -> String {
    format!("\n{}\n", findings::sections(layout, findings, names_nodes).join("\n\n"))
}

fn field(layout: &Layout, label: &str, value: &str) -> String {
    layout.paragraph(&format!("{label:<9}{value}"), &" ".repeat(9))
}

pub fn source(layout: &Layout, account: &Account) -> Lines {
    match &account.source {
        Some(Source::Cluster { context, server }) => {
            vec![field(layout, "Context", context.as_deref().unwrap_or("none")), field(layout, "Server", server)]
        }
        Some(Source::Dump(path)) => vec![field(layout, "Dump", &path.display().to_string())],
        None => Vec::new(),
    }
}

fn describe_node(entry: &NodePlan) -> String {
    let node = &entry.node;
    let cordon = match &entry.record {
        // A record that changes hands keeps its time.
        Some(record) => Some(format!("cordoned since {}, held by {}", record.at, record.by)),
        None => node.spec.unschedulable.then(|| "already cordoned".to_owned()),
    };
    match (!node.is_ready()).then(|| "NotReady".to_owned()).into_iter().chain(cordon).join(", ").as_str() {
        "" => node.name().to_string(),
        state => format!("{} ({state})", node.name()),
    }
}

/// What is special about a pod's move; empty where it simply goes to its destination.
fn remark(entry: &PodPlan) -> String {
    let fate = match (entry.role, entry.replacement) {
        (Role::Stay(reason), _) => return reason.to_string(),
        (Role::Remove, _) => return "finished; only removed".into(),
        (Role::AwaitStop, _) => return "already terminating".into(),
        (Role::AwaitCompletion, _) => return "runs to completion first".into(),
        (Role::Unconfirmed, _) => return "terminating; not waited for".into(),
        (Role::Move, _) if entry.action == Action::Surge => Some("new pod first"),
        (Role::Move, Replacement::None) => Some("not recreated"),
        (Role::Move, Replacement::Here) => Some("comes back here"),
        (Role::Move, Replacement::Stranded(_)) => Some("stays down"),
        (Role::Move, Replacement::Elsewhere) => None,
    };
    fate.into_iter().chain((entry.rank.stage == LAST_STAGE).then_some("goes last")).join("; ")
}

fn steps(entries: &[&PodPlan]) -> Lines {
    line(match entries.iter().filter_map(|entry| entry.step).minmax().into_option() {
        None => "-".to_owned(),
        Some((first, last)) if first == last => first.to_string(),
        Some((first, last)) => format!("{first}-{last}"),
    })
}

fn detail(layout: &Layout, entries: &[&PodPlan], remark: &str) -> Lines {
    let destination = match entries.iter().flat_map(|entry| &entry.destination).sorted().dedup().join(", ") {
        names if names.is_empty() => None,
        names if layout.shows_all || names.len() <= layout.width / 4 => Some(format!("fits on {names}")),
        // A pod that fits nowhere has a remark that says so.
        _ => remark.is_empty().then(|| "fits elsewhere".to_owned()),
    };
    let blocked = entries.iter().any(|entry| entry.objection.is_some()).then_some("blocked");
    line(blocked.into_iter().chain([remark]).chain(destination.as_deref()).filter(|part| !part.is_empty()).join("; "))
}

fn pods(layout: &Layout, account: &Account) -> String {
    let is_beside = layout.width >= FITS_POD_AND_DETAIL;
    let row = |entry: &PodPlan| {
        let place = (account.plan.nodes.len() > 1).then(|| format!("on {}", entry.pod.node()));
        let details = place.into_iter().chain(detail(layout, &[entry], &remark(entry))).filter(|it| !it.is_empty());
        let (name, details) = (entry.pod.key().to_string(), details.collect_vec().join("; "));
        let rest = match is_beside {
            true => vec![line(name), line(details)],
            false => vec![[name].into_iter().chain((!details.is_empty()).then(|| format!("  {details}"))).collect()],
        };
        [vec![line(entry.action), steps(&[entry])], rest].concat()
    };
    layout.table(&["ACTION", "STEP", "POD", "DETAIL"][..3 + usize::from(is_beside)], account.plan.pods.iter().map(row))
}

/// The fullest table that fits the space: a row for each workload, or else one for each fate.
fn workloads(layout: &Layout, account: &Account, space: usize) -> String {
    let mut fates = BTreeMap::<_, BTreeMap<_, Vec<&PodPlan>>>::new();
    for entry in &account.plan.pods {
        let remark = remark(entry);
        let fate = fates.entry((entry.action, remark.is_empty(), remark)).or_default();
        fate.entry(&entry.workload).or_default().push(entry);
    }
    let rows = fates.iter().flat_map(|((action, _, remark), workloads)| {
        workloads.iter().map(move |(name, entries)| {
            vec![line(name), line(entries.len()), line(action), steps(entries), detail(layout, entries, remark)]
        })
    });
    let number = fates.values().map(BTreeMap::len).sum::<usize>();
    let in_full =
        (number <= MOST_ROWS.max(space)).then(|| layout.table(&["WORKLOAD", "PODS", "ACTION", "STEP", "DETAIL"], rows));
    let by_fate = |most: usize| {
        let rows = fates.iter().map(|((action, _, remark), workloads)| {
            let entries = workloads.values().flatten();
            let is_routine = entries.clone().all(|entry| entry.role.is_routine());
            let names = match if is_routine { most / 4 } else { most } {
                0 if workloads.len() > 1 => count(workloads.len(), "workload"),
                most => some_of(workloads.keys(), most.max(1)),
            };
            let text = if remark.is_empty() { names } else { format!("{remark}: {names}") };
            vec![line(action), line(entries.count()), line(text)]
        });
        layout.table(&["ACTION", "PODS", "WORKLOADS (-o wide lists every pod)"], rows)
    };
    let fits = |table: &String| height(table) <= space;
    // Folding a table that is short anyway would save next to nothing.
    let in_full = in_full.filter(|table| fits(table) || height(table) <= height(&by_fate(0)));
    in_full.or_else(|| [40, 16, 8, 6, 4, 3, 2, 1].into_iter().map(by_fate).find(fits)).unwrap_or_else(|| by_fate(0))
}
