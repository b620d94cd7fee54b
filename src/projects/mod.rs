//! What we know of other projects. The facts are rows of [`TABLE`]; the rest of the code only asks.

mod table;

pub use table::TABLE;

use crate::snapshot::{Labels, Node, Pdb, Pod, Selector};

pub struct Row {
    pub project: &'static str,
    pub fact: Fact,
    /// What the project does that makes the fact true. Findings and the docs quote it.
    pub reason: &'static str,
}

type Names = &'static [&'static str];

pub enum Fact {
    /// What its operator does with a PDB of these pods. The first row that matches holds.
    Pdb { pods: &'static [Label], pdb: Which, on_drain: OnDrain },
    /// These pods run until they are removed, though their `restartPolicy` is `Never`.
    NeverFinishes(Label),
    /// Each of these pods is a Deployment of its own, and one PDB spans those that stand in for each other.
    ReplicatedAcrossDeployments(Label),
    /// These pods serve only their own node, as a DaemonSet's do.
    ServesItsNode(Label),
    /// A mesh, whose volumes hold nothing of the application's. The application may mount `volumes` too.
    Mesh { containers: Names, volumes: Names, annotation: Option<&'static str> },
    /// Admission adds the containers whose names start like this.
    Injects(&'static str),
    /// A pod with one of these annotations is given its size by admission, not by its template.
    Resizes(Names),
    /// A node with a label, annotation or taint whose key starts like this belongs to a node autoscaler.
    MarksItsNodes(Names),
    /// A Deployment whose name, or its pods' name label, ends like this is a node autoscaler for every worker.
    ScalesWorkers(&'static str),
    /// Taints whose keys start like this tell of one node's state, and a new node would not have them.
    PassingTaints(Names),
    /// A node with this annotation set to `true` is not removed for being empty.
    KeepsNode(&'static str),
    /// With one of these annotations, `true` or a duration, a pod asks not to be disrupted.
    DoNotDisrupt(Names),
    /// A pod's own words about its eviction.
    Declares(Names),
    /// A scheduler of this name has the default filters.
    DefaultFilters(&'static str),
}

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const DISPOSABLE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
pub const DRAIN_LABEL: &str = "cluster.x-k8s.io/drain";
/// JSON that lists the volumes that were injected.
pub const ISTIO_STATUS: &str = "sidecar.istio.io/status";
/// The namespace and name of a ConfigMap.
pub const AUTOSCALER_STATUS: (&str, &str) = ("kube-system", "cluster-autoscaler-status");

pub enum Label {
    Has(&'static str),
    OneOf(&'static str, Names),
    EndsWith(&'static str, Names),
}

/// Which of a pod's PDBs a row is about.
pub enum Which {
    Any,
    Named(&'static str),
    Selecting(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDrain {
    /// It lifts the PDB, or moves the pod itself.
    Opens,
    /// It promotes a standby, which has the same value for this label.
    SwitchesOver(&'static str),
    /// It lifts the PDB for one node, once that node's first pod is down.
    OpensForOneNode,
    /// The PDB means what it says.
    Holds,
}

impl Label {
    fn is_in(&self, labels: &Labels) -> bool {
        match *self {
            Self::Has(key) => labels.has(key),
            Self::OneOf(key, values) => labels.get(key).is_some_and(|own| values.contains(&own)),
            Self::EndsWith(key, ends) => labels.get(key).is_some_and(|own| ends.iter().any(|end| own.ends_with(end))),
        }
    }
}

impl Which {
    fn includes(&self, pdb: &Pdb) -> bool {
        match *self {
            Self::Any => true,
            Self::Named(name) => pdb.metadata.name == name,
            Self::Selecting(key) => pdb.spec.selector.as_ref().is_some_and(|selector| selector.mentions(key)),
        }
    }
}

/// Whether any row's fact has this shape and passes the guard.
macro_rules! any_fact {
    ($($pattern:tt)+) => {
        TABLE.iter().any(|row| matches!(&row.fact, $($pattern)+))
    };
}

fn starts_with_any(text: &str, prefixes: Names) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

fn pdb_rows(pod: &Pod) -> impl Iterator<Item = (&'static Row, &'static Which, OnDrain)> {
    TABLE.iter().filter_map(|row| match &row.fact {
        Fact::Pdb { pods, pdb, on_drain } if pods.iter().all(|label| label.is_in(&pod.metadata.labels)) => {
            Some((row, pdb, *on_drain))
        }
        _ => None,
    })
}

pub fn on_drain(pdb: &Pdb, pod: &Pod) -> Option<(&'static Row, OnDrain)> {
    pdb_rows(pod).find(|(_, which, _)| which.includes(pdb)).map(|(row, _, on_drain)| (row, on_drain))
}

/// Selects the members of the database that this pod is the primary of.
pub fn database_of(pod: &Pod) -> Option<Selector> {
    pdb_rows(pod).find_map(|(.., on_drain)| {
        let OnDrain::SwitchesOver(key) = on_drain else { return None };
        Some(Labels::from_iter([(key, pod.metadata.labels.get(key)?)]).into())
    })
}

pub fn never_finishes(pod: &Pod) -> bool {
    any_fact!(Fact::NeverFinishes(label) if label.is_in(&pod.metadata.labels))
}

pub fn is_replicated_across_deployments(pod: &Pod) -> bool {
    any_fact!(Fact::ReplicatedAcrossDeployments(label) if label.is_in(&pod.metadata.labels))
}

pub fn serves_its_node(pod: &Pod) -> bool {
    any_fact!(Fact::ServesItsNode(label) if label.is_in(&pod.metadata.labels))
}

pub fn is_mesh_container(name: &str) -> bool {
    any_fact!(Fact::Mesh { containers, .. } if containers.contains(&name))
}

pub fn is_mesh_volume(name: &str) -> bool {
    any_fact!(Fact::Mesh { volumes, .. } if volumes.contains(&name))
}

pub fn is_in_a_mesh(pod: &Pod) -> bool {
    any_fact!(Fact::Mesh { annotation: Some(key), .. } if pod.metadata.annotations.has(key))
        || pod.spec.all_containers().any(|container| is_mesh_container(&container.name))
}

pub fn is_injected(container: &str) -> bool {
    any_fact!(Fact::Injects(prefix) if container.starts_with(prefix))
}

pub fn is_resized(pod: &Pod) -> bool {
    pod.metadata.annotations.iter().any(|(key, _)| any_fact!(Fact::Resizes(keys) if keys.contains(&key)))
}

pub fn is_autoscaled(node: &Node) -> bool {
    let keys = node.metadata.labels.iter().chain(node.metadata.annotations.iter()).map(|(key, _)| key);
    let mut keys = keys.chain(node.spec.taints.iter().map(|taint| taint.key.as_str()));
    keys.any(|key| any_fact!(Fact::MarksItsNodes(marks) if starts_with_any(key, marks)))
}

pub fn scales_workers(name: &str) -> bool {
    any_fact!(Fact::ScalesWorkers(end) if name.ends_with(end))
}

pub fn is_passing_taint(key: &str) -> bool {
    any_fact!(Fact::PassingTaints(prefixes) if starts_with_any(key, prefixes))
}

pub fn keep_node_annotations() -> impl Iterator<Item = &'static str> {
    TABLE.iter().filter_map(|row| if let Fact::KeepsNode(key) = row.fact { Some(key) } else { None })
}

pub fn is_do_not_disrupt(annotation: &str) -> bool {
    any_fact!(Fact::DoNotDisrupt(keys) if keys.contains(&annotation))
}

pub fn has_default_filters(scheduler: &str) -> bool {
    any_fact!(Fact::DefaultFilters(name) if *name == scheduler)
}

/// The starts of the annotations that some row reads, which a snapshot must therefore keep.
pub fn annotations() -> impl Iterator<Item = &'static str> {
    TABLE
        .iter()
        .flat_map(|row| match &row.fact {
            Fact::Resizes(keys) | Fact::MarksItsNodes(keys) | Fact::DoNotDisrupt(keys) | Fact::Declares(keys) => keys,
            Fact::KeepsNode(key) | Fact::Mesh { annotation: Some(key), .. } => std::slice::from_ref(key),
            _ => &[][..],
        })
        .copied()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_gives_every_reason_beside_its_project() {
        let page = include_str!("../../docs/other-projects.md");
        for row in super::TABLE {
            let line = page.lines().find(|line| line.starts_with(&format!("| {} |", row.project)));
            assert!(line.is_some_and(|line| line.contains(row.reason)), "{}: {}", row.project, row.reason);
        }
    }
}
