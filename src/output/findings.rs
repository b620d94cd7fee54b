//! Blockers and warnings, a block for each code: the evidence workload by workload, and under it what clears it.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::HashSet;

use console::Style;
use indexmap::IndexMap;
use itertools::Itertools;

use super::Layout;
use super::layout::{Lines, height, line};
use crate::plan::{Code, Finding, Remedy, Severity};
use crate::projects::DISPOSABLE_VOLUMES;
use crate::snapshot::Kind;
use crate::text::{count, some_of};

const INDENT: &str = "  ";
const REMEDY_INDENT: &str = "    ";
/// These limit warnings and scratch. Any other blocker is shown in full.
const MOST_NAMES: usize = 4;
const MOST_ROWS: usize = 6;
const MOST_PATHS: usize = 3;

/// The findings of one code about one workload, or about one node.
pub type Group<'a> = Vec<&'a Finding>;

/// The likeliest loss comes first.
pub fn by_workload<'a>(findings: &[&'a Finding]) -> Vec<Group<'a>> {
    let key =
        |finding: &&'a Finding| finding.pod.as_ref().map(|pod| &pod.workload).ok_or((&finding.node, &finding.message));
    let groups = findings.iter().copied().into_group_map_by(key).into_iter();
    let weight = |group: &Group<'_>| group.iter().flat_map(|finding| &finding.volumes).map(|it| it.weight).max();
    groups.sorted_by_cached_key(|(key, group)| (Reverse(weight(group)), *key)).map(|(_, group)| group).collect()
}

/// Accepting or leaving a pod's `local-storage` settles its scratch too, so that needs no mention.
pub fn without_covered_scratch<'a>(findings: impl Iterator<Item = &'a Finding> + Clone) -> Vec<&'a Finding> {
    let with_data = findings.clone().filter(|finding| finding.code == Code::LocalStorage);
    let with_data: HashSet<_> = with_data.map(|finding| (finding.identity(), finding.allowed)).collect();
    let is_covered = |it: &Finding| it.code == Code::LocalScratch && with_data.contains(&(it.identity(), it.allowed));
    findings.filter(|finding| !is_covered(finding)).collect()
}

fn nodes_of(group: &[&Finding]) -> String {
    match group.iter().flat_map(|finding| &finding.node).unique().collect_vec()[..] {
        [] => String::new(),
        [node] => node.to_string(),
        ref nodes => count(nodes.len(), "node"),
    }
}

/// What a group is about.
pub fn subject(group: &[&Finding]) -> String {
    match (group.first().and_then(|finding| finding.pod.as_ref()), group.len()) {
        (None, _) => nodes_of(group),
        (Some(pod), 1) if pod.workload.is(Kind::StatefulSet) => pod.key.to_string(),
        (Some(pod), _) => pod.workload.to_string(),
    }
}

/// The patterns that name the workloads of some findings.
pub fn patterns<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<String> {
    findings.into_iter().flat_map(|finding| &finding.pod).map(|pod| pod.pattern()).unique().collect()
}

/// Workloads that have the same evidence.
struct Row<'a> {
    evidence: Lines,
    groups: Vec<Group<'a>>,
}

/// The findings of one code and standing.
pub struct Block<'a> {
    layout: &'a Layout,
    first: &'a Finding,
    names_nodes: bool,
    /// It stands above a question, whose answers take the place of the flags.
    is_asked: bool,
    /// Rows that are cleared in the same way share their remedies.
    parts: Vec<Vec<Row<'a>>>,
}

