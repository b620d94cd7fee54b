//! What a rule reports.

use std::fmt::Write;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::snapshot::{Key, Node, Str, WorkloadId};
use crate::text::quoted;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    Forbidden,
    UnreadableRecord,
    UnfinishedRoll,
    DrainedByOther,
    CommandRunning,
    DuplicateIp,
    NodeUnreachable,
    ControlPlaneNode,
    LocalStorage,
    LocalScratch,
    LocalVolume,
    PvcDeleting,
    UnmanagedPod,
    NoCapacity,
    PdbBlocked,
    PdbOverlap,
    StatefulsetStalled,
    DoNotDisrupt,
    StuckTerminating,
    Outage,
    Degraded,
    DropsRequests,
    RunningJob,
    SurgeLeftover,
    PdbOperator,
    ReturnsToNode,
    HostPath,
    StaleVolume,
    AlreadyServiced,
    Unchecked,
    PdbPaced,
}

impl Code {
    pub fn is_about_pods(self) -> bool {
        use Code::*;
        !matches!(
            self,
            Forbidden
                | UnreadableRecord
                | UnfinishedRoll
                | DrainedByOther
                | CommandRunning
                | DuplicateIp
                | NodeUnreachable
                | ControlPlaneNode
                | StaleVolume
                | AlreadyServiced
        )
    }

    /// Whether it can be the passing effect of another drain.
    pub fn can_pass_with_time(self) -> bool {
        use Code::*;
        matches!(
            self,
            NoCapacity | PdbBlocked | StatefulsetStalled | ControlPlaneNode | Outage | Degraded | SurgeLeftover
        )
    }

    /// A pod that is left still stops at the reboot, so these stand for it too.
    pub fn survives_leaving(self) -> bool {
        matches!(self, Self::PdbBlocked | Self::Outage)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocker,
    Warning,
    Info,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    pub key: Key,
    pub uid: Str,
    pub workload: WorkloadId,
    /// Its replacement can land on a node whose turn is still to come.
    pub may_come_again: bool,
}

/// One way to clear a finding, and what it costs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Remedy {
    Allow(&'static str),
    Leave,
    Surge,
    Flag(&'static str, &'static str),
    Run(String, &'static str),
    Advice(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub allowed: bool,
    pub node: Option<Str>,
    pub pod: Option<Subject>,
    /// Does not name the pod, so that the pods of one workload can share a row.
    pub message: String,
    pub remedies: Vec<Remedy>,
}

impl Finding {
    pub fn new(code: Code, severity: Severity, message: impl Into<String>) -> Self {
        Self { code, severity, allowed: false, node: None, pod: None, message: message.into(), remedies: Vec::new() }
    }

    pub fn on(self, node: &Node) -> Self {
        Self { node: Some(node.name().clone()), ..self }
    }

    pub fn or(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }

    pub fn is_open(&self) -> bool {
        self.severity == Severity::Blocker && !self.allowed
    }

    /// Whether `--allow` changes anything.
    pub fn needs_consent(&self) -> bool {
        self.severity == Severity::Blocker || self.code == Code::Degraded
    }

    pub fn pod_key(&self) -> Option<&Key> {
        self.pod.as_ref().map(|pod| &pod.key)
    }

    pub fn concerns(&self, uid: &str) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.uid == uid)
    }

    pub fn is_about_a_pod_on(&self, nodes: &[Str]) -> bool {
        self.pod.is_some() && self.node.as_ref().is_some_and(|node| nodes.contains(node))
    }

    /// What an answer at the prompt is tied to: the very pod, or else the node, or else the words.
    pub fn identity(&self) -> Str {
        let subject = self.pod.as_ref().map(|pod| &pod.uid).or(self.node.as_ref());
        subject.cloned().unwrap_or_else(|| self.message.as_str().into())
    }

    /// For a progress line.
    pub fn brief(&self) -> String {
        format!("{}: {}", self.code, self.message)
    }

    /// Adds it to a list, in place of an older finding of the same thing.
    pub fn put_in(self, findings: &mut Vec<Self>) {
        findings.retain(|known| known.code != self.code || known.identity() != self.identity());
        findings.push(self);
    }

    /// Each remedy as text to paste and what it does, for the pods that these globs match.
    pub fn remedy_lines(&self, pods: &[String]) -> Vec<(Option<String>, String)> {
        let flags = |flag: &str| match pods {
            [] => format!("{flag} {}", self.code),
            _ => pods.iter().map(|pods| format!("{flag} {}", quoted(&format!("{}={pods}", self.code)))).join(" "),
        };
        let line = |remedy: &Remedy| match remedy {
            Remedy::Allow(effect) => (Some(flags("--allow")), (*effect).into()),
            Remedy::Leave => (Some(flags("--leave")), "keep it here for a reboot".into()),
            Remedy::Surge => (Some("--surge".into()), "start the replacement first".into()),
            Remedy::Flag(flag, effect) => (Some((*flag).into()), (*effect).into()),
            Remedy::Run(command, effect) => (Some(command.clone()), (*effect).into()),
            Remedy::Advice(advice) => (None, advice.clone()),
        };
        let offers_consent = self.remedies.iter().any(|remedy| matches!(remedy, Remedy::Allow(_)));
        let consent = (self.severity == Severity::Blocker && !offers_consent).then_some(Remedy::Allow("go on anyway"));
        let applies = |remedy: &&Remedy| self.needs_consent() || !matches!(remedy, Remedy::Allow(_));
        self.remedies.iter().filter(applies).chain(&consent).map(line).collect()
    }

    /// The remedies for this one pod, as a sentence.
    pub fn remedy(&self) -> String {
        let pods: Vec<_> = self.pod.iter().map(Subject::glob).collect();
        let mut sentence = String::new();
        for (paste, effect) in self.remedy_lines(&pods) {
            let separator = if sentence.is_empty() { "" } else { "; or " };
            let _ = match paste {
                Some(paste) => write!(sentence, "{separator}{paste} to {effect}"),
                None => write!(sentence, "{separator}{effect}"),
            };
        }
        sentence
    }
}
