//! What a drain asks of the server, and what it can hear back.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::snapshot::{Key, Pod, Str, WorkloadId};
use crate::stored::{PodRecord, Release};

#[derive(Clone, Debug)]
pub enum Command {
    Pod(Arc<Pod>, Request),
    Record(Str, PodRecord),
    /// Evicts a replacement that has no node, for the drain of this node and this workload.
    Requeue(Str, WorkloadId, Arc<Pod>, Eviction),
}

#[derive(Clone, Debug, strum::IntoStaticStr)]
pub enum Request {
    SaveManifest,
    /// After a dry run of the eviction, to hear from webhooks before a surge changes anything.
    Release(Eviction, WorkloadId, Box<Release>),
    /// After a dry run of the eviction, unless the mark is only being renewed.
    LeaveServices(Option<Eviction>),
    ReturnToServices,
    Evict(Eviction),
    HandBack,
}

/// How to remove a pod, and what to read afresh first because a watch may be behind.
#[derive(Clone, Debug, Default)]
pub struct Eviction {
    pub by_deletion: bool,
    pub grace_seconds: Option<u64>,
    /// They must still be ready.
    pub replacements: Vec<Arc<Pod>>,
    /// They must not have begun to be deleted.
    pub claims: Vec<Key>,
    /// They must have the healthy pods that they desire, which the server does not check under `AlwaysAllow`.
    pub pdbs: Vec<Key>,
}

#[derive(Clone, Debug)]
pub enum Answer {
    Done,
    Saved(PathBuf),
    /// A webhook refused the dry run, and then admitted the eviction itself.
    Evicted,
    /// The pod may be evicted, but not taken out of its Services.
    Unmarkable(String),
    Refused(Refusal),
    /// Asking again would not help.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub by: Refuser,
    pub message: String,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refuser {
    Pdb,
    /// Several PDBs select the pod, whatever they allow.
    Overlap,
    /// A webhook or an admission policy. It may be an operator that is taking over.
    Admission,
    Authorizer,
    /// The object has changed since we saw it.
    Conflict,
    /// Something that no watch follows has changed since the plan.
    Outdated,
    /// The server has no time for us now, or wants new credentials.
    Throttle,
    /// The server failed, perhaps after the request had taken effect.
    Fault,
    /// No answer came, so the request may have taken effect.
    Silence,
}

impl Refusal {
    pub fn new(by: Refuser, message: impl Into<String>) -> Self {
        Self { by, message: message.into(), retry_after: None }
    }

    /// The admission webhook that refused, as the server names it.
    pub fn webhook(&self) -> Option<&str> {
        self.message.split_once("webhook \"")?.1.split('"').next()
    }
}

impl Refuser {
    pub(super) fn is_lasting(self) -> bool {
        matches!(self, Self::Admission | Self::Overlap)
    }

    /// The request may have taken effect all the same.
    pub(super) fn is_unclear(self) -> bool {
        matches!(self, Self::Silence | Self::Fault)
    }

    /// Whether a change to the pod or its PDBs is a reason to ask again at once.
    pub(super) fn follows_state(self) -> bool {
        matches!(self, Self::Pdb | Self::Overlap | Self::Conflict)
    }
}
