//! VolumeBinding: a bound volume must be reachable from the node. Provisioning is not modelled.

use super::{node_affinity, volume_zone};
use crate::placement::reason::{Reason, Verdict};
use crate::snapshot::{Claim, Kind, Node, PersistentVolume, Pod, Snapshot};

#[derive(Default)]
pub struct Volumes<'a> {
    pub claims: Vec<&'a Claim>,
    bound: Vec<&'a PersistentVolume>,
    pub has_deleted_claim: bool,
    pub doubt: Option<String>,
}

impl<'a> Volumes<'a> {
    /// `recreates_claims` is for an owner that makes a claim anew once the old one is gone.
    pub fn of(snapshot: &'a Snapshot, pod: &Pod, recreates_claims: bool) -> Self {
        let mut volumes = Self::default();
        for volume in pod.spec.volumes.iter() {
            let doubt = match &volume.persistent_volume_claim {
                Some(source) => {
                    let claim = snapshot.claims.get(&pod.metadata.namespace, &source.claim_name);
                    let problem = volumes.add(snapshot, claim.map(AsRef::as_ref), recreates_claims).err();
                    problem.map(|problem| format!("its claim {} {problem}", source.claim_name))
                }
                None => volume.ephemeral.map(|_| format!("its ephemeral volume {} must be provisioned", volume.name)),
            };
            volumes.doubt = volumes.doubt.or(doubt);
        }
        volumes
    }

    fn add(&mut self, snapshot: &'a Snapshot, claim: Option<&'a Claim>, is_recreated: bool) -> Result<(), String> {
        let unknown = |kind| snapshot.gap(kind).map_or("not found".to_owned(), ToString::to_string);
        let claim = claim.ok_or_else(|| format!("is unknown ({})", unknown(Kind::PersistentVolumeClaim)))?;
        if claim.metadata.is_deleting() {
            self.has_deleted_claim |= !is_recreated;
            return Err("is being deleted, and must be provisioned anew".to_owned());
        }
        self.claims.push(claim);
        if claim.spec.volume_name.is_empty() {
            return Err("is not bound".to_owned());
        }
        let volume = snapshot.volume_of(claim);
        self.bound.push(volume.ok_or_else(|| format!("has an unknown volume ({})", unknown(Kind::PersistentVolume)))?);
        Ok(())
    }

    pub fn check(&self, node: &Node) -> Verdict<'static> {
        let mut affinities = self.bound.iter().filter_map(|volume| volume.node_affinity());
        Reason::VolumeAffinity.unless(affinities.all(|affinity| node_affinity::selects(affinity, node)))?;
        self.bound.iter().try_for_each(|volume| volume_zone::check(volume, node))
    }
}