impl<'a> Block<'a> {
    pub fn new(layout: &'a Layout, findings: &[&'a Finding], names_nodes: bool, is_asked: bool) -> Option<Self> {
        let mut block = Self { layout, first: findings.first()?, names_nodes, is_asked, parts: Vec::new() };
        let mut parts = IndexMap::<_, IndexMap<(Lines, Option<usize>), Vec<Group<'_>>>>::new();
        for (at, group) in by_workload(findings).into_iter().enumerate() {
            let remedies = group.iter().flat_map(|finding| &finding.remedies).filter(|it| block.shows(it));
            // That two volumes have one path says nothing of what they hold.
            let row = (block.evidence(&group), (block.first.code == Code::LocalStorage).then_some(at));
            parts.entry(remedies.unique().collect_vec()).or_default().entry(row).or_default().push(group);
        }
        let row = |((evidence, _), groups)| Row { evidence, groups };
        block.parts = parts.into_values().map(|rows| rows.into_iter().map(row).collect()).collect();
        Some(block)
    }

    fn is_one_row(&self) -> bool {
        self.first.code == Code::LocalScratch && !self.layout.shows_all && !self.is_asked
    }

    fn is_folded(&self) -> bool {
        !self.layout.shows_all && (!self.first.is_open() || self.is_one_row())
    }

    /// A warning's remedies are for `-o wide`, unless it is no use without them.
    fn shows_remedies(&self) -> bool {
        let calls_for_action = matches!(self.first.code, Code::Degraded | Code::SurgeLeftover);
        !self.first.allowed && (self.first.is_open() || self.layout.shows_all || calls_for_action)
    }

    /// The two that every row of a code may have are said once, after them all.
    fn shows(&self, remedy: &Remedy) -> bool {
        self.shows_remedies() && (self.layout.shows_all || !matches!(remedy, Remedy::Leave | Remedy::MarkDisposable(_)))
    }

    fn evidence(&self, group: &[&Finding]) -> Lines {
        let paths = group.iter().flat_map(|finding| &finding.volumes).flat_map(|volumes| &volumes.paths);
        let paths = paths.unique().join(", ");
        if !paths.is_empty() && !self.layout.shows_all {
            return if self.is_one_row() { Vec::new() } else { line(paths) };
        }
        let message = |it: &&Finding| it.gist.filter(|_| self.is_folded()).unwrap_or(&it.message).to_owned();
        let mut messages = group.iter().map(message).unique().collect_vec();
        if messages.len() > 3 && !self.layout.shows_all {
            let rest = messages.split_off(2).len();
            messages.push(format!("And {rest} more like these."));
        }
        messages
    }

    fn names(&self, row: &Row<'_>) -> String {
        let name = |group: &Group<'_>| match subject(group) {
            name if self.names_nodes && !self.is_one_row() && group.iter().all(|it| it.pod.is_some()) => {
                format!("{name} on {}", nodes_of(group))
            }
            name => name,
        };
        some_of(
            row.groups.iter().map(name).unique(),
            if self.is_folded() && self.first.code != Code::Outage { MOST_NAMES } else { usize::MAX },
        )
    }

    fn sentence(&self, row: &Row<'_>) -> String {
        let mut evidence = row.evidence.join(" ");
        if self.is_one_row() {
            let volumes = row.groups.iter().flatten().flat_map(|finding| &finding.volumes);
            let paths = volumes.flat_map(|volumes| &volumes.paths).unique().sorted_by_key(|path| path.len());
            evidence = some_of(paths, MOST_PATHS);
        }
        [self.names(row), evidence].into_iter().filter(|part| !part.is_empty()).join(": ")
    }

    /// Side by side, unless that takes more lines than running on.
    fn rows(&self, rows: &[Row<'_>]) -> String {
        let hanging = INDENT.repeat(if rows.len() > 1 { 3 } else { 1 });
        let run_on = |row| self.layout.paragraph(&format!("{INDENT}{}", self.sentence(row)), &hanging);
        let running_on = rows.iter().map(run_on).join("\n");
        let cells = rows.iter().map(|row| vec![line(self.names(row)), row.evidence.clone()]).collect_vec();
        let is_pairs = rows.iter().all(|row| !row.evidence.is_empty() && !self.names(row).is_empty());
        let table = self.layout.columns(INDENT.len(), cells);
        if is_pairs && height(&table) <= height(&running_on) + rows.len() / 3 { table } else { running_on }
    }

    fn remedies(&self, rows: &[Row<'_>]) -> Lines {
        let findings = rows.iter().flat_map(|row| &row.groups).flatten().copied().collect_vec();
        let patterns = Some(patterns(findings.iter().copied())).filter(|all| all.len() == 1 || !self.is_one_row());
        let mut lines = Lines::new();
        let remedies = findings.iter().flat_map(|finding| finding.offers()).filter(|remedy| self.shows(remedy));
        for remedy in remedies.unique().filter(|remedy| !(self.is_asked && remedy.is_an_answer())) {
            let (pastes, effect) = remedy.describe(self.first.code, patterns.as_deref().unwrap_or_default());
            if let [paste] = &pastes[..] {
                lines.push(self.layout.pasteable(REMEDY_INDENT, Some(paste), &effect));
                continue;
            }
            let effect = if pastes.is_empty() { effect } else { format!("to {effect}:") };
            lines.push(self.layout.comment(REMEDY_INDENT, &effect));
            lines.extend(pastes.iter().map(|paste| self.layout.pasteable(REMEDY_INDENT, Some(paste), "")));
        }
        lines
    }

    fn offers(&self, test: impl Fn(&Remedy) -> bool) -> bool {
        let findings = self.parts.iter().flatten().flat_map(|row| &row.groups).flatten();
        !self.layout.shows_all && self.first.is_open() && findings.flat_map(|finding| &finding.remedies).any(test)
    }

    pub fn render(&self) -> String {
        let (label, style) = match self.first.severity {
            _ if self.first.allowed => ("ACCEPTED", Style::new()),
            Severity::Blocker => ("BLOCKER", Style::new().red()),
            Severity::Warning => ("WARNING", Style::new().yellow()),
            Severity::Info => ("NOTE", Style::new()),
        };
        let label = format!("{label} {}", self.first.code);
        let heading = |rest: Option<&str>| {
            let text = self.layout.paragraph(&rest.map_or(label.clone(), |rest| format!("{label}: {rest}")), INDENT);
            text.replacen(&label, &self.layout.heading(&label, style.clone()), 1)
        };
        if let (None, Ok(row)) = (self.first.code.title(), self.parts.iter().flatten().exactly_one()) {
            let remedies = self.remedies(std::slice::from_ref(row));
            return [heading(Some(&self.sentence(row)))].into_iter().chain(remedies).join("\n");
        }
        let mut lines = vec![heading(self.first.code.title())];
        let (mut space, mut hidden) = (if self.is_folded() { MOST_ROWS } else { usize::MAX }, 0);
        for part in &self.parts {
            let (shown, rest) = part.split_at(part.len().min(space));
            space -= shown.len();
            hidden += rest.iter().map(|row| row.groups.len()).sum::<usize>();
            if !shown.is_empty() {
                lines.push(self.rows(shown));
                lines.extend(self.remedies(shown));
            }
        }
        lines.extend((hidden > 0).then(|| format!("{INDENT}and {hidden} more, which -o wide lists")));
        if self.offers(|remedy| matches!(remedy, Remedy::MarkDisposable(_))) {
            let advice = format!(
                "an owner can declare a volume disposable, with the pod annotation {DISPOSABLE_VOLUMES}=VOLUME"
            );
            lines.push(self.layout.comment(REMEDY_INDENT, &advice));
        }
        lines.join("\n")
    }
}

/// Open blockers, then warnings, then one line for all that is accepted.
pub fn sections(layout: &Layout, findings: &[impl Borrow<Finding>], names_nodes: bool) -> Vec<String> {
    let all = findings.iter().map(Borrow::borrow);
    let all = if layout.shows_all { all.collect() } else { without_covered_scratch(all) };
    let is_shown = |it: &&Finding| layout.shows_all || it.is_foregone || (!it.allowed && it.severity != Severity::Info);
    let by_code = all.iter().copied().filter(is_shown).into_group_map_by(|it| (it.allowed, it.severity, it.code));
    let blocks = by_code.iter().sorted_by_key(|(key, _)| **key);
    let blocks = blocks.filter_map(|(_, findings)| Block::new(layout, findings, names_nodes, false));
    let (open, others): (Vec<_>, Vec<_>) = blocks.partition(|block| block.first.is_open());
    let leavable = open.iter().filter(|block| block.offers(|remedy| *remedy == Remedy::Leave));
    let leave = match leavable.map(|block| block.first.code).collect_vec() {
        codes if codes.is_empty() => None,
        codes if codes.len() == open.len() => Some(String::new()),
        codes if codes.iter().all(|code| code.is_about_volumes()) => Some(" for local-*".to_owned()),
        codes => Some(format!(" for {}", codes.iter().join(", "))),
    };
    let leave = leave.map(|scope| format!("To keep pods here for a reboot, use --leave in place of --allow{scope}."));
    let open = open.iter().map(|block| block.render()).chain(leave.map(|text| layout.paragraph(&text, "")));
    let accepted = all.iter().copied().filter(|finding| finding.allowed && !is_shown(finding)).collect_vec();
    let others = others.iter().map(|block| block.render()).chain(accepted_line(layout, &accepted));
    [open.collect_vec(), others.collect_vec()].iter().filter(|it| !it.is_empty()).map(|it| it.join("\n")).collect()
}

fn accepted_line(layout: &Layout, findings: &[&Finding]) -> Option<String> {
    let by_code = findings.iter().copied().into_group_map_by(|finding| finding.code);
    let by_code = by_code.iter().sorted_by_key(|(code, _)| **code).map(|(code, all)| (code, by_workload(all)));
    let list = |about: fn(&[Group<'_>]) -> String| {
        let entry = |(code, groups): (&Code, Vec<Group<'_>>)| match about(&groups) {
            about if about.is_empty() => code.to_string(),
            about => format!("{code} ({about})"),
        };
        format!("ACCEPTED {}", by_code.clone().map(entry).join(", "))
    };
    let named = list(|groups| groups.iter().map(|group| subject(group)).unique().join(", "));
    let text = if named.len() <= layout.width { named } else { list(|groups| groups.len().to_string()) };
    (!findings.is_empty()).then(|| layout.paragraph(&text, INDENT))
}
