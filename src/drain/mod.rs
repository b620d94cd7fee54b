//! The drain, as a state machine with no I/O: it is shown the cluster, and says what to ask for next.
//! Each step works from what is there now, so a missed or repeated event cannot mislead it.

mod answer;
pub mod comeback;
pub mod completion;
mod decide;
mod explain;
mod intake;
mod requeue;
pub mod surge;
mod tally;
mod tracked;
pub mod verify;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::event::{Event, EventKind};
use crate::plan::{Finding, Inputs, Plan, Role, WorkloadPlan};
use crate::snapshot::{Key, Pod, Str, WorkloadId};
use crate::stored::{PodRecord, Record, Release};
use crate::text::elapsed;

pub use answer::{Answer, Refusal, Refuser};
use completion::{Awaits, Outstanding};
use requeue::Requeues;
use tracked::Tracked;
pub use tracked::{Outcome, PodResult};

/// An eviction that the watch has not shown by then means that the watch has gone silent.
const WATCH_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Command {
    Pod(Arc<Pod>, Request),
    Record(Str, PodRecord),
    /// Evicts a replacement that has no node, for the drain of this node and this workload.
    Requeue(Str, WorkloadId, Arc<Pod>),
}

#[derive(Clone, Debug, strum::IntoStaticStr)]
pub enum Request {
    SaveManifest,
    /// A dry run of the eviction, to hear from webhooks before a surge changes anything.
    Probe,
    Release(WorkloadId, Release),
    /// Only if these pods, read afresh, are still ready.
    Evict {
        witnesses: Vec<Arc<Pod>>,
    },
    Undo,
}

/// How the snapshot of a step came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consistency {
    Watched,
    /// Read from the server just now, past every cache.
    Fresh,
    /// Fresh, and another run may have changed the cluster since the plan.
    AfterPause,
}

#[derive(Debug, Default)]
pub struct Step {
    pub commands: Vec<Command>,
    pub wants_fresh_look: bool,
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Drained,
    /// All that could be done is done, and some pods remain.
    Stuck,
    Uncordoned(Str),
}

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub wait_ready: bool,
    /// Load balancers need until then to let go of the nodes.
    pub not_before: Timestamp,
}

#[derive(Default)]
struct NodeState {
    wanted: PodRecord,
    written: PodRecord,
    is_writing: bool,
    refusal: Option<(String, Timestamp)>,
    is_deleted: bool,
}

/// What we have done to a PDB that its status may not show yet.
#[derive(Default)]
struct BudgetState {
    spent_at_revision: (u64, i32),
    /// While it stays shut, it is not asked again before this.
    quiet_until: Timestamp,
}

pub struct Drain {
    names: Vec<Str>,
    nodes: BTreeMap<Str, NodeState>,
    pods: BTreeMap<Str, Tracked>,
    workloads: BTreeMap<WorkloadId, WorkloadPlan>,
    pdbs: HashMap<Key, BudgetState>,
    requeues: HashMap<WorkloadId, Requeues>,
    patience: Patience,
    /// The plan's open blockers, and what has arisen since.
    findings: Vec<Finding>,
    events: Vec<Event>,
    outstanding: Vec<(Outstanding, Timestamp)>,
    last_progress: Timestamp,
}

impl Drain {
    pub fn new(inputs: Inputs<'_>, plan: &Plan, patience: Patience) -> Self {
        let earlier = |record: &Option<Record>| record.as_ref().map(|record| record.pods.clone()).unwrap_or_default();
        let state = |record| NodeState { wanted: earlier(record), ..NodeState::default() };
        let mut drain = Self {
            names: plan.node_names(),
            nodes: plan.nodes.iter().map(|entry| (entry.node.name().clone(), state(&entry.record))).collect(),
            pods: BTreeMap::new(),
            workloads: plan.workloads.clone(),
            pdbs: HashMap::new(),
            requeues: HashMap::new(),
            patience,
            findings: plan.findings.iter().filter(|finding| finding.is_open()).cloned().collect(),
            events: Vec::new(),
            outstanding: Vec::new(),
            last_progress: inputs.now,
        };
        plan.pods.iter().for_each(|entry| drain.track(inputs, plan, entry));
        drain.update_records(inputs);
        drain.nodes.values_mut().for_each(|node| node.written = node.wanted.clone());
        drain
    }

