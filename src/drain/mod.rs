//! The drain, as a state machine with no I/O: it is shown the cluster, and says what to ask for next.
//! Each step works from what is there now, so a missed or repeated event cannot mislead it.

mod answer;
pub mod comeback;
pub mod completion;
mod deadline;
mod decide;
mod eviction;
mod explain;
mod fit;
mod intake;
mod observe;
mod records;
mod request;
mod requeue;
pub mod surge;
mod tracked;
mod traffic;
pub mod verdict;
pub mod verify;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;

use crate::event::Event;
use crate::plan::{Baseline, Census, Finding, Inputs};
use crate::snapshot::{Key, Str, WorkloadId};

use completion::{Awaits, Outstanding};
pub use deadline::Deadline;
use eviction::PdbState;
use records::NodeState;
pub use request::*;
use requeue::Requeues;
pub use tracked::{Outcome, PodResult};
use tracked::{Phase, Tracked, Wait};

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
    /// The nodes on which there is nothing more to do.
    pub ended: Vec<(Str, Ending)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Drained,
    /// All that could be done is done, and some pods remain.
    Stuck,
    Uncordoned,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DrainOptions {
    pub wait_ready: bool,
    /// Each node ends by itself, as in a roll. Otherwise they end together.
    pub ends_singly: bool,
    /// A node is on its way back, which may clear a blocker, so a blocked pod does not end its node yet.
    pub expects_relief: bool,
    pub deadline: Option<Deadline>,
}

#[derive(Default)]
pub struct Drain {
    pub options: DrainOptions,
    names: BTreeSet<Str>,
    /// In the order in which they came. Where they share a workload, a later node's pods wait for an earlier one's.
    nodes: IndexMap<Str, NodeState>,
    pods: BTreeMap<Str, Tracked>,
    baselines: BTreeMap<WorkloadId, Baseline>,
    /// How many pods the workloads of nodes that have ended had.
    sizes: HashMap<WorkloadId, u32>,
    /// The UIDs of pods that are no successor to one that has none yet.
    known_pods: HashSet<Str>,
    pdbs: HashMap<Key, PdbState>,
    requeues: HashMap<WorkloadId, Requeues>,
    /// The plans' open blockers, and what has arisen since.
    findings: Vec<Finding>,
    events: Vec<Event>,
    outstanding: Vec<(Outstanding, Timestamp)>,
    last_progress: Timestamp,
}

fn after(now: Timestamp, delay: Duration) -> Timestamp {
    now.checked_add(delay).unwrap_or(Timestamp::MAX)
}

impl Drain {
    pub fn new(options: DrainOptions) -> Self {
        Self { options, ..Self::default() }
    }

    pub fn step(&mut self, inputs: Inputs<'_>, consistency: Consistency) -> Step {
        if let Some(name) = self.observe_nodes(inputs) {
            return Step { ended: vec![(name, Ending::Uncordoned)], ..Step::default() };
        }
        let is_watch_silent = self.observe_pods(inputs, consistency);
        let has_late_pods = self.take_in(inputs, consistency);
        self.find_successors(inputs);
        let census = Census::new(inputs);
        let mut commands = self.decide(&census, consistency);
        let replacements = self.awaited_replacements(&census);
        commands.extend(self.requeue(inputs, &replacements));
        self.note_accepted_unreachable(inputs);
        self.observe_outstanding(inputs, replacements);
        let settled = self.settled_nodes(inputs.now);
        if !settled.is_empty() {
            self.update_records(inputs);
        }
        commands.extend(self.record_writes(inputs.now));
        let is_recorded = settled.iter().all(|(name, _)| self.nodes.get(name).is_none_or(NodeState::is_recorded));
        let ended = if is_recorded { settled } else { Vec::new() };
        let is_in_doubt = self.pods.values().any(|pod| pod.wait() == Some(&Wait::NewPlan));
        match consistency {
            Consistency::Watched => {
                let wants_fresh_look = !ended.is_empty() || has_late_pods || is_watch_silent || is_in_doubt;
                Step { commands, wants_fresh_look, ended: Vec::new() }
            }
            Consistency::Fresh | Consistency::AfterPause => Step { commands, wants_fresh_look: false, ended },
        }
    }

