//! Places the incoming pods together.
//!
//! A drain chooses the order and the scheduler chooses the node. So every attempt puts each pod on the
//! emptiest node, as the scheduler prefers, and a pod is stranded only if several orders all fail.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::cluster::NodeIndex;
use super::contention::{Places, Rivals};
use super::cycle_state::{CycleState, Originals, Scene};
use super::exclusions::Exclusions;
use super::filters::Filters;
use super::filters::survey::QUICK_LOOK;
use super::incoming_pod::IncomingPod;
use super::{Forecast, Holds, Placement, Turn};

/// The fewest uncovered nodes to ask for at once.
const FIRST_BATCH: usize = 8;
/// How many nodes to look at when asking whether another attempt could help.
const RETRY_SAMPLE: usize = 100;
const RETRIES: usize = 4;
/// Where more pods than this are stranded in one order after another, the order is not the cause.
const FEW_STRANDED: usize = 8;
/// How many of a large cluster's nodes to choose among.
const CHOICES: usize = 4;
/// The most pods that may overtake one that is not sure of a place.
const LONGEST_LEAD: usize = 256;

/// The scene with the Pending pods in it, which are scheduled before any replacement.
pub fn with_pending<'c, 'a>(scene: &'c Scene<'c, 'a>, pending: &'c [IncomingPod<'a>]) -> CycleState<'c, 'a> {
    let mut state = CycleState::new(scene);
    for pod in pending.iter().filter(|pending| !scene.is_gone(&pending.pod)) {
        if let Some((node, _)) = choose(&state, pod) {
            state.assume(pod, node);
        }
    }
    state
}

pub fn place<'c, 'a>(
    scene: &'c Scene<'c, 'a>,
    pending: &'c [IncomingPod<'a>],
    pods: &'c [IncomingPod<'a>],
    holds: Holds,
) -> Vec<Forecast> {
    let start = with_pending(scene, pending);
    let fewest_places_first = |&index: &usize| {
        let pod = &pods[index];
        let places = Places::of(&start, pod).count(2 * pods.len() as i64);
        (!pod.is_pinned(), places, Reverse(pod.priority()), Reverse(pod.load.requested.size()))
    };
    let mut order: Vec<_> = (0..pods.len()).sorted_by_cached_key(fewest_places_first).collect();
    let first = Attempt::new(with_pending(scene, pending), pods, &order, holds);
    let (mut crowded_out, mut fewest_losses, mut better_order) =
        (first.crowded_out(&start, pods), first.losses(pods), None);
    for _ in 0..RETRIES {
        if crowded_out.is_empty() {
            break;
        }
        order.sort_by_key(|index| (!pods[*index].is_pinned(), !crowded_out.contains(index)));
        let attempt = Attempt::new(with_pending(scene, pending), pods, &order, Holds::Skipped);
        crowded_out = attempt.crowded_out(&start, pods);
        if attempt.losses(pods) < fewest_losses {
            (fewest_losses, better_order) = (attempt.losses(pods), Some(order.clone()));
        } else if fewest_losses.len() > FEW_STRANDED {
            break;
        }
    }
    better_order.map_or(first, |order| Attempt::new(with_pending(scene, pending), pods, &order, holds)).conclude(pods)
}

struct Attempt<'c, 'a> {
    state: CycleState<'c, 'a>,
    answers: Vec<Option<Forecast>>,
    stranded: Vec<usize>,
}

