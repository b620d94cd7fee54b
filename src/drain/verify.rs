//! `--verify`: whether a node is drained right now.

use std::time::Duration;

use super::completion;
use crate::event::Waiting;
use crate::plan::{Census, Health, Inputs, NodePlan, Plan, PodPlan, Role, needs, rules};
use crate::snapshot::{Pod, Str};
use crate::stored::{PodRecord, Record, Stored};

use super::{Outcome, PodResult};

/// Each pod's outcome, and whatever else keeps a node from being drained.
pub fn check(inputs: Inputs<'_>, names: &[Str]) -> (Plan, Vec<PodResult>, Vec<Waiting>) {
    let (mut plan, mut results, mut faults) = (Plan::default(), Vec::new(), Vec::new());
    let mut records = Vec::new();
    let fault = |node: &Str, subject, reason: String| Waiting {
        node: Some(node.clone()),
        subject,
        ..Waiting::of_run(reason, Duration::ZERO)
    };
    for node in inputs.snapshot.nodes.all_named(names) {
        let record = Record::in_force(node);
        if !node.spec.unschedulable {
            faults.push(fault(node.name(), None, "it is not cordoned".into()));
        } else if let Err(cause) = Record::read(&node.metadata) {
            faults.push(fault(node.name(), None, cause.to_string()));
        }
        let mut pods = record.as_ref().map_or_default(|record| record.pods.clone());
        pods.volumes.extend(inputs.snapshot.unused_volumes(node.name()).into_iter().cloned());
        let entries = inputs.snapshot.pods.on_node(node.name()).map(|pod| PodPlan::new(inputs, pod, record.as_ref()));
        results.extend(entries.map(|entry| judge(inputs, entry, &pods)));
        records.push((node.name(), pods));
        plan.nodes.push(NodePlan { node: node.clone(), record, step: None });
    }
    let records: Vec<_> = records.iter().map(|(node, record)| (*node, record)).collect();
    let census = Census::new(inputs);
    // Another drain's mark is on a pod that is well.
    let is_marked = |pod: &Pod| pod.is_out_of_services() && !inputs.is_out_of_reach(pod);
    let health = |pod: &Pod| if is_marked(pod) { Health::Available } else { census.counts_as(pod) };
    let outstanding =
        [completion::volumes(inputs, &records), completion::replacements(inputs, &records, health, |_, _| 0)].concat();
    faults.extend(outstanding.iter().map(|item| fault(&item.node, Some(item.subject()), item.reason(inputs))));
    results.sort_by_key(|result| result.entry.pod.key());
    let needed = needs::for_records(records.iter().map(|(_, record)| *record));
    plan.findings = rules::unread(inputs, needed.chain(needs::for_nodes(plan.nodes.iter().map(|entry| &*entry.node))));
    (plan, results, faults)
}

fn judge(inputs: Inputs<'_>, entry: PodPlan, record: &PodRecord) -> PodResult {
    let uid = entry.pod.uid();
    let outcome = match entry.role {
        Role::Stay(reason) => Some(Outcome::Left(reason.to_string())),
        _ if record.left.contains(uid) => Some(Outcome::Left("left by the drain".into())),
        Role::Remove => Some(Outcome::Left("it has finished".into())),
        Role::AwaitStop
            if !record.unconfirmed.contains(uid) && !rules::terminating::is_only_an_object(inputs, &entry.pod) =>
        {
            None
        }
        Role::AwaitStop | Role::Unconfirmed => Some(Outcome::Unconfirmed("it is not waited for".into())),
        Role::Move | Role::AwaitCompletion => None,
    };
    let is_leaving = entry.pod.is_terminating();
    let waiting_on =
        outcome.is_none().then(|| if is_leaving { "still terminating" } else { "still on the node" }.to_owned());
    PodResult {
        entry,
        outcome,
        waiting_on,
        is_blocked: false,
        is_leaving,
        was_asked: false,
        moved_to: None,
        manifest: None,
        webhook_answer: None,
    }
}
