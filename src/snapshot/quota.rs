//! ResourceQuotas.

use serde::Deserialize;

use super::{List, Meta, Operator, Requirement, Resources, Str};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Quota {
    pub metadata: Meta,
    spec: QuotaSpec,
    pub status: QuotaStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaSpec {
    scopes: List<Str>,
    scope_selector: Option<ScopeSelector>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: List<Scope>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scope {
    scope_name: Str,
    operator: Operator,
    #[serde(default)]
    values: List<Str>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct QuotaStatus {
    pub hard: Resources,
    pub used: Resources,
}

impl Quota {
    /// What must all hold for a pod to count, each keyed by the name of its scope.
    pub fn scopes(&self) -> impl Iterator<Item = Requirement> {
        let plain = self.spec.scopes.iter().map(|name| (name, Operator::Exists, List::default()));
        let selected = self.spec.scope_selector.iter().flat_map(|selector| selector.match_expressions.iter());
        let selected = selected.map(|scope| (&scope.scope_name, scope.operator, scope.values.clone()));
        plain.chain(selected).map(|(name, operator, values)| Requirement { key: name.clone(), operator, values })
    }
}

untagged_objects!(Quota);
