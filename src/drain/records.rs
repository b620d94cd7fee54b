//! Keeping each node's record in step with its pods.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use super::tracked::{Phase, Tracked};
use super::{Answer, Command, Drain, Outcome, Refusal, after};
use crate::placement::{self, ReturnCause};
use crate::plan::rules::unreachable;
use crate::plan::{Inputs, Plan, PodPlan};
use crate::snapshot::Str;
use crate::stored::{Awaited, PodRecord};

const RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct NodeState {
    pub wanted: PodRecord,
    pub written: PodRecord,
    pub is_writing: bool,
    pub refusal: Option<(String, Timestamp)>,
    pub is_deleted: bool,
    /// Load balancers need until then to let go of it.
    pub not_before: Timestamp,
}

impl NodeState {
    pub fn is_recorded(&self) -> bool {
        self.is_deleted || self.wanted == self.written
    }

    /// Adds what the pod's leaving will make the node wait for.
    pub fn expect(&mut self, inputs: Inputs<'_>, entry: &PodPlan) {
        self.wanted.volumes.extend(inputs.snapshot.volumes_of(&entry.pod).cloned());
        if entry.can_return {
            self.wanted.returning.entry(entry.workload.uid.clone()).or_default().insert(entry.pod.uid().clone());
        }
    }
}

impl Drain {
    /// What must be on a node, with its cordon, before the first step.
    pub fn record_for(&self, node: &str) -> PodRecord {
        self.nodes.get(node).map_or_default(|state| state.wanted.clone())
    }

    pub fn hold_until(&mut self, node: &str, not_before: Timestamp) {
        self.nodes.get_mut(node).into_iter().for_each(|state| state.not_before = not_before);
    }

    /// A replacement that tolerates the cordon can land on any of the nodes, and is left there too.
    pub(super) fn expect_returns(&mut self, inputs: Inputs<'_>, plan: &Plan) {
        let tolerates = |entry: &&PodPlan| {
            entry.can_return && placement::may_return(inputs.snapshot, &entry.pod) == Some(ReturnCause::ToleratesCordon)
        };
        for id in plan.pods.iter().filter(tolerates).map(|entry| &entry.workload).unique() {
            let pods = inputs.snapshot.pods_of(id).into_iter().into_group_map_by(|pod| pod.node());
            for (name, node) in &mut self.nodes {
                let originals = || pods.get(name).into_iter().flatten().map(|pod| pod.uid().clone()).collect();
                node.wanted.returning.entry(id.uid.clone()).or_insert_with(originals);
            }
        }
    }

    /// The consent lasts until the node answers again.
    pub(super) fn note_accepted_unreachable(&mut self, inputs: Inputs<'_>) {
        for (name, state) in &mut self.nodes {
            let Some(node) = inputs.snapshot.nodes.named(name) else { continue };
            let mut findings = Vec::from_iter(unreachable::check(inputs, node));
            if !findings.is_empty() {
                inputs.settings.policy.apply(&mut findings);
            }
            let accepted = &mut state.wanted.unreachable_accepted;
            *accepted = findings.iter().any(|finding| *accepted || !finding.is_open());
        }
    }

    pub(super) fn records(&self) -> Vec<(&Str, &PodRecord)> {
        self.nodes.iter().filter(|(_, state)| !state.is_deleted).map(|(name, state)| (name, &state.wanted)).collect()
    }

    pub(super) fn update_records(&mut self, inputs: Inputs<'_>) {
        self.note_accepted_unreachable(inputs);
        let by_node = self.pods.values().into_group_map_by(|pod| pod.pod().node());
        for (name, node) in &mut self.nodes {
            let pods = || by_node.get(name).into_iter().flatten();
            let uids = |is_wanted: fn(&Tracked) -> bool| {
                pods().filter(|pod| is_wanted(pod)).map(|pod| pod.pod().uid().clone()).collect()
            };
            let record = &mut node.wanted;
            // Every other pod that stays shows why by itself, and a node can hold thousands of finished ones.
            record.left = uids(|pod| pod.plan.stops_with_node() && pod.is_open() && pod.plan.objection.is_none());
            record.unconfirmed =
                uids(|pod| matches!(pod.phase, Phase::Ended(Outcome::Unconfirmed(_))) && !pod.pod().is_finished());
            record.volumes.extend(inputs.snapshot.unused_volumes(name).into_iter().cloned());
            let is_counted =
                |pod: &&&Tracked| pod.plan.is_long_running || inputs.snapshot.is_replicated(&pod.plan.workload);
            let moved = pods().filter(|pod| pod.plan.moves()).filter(is_counted).map(|pod| &pod.plan.workload);
            let ids: BTreeSet<_> = moved.chain(record.replacements.iter().map(|awaited| &awaited.workload)).collect();
            let awaited = ids.into_iter().filter_map(|id| {
                let baseline = self.baselines.get(id)?;
                // A custom resource's pods are not awaited. They are noted so that the next drain knows how many it had.
                let least = if inputs.snapshot.is_replicated(id) { 1 } else { 2 };
                (baseline.had >= least).then(|| Awaited {
                    workload: id.clone(),
                    ready: baseline.had,
                    stranded: baseline.stranded,
                })
            });
            record.replacements = awaited.collect();
        }
    }

    pub(super) fn record_writes(&mut self, now: Timestamp) -> Vec<Command> {
        let is_due = |node: &NodeState| node.refusal.as_ref().is_none_or(|(_, retry_at)| *retry_at <= now);
        let due = self.nodes.iter_mut().filter(|(_, node)| !node.is_recorded() && !node.is_writing && is_due(node));
        let write = |(name, node): (&Str, &mut NodeState)| {
            node.is_writing = true;
            Command::Record(name.clone(), node.wanted.clone())
        };
        due.map(write).collect()
    }

    pub(super) fn answer_record(&mut self, now: Timestamp, name: &Str, record: PodRecord, answer: Answer) {
        let Some(node) = self.nodes.get_mut(name) else { return };
        node.is_writing = false;
        node.refusal = match answer {
            Answer::Refused(Refusal { message, .. }) | Answer::Failed(message) => {
                Some((message, after(now, RETRY_AFTER)))
            }
            _ => {
                node.written = record;
                None
            }
        };
    }
}
