//! What the user has consented to. The rules of the planner only report; this decides.

mod file;
mod rule;

use std::collections::BTreeSet;

use crate::plan::{Code, Finding, Severity};
use crate::snapshot::{Key, Pod, Str, WorkloadId};

pub use rule::{LeaveRule, PodGlob, Rule};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
    pub leave: Vec<LeaveRule>,
    pub order: Order,
    pub answers: Answers,
}

/// Each entry is a stage of its own: it starts when the stage before it has stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Order {
    pub first: Vec<PodGlob>,
    pub last: Vec<PodGlob>,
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

    fn accepts(&self, finding: &Finding) -> bool {
        let is_its_own = |(code, id): &(Code, WorkloadId)| {
            *code == finding.code && finding.pod.as_ref().is_some_and(|pod| pod.workload == *id)
        };
        self.accepted.contains(&(finding.code, finding.identity()))
            || self.accepted_for_workloads.iter().any(is_its_own)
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
        self.order.first.extend(other.order.first);
        self.order.last.extend(other.order.last);
    }

    pub fn allows(&self, finding: &Finding) -> bool {
        self.allow.iter().any(|rule| rule.matches(finding.code, finding.pod_key())) || self.answers.accepts(finding)
    }

    /// Settles a finding's severity, and whether it is accepted.
    pub fn judge(&self, finding: &mut Finding) {
        if self.deny.iter().any(|rule| rule.matches(finding.code, finding.pod_key())) {
            finding.severity = Severity::Blocker;
        }
        finding.allowed |= finding.needs_consent() && self.allows(finding);
    }

    pub fn leaves_by_name(&self, pod: &Pod) -> bool {
        self.leave.iter().any(|rule| matches!(rule, LeaveRule::Pods(glob) if glob.matches(&pod.key())))
    }

    pub fn leaves_for(&self, finding: &Finding) -> bool {
        // A volume that is known to be disposable is no reason to keep its pod.
        let is_harmless = finding.code == Code::LocalScratch && finding.severity == Severity::Info;
        let by_rule =
            |rule: &LeaveRule| matches!(rule, LeaveRule::Finding(r) if r.matches(finding.code, finding.pod_key()));
        let Some(pod) = &finding.pod else { return false };
        self.answers.left.contains(&pod.uid) || (!is_harmless && self.leave.iter().any(by_rule))
    }
}

impl Order {
    /// Negative before the ordinary pods, and positive after them.
    pub fn stage(&self, pod: &Key) -> Option<i32> {
        let position = |globs: &[PodGlob]| globs.iter().position(|glob| glob.matches(pod)).map(|at| at as i32);
        let early = position(&self.first).map(|at| at - self.first.len() as i32);
        early.or_else(|| position(&self.last).map(|at| at + 1))
    }
}
