//! The harms in a plan that depend on which other nodes are out.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Bound;
use crate::plan::{Census, Code, Plan, PodPlan, Replacement, Severity, Stranded};
use crate::snapshot::{Kind, Str, WorkloadId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// Its replacement fits nowhere, or only by preemption or on a new node.
    NoCapacity,
    UnknownFit,
    Pdb,
    /// In the finding's words, which tell a gap from a lasting outage.
    Outage(String),
    /// More of its pods are down than its pace allows.
    Pace,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Harm {
    pub node: Str,
    pub workload: WorkloadId,
    pub cause: Cause,
}

impl Harm {
    fn to(entry: &PodPlan, cause: Cause) -> Self {
        Self { node: entry.pod.node().clone(), workload: entry.workload.clone(), cause }
    }

    pub fn bound(&self) -> Bound {
        let workload = self.workload.clone();
        match self.cause {
            Cause::NoCapacity => Bound::Capacity(Some(workload)),
            Cause::UnknownFit => Bound::UnknownFit(workload),
            Cause::Pdb => Bound::Pdb(workload),
            Cause::Outage(_) | Cause::Pace => Bound::Availability(workload),
        }
    }

    pub fn describe(&self) -> String {
        let Self { node, workload, cause } = self;
        match cause {
            Cause::NoCapacity => format!("a pod of {workload} on {node} fits on no other node"),
            Cause::UnknownFit => format!("whether {workload} fits off {node} is unknown"),
            Cause::Pdb => format!("the PDB of {workload} allows no disruption on {node}"),
            Cause::Outage(_) => format!("taking {node} would be an outage of {workload}"),
            Cause::Pace => format!("{workload} cannot spare its pods on {node}"),
        }
    }
}

/// One for each pod that suffers it.
pub fn in_plan(plan: &Plan) -> Vec<Harm> {
    let reported = plan.findings.iter().filter_map(|finding| {
        let cause = match finding.code {
            Code::NoCapacity => Cause::NoCapacity,
            Code::PdbBlocked => Cause::Pdb,
            Code::Outage => Cause::Outage(finding.message.clone()),
            Code::Degraded | Code::StatefulsetStalled => Cause::Pace,
            Code::RunningJob if finding.severity == Severity::Blocker => Cause::Pace,
            _ => return None,
        };
        Some(Harm { node: finding.node.clone()?, workload: finding.pod.as_ref()?.workload.clone(), cause })
    });
    let is_reported: HashSet<_> = plan
        .findings
        .iter()
        .filter(|it| it.code == Code::NoCapacity)
        .flat_map(|it| &it.pod)
        .map(|pod| &pod.uid)
        .collect();
    let others = plan.pods.iter().filter(|entry| entry.moves() && !is_reported.contains(entry.pod.uid()));
    let others = others.filter_map(|entry| match entry.replacement {
        Replacement::Here | Replacement::Stranded(Stranded::NoCapacity) => Some(Harm::to(entry, Cause::NoCapacity)),
        Replacement::Elsewhere if entry.destination.is_none() && !entry.pod.is_released() => {
            Some(Harm::to(entry, Cause::UnknownFit))
        }
        _ => None,
    });
    reported.chain(others).collect()
}

/// It is down for as long as its node is out.
pub fn waits_for_node(entry: &PodPlan) -> bool {
    let has_no_other_node = matches!(entry.replacement, Replacement::Here | Replacement::Stranded(_));
    entry.pod.is_live()
        && if entry.moves() { has_no_other_node } else { entry.role.stays() && !entry.role.is_routine() }
}

/// A drain does not pace the pods that wait for their node, since one node must be able to go. Across nodes,
/// a workload without a PDB keeps its pace.
pub fn over_pace(census: &Census<'_>, plan: &Plan) -> Vec<Harm> {
    let inputs = census.inputs;
    let is_unguarded = |entry: &&PodPlan| {
        waits_for_node(entry)
            && entry.is_long_running
            && census.counts_as(&entry.pod).is_up()
            && inputs.pdbs_of(&entry.pod).is_empty()
    };
    let groups = plan.pods.iter().filter(is_unguarded).into_group_map_by(|entry| &entry.workload);
    let harms = groups.into_iter().sorted_by_key(|(id, _)| *id).flat_map(|(id, group)| {
        let count = census.workload(id);
        let deployment = inputs.snapshot.controller(id).filter(|_| id.is(Kind::Deployment));
        let pace = deployment.map_or(1, |deployment| deployment.max_unavailable().max(1));
        let down = inputs.snapshot.wanted(id).unwrap_or(count.total()).saturating_sub(count.up());
        group.into_iter().skip(pace.saturating_sub(down) as usize).map(|entry| Harm::to(entry, Cause::Pace))
    });
    harms.collect()
}

/// The harms that the nodes do even one at a time, which no narrower window would avoid.
#[derive(Clone, Debug, Default)]
pub struct Foreseen {
    harms: HashMap<Harm, usize>,
    blockers: HashSet<(Code, Str)>,
}

impl Foreseen {
    pub fn in_plan(plan: &Plan) -> Self {
        let open = plan.findings.iter().filter(|finding| finding.is_open());
        Self { harms: in_plan(plan).into_iter().counts(), blockers: open.map(|it| (it.code, it.identity())).collect() }
    }

    pub fn keep_only_lasting(&mut self) {
        self.harms.retain(|harm, _| harm.cause == Cause::UnknownFit);
    }

    pub fn pods_with(&self, harm: &Harm) -> usize {
        self.harms.get(harm).copied().unwrap_or(0)
    }

    pub fn has_blocker(&self, code: Code, identity: Str) -> bool {
        self.blockers.contains(&(code, identity))
    }
}
