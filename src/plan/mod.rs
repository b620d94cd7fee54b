//! The planner: a pure function from a snapshot and the user's settings to what a drain would do.

mod availability;
mod census;
pub mod pdbs;

pub mod globs;
mod group;
mod inputs;
pub mod needs;
mod order;
mod planner;
mod role;
pub mod roll;
pub mod rules;
pub mod surge;
pub mod targets;
pub mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::snapshot::{Kind, Node, Pod, Snapshot, Str, WorkloadId};
use crate::stored::Record;

pub use crate::finding::*;
pub use availability::{is_starting, room_in_pace};
pub use inputs::*;
pub use order::{LAST_STAGE, Rank};
pub use planner::Planner;
pub use role::{Role, Stay};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub nodes: Vec<NodePlan>,
    /// Grouped by node, in order of name.
    pub pods: Vec<PodPlan>,
    pub findings: Vec<Finding>,
    pub workloads: BTreeMap<WorkloadId, WorkloadPlan>,
    /// The nodes whose pods must be read before the placement can be decided.
    pub needs_pods_of: BTreeSet<Str>,
    pub is_single_node: bool,
}

#[derive(Clone, Debug)]
pub struct NodePlan {
    pub node: Arc<Node>,
    /// What an earlier run left in force.
    pub record: Option<Record>,
}

#[derive(Clone, Debug)]
pub struct PodPlan {
    pub pod: Arc<Pod>,
    pub workload: WorkloadId,
    pub role: Role,
    pub replacement: Replacement,
    pub destination: Option<Str>,
    pub can_return: bool,
    pub can_surge: Result<(), surge::Refusal>,
    pub will_surge: bool,
    /// Why it can move only together with its siblings.
    pub tie: Option<group::Tie>,
    /// How many rounds its PDB takes.
    pub rounds: usize,
    pub rank: Rank,
}

/// What becomes of a moved pod's place in its workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// Nothing recreates it.
    None,
    Elsewhere,
    /// Only the draining node will take it.
    Here,
    /// No node will take it until this one is back.
    Stranded,
}

impl Replacement {
    pub fn comes(self) -> bool {
        matches!(self, Self::Elsewhere | Self::Here)
    }
}

#[derive(Clone, Debug, Default)]
pub struct WorkloadPlan {
    /// The ready pods that it had before this drain, or an unfinished one before it, began.
    pub had: u32,
    pub stranded: u32,
    /// Pods that are down already and do not count against the pace.
    pub excused: u32,
    /// Some of its pods are down until the node is back, and for no other reason.
    pub recovers_with_the_node: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Surge,
    Evict,
    Wait,
    Leave,
}

impl PodPlan {
    pub fn new(inputs: Inputs<'_>, pod: &Arc<Pod>, record: Option<&Record>) -> Self {
        let workload = inputs.snapshot.workload_of(pod);
        Self {
            role: Role::of(inputs, pod, &workload, record),
            pod: pod.clone(),
            workload,
            replacement: Replacement::None,
            destination: None,
            can_return: false,
            can_surge: Err(surge::Refusal::NotADeployment),
            will_surge: false,
            tie: None,
            rounds: 1,
            rank: Rank::default(),
        }
    }

    pub fn action(&self) -> Action {
        match self.role {
            Role::Move if self.will_surge => Action::Surge,
            Role::Move | Role::Remove => Action::Evict,
            Role::AwaitStop | Role::AwaitCompletion => Action::Wait,
            Role::Stay(_) | Role::Unconfirmed => Action::Leave,
        }
    }

    /// Its replacement needs its name or its disk, which only a kubelet's word frees.
    pub fn needs_confirmed_stop(&self, snapshot: &Snapshot) -> bool {
        self.workload.is(Kind::StatefulSet) || surge::sole_writer_claim(snapshot, &self.pod).is_some()
    }

    pub fn moves(&self) -> bool {
        self.role == Role::Move
    }

    /// It stays on request, and will stop when the node does.
    pub fn is_left(&self) -> bool {
        self.role == Role::Stay(Stay::ByChoice)
    }
}

impl Plan {
    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(Finding::is_open)
    }

    pub fn node_names(&self) -> Vec<Str> {
        self.nodes.iter().map(|entry| entry.node.name().clone()).collect()
    }

    pub fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a PodPlan> {
        self.pods.iter().filter(move |entry| entry.pod.node() == node)
    }

    /// Whether a drain would cordon or evict, as opposed to only wait and confirm.
    pub fn changes_anything(&self) -> bool {
        let evicts = |entry: &PodPlan| matches!(entry.role, Role::Move | Role::Remove | Role::AwaitCompletion);
        self.nodes.iter().any(|entry| entry.record.is_none()) || self.pods.iter().any(evicts)
    }

    /// Adds the plan of nodes that were judged apart from these.
    pub fn absorb(&mut self, other: Self) {
        self.nodes.extend(other.nodes);
        self.pods.extend(other.pods);
        self.findings.extend(other.findings);
        self.needs_pods_of.extend(other.needs_pods_of);
    }
}

#[cfg(test)]
mod tests;
