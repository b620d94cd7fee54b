//! The plan, as a person reads it: where, what is in the way, and what happens to each workload.

use std::collections::{BTreeMap, HashMap};

use console::Style;
use itertools::Itertools;

use super::layout::{Lines, line};
use super::{Account, Layout, Source, findings};
use crate::cli::Roll;
use crate::plan::{Action, Finding, LAST_STAGE, NodePlan, PodPlan, Replacement, Role};
use crate::snapshot::Str;
use crate::text::{count, quoted, some_of};

/// Beyond this many rows, the workloads that are treated alike share one.
const MOST_ROWS: usize = 16;

pub fn render(layout: &Layout, account: &Account, roll: Option<&Roll>) -> String {
    let plan = &account.plan;
    let mut opening = source(layout, account);
    let nodes = plan.nodes.iter().map(describe_node).chain(
        account
            .nodes
            .keys()
            .filter(|name| !plan.node_names().contains(name))
            .map(|name| format!("{name} (nothing to do)")),
    );
    let label = if account.node_names().len() == 1 { "Node" } else { "Nodes" };
    let nodes = Some(some_of(nodes, if layout.shows_all { usize::MAX } else { 12 })).filter(|nodes| !nodes.is_empty());
    opening.push(field(layout, label, nodes.as_deref().unwrap_or("none")));
    opening.extend(roll.map(|roll| field(layout, "Command", &roll.command.iter().map(|word| quoted(word)).join(" "))));
    let mut blocks = vec![opening.join("\n")];
    blocks.extend(findings::sections(layout, &account.findings(), plan.nodes.len() > 1));
    if !plan.pods.is_empty() {
        let table = if layout.shows_all { pods(layout, account) } else { workloads(layout, account) };
        blocks.push(format!("{}\n{table}", layout.heading("Plan", Style::new())));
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
        Some(record) => Some(format!("cordoned by {} at {}", record.by, record.at)),
        None => node.spec.unschedulable.then(|| "already cordoned".to_owned()),
    };
    match (!node.is_ready()).then(|| "NotReady".to_owned()).into_iter().chain(cordon).join(", ").as_str() {
        "" => node.name().to_string(),
        state => format!("{} ({state})", node.name()),
    }
}

/// What is special about a pod's move; empty where it simply goes to its destination.
fn remark(entry: &PodPlan, findings: &[&Finding]) -> String {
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
    if findings.iter().any(|finding| finding.is_open()) {
        return ["blocked"].into_iter().chain(fate.filter(|_| entry.action != Action::Surge)).join("; ");
    }
    fate.into_iter().chain((entry.rank.stage == LAST_STAGE).then_some("goes last")).join("; ")
}

fn remarks(account: &Account) -> Vec<(&PodPlan, String)> {
    let about_pods = account.plan.findings.iter().filter_map(|finding| Some((&finding.pod.as_ref()?.uid, finding)));
    let by_pod: HashMap<&Str, Vec<&Finding>> = about_pods.into_group_map();
    let entries = account.plan.pods.iter();
    entries.map(|entry| (entry, remark(entry, by_pod.get(entry.pod.uid()).map_or(&[], Vec::as_slice)))).collect()
}

fn detail(layout: &Layout, entries: &[&PodPlan], remark: &str) -> Lines {
    let nodes: Vec<_> = entries.iter().flat_map(|entry| &entry.destination).sorted().dedup().collect();
    let destination = match nodes.iter().join(", ") {
        names if names.is_empty() => None,
        names if layout.shows_all || names.len() <= layout.width / 4 => Some(format!("fits on {names}")),
        // A pod that fits nowhere has a remark that says so.
        _ => remark.is_empty().then(|| "fits elsewhere".to_owned()),
    };
    line(Some(remark.to_owned()).filter(|remark| !remark.is_empty()).into_iter().chain(destination).join("; "))
}

fn pods(layout: &Layout, account: &Account) -> String {
    let row = |(entry, remark): (&PodPlan, String)| {
        let place = (account.plan.nodes.len() > 1).then(|| format!("  on {}", entry.pod.node()));
        vec![
            line(entry.pod.key()).into_iter().chain(place).collect(),
            line(entry.action),
            detail(layout, &[entry], &remark),
        ]
    };
    layout.table(&["POD", "ACTION", "DETAIL"], remarks(account).into_iter().map(row))
}

fn workloads(layout: &Layout, account: &Account) -> String {
    let mut groups = BTreeMap::<_, Vec<&PodPlan>>::new();
    for (entry, remark) in remarks(account) {
        groups.entry((entry.action, remark.is_empty(), entry.workload.to_string(), remark)).or_default().push(entry);
    }
    let is_long = groups.len() > MOST_ROWS;
    let mut rows = Vec::<(Action, String, Vec<String>, Vec<&PodPlan>)>::new();
    for ((action, _, name, remark), entries) in groups {
        match rows.iter_mut().find(|row| is_long && (row.0, &row.1) == (action, &remark)) {
            Some((.., names, all)) => {
                names.push(name);
                all.extend(entries);
            }
            None => rows.push((action, remark, vec![name], entries)),
        }
    }
    let is_folded = rows.iter().any(|(.., names, _)| names.len() > 3);
    let cells = rows.into_iter().map(|(action, remark, names, entries)| {
        let names = if names.len() > 3 { line(count(names.len(), "workload")) } else { names };
        vec![names, line(entries.len()), line(action), detail(layout, &entries, &remark)]
    });
    let table = layout.table(&["WORKLOAD", "PODS", "ACTION", "DETAIL"], cells);
    if is_folded { format!("{table}\n-o wide lists every pod.") } else { table }
}
