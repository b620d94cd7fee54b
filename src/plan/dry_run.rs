//! Turns the ledger's rehearsal into each pod's action and step, and into findings.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::ledger::rehearsal::{Rehearsal, rehearse};
use super::ledger::{PdbRef, Reason};
use super::operators::PdbOpener;
use super::rules::{availability, pdbs};
use super::{Action, Census, Code, Finding, Plan, Planner, PodPlan, Replacement, Stranded, operators, traffic};
use crate::snapshot::{Str, WorkloadId};

/// Returns the workloads that lose more than their PDBs allow, their majority or their last pod.
pub fn run(planner: &Planner<'_>, draining: &BTreeSet<Str>, plan: &mut Plan) -> HashSet<WorkloadId> {
    let (census, bypasses_pdbs) = (&planner.census, planner.inputs.settings.disable_eviction);
    let rehearsal = rehearse(census, &plan.workloads, &plan.pods, !bypasses_pdbs);
    // Under --disable-eviction no PDB holds anything up, but the plan still says which ones are bypassed.
    let with_pdbs = bypasses_pdbs.then(|| rehearse(census, &plan.workloads, &plan.pods, true));
    let (mut harmed, with_operator) = report_pdbs(census, draining, with_pdbs.as_ref().unwrap_or(&rehearsal), plan);
    for (entry, &taken) in plan.pods.iter_mut().zip(&rehearsal.moves) {
        entry.step = taken.map(|(step, _)| step);
        if entry.moves() && taken.is_some_and(|(_, is_surged)| is_surged) {
            entry.action = Action::Surge;
        }
    }
    harmed.extend(report_workloads(planner, &rehearsal, &with_operator, plan));
    if !bypasses_pdbs {
        plan.findings.extend(pdbs::paced(planner.inputs, &plan.pods));
    }
    plan.findings.extend(plan.pods.iter().filter_map(|entry| traffic::check(planner.inputs, entry)));
    harmed
}

/// Returns the workloads that a PDB holds, and those that an operator is expected to see to.
fn report_pdbs(
    census: &Census<'_>,
    draining: &BTreeSet<Str>,
    rehearsal: &Rehearsal,
    plan: &mut Plan,
) -> (HashSet<WorkloadId>, HashSet<WorkloadId>) {
    let (inputs, mut held, mut with_operator) = (census.inputs, HashSet::new(), HashSet::new());
    for entry in &mut plan.pods {
        let overlap = pdbs::overlap(inputs, entry);
        entry.waives_pdb = overlap.is_some();
        plan.findings.extend(overlap);
        with_operator.extend(operators::is_covered(inputs, &entry.pod).then(|| entry.workload.clone()));
    }
    for obstacle in &rehearsal.obstacles {
        let (Reason::Pdb(PdbRef(pdb)), entry) = (&obstacle.reason, &mut plan.pods[obstacle.pod]) else { continue };
        if !std::mem::replace(&mut entry.waives_pdb, true) {
            let opener = pdbs::opener(inputs, draining, pdb, entry, obstacle);
            let has_operator = matches!(opener, PdbOpener::Operator(_));
            if has_operator { &mut with_operator } else { &mut held }.insert(entry.workload.clone());
            plan.findings.push(pdbs::refusal(census, draining, pdb, entry, obstacle, opener));
        }
    }
    (held, with_operator)
}

/// Returns the workloads that have an outage.
fn report_workloads(
    planner: &Planner<'_>,
    rehearsal: &Rehearsal,
    with_operator: &HashSet<WorkloadId>,
    plan: &mut Plan,
) -> Vec<WorkloadId> {
    let (inputs, pods, mut harmed) = (planner.inputs, &plan.pods, Vec::new());
    let obstacles = rehearsal.obstacles.iter().filter(|obstacle| !matches!(obstacle.reason, Reason::Pdb(_)));
    let by_workload = obstacles.into_group_map_by(|obstacle| &pods[obstacle.pod].workload);
    let stops = |entry: &&PodPlan| {
        by_workload.contains_key(&entry.workload)
            && (entry.moves() || entry.stops_with_node())
            && inputs.health(&entry.pod).is_up()
    };
    let groups = pods.iter().filter(stops).into_group_map_by(|entry| &entry.workload);
    for (id, obstacles) in by_workload.iter().sorted_by_key(|(id, _)| **id) {
        let (Some(baseline), Some(group)) = (plan.workloads.get_mut(*id), groups.get(*id)) else { continue };
        let mut report = |finding: Finding, concerns: fn(&PodPlan) -> bool| {
            let affected = group.iter().filter(|entry| concerns(entry) && !with_operator.contains(*id));
            plan.findings.extend(affected.map(|entry| finding.clone().about(entry)));
        };
        let harms = obstacles
            .iter()
            .filter_map(|it| if let Reason::Outage(harm) = it.reason { Some((harm, it.pod)) } else { None });
        if let Some((harm, last)) = harms.max() {
            let stays_dark = rehearsal.dark.contains(id);
            report(availability::outage(&planner.webhooks, harm, stays_dark, &pods[last], group), |_| true);
            baseline.foreseen = Some(harm);
            harmed.extend((!with_operator.contains(*id)).then(|| (*id).clone()));
        }
        let Some(obstacle) = obstacles.iter().find(|obstacle| obstacle.reason == Reason::Pace) else { continue };
        let entry = &pods[obstacle.pod];
        // Whoever accepts a stalled StatefulSet has accepted its sick member too.
        let is_stalled = group.iter().any(|entry| entry.replacement == Replacement::Stranded(Stranded::Stalled));
        if !is_stalled {
            report(availability::degraded(&planner.census, entry, obstacle, group), PodPlan::moves);
        }
        if is_stalled || inputs.settings.policy.accepts(Code::Degraded, &entry.subject()) {
            baseline.is_excused = true;
            baseline.had = baseline.had.min(obstacle.available + baseline.stranded);
        }
    }
    harmed
}
