//! The report that scripts read. Fields may be added; none is renamed within a version.

use itertools::Itertools;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Account, Source, Verdict, schedule, status};
use crate::drain::{Outcome, PodResult};
use crate::plan::{self, Action, Code, PodPlan, Role, Severity};

#[derive(Serialize, JsonSchema)]
pub enum ApiVersion {
    #[serde(rename = "safe-drain/v1")]
    V1,
}

/// What `kubectl safe-drain -o json` prints, for every outcome but a usage error.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    api_version: ApiVersion,
    verdict: Verdict,
    /// Why the run did not succeed.
    error: Option<String>,
    context: Option<String>,
    server: Option<String>,
    run: Run,
    nodes: Vec<Node>,
    findings: Vec<Finding>,
    /// The commands that finish or undo an unfinished run.
    next: Vec<String>,
    /// For a roll, and an audit with `--max-unavailable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    schedule: Option<schedule::Report>,
    /// For `--status` and an audit.
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<status::Report>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Run {
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    /// As the cluster knows them, or else as the kubeconfig does. Null for a dump.
    pub user: Option<String>,
    /// The plugin's.
    pub version: &'static str,
    /// `--reason`.
    pub reason: Option<String>,
}

impl Run {
    pub fn of(account: &Account) -> Self {
        // In whole seconds, as Kubernetes writes times, they also sort as text.
        let whole = |time: Timestamp| Timestamp::from_second(time.as_second()).unwrap_or(time);
        Self {
            started_at: whole(account.started),
            ended_at: whole(Timestamp::now().max(account.started)),
            user: account.user.clone(),
            version: env!("CARGO_PKG_VERSION"),
            reason: account.reason.clone(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Node {
    name: String,
    verdict: Verdict,
    /// In which round of a roll it goes, from 1.
    step: Option<u32>,
    note: Option<String>,
    /// What was still awaited besides pods: replacements, volumes, the cordon.
    waiting_for: Vec<String>,
    /// Every pod on the node.
    pods: Vec<Pod>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Pod {
    /// NAMESPACE/NAME.
    pod: String,
    /// KIND/NAME, in the pod's namespace.
    workload: String,
    action: Action,
    /// In which round it goes, from 1; null if it stays. Pods of one step may be down together.
    step: Option<u32>,
    /// A node on which the replacement fits. The scheduler may choose another.
    destination: Option<String>,
    /// After a drain, the node of its replacement, where that is known.
    moved_to: Option<String>,
    /// Null in a plan.
    outcome: Option<PodOutcome>,
    /// Why it stays, or what it was waiting for.
    reason: Option<String>,
    /// An admission webhook's first refusal, which may say that an operator has begun to move the pod.
    #[serde(rename = "webhookAnswer", skip_serializing_if = "Option::is_none")]
    webhook_answer: Option<String>,
    /// Where its manifest was saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    manifest: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(super) enum PodOutcome {
    /// We evicted it, and it is gone.
    Evicted,
    /// It went without our asking.
    Gone,
    Left,
    /// It was not seen to stop.
    Unconfirmed,
    /// It was told to stop, and was still there at the end.
    Terminating,
    /// It was still waiting to be evicted at the end.
    Pending,
    /// It needs consent that the run did not have.
    Blocked,
    Failed,
}

#[derive(Serialize, JsonSchema)]
struct Finding {
    code: Code,
    severity: Severity,
    /// Accepted, or cleared by leaving the pod.
    allowed: bool,
    /// Null for a finding about the whole cluster.
    node: Option<String>,
    pod: Option<String>,
    message: String,
    remedy: String,
}

impl Report {
    pub fn new(account: &Account, verdict: Verdict) -> Self {
        let pods = account.pods().map(|(entry, result)| (entry.pod.node(), Pod::new(entry, result)));
        let (mut pods, verdicts, steps) = (pods.into_group_map(), account.verdicts(verdict), account.steps());
        let node = |name| Node {
            name: ToString::to_string(name),
            verdict: verdicts.get(name).copied().unwrap_or(verdict),
            step: steps.get(name).copied(),
            note: account.nodes.get(name).and_then(|node| node.note.clone()),
            waiting_for: account
                .waiting
                .iter()
                .filter(|item| item.node.as_ref() == Some(name))
                .map(|item| item.describe())
                .collect(),
            pods: pods.remove(name).unwrap_or_default(),
        };
        let (context, server) = match account.source.clone() {
            Some(Source::Cluster { context, server }) => (context, Some(server)),
            Some(Source::Dump(_)) | None => (None, None),
        };
        Self {
            api_version: ApiVersion::V1,
            verdict,
            error: account.problem.clone(),
            context,
            server,
            run: Run::of(account),
            nodes: account.node_names().into_iter().map(node).collect(),
            findings: account.findings().iter().map(|finding| Finding::new(finding)).collect(),
            schedule: account.plan.schedule.as_ref().map(schedule::Report::new),
            status: account.overview.as_ref().map(status::Report::new),
            next: account.next.iter().map(|(command, _)| command.clone()).collect(),
        }
    }
}

impl Pod {
    fn new(entry: &PodPlan, result: Option<&PodResult>) -> Self {
        let (outcome, reason) = result.map(outcome_of).unzip();
        let why_it_stays = || if let Role::Stay(reason) = entry.role { Some(reason.to_string()) } else { None };
        Self {
            pod: entry.pod.key().to_string(),
            workload: format!("{}/{}", entry.workload.kind, entry.workload.name),
            action: entry.action,
            step: entry.step,
            moved_to: result.and_then(|result| result.moved_to.as_ref()).map(ToString::to_string),
            destination: entry.destination.as_ref().map(ToString::to_string),
            outcome,
            reason: reason.flatten().or_else(why_it_stays),
            webhook_answer: result.and_then(|result| result.webhook_answer.clone()),
            manifest: result.and_then(|result| Some(result.manifest.as_ref()?.display().to_string())),
        }
    }
}

pub(super) fn outcome_of(result: &PodResult) -> (PodOutcome, Option<String>) {
    match result.outcome.clone() {
        Some(Outcome::Evicted) => (PodOutcome::Evicted, None),
        Some(Outcome::Gone) => (PodOutcome::Gone, None),
        Some(Outcome::Left(reason)) => (PodOutcome::Left, Some(reason)),
        Some(Outcome::Unconfirmed(reason)) => (PodOutcome::Unconfirmed, Some(reason)),
        Some(Outcome::Failed(reason)) => (PodOutcome::Failed, Some(reason)),
        None if result.is_blocked => (PodOutcome::Blocked, result.waiting_on.clone()),
        None if result.is_leaving => (PodOutcome::Terminating, result.waiting_on.clone()),
        None => (PodOutcome::Pending, result.waiting_on.clone()),
    }
}

impl Finding {
    fn new(finding: &plan::Finding) -> Self {
        Self {
            code: finding.code,
            severity: finding.severity,
            allowed: finding.allowed,
            node: finding.node.as_ref().map(ToString::to_string),
            pod: finding.pod_key().map(ToString::to_string),
            message: finding.message.clone(),
            remedy: finding.remedy(),
        }
    }
}
