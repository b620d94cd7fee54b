//! What a run has to tell, gathered as it goes, so that any ending can report it.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use itertools::Itertools;
use jiff::Timestamp;

use crate::drain::PodResult;
use crate::drain::verdict::Verdict;
use crate::event::Waiting;
use crate::plan::overview::Overview;
use crate::plan::{Code, Finding, Plan, PodPlan};
use crate::snapshot::Str;
use crate::text::some_of;

#[derive(Clone, Debug)]
pub enum Source {
    Cluster { context: Option<String>, server: String },
    Dump(PathBuf),
}

#[derive(Clone, Debug)]
pub struct NodeAccount {
    pub verdict: Verdict,
    pub note: Option<String>,
}

#[derive(Default)]
pub struct Account {
    pub source: Option<Source>,
    pub started: Timestamp,
    /// As the cluster knows them.
    pub user: Option<String>,
    pub reason: Option<String>,
    pub has_saved_policy: bool,
    pub plan: Plan,
    /// For `--status` and the audit.
    pub overview: Option<Overview>,
    pub results: Vec<PodResult>,
    /// The nodes that have an outcome beyond their plan, those that do not exist included.
    pub nodes: BTreeMap<Str, NodeAccount>,
    /// What was still awaited at the end, besides pods.
    pub waiting: Vec<Waiting>,
    /// Why the run did not succeed.
    pub problem: Option<String>,
    /// Commands to paste, and what each does.
    pub next: Vec<(String, &'static str)>,
    /// Findings about the run itself, which no new plan replaces.
    pub run_findings: Vec<Finding>,
}

impl Account {
    pub fn set(&mut self, node: &Str, verdict: Verdict, note: Option<String>) {
        self.nodes.insert(node.clone(), NodeAccount { verdict, note });
    }

    /// The targets that the plan passes over are those that an earlier roll has finished.
    pub fn open_with(&mut self, plan: Plan, targets: &[Str]) {
        let to_do: HashSet<_> = plan.nodes.iter().map(|entry| entry.node.name()).collect();
        targets.iter().filter(|name| !to_do.contains(name)).for_each(|name| self.set(name, Verdict::Done, None));
        self.plan = plan;
    }

    pub fn note_missing(&mut self, missing: &[Str], verdict: Verdict) {
        for name in missing {
            self.set(name, verdict, Some("there is no such Node, so it counts as drained".into()));
        }
    }

    /// Puts a newer plan for some nodes in place of the older.
    pub fn update(&mut self, plan: &Plan) {
        let names = plan.node_names();
        let newer: HashSet<_> = plan.findings.iter().map(|finding| (finding.code, finding.identity())).collect();
        let is_outdated = |finding: &Finding| {
            finding.node.as_ref().is_some_and(|node| names.contains(node))
                || newer.contains(&(finding.code, finding.identity()))
        };
        self.plan.findings.retain(|finding| !is_outdated(finding));
        self.plan.findings.extend(plan.findings.iter().cloned());
        self.plan.pods.retain(|entry| !names.contains(entry.pod.node()));
        self.plan.pods.extend(plan.pods.iter().cloned());
    }

    pub fn node_names(&self) -> Vec<&Str> {
        self.plan.nodes.iter().map(|entry| entry.node.name()).chain(self.nodes.keys()).unique().collect()
    }

    /// Every pod, with what became of it where the run came that far.
    pub fn pods(&self) -> impl Iterator<Item = (&PodPlan, Option<&PodResult>)> {
        let has_result: HashSet<_> = self.results.iter().map(|result| result.entry.pod.uid()).collect();
        let planned = self.plan.pods.iter().filter(move |entry| !has_result.contains(entry.pod.uid()));
        self.results.iter().map(|result| (&result.entry, Some(result))).chain(planned.map(|entry| (entry, None)))
    }

    /// In which round of a roll each node goes.
    pub fn steps(&self) -> HashMap<&Str, u32> {
        self.plan.nodes.iter().filter_map(|entry| Some((entry.node.name(), entry.step?))).collect()
    }

    /// The findings, worst first. On a single node every workload lacks capacity, which is one fact.
    pub fn findings(&self) -> Vec<Cow<'_, Finding>> {
        let is_general = |finding: &&Finding| self.plan.is_single_node && finding.code == Code::NoCapacity;
        let (general, own): (Vec<_>, Vec<_>) =
            self.plan.findings.iter().chain(&self.run_findings).partition(is_general);
        let groups = general.into_iter().into_group_map_by(|finding| (finding.severity, finding.allowed));
        let general = groups.into_values().filter_map(|group| {
            let workloads = some_of(group.iter().flat_map(|finding| &finding.pod).map(|pod| &pod.workload).unique(), 6);
            let message = format!("This is the only node, so these stay Pending until it is back: {workloads}.");
            Some(Cow::Owned(Finding { pod: None, message, ..(*group.first()?).clone() }))
        });
        let all = own.into_iter().map(Cow::Borrowed).chain(general);
        all.sorted_by_key(|finding| (finding.severity, finding.allowed, finding.code)).collect()
    }

    /// The same, less what leaving a pod has cleared, which would read as a loss that was accepted.
    pub fn findings_that_stand(&self) -> Vec<Cow<'_, Finding>> {
        let left = self.plan.pods.iter().filter(|entry| entry.stops_with_node());
        let left: HashSet<_> = left.map(|entry| entry.pod.uid()).collect();
        let is_cleared = |it: &Finding| it.allowed && !it.code.survives_leaving() && left.contains(&it.identity());
        self.findings().into_iter().filter(|finding| !is_cleared(finding)).collect()
    }

    /// For each node, its outcome where it has one, and otherwise what its plan says.
    pub fn verdicts(&self, overall: Verdict) -> BTreeMap<&Str, Verdict> {
        let open = self.plan.findings.iter().chain(&self.run_findings).filter(|finding| finding.is_open());
        let blocked: HashSet<_> = open.map(|finding| finding.node.as_ref()).collect();
        let verdict = |name| match self.nodes.get(name) {
            Some(account) => account.verdict,
            None if blocked.contains(&Some(name)) || blocked.contains(&None) => Verdict::Blocked,
            None if matches!(overall, Verdict::Declined | Verdict::Error) => overall,
            // The nodes that a roll has not come to are as ready as they were.
            None if self.nodes.is_empty() && matches!(overall, Verdict::Incomplete | Verdict::Interrupted) => overall,
            None => Verdict::Ready,
        };
        self.node_names().into_iter().map(|name| (name, verdict(name))).collect()
    }
}
