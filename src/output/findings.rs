//! The tables of blockers and warnings, and the remedies under them.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};

use console::Style;
use itertools::Itertools;

use super::Layout;
use super::layout::{Lines, folded, line};
use crate::plan::{Code, Finding, Remedy, Severity, globs};
use crate::snapshot::Kind;
use crate::text::{count, some_of};

/// The width that must be left beside the longest name for a table of that many columns.
const ROOM_FOR_FOUR: usize = 85;
const ROOM_FOR_THREE: usize = 54;
const MOST_SUBJECTS: usize = 5;

/// The findings of one code that say the same, workload by workload.
struct Row<'a> {
    first: &'a Finding,
    evidence: Lines,
    workloads: Vec<Vec<&'a Finding>>,
}

fn rows<'a>(findings: &[&'a Finding]) -> Vec<Row<'a>> {
    let mut by_workload = BTreeMap::<_, Vec<&Finding>>::new();
    for &finding in findings {
        let subject = finding.pod.as_ref().map(|pod| &pod.workload).ok_or((&finding.node, &finding.message));
        by_workload.entry((finding.code, subject)).or_default().push(finding);
    }
    let mut rows = Vec::<Row<'_>>::new();
    let mut places = HashMap::new();
    for group in by_workload.into_values() {
        let Some(&first) = group.first() else { continue };
        let evidence = folded(group.iter().map(|finding| finding.message.clone()).unique().collect(), 3);
        let at = *places.entry((first.code, evidence.clone(), &first.remedies)).or_insert(rows.len());
        if at == rows.len() {
            rows.push(Row { first, evidence, workloads: Vec::new() });
        }
        rows[at].workloads.push(group);
    }
    rows
}

fn nodes_of(group: &[&Finding]) -> String {
    some_of(group.iter().flat_map(|finding| &finding.node).unique(), 2)
}

/// What some findings of one workload, or of none, are about.
pub fn subject(group: &[&Finding]) -> String {
    match (group.first().and_then(|finding| finding.pod.as_ref()), group.len()) {
        (None, _) => nodes_of(group),
        (Some(pod), 1) if pod.workload.is(Kind::StatefulSet) => pod.key.to_string(),
        (Some(pod), 1) => pod.workload.to_string(),
        (Some(pod), pods) => format!("{} ({})", pod.workload, count(pods, "pod")),
    }
}

impl Row<'_> {
    /// The workloads that are on the same nodes share one line that names those.
    fn subjects(&self, layout: &Layout, names_nodes: bool) -> Lines {
        let most = if layout.shows_all || self.first.is_open() { usize::MAX } else { MOST_SUBJECTS };
        let rest = self.workloads.len().saturating_sub(most);
        let mut by_place = BTreeMap::<_, Lines>::new();
        for group in self.workloads.iter().take(most) {
            let place = (names_nodes && self.first.pod.is_some()).then(|| format!("  on {}", nodes_of(group)));
            by_place.entry(place).or_default().extend(Some(subject(group)).filter(|name| !name.is_empty()));
        }
        let shown = by_place.into_iter().flat_map(|(place, names)| names.into_iter().chain(place));
        shown.chain((rest > 0).then(|| format!("and {rest} more"))).collect()
    }

    /// The bare code would clear its other rows too, so it stands for a long list only where there are none.
    fn remedies(&self, layout: &Layout, number: usize, is_alone_of_its_code: bool) -> Lines {
        let pods = |group: &Vec<&Finding>| globs::for_pods(&group.iter().flat_map(|it| &it.pod).collect_vec());
        let is_bare = is_alone_of_its_code && self.workloads.len() > MOST_SUBJECTS;
        let globs = if is_bare { Vec::new() } else { self.workloads.iter().flat_map(pods).collect() };
        let mut lines = self.first.remedy_lines(&globs);
        // One line under all the remedies stands for these.
        if !layout.shows_all && self.can_leave() {
            lines.retain(|(paste, _)| !paste.as_ref().is_some_and(|paste| paste.starts_with("--leave")));
        }
        let lead = |at| if at == 0 { format!("{number:>2}  ") } else { "    ".to_owned() };
        lines
            .iter()
            .enumerate()
            .map(|(at, (paste, effect))| layout.pasteable(&lead(at), paste.as_deref(), effect))
            .collect()
    }

    fn can_leave(&self) -> bool {
        self.first.is_open() && self.first.remedies.contains(&Remedy::Leave)
    }

    /// A warning's remedy is shown only where the drain may otherwise stall or leave something behind.
    fn shows_remedies(&self, layout: &Layout) -> bool {
        let has_remedy =
            self.first.remedies.iter().any(|remedy| !matches!(remedy, Remedy::Allow(_))) || self.first.needs_consent();
        let matters =
            self.first.is_open() || layout.shows_all || matches!(self.first.code, Code::Degraded | Code::SurgeLeftover);
        has_remedy && matters && !self.first.allowed
    }
}

