//! The order in which pods leave.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::{Inputs, PodPlan, Replacement};
use crate::placement::AffinityTerms;
use crate::snapshot::{Kind, Pod, Service, Snapshot, Str, Webhook};

/// From this priority up, a pod is `system-cluster-critical` or `system-node-critical`.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;
pub const LAST_STAGE: i32 = i32::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// A stage starts when the pods of those before it have stopped.
    pub stage: i32,
    /// A pod with no replacement never gives its disruption back, so it lets the others go first.
    is_irreversible: bool,
    /// Those with few places come first.
    position: usize,
    ordinal: Reverse<Option<u32>>,
}

impl Rank {
    /// The part of the order that binds the pods of one workload.
    pub fn among_siblings(self) -> Self {
        Self { position: 0, ..self }
    }
}

/// The admission webhooks that are served from inside the cluster.
pub struct Webhooks<'a>(Vec<(&'a Webhook, &'a Arc<Service>)>);

impl<'a> Webhooks<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let configurations = snapshot.validating_webhooks.iter().chain(snapshot.mutating_webhooks.iter());
        let served = |hook: &'a Webhook| {
            let service = hook.service()?;
            Some((hook, snapshot.services.get(&service.namespace, &service.name)?))
        };
        Self(configurations.flat_map(|configuration| configuration.webhooks.iter()).filter_map(served).collect())
    }

    pub fn served_by(&self, pod: &Pod) -> impl Iterator<Item = &'a Webhook> {
        let serves = |service: &Service| {
            service.metadata.namespace == pod.metadata.namespace && service.selects(&pod.metadata.labels)
        };
        self.0.iter().filter(move |(_, service)| serves(service)).map(|(hook, _)| *hook)
    }
}

pub fn arrange(inputs: Inputs<'_>, webhooks: &Webhooks<'_>, draining: &BTreeSet<Str>, entries: &mut [PodPlan]) {
    for entry in entries.iter_mut() {
        entry.webhooks = webhooks.served_by(&entry.pod).map(|hook| hook.name.clone()).collect();
        entry.rank = rank(inputs, entry);
    }
    // Each only brings pods forward, which can call for the others again.
    loop {
        put_scarce_pods_first(entries);
        put_leaders_first(inputs.snapshot, draining, entries);
        if !keep_ordinals_in_order(entries) {
            break;
        }
    }
}

fn rank(inputs: Inputs<'_>, entry: &PodPlan) -> Rank {
    let pod = &entry.pod;
    let is_critical = pod.spec.priority >= CRITICAL_PRIORITY || pod.spec.priority_class_name.starts_with("system-");
    let by_default = if is_critical || !entry.webhooks.is_empty() { LAST_STAGE } else { 0 };
    let ordinal = pod.ordinal().filter(|_| entry.workload.is(Kind::StatefulSet));
    Rank {
        stage: inputs.settings.policy.order.stage(&entry.subject()).unwrap_or(by_default),
        is_irreversible: ordinal.is_none() && entry.replacement != Replacement::Elsewhere,
        position: entry.turn.map_or(usize::MAX, |turn| turn.position),
        ordinal: Reverse(ordinal),
    }
}

/// A pod goes no later than any that could take its only place.
fn put_scarce_pods_first(entries: &mut [PodPlan]) {
    let placed = entries.iter_mut().filter_map(|entry| Some((entry.turn?, &mut entry.rank)));
    // From the last position down, each with the earliest stage from there on.
    let mut earliest = Vec::<(usize, i32)>::new();
    for (turn, rank) in placed.sorted_by_key(|(turn, _)| Reverse(turn.position)) {
        let rivals = turn.holds_from.map_or(0, |from| earliest.partition_point(|(position, _)| *position >= from));
        rank.stage = earliest[..rivals].last().map_or(rank.stage, |(_, stage)| rank.stage.min(*stage));
        earliest.push((turn.position, earliest.last().map_or(rank.stage, |(_, stage)| rank.stage.min(*stage))));
    }
}

/// A replacement that must run near another pod can start only once that has moved, so that one goes no later.
fn put_leaders_first(snapshot: &Snapshot, draining: &BTreeSet<Str>, entries: &mut [PodPlan]) {
    let indices: HashMap<_, _> = entries.iter().enumerate().map(|(at, entry)| (entry.pod.uid().clone(), at)).collect();
    let mut pairs = Vec::new();
    for (at, entry) in entries.iter_mut().enumerate().filter(|(_, entry)| entry.moves()) {
        let Some(terms) = AffinityTerms::followed_by(snapshot, &entry.pod) else { continue };
        pairs.extend(terms.placed().filter_map(|leader| indices.get(leader.uid())).map(|&leader| (at, leader)));
        if entry.replacement == Replacement::Elsewhere && terms.placed().all(|leader| draining.contains(leader.node()))
        {
            entry.leaders = terms.placed().map(|leader| leader.uid().clone()).collect();
            entry.shares_host = terms.is_on_one_node();
        }
    }
    let is_late = |entries: &[PodPlan], &(dependent, leader): &(usize, usize)| {
        entries[leader].rank.stage > entries[dependent].rank.stage
    };
    while pairs.iter().any(|pair| is_late(entries, pair)) {
        for &(dependent, leader) in &pairs {
            entries[leader].rank.stage = entries[leader].rank.stage.min(entries[dependent].rank.stage);
        }
    }
}

/// A StatefulSet goes from its highest ordinal down, so a member goes no later than any below it.
/// Returns whether it has changed a stage.
fn keep_ordinals_in_order(entries: &mut [PodPlan]) -> bool {
    let members = entries.iter_mut().filter(|entry| entry.moves() && entry.rank.ordinal.0.is_some());
    let (mut earliest, mut has_changed) = (HashMap::new(), false);
    for entry in members.sorted_by_key(|entry| entry.rank.ordinal.0) {
        let (stage, position) = earliest.entry(entry.workload.uid.clone()).or_insert((LAST_STAGE, usize::MAX));
        (*stage, *position) = (entry.rank.stage.min(*stage), entry.rank.position.min(*position));
        has_changed |= entry.rank.stage != *stage;
        (entry.rank.stage, entry.rank.position) = (*stage, *position);
    }
    has_changed
}
