//! `pvc-deleting`: a claim that is being deleted lasts only as long as a pod uses it.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::plan::{Code, Finding, Inputs, Remedy, Severity};
use crate::snapshot::{Claim, Pod, Snapshot, Str};

/// A claim that is being deleted, and that no pod off these nodes keeps alive.
pub fn dying_with<'a>(snapshot: &'a Snapshot, pod: &'a Pod, draining: &BTreeSet<Str>) -> Option<&'a Arc<Claim>> {
    let is_kept = |claim: &Claim| {
        let mut others = snapshot.pods.in_namespace(&claim.metadata.namespace);
        others.any(|other| {
            let is_elsewhere = other.is_live() && !other.node().is_empty() && !draining.contains(other.node());
            is_elsewhere && other.claim_names().any(|name| name == claim.metadata.name)
        })
    };
    snapshot.claims_of(pod).find(|claim| claim.metadata.is_deleting() && !is_kept(claim))
}

pub fn check(inputs: Inputs<'_>, pod: &Pod, draining: &BTreeSet<Str>) -> Option<Finding> {
    let snapshot = inputs.snapshot;
    if let Some(claim) = dying_with(snapshot, pod, draining) {
        let message = format!("Its claim {} is being deleted, and only this pod keeps it alive.", claim.metadata.name);
        let finding = Finding::new(Code::PvcDeleting, Severity::Blocker, message);
        let advice = Remedy::Advice("copy the data off first, or set its volume's reclaim policy to Retain".into());
        return Some(finding.or(advice).or(Remedy::Allow("let the claim go, with its data")).or(Remedy::Leave));
    }
    let mut volumes = snapshot.claims_of(pod).filter_map(|claim| snapshot.volume_of(claim));
    let name = &volumes.find(|volume| volume.metadata.is_deleting())?.metadata.name;
    let message = format!("Its volume {name} is being deleted, and may not attach to another node.");
    Some(Finding::new(Code::PvcDeleting, Severity::Warning, message).or(Remedy::Leave))
}
