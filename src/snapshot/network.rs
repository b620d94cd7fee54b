//! The objects that send traffic to pods by label.

use serde::Deserialize;

use super::{Labels, List, Meta, Selector, Str};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    pub metadata: Meta,
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceSpec {
    pub selector: Labels,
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
    webhooks: List<Webhook>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook {
    client_config: WebhookClient,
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

impl WebhookConfiguration {
    pub fn services(&self) -> impl Iterator<Item = &ServiceRef> {
        self.webhooks.iter().filter_map(|hook| hook.client_config.service.as_ref())
    }
}

untagged_objects!(Service, NetworkPolicy, WebhookConfiguration);
