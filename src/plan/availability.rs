//! Whether each workload stays up: which pods are surged, `outage` and `degraded`.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use super::census::Headcount;
use super::rules::is_unmanaged;
use super::{
    Code, Finding, Inputs, Plan, Planner, PodPlan, Remedy, Replacement, Severity, SurgeMode, WorkloadPlan, pdbs,
};
use crate::snapshot::{Kind, Pod, Snapshot, WorkloadId};
use crate::text::elapsed;

const LONGEST_START: Duration = Duration::from_secs(600);

/// Unready, but young and with no sign of trouble.
pub fn is_starting(pod: &Pod, now: Timestamp) -> bool {
    let is_failing = pod.status.container_statuses.iter().any(|container| {
        let waits_on = container.state.waiting.as_ref().map_or("", |waiting| &waiting.reason);
        container.restart_count > 0 || waits_on.contains("Err") || waits_on.ends_with("BackOff")
    });
    let is_young = pod.metadata.creation_timestamp.is_some_and(|born| elapsed(born, now) < LONGEST_START);
    pod.is_live() && !pod.is_ready() && is_young && !is_failing && pod.unschedulable().is_none()
}

/// How many pods may be down at once where no PDB says.
fn pace(snapshot: &Snapshot, id: &WorkloadId) -> u32 {
    let deployment = snapshot.controller(id).filter(|_| id.is(Kind::Deployment));
    deployment.map_or(1, |deployment| deployment.max_unavailable().max(1))
}

/// How many more may go down, where `counted` of the `wanted` pods are up or excused.
pub fn room_in_pace(snapshot: &Snapshot, id: &WorkloadId, wanted: u32, counted: u32) -> u32 {
    pace(snapshot, id).saturating_sub(wanted.saturating_sub(counted))
}

/// The positions in the plan of each workload's pods that will stop, in the order that they go.
fn by_workload(inputs: Inputs<'_>, plan: &Plan) -> BTreeMap<WorkloadId, Vec<usize>> {
    let stops = |entry: &PodPlan| (entry.moves() || entry.is_left()) && !is_unmanaged(inputs.snapshot, entry);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for at in plan.pods.iter().positions(stops).sorted_by_key(|&at| (plan.pods[at].is_left(), plan.pods[at].rank)) {
        groups.entry(plan.pods[at].workload.clone()).or_default().push(at);
    }
    groups
}

/// Notes what each workload has now, or had before an unfinished drain, as the level to return to.
pub fn take_baselines(planner: &Planner<'_>, plan: &mut Plan) {
    let inputs = planner.inputs;
    let mut earlier = BTreeMap::<&WorkloadId, WorkloadPlan>::new();
    for awaited in plan.nodes.iter().flat_map(|node| &node.record).flat_map(|record| &record.pods.replacements) {
        let known = earlier.entry(&awaited.workload).or_default();
        (known.had, known.stranded) = (known.had.max(awaited.ready), known.stranded.max(awaited.stranded));
    }
    let mut groups = by_workload(inputs, plan);
    for id in earlier.keys() {
        groups.entry((*id).clone()).or_default();
    }
    for (id, group) in groups {
        let entries = || group.iter().map(|&at| &plan.pods[at]);
        let Headcount { serving, released, unschedulable, .. } = *planner.census.headcount(&id);
        // Here, a pod also counts if it is only said to be ready, or stays.
        let also_counts = |entry: &&PodPlan| {
            !inputs.is_serving(&entry.pod) && (entry.pod.is_ready() || (entry.is_left() && entry.pod.is_live()))
        };
        let present = serving + entries().filter(also_counts).count() as u32;
        let is_stranded = |entry: &&PodPlan| entry.moves() && entry.pod.is_ready() && !entry.replacement.comes();
        let stranded = entries().filter(is_stranded).count() as u32;
        let before = earlier.get(&id).cloned().unwrap_or_default();
        let stranded_before = (before.stranded.saturating_sub(stranded).max(unschedulable))
            .min(before.stranded)
            .min(before.had.saturating_sub(present));
        // A released pod and its ready replacement are one pod, not two.
        let had = if before.had > 0 { before.had.max(present - released.min(present)) } else { present };
        let excused = if stranded > 0 { unschedulable.max(stranded_before) } else { stranded_before };
        let has =
            |code| plan.findings.iter().any(|f| f.code == code && f.pod.as_ref().is_some_and(|pod| pod.workload == id));
        let is_down = stranded + stranded_before > 0 || entries().any(|entry| entry.is_left() && entry.pod.is_ready());
        let recovers_with_the_node = is_down
            && (has(Code::LocalVolume)
                || (id.is_replicated() && (has(Code::NoCapacity) || !has(Code::StatefulsetStalled))));
        plan.workloads
            .insert(id, WorkloadPlan { had, stranded: stranded + stranded_before, excused, recovers_with_the_node });
    }
}

/// How many pods an unfinished drain has moved whose replacements are still on their way.
pub fn recovering(planner: &Planner<'_>, plan: &Plan, id: &WorkloadId) -> u32 {
    if !plan.nodes.iter().flat_map(|node| &node.record).any(|record| record.awaits(id)) {
        return 0;
    }
    let wanted = planner.inputs.snapshot.wanted(id).unwrap_or(u32::MAX);
    let had = plan.workloads.get(id).map_or(0, |workload| workload.had);
    had.min(wanted).saturating_sub(planner.census.headcount(id).settled)
}

