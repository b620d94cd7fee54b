//! VolumeRestrictions: claims and disks that only one pod may use.

use std::collections::HashMap;

use crate::placement::cluster::Cluster;
use crate::placement::mover::Mover;
use crate::placement::reason::{Reason, Verdict};
use crate::placement::trial::{Originals, Trial};
use crate::snapshot::{Claim, InlineDisk, Key, Pod};

/// The pods that use each ReadWriteOncePod claim.
pub struct ExclusiveClaims<'a>(HashMap<Key, Vec<&'a Pod>>);

impl<'a> ExclusiveClaims<'a> {
    pub fn new(cluster: &Cluster<'a>) -> Self {
        let mut users = HashMap::<_, Vec<_>>::new();
        for (_, pod) in cluster.residents() {
            for claim in cluster.snapshot.claims_of(pod).filter(|claim| is_exclusive(claim)) {
                users.entry(claim.metadata.key()).or_default().push(pod);
            }
        }
        Self(users)
    }
}

fn is_exclusive(claim: &Claim) -> bool {
    claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
}

pub fn check_claims(trial: &Trial, mover: &Mover, originals: Originals) -> Verdict<'static> {
    Reason::ClaimDeleted.unless(!mover.volumes.has_deleted_claim)?;
    let scene = trial.scene;
    let is_taken = |claim: &Claim| {
        let mut users = scene.cluster.exclusive_claims().0.get(&claim.metadata.key()).into_iter().flatten();
        let mut arrived = trial.arrivals.iter().flat_map(|(other, _)| &other.volumes.claims);
        users.any(|pod| originals == Originals::InPlace || !scene.has_left(pod))
            || arrived.any(|other| std::ptr::eq(*other, claim))
    };
    Reason::ClaimInUse.unless(!mover.volumes.claims.iter().any(|claim| is_exclusive(claim) && is_taken(claim)))
}

/// Readers can share a disk, except on EBS.
pub fn check_disks(wanted: &[InlineDisk], taken: &[InlineDisk]) -> Verdict<'static> {
    let clash = |a: &InlineDisk, b: &InlineDisk| {
        (&a.name, &a.pool, &a.ebs_volume) == (&b.name, &b.pool, &b.ebs_volume)
            && !(a.read_only && b.read_only && a.ebs_volume.is_empty())
    };
    Reason::DiskInUse.unless(!wanted.iter().any(|disk| taken.iter().any(|other| clash(disk, other))))
}
