//! Places the movers together.
//!
//! The real order of arrival is unknown, so a pod is called stranded only if several orders and ways
//! of packing all fail. The first attempt follows the scheduler's own preference for empty nodes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::Placement;
use super::cluster::HostId;
use super::filters::Filters;
use super::mover::Mover;
use super::trial::{Originals, Scene, Trial};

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

pub fn place<'c, 'a>(scene: &'c Scene<'c, 'a>, movers: &'c [Mover<'a>]) -> Vec<Placement> {
    let hardest_first = |&index: &usize| {
        let mover = &movers[index];
        let options = mover.shortlist.hosts.count_ones(..);
        (!mover.is_pinned(), Reverse(mover.priority()), options, Reverse(mover.load.requested.size()))
    };
    let mut order: Vec<_> = (0..movers.len()).sorted_by_cached_key(hardest_first).collect();
    let mut best = Attempt::new(scene, movers, &order, Packing::Loose);
    let mut crowded_out = best.crowded_out(movers);
    for (round, packing) in RETRIES.into_iter().enumerate() {
        if crowded_out.is_empty() {
            break;
        }
        if round > 0 {
            order.sort_by_key(|index| (!movers[*index].is_pinned(), !crowded_out.contains(index)));
        }
        let attempt = Attempt::new(scene, movers, &order, packing);
        crowded_out = attempt.crowded_out(movers);
        if attempt.losses(movers) < best.losses(movers) {
            best = attempt;
        }
    }
    best.conclude(movers)
}

struct Attempt<'c, 'a> {
    trial: Trial<'c, 'a>,
    answers: Vec<Option<Placement>>,
    stranded: Vec<usize>,
}

impl<'c, 'a> Attempt<'c, 'a> {
    fn new(scene: &'c Scene<'c, 'a>, movers: &'c [Mover<'a>], order: &[usize], packing: Packing) -> Self {
        let (mut trial, mut answers) = (Trial::new(scene), vec![None; movers.len()]);
        let mut waiting: Vec<usize> = Vec::new();
        let mut seat = |index: usize| {
            let Some((host, answer)) = choose(&trial, &movers[index], packing) else { return false };
            trial.seat(&movers[index], host);
            answers[index] = Some(answer);
            true
        };
        let mut arrivals = Vec::new();
        for &index in order {
            if seat(index) {
                arrivals.push(index);
            } else if movers[index].may_wait_for_others() {
                waiting.push(index);
            }
            // Like the scheduler, look at a waiting pod again once a pod that it counts has arrived.
            while let Some(arrival) = arrivals.pop() {
                waiting.retain(|&index| {
                    let is_seated = counts(scene, &movers[index], &movers[arrival]) && seat(index);
                    arrivals.extend(is_seated.then_some(index));
                    !is_seated
                });
            }
        }
        let stranded = order.iter().copied().filter(|&index| answers[index].is_none()).collect();
        Self { trial, answers, stranded }
    }

    /// The priorities of the stranded pods. Losing one is worse than losing any number of lower ones.
    fn losses(&self, movers: &[Mover]) -> Vec<i32> {
        self.stranded.iter().map(|&index| movers[index].priority()).sorted().rev().collect()
    }

    /// The stranded movers that other movers may have kept out, and the movers that those wait for.
    fn crowded_out(&self, movers: &[Mover<'a>]) -> BTreeSet<usize> {
        let scene = self.trial.scene;
        let alone = Trial::new(scene);
        let mut crowded_out = BTreeSet::new();
        for &index in &self.stranded {
            let mover = &movers[index];
            let awaited = (0..movers.len()).filter(|&other| other != index && counts(scene, mover, &movers[other]));
            let awaited: Vec<_> = awaited.collect();
            let filters = Filters::new(&alone, mover, Originals::Gone);
            let mut hosts = self.trial.filled().chain(mover.shortlist.hosts.ones().take(RETRY_SAMPLE));
            let has_hope = !awaited.is_empty() && !mover.shortlist.hosts.is_clear();
            if !self.trial.arrivals.is_empty() && (has_hope || hosts.any(|host| filters.check(host).is_ok())) {
                crowded_out.extend(awaited.into_iter().chain([index]));
            }
        }
        crowded_out
    }

    fn conclude(mut self, movers: &'c [Mover<'a>]) -> Vec<Placement> {
        let reasons = |&index: &usize| (index, Filters::new(&self.trial, &movers[index], Originals::Gone).explain());
        let stranded = self.stranded.iter().sorted_by_key(|&&index| Reverse(movers[index].priority()));
        for (index, reasons) in stranded.map(reasons).collect::<Vec<_>>() {
            // Seating each in turn keeps two pods from counting on the same victims.
            let host = Filters::new(&self.trial, &movers[index], Originals::Gone).host_by_preemption();
            host.inspect(|&host| self.trial.seat(&movers[index], host));
            self.answers[index] = Some(Placement::Nowhere { reasons, by_preemption: host.is_some() });
        }
        movers.iter().zip(self.answers.into_iter().flatten()).map(|(mover, answer)| qualify(mover, answer)).collect()
    }
}

/// Whether the other pod's arrival can open a node to the mover.
fn counts(scene: &Scene, mover: &Mover, other: &Mover) -> bool {
    let censuses = mover.spread.iter().map(|constraint| &constraint.census).chain(mover.affinity.sought());
    censuses.into_iter().any(|census| census.subject.includes(scene.cluster.snapshot, &other.pod))
}

fn choose<'a>(trial: &Trial<'_, 'a>, mover: &Mover<'a>, packing: Packing) -> Option<(HostId, Placement)> {
    let (scene, hosts) = (trial.scene, &trial.scene.cluster.hosts);
    let name = |host: HostId| hosts[host].node.name().clone();
    let filters = Filters::new(trial, mover, Originals::Gone);
    if let Some(host) = scene.cluster.id(&mover.pod.spec.node_name).filter(|_| mover.is_pinned()) {
        let elsewhere = Placement::Fits { node: name(host), beside_original: true };
        return Some((host, if scene.draining.contains(&host) { Placement::Returns } else { elsewhere }));
    }
    let room =
        |&host: &HostId| hosts[host].allocatable.share_left(&[&trial.load(host).requested, &mover.load.requested]);
    let covered = filters.destinations(true);
    let chosen = match packing {
        Packing::Loose => covered.take(4).min_by_key(|host| Reverse(room(host))),
        Packing::Tight => covered.take(32).min_by_key(room),
    };
    if let Some(host) = chosen {
        let beside = Filters::new(trial, mover, Originals::InPlace);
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
fn qualify(mover: &Mover, answer: Placement) -> Placement {
    let doubt = match (mover.other_scheduler(), &answer) {
        _ if mover.is_pinned() => None,
        (Some(name), _) => Some(format!("it is placed by the scheduler {name}, whose rules are unknown")),
        (None, Placement::Fits { .. }) => mover.doubt(),
        (None, _) => None,
    };
    doubt.map_or(answer, Placement::Unmodelled)
}
