//! How a workload stands at this moment, with our own requests counted as if they had succeeded.

use std::time::Duration;

use super::Drain;
use super::tracked::Tracked;
use crate::plan::{Inputs, Rank, is_starting, room_in_pace};
use crate::snapshot::{Kind, Pod, WorkloadId};
use crate::text::elapsed;

/// How long a controller whose scale we cannot read gets to create the next pod.
const TIME_TO_RECREATE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Tally {
    /// Serving pods, released ones included.
    pub up: u32,
    pub up_elsewhere: u32,
    /// How many more may go down.
    pub room: u32,
    /// Pods that it had and should have again.
    pub owed: u32,
    pub has_starting_pod: bool,
    /// Its ReplicaSets are about to delete a serving pod, and which one is not known.
    pub has_surplus: bool,
    /// Pods that are released, or about to be.
    pub surging: u32,
    /// A released pod has its replacement; another release would take that away again.
    pub has_ripe_pod: bool,
    /// The first in order of those that have not gone yet.
    pub next_in_line: Option<Rank>,
}

impl Tally {
    pub fn of(drain: &Drain, inputs: Inputs<'_>, id: &WorkloadId, own: &[&Tracked]) -> Self {
        let snapshot = inputs.snapshot;
        let plan = drain.workloads.get(id).cloned().unwrap_or_default();
        let members = snapshot.members(id);
        let count = |test: &dyn Fn(&Tracked) -> bool| own.iter().filter(|pod| test(pod)).count() as u32;
        let all = || members.iter().copied().chain(snapshot.released_from(id));
        let is_up = |pod: &Pod| inputs.is_serving(pod) && !drain.is_leaving(pod);
        let up = all().filter(|pod| is_up(pod)).count() as u32;
        let is_unreplaced = |pod: &Tracked| {
            pod.was_ready
                && pod.may_be_leaving()
                && pod.ended.is_none_or(|at| elapsed(at, inputs.now) < TIME_TO_RECREATE)
        };
        let live = members.iter().filter(|pod| pod.is_live()).count() as u32;
        let wanted = snapshot.wanted(id).unwrap_or(if count(&is_unreplaced) > 0 { live.max(plan.had) } else { live });
        let lost = count(&|pod| pod.is_stranded() && pod.may_be_leaving());
        let written_off = plan.stranded.saturating_sub(count(&|pod| pod.is_stranded() && !pod.may_be_leaving()));
        let surging = count(&|pod| !pod.is_leaving() && pod.is_out_or_going_out());
        let scale = snapshot.replica_sets.controlled_by(&id.uid).map(|set| set.replicas()).reduce(u32::saturating_add);
        let mut tally = Self {
            up,
            up_elsewhere: all().filter(|pod| is_up(pod) && !drain.nodes.contains_key(pod.node())).count() as u32,
            room: room_in_pace(snapshot, id, wanted, up + plan.excused + lost),
            owed: plan.had.saturating_sub(written_off).min(wanted).saturating_sub(up),
            has_starting_pod: plan.excused == 0 && lost == 0 && members.iter().any(|pod| is_starting(pod, inputs.now)),
            has_surplus: scale.is_some_and(|scale| members.iter().filter(|pod| is_up(pod)).count() as u32 > scale),
            surging,
            ..Self::default()
        };
        // A Job's pods are not a service: they only go one after the other.
        if id.is(Kind::Job) {
            let stopping = count(&|pod| pod.planned.moves() && pod.may_be_leaving() && pod.outcome.is_none());
            (tally.room, tally.owed, tally.has_starting_pod) = (1u32.saturating_sub(stopping), 0, false);
        }
        tally
    }

    pub fn take_one(&mut self) {
        (self.up, self.room, self.owed) = (self.up.saturating_sub(1), self.room.saturating_sub(1), self.owed + 1);
    }
}

impl Drain {
    pub(super) fn is_leaving(&self, pod: &Pod) -> bool {
        self.pods.get(pod.uid()).is_some_and(Tracked::may_be_leaving)
    }
}
