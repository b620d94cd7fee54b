//! Budgets that are shut on a healthy cluster, because an operator opens them once a drain begins.

use crate::snapshot::{Labels, OwnerRef, Pdb, Pod, Selector, Snapshot};

/// A label that an operator puts on its pods or PDBs, with the value where that matters.
const KNOWN_OPERATORS: [(&str, Option<&str>, &str); 7] = [
    ("cnpg.io/cluster", None, "CloudNativePG"),
    ("application", Some("spilo"), "the Postgres operator"),
    ("longhorn.io/component", None, "Longhorn"),
    ("app", Some("rook-ceph-osd"), "Rook"),
    ("rook_cluster", None, "Rook"),
    ("strimzi.io/cluster", None, "Strimzi"),
    ("kubevirt.io", Some("virt-launcher"), "KubeVirt"),
];

/// For each database operator: the label that names the cluster, and those that give a pod's role.
const DATABASES: [(&str, &[&str]); 2] =
    [("cnpg.io/cluster", &["cnpg.io/instanceRole", "role"]), ("cluster-name", &["spilo-role"])];

pub enum Keeper {
    Nobody,
    Operator(String),
    /// The operator would hand over to a standby, but there is none.
    LonePrimary,
}

pub fn keeper(snapshot: &Snapshot, pdb: &Pdb, pod: &Pod) -> Keeper {
    let owners = || pod.metadata.controller().into_iter().chain(pdb.metadata.owner_references.iter());
    let set_owner = snapshot.direct_owner(pod).and_then(|set| set.metadata.controller());
    // A Rollout is a custom resource that only stands in for a Deployment.
    let is_rollout = |owner: &OwnerRef| owner.kind == "Rollout" && owner.api_version.starts_with("argoproj.io/");
    if owners().chain(set_owner).any(is_rollout) {
        return Keeper::Nobody;
    }
    let by_labels = |labels: &Labels| {
        let marks = |(key, value, _): &&(&str, Option<&str>, &str)| {
            labels.get(key).is_some_and(|own| value.is_none_or(|v| v == own))
        };
        KNOWN_OPERATORS.iter().find(marks).map(|(.., name)| (*name).to_owned())
    };
    let by_owner = || {
        owners().find(|owner| owner.is_custom()).map(|owner| format!("the operator of {} {}", owner.kind, owner.name))
    };
    match by_labels(&pod.metadata.labels).or_else(|| by_labels(&pdb.metadata.labels)).or_else(by_owner) {
        Some(_) if is_lone_primary(snapshot, pod) => Keeper::LonePrimary,
        Some(name) => Keeper::Operator(name),
        None => Keeper::Nobody,
    }
}

/// Selects the other members of the database that this pod is the primary of.
pub fn database_of(pod: &Pod) -> Option<Selector> {
    let labels = &pod.metadata.labels;
    let is_primary = |roles: &[&str]| roles.iter().any(|key| matches!(labels.get(key), Some("primary" | "master")));
    let (key, _) = DATABASES.iter().find(|(_, roles)| is_primary(roles))?;
    Some(Labels::from_iter([(*key, labels.get(key)?)]).into())
}

fn is_lone_primary(snapshot: &Snapshot, pod: &Pod) -> bool {
    let Some(database) = database_of(pod) else { return false };
    // Poolers and backup jobs carry the database's name too, but have another owner.
    let owner = |pod: &Pod| pod.metadata.controller().map(|owner| (owner.kind.clone(), owner.api_version.clone()));
    let members = snapshot.pods.select(Some(&pod.metadata.namespace), &database);
    !members.iter().any(|other| other.uid() != pod.uid() && other.is_ready() && owner(other) == owner(pod))
}
