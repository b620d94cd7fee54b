//! What users think of as one thing: a Deployment with its ReplicaSets, a StatefulSet, a lone pod.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Controller, Key, Kind, OwnerRef, Pod, PodTemplate, Snapshot, Store, Str};

/// Marks a pod that a surge has released from its ReplicaSet.
pub const RELEASED_LABEL: &str = "safe-drain/released";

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

    /// Whether its controller is known to keep a set number of pods running.
    pub fn is_replicated(&self) -> bool {
        let kinds = [Kind::Deployment, Kind::ReplicaSet, Kind::ReplicationController, Kind::StatefulSet];
        self.built_in_kind().is_some_and(|kind| kinds.contains(&kind))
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

    pub fn workload_of(&self, pod: &Pod) -> WorkloadId {
        let meta = &pod.metadata;
        let is_deployment = |owner: &&OwnerRef| owner.built_in_kind() == Some(Kind::Deployment);
        let deployment = match pod.is_released() {
            true => meta.owner_references.iter().find(is_deployment),
            false => self.direct_owner(pod).and_then(|owner| owner.metadata.controller()).filter(is_deployment),
        };
        match deployment.or(meta.controller()).filter(|_| !pod.is_mirror()) {
            Some(owner) => WorkloadId::new(&meta.namespace, owner),
            None => WorkloadId {
                namespace: meta.namespace.clone(),
                name: meta.name.clone(),
                api_version: "v1".into(),
                kind: "Pod".into(),
                uid: meta.uid.clone(),
            },
        }
    }

    /// The pods that it controls, in any state. A released pod is not one of them.
    pub fn members<'a>(&'a self, id: &WorkloadId) -> Vec<&'a Arc<Pod>> {
        let controlled = |uid: &str| {
            let is_member =
                |pod: &&Arc<Pod>| !pod.is_released() && pod.metadata.controller().is_some_and(|c| c.uid == uid);
            self.pods.owned_by(uid).filter(is_member).collect::<Vec<_>>()
        };
        match id.built_in_kind() {
            Some(Kind::Pod) => self.pods.get(&id.namespace, &id.name).into_iter().chain(controlled(&id.uid)).collect(),
            Some(Kind::Deployment) => {
                self.replica_sets.controlled_by(&id.uid).flat_map(|set| controlled(&set.metadata.uid)).collect()
            }
            _ => controlled(&id.uid),
        }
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
            Some(owner) => id.is_replicated().then(|| owner.replicas()),
            None => self.is_gone(id).then_some(0),
        }
    }
}
