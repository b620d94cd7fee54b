//! Counts that cost as much as a workload is wide. An audit needs each for many nodes, so they are kept.

use std::sync::Arc;

use itertools::Itertools;

use super::pdbs::Standing;
use super::rules::terminating;
use super::{Inputs, is_starting};
use crate::memo::Memo;
use crate::snapshot::{Key, Kind, Pdb, Pod, WorkloadId};
use crate::text::some_of;

/// A workload's pods, released ones included.
pub struct Headcount {
    pub live: u32,
    pub serving: u32,
    pub released: u32,
    pub unschedulable: u32,
    /// Pods that are as good as they will get, or that hold their place for good.
    pub settled: u32,
    /// The first few that are down.
    pub sick: String,
}

pub struct Census<'a> {
    inputs: Inputs<'a>,
    headcounts: Memo<WorkloadId, Headcount>,
    standings: Memo<Key, Standing>,
    descriptions: Memo<Key, String>,
}

impl<'a> Census<'a> {
    pub fn new(inputs: Inputs<'a>) -> Self {
        Self { inputs, headcounts: Memo::default(), standings: Memo::default(), descriptions: Memo::default() }
    }

    pub fn headcount(&self, id: &WorkloadId) -> Arc<Headcount> {
        let inputs = self.inputs;
        self.headcounts.get(id.clone(), |_| {
            let pods = inputs.snapshot.pods_of(id);
            let count = |test: &dyn Fn(&Pod) -> bool| pods.iter().filter(|pod| test(pod)).count() as u32;
            let keeps_its_name = |pod: &Pod| {
                let is_lost = inputs.is_out_of_reach(pod) || terminating::overdue(inputs, pod).is_some();
                id.is(Kind::StatefulSet) && pod.is_terminating() && is_lost
            };
            let sick = pods.iter().filter(|pod| (pod.is_live() && !inputs.is_serving(pod)) || keeps_its_name(pod));
            Headcount {
                live: count(&Pod::is_live),
                serving: count(&|pod| inputs.is_serving(pod)),
                released: count(&Pod::is_released),
                unschedulable: count(&|pod| pod.is_live() && pod.unschedulable().is_some()),
                settled: count(&|pod| (pod.is_live() && !is_starting(pod, inputs.now)) || keeps_its_name(pod)),
                sick: some_of(sick.map(|pod| &pod.metadata.name).sorted(), 3),
            }
        })
    }

    pub fn standing(&self, pdb: &Pdb) -> Arc<Standing> {
        self.standings.get(pdb.metadata.key(), |_| Standing::of(self.inputs.snapshot, pdb))
    }

    pub fn describe(&self, pdb: &Pdb) -> Arc<String> {
        self.descriptions.get(pdb.metadata.key(), |_| self.standing(pdb).describe(self.inputs.snapshot, pdb))
    }
}
