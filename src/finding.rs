//! What a rule reports.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;
use strum::EnumMessage;

use crate::policy::Pattern;
use crate::projects::DISPOSABLE_VOLUMES;
use crate::snapshot::{Key, Kind, Node, Pod, Snapshot, Str, WorkloadId};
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
    strum::EnumMessage,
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
    #[strum(message = "these volumes may hold data, and are deleted with the pod")]
    LocalStorage,
    #[strum(message = "temporary files are deleted with the pod")]
    LocalScratch,
    LocalVolume,
    PvcDeleting,
    UnmanagedPod,
    #[strum(message = "the replacement fits on no other node")]
    NoCapacity,
    #[strum(message = "a PodDisruptionBudget refuses the eviction")]
    PdbBlocked,
    #[strum(message = "several PodDisruptionBudgets select one pod")]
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
    UnmatchedRule,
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
                | StaleVolume
                | DuplicateIp
                | NodeUnreachable
                | ControlPlaneNode
                | AlreadyServiced
                | UnmatchedRule
        )
    }

    /// The `local-*` codes.
    pub fn is_about_volumes(self) -> bool {
        matches!(self, Self::LocalStorage | Self::LocalScratch | Self::LocalVolume)
    }

    /// The `pdb-*` codes.
    pub fn is_about_pdbs(self) -> bool {
        matches!(self, Self::PdbBlocked | Self::PdbOverlap | Self::PdbOperator | Self::PdbPaced)
    }

    /// A few words for a heading, where the evidence does not speak for itself.
    pub fn title(self) -> Option<&'static str> {
        self.get_message()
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
    /// The owner of its Job, whose name outlasts the Job's.
    pub cron_job: Option<Str>,
    /// Its replacement can land on a node whose turn is still to come.
    pub may_come_again: bool,
}

impl Subject {
    pub fn of(snapshot: &Snapshot, pod: &Pod) -> Self {
        let workload = snapshot.workload_of(pod);
        let cron_job = Self::cron_job_of(snapshot, &workload);
        Self { key: pod.key(), uid: pod.uid().clone(), workload, cron_job, may_come_again: false }
    }

    fn cron_job_of(snapshot: &Snapshot, workload: &WorkloadId) -> Option<Str> {
        let job = Some(workload).filter(|workload| workload.is(Kind::Job))?;
        let owner = snapshot.controller(job)?.metadata.controller()?;
        (owner.kind == "CronJob").then(|| owner.name.clone())
    }

    /// Its workload, now and after rollouts, and nothing else.
    pub fn pattern(&self) -> String {
        match &self.cron_job {
            Some(name) => Pattern::naming(&self.key.namespace, "CronJob", name),
            None => Pattern::naming(&self.key.namespace, &self.workload.kind, &self.workload.name),
        }
    }
}

/// The volumes that a finding is about, for a table that has no space for its sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volumes {
    pub paths: Vec<String>,
    /// The higher, the likelier that they hold real data. It only orders what is shown.
    pub weight: i8,
}

/// What `--allow` does for a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    Clears,
    /// The drain starts, and waits for something that only a change to the cluster can bring about.
    WaitsInVain,
    /// It accepts nothing. So it is with such a wait in an audit, which asks whether the drain would get through.
    IsNotEnough,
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
    /// The names of the volumes, as the annotation takes them.
    MarkDisposable(String),
}

impl Remedy {
    /// Whether a question offers it.
    pub fn is_an_answer(&self) -> bool {
        matches!(self, Self::Allow(_) | Self::Leave | Self::Surge)
    }

    /// What to paste for the workloads of these patterns, and what that does.
    pub fn describe(&self, code: Code, patterns: &[String]) -> (Vec<String>, String) {
        let flags = |flag: &str| match patterns {
            [] => vec![format!("{flag} {code}")],
            _ => patterns.iter().map(|pattern| format!("{flag} {}", quoted(&format!("{code}={pattern}")))).collect(),
        };
        match self {
            Self::Allow(effect) => (flags("--allow"), (*effect).into()),
            Self::Leave => (flags("--leave"), "keep it here for a reboot".into()),
            Self::Surge => {
                let flags = patterns.iter().map(|pattern| format!("--surge={}", quoted(pattern)));
                (flags.pad_using(1, |_| "--surge".into()).collect(), "start the replacement first".into())
            }
            Self::Flag(flag, effect) => (vec![(*flag).into()], (*effect).into()),
            Self::Run(command, effect) => (vec![command.clone()], (*effect).into()),
            Self::Advice(advice) => (Vec::new(), advice.clone()),
            Self::MarkDisposable(names) => {
                (Vec::new(), format!("if it is disposable, annotate the pods with {DISPOSABLE_VOLUMES}={names}"))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub allowed: bool,
    /// It is allowed only because the node dies whatever we do, so nobody has seen it yet.
    pub is_foregone: bool,
    pub consent: Consent,
    pub node: Option<Str>,
    pub pod: Option<Subject>,
    /// Does not name the pod, so that the pods of one workload can share a row.
    pub message: String,
    /// A few words for the message and its remedy, under which many workloads can share a row.
    pub gist: Option<&'static str>,
    pub volumes: Option<Box<Volumes>>,
    /// The best comes first.
    pub remedies: Vec<Remedy>,
}

impl Finding {
    pub fn new(code: Code, severity: Severity, message: impl Into<String>) -> Self {
        Self {
            code,
            severity,
            allowed: false,
            is_foregone: false,
            consent: Consent::Clears,
            node: None,
            pod: None,
            message: message.into(),
            gist: None,
            volumes: None,
            remedies: Vec::new(),
        }
    }

    pub fn on(self, node: &Node) -> Self {
        Self { node: Some(node.name().clone()), ..self }
    }

    pub fn or(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }

    pub fn in_short(self, gist: &'static str) -> Self {
        Self { gist: Some(gist), ..self }
    }

    pub fn waits_in_vain(self, does: bool) -> Self {
        Self { consent: if does { Consent::WaitsInVain } else { Consent::Clears }, ..self }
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

    /// The remedies that apply as it stands.
    pub fn offers(&self) -> impl Iterator<Item = &Remedy> {
        static GO_ON: Remedy = Remedy::Allow("go on anyway");
        let is_allow = |remedy: &Remedy| matches!(remedy, Remedy::Allow(_));
        let can_allow = self.needs_consent() && self.consent != Consent::IsNotEnough;
        let fallback = (!self.remedies.iter().any(is_allow)).then_some(&GO_ON);
        self.remedies.iter().chain(fallback).filter(move |remedy| can_allow || !is_allow(remedy))
    }

    /// The narrowest rule for it that lasts.
    pub fn rule(&self) -> String {
        self.pod.as_ref().map_or_else(|| self.code.to_string(), |pod| format!("{}={}", self.code, pod.pattern()))
    }

    /// The remedies, as a sentence.
    pub fn remedy(&self) -> String {
        let patterns = self.pod.iter().map(Subject::pattern).collect_vec();
        let clause = |remedy: &Remedy| match remedy.describe(self.code, &patterns) {
            (pastes, effect) if pastes.is_empty() => effect,
            (pastes, effect) => format!("{} to {effect}", pastes.join(" ")),
        };
        self.offers().map(clause).join("; or ")
    }
}
