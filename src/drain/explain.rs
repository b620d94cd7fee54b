//! Puts into words what a drain is waiting for.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;

use super::completion::{Awaits, Outstanding, trouble};
use super::tracked::{Phase, Tracked, Wait};
use super::{Drain, Outcome, PodResult, Refuser, eviction, surge};
use crate::event::{NodeProgress, Status, Waiting};
use crate::plan::disruptions::Disruptions;
use crate::plan::ledger::{Harm, PdbRef, Reason};
use crate::plan::{Action, Inputs, LAST_STAGE};
use crate::snapshot::{Pdb, Str};
use crate::text::{elapsed, span};

impl Drain {
    pub fn status(&self, inputs: Inputs<'_>) -> Status {
        let work = self.pods.values().filter(|pod| pod.plan.role.is_work()).into_group_map_by(|pod| pod.pod().node());
        let progress = |node: &Str| {
            let pods = work.get(node).map_or(&[][..], Vec::as_slice);
            NodeProgress {
                node: node.clone(),
                done: pods.iter().filter(|pod| pod.outcome().is_some_and(|outcome| outcome.is_success())).count(),
                total: pods.len(),
            }
        };
        let pods = self.pods.values().filter(|pod| pod.outcome().is_none()).map(|pod| Waiting {
            node: Some(pod.pod().node().clone()),
            subject: Some(pod.pod().key().to_string()),
            reason: self.reason(inputs, pod),
            for_how_long: elapsed(pod.wait.as_ref().map_or(inputs.now, |(_, since)| *since), inputs.now),
            is_routine: matches!(
                pod.wait(),
                None | Some(Wait::Ledger(Reason::Turn | Reason::EarlierStage) | Wait::LoadBalancers)
            ),
        });
        let mut waiting: Vec<_> = pods.chain(self.waiting_besides_pods(inputs)).collect();
        waiting.sort_by_key(|item| (item.is_routine, Reverse(item.for_how_long.as_secs()), item.subject.clone()));
        Status { nodes: self.names.iter().map(progress).collect(), waiting }
    }

