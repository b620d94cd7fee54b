//! The audit: every node judged alone, and the workloads that hold them up.

use itertools::Itertools;

use super::layout::{height, line};
use super::{Account, Layout, Verdict, findings, plan, schedule, status};

/// Beyond this many lines, findings no longer name their nodes.
const SHORT: usize = 60;

pub fn render(layout: &Layout, account: &Account) -> String {
    let findings = account.findings_that_stand();
    let open = findings::without_covered_scratch(findings.iter().map(AsRef::as_ref).filter(|it| it.is_open()));
    let open = open.into_iter().into_group_map_by(|finding| finding.node.as_ref());
    let moving = account.plan.pods.iter().filter(|entry| entry.moves()).counts_by(|entry| entry.pod.node());
    let rows = account.verdicts(Verdict::Ready).into_iter().map(|(name, verdict)| {
        let own = [Some(name), None].into_iter().filter_map(|node| open.get(&node)).flatten();
        let codes = own.map(|finding| finding.code).sorted().dedup().join(", ");
        let verdict = if codes.is_empty() { verdict.to_string() } else { codes };
        vec![line(name), line(moving.get(name).unwrap_or(&0)), line(verdict)]
    });
    let opening = [
        plan::source(layout, account).join("\n"),
        layout.table(&["NODE", "PODS", "IF DRAINED ALONE: READY, OR BLOCKED BY"], rows),
    ];
    let sections = Some(findings::sections(layout, &findings, true))
        .filter(|sections| layout.shows_all || height(&sections.join("\n")) + height(&opening[1]) <= SHORT)
        .unwrap_or_else(|| findings::sections(layout, &findings, false));
    let schedule = account.plan.schedule.as_ref().and_then(|it| schedule::render(layout, it));
    let unfinished = account.overview.as_ref().and_then(|it| status::mention(layout, it));
    opening.into_iter().chain(sections).chain(schedule).chain(unfinished).join("\n\n") + "\n"
}
