//! Runs the rules in the order in which they depend on each other, then applies the policy.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::order::Webhooks;
use super::rules::{self, capacity, control_plane, twins};
use super::{Census, Code, Finding, Inputs, NodePlan, Plan, PodPlan, Role, Severity, Stay, baseline, dry_run, order};
use crate::placement::{Holds, Scheduler};
use crate::snapshot::{Node, Str, WorkloadId};
use crate::stored::Record;

/// What is worked out once for a snapshot, so that judging one more node is cheap.
pub struct Planner<'a> {
    pub(super) inputs: Inputs<'a>,
    pub(super) census: Census<'a>,
    pub(super) scheduler: Scheduler<'a>,
    pub(super) stale_twins: Vec<&'a str>,
    pub(super) webhooks: Webhooks<'a>,
    /// How many pods earlier drains found each workload to have. A custom resource's scale cannot be read.
    pub(super) known_sizes: HashMap<WorkloadId, u32>,
    /// Skipped only for plans that no drain will follow.
    pub(super) holds: Holds,
    control_plane: Vec<&'a Arc<Node>>,
}

impl<'a> Planner<'a> {
    pub fn new(inputs: Inputs<'a>) -> Self {
        let snapshot = inputs.snapshot;
        let records = snapshot.nodes.iter().filter_map(|node| Record::in_force(node));
        let awaited = records.flat_map(|record| record.pods.replacements);
        Self {
            inputs,
            census: Census::new(inputs),
            scheduler: Scheduler::new(snapshot),
            stale_twins: twins::stale(snapshot),
            webhooks: Webhooks::of(snapshot),
            known_sizes: awaited.map(|awaited| (awaited.workload, awaited.ready)).into_grouping_map().max(),
            holds: Holds::Wanted,
            control_plane: snapshot.nodes.iter().filter(|node| node.is_control_plane()).collect(),
        }
    }

    /// Adds the sizes that workloads had on nodes whose records are gone.
    pub fn knowing(mut self, sizes: &HashMap<WorkloadId, u32>) -> Self {
        for (id, &size) in sizes {
            self.known_sizes.entry(id.clone()).and_modify(|known| *known = size.max(*known)).or_insert(size);
        }
        self
    }

    /// The plan for draining these nodes together.
    pub fn plan(&self, nodes: &[Str]) -> Plan {
        self.conclude(self.judge(nodes))
    }

    /// One plan for several groups of nodes, each drained while all the others are in service.
    pub fn plan_in_turns(&self, groups: &[Vec<Str>]) -> Plan {
        self.join(groups.par_iter().map(|nodes| Plan { workloads: BTreeMap::new(), ..self.judge(nodes) }).collect())
    }

    pub(super) fn join(&self, parts: Vec<Plan>) -> Plan {
        let mut whole = Plan::default();
        whole.pods.reserve_exact(parts.iter().map(|part| part.pods.len()).sum());
        parts.into_iter().for_each(|part| whole.absorb(part));
        self.conclude(whole)
    }

    pub(super) fn conclude(&self, mut plan: Plan) -> Plan {
        let mut findings = rules::about_cluster(self.inputs, &plan);
        self.inputs.settings.policy.apply(&mut findings);
        plan.findings.extend(findings);
        plan.findings.sort_by_key(|finding| (finding.severity, finding.code));
        plan.is_single_node = self.inputs.snapshot.nodes.len() == 1;
        plan
    }

    /// A pod that is left needs no capacity elsewhere and keeps its share of a PDB, which changes the
    /// findings of the others. So the nodes are judged again until no further pod is left.
    pub(super) fn judge(&self, names: &[Str]) -> Plan {
        let policy = &self.inputs.settings.policy;
        let mut left = HashSet::<Str>::new();
        let mut cleared = Vec::new();
        loop {
            let mut plan = self.survey(names, &left);
            policy.apply(&mut plan.findings);
            let uid_of = |finding: &Finding| finding.pod.as_ref().map(|pod| pod.uid.clone());
            let to_leave = plan.findings.iter().filter(|finding| policy.leaves_for(finding)).filter_map(uid_of);
            let newly_left: HashSet<_> = to_leave.filter(|uid| !left.contains(uid)).collect();
            if newly_left.is_empty() {
                plan.findings.extend(cleared);
                raise_objections(&mut plan);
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
        let (inputs, draining) = (self.inputs, names.iter().cloned().collect::<BTreeSet<_>>());
        let mut plan = Plan::default();
        for node in inputs.snapshot.nodes.all_named(names) {
            let record = Record::in_force(node);
            let first = plan.pods.len();
            for pod in inputs.snapshot.pods.on_node(node.name()).sorted_by_cached_key(|pod| pod.key()) {
                let mut entry = PodPlan::new(inputs, pod, record.as_ref());
                if left.contains(pod.uid()) && !entry.role.stays() {
                    entry.role = Role::Stay(Stay::ByChoice);
                    entry.action = entry.role.action();
                }
                let findings = rules::about_pod_in_place(inputs, &entry, &draining);
                entry.reported = findings.iter().map(|finding| (finding.code, finding.severity)).collect();
                plan.findings.extend(findings.into_iter().filter(|finding| finding.pod.is_some()));
                plan.pods.push(entry);
            }
            plan.findings.extend(rules::about_node(inputs, node, &plan.pods[first..]));
            if node.is_control_plane() {
                plan.findings.extend(control_plane::check(&self.control_plane, node, &draining));
            }
            plan.nodes.push(NodePlan { node: node.clone(), record, step: None });
        }
        plan.workloads = baseline::recorded(&plan);
        let waiting_for_the_node = capacity::place(self, &draining, &mut plan);
        rules::stateful::check(&self.census, &draining, &mut plan);
        order::arrange(inputs, &self.webhooks, &draining, &mut plan.pods);
        baseline::take(self, &mut plan);
        let harmed = dry_run::run(self, &draining, &mut plan);
        for (at, mut finding) in waiting_for_the_node {
            // Where the node comes back, a pod may wait for it, as long as that hurts nobody meanwhile.
            if inputs.settings.node_returns && !harmed.contains(&plan.pods[at].workload) {
                finding.severity = Severity::Warning;
            }
            plan.findings.push(finding);
        }
        plan
    }
}

/// Tells each pod of the first blocker that stands against it once the policy has been applied.
fn raise_objections(plan: &mut Plan) {
    let open = plan.findings.iter().rev().filter(|finding| finding.is_open());
    let against_pods = open.filter(|finding| finding.pod.is_some() || finding.code == Code::NodeUnreachable);
    let objections: HashMap<_, _> = against_pods.map(|finding| (finding.identity(), finding)).collect();
    for entry in plan.pods.iter_mut().filter(|_| !objections.is_empty()) {
        let of_node = || objections.get(entry.pod.node()).filter(|_| entry.needs_kubelet());
        entry.objection = objections.get(entry.pod.uid()).or_else(of_node).map(|finding| finding.brief());
    }
}