    pub fn waiting_besides_pods(&self, inputs: Inputs<'_>) -> Vec<Waiting> {
        let mut waiting = Vec::new();
        // A pod that waits for a replacement says so itself.
        let is_waiting =
            |pod: &&Tracked| pod.is_open() && pod.plan.moves() && !matches!(pod.phase, Phase::Stopping { .. });
        let told: HashSet<_> = self.pods.values().filter(is_waiting).map(|pod| &pod.plan.workload).collect();
        let is_told = |item: &Outstanding| matches!(&item.what, Awaits::Replacements(id) if told.contains(id));
        for (item, since) in
            self.outstanding.iter().filter(|(item, _)| !is_told(item)).unique_by(|(item, _)| &item.what)
        {
            let of_run = Waiting::of_run(item.reason(inputs), elapsed(*since, inputs.now));
            waiting.push(Waiting { node: Some(item.node.clone()), subject: Some(item.subject()), ..of_run });
        }
        for (name, node) in &self.nodes {
            let record = node.refusal.as_ref().map(|(cause, _)| format!("its record cannot be written: {cause}"));
            let rest = elapsed(inputs.now, node.not_before);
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

    pub fn results(&self, inputs: Inputs<'_>, node: &str) -> Vec<PodResult> {
        let is_held_by_surge = |pod: &Tracked| match pod.phase {
            Phase::InPlace => pod.plan.action == Action::Surge && pod.refused.is_some(),
            _ => pod.wait() == Some(&Wait::Ledger(Reason::Replacement)),
        };
        let reason = |pod: &Tracked| match (self.reason(inputs, pod), &pod.webhook_answer) {
            (now, Some(first)) if !now.contains(first) => format!("{now}; at first: {first}"),
            (now, _) => now,
        };
        let result = |pod: &Tracked| PodResult {
            entry: pod.plan.clone(),
            outcome: pod.outcome(),
            waiting_on: pod.outcome().is_none().then(|| match is_held_by_surge(pod) {
                true => format!("{}; {}", self.reason(inputs, pod), surge::way_out(&pod.plan)),
                false => reason(pod),
            }),
            is_blocked: pod.is_blocked() || pod.plan.objection.is_some(),
            is_leaving: pod.phase.is_leaving(),
            was_asked: pod.may_be_evicted()
                || (pod.began.is_some() && matches!(pod.phase, Phase::Ended(Outcome::Unconfirmed(_)))),
            moved_to: pod.successor.as_ref().map(|successor| successor.node().clone()).filter(|node| !node.is_empty()),
            manifest: pod.manifest.clone(),
            webhook_answer: pod.webhook_answer.clone(),
        };
        let own = self.pods.values().filter(|pod| pod.pod().node() == node);
        own.map(result).sorted_by_key(|result| result.entry.pod.key()).collect()
    }

    fn reason(&self, inputs: Inputs<'_>, tracked: &Tracked) -> String {
        let refusal = || match (&tracked.refused, eviction::binding_pdbs(inputs, tracked.pod()).as_slice()) {
            (Some(refused), [pdb]) if refused.refusal.by == Refuser::Pdb => Some(describe(inputs, pdb).0),
            (refused, _) => refused.as_ref().map(|refused| refused.refusal.message.clone()),
        };
        match tracked.wait() {
            Some(Wait::Blocked(objection)) => objection.clone(),
            _ if matches!(tracked.phase, Phase::Stopping { .. }) => explain(inputs, tracked, &Reason::Stopping),
            None | Some(Wait::Refused) => {
                refusal().or_else(|| tracked.plan.objection.clone()).unwrap_or_else(|| "asking the server".into())
            }
            Some(Wait::Ledger(reason)) => explain(inputs, tracked, reason),
            Some(Wait::Operator(reason)) => {
                format!("{}; its operator should open it", explain(inputs, tracked, reason))
            }
            Some(Wait::LoadBalancers) => "waits for the load balancers".into(),
            Some(Wait::Proxies) if tracked.pod().is_out_of_services() => {
                "out of its Services, until the proxies know".into()
            }
            Some(Wait::Proxies) => "waits for the proxies to learn of the last replacement".into(),
            Some(Wait::Scheduler) => "is not sure of a node until other replacements have theirs".into(),
            Some(Wait::NewPlan) => "is being planned again".into(),
            Some(Wait::CannotSurge(refusal)) => {
                format!("cannot be surged for now: {refusal}; {}", surge::way_out(&tracked.plan))
            }
        }
    }
}

/// With whether that names the unready pods.
fn describe(inputs: Inputs<'_>, pdb: &Pdb) -> (String, bool) {
    let pdb = inputs.snapshot.pdbs.get(&pdb.metadata.namespace, &pdb.metadata.name).map_or(pdb, AsRef::as_ref);
    let disruptions = Disruptions::of(inputs.snapshot, pdb, &inputs.snapshot.selected_by(pdb));
    (disruptions.describe(pdb), disruptions.names_unready_pods())
}

fn explain(inputs: Inputs<'_>, tracked: &Tracked, reason: &Reason) -> String {
    let (pod, id) = (tracked.pod(), &tracked.plan.workload);
    match reason {
        Reason::Turn => "waits its turn".into(),
        Reason::EarlierStage if tracked.plan.rank.stage == LAST_STAGE => "goes last, as other pods may need it".into(),
        Reason::EarlierStage => "waits for the pods before it in the order".into(),
        Reason::Affinity(leader) => format!("must run near {leader}, which moves first"),
        Reason::Capacity(first) => format!("could take the only place of {first}, which moves first"),
        Reason::MinReadySeconds => "has not been Ready for minReadySeconds".into(),
        Reason::Pace => format!("waits for another pod of {} to be available{}", id.name, trouble(inputs, id)),
        Reason::LastReady | Reason::Outage(Harm::GoesDark) => {
            format!("the last available pod of {}{}", id.name, trouble(inputs, id))
        }
        Reason::Outage(Harm::LosesMajority) => format!("{} would lose its majority{}", id.name, trouble(inputs, id)),
        Reason::Pdb(PdbRef(pdb)) => {
            let (text, names_unready_pods) = describe(inputs, pdb);
            if names_unready_pods { text } else { text + &trouble(inputs, id) }
        }
        Reason::Replacement => format!("serves until its replacement is ready{}", trouble(inputs, id)),
        Reason::Completion => "runs to completion".into(),
        Reason::Stopping => {
            let finalizers = pod.metadata.finalizers.iter().join(", ");
            let held = if finalizers.is_empty() { finalizers } else { format!("; held by the finalizer {finalizers}") };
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