impl<'c, 'a> Attempt<'c, 'a> {
    fn new(mut state: CycleState<'c, 'a>, pods: &'c [IncomingPod<'a>], order: &[usize], holds: Holds) -> Self {
        let (scene, mut answers) = (state.scene, vec![None; pods.len()]);
        let mut after = vec![Rivals::default(); order.len()];
        for position in (1..order.len()).rev() {
            after[position - 1] = after[position].clone();
            after[position - 1].add(&pods[order[position]]);
        }
        let (exclusions, mut positions) = (Exclusions::among(pods), vec![0; pods.len()]);
        order.iter().enumerate().for_each(|(position, &index)| positions[index] = position);
        let mut assume = |index: usize, position: usize| {
            let Some((node, placement)) = choose(&state, &pods[index]) else { return false };
            let turn = matches!(placement, Placement::Fits { .. }).then(|| {
                let later = order[position + 1..].iter().map(|&other| &pods[other]);
                // Siblings can swap places, so one that keeps another off a node takes nothing from it.
                let excluding = || {
                    let others =
                        exclusions.against(index).into_iter().filter(|&other| pods[other].owner != pods[index].owner);
                    others
                        .filter_map(|other| Some((positions[other].checked_sub(position + 1)?, &pods[other])))
                        .collect()
                };
                let lead = (holds == Holds::Wanted)
                    .then(|| lead(&state, &pods[index], later, excluding, &after[position]))
                    .flatten();
                Turn { position, holds_from: lead.map(|lead| position + 1 + lead) }
            });
            state.assume(&pods[index], node);
            answers[index] = Some(Forecast { placement, turn });
            true
        };
        let (mut waiting, mut arrivals) = (Vec::new(), Vec::new());
        for (position, &index) in order.iter().enumerate() {
            if assume(index, position) {
                arrivals.push(index);
            } else if pods[index].may_wait_for_others() {
                waiting.push(index);
            }
            // Like the scheduler, look at a waiting pod again once a pod that it counts has arrived.
            while let Some(arrival) = arrivals.pop() {
                waiting.retain(|&index| {
                    let is_placed = counts(scene, &pods[index], &pods[arrival]) && assume(index, position);
                    arrivals.extend(is_placed.then_some(index));
                    !is_placed
                });
            }
        }
        let stranded = order.iter().copied().filter(|&index| answers[index].is_none()).collect();
        Self { state, answers, stranded }
    }

    /// The priorities of the stranded pods. Losing one is worse than losing any number of lower ones.
    fn losses(&self, pods: &[IncomingPod]) -> Vec<i32> {
        self.stranded.iter().map(|&index| pods[index].priority()).sorted().rev().collect()
    }

    /// The stranded pods that other incoming pods may have kept out, and the pods that those wait for.
    fn crowded_out(&self, start: &CycleState<'_, 'a>, pods: &[IncomingPod<'a>]) -> BTreeSet<usize> {
        let mut crowded_out = BTreeSet::new();
        for &index in self.stranded.iter().filter(|_| self.state.arrivals.len() > start.arrivals.len()) {
            let pod = &pods[index];
            let others = (0..pods.len()).filter(|&other| other != index).take_while(|_| pod.may_wait_for_others());
            let awaited = others.filter(|&other| counts(start.scene, pod, &pods[other])).collect_vec();
            let filters = Filters::new(start, pod, Originals::Gone);
            let mut nodes = self.state.filled().chain(pod.shortlist.nodes.ones().take(RETRY_SAMPLE));
            let has_hope = !awaited.is_empty() && !pod.shortlist.nodes.is_clear();
            if has_hope || nodes.any(|node| filters.check(node).is_ok()) {
                crowded_out.extend(awaited.into_iter().chain([index]));
            }
        }
        crowded_out
    }

    fn conclude(mut self, pods: &'c [IncomingPod<'a>]) -> Vec<Forecast> {
        let mut told = HashMap::new();
        let reasons = |&index: &usize| {
            let pod = &pods[index];
            let explain = || Filters::new(&self.state, pod, Originals::Gone).explain();
            // Capacity is checked before all that differs between such pods. Their priority decides which nominees count.
            let is_shared = self.state.exhausted.borrow().contains(&pod.demand());
            (
                index,
                if is_shared {
                    told.entry((pod.demand(), pod.priority())).or_insert_with(explain).clone()
                } else {
                    explain()
                },
            )
        };
        let stranded = self.stranded.iter().sorted_by_key(|&&index| Reverse(pods[index].priority()));
        for (index, reasons) in stranded.map(reasons).collect::<Vec<_>>() {
            let (node, placement) = last_resort(&self.state, &pods[index], reasons);
            // Taking each in turn keeps two pods from counting on the same victims.
            node.inspect(|&node| self.state.assume(&pods[index], node));
            self.answers[index] = Some(Forecast { placement, turn: None });
        }
        let answers = pods.iter().zip(self.answers.into_iter().flatten());
        answers.map(|(pod, answer)| Forecast { placement: qualify(pod, answer.placement), ..answer }).collect()
    }
}

/// How many of the later pods may be scheduled before this one, unless all of them may.
/// `excluding` gives those that may close a node to it, by their place among the later ones.
fn lead<'t, 'a>(
    state: &'t CycleState<'t, 'a>,
    pod: &'t IncomingPod<'a>,
    later: impl Iterator<Item = &'t IncomingPod<'a>>,
    excluding: impl FnOnce() -> HashMap<usize, &'t IncomingPod<'a>>,
    all_later: &Rivals,
) -> Option<usize> {
    let (mut places, excluding) = (Places::of(state, pod), LazyCell::new(excluding));
    let closed =
        if places.is_exact() { excluding.values().map(|other| places.nodes_closed_by(other)).sum() } else { 0 };
    if pod.is_pinned() || places.survive(&all_later.clone().closing(closed)) {
        return None;
    }
    // `prefixes[n]` are the rivals among the first n + 1. More rivals never help, so the first that is too many is
    // found by doubling and then halving.
    let (mut later, mut prefixes) = (later.enumerate(), Vec::<Rivals>::new());
    loop {
        let known = prefixes.len();
        for (lead, other) in later.by_ref().take(known.max(1)) {
            let mut rivals = prefixes.last().cloned().unwrap_or_default();
            places.reckon_with(other, excluding.contains_key(&lead), &mut rivals);
            prefixes.push(rivals);
        }
        let mut is_safe = |rivals: &Rivals| rivals.is_empty() || places.survive(rivals);
        if !is_safe(prefixes[known..].last()?) {
            return Some(known + prefixes[known..].partition_point(is_safe));
        } else if prefixes.len() >= LONGEST_LEAD {
            return later.next().map(|(lead, _)| lead);
        }
    }
}

