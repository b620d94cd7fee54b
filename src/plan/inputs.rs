//! Everything that a plan is a function of.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use crate::policy::Policy;
use crate::snapshot::{Pod, Selector, Snapshot, Str, WorkloadId};
use crate::text::quoted;

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    /// `None` for a dump, which has no user.
    pub access: Option<&'a Access>,
    pub now: Timestamp,
}

impl Inputs<'_> {
    /// A pod on a node that has gone silent serves nobody, whatever its status still says.
    pub fn is_serving(&self, pod: &Pod) -> bool {
        pod.is_ready() && !self.is_out_of_reach(pod)
    }

    pub fn is_out_of_reach(&self, pod: &Pod) -> bool {
        self.snapshot.nodes.named(pod.node()).is_some_and(|node| node.is_unreachable())
    }

    pub fn lacks(&self, right: Right, scope: &str) -> bool {
        self.access.is_some_and(|access| access.denied.contains(&(right, scope.into())))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub policy: Policy,
    pub pod_selector: Option<Selector>,
    pub skip_wait_after: Option<Duration>,
    pub surge: SurgeMode,
    pub wait_for_jobs: bool,
    pub disable_eviction: bool,
    /// A command will run and the node will come back.
    pub node_returns: bool,
    /// The flags that reach this cluster, repeated in every command that is printed.
    pub connection_args: Vec<String>,
}

impl Settings {
    pub fn surge_for(&self, workload: &WorkloadId) -> SurgeMode {
        if self.policy.answers.surges(workload) { SurgeMode::Always } else { self.surge }
    }

    /// A kubectl command to paste.
    pub fn kubectl<'a>(&'a self, words: impl IntoIterator<Item = &'a str>) -> String {
        let words = words.into_iter().chain(self.connection_args.iter().map(String::as_str));
        format!("kubectl {}", words.map(quoted).format(" "))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SurgeMode {
    Never,
    #[default]
    AgainstOutage,
    Always,
}

/// Who we are to the cluster.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub user: Option<String>,
    /// Each with the namespace that it is missing in, or for `Cordon` the node.
    pub denied: BTreeSet<(Right, Str)>,
    /// Why the rights could not be checked.
    pub unknown: Option<String>,
    pub own_pod: OwnPod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Right {
    Cordon,
    Evict,
    Delete,
    Release,
    SaveManifest,
}

impl Right {
    pub fn verb_and_resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Cordon => ("patch", "nodes"),
            Self::Evict => ("create", "pods/eviction"),
            Self::Delete => ("delete", "pods"),
            Self::Release => ("patch", "pods"),
            Self::SaveManifest => ("get", "pods"),
        }
    }

    pub fn to_remove_pods(settings: &Settings) -> Self {
        if settings.disable_eviction { Self::Delete } else { Self::Evict }
    }
}

/// What is known of the pod that this program runs in, if it runs in one.
#[derive(Clone, Debug, Default)]
pub struct OwnPod {
    pub uid: Option<Str>,
    pub name: Option<Str>,
    pub namespace: Option<Str>,
}

impl OwnPod {
    pub fn is(&self, pod: &Pod) -> bool {
        let meta = &pod.metadata;
        self.uid.as_ref() == Some(&meta.uid)
            || (self.name.as_ref() == Some(&meta.name) && self.namespace.iter().all(|own| *own == meta.namespace))
    }
}
