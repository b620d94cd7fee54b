//! Whether a pod's replacement may start before the pod stops.

use crate::placement;
use crate::snapshot::{ClaimSource, Controller, HostPath, Kind, Pod, Selector, Snapshot, Str, Volume};
use crate::stored::HASH_LABEL;

use super::rules::host_path;
use super::{Inputs, PodPlan, Replacement, Right};

/// What every node has under /dev, and any number of pods can use.
const SHAREABLE_DEVICES: [&str; 14] = [
    "full",
    "fuse",
    "hugepages",
    "kmsg",
    "kvm",
    "log",
    "mqueue",
    "net",
    "null",
    "pts",
    "random",
    "shm",
    "urandom",
    "zero",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    Never,
    #[default]
    AgainstOutage,
    Always,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it belongs to no Deployment")]
    NotADeployment,
    #[error("its Deployment could not be read")]
    Unread,
    #[error("its strategy is Recreate")]
    Recreate,
    #[error("its maxSurge is 0")]
    NoMaxSurge,
    #[error("a rollout is under way")]
    Rollout,
    #[error("two pods cannot share its {0}")]
    Unshareable(String),
    #[error("the {0} {1} selects on pod-template-hash")]
    SelectedByHash(Kind, Str),
    #[error("the {0}")]
    Quota(String),
    #[error("no other node fits a second copy")]
    NoCapacity,
    #[error("this user may not patch its pods")]
    Forbidden,
}

/// A rollout is named only where nothing else stands in the way, since it alone passes with time.
pub fn check(inputs: Inputs<'_>, entry: &PodPlan, fits_beside: bool) -> Result<(), Refusal> {
    let by_workload = check_workload(inputs, entry);
    by_workload.clone().or_else(|refusal| if refusal == Refusal::Rollout { Ok(()) } else { Err(refusal) })?;
    if entry.replacement != Replacement::Elsewhere || !fits_beside {
        return Err(Refusal::NoCapacity);
    }
    placement::full_quota(inputs.snapshot, &entry.pod, &[]).map_or(by_workload, |quota| Err(Refusal::Quota(quota)))
}

/// The reasons that can arise while a drain runs, so it looks again before each release.
pub fn check_workload(inputs: Inputs<'_>, entry: &PodPlan) -> Result<(), Refusal> {
    let (snapshot, pod) = (inputs.snapshot, &entry.pod);
    let is_hashed = pod.metadata.labels.has(HASH_LABEL);
    if !entry.workload.is(Kind::Deployment) || !is_hashed {
        let is_unread = is_hashed && entry.workload.is(Kind::ReplicaSet) && !snapshot.replica_sets.is_known();
        return Err(if is_unread { Refusal::Unread } else { Refusal::NotADeployment });
    }
    let deployment = snapshot.controller(&entry.workload).ok_or(Refusal::Unread)?;
    let refusal = if deployment.recreates() {
        Refusal::Recreate
    } else if deployment.max_surge() == 0 {
        Refusal::NoMaxSurge
    } else if let Some(thing) = unshareable(snapshot, pod) {
        Refusal::Unshareable(thing)
    } else if let Some((kind, name)) = selector_on_hash(snapshot, pod) {
        Refusal::SelectedByHash(kind, name.clone())
    } else if inputs.lacks(Right::Release, &pod.metadata.namespace) {
        Refusal::Forbidden
    } else if is_rolling_out(snapshot, deployment, pod) {
        Refusal::Rollout
    } else {
        return Ok(());
    };
    Err(refusal)
}

fn is_rolling_out(snapshot: &Snapshot, deployment: &Controller, pod: &Pod) -> bool {
    let is_unseen = deployment.status.observed_generation.is_some_and(|seen| seen < deployment.metadata.generation);
    let own_set = pod.metadata.controller().map(|owner| &owner.uid);
    let mut wanting = snapshot.replica_sets.controlled_by(&deployment.metadata.uid).filter(|set| set.replicas() > 0);
    is_unseen || wanting.any(|set| Some(&set.metadata.uid) != own_set)
}

/// Something that two copies would corrupt, fork or wait for.
fn unshareable(snapshot: &Snapshot, pod: &Pod) -> Option<String> {
    let is_block_device = |volume: &&Volume| {
        let claim = volume.persistent_volume_claim.as_ref();
        let claim = claim.and_then(|source| snapshot.claims.get(&pod.metadata.namespace, &source.claim_name));
        claim.is_some_and(|claim| claim.spec.volume_mode == "Block")
            || volume.host_path.as_deref().is_some_and(may_be_a_disk)
            || volume.other_disk.is_some()
            || volume.disk.as_ref().is_some_and(|disk| !disk.read_only || !disk.ebs_volume.is_empty())
    };
    let mut named_claims = pod.spec.resource_claims.iter().filter_map(|claim| claim.resource_claim_name.as_ref());
    (sole_writer_claim(snapshot, pod).map(|claim| format!("claim {claim}")))
        .or_else(|| Some(format!("block volume {}", pod.spec.volumes.iter().find(is_block_device)?.name)))
        .or_else(|| Some(format!("writable hostPath {}", host_path::written(pod).next()?.path)))
        .or_else(|| Some(format!("ResourceClaim {}", named_claims.next()?)))
}

fn may_be_a_disk(source: &HostPath) -> bool {
    let mut parts = source.path.split('/').filter(|part| !["", "."].contains(part));
    let is_device = parts.next() == Some("dev") && parts.next().is_none_or(|name| !SHAREABLE_DEVICES.contains(&name));
    is_device || source.kind == "BlockDevice"
}

/// A claim that a pod on another node could not mount, or that could not be read.
pub fn sole_writer_claim(snapshot: &Snapshot, pod: &Pod) -> Option<Str> {
    let mut sources = pod.spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    let is_shareable = |source: &ClaimSource| {
        let Some(claim) = snapshot.claims.get(&pod.metadata.namespace, &source.claim_name) else { return false };
        let has = |mode: &str| claim.spec.access_modes.iter().any(|own| own == mode);
        has("ReadWriteMany") || (has("ReadOnlyMany") && (source.read_only || !has("ReadWriteOnce")))
    };
    sources.find(|source| !is_shareable(source)).map(|source| source.claim_name.clone())
}

/// Releasing a pod removes its hash, and so would cut it off from whatever selects on that.
fn selector_on_hash<'a>(snapshot: &'a Snapshot, pod: &Pod) -> Option<(Kind, &'a Str)> {
    let (namespace, labels) = (&pod.metadata.namespace, &pod.metadata.labels);
    let released = || labels.iter().filter(|(key, _)| *key != HASH_LABEL).collect();
    let changes = |selector: &Selector| {
        selector.mentions(HASH_LABEL) && selector.matches(labels) != selector.matches(&released())
    };
    let mut services = snapshot.services.in_namespace(namespace);
    let service = services.find(|service| service.spec.selector.has(HASH_LABEL) && service.selects(labels));
    let pdb = || snapshot.pdbs.selecting(pod).into_iter().find(|pdb| pdb.spec.selector.iter().any(changes));
    let policy = || snapshot.network_policies.iter().find(|policy| policy.selectors_for(namespace).any(changes));
    (service.map(|service| (Kind::Service, &service.metadata.name)))
        .or_else(|| Some((Kind::PodDisruptionBudget, &pdb()?.metadata.name)))
        .or_else(|| Some((Kind::NetworkPolicy, &policy()?.metadata.name)))
}
