//! The pods that an affinity term or a spread constraint is about.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::snapshot::{Labels, List, Meta, Operator, Pod, PodTerm, Requirement, Selector, Snapshot, Spread, Str, Tag};

/// Every namespace carries its own name under this key.
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

const ANY_NAMESPACE: &str = "*";
const ANY_LABEL: (&str, &str) = ("", "");

pub fn tags_of(pod: &Pod) -> impl Iterator<Item = Tag> {
    let labels = || pod.metadata.labels.iter().chain([ANY_LABEL]);
    let scopes = [pod.metadata.namespace.as_str(), ANY_NAMESPACE].into_iter();
    scopes.flat_map(move |scope| labels().map(move |(key, value)| Tag::of(&[scope, key, value])))
}

/// Positions in some list, by tag. It pairs pods with the queries that may match them.
#[derive(Default)]
pub struct TagIndex(HashMap<Tag, Vec<usize>>);

impl TagIndex {
    pub fn insert(&mut self, tags: impl IntoIterator<Item = Tag>, position: usize) {
        tags.into_iter().for_each(|tag| self.0.entry(tag).or_default().push(position));
    }

    pub fn find(&self, tags: impl IntoIterator<Item = Tag>) -> Vec<usize> {
        if self.0.is_empty() {
            return Vec::new();
        }
        tags.into_iter().filter_map(|tag| self.0.get(&tag)).flatten().copied().sorted_unstable().dedup().collect()
    }
}

/// The default looks in no namespace, and so stands for a null selector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodQuery {
    pub selector: Selector,
    pub namespaces: List<Str>,
    pub namespace_selector: Option<Selector>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub pods: PodQuery,
    pub topology_key: Str,
}

impl Term {
    pub fn new(term: &PodTerm, namespace: &Str, labels: &Labels) -> Self {
        let pods = term.label_selector.as_ref().map(|selector| {
            let selector = narrowed(selector, labels, &term.match_label_keys, Operator::In);
            let is_local = term.namespaces.is_empty() && term.namespace_selector.is_none();
            PodQuery {
                selector: narrowed(&selector, labels, &term.mismatch_label_keys, Operator::NotIn),
                namespaces: if is_local { List::from_iter([namespace.clone()]) } else { term.namespaces.clone() },
                namespace_selector: term.namespace_selector.clone(),
            }
        });
        Self { pods: pods.unwrap_or_default(), topology_key: term.topology_key.clone() }
    }

    pub fn affinity_of(pod: &Pod) -> Vec<Self> {
        Self::all(pod.spec.pod_affinity(), &pod.metadata)
    }

    pub fn anti_affinity_of(pod: &Pod) -> Vec<Self> {
        Self::all(pod.spec.pod_anti_affinity(), &pod.metadata)
    }

    fn all(terms: &[PodTerm], carrier: &Meta) -> Vec<Self> {
        terms.iter().map(|term| Self::new(term, &carrier.namespace, &carrier.labels)).collect()
    }
}

/// Adds the carrier's own value for each key, unless the API server has done so already.
fn narrowed(selector: &Selector, labels: &Labels, keys: &[Str], operator: Operator) -> Selector {
    if keys.is_empty() {
        return selector.clone();
    }
    let rules = &selector.match_expressions;
    let is_merged = |key: &Str| rules.iter().any(|r| r.key == key && r.operator == operator && r.values.len() == 1);
    let added = keys.iter().filter(|key| !is_merged(key)).filter_map(|key| {
        Some(Requirement { key: key.clone(), operator, values: List::from_iter([labels.get(key)?.into()]) })
    });
    Selector { match_expressions: rules.iter().cloned().chain(added).collect(), ..selector.clone() }
}

impl PodQuery {
    pub fn spread_by(spread: &Spread, pod: &Pod) -> Self {
        let Some(selector) = &spread.label_selector else { return Self::default() };
        let selector = narrowed(selector, &pod.metadata.labels, &spread.match_label_keys, Operator::In);
        // For the scheduler, an empty selector counts no pod here.
        if selector == Selector::default() {
            return Self::default();
        }
        Self { selector, namespaces: List::from_iter([pod.metadata.namespace.clone()]), namespace_selector: None }
    }

    /// Whether it takes more than a namespace's name to tell if it is meant.
    pub fn needs_namespaces(&self) -> bool {
        self.namespace_selector.as_ref().is_some_and(|selector| {
            let keys = selector.match_labels.iter().map(|(key, _)| key);
            keys.chain(selector.match_expressions.iter().map(|rule| rule.key.as_str())).any(|key| key != NAMESPACE_NAME)
        })
    }

    pub fn is_undecidable(&self, snapshot: &Snapshot) -> bool {
        !snapshot.namespaces.is_known() && self.needs_namespaces()
    }

    /// False where that cannot be decided.
    pub fn matches(&self, snapshot: &Snapshot, pod: &Pod) -> bool {
        self.selector.matches(&pod.metadata.labels) && self.looks_in(snapshot, &pod.metadata.namespace)
    }

    /// Whether only the labels of its namespace can tell if the pod matches.
    pub fn hinges_on_namespace(&self, pod: &Pod) -> bool {
        self.needs_namespaces()
            && !self.namespaces.contains(&pod.metadata.namespace)
            && self.selector.matches(&pod.metadata.labels)
    }

    fn looks_in(&self, snapshot: &Snapshot, namespace: &Str) -> bool {
        let selects = |selector: &Selector| {
            let label = |key: &str| match key {
                NAMESPACE_NAME => Some(namespace.as_str()),
                _ => snapshot.namespaces.named(namespace)?.metadata.labels.get(key),
            };
            !self.is_undecidable(snapshot)
                && selector.match_labels.iter().all(|(key, value)| label(key) == Some(value))
                && selector.match_expressions.iter().all(|rule| rule.accepts(label(&rule.key)))
        };
        self.namespaces.contains(namespace) || self.namespace_selector.as_ref().is_some_and(selects)
    }

    /// The namespaces to search; `None` is all of them.
    pub fn scopes(&self) -> Vec<Option<&str>> {
        match self.namespace_selector {
            Some(_) => vec![None],
            None => self.namespaces.iter().sorted().map(|name| Some(name.as_str())).dedup().collect(),
        }
    }

    /// Every pod that matches has one of these among its [`tags_of`].
    pub fn tags(&self) -> Vec<Tag> {
        // Labels that a whole chart shares would make every term a candidate for every pod.
        let is_broad =
            |key: &str| ["component", "part-of", "managed-by", "tier"].iter().any(|word| key.ends_with(word));
        let anchor = self.selector.anchors().min_by_key(|(key, _)| is_broad(key));
        let (key, values) = anchor.unwrap_or((ANY_LABEL.0, vec![ANY_LABEL.1]));
        let scopes = self.scopes().into_iter().map(|scope| scope.unwrap_or(ANY_NAMESPACE));
        scopes.cartesian_product(values).map(|(scope, value)| Tag::of(&[scope, key, value])).collect()
    }

    /// A superset of the pods that match.
    pub fn candidates<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Arc<Pod>> {
        self.scopes().into_iter().flat_map(|scope| snapshot.pods.select(scope, &self.selector)).collect()
    }
}
