//! What runs have left on a cluster: nodes that are out, unfinished rolls and leftovers.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;

use super::Settings;
use crate::snapshot::{Key, Node, Snapshot, Str};
use crate::stored::{PENDING_TAINT, Record, RollId, Serviced, Stored, Unreadable};

/// Without `--resume`, a command that is not the roll's is refused.
const CARRY_ON: &str =
    "carry the roll on, with its own command and flags, which are not stored; add --resume to change the command";

#[derive(Clone, Debug)]
pub struct Overview {
    pub at: Timestamp,
    pub out: Vec<OutNode>,
    pub rolls: Vec<UnfinishedRoll>,
    /// Pods that a surge has taken out of their ReplicaSets, with their nodes.
    pub released: Vec<(Key, Str)>,
    /// The nodes that have a roll's soft taint.
    pub tainted: Vec<Str>,
    /// Uncordoned by hand, with a label or an annotation of ours still in effect.
    pub half_restored: Vec<Str>,
    /// Not by this tool. They are only mentioned.
    pub cordoned_otherwise: Vec<Str>,
    pub lock_holder: Option<String>,
    /// What could not be read.
    pub unchecked: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct OutNode {
    pub name: Str,
    pub is_ready: bool,
    pub record: Result<Record, Unreadable>,
    /// A roll is running its command there, or waiting for the node to come back.
    pub is_attended: bool,
}

#[derive(Clone, Debug, Default)]
pub struct UnfinishedRoll {
    pub id: RollId,
    pub done: Vec<Str>,
    pub out: Vec<Str>,
    /// These three are from the latest node that says.
    pub by: Option<String>,
    pub reason: Option<String>,
    pub failure: Option<String>,
    pub last_change: Timestamp,
    pub is_attended: bool,
}

/// What one node says of its roll.
struct Trace<'a> {
    node: &'a Str,
    is_done: bool,
    id: RollId,
    at: Timestamp,
    by: Option<String>,
    reason: Option<String>,
    failure: Option<String>,
}

impl Overview {
    /// Of these nodes. The lock is left for the caller to fill in.
    pub fn of(snapshot: &Snapshot, names: &[Str], now: Timestamp) -> Self {
        let nodes = snapshot.nodes.all_named(names).collect_vec();
        let those =
            |test: fn(&Node) -> bool| nodes.iter().filter(|node| test(node)).map(|node| node.name().clone()).collect();
        let out = nodes.iter().filter(|node| Record::holds(node)).filter_map(|node| {
            let record = Record::read(&node.metadata).transpose()?;
            let is_attended = record.as_ref().is_ok_and(|record| record.attended_until > Some(now));
            Some(OutNode { name: node.name().clone(), is_ready: node.is_ready(), record, is_attended })
        });
        let out = out.collect_vec();
        let names: HashSet<_> = names.iter().collect();
        let released =
            snapshot.pods.iter().filter(|pod| pod.is_released() && pod.is_live() && names.contains(pod.node()));
        Self {
            at: now,
            rolls: rolls(nodes.iter().filter_map(|node| trace(node, now)), &out),
            out,
            released: released.map(|pod| (pod.key(), pod.node().clone())).collect(),
            tainted: those(|node| node.spec.taints.iter().any(|taint| taint.key == PENDING_TAINT)),
            half_restored: those(is_half_restored),
            cordoned_otherwise: those(|node| node.spec.unschedulable && !Record::holds(node)),
            lock_holder: None,
            unchecked: Vec::new(),
        }
    }

    pub fn is_clear(&self) -> bool {
        let has_leftovers = !(self.released.is_empty() && self.tainted.is_empty() && self.half_restored.is_empty());
        self.out.is_empty() && self.rolls.is_empty() && !has_leftovers && self.lock_holder.is_none()
    }