    fn settled_nodes(&self, now: Timestamp) -> Vec<(Str, Ending)> {
        let mut busy: HashSet<_> = self.outstanding.iter().map(|(item, _)| &item.node).collect();
        let (mut stuck, may_yet_go) = (HashSet::new(), self.options.expects_relief || self.options.deadline.is_some());
        for pod in self.pods.values() {
            match pod.outcome() {
                Some(outcome) if outcome.is_success() => {}
                Some(_) => drop(stuck.insert(pod.pod().node())),
                None if pod.is_blocked() && !may_yet_go => drop(stuck.insert(pod.pod().node())),
                None => drop(busy.insert(pod.pod().node())),
            }
        }
        let is_settled =
            |(name, node): &(&Str, &NodeState)| !busy.contains(name) && now >= node.not_before && !self.is_requeueing();
        let ending = |name| if stuck.contains(name) { Ending::Stuck } else { Ending::Drained };
        let settled = self.nodes.iter().filter(is_settled).map(|(name, _)| (name.clone(), ending(name))).collect_vec();
        if self.options.ends_singly || settled.len() == self.nodes.len() { settled } else { Vec::new() }
    }

    fn awaited_replacements(&self, census: &Census<'_>) -> Vec<Outstanding> {
        let is_down = |pod: &&Tracked| pod.began.is_some() && pod.plan.replacement.comes();
        let taken_down = self.pods.values().filter(is_down).into_group_map_by(|pod| &pod.plan.workload);
        // A node that ends by itself does not wait for the pods that other nodes lost after its own.
        let later = |node: &Str, id: &WorkloadId| {
            let pods = taken_down.get(id).filter(|_| self.options.ends_singly).map_or(&[][..], Vec::as_slice);
            let own_last = pods.iter().filter(|pod| pod.pod().node() == node).filter_map(|pod| pod.began).max();
            pods.iter().filter(|pod| own_last.is_some() && pod.began > own_last).count() as u32
        };
        // A blocked pod that has begun to stop keeps its name or its disk from its successor.
        let is_unreplaced = |pod: &&Tracked| {
            pod.is_blocked()
                && pod.plan.replacement.comes()
                && !pod.pod().is_live()
                && pod.plan.needs_confirmed_stop(census.inputs.snapshot)
        };
        let unreplaced = self.pods.values().filter(is_unreplaced).counts_by(|pod| &pod.plan.workload);
        let excused =
            |node: &Str, id: &WorkloadId| later(node, id).max(unreplaced.get(id).map_or(0, |&pods| pods as u32));
        completion::replacements(census.inputs, &self.records(), |pod| census.counts_as(pod), excused)
    }

    fn observe_outstanding(&mut self, inputs: Inputs<'_>, replacements: Vec<Outstanding>) {
        let mut current = completion::volumes(inputs, &self.records());
        if self.options.wait_ready {
            // The drain of a node has failed for a workload with a blocked pod there, and waiting would not change that.
            let blocked = || self.pods.values().filter(|pod| pod.is_blocked());
            let stuck: HashSet<_> = blocked().map(|pod| (pod.pod().node(), &pod.plan.workload)).collect();
            let stalled: HashSet<_> =
                blocked().filter(|pod| pod.holds_up_siblings(inputs)).map(|pod| &pod.plan.workload).collect();
            let is_stuck = |item: &Outstanding| match &item.what {
                Awaits::Replacements(id) => stuck.contains(&(&item.node, id)) || stalled.contains(id),
                Awaits::Volume(_) => false,
            };
            current.extend(replacements.into_iter().filter(|item| !is_stuck(item)));
        }
        let key = |item: &Outstanding| (item.node.clone(), item.what.clone());
        let before: HashMap<_, _> =
            self.outstanding.drain(..).map(|(item, since)| (key(&item), (item.missing, since))).collect();
        let missing_now: u32 = current.iter().map(|item| item.missing).sum();
        let is_pausing = self.nodes.values().any(|node| inputs.now < node.not_before);
        if missing_now < before.values().map(|(missing, _)| missing).sum() || is_pausing {
            self.last_progress = inputs.now;
        }
        let since = |item: &Outstanding| before.get(&key(item)).map_or(inputs.now, |&(_, since)| since);
        self.outstanding = current.into_iter().map(|item| (item.clone(), since(&item))).collect();
    }

    pub fn names(&self) -> Vec<Str> {
        self.nodes.keys().cloned().collect()
    }

    pub fn sizes(&self) -> &HashMap<WorkloadId, u32> {
        &self.sizes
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
        !self.outstanding.is_empty() || self.pods.values().any(|pod| matches!(pod.phase, Phase::Stopping { .. }))
    }

    /// Whether a pod may be out of its ReplicaSet or its Services, and so need putting back if the drain stops here.
    pub fn may_need_undoing(&self) -> bool {
        self.pods.values().any(|pod| {
            !pod.phase.is_leaving()
                && (pod.began.is_some()
                    || pod.refused.is_some()
                    || pod.pod().is_released()
                    || pod.pod().is_out_of_services())
        })
    }
}

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
