//! The kinds of object that the lab can create, and where the API serves them.

use serde::Deserialize;

use crate::objects::NAMESPACE;

/// In an order that is safe for deletion: guards and owners come before what they hold.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ValidatingWebhookConfiguration,
    HorizontalPodAutoscaler,
    PodDisruptionBudget,
    ResourceQuota,
    LimitRange,
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    DaemonSet,
    ControllerRevision,
    Job,
    Pod,
    Service,
    NetworkPolicy,
    ConfigMap,
    VolumeAttachment,
    PersistentVolumeClaim,
    PersistentVolume,
    StorageClass,
    CSINode,
    CSIDriver,
    PriorityClass,
    RuntimeClass,
    Lease,
    Node,
    RoleBinding,
    Role,
    ClusterRoleBinding,
    ClusterRole,
    Namespace,
}

impl Kind {
    pub fn api_version(self) -> &'static str {
        use Kind::*;
        match self {
            ValidatingWebhookConfiguration => "admissionregistration.k8s.io/v1",
            Deployment | ReplicaSet | StatefulSet | DaemonSet | ControllerRevision => "apps/v1",
            HorizontalPodAutoscaler => "autoscaling/v2",
            Job => "batch/v1",
            Lease => "coordination.k8s.io/v1",
            NetworkPolicy => "networking.k8s.io/v1",
            RuntimeClass => "node.k8s.io/v1",
            PodDisruptionBudget => "policy/v1",
            Role | RoleBinding | ClusterRole | ClusterRoleBinding => "rbac.authorization.k8s.io/v1",
            PriorityClass => "scheduling.k8s.io/v1",
            VolumeAttachment | StorageClass | CSINode | CSIDriver => "storage.k8s.io/v1",
            ResourceQuota
            | LimitRange
            | ReplicationController
            | Pod
            | Service
            | ConfigMap
            | PersistentVolumeClaim
            | PersistentVolume
            | Node
            | Namespace => "v1",
        }
    }

    pub(crate) fn is_namespaced(self) -> bool {
        use Kind::*;
        !matches!(
            self,
            ValidatingWebhookConfiguration
                | VolumeAttachment
                | PersistentVolume
                | StorageClass
                | CSINode
                | CSIDriver
                | PriorityClass
                | RuntimeClass
                | Node
                | ClusterRoleBinding
                | ClusterRole
                | Namespace
        )
    }

    /// The path of the collection, in one namespace or in all.
    pub fn path(self, namespace: Option<&str>) -> String {
        let version = self.api_version();
        let root = if version == "v1" { "api" } else { "apis" };
        let scope = namespace.filter(|_| self.is_namespaced()).map(|name| format!("/namespaces/{name}"));
        format!("/{root}/{version}{}/{}", scope.unwrap_or_default(), self.plural())
    }

    /// The path of `NAME` or `NAMESPACE/NAME`.
    pub fn path_of(self, id: &str) -> String {
        let (namespace, name) = id.split_once('/').unwrap_or((NAMESPACE, id));
        format!("{}/{name}", self.path(Some(namespace)))
    }

    fn plural(self) -> String {
        let singular = format!("{self:?}").to_lowercase();
        match singular.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if singular.ends_with('s') => format!("{singular}es"),
            None => format!("{singular}s"),
        }
    }
}
