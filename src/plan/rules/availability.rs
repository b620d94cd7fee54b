//! `outage` and `degraded`: what the dry run met in workloads.

use itertools::Itertools;

use crate::plan::ledger::Harm;
use crate::plan::ledger::rehearsal::Obstacle;
use crate::plan::order::Webhooks;
use crate::plan::{Census, Code, Finding, Health, PodPlan, Remedy, Severity, surge};
use crate::text::some_of;

/// `last` is the pod whose going does the harm, and `group` all the workload's pods that stop.
pub fn outage(webhooks: &Webhooks<'_>, harm: Harm, stays_dark: bool, last: &PodPlan, group: &[&PodPlan]) -> Finding {
    let mut severity = Severity::Warning;
    let mut advice = "run another replica on another node";
    let mut message = match (&last.tie, &last.can_surge) {
        _ if harm == Harm::LosesMajority => "Its StatefulSet loses its majority.".to_owned(),
        _ if stays_dark && group.iter().all(|entry| entry.stops_with_node()) => {
            "Its only ready pods are left here, and stop with the node.".to_owned()
        }
        _ if stays_dark => "No pod is ready while this node is off, since none can run elsewhere.".to_owned(),
        (Some(tie), _) => format!("Down until replaced; {tie}, so all move at once."),
        (_, Ok(())) => "Down until replaced; --no-surge forbids starting the replacement first.".to_owned(),
        (_, Err(refusal)) => {
            if *refusal == surge::Refusal::Rollout && last.surge != surge::Mode::Never {
                (severity, advice) = (Severity::Blocker, "let the rollout finish, or undo it");
            }
            format!("Down until replaced; it cannot be surged: {refusal}.")
        }
    };
    if let Some(hook) = webhooks.served_by(&last.pod).find(|hook| harm == Harm::GoesDark && hook.fails_closed_on_pods())
    {
        severity = Severity::Blocker;
        message += &format!(" It serves the webhook {}, without which pods cannot be created.", hook.name);
    }
    Finding::new(Code::Outage, severity, message).or(Remedy::Advice(advice.into())).or(Remedy::Allow("accept the gap"))
}

/// Pods that are down already count against the pace, and can use all of it.
pub fn degraded(census: &Census<'_>, entry: &PodPlan, obstacle: &Obstacle, here: &[&PodPlan]) -> Finding {
    let Obstacle { available, wanted, pace, .. } = *obstacle;
    let is_down = |pod: &&std::sync::Arc<crate::snapshot::Pod>| {
        matches!(census.counts_as(pod), Health::Starting | Health::Failing)
            && here.iter().all(|it| it.pod.uid() != pod.uid())
    };
    let down = census.inputs.snapshot.pods_of(&entry.workload).into_iter().filter(is_down);
    let names = Some(some_of(down.map(|pod| &pod.metadata.name).sorted(), 3)).filter(|names| !names.is_empty());
    let names = names.map_or_default(|names| format!(" ({names})"));
    let limit = match census.inputs.pdbs_of(&entry.pod).is_empty() {
        true => format!("at most {pace} may be"),
        false => "it cannot spare another".to_owned(),
    };
    let down = wanted.saturating_sub(available);
    let message =
        format!("{down} of its {wanted} pods are down{names} and {limit}, so it moves only when they recover.");
    let mut finding = Finding::new(Code::Degraded, Severity::Warning, message);
    finding.remedies.extend(obstacle.surge_helps.then_some(Remedy::Surge));
    finding.or(Remedy::Allow("move it without waiting for them"))
}
