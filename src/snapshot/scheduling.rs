//! What a pod asks of the node that it runs on.

use std::sync::Arc;

use serde::Deserialize;

use super::{List, PodSpec, Requirement, Resources, Selector, Store, Str, Tag};

const NAMESPACE_SELECTOR: &[&str] = &["anti-affinity", "namespaceSelector"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Str,
    pub operator: Str,
    pub value: Str,
    pub effect: Str,
}

/// Only the required terms: preferences never stop a pod from fitting.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: Option<Required<Option<NodeSelector>>>,
    pub pod_affinity: Option<Required<List<PodTerm>>>,
    pub pod_anti_affinity: Option<Required<List<PodTerm>>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Required<T: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: T,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    pub node_selector_terms: List<NodeTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: List<Requirement>,
    pub match_fields: List<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    pub label_selector: Option<Selector>,
    pub namespaces: List<Str>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Str,
    pub match_label_keys: List<Str>,
    pub mismatch_label_keys: List<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spread {
    pub max_skew: u32,
    pub min_domains: Option<u32>,
    pub topology_key: Str,
    pub when_unsatisfiable: Str,
    pub label_selector: Option<Selector>,
    pub match_label_keys: List<Str>,
    pub node_affinity_policy: Str,
    pub node_taints_policy: Str,
}

impl Spread {
    pub fn is_required(&self) -> bool {
        self.when_unsatisfiable == "DoNotSchedule"
    }
}

impl PodSpec {
    pub fn node_affinity(&self) -> Option<&NodeSelector> {
        self.affinity.as_ref()?.node_affinity.as_ref()?.required.as_ref()
    }

    pub fn pod_affinity(&self) -> &[PodTerm] {
        self.pod_terms(|affinity| &affinity.pod_affinity)
    }

    pub fn pod_anti_affinity(&self) -> &[PodTerm] {
        self.pod_terms(|affinity| &affinity.pod_anti_affinity)
    }

    pub(super) fn namespace_selector_tag(&self) -> Option<Tag> {
        let mut selectors = self.pod_anti_affinity().iter().filter_map(|term| term.namespace_selector.as_ref());
        selectors.any(|selector| *selector != Selector::default()).then(|| Tag::of(NAMESPACE_SELECTOR))
    }

    fn pod_terms(&self, part: fn(&Affinity) -> &Option<Required<List<PodTerm>>>) -> &[PodTerm] {
        self.affinity.as_deref().and_then(|affinity| part(affinity).as_ref()).map_or(&[], |terms| &terms.required)
    }
}

impl<T> Store<T> {
    /// The pods, or the controllers of pods, with an anti-affinity that picks namespaces by label.
    pub fn with_namespace_anti_affinity(&self) -> impl Iterator<Item = &Arc<T>> {
        self.tagged(Tag::of(NAMESPACE_SELECTOR))
    }
}
