//! Which nodes of a roll may be out together. The plan and the roll itself ask the same question.
//!
//! Each node is first judged alone, and that is what the user consents to. Nodes then share the window only
//! if that costs nothing more: no further pod without a node, no PDB used up, no further outage.

mod bound;
mod draft;
mod fill;
mod harm;
mod order;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::turns::{self, Limit};
use super::{Inputs, Plan, Planner};
use crate::placement::Holds;
use crate::snapshot::{Node, Pod, Str, WorkloadId};
use crate::stored::Record;
use draft::DraftWindow;
use harm::Foreseen;
use order::is_down;

pub use bound::Bound;

/// How a roll would go if its nodes came back together. The real window slides, so it is seldom slower.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub steps: Vec<Vec<Str>>,
    /// What keeps the widest step from being wider.
    pub bound: Bound,
    /// The requested share of the other nodes' CPU or memory during the widest step.
    pub utilisation: Option<f64>,
    /// `None` for `auto`.
    pub limit: Option<usize>,
    /// A Node can be deleted while it is out, and its zone still counts.
    targets: HashMap<Str, Target>,
    foreseen: Foreseen,
}

#[derive(Clone, Debug)]
struct Target {
    /// In the plan's order.
    position: usize,
    zone: Option<Str>,
    is_control_plane: bool,
    /// Under `auto`, the workloads of its pods that have few places.
    constrained: Vec<WorkloadId>,
}

/// Where a roll stands.
pub struct Window<'a> {
    pub to_come: &'a [Str],
    /// The roll's nodes that are not back yet.
    pub out: &'a [Str],
    /// Those of `out` whose pods are still moving.
    pub draining: &'a [Str],
    /// Those that the roll is done with, and that are meant to stay cordoned or down. They take nobody's turn.
    pub finished: &'a [Str],
    /// How many nodes this run has brought back.
    pub done: usize,
    /// How many pods each workload had on earlier nodes.
    pub sizes: &'a HashMap<WorkloadId, u32>,
    /// Pods that have been set going, and whose controllers have yet to create their replacements.
    pub unreplaced: &'a [Arc<Pod>],
}

pub struct Admission {
    /// The nodes that may start now.
    pub nodes: Vec<Str>,
    /// For them and the draining nodes together.
    pub plan: Plan,
    /// Why no more may.
    pub bound: Bound,
    /// Nothing is out and no node is as the plan showed it, so `nodes` is merely the next one.
    pub caveat: Option<Caveat>,
}

/// A blocker, or a harm that the plan did not show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caveat {
    pub text: String,
    /// Those that it is about. Only their pods can put it right by starting.
    pub workloads: BTreeSet<WorkloadId>,
}

/// The plan of a whole roll: each node's own findings, and its step. A percentage is of `total`.
pub fn plan(inputs: Inputs<'_>, to_do: &[Str], limit: &Limit, total: usize) -> Plan {
    let mut planner = Planner::new(inputs);
    let mut nodes = order::by_zone(inputs.snapshot.nodes.all_named(to_do).map(AsRef::as_ref));
    let alone = |node: &&Node| Plan { workloads: BTreeMap::new(), ..planner.judge(&[node.name().clone()]) };
    let mut plan = planner.join(nodes.par_iter().map(alone).collect());
    let constrained = if *limit == Limit::Auto { order::constrained(&plan) } else { HashMap::new() };
    if *limit == Limit::Auto {
        nodes = order::for_auto(nodes, &plan, &constrained);
    }
    let mut schedule = Schedule {
        steps: Vec::new(),
        bound: Bound::Targets,
        utilisation: None,
        limit: limit.of(total),
        targets: HashMap::new(),
        foreseen: Foreseen::in_plan(&plan),
    };
    schedule.count(nodes.iter().copied());
    for (name, workloads) in constrained {
        schedule.targets.get_mut(name).into_iter().for_each(|target| target.constrained = workloads.clone());
    }
    planner.holds = Holds::Skipped;
    schedule.rehearse(&planner, nodes.iter().map(|node| node.name()).collect());
    // What a node that is out causes will pass, so the roll waits for that rather than go on beside it.
    if nodes.iter().any(|node| Record::holds(node)) {
        schedule.foreseen.keep_only_lasting();
    }
    let places = (1..).zip(&schedule.steps).flat_map(|(step, names)| names.iter().map(move |name| (name, step)));
    let steps: HashMap<_, u32> = places.collect();
    plan.nodes.iter_mut().for_each(|entry| entry.step = steps.get(entry.node.name()).copied());
    plan.nodes.sort_by_key(|entry| entry.step);
    Plan { schedule: Some(schedule), ..plan }
}