    /// What must be on a node, with its cordon, before the first step.
    pub fn record_for(&self, node: &str) -> PodRecord {
        self.nodes.get(node).map(|state| state.wanted.clone()).unwrap_or_default()
    }

    pub fn set_patience(&mut self, patience: Patience) {
        self.patience = patience;
    }

    pub fn step(&mut self, inputs: Inputs<'_>, consistency: Consistency) -> Step {
        if let Some(name) = self.observe_nodes(inputs) {
            return Step { ending: Some(Ending::Uncordoned(name)), ..Step::default() };
        }
        let has_strangers = self.take_in(inputs, consistency);
        let is_watch_silent = self.observe_pods(inputs, consistency);
        let mut commands = self.decide(inputs);
        let replacements = completion::replacements(inputs, &self.records());
        commands.extend(self.requeue(inputs, &replacements));
        self.observe_outstanding(inputs, replacements);
        let is_settled = commands.is_empty()
            && !self.is_requeueing()
            && inputs.now >= self.patience.not_before
            && self.pods.values().all(|pod| pod.outcome.is_some() || pod.is_stuck())
            && self.outstanding.is_empty();
        if is_settled {
            self.update_records(inputs);
        }
        commands.extend(self.record_writes(inputs.now));
        let is_settled = is_settled && self.is_recorded();
        let is_drained = self.pods.values().all(|pod| pod.outcome.as_ref().is_some_and(Outcome::is_success));
        let ending = if is_drained { Ending::Drained } else { Ending::Stuck };
        Step {
            commands,
            wants_fresh_look: consistency == Consistency::Watched && (is_settled || has_strangers || is_watch_silent),
            ending: (consistency != Consistency::Watched && is_settled).then_some(ending),
        }
    }

    /// Returns a node that somebody has put back in service.
    fn observe_nodes(&mut self, inputs: Inputs<'_>) -> Option<Str> {
        for (name, state) in &mut self.nodes {
            match inputs.snapshot.nodes.named(name) {
                Some(node) if Record::holds(node) => {}
                Some(_) => return Some(name.clone()),
                None if state.is_deleted => {}
                None => {
                    state.is_deleted = true;
                    self.events.push(Event::on_node(
                        EventKind::Notice,
                        name,
                        "the Node was deleted, so it counts as drained",
                    ));
                }
            }
        }
        None
    }

    /// Returns whether an eviction has gone unseen for too long.
    fn observe_pods(&mut self, inputs: Inputs<'_>, consistency: Consistency) -> bool {
        let mut is_watch_silent = false;
        let mut ended = Vec::new();
        for (uid, tracked) in self.pods.iter_mut().filter(|(_, tracked)| !tracked.has_ended_well()) {
            let meta = &tracked.entry.pod.metadata;
            let Some(pod) = inputs.snapshot.pods.get(&meta.namespace, &meta.name).filter(|pod| pod.uid() == uid) else {
                ended.push((uid.clone(), if tracked.was_asked() { Outcome::Evicted } else { Outcome::Gone }));
                continue;
            };
            if self.nodes.get(pod.node()).is_none_or(|node| node.is_deleted) {
                ended.push((uid.clone(), Outcome::Unconfirmed("its Node was deleted".into())));
                continue;
            }
            if tracked.entry.role != Role::Unconfirmed
                && (!Arc::ptr_eq(pod, &tracked.entry.pod) || pod.is_terminating())
            {
                tracked.entry.pod = pod.clone();
                tracked.entry.role = Role::of(inputs, pod, &tracked.entry.workload, None);
            }
            let is_unseen =
                !pod.is_terminating() && tracked.accepted.is_some_and(|at| elapsed(at, inputs.now) > WATCH_PATIENCE);
            is_watch_silent |= is_unseen;
            if is_unseen && consistency != Consistency::Watched {
                tracked.accepted = None;
            }
            let is_in_grace = pod.metadata.deletion_timestamp.is_some_and(|deadline| inputs.now < deadline);
            if is_in_grace || tracked.entry.role == Role::AwaitCompletion {
                self.last_progress = inputs.now;
            }
        }
        ended.into_iter().for_each(|(uid, outcome)| self.end(inputs, &uid, outcome));
        is_watch_silent
    }

    fn records(&self) -> Vec<(&Str, &PodRecord)> {
        self.nodes.iter().filter(|(_, state)| !state.is_deleted).map(|(name, state)| (name, &state.wanted)).collect()
    }

