//! `statefulset-stalled`: an `OrderedReady` set recreates no member while a lower one is down.

use crate::plan::{Code, Finding, Inputs, Plan, PodPlan, Remedy, Replacement, Severity, is_starting};
use crate::snapshot::Kind;

pub fn check(inputs: Inputs<'_>, plan: &mut Plan) {
    let stalled = |(at, entry)| Some((at, obstacle(inputs, plan, entry)?));
    let stalled: Vec<_> = plan.pods.iter().enumerate().filter_map(stalled).collect();
    for (at, obstacle) in stalled {
        let entry = &mut plan.pods[at];
        (entry.replacement, entry.destination) = (Replacement::Stranded, None);
        if inputs.is_serving(&entry.pod) {
            let message = format!("Its OrderedReady StatefulSet would not recreate it, because {obstacle}.");
            let finding = Finding::new(Code::StatefulsetStalled, Severity::Blocker, message)
                .or(Remedy::Advice("mend the lower member first".into()))
                .or(Remedy::Allow("evict it and not wait for it"));
            plan.findings.push(finding.or(Remedy::Leave).about(entry));
        }
    }
}

fn obstacle(inputs: Inputs<'_>, plan: &Plan, entry: &PodPlan) -> Option<String> {
    let id = &entry.workload;
    if !entry.moves() || !entry.replacement.comes() || !id.is(Kind::StatefulSet) {
        return None;
    }
    let set = inputs.snapshot.controller(id).filter(|set| set.spec.pod_management_policy != "Parallel")?;
    let was_moved = plan.nodes.iter().flat_map(|node| &node.record).any(|record| record.awaits(id));
    (set.spec.ordinals.start..entry.pod.ordinal()?).find_map(|ordinal| {
        let name = format!("{}-{ordinal}", id.name);
        let Some(lower) = inputs.snapshot.pods.get(&id.namespace, &name) else {
            return (!was_moved).then(|| format!("{name} is missing"));
        };
        let is_stranded =
            |other: &PodPlan| other.pod.uid() == lower.uid() && other.replacement == Replacement::Stranded;
        let is_on_its_way = was_moved && (lower.is_terminating() || is_starting(lower, inputs.now));
        match inputs.is_serving(lower) {
            true => plan.pods.iter().any(is_stranded).then(|| format!("{name} will have nowhere to run")),
            false => (!is_on_its_way).then(|| format!("{name} is not ready")),
        }
    })
}
