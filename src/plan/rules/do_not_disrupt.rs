//! `do-not-disrupt`: the pod's owner has asked node autoscalers to leave it alone.

use std::time::Duration;

use crate::plan::role::runs_to_completion;
use crate::plan::{Code, Finding, Inputs, Remedy, Severity};
use crate::projects::{self, SAFE_TO_EVICT};
use crate::snapshot::Pod;
use crate::text::{elapsed, span};

use super::jobs::WAIT_FOR_JOBS;

pub fn check(inputs: Inputs<'_>, pod: &Pod) -> Option<Finding> {
    let message = pod.metadata.annotations.iter().find_map(|(key, value)| match value {
        "false" | "on-completion" if key == SAFE_TO_EVICT => Some(format!("It is annotated {key}={value}.")),
        "true" if projects::is_do_not_disrupt(key) => Some(format!("It is annotated {key}={value}.")),
        _ if projects::is_do_not_disrupt(key) => {
            let rest = protection_left(inputs, pod, value)?;
            Some(format!("It is annotated {key}={value}, which protects it for {} more.", span(rest)))
        }
        _ => None,
    })?;
    let mut finding = Finding::new(Code::DoNotDisrupt, Severity::Blocker, message);
    finding.remedies.extend(runs_to_completion(pod).then_some(WAIT_FOR_JOBS));
    Some(finding.or(Remedy::Allow("move it anyway")).or(Remedy::Leave))
}

fn protection_left(inputs: Inputs<'_>, pod: &Pod, value: &str) -> Option<Duration> {
    let period = value.parse::<kube::core::Duration>().ok().filter(|period| !period.is_negative())?;
    let run_time = pod.status.start_time.map_or(Duration::ZERO, |start| elapsed(start, inputs.now));
    Duration::from(period).checked_sub(run_time).filter(|rest| !rest.is_zero())
}
