//! `running-job`: an eviction throws work away, and can fail its Job permanently.

use std::collections::BTreeSet;

use crate::plan::role::runs_to_completion;
use crate::plan::{Code, Finding, Inputs, PodPlan, Remedy, Severity};
use crate::snapshot::{Controller, FailureRule, INDEX_FAILURE_COUNT, Kind, Phase, Pod, Str};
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
    let finding = match job.and_then(|job| fatal_because(inputs, job, &entry.pod, draining)) {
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

fn fatal_because(inputs: Inputs<'_>, job: &Controller, pod: &Pod, draining: &BTreeSet<Str>) -> Option<String> {
    // There is no telling which signal will end it, so the worse of the two counts.
    let actions = SIGNAL_EXITS.map(|code| {
        let mut rules = job.spec.pod_failure_policy.iter().flat_map(|policy| policy.rules.iter());
        rules
            .find(|rule| matches_eviction(rule, code, inputs.settings.disable_eviction))
            .map(|rule| rule.action.as_str())
    });
    if let Some(action) = actions.into_iter().flatten().find(|action| ["FailJob", "FailIndex"].contains(action)) {
        return Some(format!("its podFailurePolicy says {action}"));
    }
    if actions == [Some("Ignore"); 2] {
        return None;
    }
    let failed_before: u32 =
        pod.metadata.annotations.get(INDEX_FAILURE_COUNT).and_then(|it| it.parse().ok()).unwrap_or(0);
    let limit = match job.spec.backoff_limit_per_index {
        Some(0) => return Some("backoffLimitPerIndex is 0".to_owned()),
        Some(limit) if failed_before >= limit => {
            return Some(format!(
                "backoffLimitPerIndex is {limit}, and its index has had {}",
                count(failed_before as usize, "failure")
            ));
        }
        Some(_) => job.spec.backoff_limit?,
        None => job.spec.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT),
    };
    let pods = inputs.snapshot.pods.owned_by(&job.metadata.uid);
    let evicted = pods.filter(|pod| pod.is_live() && draining.contains(pod.node())).count();
    let failures = job.status.failed as usize + evicted;
    (failures > limit as usize)
        .then(|| format!("backoffLimit is {limit}, and this makes {}", count(failures, "failure")))
}

fn matches_eviction(rule: &FailureRule, exit_code: i32, is_deleted: bool) -> bool {
    // Only the eviction endpoint sets this condition; a plain deletion does not.
    let by_condition = rule.on_pod_conditions.find("DisruptionTarget").is_some_and(|wanted| wanted.status != "False");
    let by_exit_code =
        rule.on_exit_codes.as_ref().is_some_and(|codes| codes.values.contains(&exit_code) == (codes.operator == "In"));
    (by_condition && !is_deleted) || by_exit_code
}
