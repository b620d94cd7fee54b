//! The planner: a pure function from a snapshot and the user's settings to what a drain would do.

mod baseline;
mod census;
pub mod disruptions;
mod dry_run;

mod group;
mod inputs;
pub mod ledger;
pub mod needs;
pub mod operators;
mod order;
pub mod overview;
mod planner;
mod role;
pub mod roll;
pub mod rules;

pub mod schedule;
pub mod surge;
pub mod targets;
mod traffic;
pub mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::placement::Turn;
use crate::snapshot::{Kind, Node, Pod, Snapshot, Str, WorkloadId};
use crate::stored::Record;

pub use crate::finding::*;
pub use baseline::Baseline;
pub use census::{Census, Headcount, Health};
pub use inputs::*;
pub use order::{LAST_STAGE, Rank};
pub use planner::Planner;
pub use role::{Role, Stay};
pub use traffic::Traffic;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub nodes: Vec<NodePlan>,
    /// Grouped by node, in order of name.
    pub pods: Vec<PodPlan>,
    pub findings: Vec<Finding>,
    pub workloads: BTreeMap<WorkloadId, Baseline>,
    /// The nodes whose pods must be read before the placement can be decided.
    pub needs_pods_of: BTreeSet<Str>,
    pub is_single_node: bool,
    /// How a roll of these nodes would go.
    pub schedule: Option<schedule::Schedule>,
}

#[derive(Clone, Debug)]
pub struct NodePlan {
    pub node: Arc<Node>,
    /// What an earlier run left in force.
    pub record: Option<Record>,
    /// In which round of a roll it goes, from 1.
    pub step: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct PodPlan {
    pub pod: Arc<Pod>,
    pub workload: WorkloadId,
    /// The owner of its Job.
    pub cron_job: Option<Str>,
    pub role: Role,
    /// Nothing will recreate it.
    pub is_unmanaged: bool,
    /// It is meant to keep running, so its workload is short of it until a successor is available.
    pub is_long_running: bool,
    pub replacement: Replacement,
    pub destination: Option<Str>,
    pub turn: Option<Turn>,
    pub can_return: bool,
    pub surge: surge::Mode,
    pub can_surge: Result<(), surge::Refusal>,
    /// Why it can move only together with its siblings.
    pub tie: Option<group::Tie>,
    /// The UIDs of the pods that its replacement must run near, where all of them are on the draining nodes.
    pub leaders: Vec<Str>,
    /// Near means on the same host.
    pub shares_host: bool,
    /// The admission webhooks that it serves.
    pub webhooks: Vec<Str>,
    pub traffic: Traffic,
    pub rank: Rank,
    pub action: Action,
    /// In which round it goes, from 1.
    pub step: Option<u32>,
    /// The plan has shown that its PDB allows no disruption, so it may try and wait.
    pub waives_pdb: bool,
    /// What the rules for the pod alone reported. Anything more calls for a new plan.
    pub reported: Vec<(Code, Severity)>,
    /// A blocker that nobody has accepted.
    pub objection: Option<String>,
}

/// What becomes of a moved pod's place in its workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// Nothing recreates it.
    None,
    Elsewhere,
    /// Only the draining node will take it.
    Here,
    Stranded(Stranded),
}

/// Why a pod has no successor while its node is out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stranded {
    NoCapacity,
    LocalVolume,
    ClaimDeleted,
    /// Its StatefulSet waits for a lower member.
    Stalled,
    /// No kubelet can say that it has stopped.
    Unconfirmed,
}

impl Replacement {
    pub fn comes(self) -> bool {
        matches!(self, Self::Elsewhere | Self::Here)
    }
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
        let (snapshot, subject) = (inputs.snapshot, Subject::of(inputs.snapshot, pod));
        let workload = subject.workload.clone();
        let role = Role::of(inputs, pod, &workload, record);
        let is_unmanaged = rules::is_unmanaged(snapshot, pod, &workload);
        Self {
            role,
            is_unmanaged,
            is_long_running: !is_unmanaged && !role::runs_to_completion(pod) && snapshot.wanted(&workload) != Some(0),
            replacement: Replacement::None,
            destination: None,
            turn: None,
            can_return: false,
            surge: inputs.settings.surge_for(&subject),
            can_surge: Err(surge::Refusal::NotADeployment),
            tie: None,
            leaders: Vec::new(),
            shares_host: false,
            webhooks: Vec::new(),
            traffic: if role == Role::Move { traffic::of(inputs, pod) } else { Traffic::Nothing },
            rank: Rank::default(),
            action: role.action(),
            step: None,
            waives_pdb: false,
            reported: Vec::new(),
            objection: None,
            pod: pod.clone(),
            cron_job: subject.cron_job,
            workload,
        }
    }

    /// Its replacement needs its name or its disk, which only a kubelet's word frees.
    pub fn needs_confirmed_stop(&self, snapshot: &Snapshot) -> bool {
        self.is_stateful() || surge::sole_writer_claim(snapshot, &self.pod).is_some()
    }

    pub fn is_stateful(&self) -> bool {
        self.workload.is(Kind::StatefulSet)
    }

    pub fn moves(&self) -> bool {
        self.role == Role::Move
    }

    /// The plan has found its replacement a node, which the drain must see that it still has.
    pub fn has_place(&self) -> bool {
        self.turn.is_some() || self.preempts_placeholders()
    }

    /// Of the pods that have a destination, only these take no turn.
    pub fn preempts_placeholders(&self) -> bool {
        self.replacement == Replacement::Elsewhere && self.destination.is_some() && self.turn.is_none()
    }

    /// It stays, and its workload and its PDBs lose it when the node is switched off.
    pub fn stops_with_node(&self) -> bool {
        matches!(self.role, Role::Stay(Stay::ByChoice | Stay::Returned | Stay::SkipLabel | Stay::OwnPod))
    }

    /// Only its node's kubelet can show that it has gone.
    pub fn needs_kubelet(&self) -> bool {
        self.role.is_work() && !self.pod.is_finished()
    }

    /// It is up, and nothing will take its place.
    pub fn is_lost(&self) -> bool {
        self.moves() && self.pod.is_healthy() && !self.replacement.comes()
    }

    pub fn subject(&self) -> Subject {
        Subject {
            key: self.pod.key(),
            uid: self.pod.uid().clone(),
            workload: self.workload.clone(),
            cron_job: self.cron_job.clone(),
            may_come_again: false,
        }
    }
}

impl Finding {
    pub fn about(self, entry: &PodPlan) -> Self {
        Self { node: Some(entry.pod.node().clone()), pod: Some(entry.subject()), ..self }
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

    /// The part about these nodes, and what is about none.
    pub fn narrowed_to(&self, names: &[Str]) -> Self {
        Self {
            nodes: self.nodes.iter().filter(|entry| names.contains(entry.node.name())).cloned().collect(),
            pods: self.pods.iter().filter(|entry| names.contains(entry.pod.node())).cloned().collect(),
            findings: self
                .findings
                .iter()
                .filter(|it| it.node.iter().all(|node| names.contains(node)))
                .cloned()
                .collect(),
            ..Self::default()
        }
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
