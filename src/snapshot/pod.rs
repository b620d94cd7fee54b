//! Pods, and the templates that their replacements come from.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    Affinity, Condition, Key, Kind, Labels, Lifecycle, List, Meta, Named, Object, Pool, Present, Requirements,
    Resources, Spread, Store, Str, Tag, Toleration, Volume,
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Meta,
    pub spec: PodSpec,
    #[serde(deserialize_with = "super::or_default")]
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodTemplate {
    pub metadata: Meta,
    pub spec: PodSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "super::or_default")]
    pub node_name: Str,
    pub node_selector: Labels,
    pub affinity: Option<Arc<Affinity>>,
    pub tolerations: List<Toleration>,
    pub topology_spread_constraints: List<Spread>,
    pub scheduler_name: Str,
    pub priority: i32,
    pub priority_class_name: Str,
    pub preemption_policy: Str,
    pub runtime_class_name: Option<Present>,
    pub scheduling_gates: List<Present>,
    pub active_deadline_seconds: Option<Present>,
    pub host_network: bool,
    pub host_users: Option<bool>,
    /// It belongs to a gang. Kubernetes 1.35 has the other name.
    #[serde(alias = "workloadRef")]
    pub scheduling_group: Option<Present>,
    pub eviction_responders: List<Named>,
    pub containers: List<Container>,
    pub init_containers: List<Container>,
    pub resources: Requirements,
    pub overhead: Resources,
    pub resource_claims: List<PodResourceClaim>,
    pub termination_grace_period_seconds: Option<u64>,
    pub volumes: List<Volume>,
    pub restart_policy: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Str,
    #[serde(deserialize_with = "super::or_default")]
    pub resources: Requirements,
    pub ports: List<Port>,
    pub volume_mounts: List<Mount>,
    /// `Always` makes an init container a sidecar.
    pub restart_policy: Str,
    pub restart_policy_rules: List<RestartRule>,
    pub readiness_probe: Option<Present>,
    pub lifecycle: Option<Lifecycle>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodResourceClaim {
    /// Set where the pod names a claim, rather than have one made from a template.
    pub resource_claim_name: Option<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct RestartRule {
    pub action: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub container_port: u16,
    pub host_port: u16,
    #[serde(rename = "hostIP")]
    pub host_ip: Str,
    pub protocol: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mount {
    pub name: Str,
    pub mount_path: Str,
    pub read_only: bool,
    pub bind_mount_options: List<Present>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: Phase,
    pub start_time: Option<Timestamp>,
    pub nominated_node_name: Str,
    #[serde(deserialize_with = "conditions_of_interest")]
    pub conditions: List<Condition>,
    pub container_statuses: List<ContainerStatus>,
    pub init_container_statuses: List<ContainerStatus>,
    /// As a container's, for a pod that is resized as a whole.
    pub allocated_resources: Resources,
    #[serde(deserialize_with = "super::or_default")]
    pub resources: Requirements,
    pub extended_resource_claim_status: Option<Box<ExtendedResourceClaim>>,
}

/// The extended resources that a DeviceClass serves to the pod.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExtendedResourceClaim {
    pub request_mappings: List<ExtendedResourceRequest>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExtendedResourceRequest {
    pub resource_name: Str,
}

fn conditions_of_interest<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<List<Condition>, D::Error> {
    let all = Option::<Vec<Condition>>::deserialize(deserializer)?.unwrap_or_default();
    let matters = |c: &Condition| match c.kind.as_str() {
        "PodScheduled" => !c.holds(),
        kind => kind == "Ready" || kind == "PodResizePending",
    };
    Ok(all.into_iter().filter(matters).collect())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: Str,
    /// Differs from the container's requests during a resize.
    pub allocated_resources: Resources,
    /// What the runtime has been told, which trails the allocation.
    #[serde(deserialize_with = "super::or_default")]
    pub resources: Requirements,
    pub restart_count: u32,
    pub state: ContainerState,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<Waiting>,
    pub running: Option<Present>,
    pub terminated: Option<Terminated>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated {
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: Str,
}

/// The reason on a Ready condition that a drain has set to false, to take the pod out of its Services.
pub const LEAVING_REASON: &str = "SafeDrainLeaving";
const DEFAULT_GRACE_SECONDS: u64 = 30;

impl PodStatus {
    pub fn all_containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses.iter().chain(self.init_container_statuses.iter())
    }
}

impl PodSpec {
    pub fn grace_seconds(&self) -> u64 {
        self.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS)
    }
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter())
    }
}

