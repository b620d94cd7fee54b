//! Nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Condition, List, Meta, Named, Object, Resources, Store, Str, Tag};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    #[serde(deserialize_with = "super::or_default")]
    pub spec: NodeSpec,
    #[serde(deserialize_with = "super::or_default")]
    pub status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    pub taints: List<Taint>,
    #[serde(rename = "providerID")]
    pub provider_id: Str,
}

/// Written back whole when one is added, so it keeps the fields that it does not know.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub value: Str,
    pub effect: Str,
    #[serde(flatten)]
    pub other: BTreeMap<Str, serde_json::Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub allocatable: Resources,
    pub capacity: Resources,
    pub conditions: List<Condition>,
    pub addresses: List<Address>,
    pub node_info: NodeSystemInfo,
    pub volumes_attached: List<Named>,
    pub declared_features: List<Str>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Address {
    #[serde(rename = "type")]
    pub kind: Str,
    pub address: Str,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSystemInfo {
    #[serde(rename = "bootID")]
    pub boot_id: Str,
}

pub const INTERNAL_IP: &str = "InternalIP";
pub const EXTERNAL_IP: &str = "ExternalIP";

impl Node {
    pub fn name(&self) -> &Str {
        &self.metadata.name
    }

    pub fn ready_condition(&self) -> Option<&Condition> {
        self.status.conditions.find("Ready")
    }

    pub fn is_ready(&self) -> bool {
        self.ready_condition().is_some_and(Condition::holds)
    }

    /// A kubelet that reports itself unready is still there to stop pods.
    pub fn is_unreachable(&self) -> bool {
        self.ready_condition().is_none_or(|ready| ready.status == "Unknown")
    }

    pub fn is_control_plane(&self) -> bool {
        self.runs_api_server() || self.has_etcd_role()
    }

    pub fn runs_api_server(&self) -> bool {
        self.roles().any(|role| ["control-plane", "master", "controlplane"].contains(&role))
    }

    pub fn has_etcd_role(&self) -> bool {
        self.roles().any(|role| role == "etcd")
    }

    fn roles(&self) -> impl Iterator<Item = &str> {
        self.metadata.labels.iter().filter_map(|(key, _)| key.strip_prefix("node-role.kubernetes.io/"))
    }

    pub fn zone(&self) -> Option<&str> {
        let keys = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
        keys.into_iter().find_map(|key| self.metadata.labels.get(key))
    }

    pub fn addresses<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Str> {
        self.status.addresses.iter().filter(move |entry| entry.kind == kind).map(|entry| &entry.address)
    }
}

impl Object for Node {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn tags(&self) -> Vec<Tag> {
        self.status.addresses.iter().map(|entry| Tag::of(&[&entry.kind, &entry.address])).collect()
    }
}

impl Store<Node> {
    pub fn with_address(&self, kind: &str, address: &str) -> Vec<&Arc<Node>> {
        let hits = self.tagged(Tag::of(&[kind, address]));
        hits.filter(|node| node.addresses(kind).any(|own| own == address)).collect()
    }
}
