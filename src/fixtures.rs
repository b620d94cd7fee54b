//! Small clusters for unit tests, written as YAML fragments.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::snapshot::{Controller, Node, Object, Pod, Slot, Snapshot};
use crate::stored::{PodRecord, Record, Stored};

pub fn yaml(text: &str) -> Value {
    serde_yaml::from_str(&format!("{{{text}}}")).unwrap()
}

pub fn object<T: DeserializeOwned>(mut base: Value, patch: &str) -> T {
    fn merge(base: &mut Value, patch: Value) {
        match patch {
            Value::Object(fields) if base.is_object() => fields.into_iter().for_each(|(k, v)| merge(&mut base[k], v)),
            other => *base = other,
        }
    }
    merge(&mut base, yaml(patch));
    serde_json::from_value(base).unwrap()
}

pub const UNREACHABLE: &str = "conditions: [{type: Ready, status: Unknown}]";

/// The patch for a node that a drain has taken out.
pub fn drained(pods: PodRecord) -> String {
    let record = Record { pods, ..Record::default() }.encode();
    format!("metadata: {{annotations: {{safe-drain/record: '{record}'}}}}, spec: {{unschedulable: true}}")
}

pub fn noon() -> Timestamp {
    "2027-01-02T12:00:00Z".parse().unwrap()
}

/// Everything is in the namespace `shop`, and has its name for a UID.
pub struct Cluster(pub Snapshot);

fn metadata(name: &str, app: &str, owner: Option<(&str, &str)>) -> Value {
    let version = |kind| if kind == "Job" { "batch/v1" } else { "apps/v1" };
    let owners = owner.map(|(kind, name)| json!([{"apiVersion": version(kind), "kind": kind, "name": name, "uid": name, "controller": true}]));
    json!({"name": name, "namespace": "shop", "uid": name, "labels": {"app": app}, "ownerReferences": owners})
}

impl Cluster {
    /// One Ready node of 4 CPUs for each letter. Every kind is known.
    pub fn of(nodes: &str) -> Self {
        struct Know<'a>(&'a mut Snapshot);
        impl crate::snapshot::KindVisitor for Know<'_> {
            type Output = ();
            fn visit<T: Object>(self, slot: Slot<T>) {
                slot(self.0).mark_known();
            }
        }
        let mut snapshot = Snapshot::default();
        <crate::snapshot::Kind as strum::VariantArray>::VARIANTS
            .iter()
            .for_each(|kind| kind.dispatch(Know(&mut snapshot)));
        nodes.chars().fold(Self(snapshot), |cluster, name| cluster.node(&name.to_string(), ""))
    }

    pub fn node(mut self, name: &str, patch: &str) -> Self {
        let status = yaml("allocatable: {cpu: 4, memory: 8Gi, pods: 99}, conditions: [{type: Ready, status: 'True'}]");
        let metadata = json!({"name": name, "uid": name, "labels": {"kubernetes.io/hostname": name}});
        self.0.nodes.insert(object::<Node>(json!({"metadata": metadata, "status": status}), patch));
        self
    }

    pub fn add<T: Object>(mut self, slot: Slot<T>, name: &str, patch: &str) -> Self {
        slot(&mut self.0).insert(object::<T>(json!({"metadata": metadata(name, name, None)}), patch));
        self
    }

    /// A PDB for the app of the same name, whose status is still to be worked out.
    pub fn pdb(self, app: &str, spec: &str) -> Self {
        self.add(|s| &mut s.pdbs, app, &format!("spec: {{selector: {{matchLabels: {{app: {app}}}}}, {spec}}}"))
    }

    pub fn bare(self, name: &str, node: char, patch: &str) -> Self {
        self.pod(metadata(name, name, None), node, patch)
    }

    /// On a capital letter, the pod is on that node and not ready.
    fn pod(mut self, metadata: Value, node: char, patch: &str) -> Self {
        let ready = json!({"type": "Ready", "status": if node.is_lowercase() { "True" } else { "False" }});
        let spec = json!({"nodeName": node.to_ascii_lowercase(), "containers": [{"name": "main"}]});
        let pod = json!({"metadata": metadata, "spec": spec, "status": {"phase": "Running", "conditions": [ready]}});
        self.0.pods.insert(object::<Pod>(pod, patch));
        self
    }

    /// One pod on each of `nodes`, named `NAME-0` and up. `pods` patches them and their template.
    pub fn workload(mut self, kind: &str, name: &str, nodes: &str, spec: &str, pods: &str) -> Self {
        let controller = |metadata: Value| {
            let template: Value = object(json!({"metadata": {"labels": {"app": name}}}), pods);
            let base =
                json!({"replicas": nodes.len(), "selector": {"matchLabels": {"app": name}}, "template": template});
            object::<Controller>(json!({"metadata": metadata, "spec": base}), &format!("spec: {{{spec}}}"))
        };
        let (own, set) = (controller(metadata(name, name, None)), format!("{name}-h"));
        match kind {
            "Deployment" => {
                self.0.deployments.insert(own);
                self.0.replica_sets.insert(controller(metadata(&set, name, Some((kind, name)))));
            }
            "StatefulSet" => self.0.stateful_sets.insert(own),
            "DaemonSet" => self.0.daemon_sets.insert(own),
            _ => self.0.jobs.insert(own),
        }
        nodes.chars().enumerate().fold(self, |cluster, (at, node)| {
            let owner = if kind == "Deployment" { ("ReplicaSet", set.as_str()) } else { (kind, name) };
            let mut metadata = metadata(&format!("{name}-{at}"), name, Some(owner));
            if kind == "Deployment" {
                metadata["labels"]["pod-template-hash"] = json!("h");
            }
            cluster.pod(metadata, node, pods)
        })
    }

    pub fn deployment(self, name: &str, nodes: &str, pods: &str) -> Self {
        self.workload("Deployment", name, nodes, "", pods)
    }
}
