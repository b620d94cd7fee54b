//! The plan or its outcome for a change ticket, grouped by namespace, so that owners find their part.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::findings::{by_workload, subject};
use super::report::{Run, outcome_of};
use super::{Account, Layout, Source, Verdict, schedule, status, summary};
use crate::cli::{Mode, Options};
use crate::drain::PodResult;
use crate::plan::{Finding, PodPlan, Role, Severity};
use crate::text::printable;

type Pod<'a> = (&'a PodPlan, Option<&'a PodResult>);

pub fn render(account: &Account, options: &Options, verdict: Verdict) -> String {
    let title = match options.mode {
        Mode::Plan => "Drain plan",
        Mode::Audit => "Drain audit",
        Mode::Status => "Drain status",
        _ => "Drain report",
    };
    let mut blocks = vec![format!("# {title}"), text(&summary::headline(account, options, verdict)), facts(account)];
    blocks.extend(nodes(account, verdict));
    blocks.extend(account.plan.schedule.as_ref().and_then(schedule::summary).map(|summary| text(&summary)));
    let status =
        account.overview.iter().flat_map(|overview| status::sections(&Layout::plain(100, usize::MAX), overview));
    blocks.extend(status.map(|block| textwrap::indent(&block, "    ")));
    let findings = account.findings_that_stand();
    let findings = findings.iter().map(AsRef::as_ref);
    let mut findings = findings.into_group_map_by(|it: &&Finding| it.pod_key().map(|key| &key.namespace));
    blocks.extend(findings.remove(&None).and_then(|general| findings_table(&general)));
    blocks.extend(account.next.iter().map(|(command, effect)| format!("To {effect}:\n\n    {}", printable(command))));
    let mut namespaces: BTreeMap<_, Vec<Pod<'_>>> = findings.keys().flatten().map(|name| (*name, Vec::new())).collect();
    for pod in account.pods() {
        namespaces.entry(&pod.0.pod.metadata.namespace).or_default().push(pod);
    }
    for (namespace, pods) in namespaces {
        blocks.push(format!("## Namespace {}", text(namespace)));
        blocks.extend(pods_table(&pods));
        blocks.extend(findings.get(&Some(namespace)).and_then(|findings| findings_table(findings)));
    }
    blocks.join("\n\n")
}

/// Text from the cluster stays text: no markup, no HTML, no cell of its own.
fn text(raw: &str) -> String {
    let escaped = |c: char| "\\`*_[]<>|&~$".contains(c).then_some('\\').into_iter().chain([c]);
    printable(raw).chars().flat_map(escaped).collect()
}

/// Columns that are empty in every row are left out.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Option<String> {
    let rows = rows.collect_vec();
    let columns = (0..N).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect_vec();
    let line = |row: &[String; N]| format!("| {} |", columns.iter().map(|&at| text(&row[at])).join(" | "));
    let head = [header.map(str::to_owned), header.map(|_| "---".to_owned())];
    (!rows.is_empty()).then(|| head.iter().chain(&rows).map(line).join("\n"))
}

fn facts(account: &Account) -> String {
    let Run { started_at, ended_at, user, version, reason } = Run::of(account);
    let (context, server, dump) = match account.source.clone() {
        Some(Source::Cluster { context, server }) => (context, Some(server), None),
        Some(Source::Dump(path)) => (None, None, Some(path.display().to_string())),
        None => (None, None, None),
    };
    let facts = [
        ("Context", context),
        ("Server", server),
        ("Dump", dump),
        ("User", user),
        ("Reason", reason),
        ("Started", Some(started_at.to_string())),
        ("Ended", Some(ended_at.to_string())),
        ("Version", Some(version.to_owned())),
    ];
    facts.into_iter().filter_map(|(label, value)| Some(format!("- {label}: {}", text(&value?)))).join("\n")
}

fn nodes(account: &Account, verdict: Verdict) -> Option<String> {
    let steps = account.steps();
    let rows = account.verdicts(verdict).into_iter().map(|(name, verdict)| {
        let note = account.nodes.get(name).and_then(|node| node.note.clone());
        let waiting = account.waiting.iter().filter(|item| item.node.as_ref() == Some(name)).map(|it| it.describe());
        [
            name.to_string(),
            steps.get(name).iter().join(""),
            verdict.to_string(),
            note.into_iter().chain(waiting).join("; "),
        ]
    });
    table(["Node", "Step", "Verdict", "Note"], rows)
}

/// The pods of a workload that share a fate share a row.
fn pods_table(pods: &[Pod<'_>]) -> Option<String> {
    let fate = |&(entry, result): &Pod<'_>| {
        let (outcome, reason) = result.map(outcome_of).unzip();
        let why_it_stays = if let Role::Stay(why) = entry.role { Some(why.to_string()) } else { None };
        let workload = format!("{}/{}", entry.workload.kind, entry.workload.name);
        (entry.action, workload, outcome.iter().join(""), reason.flatten().or(why_it_stays).unwrap_or_default())
    };
    let mut groups = BTreeMap::<_, Vec<Pod<'_>>>::new();
    pods.iter().for_each(|pod| groups.entry(fate(pod)).or_default().push(*pod));
    let rows = groups.into_iter().map(|((action, workload, outcome, note), pods)| {
        let from = pods.iter().map(|(entry, _)| entry.pod.node()).sorted().dedup().join(", ");
        let steps = pods.iter().filter_map(|(entry, _)| entry.step).sorted().dedup().join(", ");
        let planned = pods.iter().filter(|(_, result)| result.is_none());
        let fits_on = planned.flat_map(|(entry, _)| &entry.destination).sorted().dedup().join(", ");
        let moved_to = pods.iter().filter_map(|(_, result)| (*result)?.moved_to.as_ref()).sorted().dedup().join(", ");
        [workload, pods.len().to_string(), from, action.to_string(), steps, fits_on, outcome, moved_to, note]
    });
    table(["Workload", "Pods", "On", "Action", "Step", "Fits on", "Outcome", "Moved to", "Note"], rows)
}

fn findings_table(findings: &[&Finding]) -> Option<String> {
    let by_code = findings.iter().copied().into_group_map_by(|it| (it.allowed, it.severity, it.code));
    let groups = by_code.iter().sorted_by_key(|(key, _)| **key);
    let groups = groups.flat_map(|(key, findings)| by_workload(findings).into_iter().map(move |group| (*key, group)));
    let rows = groups.map(|((allowed, severity, code), group)| {
        let standing = match severity {
            _ if allowed => "accepted",
            Severity::Blocker => "blocker",
            Severity::Warning => "warning",
            Severity::Info => "note",
        };
        let messages = group.iter().map(|finding| &finding.message).unique().join(" ");
        let remedies = group.iter().filter(|_| !allowed).map(|finding| finding.remedy()).unique().join("; ");
        [code.to_string(), standing.to_owned(), subject(&group), messages, remedies]
    });
    table(["Finding", "Severity", "About", "Evidence", "Remedy"], rows)
}
