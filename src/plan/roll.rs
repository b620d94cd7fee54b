//! The one plan for a whole roll.

use anyhow::bail;
use itertools::Itertools;

use super::rules::twins;
use super::turns::{self, Limit};
use super::{Code, Finding, Inputs, Plan, Planner, Remedy, Severity};
use crate::snapshot::{INTERNAL_IP, Node, Snapshot, Str};
use crate::stored::{Record, Serviced};
use crate::text::{elapsed, some_of, span};

/// `resumes` is the hash whose marks count as done. Those nodes are not in the plan, but for a warning.
pub fn plan(inputs: Inputs<'_>, targets: &[Str], limit: &Limit, resumes: Option<&str>) -> anyhow::Result<Plan> {
    let nodes = &inputs.snapshot.nodes;
    let skip = |name: &Str| already_serviced(inputs, nodes.named(name)?, resumes?);
    let to_do = targets.iter().filter(|name| skip(name).is_none()).cloned().collect_vec();
    let mut plan = Planner::new(inputs).plan_in_turns(&turns::split(nodes, &to_do, limit.of(targets.len())));
    look_past_nodes_that_return(&mut plan);
    for pod in plan.findings.iter_mut().flat_map(|finding| &mut finding.pod) {
        pod.may_come_again = to_do.len() > 1 && pod.workload.uid != pod.uid;
    }
    plan.findings.extend(targets.iter().filter_map(skip));
    // Until then, the plan shows the twins among all the other blockers.
    if !plan.is_blocked() {
        refuse_twins(inputs.snapshot, targets)?;
    }
    Ok(plan)
}

fn already_serviced(inputs: Inputs<'_>, node: &Node, hash: &str) -> Option<Finding> {
    let mark = Serviced::by(hash, node, inputs.now).filter(|_| !Record::holds(node))?;
    let age = span(elapsed(mark.at, inputs.now));
    let message = format!("This command finished on it {age} ago, in a roll that then stopped, so it is skipped.");
    let mut finding = Finding::new(Code::AlreadyServiced, Severity::Warning, message)
        .on(node)
        .or(Remedy::Flag("--restart", "begin anew"));
    inputs.settings.policy.judge(&mut finding);
    Some(finding)
}

/// The nodes that a failed roll left out go first. What their absence causes is over before the others' turn.
fn look_past_nodes_that_return(plan: &mut Plan) {
    let returning = plan.nodes.iter().filter(|entry| entry.record.as_ref().is_some_and(|record| !record.was_cordoned));
    let returning = returning.map(|entry| entry.node.name()).collect_vec();
    let Some(first) = returning.first() else { return };
    for finding in plan.findings.iter_mut().filter(|finding| finding.is_open() && finding.code.can_pass_with_time()) {
        if finding.node.as_ref().is_some_and(|node| node != *first) {
            finding.severity = Severity::Warning;
            finding.message += &format!(" It is judged again once {} is back.", some_of(&returning, 2));
        }
    }
}

/// The command for one would stop the other's pods undrained.
fn refuse_twins(snapshot: &Snapshot, targets: &[Str]) -> anyhow::Result<()> {
    for node in targets.iter().filter_map(|name| snapshot.nodes.named(name)) {
        let mut twins = twins::of(snapshot, node, INTERNAL_IP).into_iter();
        if let Some((address, twin)) = twins.find(|(_, twin)| targets.contains(twin.name())) {
            let (one, other) = (node.name(), twin.name());
            bail!("{one} and {other} share the address {address}, so the command would run twice on one machine");
        }
    }
    Ok(())
}
