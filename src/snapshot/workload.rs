//! What users think of as one thing: a Deployment or an Argo Rollout with its ReplicaSets, a StatefulSet, a lone pod.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Controller, Key, Kind, Meta, OwnerRef, Pod, PodTemplate, Snapshot, Store, Str};

/// Marks a pod that a surge has released from its ReplicaSet.
pub const RELEASED_LABEL: &str = "safe-drain/released";
/// The UID of a released pod's Deployment, where the user may not make that its owner.
pub const DEPLOYMENT_LABEL: &str = "safe-drain/deployment";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadId {
    pub namespace: Str,
    pub name: Str,
    pub api_version: Str,
    pub kind: Str,
    pub uid: Str,
}

impl WorkloadId {
    fn new(namespace: &Str, owner: &OwnerRef) -> Self {
        let OwnerRef { api_version, kind, name, uid, .. } = owner.clone();
        Self { namespace: namespace.clone(), name, api_version, kind, uid }
    }

    /// `None` for a custom resource, and `Kind::Pod` for a pod that stands alone.
    pub fn built_in_kind(&self) -> Option<Kind> {
        Kind::of(&self.api_version, &self.kind)
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.built_in_kind() == Some(kind)
    }

    fn of(kind: Kind, meta: &Meta) -> Self {
        let Meta { namespace, name, uid, .. } = meta.clone();
        Self { namespace, name, api_version: kind.api_version().into(), kind: kind.to_string().into(), uid }
    }

    /// `NAMESPACE/KIND/NAME`, as rules name it.
    pub fn pattern(&self) -> String {
        format!("{}/{}/{}", self.namespace, self.kind.to_lowercase(), self.name)
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().fmt(f)
    }
}

impl Pod {
    pub fn is_released(&self) -> bool {
        self.metadata.labels.has(RELEASED_LABEL)
    }

    pub(super) fn owner_uids(&self) -> impl Iterator<Item = &str> {
        let references = self.metadata.owner_references.iter().map(|owner| owner.uid.as_str());
        references.chain(self.metadata.labels.get(DEPLOYMENT_LABEL)).dedup()
    }
}

impl Snapshot {
    pub fn controllers(&self, kind: Kind) -> Option<&Store<Controller>> {
        match kind {
            Kind::Deployment => Some(&self.deployments),
            Kind::ReplicaSet => Some(&self.replica_sets),
            Kind::StatefulSet => Some(&self.stateful_sets),
            Kind::DaemonSet => Some(&self.daemon_sets),
            Kind::ReplicationController => Some(&self.replication_controllers),
            Kind::Job => Some(&self.jobs),
            _ => None,
        }
    }

    pub fn controller(&self, id: &WorkloadId) -> Option<&Arc<Controller>> {
        let found = self.controllers(id.built_in_kind()?)?.get(&id.namespace, &id.name)?;
        (found.metadata.uid == id.uid).then_some(found)
    }

    /// Whether a built-in controller is known not to exist any more.
    pub fn is_gone(&self, id: &WorkloadId) -> bool {
        let store = id.built_in_kind().and_then(|kind| self.controllers(kind));
        store.is_some_and(Store::is_known) && self.controller(id).is_none()
    }

    /// The object that would create this pod's replacement.
    pub fn direct_owner(&self, pod: &Pod) -> Option<&Arc<Controller>> {
        self.controller(&WorkloadId::new(&pod.metadata.namespace, pod.metadata.controller()?))
    }

    pub fn template_of(&self, pod: &Pod) -> Option<&PodTemplate> {
        let owner = self.direct_owner(pod).or_else(|| self.controller(&self.workload_of(pod)))?;
        Some(&owner.spec.template)
    }

    /// The top owner. ReplicaSets are revisions of one thing, where an operator's Deployments and
    /// StatefulSets each have their own job, so only the former are looked past.
    pub fn workload_of(&self, pod: &Pod) -> WorkloadId {
        let meta = &pod.metadata;
        let by_reference = |owner: &OwnerRef| WorkloadId::new(&meta.namespace, owner);
        let top = if pod.is_released() {
            let mut references = meta.owner_references.iter();
            references.find(|owner| owner.built_in_kind() == Some(Kind::Deployment)).map(by_reference).or_else(|| {
                let uid = meta.labels.get(DEPLOYMENT_LABEL)?;
                let owner = self.deployments.in_namespace(&meta.namespace).find(|owner| owner.metadata.uid == uid)?;
                Some(WorkloadId::of(Kind::Deployment, &owner.metadata))
            })
        } else {
            let kind = meta.controller().and_then(OwnerRef::built_in_kind);
            let set =
                self.direct_owner(pod).filter(|_| matches!(kind, Some(Kind::ReplicaSet | Kind::ReplicationController)));
            set.and_then(|set| set.metadata.controller()).map(by_reference)
        };
        let owner = top.or_else(|| meta.controller().map(by_reference)).filter(|_| !pod.is_mirror());
        owner.unwrap_or_else(|| WorkloadId::of(Kind::Pod, meta))
    }

    /// The ReplicaSets or ReplicationControllers through which it runs its pods.
    pub fn revisions_of<'a: 'i, 'i>(&'a self, id: &'i WorkloadId) -> impl Iterator<Item = &'a Arc<Controller>> + 'i {
        self.replica_sets.controlled_by(&id.uid).chain(self.replication_controllers.controlled_by(&id.uid))
    }

    /// The pods that it controls, in any state. A released pod is not one of them.
    pub fn members<'a>(&'a self, id: &WorkloadId) -> Vec<&'a Arc<Pod>> {
        let controlled = |uid: &'a str| self.pods.owned_by(uid).filter(move |pod| is_member(pod, uid));
        let itself = self.pods.get(&id.namespace, &id.name).filter(|pod| id.is(Kind::Pod) && *pod.uid() == id.uid);
        let own = self.pods.owned_by(&id.uid).filter(|pod| is_member(pod, &id.uid));
        itself
            .into_iter()
            .chain(own)
            .chain(self.revisions_of(id).flat_map(|set| controlled(&set.metadata.uid)))
            .collect()
    }

    /// Its members, and the pods that a surge has released from it.
    pub fn pods_of<'a>(&'a self, id: &WorkloadId) -> Vec<&'a Arc<Pod>> {
        self.members(id).into_iter().chain(self.released_from(id)).collect()
    }

    pub fn released_from<'a>(&'a self, id: &WorkloadId) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.pods.owned_by(&id.uid).filter(|pod| pod.is_released() && pod.is_live())
    }

    /// How many pods it wants now, where that is known.
    pub fn wanted(&self, id: &WorkloadId) -> Option<u32> {
        match self.controller(id) {
            Some(owner) if owner.metadata.is_deleting() => Some(0),
            Some(owner) => self.is_replicated(id).then(|| owner.replicas()),
            None if self.is_gone(id) => Some(0),
            None => self.revisions_of(id).map(|set| set.replicas()).reduce(u32::saturating_add),
        }
    }

    /// Whether a built-in controller keeps a set number of its pods running.
    pub fn is_replicated(&self, id: &WorkloadId) -> bool {
        let kinds = [Kind::Deployment, Kind::ReplicaSet, Kind::ReplicationController, Kind::StatefulSet];
        id.built_in_kind().map_or_else(|| self.revisions_of(id).next().is_some(), |kind| kinds.contains(&kind))
    }
}

fn is_member(pod: &Pod, owner: &str) -> bool {
    !pod.is_released() && pod.metadata.controller().is_some_and(|controller| controller.uid == owner)
}
