//! A PodDisruptionBudget's numbers, and the eviction endpoint's rules for one pod.

use std::sync::Arc;

use itertools::Itertools;

use super::Inputs;
use crate::snapshot::{Amount, Kind, Pdb, Phase, Pod, Snapshot, Str};
use crate::text::{count, some_of};

/// What the disruption controller makes of a PDB, or is about to: its status trails the pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disruptions {
    pub healthy: u32,
    pub desired: u32,
    pub expected: u32,
    /// Ready pods that the server has charged to it for an eviction that is under way, or was cut off.
    pub charged: Vec<Str>,
    /// Why the controller cannot work it out, in which case it allows no disruption.
    pub failure: Option<String>,
    not_ready: String,
}

impl Disruptions {
    pub fn of(snapshot: &Snapshot, pdb: &Pdb, pods: &[&Arc<Pod>]) -> Self {
        let disrupted = pdb.status.as_ref().and_then(|status| status.disrupted_pods.as_ref());
        let is_charged = |pod: &&&Arc<Pod>| disrupted.is_some_and(|names| names.contains_key(&pod.metadata.name));
        let (charged, healthy): (Vec<&&Arc<Pod>>, Vec<_>) =
            pods.iter().filter(|pod| pod.is_healthy()).partition(is_charged);
        let not_ready = pods.iter().filter(|pod| pod.is_live() && !pod.is_healthy()).map(|pod| &pod.metadata.name);
        let (expected, desired) = limits(snapshot, pdb, pods);
        let mut disruptions = Self {
            healthy: healthy.len() as u32,
            desired,
            expected,
            charged: charged.into_iter().map(|pod| pod.metadata.name.clone()).collect(),
            failure: stray_pods(snapshot, pdb, pods),
            not_ready: some_of(not_ready.sorted(), 3),
        };
        let failed = pdb.status.iter().flat_map(|status| status.conditions.iter().map(move |it| (status, it)));
        for (status, failed) in failed.filter(|(_, condition)| condition.reason.as_deref() == Some("SyncFailed")) {
            // The controller leaves its last numbers in place, and the server lets unready pods go by those.
            (disruptions.healthy, disruptions.desired) =
                (natural(status.current_healthy), natural(status.desired_healthy));
            disruptions.failure = disruptions.failure.or_else(|| failed.message.as_deref().map(str::to_owned));
        }
        disruptions
    }

    /// Whether no number of healthy pods would make it allow a disruption.
    pub fn is_broken(&self) -> bool {
        self.failure.is_some() || self.expected == 0
    }

    /// Whether `describe` does.
    pub fn names_unready_pods(&self) -> bool {
        self.failure.is_none() && !self.not_ready.is_empty()
    }

    pub fn describe(&self, pdb: &Pdb) -> String {
        let name = pdb.metadata.key();
        if let Some(failure) = &self.failure {
            return format!("PDB {name} allows 0 disruptions, because its status cannot be worked out: {failure}");
        }
        let Self { healthy, desired, expected, .. } = *self;
        let rule = match (&pdb.spec.max_unavailable, &pdb.spec.min_available) {
            (Some(most), _) => format!("maxUnavailable {most}"),
            (None, Some(least)) => format!("minAvailable {least}"),
            (None, None) => "no limit set".to_owned(),
        };
        let allowed = count(if self.is_broken() { 0 } else { healthy.saturating_sub(desired) as usize }, "disruption");
        let mut text = format!("PDB {name} allows {allowed}: {healthy} of {expected} healthy, {rule}");
        if expected == 0 {
            text += ", and it counts only pods whose controller has a scale";
        }
        if self.names_unready_pods() {
            text += &format!("; not ready: {}", self.not_ready);
        }
        if !self.charged.is_empty() {
            let names = some_of(&self.charged, 3);
            text += &format!("; charged for an eviction of {names}, which the server refunds after 2 minutes");
        }
        text
    }
}

fn natural(number: i32) -> u32 {
    number.max(0).unsigned_abs()
}

/// How many pods it expects, and how many of them must be healthy.
fn limits(snapshot: &Snapshot, pdb: &Pdb, pods: &[&Arc<Pod>]) -> (u32, u32) {
    let owned = pods.iter().filter(|pod| pod.metadata.controller().is_some() || pod.is_released());
    let owners = owned.map(|pod| snapshot.workload_of(pod)).counts();
    let scale =
        owners.iter().map(|(id, &seen)| snapshot.wanted(id).unwrap_or(seen as u32)).fold(0, u32::saturating_add);
    let worked_out = match (&pdb.spec.max_unavailable, &pdb.spec.min_available) {
        (Some(most), _) => (scale, scale.saturating_sub(most.rounded_up(scale))),
        (None, Some(Amount::Count(least))) => return (pods.len() as u32, *least),
        (None, Some(share)) => (scale, share.rounded_up(scale)),
        (None, None) => (0, 0),
    };
    let has_numbers = |status: &&crate::snapshot::PdbStatus| [status.expected_pods, status.current_healthy] != [0; 2];
    let reported = pdb.current_status().filter(has_numbers);
    match reported.map(|status| (natural(status.expected_pods), natural(status.desired_healthy))) {
        // The status is too loose while a surge has left a Deployment with no pod of its own.
        Some(reported) if !owners.is_empty() && owners.keys().all(|id| snapshot.controller(id).is_some()) => {
            (reported.0.max(worked_out.0), reported.1.max(worked_out.1))
        }
        // Only the controller can read a custom resource's scale.
        Some(reported) => reported,
        None => worked_out,
    }
}

/// Any limit but a plain `minAvailable` needs the scale of every selected pod's owner.
fn stray_pods(snapshot: &Snapshot, pdb: &Pdb, pods: &[&Arc<Pod>]) -> Option<String> {
    if pdb.spec.max_unavailable.is_none() && !matches!(pdb.spec.min_available, Some(Amount::Percent(_))) {
        return None;
    }
    let has_no_scale = |pod: &&&Arc<Pod>| {
        let owner = snapshot.workload_of(pod);
        owner.is(Kind::Job) || owner.is(Kind::DaemonSet) || snapshot.is_gone(&owner)
    };
    let strays = some_of(pods.iter().filter(has_no_scale).map(|pod| &pod.metadata.name).sorted(), 3);
    (!strays.is_empty()).then(|| format!("it also selects {strays}, whose owner has no scale"))
}

impl Pod {
    /// The server asks no PDB about a pod that is not running.
    pub fn is_subject_to_pdbs(&self) -> bool {
        self.is_live() && self.status.phase != Phase::Pending
    }
}

impl<'a> Inputs<'a> {
    /// The PDBs that would have a say in this pod's eviction.
    pub fn pdbs_of(&self, pod: &Pod) -> Vec<&'a Arc<Pdb>> {
        if pod.is_subject_to_pdbs() { self.snapshot.pdbs.selecting(pod) } else { Vec::new() }
    }
}
