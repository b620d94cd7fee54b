//! The record on a drained node.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{RollId, Stored};
use crate::snapshot::{Node, Pod, Str, WorkloadId};

pub const LOAD_BALANCER_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub by: String,
    /// The name by which the cluster knows that user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The roll that took it out, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll: Option<RollId>,
    /// What stopped the last run that worked on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// The annotations that we set to keep node autoscalers off it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keep_annotations: Vec<String>,
    /// Somebody else's cordon is not ours to lift.
    pub was_cordoned: bool,
    /// When we set the label that takes the node out of load balancers, if we did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_load_balancers: Option<Timestamp>,
    /// Renewed while a roll runs its command here or waits for the node, which it does without the lock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attended_until: Option<Timestamp>,
    /// The process that does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attended_by: Option<String>,
    /// When the command that destroyed it began, under `--replace`. A rerun only awaits the node that takes its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destroyed_at: Option<Timestamp>,
    #[serde(flatten)]
    pub pods: PodRecord,
}

/// The part of the record that follows from the node's pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodRecord {
    /// Pod UIDs.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub left: BTreeSet<Str>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unconfirmed: BTreeSet<Str>,
    /// For each workload whose pods can come back, by UID, the pods that it had here at first.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub returning: BTreeMap<Str, BTreeSet<Str>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replacements: Vec<Awaited>,
    /// The PersistentVolumes that must detach.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub volumes: BTreeSet<Str>,
    /// `node-unreachable` was accepted, so its volumes are not awaited while it stays unreachable.
    #[serde(default, rename = "unreachableAccepted", skip_serializing_if = "std::ops::Not::not")]
    pub unreachable_accepted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Awaited {
    pub workload: WorkloadId,
    /// How many ready pods it had.
    pub ready: u32,
    /// How many of those cannot be replaced until the node is back.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub stranded: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Stored for Record {
    const ANNOTATION: &'static str = "safe-drain/record";
    const VERSION: u32 = 1;
}

impl Record {
    /// `kubectl uncordon` voids a record, and a later cordon by somebody else does not revive it.
    pub fn in_force(node: &Node) -> Option<Self> {
        Self::holds(node).then(|| Self::read(&node.metadata).ok().flatten()).flatten()
    }

    /// Whether a run has taken this node out of service, even one whose record we cannot read.
    pub fn holds(node: &Node) -> bool {
        let claims_the_cordon = || matches!(Self::read(&node.metadata), Ok(Some(record)) if !record.was_cordoned);
        node.spec.unschedulable
            && node.metadata.annotations.has(Self::ANNOTATION)
            && !(node.metadata.lacks_our_cordon && claims_the_cordon())
    }

    /// The person, and the cluster's name for them where that differs.
    pub fn author(&self) -> String {
        author(&self.by, self.user.as_deref())
    }

    /// Colleagues may share one user of the cluster, and one person may use several machines.
    pub fn is_by(&self, by: &str, user: Option<&str>) -> bool {
        let person = |by: &'_ str| by.rsplit_once('@').map_or(by, |(person, _)| person).to_owned();
        person(&self.by) == person(by) && self.user.as_deref().zip(user).is_none_or(|(recorded, user)| recorded == user)
    }

    /// A roll runs nothing on the node before it has moved this pod, however long it has been stopped.
    pub fn roll_has_yet_to_move(&self, workload: &WorkloadId, pod: &Pod) -> bool {
        let is_draining = self.roll.is_some() && self.attended_until.is_none();
        let moves_workload = self.pods.replacements.iter().any(|awaited| awaited.workload == *workload);
        is_draining && moves_workload && !self.pods.left.contains(pod.uid())
    }

    pub fn has_returned(&self, workload: &WorkloadId, pod: &Pod) -> bool {
        self.pods.returning.get(&workload.uid).is_some_and(|originals| !originals.contains(pod.uid()))
    }
}

pub fn author(by: &str, user: Option<&str>) -> String {
    user.map_or_else(|| by.to_owned(), |user| format!("{by} as {user}"))
}
