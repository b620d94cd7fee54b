//! What the user has consented to. The rules of the planner only report; this decides.

mod file;
mod rule;

use std::collections::BTreeSet;
use std::time::Duration;

use crate::finding::{Code, Consent, Finding, Severity, Subject};
use crate::snapshot::{Str, WorkloadId};

pub use rule::{LeaveRule, Pattern, Rule};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
    pub leave: Vec<LeaveRule>,
    pub surge: Vec<Pattern>,
    pub no_surge: Vec<Pattern>,
    pub order: Order,
    pub moving: Moving,
    pub answers: Answers,
    /// The node dies whatever we do, so no finding blocks.
    pub allows_everything: bool,
    /// An audit asks whether a drain would get through, so consent to a wait that cannot end accepts nothing.
    pub must_get_through: bool,
}

/// The flags of "Moving pods", where they have been given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moving {
    /// These two are about every workload.
    pub surge: Option<bool>,
    pub no_surge: Option<bool>,
    pub traffic_delay: Option<Duration>,
    pub wait_for_jobs: Option<bool>,
    pub no_wait_ready: Option<bool>,
    pub timeout: Option<Duration>,
    pub stall_timeout: Option<Duration>,
    pub restore_on_failure: Option<bool>,
    pub leave_load_balancers: Option<Duration>,
}

impl Moving {
    /// `--no-surge` overrides a file's `surge: true`, and the other way round.
    pub fn or(self, other: Self) -> Self {
        Self {
            surge: self.surge.or(other.surge.filter(|_| self.no_surge != Some(true))),
            no_surge: self.no_surge.or(other.no_surge.filter(|_| self.surge != Some(true))),
            traffic_delay: self.traffic_delay.or(other.traffic_delay),
            wait_for_jobs: self.wait_for_jobs.or(other.wait_for_jobs),
            no_wait_ready: self.no_wait_ready.or(other.no_wait_ready),
            timeout: self.timeout.or(other.timeout),
            stall_timeout: self.stall_timeout.or(other.stall_timeout),
            restore_on_failure: self.restore_on_failure.or(other.restore_on_failure),
            leave_load_balancers: self.leave_load_balancers.or(other.leave_load_balancers),
        }
    }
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
    /// The lists add up. Of two values for one setting, the other's wins.
    pub fn extend(&mut self, other: Self) {
        self.moving = other.moving.or(self.moving);
        self.allow.extend(other.allow);
        self.deny.extend(other.deny);
        self.leave.extend(other.leave);
        self.surge.extend(other.surge);
        self.no_surge.extend(other.no_surge);
        self.order.first.extend(other.order.first);
        self.order.last.extend(other.order.last);
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        let of_leave = self.leave.iter().filter_map(|rule| match rule {
            LeaveRule::Finding(rule) => rule.pods.as_ref(),
            LeaveRule::Pods(pattern) => Some(pattern),
        });
        let of_rules = self.allow.iter().chain(&self.deny).flat_map(|rule| &rule.pods);
        let bare = [&self.surge, &self.no_surge, &self.order.first, &self.order.last];
        of_rules.chain(of_leave).chain(bare.into_iter().flatten())
    }

    /// Whoever gives up a pod's data gives up its scratch files too.
    fn allows(&self, code: Code, identity: Str, pod: Option<&Subject>) -> bool {
        (code == Code::LocalScratch && self.allows(Code::LocalStorage, identity.clone(), pod))
            || self.allow.iter().any(|rule| rule.matches(code, pod))
            || self.answers.accepts(code, identity, pod)
    }

    /// For the one consent that changes how a drain goes, and not only whether it does.
    pub fn accepts(&self, code: Code, pod: &Subject) -> bool {
        self.allows_everything || self.allows(code, pod.uid.clone(), Some(pod))
    }

    /// Settles each finding's severity, and whether it is accepted.
    pub fn apply<'f>(&self, findings: impl IntoIterator<Item = &'f mut Finding>) {
        for finding in findings {
            if self.deny.iter().any(|rule| rule.matches(finding.code, finding.pod.as_ref())) {
                finding.severity = Severity::Blocker;
            }
            if self.must_get_through && finding.consent == Consent::WaitsInVain {
                finding.consent = Consent::IsNotEnough;
            }
            if finding.needs_consent() && !finding.allowed {
                let is_accepted = finding.consent != Consent::IsNotEnough
                    && self.allows(finding.code, finding.identity(), finding.pod.as_ref());
                finding.is_foregone = self.allows_everything && !is_accepted;
                finding.allowed = is_accepted || finding.is_foregone;
            }
        }
    }

    /// Whether the pod is to be surged, where a pattern or an answer says. A refusal wins.
    pub fn surges(&self, pod: &Subject) -> Option<bool> {
        let is_in = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(pod));
        let by_patterns = || is_in(&self.no_surge).then_some(false).or_else(|| is_in(&self.surge).then_some(true));
        self.answers.surges(&pod.workload).then_some(true).or_else(by_patterns)
    }

    pub fn leaves_by_name(&self, pod: &Subject) -> bool {
        self.leave.iter().any(|rule| matches!(rule, LeaveRule::Pods(pattern) if pattern.matches(pod)))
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
    pub fn stage(&self, pod: &Subject) -> Option<i32> {
        let position =
            |patterns: &[Pattern]| patterns.iter().position(|pattern| pattern.matches(pod)).map(|at| at as i32);
        let early = position(&self.first).map(|at| at - self.first.len() as i32);
        early.or_else(|| position(&self.last).map(|at| at + 1))
    }
}
