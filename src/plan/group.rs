//! Pods whose replacements can start only when all their siblings have gone, so that pacing would never end.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{PodPlan, surge};
use crate::placement::AffinityTerms;
use crate::snapshot::{Claim, Pod, Snapshot, Str};

#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
pub enum Tie {
    #[strum(to_string = "its pods must run together")]
    Affinity,
    #[strum(to_string = "its pods share the claim {0}, which attaches to one node")]
    Disk(Str),
}

/// `fits_beside` is whether some other node may take the replacement while the old pods are in place.
pub fn tie(snapshot: &Snapshot, entry: &PodPlan, draining: &BTreeSet<Str>, fits_beside: bool) -> Option<Tie> {
    // Placement takes a Pending sibling to have a node, but the old pods may be what keeps it from one.
    let is_half_moved = || snapshot.members(&entry.workload).iter().any(|pod| pod.unschedulable().is_some());
    let by_affinity = is_tied_by_affinity(snapshot, entry, draining) && (!fits_beside || is_half_moved());
    by_affinity.then_some(Tie::Affinity).or_else(|| shared_disk(snapshot, entry).map(Tie::Disk))
}

fn is_tied_by_affinity(snapshot: &Snapshot, entry: &PodPlan, draining: &BTreeSet<Str>) -> bool {
    let Some(terms) = AffinityTerms::of_its_kind(snapshot, &entry.pod) else { return false };
    // After an unfinished drain, the others may be replacements that wait for this one to go.
    let has_others = terms.placed().nth(1).is_some() || snapshot.wanted(&entry.workload) > Some(1);
    has_others && terms.placed().all(|pod| draining.contains(pod.node()))
}

/// The access mode alone proves nothing, since a volume that needs no attaching does not enforce it.
fn shared_disk(snapshot: &Snapshot, entry: &PodPlan) -> Option<Str> {
    let pod = &entry.pod;
    let is_attached = |claim: &Claim| {
        let mut attached = snapshot.attachments.on_node(pod.node()).filter(|attachment| attachment.status.attached);
        attached
            .any(|attachment| attachment.spec.source.persistent_volume_name.as_ref() == Some(&claim.spec.volume_name))
    };
    let is_for_one_node = |claim: &Claim| claim.spec.access_modes.iter().all(|mode| mode == "ReadWriteOnce");
    let is_shared = |claim: &Claim| {
        let uses_it =
            |other: &&Arc<Pod>| other.is_live() && other.claim_names().any(|name| name == claim.metadata.name);
        let users: Vec<_> = snapshot.members(&entry.workload).into_iter().filter(uses_it).collect();
        users.len() > 1 && users.iter().all(|other| other.node() == pod.node() || !other.is_ready())
    };
    let mut claims = snapshot.claims_of(pod);
    let claim = claims.find(|claim| is_for_one_node(claim) && is_attached(claim) && is_shared(claim))?;
    Some(claim.metadata.name.clone())
}

/// The later pods of a group seem free, since they can join the first one's replacement.
pub fn extend_to_siblings(entries: &mut [PodPlan]) {
    let groups: HashMap<_, _> =
        entries.iter().filter_map(|entry| Some((entry.workload.clone(), entry.tie.clone()?))).collect();
    for entry in entries.iter_mut().filter(|entry| entry.moves()) {
        if let Some(tie) = groups.get(&entry.workload) {
            (entry.tie, entry.can_surge) = (Some(tie.clone()), Err(surge::Refusal::NoCapacity));
        }
    }
}
