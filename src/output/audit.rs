//! The audit: every node judged alone, and the workloads that hold them up.

use console::Style;
use itertools::Itertools;

use super::layout::line;
use super::{Account, Layout, Verdict, findings, plan};

pub fn render(layout: &Layout, account: &Account) -> String {
    let findings = account.findings();
    let open = findings.iter().filter(|finding| finding.is_open()).into_group_map_by(|finding| finding.node.as_ref());
    let moving = account.plan.pods.iter().filter(|entry| entry.moves()).counts_by(|entry| entry.pod.node());
    let rows = account.verdicts(Verdict::Ready).into_iter().map(|(name, verdict)| {
        let own = [Some(name), None].into_iter().filter_map(|node| open.get(&node)).flatten();
        let codes = own.map(|finding| finding.code).sorted().dedup().join(", ");
        vec![line(name), line(verdict), line(moving.get(name).unwrap_or(&0)), line(codes)]
    });
    let table = layout.table(&["NODE", "VERDICT", "MOVES", "BLOCKERS"], rows);
    let mut blocks = vec![
        plan::source(layout, account).join("\n"),
        format!("{}\n{table}", layout.heading("Each node, drained alone", Style::new())),
    ];
    blocks.extend(findings::sections(layout, &findings, true));
    blocks.join("\n\n") + "\n"
}
