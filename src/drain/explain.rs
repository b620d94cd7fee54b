//! Puts into words what a drain is waiting for.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;

use super::completion::{Awaits, Outstanding, trouble};
use super::tracked::{Tracked, Wait};
use super::{Drain, PodResult, Refuser};
use crate::event::{NodeProgress, Status, Waiting};
use crate::plan::pdbs::{self, Standing};
use crate::plan::{Inputs, LAST_STAGE, PodPlan};
use crate::snapshot::{Pdb, Str};
use crate::text::{elapsed, span};

impl Drain {
    pub fn status(&self, inputs: Inputs<'_>) -> Status {
        let work =
            self.pods.values().filter(|pod| pod.planned.role.is_work()).into_group_map_by(|pod| pod.entry.pod.node());
        let progress = |node: &Str| {
            let pods = work.get(node).map_or(&[][..], Vec::as_slice);
            NodeProgress {
                node: node.clone(),
                done: pods.iter().filter(|pod| pod.has_ended_well()).count(),
                total: pods.len(),
            }
        };
        let pods = self.pods.values().filter(|pod| pod.outcome.is_none()).map(|pod| Waiting {
            node: Some(pod.entry.pod.node().clone()),
            subject: Some(pod.entry.pod.key().to_string()),
            reason: self.reason(inputs, pod),
            for_how_long: elapsed(pod.wait.as_ref().map_or(inputs.now, |(_, since)| *since), inputs.now),
            is_routine: matches!(pod.wait, None | Some((Wait::Turn | Wait::EarlierStage | Wait::LoadBalancers, _))),
        });
        let mut waiting: Vec<_> = pods.chain(self.waiting_besides_pods(inputs)).collect();
        waiting.sort_by_key(|item| (item.is_routine, Reverse(item.for_how_long.as_secs()), item.subject.clone()));
        Status { nodes: self.names.iter().map(progress).collect(), waiting }
    }

    pub fn waiting_besides_pods(&self, inputs: Inputs<'_>) -> Vec<Waiting> {
        let mut waiting = Vec::new();
        // A pod that waits for a replacement says so itself.
        let is_waiting = |pod: &&Tracked| pod.outcome.is_none() && !pod.is_leaving();
        let told: HashSet<_> = self.pods.values().filter(is_waiting).map(|pod| &pod.entry.workload).collect();
        let is_told = |item: &Outstanding| matches!(&item.what, Awaits::Replacements(id) if told.contains(id));
        for (item, since) in self.outstanding.iter().filter(|(item, _)| !is_told(item)) {
            let of_run = Waiting::of_run(item.reason(inputs), elapsed(*since, inputs.now));
            waiting.push(Waiting { node: Some(item.node.clone()), subject: Some(item.subject()), ..of_run });
        }
        for (name, node) in &self.nodes {
            let record = node.refusal.as_ref().map(|(cause, _)| format!("its record cannot be written: {cause}"));
            let rest = elapsed(inputs.now, self.patience.not_before);
            let balancers =
                (!rest.is_zero()).then(|| format!("load balancers have {} more to let go of it", span(rest)));
            let for_how_long = elapsed(self.last_progress, inputs.now);
            let reasons = record.into_iter().chain(balancers);
            waiting.extend(
                reasons.map(|reason| Waiting { node: Some(name.clone()), ..Waiting::of_run(reason, for_how_long) }),
            );
        }
        waiting
    }

    pub fn results(&self, inputs: Inputs<'_>) -> Vec<PodResult> {
        let result = |pod: &Tracked| PodResult {
            entry: PodPlan {
                will_surge: pod.is_surged || (pod.planned.will_surge && !pod.is_leaving()),
                ..pod.planned.clone()
            },
            outcome: pod.outcome.clone(),
            waiting_on: pod.outcome.is_none().then(|| self.reason(inputs, pod)),
            is_blocked: pod.is_stuck(),
            is_leaving: pod.is_leaving(),
            was_asked: pod.was_asked(),
            manifest: pod.manifest.clone(),
        };
        self.pods.values().map(result).sorted_by_key(|result| result.entry.pod.key()).collect()
    }

    fn reason(&self, inputs: Inputs<'_>, tracked: &Tracked) -> String {
        let (pod, id) = (&tracked.entry.pod, &tracked.entry.workload);
        let about = |pdb: &Pdb| {
            let standing = Standing::of(inputs.snapshot, pdb);
            format!("the budget {} {}", pdb.metadata.name, standing.describe(inputs.snapshot, pdb))
        };
        let refusal = || match (&tracked.refusal, pdbs::pacing(inputs, pod).as_slice()) {
            (Some((refusal, _)), [pdb]) if refusal.by == Refuser::Pdb => Some(about(pdb)),
            (refusal, _) => refusal.as_ref().map(|(refusal, _)| refusal.message.clone()),
        };
        let wait = if tracked.is_leaving() && !tracked.is_stuck() {
            Some(&Wait::Stopping)
        } else {
            tracked.wait.as_ref().map(|(wait, _)| wait)
        };
        match wait {
            None | Some(Wait::Refused) => refusal().unwrap_or_else(|| "asking the server".into()),
            Some(Wait::Turn) => "waits its turn".into(),
            Some(Wait::LoadBalancers) => "waits for the load balancers".into(),
            Some(Wait::EarlierStage) if tracked.entry.rank.stage == LAST_STAGE => {
                "goes last, as other pods may need it".into()
            }
            Some(Wait::EarlierStage) => "waits for the pods before it in the policy's order".into(),
            Some(Wait::AffinityTerms(leader)) => format!("must run near {leader}, which moves first"),
            Some(Wait::Pace) => format!("{} has as many pods down as it may{}", id.name, trouble(inputs, id)),
            Some(Wait::LastReady) => format!("the last ready pod of {}{}", id.name, trouble(inputs, id)),
            Some(Wait::Pdb { pdb, has_operator }) => {
                let operator = if *has_operator { "; its operator should open it" } else { "" };
                let current = inputs.snapshot.pdbs.get(&pdb.namespace, &pdb.name);
                format!("{}{operator}", current.map_or_else(|| format!("the budget {pdb}"), |pdb| about(pdb)))
            }
            Some(Wait::Replacement) => format!("serves until its replacement is ready{}", trouble(inputs, id)),
            Some(Wait::CannotSurge(refusal)) => format!("cannot be surged for now: {refusal}"),
            Some(Wait::Completion) => "runs to completion".into(),
            Some(Wait::Blocked(objection)) => objection.clone(),
            Some(Wait::Stopping) => {
                let finalizers = pod.metadata.finalizers.iter().join(", ");
                let held =
                    if finalizers.is_empty() { finalizers } else { format!("; held by the finalizer {finalizers}") };
                match pod.metadata.deletion_timestamp {
                    _ if pod.has_stopped() => format!("stopped{held}"),
                    Some(deadline) if deadline > inputs.now => {
                        format!("stopping, {} of grace left{held}", span(elapsed(inputs.now, deadline)))
                    }
                    Some(_) => format!("stopping, past its grace period{held}"),
                    None => "stopping".into(),
                }
            }
        }
    }
}
