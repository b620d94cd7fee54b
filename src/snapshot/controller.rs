//! The built-in owners of pods. They share most fields, so they share one type.

use std::sync::Arc;

use serde::Deserialize;

use super::{Amount, Condition, List, Meta, Object, PodTemplate, Pool, Selector, Store, Str, Tag};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Controller {
    pub metadata: Meta,
    pub spec: ControllerSpec,
    #[serde(deserialize_with = "super::or_default")]
    pub status: ControllerStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControllerSpec {
    pub replicas: Option<u32>,
    /// Reads as empty for a ReplicationController, whose selector has another shape.
    pub selector: Selector,
    pub template: PodTemplate,
    pub min_ready_seconds: u32,
    pub strategy: Strategy,
    pub update_strategy: Strategy,
    pub pod_management_policy: Str,
    pub ordinals: Ordinals,
    pub backoff_limit: Option<u32>,
    pub backoff_limit_per_index: Option<u32>,
    pub pod_failure_policy: Option<FailurePolicy>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type")]
    pub kind: Str,
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    pub max_surge: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    pub partition: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct FailurePolicy {
    pub rules: List<FailureRule>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FailureRule {
    pub action: Str,
    pub on_pod_conditions: List<Condition>,
    pub on_exit_codes: Option<ExitCodes>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ExitCodes {
    pub operator: Str,
    pub values: List<i32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControllerStatus {
    pub observed_generation: Option<i64>,
    pub update_revision: Str,
    pub failed: u32,
    pub conditions: List<Condition>,
}

impl Controller {
    pub fn replicas(&self) -> u32 {
        self.spec.replicas.unwrap_or(1)
    }

    pub fn recreates(&self) -> bool {
        self.spec.strategy.kind == "Recreate"
    }

    pub fn max_surge(&self) -> u32 {
        self.rolling(|update| &update.max_surge).rounded_up(self.replicas())
    }

    pub fn max_unavailable(&self) -> u32 {
        self.rolling(|update| &update.max_unavailable).rounded_down(self.replicas())
    }

    fn rolling(&self, field: fn(&RollingUpdate) -> &Option<Amount>) -> Amount {
        match self.spec.strategy.rolling_update.as_ref().and_then(|update| field(update).clone()) {
            Some(amount) => amount,
            None if self.recreates() => Amount::Count(0),
            None => Amount::Percent("25%".into()),
        }
    }

    /// Why it cannot create pods, such as a full quota.
    pub fn replica_failure(&self) -> Option<&str> {
        let failure = self.status.conditions.find("ReplicaFailure").filter(|failure| failure.holds())?;
        Some(failure.message.as_deref().unwrap_or("it cannot create pods"))
    }
}

impl Object for Controller {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn tags(&self) -> Vec<Tag> {
        let owner = self.metadata.controller().map(|owner| Tag::of(&[&owner.uid]));
        owner.into_iter().chain(self.spec.template.spec.namespace_selector_tag()).collect()
    }

    fn shrink(&mut self, pool: &mut Pool) {
        pool.shrink_controller(self);
    }
}

impl Store<Controller> {
    pub fn controlled_by<'a: 'u, 'u>(&'a self, uid: &'u str) -> impl Iterator<Item = &'a Arc<Controller>> + 'u {
        let hits = self.tagged(Tag::of(&[uid]));
        hits.filter(move |child| child.metadata.controller().is_some_and(|owner| owner.uid == uid))
    }
}
