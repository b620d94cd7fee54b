//! Runs the rules in the order in which they depend on each other, then applies the policy.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::census::Census;
use super::rules::{self, capacity, control_plane, twins};
use super::{Code, Finding, Inputs, NodePlan, Plan, PodPlan, Role, Severity, Stay, availability, order, pdbs};
use crate::placement::Scheduler;
use crate::snapshot::{Node, Service, Str, WorkloadId};
use crate::stored::Record;

/// What is worked out once for a snapshot, so that judging one more node is cheap.
pub struct Planner<'a> {
    pub(super) inputs: Inputs<'a>,
    pub(super) census: Census<'a>,
    pub(super) scheduler: Scheduler<'a>,
    pub(super) stale_twins: Vec<&'a str>,
    pub(super) has_autoscaler: bool,
    control_plane: Vec<&'a Arc<Node>>,
    webhook_services: Vec<&'a Arc<Service>>,
}

impl<'a> Planner<'a> {
    pub fn new(inputs: Inputs<'a>) -> Self {
        let snapshot = inputs.snapshot;
        Self {
            inputs,
            census: Census::new(inputs),
            scheduler: Scheduler::new(snapshot),
            stale_twins: twins::stale(snapshot),
            has_autoscaler: capacity::has_autoscaler(snapshot),
            control_plane: snapshot.nodes.iter().filter(|node| node.is_control_plane()).collect(),
            webhook_services: order::webhook_services(snapshot),
        }
    }

    /// The plan for draining these nodes together.
    pub fn plan(&self, nodes: &[Str]) -> Plan {
        self.conclude(self.judge(nodes))
    }

    /// One plan for several groups of nodes, each drained while all the others are in service.
    pub fn plan_in_turns(&self, groups: &[Vec<Str>]) -> Plan {
        let parts: Vec<_> =
            groups.par_iter().map(|nodes| Plan { workloads: BTreeMap::new(), ..self.judge(nodes) }).collect();
        let mut whole = Plan::default();
        whole.pods.reserve_exact(parts.iter().map(|part| part.pods.len()).sum());
        parts.into_iter().for_each(|part| whole.absorb(part));
        self.conclude(whole)
    }

    fn conclude(&self, mut plan: Plan) -> Plan {
        let mut findings = rules::about_cluster(self.inputs, &plan);
        findings.iter_mut().for_each(|finding| self.inputs.settings.policy.judge(finding));
        plan.findings.extend(findings);
        plan.findings.sort_by_key(|finding| (finding.severity, finding.code));
        plan.is_single_node = self.inputs.snapshot.nodes.len() == 1;
        plan
    }

    /// A pod that is left needs no room elsewhere and keeps its share of a PDB, which changes the
    /// findings of the others. So the nodes are judged again until no further pod is left.
    fn judge(&self, names: &[Str]) -> Plan {
        let policy = &self.inputs.settings.policy;
        let mut left = HashSet::<Str>::new();
        let mut cleared = Vec::new();
        loop {
            let mut plan = self.survey(names, &left);
            plan.findings.iter_mut().for_each(|finding| policy.judge(finding));
            let uid_of = |finding: &Finding| finding.pod.as_ref().map(|pod| pod.uid.clone());
            let to_leave = plan.findings.iter().filter(|finding| policy.leaves_for(finding)).filter_map(uid_of);
            let newly_left: HashSet<_> = to_leave.filter(|uid| !left.contains(uid)).collect();
            if newly_left.is_empty() {
                plan.findings.extend(cleared);
                return plan;
            }
            let is_cleared = |finding: &Finding| {
                let is_why = finding.severity == Severity::Blocker || policy.leaves_for(finding);
                is_why
                    && !finding.code.survives_leaving()
                    && uid_of(finding).is_some_and(|uid| newly_left.contains(&uid))
            };
            cleared.extend(
                plan.findings.into_iter().filter(is_cleared).map(|finding| Finding { allowed: true, ..finding }),
            );
            left.extend(newly_left);
        }
    }

    fn survey(&self, names: &[Str], left: &HashSet<Str>) -> Plan {
        let inputs = self.inputs;
        let mut plan = Plan::default();
        for node in names.iter().filter_map(|name| inputs.snapshot.nodes.named(name)) {
            let record = Record::in_force(node);
            let first = plan.pods.len();
            for pod in inputs.snapshot.pods.on_node(node.name()).sorted_by_cached_key(|pod| pod.key()) {
                let mut entry = PodPlan::new(inputs, pod, record.as_ref());
                if left.contains(pod.uid()) {
                    entry.role = Role::Stay(Stay::ByChoice);
                }
                plan.findings.extend(rules::about_pod(inputs, &entry, names));
                plan.pods.push(entry);
            }
            plan.findings.extend(rules::about_node(inputs, node, &plan.pods[first..]));
            plan.findings.extend(control_plane::check(&self.control_plane, node, names));
            plan.nodes.push(NodePlan { node: node.clone(), record });
        }
        capacity::place(self, names, &mut plan);
        rules::stateful::check(inputs, &mut plan);
        for entry in &mut plan.pods {
            entry.rank = order::rank(inputs, &self.webhook_services, entry);
        }
        order::bring_company_forward(inputs.snapshot, &mut plan.pods);
        availability::take_baselines(self, &mut plan);
        pdbs::check(self, &mut plan);
        availability::check(self, &mut plan);
        if inputs.settings.node_returns {
            tolerate_waiting_for_the_node(&mut plan);
        }
        plan
    }
}

/// Where the node comes back, a pod may wait for it, as long as that hurts nobody meanwhile.
fn tolerate_waiting_for_the_node(plan: &mut Plan) {
    let workload_of = |finding: &Finding| finding.pod.as_ref().map(|pod| pod.workload.clone());
    let harmful = plan.findings.iter().filter(|finding| finding.code.survives_leaving());
    let harmed: HashSet<WorkloadId> = harmful.filter_map(workload_of).collect();
    for finding in &mut plan.findings {
        let is_stranded = matches!(finding.code, Code::NoCapacity | Code::LocalVolume);
        if is_stranded && workload_of(finding).is_some_and(|workload| !harmed.contains(&workload)) {
            finding.severity = Severity::Warning;
        }
    }
}