impl Pod {
    pub fn key(&self) -> Key {
        self.metadata.key()
    }

    pub fn uid(&self) -> &Str {
        &self.metadata.uid
    }

    pub fn node(&self) -> &Str {
        &self.spec.node_name
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.is_deleting()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Neither finished nor on its way out.
    pub fn is_live(&self) -> bool {
        !self.is_finished() && !self.is_terminating()
    }

    pub fn ready_condition(&self) -> Option<&Condition> {
        self.status.conditions.find("Ready").filter(|ready| ready.holds())
    }

    /// A kubelet keeps a terminating pod Ready, but nothing can count on it.
    pub fn is_ready(&self) -> bool {
        self.is_live() && self.ready_condition().is_some()
    }

    /// A DaemonSet of any API group is one.
    pub fn is_daemon(&self) -> bool {
        self.metadata.controller().is_some_and(|owner| owner.kind.ends_with("DaemonSet"))
    }

    pub fn is_in_stateful_set(&self) -> bool {
        self.metadata.controller().is_some_and(|owner| owner.built_in_kind() == Some(Kind::StatefulSet))
    }

    /// A pod of negative priority exists to be preempted.
    pub fn is_placeholder(&self) -> bool {
        self.spec.priority < 0
    }

    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.has("kubernetes.io/config.mirror")
    }

    /// It is well, and a drain has taken it out of its Services.
    pub fn is_out_of_services(&self) -> bool {
        let ready = self.status.conditions.find("Ready").filter(|ready| !ready.holds());
        self.is_live() && ready.is_some_and(|ready| ready.reason.as_deref() == Some(LEAVING_REASON))
    }

    /// Ready, or unready only because a drain has said so.
    pub fn is_healthy(&self) -> bool {
        self.is_ready() || self.is_out_of_services()
    }

    /// A native sidecar runs on after the main containers.
    pub fn has_stopped(&self) -> bool {
        let main = &self.status.container_statuses;
        let has_ended = !main.is_empty() && main.iter().all(|container| container.state.terminated.is_some());
        (self.is_finished() || has_ended)
            && self.status.init_container_statuses.iter().all(|init| init.state.running.is_none())
    }

    /// The last sign of life of a finished pod.
    pub fn finished_at(&self) -> Option<Timestamp> {
        let ends =
            self.status.all_containers().filter_map(|container| container.state.terminated.as_ref()?.finished_at);
        ends.chain(self.metadata.creation_timestamp).max()
    }

    /// The scheduler's own words, where it has found no node.
    pub fn unschedulable(&self) -> Option<&str> {
        let refusal = self.status.conditions.find("PodScheduled").filter(|_| self.node().is_empty())?;
        Some(refusal.message.as_deref().unwrap_or("no node fits"))
    }

    /// A StatefulSet member's number.
    pub fn ordinal(&self) -> Option<u32> {
        self.metadata.name.rsplit_once('-')?.1.parse().ok()
    }
}

impl Object for Pod {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn tags(&self) -> Vec<Tag> {
        let owners = self.owner_uids().map(|uid| Tag::of(&["owner", uid]));
        owners.chain([Tag::of(&["node", self.node()])]).chain(self.spec.namespace_selector_tag()).collect()
    }

    fn shrink(&mut self, pool: &mut Pool) {
        pool.shrink_pod(self);
    }
}

impl Store<Pod> {
    /// The same pod as it is here, unless it is gone.
    pub fn current(&self, pod: &Pod) -> Option<&Arc<Pod>> {
        self.get(&pod.metadata.namespace, &pod.metadata.name).filter(|held| held.uid() == pod.uid())
    }
    pub fn on_node<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        let node = Str::from(node);
        self.tagged(Tag::of(&["node", &node])).filter(move |pod| *pod.node() == node)
    }

    /// The pods that name this owner, as their controller or not.
    pub fn owned_by<'a>(&'a self, uid: &str) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        let uid = Str::from(uid);
        let hits = self.tagged(Tag::of(&["owner", &uid]));
        hits.filter(move |pod| pod.owner_uids().any(|owner| owner == uid))
    }
}
