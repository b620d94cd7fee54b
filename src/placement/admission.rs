//! The check before each eviction: whether a replacement may join those that are still without a node.

use itertools::Itertools;

use super::contention::{Places, Rivals};
use super::cycle_state::CycleState;
use super::exclusions::Exclusions;
use super::incoming_pod::IncomingPod;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It and the others each have a place, wherever the scheduler puts them.
    Safe,
    /// That will be known once the others have their nodes.
    Contended,
    NoFit,
}

/// The first `under_way` pods are on their way. Returns an answer for each of the rest, taken in turn.
pub fn admit<'t, 'a>(state: &'t CycleState<'t, 'a>, pods: &'t [IncomingPod<'a>], under_way: usize) -> Vec<Admission> {
    let mut everyone = Rivals::default();
    pods.iter().for_each(|pod| everyone.add(pod));
    let exclusions = Exclusions::among(pods);
    let mut admitted: Vec<Contender<'t, 'a>> = Vec::new();
    let mut answers = Vec::new();
    for (position, pod) in pods.iter().enumerate() {
        let mut newcomer =
            Contender::new(state, pod, exclusions.against(position).into_iter().map(|other| &pods[other]), &everyone);
        let answer = if newcomer.places.is_empty() {
            Admission::NoFit
        } else {
            let is_safe = admitted.iter().fold(true, |_, other| newcomer.count_in(other.pod));
            let before = admitted.iter().map(|other| other.rivals.clone()).collect_vec();
            let spares_all = admitted.iter_mut().map(|other| other.outlasts(pod)).filter(|does| !does).count() == 0;
            if position < under_way || (is_safe && spares_all) {
                admitted.push(newcomer);
                Admission::Safe
            } else {
                admitted.iter_mut().zip(before).for_each(|(other, rivals)| other.rivals = rivals);
                Admission::Contended
            }
        };
        answers.push(answer);
    }
    answers.split_off(under_way)
}

struct Contender<'t, 'a> {
    pod: &'t IncomingPod<'a>,
    places: Places<'t, 'a>,
    /// `None` where it has a place even if every pod in question comes first.
    rivals: Option<Rivals>,
}

impl<'t, 'a> Contender<'t, 'a> {
    fn new(
        state: &'t CycleState<'t, 'a>,
        pod: &'t IncomingPod<'a>,
        excluding: impl Iterator<Item = &'t IncomingPod<'a>>,
        everyone: &Rivals,
    ) -> Self {
        let mut places = Places::of(state, pod);
        let worst = everyone.clone().closing(excluding.map(|other| places.nodes_closed_by(other)).sum());
        Self { pod, rivals: (!places.survive(&worst)).then(Rivals::default), places }
    }

    /// Takes a rival into account, and returns whether it still has a place for certain.
    fn count_in(&mut self, rival: &IncomingPod<'_>) -> bool {
        let Some(rivals) = &mut self.rivals else { return true };
        self.places.reckon_with(rival, true, rivals);
        rivals.is_empty() || self.places.survive(rivals)
    }

    /// The same, but a pod that cannot get in its way does no harm even where it is not certain of a place.
    fn outlasts(&mut self, pod: &IncomingPod<'_>) -> bool {
        let before = self.rivals.as_ref().map(Rivals::len);
        self.count_in(pod) || self.rivals.as_ref().map(Rivals::len) == before
    }
}
