//! `unmatched-rule`: a rule names a namespace or a workload that does not exist, so it does nothing.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::plan::{Code, Finding, Inputs, Remedy, Severity, Subject};
use crate::policy::Pattern;
use crate::snapshot::{Coverage, Kind, Snapshot, Str};
use crate::text::nearest;

const OWNERS: [Kind; 6] =
    [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet, Kind::Job, Kind::ReplicaSet, Kind::ReplicationController];

pub fn check(inputs: Inputs<'_>) -> Vec<Finding> {
    let (snapshot, patterns) = (inputs.snapshot, inputs.settings.policy.patterns().collect_vec());
    if patterns.is_empty() || snapshot.partial.is_some() {
        return Vec::new();
    }
    let of_owners = OWNERS.iter().flat_map(|&kind| snapshot.controllers(kind)).flat_map(|store| store.iter());
    let namespaces: BTreeSet<&Str> = (snapshot.namespaces.iter().map(|namespace| &namespace.metadata.name))
        .chain(snapshot.pods.iter().map(|pod| &pod.metadata.namespace).dedup())
        .chain(of_owners.map(|owner| &owner.metadata.namespace).dedup())
        .collect();
    let finding = |pattern: &Pattern| {
        let (problem, near) = fault(snapshot, &namespaces, pattern)?;
        let hint = near.map_or_default(|near| format!(" Did you mean {near}?"));
        let finding = Finding::new(Code::UnmatchedRule, Severity::Warning, format!("{pattern} {problem}.{hint}"));
        Some(finding.or(Remedy::Advice("correct the rule, or remove it".into())))
    };
    patterns.into_iter().unique().filter_map(finding).collect()
}

/// What is wrong with it, and the nearest thing that exists. Nothing is said of what has not been read.
fn fault(
    snapshot: &Snapshot,
    namespaces: &BTreeSet<&Str>,
    pattern: &Pattern,
) -> Option<(&'static str, Option<String>)> {
    let has_every_pod = snapshot.coverage == Coverage::Everything;
    let own = namespaces.iter().filter(|namespace| pattern.matches_namespace(namespace)).collect_vec();
    let owners_are_read = OWNERS.iter().any(|&kind| pattern.is_of(kind) && snapshot.gap(kind).is_none());
    if own.is_empty() {
        let near = nearest(pattern.namespace(), namespaces.iter().map(|namespace| namespace.as_str()));
        let problem = if snapshot.namespaces.is_known() { "names no namespace" } else { "names no namespace in use" };
        let is_certain = snapshot.namespaces.is_known() || has_every_pod || owners_are_read;
        return is_certain.then(|| (problem, near.first().map(|near| pattern.in_namespace(near))));
    }
    if pattern.name() == "*" || !(has_every_pod || owners_are_read) {
        return None;
    }
    // Each workload as its namespace, kind and name.
    let mut workloads = Vec::<[Str; 3]>::new();
    for &namespace in own {
        for (kind, store) in OWNERS.iter().filter_map(|&kind| Some((kind, snapshot.controllers(kind)?))) {
            for meta in store.in_namespace(namespace).map(|owner| &owner.metadata) {
                let parent =
                    meta.controller().map(|parent| [namespace.clone(), parent.kind.clone(), parent.name.clone()]);
                let is_revision = matches!(kind, Kind::ReplicaSet | Kind::ReplicationController) && parent.is_some();
                workloads
                    .extend((!is_revision).then(|| [namespace.clone(), kind.to_string().into(), meta.name.clone()]));
                // An operator's Deployment or StatefulSet is a workload of its own, which its owner does not name.
                workloads.extend(parent.filter(|parent| is_revision || (kind == Kind::Job && parent[1] == "CronJob")));
            }
        }
        for pod in snapshot.pods.in_namespace(namespace) {
            let subject = Subject::of(snapshot, pod);
            if pattern.matches(&subject) {
                return None;
            }
            workloads.push([namespace.clone(), subject.workload.kind, subject.workload.name]);
        }
    }
    if workloads.iter().any(|[_, kind, name]| pattern.matches_workload(kind, name)) {
        return None;
    }
    let distance = |[.., name]: &&[Str; 3]| strsim::damerau_levenshtein(pattern.name(), name);
    let is_near = |[.., name]: &&[Str; 3]| !nearest(pattern.name(), [name.as_str()].into_iter()).is_empty();
    let near = workloads.iter().filter(is_near).min_by_key(distance);
    let near = near.map(|[namespace, kind, name]| Pattern::naming(namespace, kind, name));
    // CronJobs are not read, and between runs one may have no Job.
    (near.is_some() || !pattern.is_of("CronJob"))
        .then_some((if owners_are_read { "names no workload" } else { "matches no pod" }, near))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Cluster, noon};
    use crate::plan::Settings;

    fn warning(cluster: &Cluster, pattern: &str) -> String {
        let mut settings = Settings::default();
        settings.policy.surge.push(pattern.parse().unwrap());
        let inputs = Inputs { snapshot: &cluster.0, settings: &settings, access: None, now: noon() };
        check(inputs).into_iter().map(|finding| finding.message).join("")
    }

    #[test]
    fn a_slip_is_answered_with_the_nearest_thing() {
        let cluster = Cluster::of("a").deployment("grafana", "a", "").deployment("idle", "", "");
        for slip in ["shop/deployment/grafanna", "shpo/deployment/grafana", "shop/statefulset/grafana", "shop/grafana"]
        {
            assert!(warning(&cluster, slip).ends_with("Did you mean shop/deployment/grafana?"), "{slip}");
        }
        assert_eq!(warning(&cluster, "shop/rollout/other"), "shop/rollout/other matches no pod.");
        for sound in ["shop/deploy/grafana", "*/deployment/gr*", "shop/grafana-*", "shop/*", "shop/deployment/idle"] {
            assert_eq!(warning(&cluster, sound), "", "{sound}");
        }
    }

    #[test]
    fn pods_that_were_not_read_are_not_missed() {
        let mut cluster = Cluster::of("a").deployment("grafana", "a", "");
        cluster.0.coverage = Coverage::Nodes(BTreeSet::new());
        assert_eq!(warning(&cluster, "shop/elsewhere-*"), "");
        assert_ne!(warning(&cluster, "shop/deployment/elsewhere"), "");
    }
}
