//! Nodes, namespaces, PDBs and services.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::{HOSTNAME, Object, object};
use crate::kind::Kind;

/// A large, Ready node with an address of its own.
pub fn node(name: &str) -> Object {
    static NEXT_ADDRESS: AtomicU32 = AtomicU32::new(Ipv4Addr::new(198, 18, 0, 1).to_bits());
    let address = Ipv4Addr::from_bits(NEXT_ADDRESS.fetch_add(1, Ordering::Relaxed));
    object(Kind::Node, name)
        .labelled(HOSTNAME, name)
        .with(json!({"status": {
            "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}],
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
            "nodeInfo": {"bootID": "first-boot"},
        }}))
        .capacity("cpu", "64")
        .capacity("memory", "256Gi")
        .capacity("ephemeral-storage", "100Gi")
        .capacity("pods", "250")
}

pub fn namespace(name: &str) -> Object {
    object(Kind::Namespace, name)
}

/// A PodDisruptionBudget for the app of the same name.
pub fn pdb(id: &str) -> Object {
    let pdb = object(Kind::PodDisruptionBudget, id);
    let app = pdb.name().to_owned();
    pdb.selecting(&app)
}

/// A headless Service for the app of the same name.
pub fn service(id: &str) -> Object {
    let service = object(Kind::Service, id);
    let selector = json!({"app": service.name()});
    service.spec(json!({"clusterIP": "None", "selector": selector, "ports": [{"port": 443}]}))
}

impl Object {
    /// Labels the object itself; see [`Object::pod_label`] for a workload's pods.
    pub fn labelled(self, key: &str, value: &str) -> Self {
        self.metadata(json!({"labels": {key: value}}))
    }

    pub fn capacity(self, resource: &str, quantity: &str) -> Self {
        self.with(json!({"status": {"capacity": {resource: quantity}, "allocatable": {resource: quantity}}}))
    }

    pub fn internal_ip(mut self, address: &str) -> Self {
        self.0["status"]["addresses"][0]["address"] = address.into();
        self
    }

    pub fn tainted(self, key: &str, effect: &str) -> Self {
        self.spec(json!({"taints": [{"key": key, "effect": effect}]}))
    }

    pub fn selecting(self, app: &str) -> Self {
        self.spec(json!({"selector": {"matchLabels": {"app": app}}}))
    }

    /// Takes a count or a percentage such as `"50%"`.
    pub fn max_unavailable(self, limit: impl Into<Value>) -> Self {
        self.spec(json!({"maxUnavailable": limit.into()}))
    }

    /// Takes a count or a percentage such as `"50%"`.
    pub fn min_available(self, limit: impl Into<Value>) -> Self {
        self.spec(json!({"minAvailable": limit.into()}))
    }
}
