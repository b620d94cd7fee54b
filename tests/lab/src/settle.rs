//! Knows when the controllers, the scheduler and the kubelets have nothing left to do.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::Lab;
use crate::kind::Kind;
use crate::kubelets::{NEVER, START_ANNOTATION};
use crate::objects::Object;
use crate::wait::{PATIENCE, poll};

const OWNERS_AND_PDBS: [Kind; 7] = [
    Kind::Deployment,
    Kind::ReplicaSet,
    Kind::ReplicationController,
    Kind::StatefulSet,
    Kind::DaemonSet,
    Kind::Job,
    Kind::PodDisruptionBudget,
];

impl Lab {
    /// Waits until every pod has started or cannot, and every status says so. The history then
    /// starts afresh.
    #[track_caller]
    pub fn settle(&self) {
        let mut busy = None;
        poll(PATIENCE, || {
            busy = self.still_busy();
            busy.is_none().then_some(())
        });
        if let Some(object) = busy {
            panic!("{:?} {} never settled: {}", object.kind(), object.id(), object["status"]);
        }
        self.kubelets().start_afresh();
    }

    pub(crate) fn still_busy(&self) -> Option<Object> {
        let pods = self.list(Kind::Pod);
        if let Some(pod) = pods.iter().find(|pod| !self.is_at_rest(pod)) {
            return Some(pod.clone());
        }
        let nodes = self.list(Kind::Node);
        let kinds = self.created_kinds();
        let present = OWNERS_AND_PDBS.into_iter().filter(|kind| kinds.contains(kind));
        present.flat_map(|kind| self.list(kind)).find(|object| !is_current(object, &selected(object, &pods), &nodes))
    }

    fn is_at_rest(&self, pod: &Object) -> bool {
        match pod.node_name() {
            Some(node) => pod["status"]["phase"] != "Pending" || pod.is_terminating() || !self.kubelets().is_up(node),
            None => pod.is_unschedulable() || pod["spec"]["schedulerName"] != "default-scheduler",
        }
    }
}

fn selected<'a>(object: &Object, pods: &'a [Object]) -> Vec<&'a Object> {
    let written = match object.kind() {
        Kind::ReplicationController => json!({"matchLabels": object["spec"]["selector"]}),
        _ => object["spec"]["selector"].clone(),
    };
    let Some(selector) = LabelSelector::deserialize(written).ok().and_then(|labels| Selector::try_from(labels).ok())
    else {
        return Vec::new();
    };
    let is_its_own = |pod: &Object| match object.kind() {
        Kind::PodDisruptionBudget => true,
        Kind::Deployment => pod.controller_kind() == Some("ReplicaSet"),
        _ => pod.controller_kind() == object["kind"].as_str(),
    };
    pods.iter()
        .filter(|pod| pod.namespace() == object.namespace() && !pod.is_terminating())
        .filter(|pod| is_its_own(pod) && selector.matches(&pod.labels()))
        .collect()
}

fn is_current(object: &Object, pods: &[&Object], nodes: &[Object]) -> bool {
    let status = &object["status"];
    let count = |field: &Value| field.as_u64().unwrap_or(0) as usize;
    let ready = pods.iter().filter(|pod| pod.is_ready()).count();
    let is_observed = status["observedGeneration"] == object["metadata"]["generation"];
    match object.kind() {
        Kind::Job => !pods.is_empty() || status["conditions"].is_array(),
        Kind::PodDisruptionBudget => {
            let has_failed = object.condition("DisruptionAllowed")["reason"] == "SyncFailed";
            has_failed || is_observed && count(&status["currentHealthy"]) == ready
        }
        Kind::DaemonSet => {
            let hosts = nodes.iter().filter(|node| plainly_runs_on(object, node)).count();
            is_observed && pods.len() >= hosts && count(&status["numberReady"]) == ready
        }
        _ => {
            let is_stuck = |pod: &&Object| pod.is_unschedulable() || pod.annotation(START_ANNOTATION) == Some(NEVER);
            let is_held_up = object["spec"]["podManagementPolicy"] == "OrderedReady" && pods.iter().any(is_stuck);
            let is_full = pods.len() >= count(&object["spec"]["replicas"]);
            is_observed
                && (is_full || is_held_up)
                && count(&status["replicas"]) >= pods.len()
                && count(&status["readyReplicas"]) == ready
        }
    }
}

/// Leaves out tainted nodes, where only the controller knows.
fn plainly_runs_on(daemon_set: &Object, node: &Object) -> bool {
    let mut wanted = daemon_set["spec"]["template"]["spec"]["nodeSelector"].as_object().into_iter().flatten();
    node.list_at("/spec/taints").is_empty() && wanted.all(|(key, value)| node.label(key) == value.as_str())
}
