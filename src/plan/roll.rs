//! The one plan for a whole roll.

use anyhow::bail;
use itertools::Itertools;

use super::rules::twins;
use super::turns::Limit;
use super::{Code, Finding, Inputs, Plan, Remedy, Severity, schedule};
use crate::snapshot::{INTERNAL_IP, Node, Snapshot, Str};
use crate::stored::{Record, Serviced};
use crate::text::{count, elapsed, some_of, span};

/// Which marks of an earlier roll count as done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Those of the same targets and command.
    ByCommand,
    Resume,
    Restart,
}

/// Tells this roll's traces on the nodes from those of others.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub hash: &'a str,
    pub start: Start,
    /// The person and the machine. A dump has none.
    pub by: Option<&'a str>,
}

impl Identity<'_> {
    /// The mark by which this roll counts the node as done.
    pub fn finished(&self, inputs: Inputs<'_>, node: &Node) -> Option<Serviced> {
        Serviced::in_force(node, inputs.now).filter(|mark| match self.start {
            Start::ByCommand => mark.roll.command == self.hash,
            Start::Resume => true,
            Start::Restart => false,
        })
    }

    /// Whether another user drained the node outside this roll, so that it is not ours to put back.
    pub fn is_anothers(&self, inputs: Inputs<'_>, record: &Record) -> bool {
        let is_this_rolls =
            record.roll.as_ref().is_some_and(|roll| roll.command == self.hash || self.start != Start::ByCommand);
        let user = inputs.access.and_then(|access| access.user.as_deref());
        !is_this_rolls && self.by.is_none_or(|by| !record.is_by(by, user))
    }
}

/// The nodes that are done already are not in the plan, but for a warning.
pub fn plan(inputs: Inputs<'_>, targets: &[Str], limit: &Limit, identity: Identity<'_>) -> anyhow::Result<Plan> {
    let nodes = inputs.snapshot.nodes.all_named(targets);
    let (to_do, done): (Vec<_>, Vec<_>) =
        nodes.map(AsRef::as_ref).partition(|node| identity.finished(inputs, node).is_none());
    let names = to_do.iter().map(|node| node.name().clone()).collect_vec();
    let mut plan = schedule::plan(inputs, &names, limit, targets.len());
    plan.schedule.iter_mut().for_each(|schedule| schedule.count(done.iter().copied()));
    look_past_nodes_that_return(&mut plan);
    for pod in plan.findings.iter_mut().flat_map(|finding| &mut finding.pod) {
        pod.may_come_again = to_do.len() > 1 && pod.workload.uid != pod.uid;
    }
    let mut findings = done.iter().filter_map(|node| already_serviced(inputs, node, identity)).collect_vec();
    findings.extend(to_do.iter().filter_map(|node| drained_by_other(inputs, node, identity)));
    findings.extend(unfinished_roll(inputs, &to_do, identity));
    inputs.settings.policy.apply(&mut findings);
    plan.findings.extend(findings);
    // Until then, the plan shows the twins among all the other blockers.
    if !plan.is_blocked() {
        refuse_twins(inputs.snapshot, targets)?;
    }
    Ok(plan)
}

fn already_serviced(inputs: Inputs<'_>, node: &Node, identity: Identity<'_>) -> Option<Finding> {
    let mark = identity.finished(inputs, node)?;
    let age = span(elapsed(mark.at, inputs.now));
    let roll =
        if mark.roll.command == identity.hash { "this roll" } else { "a roll with another command or other targets" };
    let message = format!("Skipped: done by {roll}, which stopped {age} ago.");
    Some(
        Finding::new(Code::AlreadyServiced, Severity::Warning, message)
            .on(node)
            .or(Remedy::Flag("--restart", "begin anew")),
    )
}

pub fn drained_by_other(inputs: Inputs<'_>, node: &Node, identity: Identity<'_>) -> Option<Finding> {
    let record = Record::in_force(node).filter(|record| identity.is_anothers(inputs, record))?;
    let (author, age) = (record.author(), span(elapsed(record.at, inputs.now)));
    let reason = record.reason.as_ref().map_or_default(|reason| format!(" ({reason})"));
    let message =
        format!("{author} drained it {age} ago{reason}, outside this roll, and may be about to switch it off.");
    let mut finding = Finding::new(Code::DrainedByOther, Severity::Blocker, message).on(node);
    if record.roll.is_some() {
        finding = finding.or(Remedy::Flag("--resume", "carry their roll on with this command"));
    }
    Some(finding.or(Remedy::Allow("run the command on it, and leave it cordoned")))
}

pub fn unfinished_roll(inputs: Inputs<'_>, to_do: &[&Node], identity: Identity<'_>) -> Option<Finding> {
    let marked =
        to_do.iter().filter_map(|node| Some((node.name(), Serviced::in_force(node, inputs.now)?))).collect_vec();
    let (_, last) = marked.iter().max_by_key(|(_, mark)| mark.at).filter(|_| identity.start == Start::ByCommand)?;
    let message = format!(
        "A roll with another command{} finished {} ({}), and stopped {} ago.",
        last.author().map_or_default(|author| format!(", by {author},")),
        count(marked.len(), "node"),
        some_of(marked.iter().map(|(name, _)| name), 3),
        span(elapsed(last.at, inputs.now)),
    );
    let finding = Finding::new(Code::UnfinishedRoll, Severity::Blocker, message);
    Some(
        finding
            .or(Remedy::Flag("--resume", "skip those, and carry on with this command"))
            .or(Remedy::Flag("--restart", "begin anew")),
    )
}

/// The nodes that a failed roll left out go first. What their absence causes is over before the others' turn.
fn look_past_nodes_that_return(plan: &mut Plan) {
    let returning = plan.nodes.iter().filter(|entry| entry.record.as_ref().is_some_and(|record| !record.was_cordoned));
    let returning = returning.map(|entry| entry.node.name()).collect_vec();
    let Some(first) = returning.first() else { return };
    for finding in plan.findings.iter_mut().filter(|finding| finding.is_open() && finding.code.can_pass_with_time()) {
        if finding.node.as_ref().is_some_and(|node| node != *first) {
            finding.severity = Severity::Warning;
            finding.message += &format!(" It is judged again after the return of {}.", some_of(&returning, 2));
        }
    }
}

/// The command for one would stop the other's pods undrained.
fn refuse_twins(snapshot: &Snapshot, targets: &[Str]) -> anyhow::Result<()> {
    for node in snapshot.nodes.all_named(targets) {
        let mut twins = twins::of(snapshot, node, INTERNAL_IP).into_iter();
        if let Some((address, twin)) = twins.find(|(_, twin)| targets.contains(twin.name())) {
            let (one, other) = (node.name(), twin.name());
            bail!("{one} and {other} share the address {address}, so the command would run twice on one machine");
        }
    }
    Ok(())
}