    fn observe_outstanding(&mut self, inputs: Inputs<'_>, replacements: Vec<Outstanding>) {
        let mut current = completion::volumes(inputs, &self.records());
        if self.patience.wait_ready {
            // The drain has failed for a workload with a stuck pod, and waiting would not change that.
            let stuck: Vec<_> =
                self.pods.values().filter(|pod| pod.is_stuck()).map(|pod| &pod.entry.workload).collect();
            let is_stuck = |item: &Outstanding| matches!(&item.what, Awaits::Replacements(id) if stuck.contains(&id));
            current.extend(replacements.into_iter().filter(|item| !is_stuck(item)));
        }
        let before: HashMap<_, _> =
            self.outstanding.drain(..).map(|(item, since)| (item.what, (item.missing, since))).collect();
        let missing_now: u32 = current.iter().map(|item| item.missing).sum();
        if missing_now < before.values().map(|(missing, _)| missing).sum() || inputs.now < self.patience.not_before {
            self.last_progress = inputs.now;
        }
        let since = |item: &Outstanding| before.get(&item.what).map_or(inputs.now, |&(_, since)| since);
        self.outstanding = current.into_iter().map(|item| (item.clone(), since(&item))).collect();
    }

    fn end(&mut self, inputs: Inputs<'_>, uid: &str, outcome: Outcome) {
        let Some(tracked) = self.pods.get_mut(uid) else { return };
        // An earlier run may have evicted it, in the belief that it would be replaced.
        let was_counted_on = || {
            let (entry, id) = (&tracked.entry, &tracked.entry.workload);
            let awaited = self.workloads.get(id).map_or(0, |plan| plan.had.saturating_sub(plan.stranded));
            let is_short = completion::shortfall(inputs.snapshot, id, awaited, Pod::is_ready) > 0;
            !tracked.planned.moves() && entry.needs_confirmed_stop(inputs.snapshot) && is_short
        };
        let is_stranded = matches!(outcome, Outcome::Unconfirmed(_)) && (was_counted_on() || tracked.write_off(inputs));
        self.events.push(outcome.event(&tracked.entry.pod));
        if outcome.is_success() {
            self.findings.retain(|finding| !(finding.is_open() && finding.concerns(uid)));
        }
        tracked.finish(outcome, inputs.now);
        if is_stranded {
            self.workloads.entry(tracked.entry.workload.clone()).or_default().stranded += 1;
            self.update_records(inputs);
        }
        self.last_progress = inputs.now;
    }

    fn record_writes(&mut self, now: Timestamp) -> Vec<Command> {
        let is_due = |node: &NodeState| node.refusal.as_ref().is_none_or(|(_, retry_at)| *retry_at <= now);
        let due = self.nodes.iter_mut().filter(|(_, node)| !node.is_recorded() && !node.is_writing && is_due(node));
        let write = |(name, node): (&Str, &mut NodeState)| {
            node.is_writing = true;
            Command::Record(name.clone(), node.wanted.clone())
        };
        due.map(write).collect()
    }

    fn is_recorded(&self) -> bool {
        self.nodes.values().all(NodeState::is_recorded)
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn later_findings(&self) -> &[Finding] {
        &self.findings
    }

    pub fn last_progress(&self) -> Timestamp {
        self.last_progress
    }

    /// Whether something that we have set going has still to show.
    pub fn expects_change(&self) -> bool {
        !self.outstanding.is_empty() || self.pods.values().any(|pod| pod.outcome.is_none() && pod.is_leaving())
    }

    /// Whether a pod may be out of its ReplicaSet, and so need putting back if the drain stops here.
    pub fn may_have_released(&self) -> bool {
        self.pods.values().any(|pod| !pod.is_leaving() && (pod.is_surged || pod.entry.pod.is_released()))
    }

    /// The workloads that cannot be whole again until the nodes are back, and the pods that each had.
    pub fn waiting_for_the_nodes(&self) -> Vec<(WorkloadId, u32)> {
        self.workloads
            .iter()
            .filter(|(_, plan)| plan.recovers_with_the_node)
            .map(|(id, plan)| (id.clone(), plan.had))
            .collect()
    }
}

impl NodeState {
    fn is_recorded(&self) -> bool {
        self.is_deleted || self.wanted == self.written
    }
}

#[cfg(test)]
mod simulation;
