//! What must be read to judge some pods. A live read follows this, and a gap in it is `unchecked`.

use std::collections::BTreeSet;

use super::surge;
use super::{Inputs, PodPlan, Role, Stay};
use crate::snapshot::{Kind, Labels, Node, Pod, Selector, Snapshot, Str, WorkloadId};
use crate::stored::{HASH_LABEL, PodRecord};
use crate::{placement, projects};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Purpose {
    #[strum(to_string = "PodDisruptionBudgets")]
    Pdbs,
    #[strum(to_string = "whether the owners exist, and what they want")]
    Owners,
    #[strum(to_string = "volumes and affinities in placement")]
    Placement,
    #[strum(to_string = "whether a surge is safe")]
    Surge,
    #[strum(to_string = "which pods serve admission webhooks")]
    Order,
    #[strum(to_string = "which pods stand behind a Service")]
    Traffic,
    #[strum(to_string = "that volumes detach")]
    Detaching,
    #[strum(to_string = "whether a node autoscaler runs")]
    Autoscaler,
}

pub fn kinds(inputs: Inputs<'_>, entries: &[PodPlan]) -> BTreeSet<(Kind, Purpose)> {
    let mut kinds = BTreeSet::new();
    let mut add = |purpose, more: &[Kind]| kinds.extend(more.iter().map(|&kind| (kind, purpose)));
    for entry in entries
        .iter()
        .filter(|entry| entry.moves() || entry.stops_with_node() || entry.role == Role::Stay(Stay::DaemonSet))
    {
        let owners = entry.pod.metadata.controller().and_then(|owner| owner.built_in_kind()).into_iter();
        let owners =
            owners.chain(entry.workload.built_in_kind()).filter(|&kind| inputs.snapshot.controllers(kind).is_some());
        owners.for_each(|kind| add(Purpose::Owners, &[kind]));
        if entry.moves() || entry.stops_with_node() {
            add(Purpose::Pdbs, &[Kind::PodDisruptionBudget]);
        }
    }
    let moving = || entries.iter().filter(|entry| entry.moves());
    let incoming_pods: Vec<&Pod> = moving().filter(|entry| !entry.is_unmanaged).map(|entry| &*entry.pod).collect();
    add(Purpose::Placement, &placement::kinds_to_read(inputs.snapshot, &incoming_pods));
    if !incoming_pods.is_empty() {
        add(Purpose::Autoscaler, &[Kind::ConfigMap]);
    }
    if moving().next().is_some() && !inputs.settings.traffic_delay.is_zero() {
        add(Purpose::Traffic, &[Kind::Service]);
    }
    if entries.iter().any(|entry| entry.moves() || entry.stops_with_node()) {
        add(Purpose::Order, &[Kind::ValidatingWebhookConfiguration, Kind::MutatingWebhookConfiguration, Kind::Service]);
    }
    if moving().any(|entry| entry.surge != surge::Mode::Never && entry.workload.is(Kind::Deployment)) {
        add(Purpose::Surge, &[Kind::Service, Kind::NetworkPolicy, Kind::ResourceQuota]);
    }
    if entries
        .iter()
        .any(|entry| (entry.role.is_work() || entry.pod.is_finished()) && entry.pod.claim_names().next().is_some())
    {
        add(Purpose::Detaching, &[Kind::PersistentVolumeClaim, Kind::VolumeAttachment]);
    }
    kinds
}

/// What it takes to tell whose the volumes are that these nodes list as attached.
pub fn for_nodes<'a>(mut nodes: impl Iterator<Item = &'a Node>) -> impl Iterator<Item = (Kind, Purpose)> {
    let has_volumes = nodes.any(|node| !node.status.volumes_attached.is_empty());
    let kinds = [Kind::PersistentVolumeClaim, Kind::PersistentVolume, Kind::VolumeAttachment];
    kinds.into_iter().filter(move |_| has_volumes).map(|kind| (kind, Purpose::Detaching))
}

/// What it takes to see whether the things that earlier drains await have happened.
pub fn for_records<'a>(records: impl Iterator<Item = &'a PodRecord>) -> impl Iterator<Item = (Kind, Purpose)> {
    records.flat_map(|record| {
        let owners = record.replacements.iter().filter_map(|awaited| awaited.workload.built_in_kind());
        let volumes =
            [Kind::PersistentVolumeClaim, Kind::VolumeAttachment].into_iter().filter(|_| !record.volumes.is_empty());
        owners.map(|kind| (kind, Purpose::Owners)).chain(volumes.map(|kind| (kind, Purpose::Detaching)))
    })
}

/// Pods to read: those that a selector matches, in one namespace or in all.
pub type PodQuery = (Option<Str>, Selector);

/// The pods on other nodes that the rules look at.
pub fn pods(snapshot: &Snapshot, entries: &[PodPlan]) -> Vec<PodQuery> {
    let affected = || entries.iter().filter(|entry| entry.moves() || entry.stops_with_node());
    let incoming_pods: Vec<&Pod> = affected().map(|entry| &*entry.pod).collect();
    let mut queries = placement::selectors_to_read(snapshot, &incoming_pods);
    for entry in affected() {
        let pdbs = snapshot.pdbs.selecting(&entry.pod).into_iter().filter_map(|pdb| pdb.spec.selector.clone());
        let siblings = (!entry.is_unmanaged).then(|| siblings(snapshot, &entry.workload, Some(&entry.pod)));
        let selectors = pdbs.chain(siblings).chain(projects::database_of(&entry.pod));
        queries.extend(selectors.map(|selector| (Some(entry.pod.metadata.namespace.clone()), selector)));
    }
    queries
}

/// A selector that matches at least the pods of a workload; at worst, its whole namespace.
pub fn siblings(snapshot: &Snapshot, id: &WorkloadId, member: Option<&Pod>) -> Selector {
    let by_hash = || Some(Labels::from_iter([(HASH_LABEL, member?.metadata.labels.get(HASH_LABEL)?)]).into());
    snapshot.controller(id).map(|owner| owner.spec.selector.clone()).or_else(by_hash).unwrap_or_default()
}
