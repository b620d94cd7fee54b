//! `running-job`: an eviction throws work away, and can fail its Job for good.

use std::collections::BTreeSet;

use crate::plan::role::runs_to_completion;
use crate::plan::{Code, Finding, Inputs, PodPlan, Remedy, Severity};
use crate::snapshot::{Controller, FailureRule, Kind, Phase, Str};
use crate::text::count;

pub const WAIT_FOR_JOBS: Remedy = Remedy::Flag("--wait-for-jobs", "let it finish first");
const DEFAULT_BACKOFF_LIMIT: u32 = 6;
/// What a process exits with when SIGTERM or SIGKILL ends it.
const SIGNAL_EXITS: [i32; 2] = [143, 137];

pub fn check(inputs: Inputs<'_>, entry: &PodPlan, draining: &BTreeSet<Str>) -> Option<Finding> {
    if !runs_to_completion(&entry.pod) {
        return None;
    }
    let job = inputs.snapshot.controller(&entry.workload).filter(|_| entry.workload.is(Kind::Job));
    let finding = match job.and_then(|job| fatal_because(inputs, job, draining)) {
        Some(cause) => {
            let finding =
                Finding::new(Code::RunningJob, Severity::Blocker, format!("Its Job would fail permanently: {cause}."));
            finding.or(WAIT_FOR_JOBS).or(Remedy::Allow("fail the Job"))
        }
        None if entry.pod.status.phase == Phase::Pending => return None,
        None => Finding::new(Code::RunningJob, Severity::Warning, "Its work so far is lost.").or(WAIT_FOR_JOBS),
    };
    Some(finding)
}

fn fatal_because(inputs: Inputs<'_>, job: &Controller, draining: &BTreeSet<Str>) -> Option<String> {
    let rules = job.spec.pod_failure_policy.iter().flat_map(|policy| policy.rules.iter());
    let mut matching = rules.filter(|rule| matches_eviction(rule, inputs.settings.disable_eviction));
    match matching.next().map(|rule| rule.action.as_str()) {
        Some("Ignore") => return None,
        Some(action @ ("FailJob" | "FailIndex")) => return Some(format!("its podFailurePolicy says {action}")),
        _ => {}
    }
    let limit = match job.spec.backoff_limit_per_index {
        Some(0) => return Some("backoffLimitPerIndex is 0".to_owned()),
        Some(_) => job.spec.backoff_limit?,
        None => job.spec.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT),
    };
    let pods = inputs.snapshot.pods.owned_by(&job.metadata.uid);
    let evicted = pods.filter(|pod| pod.is_live() && draining.contains(pod.node())).count();
    let failures = job.status.failed as usize + evicted;
    (failures > limit as usize)
        .then(|| format!("backoffLimit is {limit}, and this makes {}", count(failures, "failure")))
}

fn matches_eviction(rule: &FailureRule, is_deleted: bool) -> bool {
    // Only the eviction endpoint sets this condition; a plain deletion does not.
    let by_condition = rule.on_pod_conditions.find("DisruptionTarget").is_some_and(|wanted| wanted.status != "False");
    let by_exit_code = rule.on_exit_codes.as_ref().is_some_and(|codes| {
        let listed = SIGNAL_EXITS.map(|code| codes.values.contains(&code));
        listed.contains(&(codes.operator == "In"))
    });
    (by_condition && !is_deleted) || by_exit_code
}
