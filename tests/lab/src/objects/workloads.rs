//! Pods and their owners. Every pod carries the label `app`, set to its workload's name.

use serde_json::{Value, json};

use super::{HOSTNAME, Object, merge, object};
use crate::kind::Kind;
use crate::kubelets::{NEVER, START_ANNOTATION, STOP_ANNOTATION};

/// A pod with no owner, bound to a node.
pub fn pod(id: &str, node: &str) -> Object {
    with_template(Kind::Pod, id).spec(json!({"nodeName": node}))
}

/// The API server's view of a static pod.
pub fn mirror_pod(id: &str, node: &str) -> Object {
    pod(id, node).pod_annotation("kubernetes.io/config.mirror", "static")
}

pub fn deployment(id: &str, replicas: usize) -> Object {
    replicated(Kind::Deployment, id, replicas)
}

pub fn replica_set(id: &str, replicas: usize) -> Object {
    replicated(Kind::ReplicaSet, id, replicas)
}

pub fn replication_controller(id: &str, replicas: usize) -> Object {
    with_template(Kind::ReplicationController, id).spec(json!({"replicas": replicas}))
}

/// Its members start in parallel; see [`Object::ordered`].
pub fn stateful_set(id: &str, replicas: usize) -> Object {
    replicated(Kind::StatefulSet, id, replicas)
        .spec(json!({"serviceName": "members", "podManagementPolicy": "Parallel"}))
}

pub fn daemon_set(id: &str) -> Object {
    with_selector(Kind::DaemonSet, id)
}

/// Its pod runs until the test finishes it.
pub fn job(id: &str) -> Object {
    with_template(Kind::Job, id).pod_spec(json!({"restartPolicy": "Never"}))
}

fn replicated(kind: Kind, id: &str, replicas: usize) -> Object {
    with_selector(kind, id).spec(json!({"replicas": replicas}))
}

fn with_selector(kind: Kind, id: &str) -> Object {
    let workload = with_template(kind, id);
    let app = workload.name().to_owned();
    workload.selecting(&app)
}

fn with_template(kind: Kind, id: &str) -> Object {
    let workload = object(kind, id);
    let app = workload.name().to_owned();
    workload
        .pod_label("app", &app)
        .pod_spec(json!({"containers": [{"name": "main", "image": "idle"}]}))
        .requesting("cpu", "10m")
        .requesting("memory", "16Mi")
}

/// These apply to a pod, or to a workload's template.
impl Object {
    fn template(&mut self) -> &mut Value {
        match self.kind() {
            Kind::Pod => &mut self.0,
            _ => &mut self.0["spec"]["template"],
        }
    }

    fn app_of_its_pods(&mut self) -> String {
        self.template()["metadata"]["labels"]["app"].as_str().unwrap_or_default().to_owned()
    }

    pub fn pod_spec(mut self, fields: Value) -> Self {
        merge(&mut self.template()["spec"], fields);
        self
    }

    pub fn pod_metadata(mut self, fields: Value) -> Self {
        merge(&mut self.template()["metadata"], fields);
        self
    }

    /// Merges fields into the first container.
    pub fn container(mut self, fields: Value) -> Self {
        merge(&mut self.template()["spec"]["containers"][0], fields);
        self
    }

    pub fn pod_label(self, key: &str, value: &str) -> Self {
        self.pod_metadata(json!({"labels": {key: value}}))
    }

    pub fn pod_annotation(self, key: &str, value: &str) -> Self {
        self.pod_metadata(json!({"annotations": {key: value}}))
    }

    pub fn requesting(self, resource: &str, quantity: &str) -> Self {
        self.container(json!({"resources": {"requests": {resource: quantity}}}))
    }

    /// Seconds from being bound to being Ready.
    pub fn starts_in(self, seconds: f64) -> Self {
        self.pod_annotation(START_ANNOTATION, &seconds.to_string())
    }

    pub fn never_ready(self) -> Self {
        self.pod_annotation(START_ANNOTATION, NEVER)
    }

    /// Seconds that the process takes to exit, unless its grace period ends first.
    pub fn stops_in(self, seconds: f64) -> Self {
        self.pod_annotation(STOP_ANNOTATION, &seconds.to_string())
    }

    /// Takes all of a grace period that outlasts any test.
    pub fn slow_to_stop(self) -> Self {
        self.stops_in(3000.0).pod_spec(json!({"terminationGracePeriodSeconds": 3000}))
    }

    pub fn only_on(self, node: &str) -> Self {
        self.pod_spec(json!({"nodeSelector": {HOSTNAME: node}}))
    }

    /// Never two of these pods on one node.
    pub fn one_per_node(mut self) -> Self {
        let app = self.app_of_its_pods();
        self.towards(&app, "podAntiAffinity")
    }

    /// Only on a node that has a pod of that app, which may be its own.
    pub fn beside(self, app: &str) -> Self {
        self.towards(app, "podAffinity")
    }

    fn towards(self, app: &str, affinity: &str) -> Self {
        let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}});
        self.pod_spec(json!({"affinity": {affinity: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}))
    }

    pub fn spread_over(mut self, topology_key: &str) -> Self {
        let (app, rule) = (json!({"matchLabels": {"app": self.app_of_its_pods()}}), "DoNotSchedule");
        let spread =
            json!({"topologyKey": topology_key, "maxSkew": 1, "whenUnsatisfiable": rule, "labelSelector": app});
        self.pod_spec(json!({"topologySpreadConstraints": [spread]}))
    }

    pub fn tolerating_cordons(self) -> Self {
        self.pod_spec(json!({"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}))
    }

    pub fn critical(self) -> Self {
        self.pod_spec(json!({"priorityClassName": "system-cluster-critical"}))
    }

    /// Makes a StatefulSet start each member only when the lower ones are ready.
    pub fn ordered(self) -> Self {
        self.spec(json!({"podManagementPolicy": "OrderedReady"}))
    }

    /// Sets a Deployment's `maxSurge` and `maxUnavailable`.
    pub fn rolling(self, max_surge: usize, max_unavailable: usize) -> Self {
        self.spec(json!({"strategy": {"rollingUpdate": {"maxSurge": max_surge, "maxUnavailable": max_unavailable}}}))
    }

    pub fn recreating(self) -> Self {
        self.spec(json!({"strategy": {"type": "Recreate"}}))
    }
}
