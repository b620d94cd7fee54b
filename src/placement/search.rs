//! Places the incoming pods together.
//!
//! The real order of arrival is unknown, so a pod is called stranded only if several orders and ways
//! of packing all fail. The first attempt follows the scheduler's own preference for empty nodes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::Placement;
use super::cluster::NodeIndex;
use super::cycle_state::{CycleState, Originals, Scene};
use super::filters::Filters;
use super::incoming_pod::IncomingPod;

/// The fewest uncovered nodes to ask for at once.
const FIRST_BATCH: usize = 8;
/// How many hosts to look at when asking whether another attempt could help.
const RETRY_SAMPLE: usize = 100;
const RETRIES: [Packing; 6] =
    [Packing::Tight, Packing::Loose, Packing::Tight, Packing::Loose, Packing::Tight, Packing::Loose];

#[derive(Clone, Copy)]
enum Packing {
    Loose,
    Tight,
}

pub fn place<'c, 'a>(scene: &'c Scene<'c, 'a>, incoming_pods: &'c [IncomingPod<'a>]) -> Vec<Placement> {
    let hardest_first = |&index: &usize| {
        let incoming = &incoming_pods[index];
        let options = incoming.shortlist.hosts.count_ones(..);
        (!incoming.is_pinned(), Reverse(incoming.priority()), options, Reverse(incoming.load.requested.size()))
    };
    let mut order: Vec<_> = (0..incoming_pods.len()).sorted_by_cached_key(hardest_first).collect();
    let mut best = Attempt::new(scene, incoming_pods, &order, Packing::Loose);
    let mut crowded_out = best.crowded_out(incoming_pods);
    for (round, packing) in RETRIES.into_iter().enumerate() {
        if crowded_out.is_empty() {
            break;
        }
        if round > 0 {
            order.sort_by_key(|index| (!incoming_pods[*index].is_pinned(), !crowded_out.contains(index)));
        }
        let attempt = Attempt::new(scene, incoming_pods, &order, packing);
        crowded_out = attempt.crowded_out(incoming_pods);
        if attempt.losses(incoming_pods) < best.losses(incoming_pods) {
            best = attempt;
        }
    }
    best.conclude(incoming_pods)
}

struct Attempt<'c, 'a> {
    state: CycleState<'c, 'a>,
    answers: Vec<Option<Placement>>,
    stranded: Vec<usize>,
}

impl<'c, 'a> Attempt<'c, 'a> {
    fn new(scene: &'c Scene<'c, 'a>, incoming_pods: &'c [IncomingPod<'a>], order: &[usize], packing: Packing) -> Self {
        let (mut state, mut answers) = (CycleState::new(scene), vec![None; incoming_pods.len()]);
        let mut waiting: Vec<usize> = Vec::new();
        let mut seat = |index: usize| {
            let Some((host, answer)) = choose(&state, &incoming_pods[index], packing) else { return false };
            state.seat(&incoming_pods[index], host);
            answers[index] = Some(answer);
            true
        };
        let mut arrivals = Vec::new();
        for &index in order {
            if seat(index) {
                arrivals.push(index);
            } else if incoming_pods[index].may_wait_for_others() {
                waiting.push(index);
            }
            // Like the scheduler, look at a waiting pod again once a pod that it counts has arrived.
            while let Some(arrival) = arrivals.pop() {
                waiting.retain(|&index| {
                    let is_seated = counts(scene, &incoming_pods[index], &incoming_pods[arrival]) && seat(index);
                    arrivals.extend(is_seated.then_some(index));
                    !is_seated
                });
            }
        }
        let stranded = order.iter().copied().filter(|&index| answers[index].is_none()).collect();
        Self { state, answers, stranded }
    }

    /// The priorities of the stranded pods. Losing one is worse than losing any number of lower ones.
    fn losses(&self, incoming_pods: &[IncomingPod]) -> Vec<i32> {
        self.stranded.iter().map(|&index| incoming_pods[index].priority()).sorted().rev().collect()
    }

    /// The stranded incoming pods that other incoming pods may have kept out, and the incoming pods that those wait for.
    fn crowded_out(&self, incoming_pods: &[IncomingPod<'a>]) -> BTreeSet<usize> {
        let scene = self.state.scene;
        let alone = CycleState::new(scene);
        let mut crowded_out = BTreeSet::new();
        for &index in &self.stranded {
            let incoming = &incoming_pods[index];
            let awaited = (0..incoming_pods.len())
                .filter(|&other| other != index && counts(scene, incoming, &incoming_pods[other]));
            let awaited: Vec<_> = awaited.collect();
            let filters = Filters::new(&alone, incoming, Originals::Gone);
            let mut hosts = self.state.filled().chain(incoming.shortlist.hosts.ones().take(RETRY_SAMPLE));
            let has_hope = !awaited.is_empty() && !incoming.shortlist.hosts.is_clear();
            if !self.state.arrivals.is_empty() && (has_hope || hosts.any(|host| filters.check(host).is_ok())) {
                crowded_out.extend(awaited.into_iter().chain([index]));
            }
        }
        crowded_out
    }

    fn conclude(mut self, incoming_pods: &'c [IncomingPod<'a>]) -> Vec<Placement> {
        let reasons =
            |&index: &usize| (index, Filters::new(&self.state, &incoming_pods[index], Originals::Gone).explain());
        let stranded = self.stranded.iter().sorted_by_key(|&&index| Reverse(incoming_pods[index].priority()));
        for (index, reasons) in stranded.map(reasons).collect::<Vec<_>>() {
            // Seating each in turn keeps two pods from counting on the same victims.
            let host = Filters::new(&self.state, &incoming_pods[index], Originals::Gone).host_by_preemption();
            host.inspect(|&host| self.state.seat(&incoming_pods[index], host));
            self.answers[index] = Some(Placement::Nowhere { reasons, by_preemption: host.is_some() });
        }
        incoming_pods
            .iter()
            .zip(self.answers.into_iter().flatten())
            .map(|(incoming, answer)| qualify(incoming, answer))
            .collect()
    }
}

/// Whether the other pod's arrival can open a node to the incoming pod.
fn counts(scene: &Scene, incoming: &IncomingPod, other: &IncomingPod) -> bool {
    let censuses =
        incoming.spread.iter().map(|constraint| &constraint.census).chain(incoming.affinity.affinity_counts());
    censuses.into_iter().any(|census| census.subject.includes(scene.cluster.snapshot, &other.pod))
}

fn choose<'a>(
    state: &CycleState<'_, 'a>,
    incoming: &IncomingPod<'a>,
    packing: Packing,
) -> Option<(NodeIndex, Placement)> {
    let (scene, hosts) = (state.scene, &state.scene.cluster.hosts);
    let name = |host: NodeIndex| hosts[host].node.name().clone();
    let filters = Filters::new(state, incoming, Originals::Gone);
    if let Some(host) = scene.cluster.id(&incoming.pod.spec.node_name).filter(|_| incoming.is_pinned()) {
        let elsewhere = Placement::Fits { node: name(host), beside_original: true };
        return Some((host, if scene.draining.contains(&host) { Placement::Returns } else { elsewhere }));
    }
    let free = |&host: &NodeIndex| {
        hosts[host].allocatable.share_left(&[&state.load(host).requested, &incoming.load.requested])
    };
    let covered = filters.destinations(true);
    let chosen = match packing {
        Packing::Loose => covered.take(4).min_by_key(|host| Reverse(free(host))),
        Packing::Tight => covered.take(32).min_by_key(free),
    };
    if let Some(host) = chosen {
        let beside = Filters::new(state, incoming, Originals::InPlace);
        let beside_original = beside.check(host).is_ok() || beside.destinations(true).next().is_some();
        return Some((host, Placement::Fits { node: name(host), beside_original }));
    }
    // Each batch doubles what has been read, so that even a full cluster takes few rounds.
    let read = hosts.partition_point(|host| host.is_covered).saturating_sub(scene.draining.len());
    let promising: Vec<_> = filters.destinations(false).take(read.max(FIRST_BATCH)).collect();
    match promising.first() {
        Some(&host) => Some((host, Placement::NeedsPodsOf(promising.into_iter().map(name).collect()))),
        None => {
            scene.draining.iter().find(|&&host| filters.check(host).is_ok()).map(|&host| (host, Placement::Returns))
        }
    }
}

/// Withdraws an answer that something unmodelled could overturn.
fn qualify(incoming: &IncomingPod, answer: Placement) -> Placement {
    let doubt = match (incoming.other_scheduler(), &answer) {
        _ if incoming.is_pinned() => None,
        (Some(name), _) => Some(format!("it is placed by the scheduler {name}, whose rules are unknown")),
        (None, Placement::Fits { .. }) => incoming.doubt(),
        (None, _) => None,
    };
    doubt.map_or(answer, Placement::Unmodelled)
}