pub fn check(planner: &Planner<'_>, plan: &mut Plan) {
    let inputs = planner.inputs;
    for (id, group) in by_workload(inputs, plan).into_iter().filter(|(id, _)| !id.is(Kind::Job)) {
        let serving = planner.census.headcount(&id).serving as usize;
        let group: Vec<_> = group.into_iter().filter(|&at| inputs.is_serving(&plan.pods[at].pod)).collect();
        let is_with_operator = |&at: &usize| {
            plan.findings.iter().any(|f| f.code == Code::PdbOperator && f.concerns(plan.pods[at].pod.uid()))
        };
        if group.is_empty() || group.iter().any(is_with_operator) {
            continue;
        }
        let recovering = recovering(planner, plan, &id);
        let staying_up = serving.saturating_sub(group.len()) + recovering as usize;
        let outage = keep_up(planner, plan, &group, staying_up);
        let degraded = degraded(planner, plan, &id, &group, serving as u32 + recovering);
        for finding in outage.iter().chain(&degraded) {
            let affected =
                group.iter().map(|&at| &plan.pods[at]).filter(|entry| entry.moves() || finding.code == Code::Outage);
            plan.findings.extend(affected.map(|entry| finding.clone().about(entry)));
        }
    }
}

/// Plays the moves in order, marks the pods that must be surged, and reports a gap in service.
fn keep_up(planner: &Planner<'_>, plan: &mut Plan, group: &[usize], mut elsewhere: usize) -> Option<Finding> {
    let mut up = elsewhere + group.len();
    let mut gap = None;
    for &at in group {
        let entry = &mut plan.pods[at];
        if !entry.moves() {
            continue;
        }
        let mode = planner.inputs.settings.surge_for(&entry.workload);
        match (&entry.can_surge, mode) {
            _ if entry.tie.is_some() => gap = entry.tie.as_ref().map(|tie| format!("{tie}, so all move at once")),
            _ if up > 1 || entry.will_surge => {}
            (Err(refusal), _) => gap = Some(format!("it cannot be surged: {refusal}")),
            (Ok(()), SurgeMode::Never) => gap = Some("--no-surge forbids starting the replacement first".to_owned()),
            // Behind a shut PDB it is surged only if that opens.
            (Ok(()), _) => entry.will_surge = !pdbs::is_shut_for(planner, &entry.pod),
        }
        match entry.replacement {
            Replacement::Elsewhere => elsewhere += 1,
            Replacement::Here => {}
            Replacement::None | Replacement::Stranded => up -= 1,
        }
    }
    let message = match gap {
        Some(cause) if elsewhere > 0 => format!("Down until replaced; {cause}."),
        None if elsewhere > 0 => return None,
        _ if group.iter().all(|&at| plan.pods[at].is_left()) => {
            "Its only ready pods are left here, and stop with the node.".to_owned()
        }
        _ => "No pod is ready while this node is off, since none can run elsewhere.".to_owned(),
    };
    let advice = Remedy::Advice("run another replica on another node".into());
    Some(Finding::new(Code::Outage, Severity::Warning, message).or(advice).or(Remedy::Allow("accept the gap")))
}

/// Pods that are down already count against the pace, and can use all of it.
fn degraded(planner: &Planner<'_>, plan: &mut Plan, id: &WorkloadId, group: &[usize], up: u32) -> Option<Finding> {
    let (inputs, headcount) = (planner.inputs, planner.census.headcount(id));
    let wanted = inputs.snapshot.wanted(id).unwrap_or(headcount.live);
    let pace = pace(inputs.snapshot, id);
    let down = wanted.saturating_sub(up);
    let is_unbudgeted = |entry: &PodPlan| {
        entry.moves() && !entry.will_surge && entry.tie.is_none() && pdbs::pacing(inputs, &entry.pod).is_empty()
    };
    let paced: Vec<_> = group.iter().copied().filter(|&at| is_unbudgeted(&plan.pods[at])).collect();
    let free = room_in_pace(inputs.snapshot, id, wanted, up + plan.workloads.get(id)?.excused);
    if inputs.settings.surge_for(id) == SurgeMode::Always && paced.len() > free as usize {
        paced.iter().for_each(|&at| plan.pods[at].will_surge = plan.pods[at].can_surge.is_ok());
    }
    let first = paced.iter().map(|&at| &plan.pods[at]).find(|entry| free == 0 && !entry.will_surge)?;
    let sick = if headcount.sick.is_empty() { String::new() } else { format!(" ({})", headcount.sick) };
    let message = format!(
        "{down} of its {wanted} pods are down{sick} and at most {pace} may be, so it moves only when they recover."
    );
    let mut finding = Finding::new(Code::Degraded, Severity::Warning, message);
    finding.remedies.extend(first.can_surge.is_ok().then_some(Remedy::Surge));
    let finding = finding.or(Remedy::Allow("move it without waiting for them"));
    // Whoever accepts a stalled StatefulSet has accepted its sick member too.
    let is_stalled = plan.findings.iter().any(|f| f.code == Code::StatefulsetStalled && f.concerns(first.pod.uid()));
    if is_stalled || inputs.settings.policy.allows(&finding.clone().about(first)) {
        plan.workloads.get_mut(id)?.excused = down;
    }
    (!is_stalled).then_some(finding)
}