/// The scheduler preempts at once, so an autoscaler is asked only where that cannot help.
fn last_resort<'a>(
    state: &CycleState<'_, 'a>,
    pod: &IncomingPod<'a>,
    reasons: String,
) -> (Option<NodeIndex>, Placement) {
    let filters = Filters::new(state, pod, Originals::Gone);
    if let Some((id, victims)) = filters.preemption() {
        let node = state.scene.cluster.nodes[id].node.name().clone();
        let victims = victims.into_iter().filter(|pod| !pod.is_placeholder()).map(|pod| pod.key()).sorted().collect();
        return (Some(id), Placement::Preempts { node, reasons, victims });
    }
    let beside_original = || Filters::new(state, pod, Originals::InPlace).fits_a_new_node();
    match filters.fits_a_new_node() {
        true => (None, Placement::NewNode { reasons, beside_original: beside_original() }),
        false => (None, Placement::Nowhere { reasons }),
    }
}

/// Whether the other pod's arrival can open a node to this one.
fn counts(scene: &Scene, pod: &IncomingPod, other: &IncomingPod) -> bool {
    let censuses = pod.spread.iter().map(|constraint| &constraint.census).chain(pod.affinity.affinity_counts());
    censuses.into_iter().any(|census| census.subject.includes(scene.cluster.snapshot, &other.pod))
}

fn choose<'a>(state: &CycleState<'_, 'a>, pod: &IncomingPod<'a>) -> Option<(NodeIndex, Placement)> {
    let (scene, nodes) = (state.scene, &state.scene.cluster.nodes);
    let name = |node: NodeIndex| nodes[node].node.name().clone();
    if let Some(node) = scene.cluster.id(&pod.pod.spec.node_name).filter(|_| pod.is_pinned()) {
        let elsewhere = Placement::Fits { node: name(node), beside_original: true };
        return Some((node, if scene.draining.contains(node) { Placement::Returns } else { elsewhere }));
    }
    if state.exhausted.borrow().contains(&pod.demand()) {
        return None;
    }
    let filters = Filters::new(state, pod, Originals::Gone);
    let free =
        |&node: &NodeIndex| nodes[node].allocatable.share_left(&[&state.load(node).requested, &pod.load.requested]);
    let covered = nodes.partition_point(|info| info.is_covered);
    let choices = filters.destinations(true).take(if covered > QUICK_LOOK { CHOICES } else { covered });
    if let Some(node) = choices.min_by_key(|node| Reverse(free(node))) {
        let beside = Filters::new(state, pod, Originals::InPlace);
        let beside_original =
            beside.check(node).is_ok() || beside.destinations(true).next().is_some() || beside.fits_a_new_node();
        return Some((node, Placement::Fits { node: name(node), beside_original }));
    }
    // Each batch doubles what has been read, so that even a full cluster takes few rounds.
    let read = covered.saturating_sub(scene.draining.count_ones(..));
    let promising: Vec<_> = filters.destinations(false).take(read.max(FIRST_BATCH)).collect();
    if let Some(&node) = promising.first() {
        return Some((node, Placement::NeedsPodsOf(promising.into_iter().map(name).collect())));
    }
    if filters.lacks_capacity_everywhere() {
        state.exhausted.borrow_mut().insert(pod.demand());
    }
    let mut draining = scene.draining.ones().take_while(|_| pod.rules.tolerates_cordon());
    draining.find(|&node| filters.check(node).is_ok()).map(|node| (node, Placement::Returns))
}

/// Withdraws an answer that something unmodelled could overturn.
fn qualify(pod: &IncomingPod, answer: Placement) -> Placement {
    let doubt = match (pod.other_scheduler(), &answer) {
        _ if pod.is_pinned() => None,
        (Some(name), _) => Some(format!("it is placed by the scheduler {name}, whose rules are unknown")),
        (None, Placement::Fits { .. }) => pod.doubt(),
        (None, _) => None,
    };
    doubt.map_or(answer, Placement::Unmodelled)
}
