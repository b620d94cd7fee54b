//! The objects that send traffic to pods by label.

use std::sync::Arc;

use serde::Deserialize;

use super::{Labels, List, Meta, Object, Pod, Selector, Store, Str, Tag};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    pub metadata: Meta,
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    pub selector: Labels,
    #[serde(rename = "type")]
    pub kind: Str,
    #[serde(rename = "clusterIP")]
    pub cluster_ip: Str,
    pub publish_not_ready_addresses: bool,
}

impl Service {
    /// A Service without a selector has its endpoints managed by hand.
    pub fn selects(&self, labels: &Labels) -> bool {
        !self.spec.selector.is_empty() && self.spec.selector.is_subset_of(labels)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NetworkPolicy {
    pub metadata: Meta,
    pub spec: NetworkPolicySpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkPolicySpec {
    pod_selector: Selector,
    ingress: List<TrafficRule>,
    egress: List<TrafficRule>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct TrafficRule {
    #[serde(alias = "to")]
    from: List<Peer>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Peer {
    pod_selector: Option<Selector>,
    namespace_selector: Option<Selector>,
}

impl NetworkPolicy {
    /// Its selectors that can apply to a pod of this namespace, as the subject or as a peer.
    pub fn selectors_for<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Selector> + use<'a> {
        let is_local = self.metadata.namespace == namespace;
        let peers = self.spec.ingress.iter().chain(self.spec.egress.iter()).flat_map(|rule| rule.from.iter());
        let peers = peers.filter(move |peer| is_local || peer.namespace_selector.is_some());
        peers.filter_map(|peer| peer.pod_selector.as_ref()).chain(is_local.then_some(&self.spec.pod_selector))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct WebhookConfiguration {
    pub metadata: Meta,
    pub webhooks: List<Webhook>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    pub name: Str,
    client_config: WebhookClient,
    failure_policy: Str,
    rules: List<WebhookRule>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WebhookRule {
    api_groups: List<Str>,
    operations: List<Str>,
    resources: List<Str>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct WebhookClient {
    service: Option<ServiceRef>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceRef {
    pub namespace: Str,
    pub name: Str,
}

impl Webhook {
    pub fn service(&self) -> Option<&ServiceRef> {
        self.client_config.service.as_ref()
    }

    /// Whether pods cannot be created while it is down.
    pub fn fails_closed_on_pods(&self) -> bool {
        let has = |list: &[Str], wanted: &str| list.iter().any(|own| [wanted, "*", "*/*"].contains(&own.as_str()));
        let is_about_new_pods = |rule: &WebhookRule| {
            has(&rule.api_groups, "") && has(&rule.operations, "CREATE") && has(&rule.resources, "pods")
        };
        self.failure_policy != "Ignore" && self.rules.iter().any(is_about_new_pods)
    }
}

impl Object for Service {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn tags(&self) -> Vec<Tag> {
        Tag::of_selector(&self.metadata.namespace, &self.spec.selector.clone().into())
    }
}

impl Store<Service> {
    pub fn selecting<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Service>> {
        let selects = |service: &&Arc<Service>| {
            service.metadata.namespace == pod.metadata.namespace && service.selects(&pod.metadata.labels)
        };
        self.aimed_at(&pod.metadata).filter(selects)
    }
}

untagged_objects!(NetworkPolicy, WebhookConfiguration);
