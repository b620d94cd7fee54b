//! Where the replacements go: `no-capacity`, `local-volume` and `returns-to-node`.

use itertools::Itertools;

use super::{is_unmanaged, twins};
use crate::placement::{self, AffinityTerms, Placement, Request, ReturnCause};
use crate::plan::{Code, Finding, Plan, Planner, PodPlan, Remedy, Replacement, Role, Severity, Stay, group, surge};
use crate::snapshot::{INTERNAL_IP, Pod, Snapshot, Str};

pub fn place(planner: &Planner<'_>, draining: &[Str], plan: &mut Plan) {
    let snapshot = planner.inputs.snapshot;
    let is_replaced = |entry: &PodPlan| {
        entry.moves() && !is_unmanaged(snapshot, entry) && snapshot.wanted(&entry.workload) != Some(0)
    };
    // A released pod's replacement exists already, and takes up its room.
    let needs_room = |entry: &PodPlan| is_replaced(entry) && !entry.pod.is_released();
    let (incoming_pods, others): (Vec<usize>, Vec<usize>) =
        (0..plan.pods.len()).partition(|&at| needs_room(&plan.pods[at]));
    let stored = |&at: &usize| {
        let meta = &plan.pods[at].pod.metadata;
        snapshot.pods.get(&meta.namespace, &meta.name).map(|pod| &**pod)
    };
    let nodes = draining.iter().filter_map(|name| snapshot.nodes.named(name));
    // The twin of a live node is the same machine, and goes off with it.
    let twins = nodes.clone().filter(|node| node.is_ready()).flat_map(|node| twins::of(snapshot, node, INTERNAL_IP));
    let request = Request {
        draining: nodes.map(|node| node.name().as_str()).collect(),
        excluded: twins.map(|(_, twin)| twin.name().as_str()).chain(planner.stale_twins.iter().copied()).collect(),
        incoming_pods: incoming_pods.iter().filter_map(stored).collect(),
        vanishing: others.iter().filter(|&&at| !plan.pods[at].role.stays()).filter_map(stored).collect(),
    };
    for (at, placement) in incoming_pods.into_iter().zip(planner.scheduler.place(&request)) {
        if let Placement::NeedsPodsOf(nodes) = &placement {
            plan.needs_pods_of.extend(nodes.iter().cloned());
        }
        let entry = &mut plan.pods[at];
        let findings = settle(planner, entry, placement, draining);
        plan.findings.extend(findings.into_iter().map(|finding| finding.about(entry)));
    }
    group::extend_to_siblings(&mut plan.pods);
    for entry in &mut plan.pods {
        if is_replaced(entry) && entry.pod.is_released() {
            (entry.replacement, entry.can_surge, entry.will_surge) = (Replacement::Elsewhere, Ok(()), true);
        } else if entry.role == Role::Stay(Stay::Returned) {
            plan.findings.push(returned(entry));
        }
    }
}

fn settle(planner: &Planner<'_>, entry: &mut PodPlan, placement: Placement, draining: &[Str]) -> Vec<Finding> {
    let inputs = planner.inputs;
    let return_cause = placement::may_return(inputs.snapshot, &entry.pod);
    let local_claims = placement::local_claims(inputs.snapshot, &entry.pod);
    let is_out_of_reach = inputs.is_out_of_reach(&entry.pod);
    let mut findings = Vec::from_iter(return_cause.as_ref().map(returns));
    // No room that may be made or added is beside the old pod.
    let is_tied_to_a_host =
        AffinityTerms::of_its_kind(inputs.snapshot, &entry.pod).is_some_and(|own| own.is_on_one_host());
    let mut has_room_to_surge = !is_tied_to_a_host;
    let is_known_to_return = return_cause.is_some();
    // Without a template there is no telling whether its controller names the node.
    entry.can_return = is_known_to_return || inputs.snapshot.template_of(&entry.pod).is_none();
    entry.replacement = match placement {
        Placement::Returns if !is_out_of_reach => Replacement::Here,
        _ if !local_claims.is_empty() && !is_known_to_return => {
            findings.push(local_volume(&local_claims));
            Replacement::Stranded
        }
        Placement::Fits { node, beside_original } => {
            has_room_to_surge = beside_original || (planner.has_autoscaler && !is_tied_to_a_host);
            entry.destination = Some(node);
            Replacement::Elsewhere
        }
        Placement::Returns => Replacement::Stranded,
        Placement::Nowhere { .. } if is_known_to_return => Replacement::Stranded,
        Placement::Nowhere { reasons, by_preemption } => {
            let (finding, replacement) = no_capacity(planner, entry, &reasons, by_preemption);
            findings.push(finding);
            replacement
        }
        Placement::Unmodelled(cause) => {
            findings.push(Finding::new(
                Code::Unchecked,
                Severity::Warning,
                format!("Whether it fits is unknown: {cause}."),
            ));
            Replacement::Elsewhere
        }
        Placement::NeedsPodsOf(_) => {
            let message = "Whether it fits is unknown: the nodes that might take it were not read.";
            findings.push(Finding::new(Code::Unchecked, Severity::Warning, message));
            Replacement::Elsewhere
        }
    };
    if is_out_of_reach && entry.needs_confirmed_stop(inputs.snapshot) {
        entry.replacement = Replacement::Stranded;
    }
    if entry.replacement == Replacement::Elsewhere {
        entry.tie = group::tie(inputs.snapshot, entry, draining, has_room_to_surge);
    }
    entry.can_surge = surge::check(inputs, entry, has_room_to_surge);
    findings
}

