//! Small clusters written as YAML fragments. Node `a` is the one being drained.

mod contention;
mod filters;
mod needs;
mod platforms;
mod replacements;
mod together;

use serde_json::json;

use super::*;
use crate::fixtures::{object, yaml};

fn cpu(amount: &str) -> String {
    format!("containers: [{{name: main, resources: {{requests: {{cpu: {amount}}}}}}}]")
}

/// `kind` is `podAffinity` or `podAntiAffinity`.
fn term(kind: &str, app: &str, key: &str, more: &str) -> String {
    let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}, {more}}}");
    format!("affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
}

fn spread(app: &str, more: &str) -> String {
    let rule = "maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule";
    format!("topologySpreadConstraints: [{{{rule}, labelSelector: {{matchLabels: {{app: {app}}}}}, {more}}}]")
}

struct World(Snapshot);

impl World {
    /// One node of 4 CPUs for each letter, named after it, in the zone at the same position.
    fn new(nodes: &str, zones: &str) -> Self {
        let pairs = nodes.chars().zip(zones.chars());
        pairs.fold(Self(Snapshot::default()), |world, (name, zone)| {
            world.node(&name.to_string(), &format!("metadata: {{labels: {{zone: z{zone}}}}}"))
        })
    }

    fn node(mut self, name: &str, patch: &str) -> Self {
        let status = yaml("allocatable: {cpu: 4, memory: 8Gi, pods: 9}, conditions: [{type: Ready, status: 'True'}]");
        let metadata = json!({"name": name, "labels": {"host": name, "kubernetes.io/hostname": name}});
        self.0.nodes.insert(object::<crate::snapshot::Node>(json!({"metadata": metadata, "status": status}), patch));
        self
    }

    /// Its `app` label is its name without the digits.
    fn pod_with(mut self, name: &str, node: &str, patch: &str) -> Self {
        let app = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-');
        let metadata = json!({"name": name, "namespace": "shop", "labels": {"app": app}});
        self.0.pods.insert(object::<Pod>(json!({"metadata": metadata, "spec": {"nodeName": node}}), patch));
        self
    }

    fn pod(self, name: &str, node: &str, spec: &str) -> Self {
        self.pod_with(name, node, &format!("spec: {{{spec}}}"))
    }

    fn add<T: crate::snapshot::Object>(mut self, slot: crate::snapshot::Slot<T>, text: &str) -> Self {
        slot(&mut self.0).insert(object::<T>(json!({}), text));
        self
    }

    /// A pod with a claim and a volume, all of one name.
    fn disk(self, name: &str, node: &str, volume: &str) -> Self {
        let claim = format!("metadata: {{name: {name}, namespace: shop}}, spec: {{volumeName: {name}}}");
        let volume = format!("metadata: {{name: {name}}}, spec: {{{volume}}}");
        let mount = format!("volumes: [{{name: data, persistentVolumeClaim: {{claimName: {name}}}}}]");
        self.add(|s| &mut s.claims, &claim).add(|s| &mut s.volumes, &volume).pod(name, node, &mount)
    }

    fn incoming_pods(&self) -> Vec<&Pod> {
        self.0.pods.iter().map(AsRef::as_ref).filter(|pod| pod.node() == "a").collect()
    }

    /// In order of the pods' names.
    fn place(&self) -> Vec<Placement> {
        self.forecast().into_iter().map(|forecast| forecast.placement).collect()
    }

    fn forecast(&self) -> Vec<Forecast> {
        Scheduler::new(&self.0).place(&self.request())
    }

    fn request(&self) -> Request<'_> {
        Request { draining: vec!["a"], incoming_pods: self.incoming_pods(), ..Request::default() }
    }

    /// A character for each incoming pod: its destination, `-` for nowhere, `!` for by preemption, `+` for a new node, `?` for unknown.
    fn outcome(&self) -> String {
        let sign = |placement| match placement {
            Placement::Fits { node, .. } => node.to_string(),
            Placement::Returns => "a".into(),
            Placement::Nowhere { .. } => "-".into(),
            Placement::Preempts { .. } => "!".into(),
            Placement::NewNode { .. } => "+".into(),
            Placement::Unmodelled(_) | Placement::NeedsPodsOf(_) => "?".into(),
        };
        self.place().into_iter().map(sign).collect()
    }

    fn reasons(&self) -> String {
        match self.place().pop() {
            Some(Placement::Nowhere { reasons } | Placement::Preempts { reasons, .. }) => reasons,
            other => panic!("{other:?}"),
        }
    }
}
