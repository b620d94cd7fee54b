//! Reading the fields that tests ask about.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::Object;
use crate::kind::Kind;

impl Object {
    pub fn kind(&self) -> Kind {
        Kind::deserialize(&self["kind"]).expect("a kind that the lab knows")
    }

    pub fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self["metadata"]["namespace"].as_str()
    }

    /// `NAMESPACE/NAME`, or the name alone where there is no namespace.
    pub fn id(&self) -> String {
        match self.namespace() {
            Some(namespace) => format!("{namespace}/{}", self.name()),
            None => self.name().to_owned(),
        }
    }

    pub fn uid(&self) -> &str {
        self["metadata"]["uid"].as_str().unwrap_or_default()
    }

    /// Resource versions are etcd revisions here, so they can be compared.
    pub(crate) fn resource_version(&self) -> u64 {
        self["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::deserialize(&self["metadata"]["labels"]).unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    /// The `app` label, which the builders set to the workload's name.
    pub fn app(&self) -> &str {
        self.label("app").unwrap_or_default()
    }

    pub fn node_name(&self) -> Option<&str> {
        self["spec"]["nodeName"].as_str()
    }

    /// The items of the list at a JSON pointer; none where it is missing.
    pub fn list_at(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub fn controller_kind(&self) -> Option<&str> {
        let owners = self.list_at("/metadata/ownerReferences");
        owners.iter().find(|owner| owner["controller"] == true)?["kind"].as_str()
    }

    pub fn condition(&self, name: &str) -> &Value {
        let conditions = self.list_at("/status/conditions");
        conditions.iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
    }

    pub fn is_terminating(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }

    /// Ready and not terminating, as PDBs count it.
    pub fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True" && !self.is_terminating()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
    }

    /// Of a pod's first container.
    pub fn restart_count(&self) -> u64 {
        self["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or(0)
    }

    pub fn is_unschedulable(&self) -> bool {
        self.condition("PodScheduled")["status"] == "False"
    }

    pub fn is_cordoned(&self) -> bool {
        self["spec"]["unschedulable"] == true
    }
}
