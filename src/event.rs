//! The one stream that the live display, the plain lines and `-o jsonl` all render.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use crate::snapshot::{Pod, Str};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Cordoned,
    ManifestSaved,
    Released,
    Readopted,
    LeftServices,
    ReturnedToServices,
    Evicted,
    Gone,
    Left,
    Unconfirmed,
    Refused,
    Blocked,
    Waiting,
    Drained,
    CommandStarted,
    CommandEnded,
    Restored,
    Notice,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Event {
    #[serde(rename = "event")]
    pub kind: EventKind,
    pub node: Option<String>,
    pub pod: Option<String>,
    pub message: String,
}

impl Event {
    pub fn notice(message: impl Into<String>) -> Self {
        Self { kind: EventKind::Notice, node: None, pod: None, message: message.into() }
    }

    pub fn on_node(kind: EventKind, node: &str, message: impl Into<String>) -> Self {
        Self { kind, node: Some(node.into()), pod: None, message: message.into() }
    }

    pub fn on_pod(kind: EventKind, pod: &Pod, message: impl Into<String>) -> Self {
        Self { pod: Some(pod.key().to_string()), ..Self::on_node(kind, pod.node(), message) }
    }
}

/// Something that is being waited for right now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    pub node: Option<Str>,
    /// A pod, a workload or a volume; `None` for the node or the run itself.
    pub subject: Option<String>,
    pub reason: String,
    pub for_how_long: Duration,
    /// It only waits for its turn, so it is the last thing to show.
    pub is_routine: bool,
}

impl Waiting {
    pub fn of_run(reason: impl Into<String>, for_how_long: Duration) -> Self {
        Self { node: None, subject: None, reason: reason.into(), for_how_long, is_routine: false }
    }

    pub fn describe(&self) -> String {
        match self.subject.as_deref().or(self.node.as_deref()) {
            Some(subject) => format!("{subject}: {}", self.reason),
            None => self.reason.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeProgress {
    pub node: Str,
    pub done: usize,
    pub total: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub nodes: Vec<NodeProgress>,
    pub waiting: Vec<Waiting>,
}
