//! What the user has consented to. The rules of the planner only report; this decides.

mod file;
mod rule;

use std::collections::BTreeSet;

use crate::finding::{Code, Finding, Severity, Subject};
use crate::snapshot::{Key, Str, WorkloadId};

pub use rule::{LeaveRule, Pattern, Rule};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
    pub leave: Vec<LeaveRule>,
    pub surge: Vec<Pattern>,
    pub no_surge: Vec<Pattern>,
    pub order: Order,
    pub answers: Answers,
    /// The node dies whatever we do, so no finding blocks.
    pub allows_everything: bool,
}

/// Each entry is a stage of its own: it starts when the stage before it has stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Order {
    pub first: Vec<Pattern>,
    pub last: Vec<Pattern>,
}

/// Consent given at the prompt. Unlike a rule, it covers only what was shown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answers {
    accepted: BTreeSet<(Code, Str)>,
    /// A roll can move a pod onto a node that is still to come, and meet its replacement there.
    accepted_for_workloads: BTreeSet<(Code, WorkloadId)>,
    left: BTreeSet<Str>,
    surged: BTreeSet<WorkloadId>,
}

impl Answers {
    pub fn accept(&mut self, finding: &Finding) {
        self.accepted.insert((finding.code, finding.identity()));
    }

    pub fn accept_for_workload(&mut self, finding: &Finding) {
        self.accepted_for_workloads.extend(finding.pod.iter().map(|pod| (finding.code, pod.workload.clone())));
    }

    fn accepts(&self, code: Code, identity: Str, pod: Option<&Subject>) -> bool {
        self.accepted.contains(&(code, identity))
            || pod.is_some_and(|pod| self.accepted_for_workloads.contains(&(code, pod.workload.clone())))
    }

    pub fn leave(&mut self, finding: &Finding) {
        self.left.extend(finding.pod.iter().map(|pod| pod.uid.clone()));
    }

    pub fn surge(&mut self, finding: &Finding) {
        self.surged.extend(finding.pod.iter().map(|pod| pod.workload.clone()));
    }

    pub fn surges(&self, workload: &WorkloadId) -> bool {
        self.surged.contains(workload)
    }
}

impl Policy {
    pub fn extend(&mut self, other: Self) {
        self.allow.extend(other.allow);
        self.deny.extend(other.deny);
        self.leave.extend(other.leave);
        self.surge.extend(other.surge);
        self.no_surge.extend(other.no_surge);
        self.order.first.extend(other.order.first);
        self.order.last.extend(other.order.last);
    }

    fn allows(&self, code: Code, identity: Str, pod: Option<&Subject>) -> bool {
        self.allows_everything
            || self.allow.iter().any(|rule| rule.matches(code, pod))
            || self.answers.accepts(code, identity, pod)
    }

    /// For the one consent that changes how a drain goes, and not only whether it does.
    pub fn accepts(&self, code: Code, pod: &Subject) -> bool {
        self.allows(code, pod.uid.clone(), Some(pod))
    }

    /// Settles each finding's severity, and whether it is accepted.
    pub fn apply<'f>(&self, findings: impl IntoIterator<Item = &'f mut Finding>) {
        for finding in findings {
            if self.deny.iter().any(|rule| rule.matches(finding.code, finding.pod.as_ref())) {
                finding.severity = Severity::Blocker;
            }
            finding.allowed |=
                finding.needs_consent() && self.allows(finding.code, finding.identity(), finding.pod.as_ref());
        }
    }

    /// Whether the pod is to be surged, where a pattern or an answer says. A refusal wins.
    pub fn surges(&self, pod: &Key, workload: &WorkloadId) -> Option<bool> {
        let is_in = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(pod, workload));
        let by_patterns = || is_in(&self.no_surge).then_some(false).or_else(|| is_in(&self.surge).then_some(true));
        self.answers.surges(workload).then_some(true).or_else(by_patterns)
    }

    pub fn leaves_by_name(&self, pod: &Key, workload: &WorkloadId) -> bool {
        self.leave.iter().any(|rule| matches!(rule, LeaveRule::Pods(pattern) if pattern.matches(pod, workload)))
    }

    pub fn leaves_for(&self, finding: &Finding) -> bool {
        // A volume that is known to be disposable is no reason to keep its pod.
        let is_harmless = finding.code == Code::LocalScratch && finding.severity == Severity::Info;
        let by_rule =
            |rule: &LeaveRule| matches!(rule, LeaveRule::Finding(r) if r.matches(finding.code, finding.pod.as_ref()));
        let Some(pod) = &finding.pod else { return false };
        self.answers.left.contains(&pod.uid) || (!is_harmless && self.leave.iter().any(by_rule))
    }
}

impl Order {
    /// Negative before the ordinary pods, and positive after them.
    pub fn stage(&self, pod: &Key, workload: &WorkloadId) -> Option<i32> {
        let position =
            |globs: &[Pattern]| globs.iter().position(|glob| glob.matches(pod, workload)).map(|at| at as i32);
        let early = position(&self.first).map(|at| at - self.first.len() as i32);
        early.or_else(|| position(&self.last).map(|at| at + 1))
    }
}
