//! VolumeRestrictions: claims and disks that only one pod may use.

use std::collections::HashMap;

use crate::placement::cluster::{Cluster, NodeIndex};
use crate::placement::cycle_state::{CycleState, Originals};
use crate::placement::incoming_pod::IncomingPod;
use crate::placement::reason::{Reason, Verdict};
use crate::snapshot::{Claim, InlineDisk, Key, Pod};

/// The pods that use each ReadWriteOncePod claim.
pub struct ExclusiveClaims<'a>(HashMap<Key, Vec<(NodeIndex, &'a Pod)>>);

impl<'a> ExclusiveClaims<'a> {
    pub fn new(cluster: &Cluster<'a>) -> Self {
        let mut users = HashMap::<_, Vec<_>>::new();
        for (node, pod) in cluster.pods() {
            for claim in cluster.snapshot.claims_of(pod).filter(|claim| is_exclusive(claim)) {
                users.entry(claim.metadata.key()).or_default().push((node, pod));
            }
        }
        Self(users)
    }
}

fn is_exclusive(claim: &Claim) -> bool {
    claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
}

/// `is_victim` tells which pods to take as preempted.
pub fn check_claims(
    state: &CycleState,
    incoming: &IncomingPod,
    originals: Originals,
    is_victim: impl Fn(&Pod) -> bool,
) -> Verdict<'static> {
    Reason::ClaimDeleted.unless(!incoming.volumes.has_deleted_claim)?;
    let scene = state.scene;
    let is_taken = |claim: &Claim| {
        let found = scene.cluster.exclusive_claims().0.get(&claim.metadata.key()).into_iter().flatten().copied();
        let found = found.filter(|(_, pod)| originals == Originals::InPlace || !scene.is_gone(pod));
        let has_it = |other: &IncomingPod| other.volumes.claims.iter().any(|own| std::ptr::eq(*own, claim));
        let arrived = state.arrivals.iter().filter(|(other, _)| has_it(other)).map(|(other, node)| (*node, &other.pod));
        found.chain(arrived).any(|(_, pod)| !is_victim(pod))
    };
    Reason::ClaimInUse.unless(!incoming.volumes.claims.iter().any(|claim| is_exclusive(claim) && is_taken(claim)))
}

/// Readers can share a disk, except on EBS.
pub fn check_disks(wanted: &[InlineDisk], taken: &[InlineDisk]) -> Verdict<'static> {
    let clash = |a: &InlineDisk, b: &InlineDisk| {
        (&a.name, &a.pool, &a.ebs_volume) == (&b.name, &b.pool, &b.ebs_volume)
            && !(a.read_only && b.read_only && a.ebs_volume.is_empty())
    };
    Reason::DiskInUse.unless(!wanted.iter().any(|disk| taken.iter().any(|other| clash(disk, other))))
}
