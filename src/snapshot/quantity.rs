//! Resource quantities.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{List, Meta, Present, Str};

pub type Resources = BTreeMap<Str, Str>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Quota {
    pub metadata: Meta,
    pub spec: QuotaSpec,
    pub status: QuotaStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    pub scopes: List<Str>,
    pub scope_selector: Option<Present>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct QuotaStatus {
    pub hard: Resources,
    pub used: Resources,
}

untagged_objects!(Quota);