impl Schedule {
    /// Adds targets. Even one that an earlier run has finished counts against the limit, if it has gone down since.
    pub fn count<'n>(&mut self, nodes: impl Iterator<Item = &'n Node>) {
        let target = |node: &Node| Target {
            position: usize::MAX,
            zone: node.zone().map(Str::from),
            is_control_plane: node.is_control_plane(),
            constrained: Vec::new(),
        };
        self.targets.extend(nodes.map(|node| (node.name().clone(), target(node))));
    }

    pub fn width(&self) -> usize {
        self.steps.iter().map(Vec::len).max().unwrap_or(0)
    }

    pub fn zone_of(&self, node: &str) -> Option<&Str> {
        self.targets.get(node)?.zone.as_ref()
    }

    fn constrained_on(&self, node: &str) -> &[WorkloadId] {
        self.targets.get(node).map_or(&[], |target| &target.constrained)
    }

    /// The nodes that may start now.
    pub fn admit(&self, inputs: Inputs<'_>, window: &Window<'_>) -> Admission {
        let all = &inputs.snapshot.nodes;
        let position = |name: &Str| self.targets.get(name).map_or(usize::MAX, |target| target.position);
        let present = all.all_named(window.to_come);
        // While a pod with few places waits for its sibling, it holds up every pod that could take one of them.
        let moving: HashSet<_> = window.draining.iter().flat_map(|name| self.constrained_on(name)).collect();
        let would_wait = |name: &Str| self.constrained_on(name).iter().any(|id| moving.contains(id));
        let order =
            |node: &&Arc<Node>| (!Record::holds(node), !is_down(node), would_wait(node.name()), position(node.name()));
        let candidates = present.sorted_by_cached_key(order).map(|node| node.name()).collect_vec();
        let is_unavailable =
            |node: &Node| Record::holds(node) || (!node.is_ready() && self.targets.contains_key(node.name()));
        let is_counted = |name| window.out.contains(name) || window.finished.contains(name);
        let others = all.iter().filter(|node| is_unavailable(node) && !is_counted(node.name()));
        let others = others.map(|node| node.name().clone()).collect_vec();

        let (most, bound) = self.most(inputs, &candidates, window.out.len(), window.done, others);
        let nothing = |bound| Admission { nodes: Vec::new(), plan: Plan::default(), bound, caveat: None };
        let Some(&next) = candidates.first() else { return nothing(Bound::Targets) };
        if most == 0 {
            return nothing(bound);
        }
        let planner = Planner::new(inputs).knowing(window.sizes);
        let start = || DraftWindow::live(self, &planner, window.out, window.draining, window.unreplaced);
        let mut draft = start();
        let is_first_in_line = window.out.is_empty() && all.named(next).is_some_and(|node| is_down(node));
        let mut caveat = None;
        if is_first_in_line {
            caveat = draft.force(next);
        }
        let mut refused = None;
        if caveat.is_none() {
            refused = fill::fill(
                &mut draft,
                &candidates[usize::from(is_first_in_line)..],
                most,
                self.width().saturating_sub(window.out.len()),
            );
        }
        // The next node is passed over only for what may pass. At a lasting blocker the roll ends, and does so early.
        if window.out.is_empty() && !draft.chosen().contains(next) {
            let mut alone = start();
            let objection = alone.force(next);
            if draft.chosen().is_empty() || alone.has_lasting_blocker() {
                (draft, caveat) = (alone, objection);
            }
        }
        let bound = if draft.chosen().len() == candidates.len() { Bound::Targets } else { refused.unwrap_or(bound) };
        match draft.into_parts() {
            (nodes, _) if nodes.is_empty() => nothing(bound),
            (nodes, plan) => Admission { nodes, plan: planner.conclude(plan), bound, caveat },
        }
    }

    /// How many of the candidates the limit lets start. Those that are down come first among them, and
    /// are among the `others` that are unavailable.
    fn most(
        &self,
        inputs: Inputs<'_>,
        candidates: &[&Str],
        out: usize,
        done: usize,
        others: Vec<Str>,
    ) -> (usize, Bound) {
        let limit = match self.limit {
            None if done == 0 => return (usize::from(out == 0), Bound::FirstNode),
            None => return (candidates.len(), Bound::Targets),
            Some(limit) => limit,
        };
        let down = candidates.iter().take_while(|name| others.contains(name)).collect_vec();
        let foreign = others.into_iter().filter(|name| !down.contains(&&name)).collect_vec();
        let holds_record = |name: &&&&Str| inputs.snapshot.nodes.named(name).is_some_and(|node| Record::holds(node));
        // One that is drained already takes nobody's turn.
        let drained = down.iter().take_while(holds_record).count();
        let free = limit.saturating_sub(out);
        let most = free.saturating_sub(foreign.len()).max(drained.min(free));
        // While one that is down has to wait, it still counts, so no other may take its place.
        (most, if most < free { Bound::Crowded(foreign) } else { Bound::Limit(limit) })
    }

    /// Works out the steps, each with all the other nodes in service.
    fn rehearse(&mut self, planner: &Planner<'_>, mut to_come: Vec<&Str>) {
        let inputs = planner.inputs;
        let foreign = turns::out_of_service(&inputs.snapshot.nodes, |name| self.targets.contains_key(name));
        let (mut steps, mut widest) = (Vec::<Vec<Str>>::new(), (0, Bound::Targets));
        let mut expected = to_come.len();
        while let Some((&first, rest)) = to_come.split_first() {
            let (most, bound) = self.most(inputs, &to_come, 0, steps.len(), foreign.clone());
            let (step, refused) = if most > 1 && !rest.is_empty() {
                let mut draft = DraftWindow::rehearsed(self, planner);
                draft.force(first);
                let refused = fill::fill(&mut draft, rest, most, expected);
                expected = draft.chosen().len();
                (draft.into_parts().0, refused)
            } else {
                (vec![first.clone()], None)
            };
            // Of equally wide steps, the first says why, unless it is only the one that proves the command.
            let is_better_reason = step.len() == widest.0 && widest.1 == Bound::FirstNode && step.len() < to_come.len();
            if step.len() > widest.0 || is_better_reason {
                widest =
                    (step.len(), if step.len() == to_come.len() { Bound::Targets } else { refused.unwrap_or(bound) });
            }
            let taken: HashSet<_> = step.iter().collect();
            if step.len() == 1 {
                to_come.remove(0);
            } else {
                to_come.retain(|name| !taken.contains(name));
                // From here on nodes come back empty. One that needs that goes when it can, and the others fill the gaps.
                to_come.sort_by_key(|name| self.constrained_on(name).is_empty());
            }
            steps.push(step);
        }
        for (position, name) in steps.iter().flatten().enumerate() {
            self.targets.get_mut(name).into_iter().for_each(|target| target.position = position);
        }
        let widest_step = steps.iter().find(|step| step.len() == widest.0);
        self.utilisation =
            widest_step.and_then(|step| planner.scheduler.utilisation_without(&step.iter().map(Str::as_str).collect()));
        (self.steps, self.bound) = (steps, widest.1);
    }
}
