//! Where the replacements go: `no-capacity`, `local-volume` and `returns-to-node`.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{claims, twins};
use crate::placement::{self, AffinityTerms, Forecast, Placement, Request, ReturnCause};
use crate::plan::{
    Code, Finding, Inputs, Plan, Planner, PodPlan, Remedy, Replacement, Role, Severity, Stay, Stranded, group, surge,
};
use crate::snapshot::{INTERNAL_IP, Snapshot, Str};
use crate::text::some_of;

/// A question to the scheduler about these nodes, with no pods in it yet.
pub fn request<'a>(snapshot: &'a Snapshot, stale_twins: &[&'a str], draining: &BTreeSet<Str>) -> Request<'a> {
    let nodes = snapshot.nodes.all_named(draining);
    // The twin of a live node is the same machine, and goes off with it.
    let twins = nodes.clone().filter(|node| node.is_ready()).flat_map(|node| twins::of(snapshot, node, INTERNAL_IP));
    Request {
        draining: nodes.map(|node| node.name().as_str()).collect(),
        excluded: twins.map(|(_, twin)| twin.name().as_str()).chain(stale_twins.iter().copied()).collect(),
        ..Request::default()
    }
}

/// Settles what replaces each pod. Returns the findings of those that wait for their node, whose
/// severity depends on the dry run.
pub fn place(planner: &Planner<'_>, draining: &BTreeSet<Str>, plan: &mut Plan) -> Vec<(usize, Finding)> {
    let snapshot = planner.inputs.snapshot;
    let is_replaced =
        |entry: &PodPlan| entry.moves() && !entry.is_unmanaged && snapshot.wanted(&entry.workload) != Some(0);
    // A released pod's replacement exists already, and takes up its capacity.
    let needs_capacity = |entry: &PodPlan| is_replaced(entry) && !entry.pod.is_released();
    let (mut incoming, others): (Vec<_>, Vec<_>) = (0..plan.pods.len()).partition(|&at| needs_capacity(&plan.pods[at]));
    incoming.sort_by_cached_key(|&at| {
        std::cmp::Reverse(plan.pods[at].pod.ordinal().filter(|_| plan.pods[at].is_stateful()))
    });
    let stored = |&at: &usize| {
        let meta = &plan.pods[at].pod.metadata;
        snapshot.pods.get(&meta.namespace, &meta.name).map(|pod| &**pod)
    };
    let request = Request {
        incoming_pods: incoming.iter().filter_map(stored).collect(),
        vanishing: others.iter().filter(|&&at| !plan.pods[at].role.stays()).filter_map(stored).collect(),
        holds: planner.holds,
        ..request(snapshot, &planner.stale_twins, draining)
    };
    let mut waiting = Vec::new();
    for (at, forecast) in incoming.into_iter().zip(planner.scheduler.place(&request)) {
        if let Placement::NeedsPodsOf(nodes) = &forecast.placement {
            plan.needs_pods_of.extend(nodes.iter().cloned());
        }
        let entry = &mut plan.pods[at];
        for finding in settle(planner.inputs, entry, forecast, draining) {
            match entry.replacement {
                Replacement::Stranded(Stranded::NoCapacity | Stranded::LocalVolume) => {
                    waiting.push((at, finding.about(entry)))
                }
                _ => plan.findings.push(finding.about(entry)),
            }
        }
    }
    group::extend_to_siblings(&mut plan.pods);
    for entry in &mut plan.pods {
        if is_replaced(entry) && entry.pod.is_released() {
            (entry.replacement, entry.can_surge) = (Replacement::Elsewhere, Ok(()));
        } else if entry.role == Role::Stay(Stay::Returned) {
            let message = "It came back after an eviction, so it stays, and stops with the node.";
            plan.findings.push(Finding::new(Code::ReturnsToNode, Severity::Warning, message).about(entry));
        }
    }
    waiting
}

fn settle(inputs: Inputs<'_>, entry: &mut PodPlan, forecast: Forecast, draining: &BTreeSet<Str>) -> Vec<Finding> {
    let (snapshot, pod) = (inputs.snapshot, entry.pod.clone());
    let return_cause = placement::may_return(snapshot, &pod);
    let local_claims = placement::local_claims(snapshot, &pod);
    let is_out_of_reach = inputs.is_out_of_reach(&pod);
    let mut findings = Vec::from_iter(return_cause.as_ref().map(returns));
    let unchecked =
        |cause: &str| Finding::new(Code::Unchecked, Severity::Warning, format!("Whether it fits is unknown: {cause}."));
    // No capacity that may be made is beside the old pod.
    let mut fits_beside = !AffinityTerms::of_its_kind(snapshot, &pod).is_some_and(|own| own.is_on_one_node());
    // Without a template there is no telling whether its controller names the node.
    entry.can_return = return_cause.is_some() || snapshot.template_of(&pod).is_none();
    let no_capacity = Replacement::Stranded(Stranded::NoCapacity);
    let (replacement, finding) = match forecast.placement {
        Placement::Returns if !is_out_of_reach => (Replacement::Here, None),
        _ if !local_claims.is_empty() && return_cause.is_none() => {
            (Replacement::Stranded(Stranded::LocalVolume), Some(local_volume(&local_claims)))
        }
        Placement::Fits { node, beside_original } => {
            (entry.destination, fits_beside) = (Some(node), beside_original);
            (Replacement::Elsewhere, None)
        }
        Placement::Preempts { node, victims, .. } if victims.is_empty() => {
            entry.destination = Some(node);
            (Replacement::Elsewhere, None)
        }
        Placement::Preempts { node, reasons, victims } => {
            let outlook = format!(" On {node} it would preempt {}.", some_of(victims, 5));
            (Replacement::Elsewhere, Some(misfit(Severity::Blocker, &reasons, &outlook, "let it preempt them")))
        }
        Placement::Nowhere { .. } if claims::dying_with(snapshot, &pod, draining).is_some() => {
            (Replacement::Stranded(Stranded::ClaimDeleted), None)
        }
        Placement::Returns => (no_capacity, None),
        Placement::Nowhere { .. } if return_cause.is_some() => (no_capacity, None),
        Placement::NewNode { reasons, beside_original } => {
            fits_beside = beside_original;
            (
                Replacement::Elsewhere,
                Some(misfit(Severity::Warning, &reasons, " The node autoscaler can add one.", PENDING)),
            )
        }
        Placement::Nowhere { reasons }
            if snapshot.template_of(&pod).is_none() && entry.workload.built_in_kind().is_none() =>
        {
            (
                no_capacity,
                Some(misfit(Severity::Warning, &reasons, " Its own controller decides what replaces it.", PENDING)),
            )
        }
        Placement::Nowhere { reasons } => (no_capacity, Some(misfit(Severity::Blocker, &reasons, "", PENDING))),
        Placement::Unmodelled(cause) => (Replacement::Elsewhere, Some(unchecked(&cause))),
        Placement::NeedsPodsOf(_) => {
            (Replacement::Elsewhere, Some(unchecked("the nodes that might take it were not read")))
        }
    };
    findings.extend(finding);
    entry.replacement = match replacement.comes() && is_out_of_reach && entry.needs_confirmed_stop(snapshot) {
        true => Replacement::Stranded(Stranded::Unconfirmed),
        false => replacement,
    };
    if entry.replacement == Replacement::Elsewhere {
        (entry.turn, entry.tie) = (forecast.turn, group::tie(snapshot, entry, draining, fits_beside));
    }
    entry.can_surge = surge::check(inputs, entry, fits_beside);
    findings
}

fn returns(cause: &ReturnCause) -> Finding {
    let cause = match cause {
        ReturnCause::NamesNode => "Its template names this node, so it comes back",
        ReturnCause::ToleratesCordon => "It tolerates the cordon, so it can come back",
    };
    let message = format!("{cause}. It is evicted once, and left if it does.");
    Finding::new(Code::ReturnsToNode, Severity::Warning, message).or(Remedy::Leave)
}

fn local_volume(claims: &[Str]) -> Finding {
    let claims = claims.iter().join(", ");
    let message = format!("The volume of its claim {claims} is on this node only, so it can run nowhere else.");
    Finding::new(Code::LocalVolume, Severity::Blocker, message)
        .or(Remedy::Allow("let it wait until the node is back"))
        .or(Remedy::Leave)
}

const PENDING: &str = "let it stay Pending";

fn misfit(severity: Severity, reasons: &str, outlook: &str, consent: &'static str) -> Finding {
    Finding::new(Code::NoCapacity, severity, format!("{}.{outlook}", reasons.trim_end_matches('.')))
        .or(Remedy::Advice("add a node that fits, or free one".into()))
        .or(Remedy::Allow(consent))
        .or(Remedy::Leave)
}
