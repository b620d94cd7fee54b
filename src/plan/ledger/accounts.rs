//! The accounts of workloads and PDBs.

use std::sync::Arc;

use super::{Harm, Phase};
use crate::plan::disruptions::Disruptions;
use crate::plan::{Baseline, Headcount, Inputs, PodPlan, Rank};
use crate::snapshot::{Kind, Pdb, WorkloadId};

/// What both kinds of account hold. Settling moves `coming` into `available`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Balance {
    pub available: u32,
    /// Pods that will be available with nobody's help: warming ones, and the successors of those that
    /// a drain took down, unless they are seen to fail.
    pub coming: u32,
}

impl Balance {
    pub fn shift(&mut self, available: i32, coming: i32) {
        self.available = self.available.saturating_add_signed(available);
        self.coming = self.coming.saturating_add_signed(coming);
    }

    pub fn settle(&mut self) {
        self.available += std::mem::take(&mut self.coming);
    }
}

/// The pods of an account that are still to move.
#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    pub first_stage: Option<i32>,
    /// Of those that have been asked about in this round, and are still serving.
    first_rank: Option<Rank>,
    first_step: Option<u32>,
}

impl Line {
    pub fn expect(&mut self, pod: &PodPlan) {
        self.first_stage = self.first_stage.into_iter().chain([pod.rank.stage]).min();
    }

    pub fn join(&mut self, pod: &PodPlan, phase: Phase) {
        self.first_step = self.first_step.into_iter().chain(pod.step).min();
        if phase == Phase::InPlace {
            self.first_rank = self.first_rank.into_iter().chain([pod.rank.among_siblings()]).min();
        }
    }

    pub fn is_ahead_of(&self, pod: &PodPlan) -> bool {
        self.first_rank.is_some_and(|first| first < pod.rank.among_siblings())
            || self.first_step.zip(pod.step).is_some_and(|(first, own)| first < own)
    }
}

/// Invariant: `coming <= owed + warming`, and `owed` is how far `available` is below what it had, with
/// one more for each surge and one fewer for each pod that is lost.
#[derive(Clone)]
pub struct WorkloadAccount<'a> {
    pub id: &'a WorkloadId,
    pub balance: Balance,
    pub wanted: u32,
    /// The successors that it is due, failing ones included.
    pub owed: u32,
    /// Pods that are down by consent and have no successor to wait for.
    pub lost: u32,
    /// Unready pods that may yet come up. No decision counts on them.
    pub starting: u32,
    /// How many pods may be down at once where no PDB says.
    pub pace: u32,
    pub max_surge: u32,
    pub surging: u32,
    pub stopping: u32,
    /// Those that are down and can still be put back.
    pub out_of_services: u32,
    /// Its ReplicaSets are about to delete a serving pod, and which one is not known.
    pub is_shrinking: bool,
    /// Pods that were down before do not count against its pace.
    is_excused: bool,
    pub foreseen: Option<Harm>,
    pub line: Line,
}

/// What a workload's pods on the draining nodes add to its count.
#[derive(Default)]
pub struct Underway {
    pub surged: u32,
    /// Those that will have no successor, and are still up.
    pub to_be_lost: u32,
}

impl<'a> WorkloadAccount<'a> {
    pub fn new(inputs: Inputs<'_>, id: &'a WorkloadId, baseline: &Baseline, count: Headcount, own: &Underway) -> Self {
        let snapshot = inputs.snapshot;
        let wanted = snapshot.wanted(id).unwrap_or(baseline.size.max(count.total()));
        let lost = baseline.stranded.saturating_sub(own.to_be_lost);
        let level = baseline.had.saturating_sub(lost).min(wanted) + own.surged;
        let owed = level.saturating_sub(count.available);
        let not_failing = (wanted + own.surged).saturating_sub(count.available + count.failing);
        let deployment = snapshot.controller(id).filter(|_| id.is(Kind::Deployment));
        let scale = snapshot.revisions_of(id).map(|set| set.replicas()).reduce(u32::saturating_add);
        Self {
            id,
            balance: Balance {
                available: count.available,
                coming: owed.min(not_failing.max(own.surged)).max(count.warming),
            },
            wanted,
            owed,
            lost: lost + baseline.pending_anyway,
            starting: if lost > 0 || baseline.is_excused { 0 } else { count.starting },
            pace: deployment.map_or(1, |deployment| deployment.max_unavailable().max(1)),
            max_surge: deployment.map_or(0, |deployment| deployment.max_surge()),
            surging: 0,
            stopping: 0,
            out_of_services: 0,
            is_shrinking: scale.is_some_and(|scale| count.available > scale.saturating_add(own.surged)),
            is_excused: baseline.is_excused,
            foreseen: baseline.foreseen,
            line: Line::default(),
        }
    }

    pub fn shift(&mut self, available: i32, coming: i32, lost: i32) {
        self.balance.shift(available, coming);
        self.owed = self.owed.saturating_add_signed(coming);
        self.lost = self.lost.saturating_add_signed(lost);
    }

    pub fn settle(&mut self) {
        (self.owed, self.is_shrinking) = (self.owed.saturating_sub(self.balance.coming), false);
        self.balance.settle();
    }

    pub fn excuse(&mut self) {
        (self.is_excused, self.owed, self.starting) = (true, self.balance.coming, 0);
    }

    pub fn foresee(&mut self, harm: Harm) {
        (self.foreseen, self.starting) = (self.foreseen.max(Some(harm)), 0);
    }

    /// The pods that count against its pace.
    pub fn down(&self) -> u32 {
        match self.is_excused {
            true => self.owed.saturating_sub(self.surging),
            false => self.wanted.saturating_sub(self.balance.available + self.lost),
        }
    }

    /// How many members a StatefulSet of three or more must keep.
    pub fn majority(&self) -> u32 {
        if self.id.is(Kind::StatefulSet) && self.wanted >= 3 { self.wanted / 2 + 1 } else { 0 }
    }
}

pub struct PdbAccount<'a> {
    pub pdb: &'a Arc<Pdb>,
    pub balance: Balance,
    desired: u32,
    is_broken: bool,
    admitted_unready: bool,
    pub line: Line,
}

impl<'a> PdbAccount<'a> {
    /// A `charged` pod is about to be replaced, or else the server refunds it. Either way, waiting brings it back.
    pub fn new(pdb: &'a Arc<Pdb>, disruptions: &Disruptions, count: Headcount, coming: u32, charged: u32) -> Self {
        let charged = charged.min(count.available);
        Self {
            pdb,
            balance: Balance { available: count.available - charged, coming: coming.max(count.warming) + charged },
            desired: disruptions.desired,
            is_broken: disruptions.is_broken(),
            admitted_unready: pdb.admits_unready(disruptions.healthy.into(), disruptions.desired.into()),
            line: Line::default(),
        }
    }

    /// Whether it holds with this many fewer available pods.
    pub fn allows(&self, fewer: u32) -> bool {
        !self.is_broken && self.balance.available >= self.desired.saturating_add(fewer)
    }

    /// One that desires no pod lets no unready pod go free, so the mark must leave it a disruption to take.
    pub fn survives_mark(&self) -> bool {
        self.allows(if self.desired == 0 { 2 } else { 1 })
    }

    pub fn admits_unready(&self) -> bool {
        self.admitted_unready || self.allows(u32::from(self.desired == 0))
    }
}