    /// The commands that carry on or undo, and what each does. None is offered for what a run is attending to.
    pub fn next(&self, settings: &Settings) -> Vec<(String, &'static str)> {
        let command = |words: &[&str], flags: &[&str]| {
            settings.kubectl(["safe-drain"].into_iter().chain(words.iter().chain(flags).copied()))
        };
        // A drain sets no claim, so while the lock is held, whatever has not failed may be in hand.
        let is_in_hand = |failure: Option<&String>| self.lock_holder.is_some() && failure.is_none();
        let mut next = Vec::new();
        for roll in self.rolls.iter().filter(|roll| !roll.is_attended && !is_in_hand(roll.failure.as_ref())) {
            next.push((command(&roll.targets(), &[]) + " -- COMMAND", CARRY_ON));
            // By name, since a selector would also restore nodes that others have drained.
            let in_service = roll.done.iter().filter(|name| self.out.iter().all(|node| node.name != *name));
            let touched = in_service.chain(&roll.out).chain(&self.tainted).map(Str::as_str).sorted().dedup();
            next.push((command(&touched.collect_vec(), &["--restore"]), "give the roll up"));
        }
        let in_rolls: HashSet<_> = self.rolls.iter().flat_map(|roll| &roll.out).collect();
        let drained = self.out.iter().filter(|node| !node.is_attended && !in_rolls.contains(&node.name));
        let drained = drained.filter(|node| !is_in_hand(node.record.iter().find_map(|it| it.failure.as_ref())));
        // Nodes that went out together come back together, and no one's command restores another's.
        let by_run = drained
            .into_group_map_by(|node| node.record.as_ref().ok().map(|it| (&it.by, &it.reason, it.failure.is_some())));
        for (run, nodes) in by_run.into_iter().sorted_by_key(|(_, nodes)| &nodes[0].name) {
            let names = nodes.iter().map(|node| node.name.as_str()).collect_vec();
            let Some((.., has_failed)) = run else { continue };
            next.push(if has_failed {
                (command(&names, &[]), "finish the drain")
            } else {
                (command(&names, &["--verify"]), "see whether it is drained")
            });
            next.push((command(&names, &["--restore"]), "put it back in service"));
        }
        let tainted = self.tainted.iter().filter(|_| self.rolls.is_empty());
        let littered = self.released.iter().map(|(_, node)| node).chain(tainted).chain(&self.half_restored);
        let littered = littered.filter(|name| self.out.iter().all(|node| node.name != **name));
        let littered = littered.map(Str::as_str).sorted().dedup().collect_vec();
        next.extend((!littered.is_empty()).then(|| (command(&littered, &["--restore"]), "remove the leftovers")));
        next
    }
}

impl UnfinishedRoll {
    /// The arguments that chose its nodes. They come from the cluster, so no other flag is passed on.
    pub fn targets(&self) -> Vec<&str> {
        let words = self.id.targets.iter().map(String::as_str).collect_vec();
        let is_target = |word: &&str| {
            !word.starts_with('-') || ["-l", "--selector"].contains(&word.split('=').next().unwrap_or(word))
        };
        if !words.is_empty() && words.iter().all(is_target) { words } else { vec!["TARGETS"] }
    }
}

fn is_half_restored(node: &Node) -> bool {
    let record = Record::read(&node.metadata).ok().flatten().filter(|_| !Record::holds(node));
    record.is_some_and(|record| record.left_load_balancers.is_some() || !record.keep_annotations.is_empty())
}

fn trace(node: &Node, now: Timestamp) -> Option<Trace<'_>> {
    let done = || {
        let mark = Serviced::in_force(node, now)?;
        let (by, Serviced { at, roll, reason, failure, .. }) = (mark.author(), mark);
        Some(Trace { node: node.name(), is_done: true, id: roll, at, by, reason, failure })
    };
    let out = || {
        let record = Record::in_force(node)?;
        let (by, Record { at, roll, reason, failure, .. }) = (Some(record.author()), record);
        Some(Trace { node: node.name(), is_done: false, id: roll?, at, by, reason, failure })
    };
    out().or_else(done)
}

