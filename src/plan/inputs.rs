//! Everything that a plan is a function of.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use super::{Subject, surge};
use crate::policy::Policy;
use crate::snapshot::{Pod, Selector, Snapshot, Str};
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
    /// No kubelet answers for it, so it serves nobody, whatever its status still says.
    pub fn is_out_of_reach(&self, pod: &Pod) -> bool {
        !pod.node().is_empty() && self.snapshot.nodes.named(pod.node()).is_none_or(|node| node.is_unreachable())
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
    pub surge: surge::Mode,
    /// How long a pod is out of its Services before it is told to stop.
    pub traffic_delay: Duration,
    /// `--grace-period`.
    pub grace_seconds: Option<u64>,
    /// When the run began. A dump has no such time.
    pub started: Option<Timestamp>,
    pub wait_for_jobs: bool,
    pub disable_eviction: bool,
    /// A command will run and the node will come back.
    pub node_returns: bool,
    /// The flags that reach this cluster, repeated in every command that is printed.
    pub connection_args: Vec<String>,
}

impl Settings {
    /// What names the pod wins over what is said of all.
    pub fn surge_for(&self, pod: &Subject) -> surge::Mode {
        match self.policy.surges(pod) {
            Some(true) => surge::Mode::Always,
            Some(false) => surge::Mode::Never,
            None => self.surge,
        }
    }

    pub fn grace_seconds_for(&self, pod: &Pod) -> u64 {
        self.grace_seconds.unwrap_or(pod.spec.grace_seconds())
    }

    /// A kubectl command to paste.
    pub fn kubectl<'a>(&'a self, words: impl IntoIterator<Item = &'a str>) -> String {
        let words = words.into_iter().chain(self.connection_args.iter().map(String::as_str));
        format!("kubectl {}", words.map(quoted).format(" "))
    }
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
    /// Why no manifest could be saved.
    pub state_folder_fault: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Right {
    Cordon,
    Evict,
    Delete,
    Release,
    MarkUnready,
    SaveManifest,
}

impl Right {
    pub fn verb_and_resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Cordon => ("patch", "nodes"),
            Self::Evict => ("create", "pods/eviction"),
            Self::Delete => ("delete", "pods"),
            Self::Release => ("patch", "pods"),
            Self::MarkUnready => ("patch", "pods/status"),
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
