//! A PDB's numbers, and the eviction endpoint's rules for one pod.

use std::sync::Arc;

use itertools::Itertools;

use crate::snapshot::{Amount, Kind, Pdb, Phase, Pod, Snapshot, Str};
use crate::text::some_of;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub healthy: i32,
    pub desired: i32,
    pub expected: i32,
    pub allowed: i32,
    /// Why the controller cannot work the PDB out, which shuts it.
    pub failure: Option<String>,
}

impl Standing {
    /// The status is what the server decides by. Without a current one, this is what it will become.
    pub fn of(snapshot: &Snapshot, pdb: &Pdb) -> Self {
        let mut conditions = pdb.status.iter().flat_map(|status| status.conditions.iter());
        let failed = conditions.find(|condition| condition.reason.as_deref() == Some("SyncFailed"));
        let has_numbers = |standing: &Self| [standing.expected, standing.healthy, standing.allowed] != [0; 3];
        let mut standing = Self::reported(pdb).filter(has_numbers).unwrap_or_else(|| Self::worked_out(snapshot, pdb));
        if standing.allowed <= 0 {
            standing.catch_up(snapshot, pdb);
        }
        if let Some(failed) = failed {
            // The controller leaves its last numbers in place, and the server lets unready pods go by those.
            let last = pdb.status.as_ref().map(|status| (status.current_healthy, status.desired_healthy));
            (standing.healthy, standing.desired) = last.unwrap_or_default();
            standing.allowed = 0;
            standing.failure = stray_pods(snapshot, pdb).or_else(|| failed.message.as_deref().map(str::to_owned));
        }
        standing
    }

    /// The status trails the pods by a moment, as when a roll plans its next node right after the last.
    fn catch_up(&mut self, snapshot: &Snapshot, pdb: &Pdb) {
        let disrupted = pdb.status.as_ref().and_then(|status| status.disrupted_pods.as_ref());
        let is_healthy =
            |pod: &&Arc<Pod>| pod.is_ready() && disrupted.is_none_or(|names| !names.contains_key(&pod.metadata.name));
        let healthy = selected(snapshot, pdb).into_iter().filter(is_healthy).count() as i32;
        if healthy > self.healthy {
            self.healthy = healthy;
            self.allowed = self.slack().max(0);
        }
    }

    pub fn reported(pdb: &Pdb) -> Option<Self> {
        pdb.current_status().map(|status| Self {
            healthy: status.current_healthy,
            desired: status.desired_healthy,
            expected: status.expected_pods,
            allowed: status.disruptions_allowed,
            failure: None,
        })
    }

    /// What the controller will make of the pods as they are.
    pub fn worked_out(snapshot: &Snapshot, pdb: &Pdb) -> Self {
        let pods = selected(snapshot, pdb);
        let scale = || {
            let owned = pods.iter().filter(|pod| pod.metadata.controller().is_some());
            let counts = owned.map(|pod| snapshot.workload_of(pod)).counts();
            counts.iter().map(|(id, &seen)| snapshot.wanted(id).unwrap_or(seen as u32)).fold(0, u32::saturating_add)
        };
        let (expected, desired) = match (&pdb.spec.max_unavailable, &pdb.spec.min_available) {
            (Some(most), _) => (scale(), scale().saturating_sub(most.rounded_up(scale()))),
            (None, Some(Amount::Count(least))) => (pods.len() as u32, *least),
            (None, Some(share)) => (scale(), share.rounded_up(scale())),
            (None, None) => (0, 0),
        };
        let healthy = pods.iter().filter(|pod| pod.is_ready()).count() as u32;
        let failure = stray_pods(snapshot, pdb);
        let allowed = if expected == 0 || failure.is_some() { 0 } else { healthy.saturating_sub(desired) };
        let [healthy, desired, expected, allowed] =
            [healthy, desired, expected, allowed].map(|n| n.try_into().unwrap_or(i32::MAX));
        Self { healthy, desired, expected, allowed, failure }
    }

    /// How many more pods are healthy than must be; below zero where too few are.
    pub fn slack(&self) -> i32 {
        match self.failure.is_none() && self.expected > 0 {
            true => self.healthy.saturating_sub(self.desired),
            false => i32::MIN / 2,
        }
    }

    /// Whether the server lets this pod go without charging the PDB.
    pub fn lets_go_free(&self, pdb: &Pdb, pod: &Pod) -> bool {
        let always = pdb.spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow");
        pod.ready_condition().is_none() && (always || (self.healthy >= self.desired && self.desired > 0))
    }

    pub fn describe(&self, snapshot: &Snapshot, pdb: &Pdb) -> String {
        if let Some(failure) = &self.failure {
            return format!("cannot be worked out, and so is shut: {failure}");
        }
        let rule = match (&pdb.spec.max_unavailable, &pdb.spec.min_available) {
            (Some(most), _) => format!("maxUnavailable {most}"),
            (None, Some(least)) => format!("minAvailable {least}"),
            (None, None) => "no limit set".to_owned(),
        };
        let Self { healthy, desired, expected, allowed, .. } = self;
        let pods = selected(snapshot, pdb);
        let sick = some_of(
            pods.iter().filter(|pod| pod.is_live() && !pod.is_ready()).map(|pod| &pod.metadata.name).sorted(),
            3,
        );
        let sick = if sick.is_empty() { sick } else { format!("; not ready: {sick}") };
        let disrupted = pdb.status.iter().flat_map(|status| &status.disrupted_pods).flatten();
        let is_staying = |name: &&Str| pods.iter().any(|pod| pod.metadata.name == **name && pod.is_live());
        let charged = match some_of(disrupted.map(|(name, _)| name).filter(is_staying), 3).as_str() {
            "" => String::new(),
            names => format!("; charged for an eviction of {names}, which the server refunds after 2 minutes"),
        };
        let uncounted = if *expected == 0 { ", and it counts only pods whose controller has a scale" } else { "" };
        format!(
            "({rule}) allows {allowed}: {healthy} of {expected} healthy, {desired} needed{uncounted}{sick}{charged}"
        )
    }
}

/// The server asks no PDB about a pod that is not running or is on its way out.
pub fn skips_pdbs(pod: &Pod) -> bool {
    !pod.is_live() || pod.status.phase == Phase::Pending
}

fn selected<'a>(snapshot: &'a Snapshot, pdb: &Pdb) -> Vec<&'a Arc<Pod>> {
    let select = |selector| snapshot.pods.select(Some(&pdb.metadata.namespace), selector);
    pdb.spec.selector.as_ref().map(select).unwrap_or_default()
}

/// Any limit but a plain `minAvailable` needs the scale of every selected pod's owner.
fn stray_pods(snapshot: &Snapshot, pdb: &Pdb) -> Option<String> {
    if pdb.spec.max_unavailable.is_none() && !matches!(pdb.spec.min_available, Some(Amount::Percent(_))) {
        return None;
    }
    let has_no_scale = |pod: &&Arc<Pod>| {
        let owner = snapshot.workload_of(pod);
        owner.is(Kind::Job) || owner.is(Kind::DaemonSet) || snapshot.is_gone(&owner)
    };
    let strays =
        some_of(selected(snapshot, pdb).into_iter().filter(has_no_scale).map(|pod| &pod.metadata.name).sorted(), 3);
    (!strays.is_empty()).then(|| format!("it also selects {strays}, whose owner has no scale"))
}
