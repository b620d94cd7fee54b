//! Signs that a dump holds only part of its cluster. None says so itself: it just looks like a smaller one.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::snapshot::{Kind, Object, Snapshot, Store};
use crate::text::{count, some_of};

/// The API server creates these, and creates them again.
const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

/// What shows while reading, and not in the objects.
#[derive(Default)]
pub struct Evidence {
    pub loss: Option<String>,
    pod_lists: usize,
    empty_pod_lists: usize,
    /// `kubectl cluster-info dump` writes one for each namespace.
    pub has_event_list: bool,
    /// The kinds whose latest list has a next page.
    unfinished: BTreeSet<Kind>,
}

impl Evidence {
    pub fn saw_list(&mut self, kind: Kind, length: usize, has_next_page: bool) {
        if kind == Kind::Pod && !self.unfinished.contains(&kind) {
            self.pod_lists += 1;
            self.empty_pod_lists += usize::from(length == 0);
        }
        match has_next_page {
            true => self.unfinished.insert(kind),
            false => self.unfinished.remove(&kind),
        };
    }

    pub fn why_partial(mut self, snapshot: &Snapshot) -> Option<String> {
        let page = self.unfinished.first().map(|kind| format!("its list of {} lacks a page", kind.plural()));
        let with_pods = namespaces(&snapshot.pods);
        let seen = self.loss.take().or(page).or_else(|| self.too_few_pod_lists(snapshot, &with_pods));
        seen.or_else(|| missing_objects(snapshot, &with_pods))
    }

    /// A tool that goes through all namespaces writes a list for each, if only an empty one for `kube-public`.
    fn too_few_pod_lists(&self, snapshot: &Snapshot, with_pods: &BTreeSet<&str>) -> Option<String> {
        let is_by_namespace = (self.pod_lists > 1 || (self.pod_lists == 1 && self.has_event_list))
            && with_pods.len() <= self.pod_lists - self.empty_pod_lists;
        let is_too_few = self.pod_lists < SYSTEM_NAMESPACES.len().max(snapshot.namespaces.len())
            || (self.empty_pod_lists == 0 && !snapshot.namespaces.is_known());
        (is_by_namespace && is_too_few)
            .then(|| format!("it lists the pods of only {}", count(self.pod_lists, "namespace")))
    }
}

pub fn namespaces<T: Object>(store: &Store<T>) -> BTreeSet<&str> {
    store.iter().map(|object| object.meta().namespace.as_str()).dedup().collect()
}

/// What every real cluster has. A dump that was written by hand is all that there is of its cluster.
fn missing_objects(snapshot: &Snapshot, with_pods: &BTreeSet<&str>) -> Option<String> {
    let is_from_a_server = snapshot.nodes.iter().any(|node| !node.metadata.resource_version.is_empty())
        || snapshot.namespaces.named("kube-system").is_some();
    if !is_from_a_server {
        return None;
    }
    let others = [namespaces(&snapshot.services), namespaces(&snapshot.pdbs), namespaces(&snapshot.replica_sets)];
    let all: BTreeSet<&str> = others.iter().flatten().chain(with_pods).copied().collect();
    let should_have_pods = snapshot.replica_sets.iter().chain(snapshot.deployments.iter()).filter(|owner| {
        let has_acted = owner.status.observed_generation.is_some() && !owner.metadata.is_deleting();
        has_acted && owner.replicas() > 0 && owner.replica_failure().is_none()
    });
    let without_pods =
        should_have_pods.map(|owner| owner.metadata.namespace.as_str()).filter(|it| !with_pods.contains(it));
    let without_pods: BTreeSet<&str> = without_pods.collect();
    let unlisted = SYSTEM_NAMESPACES.iter().find(|name| snapshot.namespaces.named(name).is_none());

    if let Ok(only) = all.iter().exactly_one() {
        Some(format!("all its pods are in the namespace {only}"))
    } else if !without_pods.is_empty() {
        Some(format!("it has workloads but no pods in {}", some_of(without_pods, 3)))
    } else if snapshot.services.is_known() && snapshot.services.get("default", "kubernetes").is_none() {
        Some("it has Services, but not default/kubernetes".into())
    } else {
        unlisted.filter(|_| snapshot.namespaces.is_known()).map(|name| format!("it has Namespaces, but not {name}"))
    }
}
