//! The one place where pods are counted. What is not known to be up counts as down.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::Inputs;
use super::disruptions::Disruptions;
use super::rules::terminating;
use crate::memo::Memo;
use crate::snapshot::{Key, Pdb, Pod, WorkloadId};
use crate::stored::Record;
use crate::text::elapsed;

const LONGEST_START: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// Ready for its owner's `minReadySeconds`, on a node that answers.
    Available,
    /// Available once some time has passed: it is Ready, or a drain's mark on it is about to be lifted.
    Warming,
    /// Unready, but young and with no sign of trouble.
    Starting,
    Failing,
    /// Finished or terminating.
    Over,
}

impl Health {
    pub fn is_up(self) -> bool {
        matches!(self, Self::Available | Self::Warming)
    }
}

impl Inputs<'_> {
    /// By the pod alone, whatever is about to happen to its node.
    pub fn health(&self, pod: &Pod) -> Health {
        let holds_its_name =
            || pod.is_in_stateful_set() && (self.is_out_of_reach(pod) || terminating::overdue(*self, pod).is_some());
        match () {
            () if pod.is_terminating() && holds_its_name() => Health::Failing,
            () if !pod.is_live() => Health::Over,
            () if self.is_out_of_reach(pod) => Health::Failing,
            () if pod.is_ready() && self.has_proved_itself(pod) => Health::Available,
            () if pod.is_healthy() => Health::Warming,
            () if self.is_starting(pod) => Health::Starting,
            () => Health::Failing,
        }
    }

    fn has_proved_itself(&self, pod: &Pod) -> bool {
        let top_owner = || self.snapshot.controller(&self.snapshot.workload_of(pod));
        let seconds =
            self.snapshot.direct_owner(pod).or_else(top_owner).map_or(0, |owner| owner.spec.min_ready_seconds);
        // The time is stored in whole seconds, so it can be up to one early.
        let needed = Duration::from_secs(u64::from(seconds) + 1);
        let since = pod.ready_condition().and_then(|ready| ready.last_transition_time);
        seconds == 0 || since.is_some_and(|since| elapsed(since, self.now) >= needed)
    }

    fn is_starting(&self, pod: &Pod) -> bool {
        let is_failing = pod.status.all_containers().any(|container| {
            let waits_on = container.state.waiting.as_ref().map_or("", |waiting| &waiting.reason);
            container.restart_count > 0 || waits_on.contains("Err") || waits_on.ends_with("BackOff")
        });
        let is_young = pod.metadata.creation_timestamp.is_some_and(|born| elapsed(born, self.now) < LONGEST_START);
        is_young && !is_failing && pod.unschedulable().is_none()
    }
}

/// Pods by their health.
#[derive(Clone, Copy, Debug, Default)]
pub struct Headcount {
    pub available: u32,
    pub warming: u32,
    pub starting: u32,
    pub failing: u32,
    /// Those of the failing that the scheduler has refused.
    pub unschedulable: u32,
}

impl Headcount {
    pub fn up(&self) -> u32 {
        self.available + self.warming
    }

    pub fn total(&self) -> u32 {
        self.up() + self.starting + self.failing
    }

    /// Moves one pod from one count to another.
    pub fn recount(&mut self, from: Health, to: Health) {
        for (health, by) in [(from, -1), (to, 1)] {
            let count = match health {
                Health::Available => &mut self.available,
                Health::Warming => &mut self.warming,
                Health::Starting => &mut self.starting,
                Health::Failing => &mut self.failing,
                Health::Over => continue,
            };
            *count = count.saturating_add_signed(by);
        }
    }
}

/// The counts of one snapshot. Each costs as much as a workload is wide, and an audit needs it for many nodes.
pub struct Census<'a> {
    pub inputs: Inputs<'a>,
    /// The nodes that some run has taken out of service, with the records that we can read.
    drained: HashMap<&'a str, Option<Record>>,
    workloads: Memo<WorkloadId, Headcount>,
    pdbs: Memo<Key, (Disruptions, Headcount)>,
}

impl<'a> Census<'a> {
    pub fn new(inputs: Inputs<'a>) -> Self {
        let drained = inputs.snapshot.nodes.iter().filter(|node| Record::holds(node));
        let drained = drained.map(|node| (node.name().as_str(), Record::in_force(node)));
        Self { inputs, drained: drained.collect(), workloads: Memo::default(), pdbs: Memo::default() }
    }

    /// How the pod is counted. One on a drained node may be switched off at any moment.
    pub fn counts_as(&self, pod: &Pod) -> Health {
        if self.is_left(pod) { Health::Failing } else { self.inputs.health(pod) }
    }

    /// Whether it may go off with a node that some run has taken out of service.
    pub fn is_left(&self, pod: &Pod) -> bool {
        let is_safe = |record: &Record| record.roll_has_yet_to_move(&self.inputs.snapshot.workload_of(pod), pod);
        pod.is_live() && self.drained.get(pod.node().as_str()).is_some_and(|record| !record.iter().any(is_safe))
    }

    /// Its released pods count too.
    pub fn workload(&self, id: &WorkloadId) -> Headcount {
        *self.workloads.get(id.clone(), |id| self.count(self.inputs.snapshot.pods_of(id)))
    }

    pub fn pdb(&self, pdb: &Pdb) -> Arc<(Disruptions, Headcount)> {
        self.pdbs.get(pdb.metadata.key(), |_| {
            let pods = self.inputs.snapshot.selected_by(pdb);
            (Disruptions::of(self.inputs.snapshot, pdb, &pods), self.count(pods))
        })
    }

    fn count(&self, pods: Vec<&Arc<Pod>>) -> Headcount {
        let mut count = Headcount::default();
        for pod in pods {
            count.recount(Health::Over, self.counts_as(pod));
            count.unschedulable += u32::from(pod.is_live() && pod.unschedulable().is_some());
        }
        count
    }
}
