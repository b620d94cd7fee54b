//! PodDisruptionBudgets.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;

use super::{Condition, List, Meta, Object, Pod, Present, Selector, Snapshot, Store, Str, Tag};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pdb {
    pub metadata: Meta,
    pub spec: PdbSpec,
    pub status: Option<PdbStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PdbSpec {
    /// A missing selector selects no pod, and an empty one every pod of the namespace.
    pub selector: Option<Selector>,
    pub min_available: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    pub unhealthy_pod_eviction_policy: Option<Str>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PdbStatus {
    pub observed_generation: i64,
    pub disruptions_allowed: i32,
    pub current_healthy: i32,
    pub desired_healthy: i32,
    pub expected_pods: i32,
    pub disrupted_pods: Option<BTreeMap<Str, Present>>,
    pub conditions: List<Condition>,
}

/// A count, or a percentage of some total.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    Count(u32),
    Percent(Str),
}

impl Amount {
    pub fn rounded_up(&self, total: u32) -> u32 {
        self.scaled(total, 99)
    }

    pub fn rounded_down(&self, total: u32) -> u32 {
        self.scaled(total, 0)
    }

    fn scaled(&self, total: u32, bias: u64) -> u32 {
        match self {
            Self::Count(count) => *count,
            // A count in quotes, from a dump that was edited.
            Self::Percent(text) if !text.ends_with('%') => text.parse().unwrap_or(0),
            Self::Percent(text) => {
                let percent: u32 = text.trim_end_matches('%').parse().unwrap_or(0);
                ((u64::from(percent) * u64::from(total) + bias) / 100).try_into().unwrap_or(u32::MAX)
            }
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Percent(text) => text.fmt(f),
        }
    }
}

impl Pdb {
    pub fn selects(&self, pod: &Pod) -> bool {
        self.metadata.namespace == pod.metadata.namespace
            && self.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    }

    pub fn always_allows_unready(&self) -> bool {
        self.spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
    }

    /// Whether the server lets an unready pod go without charging it, at these counts of healthy pods.
    pub fn admits_unready(&self, healthy: i64, desired: i64) -> bool {
        self.always_allows_unready() || (healthy >= desired && desired > 0)
    }

    /// The status, once the controller has seen the current spec.
    pub fn current_status(&self) -> Option<&PdbStatus> {
        self.status.as_ref().filter(|status| status.observed_generation >= self.metadata.generation)
    }
}

impl Object for Pdb {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn tags(&self) -> Vec<Tag> {
        let tags = |selector| Tag::of_selector(&self.metadata.namespace, selector);
        self.spec.selector.as_ref().map_or_default(tags)
    }
}

impl Store<Pdb> {
    /// In order of name.
    pub fn selecting(&self, pod: &Pod) -> Vec<&Arc<Pdb>> {
        self.aimed_at(&pod.metadata).filter(|pdb| pdb.selects(pod)).sorted_by_key(|&pdb| &pdb.metadata.name).collect()
    }
}

impl Snapshot {
    pub fn selected_by(&self, pdb: &Pdb) -> Vec<&Arc<Pod>> {
        let select = |selector| self.pods.select(Some(&pdb.metadata.namespace), selector);
        pdb.spec.selector.as_ref().map_or_default(select)
    }
}
