//! Kubernetes objects: builders for tests, and accessors for what the server returns.

mod cluster;
mod read;
mod storage;
mod workloads;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::kind::Kind;
pub use cluster::*;
pub use storage::*;
pub use workloads::*;

/// Where objects go unless they say otherwise. Every lab has it.
pub const NAMESPACE: &str = "shop";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// Any object. One type serves all kinds, so that a scene is one array.
#[derive(Clone, Debug, PartialEq)]
pub struct Object(Value);

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self(value)
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

/// An empty object called `NAME` or `NAMESPACE/NAME`.
pub fn object(kind: Kind, id: &str) -> Object {
    let (namespace, name) = id.split_once('/').unwrap_or((NAMESPACE, id));
    let mut metadata = json!({"name": name});
    if kind.is_namespaced() {
        metadata["namespace"] = namespace.into();
    }
    Object(json!({"metadata": metadata})).of_kind(kind)
}

impl Object {
    /// Merges fields in: maps by key, lists by appending, and null removes.
    pub fn with(mut self, fields: Value) -> Self {
        merge(&mut self.0, fields);
        self
    }

    pub fn spec(self, fields: Value) -> Self {
        self.with(json!({"spec": fields}))
    }

    pub fn metadata(self, fields: Value) -> Self {
        self.with(json!({"metadata": fields}))
    }

    /// Makes a stored object this one's controller.
    pub fn controlled_by(self, owner: &Object) -> Self {
        self.metadata(json!({"ownerReferences": [{
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": owner.name(),
            "uid": owner.uid(),
            "controller": true,
        }]}))
    }

    /// Makes a custom resource this one's controller. It need not exist.
    pub fn controlled_by_custom(self, api_version: &str, kind: &str) -> Self {
        let metadata = json!({"name": self.name(), "uid": format!("owner-of-{}", self.name())});
        self.controlled_by(&Object(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})))
    }

    /// The items of a list, which the server sends without their kind.
    pub(crate) fn items(kind: Kind, mut list: Value) -> Vec<Self> {
        match list["items"].take() {
            Value::Array(items) => items.into_iter().map(|item| Self(item).of_kind(kind)).collect(),
            _ => Vec::new(),
        }
    }

    fn of_kind(self, kind: Kind) -> Self {
        self.with(json!({"apiVersion": kind.api_version(), "kind": format!("{kind:?}")}))
    }
}

fn merge(target: &mut Value, fields: Value) {
    match (target, fields) {
        (Value::Object(target), Value::Object(fields)) => {
            for (key, value) in fields {
                if value.is_null() {
                    target.remove(&key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (Value::Array(target), Value::Array(items)) => target.extend(items),
        (target, value) => *target = value,
    }
}
