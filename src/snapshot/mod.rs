//! The slim model of a cluster. It keeps only the fields that a drain reads, so no pod's
//! environment is ever held, and it tells "there are none" from "could not read".

/// Implements `Object` for kinds that are looked up only by name.
macro_rules! untagged_objects {
    ($($model:ty),*) => {$(
        impl $crate::snapshot::Object for $model {
            fn meta(&self) -> &$crate::snapshot::Meta {
                &self.metadata
            }
        }
    )*};
}

mod attached;
mod controller;
mod labels;
mod lifecycle;
mod meta;
mod network;
mod node;
mod pdb;
mod pod;
mod pool;
mod quantity;
mod quota;
mod scheduling;
mod storage;
mod store;
mod workload;

use std::collections::BTreeSet;

pub use controller::*;
pub use labels::*;
pub use lifecycle::*;
pub use meta::*;
pub use network::*;
pub use node::*;
pub use pdb::*;
pub use pod::*;
pub use pool::*;
pub use quantity::*;
pub use quota::*;
pub use scheduling::*;
pub use storage::*;
pub use store::*;
pub use workload::*;

/// Declares each kind once: its variant, its store, and where the API serves it.
macro_rules! kinds {
    ($($kind:ident: $field:ident<$model:ty> = $api_version:literal $plural:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(strum::Display, strum::EnumString, strum::VariantArray)]
        pub enum Kind {
            $($kind,)*
        }

        impl Kind {
            pub fn api_version(self) -> &'static str {
                match self {
                    $(Self::$kind => $api_version,)*
                }
            }

            pub fn plural(self) -> &'static str {
                match self {
                    $(Self::$kind => $plural,)*
                }
            }

            /// Runs code that is generic over the model type, for a kind chosen at run time.
            pub fn dispatch<V: KindVisitor>(self, visitor: V) -> V::Output {
                match self {
                    $(Self::$kind => visitor.visit::<$model>(|snapshot| &mut snapshot.$field),)*
                }
            }
        }

        #[derive(Default)]
        pub struct Snapshot {
            $(pub $field: Store<$model>,)*
            pub coverage: Coverage,
            /// Why a dump seems to hold only part of its cluster.
            pub partial: Option<String>,
        }

        impl Snapshot {
            /// Why the objects of this kind are unknown, if they are.
            pub fn gap(&self, kind: Kind) -> Option<&Gap> {
                match kind {
                    $(Kind::$kind => self.$field.gap(),)*
                }
            }
        }
    };
}

kinds! {
    Node: nodes<Node> = "v1" "nodes",
    Pod: pods<Pod> = "v1" "pods",
    Namespace: namespaces<Bare> = "v1" "namespaces",
    ConfigMap: config_maps<Bare> = "v1" "configmaps",
    PodDisruptionBudget: pdbs<Pdb> = "policy/v1" "poddisruptionbudgets",
    Deployment: deployments<Controller> = "apps/v1" "deployments",
    ReplicaSet: replica_sets<Controller> = "apps/v1" "replicasets",
    StatefulSet: stateful_sets<Controller> = "apps/v1" "statefulsets",
    DaemonSet: daemon_sets<Controller> = "apps/v1" "daemonsets",
    ReplicationController: replication_controllers<Controller> = "v1" "replicationcontrollers",
    Job: jobs<Controller> = "batch/v1" "jobs",
    PersistentVolumeClaim: claims<Claim> = "v1" "persistentvolumeclaims",
    PersistentVolume: volumes<PersistentVolume> = "v1" "persistentvolumes",
    VolumeAttachment: attachments<Attachment> = "storage.k8s.io/v1" "volumeattachments",
    CSINode: csi_nodes<CsiNode> = "storage.k8s.io/v1" "csinodes",
    Service: services<Service> = "v1" "services",
    NetworkPolicy: network_policies<NetworkPolicy> = "networking.k8s.io/v1" "networkpolicies",
    ResourceQuota: quotas<Quota> = "v1" "resourcequotas",
    ValidatingWebhookConfiguration: validating_webhooks<WebhookConfiguration> =
        "admissionregistration.k8s.io/v1" "validatingwebhookconfigurations",
    MutatingWebhookConfiguration: mutating_webhooks<WebhookConfiguration> =
        "admissionregistration.k8s.io/v1" "mutatingwebhookconfigurations",
}

/// Finds the store of one kind.
pub type Slot<T> = fn(&mut Snapshot) -> &mut Store<T>;

pub trait KindVisitor {
    type Output;
    fn visit<T: Object>(self, slot: Slot<T>) -> Self::Output;
}

impl Kind {
    /// Other API groups reuse names such as `Node` and `DaemonSet`, so the group must match too.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        let known: Self = kind.parse().ok()?;
        (known.group() == api_group(api_version)).then_some(known)
    }

    pub fn group(self) -> &'static str {
        api_group(self.api_version())
    }
}

pub fn api_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Which pods the snapshot holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Coverage {
    #[default]
    Everything,
    /// Every pod of these nodes, and elsewhere only the pods that the plan asked for by label.
    Nodes(BTreeSet<Str>),
}

impl Coverage {
    pub fn includes(&self, node: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Nodes(nodes) => nodes.contains(node),
        }
    }
}