fn rolls<'a>(traces: impl Iterator<Item = Trace<'a>>, out: &[OutNode]) -> Vec<UnfinishedRoll> {
    let mut rolls = BTreeMap::<String, UnfinishedRoll>::new();
    for trace in traces.sorted_by_key(|trace| trace.at) {
        let roll = rolls.entry(trace.id.command.clone()).or_default();
        if trace.is_done { &mut roll.done } else { &mut roll.out }.push(trace.node.clone());
        roll.is_attended |= out.iter().any(|node| node.is_attended && node.name == *trace.node);
        roll.by = trace.by.or(roll.by.take());
        roll.reason = trace.reason.or(roll.reason.take());
        roll.failure = trace.failure.or(roll.failure.take());
        (roll.id, roll.last_change) = (trace.id, trace.at);
    }
    rolls.into_values().sorted_by_key(|roll| roll.last_change).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{Cluster, noon, yaml};

    const ROLL: &str = "command: ab12, targets: [-l, pool=old], nodes: 4";

    fn marked(annotation: &str, fields: &str, spec: &str) -> String {
        let stored = yaml(&format!("version: 1, at: '2027-01-02T11:00:00Z', {fields}")).to_string();
        format!("metadata: {{annotations: {}}}, spec: {{{spec}}}", json!({format!("safe-drain/{annotation}"): stored}))
    }

    fn drained(fields: &str) -> String {
        marked("record", &format!("by: ann@desk, wasCordoned: false, {fields}"), "unschedulable: true")
    }

    fn overview(cluster: &Cluster) -> Overview {
        Overview::of(&cluster.0, &cluster.0.nodes.iter().map(|node| node.name().clone()).collect_vec(), noon())
    }

    fn commands(cluster: &Cluster) -> Vec<String> {
        let next = overview(cluster).next(&Settings::default()).into_iter();
        next.map(|(command, _)| command.replace("kubectl safe-drain ", "")).collect()
    }

    #[test]
    fn somebody_elses_cordon_and_a_void_record_are_not_ours_to_finish() {
        let void = marked("record", "by: ann, wasCordoned: false", "");
        let overview = overview(&Cluster::of("a").node("b", "spec: {unschedulable: true}").node("c", &void));
        assert!(overview.is_clear());
        assert_eq!(overview.cordoned_otherwise, ["b"]);
    }

    #[test]
    fn a_stopped_roll_is_pieced_together_from_its_nodes() {
        let cluster = Cluster::of("d")
            .node("a", &marked("serviced", &format!("{ROLL}, reason: kernel"), ""))
            .node("b", &drained(&format!("roll: {{{ROLL}}}, failure: it broke")))
            .node("c", &drained(""));
        let [roll] = overview(&cluster).rolls.try_into().unwrap();
        assert_eq!((roll.done.concat(), roll.out.concat()), ("a".into(), "b".into()));
        assert_eq!([roll.by, roll.reason, roll.failure].map(Option::unwrap), ["ann@desk", "kernel", "it broke"]);
        assert_eq!(commands(&cluster), ["-l pool=old -- COMMAND", "a b --restore", "c --verify", "c --restore"]);
    }

    #[test]
    fn nobody_is_told_to_restore_a_node_under_its_command() {
        let cluster =
            Cluster::of("").node("a", &drained(&format!("roll: {{{ROLL}}}, attendedUntil: '2027-01-02T12:00:09Z'")));
        assert!(!overview(&cluster).is_clear() && commands(&cluster).is_empty());
    }

    #[test]
    fn nor_one_that_the_locks_holder_may_be_draining() {
        let cluster = Cluster::of("").node("a", &drained("")).node("b", &drained("failure: stalled"));
        let next = Overview { lock_holder: Some("ann".into()), ..overview(&cluster) }.next(&Settings::default());
        assert_eq!(
            next.iter().map(|(command, _)| command).join("; "),
            "kubectl safe-drain b; kubectl safe-drain b --restore"
        );
    }

    #[test]
    fn stored_targets_bring_no_flag_into_a_printed_command() {
        for targets in ["", ", targets: [a, --disable-eviction]"] {
            let cluster = Cluster::of("").node("a", &marked("serviced", &format!("command: ab12{targets}"), ""));
            assert_eq!(commands(&cluster)[0], "TARGETS -- COMMAND");
        }
    }

    #[test]
    fn leftovers_count() {
        let cluster = Cluster::of("")
            .node("a", "spec: {taints: [{key: safe-drain/pending, effect: PreferNoSchedule}]}")
            .node("b", &marked("record", "by: ann, wasCordoned: false, leftLoadBalancers: '2027-01-02T11:00:00Z'", ""));
        assert!(!overview(&cluster).is_clear());
        assert_eq!(commands(&cluster), ["a b --restore"]);
    }
}