/// As many columns as leave the evidence room to be read, and the names unbroken.
fn table(layout: &Layout, rows: &[Row<'_>], first_number: usize, names_nodes: bool) -> String {
    let subjects: Vec<_> = rows.iter().map(|row| row.subjects(layout, names_nodes)).collect();
    let longest = subjects.iter().flatten().map(String::len).max().unwrap_or_default();
    let header: &[&str] = match layout.width.saturating_sub(longest) {
        ROOM_FOR_FOUR.. => &[" #", "FINDING", "ABOUT", "EVIDENCE"],
        ROOM_FOR_THREE.. => &[" #", "FINDING", "EVIDENCE"],
        _ => &[" #", "FINDING AND EVIDENCE"],
    };
    let cells = (first_number..).zip(rows).zip(subjects).map(|((number, row), subjects)| {
        let (number, code, evidence) = (line(format!("{number:>2}")), row.first.code, row.evidence.clone());
        match header.len() {
            4 => vec![number, line(code), subjects, evidence],
            3 => vec![number, [line(code), subjects].concat(), evidence],
            _ => vec![
                number,
                [line(format!("{code}: {}", subjects.join(", ").replace(",   on ", " on "))), evidence].concat(),
            ],
        }
    });
    layout.table(header, cells)
}

/// One block for each of: open blockers, accepted ones, and warnings.
pub fn sections(layout: &Layout, findings: &[impl Borrow<Finding>], names_nodes: bool) -> Vec<String> {
    type Test = fn(&Finding) -> bool;
    let kinds: [(&str, Style, Test); 4] = [
        ("Blockers", Style::new().red(), Finding::is_open),
        ("Accepted", Style::new(), |finding| finding.allowed),
        ("Warnings", Style::new().yellow(), |finding| finding.severity == Severity::Warning && !finding.allowed),
        ("Notes", Style::new(), |finding| finding.severity == Severity::Info && !finding.allowed),
    ];
    let mut blocks = Vec::new();
    let mut numbered = 0;
    for (title, style, belongs) in kinds.into_iter().take(if layout.shows_all { 4 } else { 3 }) {
        let rows = rows(&findings.iter().map(Borrow::borrow).filter(|finding| belongs(finding)).collect_vec());
        if rows.is_empty() {
            continue;
        }
        let numbers = numbered + 1..;
        numbered += rows.len();
        let table = table(layout, &rows, numbers.start, names_nodes);
        blocks.push(format!("{}\n{table}", layout.heading(title, style)));
        let actionable = numbers.zip(&rows).filter(|(_, row)| row.shows_remedies(layout));
        let leavable = actionable
            .clone()
            .filter(|(_, row)| row.can_leave() && !layout.shows_all)
            .map(|(number, _)| number)
            .join(", ");
        let leave = format!("For {leavable}, --leave in place of --allow keeps the pods here for a reboot.");
        let leave = (!leavable.is_empty()).then(|| layout.paragraph(&leave, ""));
        let rows_of = rows.iter().counts_by(|row| row.first.code);
        let remedies = actionable.flat_map(|(number, row)| row.remedies(layout, number, rows_of[&row.first.code] == 1));
        let remedies = remedies.chain(leave).join("\n");
        if !remedies.is_empty() {
            blocks.push(format!("{}\n{remedies}", layout.heading("To clear them", Style::new())));
        }
    }
    blocks
}