pub fn returned(entry: &PodPlan) -> Finding {
    let message = "It came back after an eviction, so it stays, and stops with the node.";
    Finding::new(Code::ReturnsToNode, Severity::Warning, message).about(entry)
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
    let message = format!(
        "The volume of its claim {} is on this node only, so it can run nowhere else.",
        claims.iter().join(", ")
    );
    Finding::new(Code::LocalVolume, Severity::Blocker, message)
        .or(Remedy::Allow("let it wait until the node is back"))
        .or(Remedy::Leave)
}

fn no_capacity(planner: &Planner<'_>, entry: &PodPlan, reasons: &str, by_preemption: bool) -> (Finding, Replacement) {
    let (severity, replacement, outlook) = if planner.has_autoscaler && !is_pinned_to_a_host(&entry.pod) {
        (Severity::Warning, Replacement::Elsewhere, " The node autoscaler may add one.")
    } else if by_preemption {
        (Severity::Warning, Replacement::Elsewhere, " It can make room by preempting pods of lower priority.")
    } else if entry.workload.built_in_kind().is_none() {
        (Severity::Warning, Replacement::Stranded, " Its own controller decides what replaces it.")
    } else {
        (Severity::Blocker, Replacement::Stranded, "")
    };
    let finding = Finding::new(Code::NoCapacity, severity, format!("{}.{outlook}", reasons.trim_end_matches('.')))
        .or(Remedy::Advice("add a node that fits, or free one".into()))
        .or(Remedy::Allow("let it stay Pending"))
        .or(Remedy::Leave);
    (finding, replacement)
}

fn is_pinned_to_a_host(pod: &Pod) -> bool {
    pod.spec.node_selector.has("kubernetes.io/hostname")
}

pub const AUTOSCALER_STATUS: (&str, &str) = ("kube-system", "cluster-autoscaler-status");

pub fn has_autoscaler(snapshot: &Snapshot) -> bool {
    let marks = ["karpenter.sh/nodepool", "karpenter.sh/provisioner-name", "cluster.x-k8s.io/cluster-api-autoscaler-"];
    let is_mark = |key: &str| marks.iter().any(|mark| key.starts_with(mark)) || key.ends_with("ClusterAutoscaler");
    let by_nodes = snapshot.nodes.iter().any(|node| {
        let keys = node.metadata.labels.iter().chain(node.metadata.annotations.iter()).map(|(key, _)| key);
        keys.chain(node.spec.taints.iter().map(|taint| taint.key.as_str())).any(is_mark)
    });
    let by_deployments = snapshot.deployments.iter().filter(|owner| owner.replicas() > 0).any(|owner| {
        let meta = &owner.metadata;
        let mut names = [meta.name.as_str()].into_iter().chain(meta.labels.get("app.kubernetes.io/name"));
        names.any(|name| name.ends_with("cluster-autoscaler") || name.ends_with("karpenter"))
    });
    by_nodes || by_deployments || snapshot.config_maps.get(AUTOSCALER_STATUS.0, AUTOSCALER_STATUS.1).is_some()
}
