//! The decision for one pod.

use super::accounts::{PdbAccount, WorkloadAccount};
use super::{Entry, Harm, Hold, Ledger, Move, Next, PdbRef, Phase, PodIndex, Reason};
use crate::placement;
use crate::plan::{Action, Health, Replacement, Role, Traffic, surge};

impl Ledger<'_> {
    pub fn next(&self, pod: PodIndex) -> Next {
        let entry = &self.entries[pod];
        match entry.progress.phase {
            Phase::Stopping | Phase::Gone => Next::Wait(Reason::Stopping),
            _ if entry.stays => self.switch_off(entry),
            _ if entry.plan.role == Role::AwaitCompletion => Next::Wait(Reason::Completion),
            _ if !entry.plan.moves() => Next::Go(Move::Evict),
            Phase::OutOfServices => match self.take_down(entry) {
                Next::Go(Move::LeaveServices | Move::Evict) => Next::Go(Move::Evict),
                _ => Next::Go(Move::ReturnToServices),
            },
            Phase::InPlace if let Some(wait) = self.out_of_turn(entry) => wait,
            _ if !entry.health.is_up() => self.remove_unready(entry),
            Phase::Released => Next::Wait(Reason::Replacement),
            _ if entry.health == Health::Warming => Next::Wait(Reason::MinReadySeconds),
            Phase::InPlace | Phase::Replaced => self.take_down(entry),
        }
    }

    fn pdbs_of<'s>(&'s self, entry: &'s Entry<'_>) -> impl Iterator<Item = &'s PdbAccount<'s>> + Clone {
        entry.pdbs.iter().map(|&pdb| &self.pdbs[pdb])
    }

    fn out_of_turn(&self, entry: &Entry<'_>) -> Option<Next> {
        let (plan, workload) = (entry.plan, &self.workloads[entry.workload]);
        // An unready pod can use up the pace or the PDB of an earlier one, which would then wait for ever.
        let mut lines = self.pdbs_of(entry).map(|pdb| &pdb.line).chain([&workload.line]);
        let is_in_the_way =
            !entry.health.is_up() && lines.any(|line| line.first_stage.is_some_and(|it| it < plan.rank.stage));
        let is_needed = plan.webhooks.iter().any(|name| self.holding_webhooks.contains(name));
        if (plan.rank.stage > self.open_stage && !is_in_the_way) || is_needed {
            return Some(Next::Wait(Reason::EarlierStage));
        }
        let contested = self.contested.filter(|(from, _)| plan.turn.is_some_and(|turn| turn.position >= *from));
        if let Some((_, first)) = contested.filter(|_| !is_in_the_way) {
            return Some(Next::Wait(Reason::Capacity(self.entries[first].plan.workload.clone())));
        }
        if !entry.health.is_up() {
            return None;
        }
        // A pod with no successor never gives a disruption back, so it lets the PDB's other pods go first.
        let is_behind_in_pdb = !plan.replacement.comes() && self.pdbs_of(entry).any(|pdb| pdb.line.is_ahead_of(plan));
        let is_behind = is_behind_in_pdb || workload.line.is_ahead_of(plan) || workload.is_shrinking;
        self.follow_affinity(entry).or_else(|| is_behind.then_some(Next::Wait(Reason::Turn)))
    }

    /// Gone any sooner, the pod would be down for longer, and could spend a disruption that the other needs.
    fn follow_affinity(&self, entry: &Entry<'_>) -> Option<Next> {
        let leaders =
            entry.plan.leaders.iter().filter_map(|uid| self.by_uid.get(uid.as_str())).map(|&it| &self.entries[it]);
        let leaders: Vec<_> = leaders.collect();
        let reason = |leader: &Entry<'_>| Reason::Affinity(leader.plan.workload.clone());
        if leaders.iter().any(|leader| leader.progress.is_placed) {
            return None;
        }
        // Pods that all wait for each other have no destination.
        let will_move = |leader: &&&Entry<'_>| {
            leader.progress.phase != Phase::Gone && leader.progress.hold.is_none() && leader.plan.turn.is_some()
        };
        let are_blocked = || leaders.iter().all(|leader| leader.progress.hold == Some(Hold::Blocked));
        match leaders.iter().find(will_move) {
            Some(leader) => Some(Next::Wait(reason(leader))),
            None => {
                leaders.first().filter(|_| entry.plan.shares_host && are_blocked()).map(|it| Next::Never(reason(it)))
            }
        }
    }

    fn remove_unready(&self, entry: &Entry<'_>) -> Next {
        let refusing = self
            .pdbs_of(entry)
            .find(|pdb| entry.plan.pod.ready_condition().is_some() && !pdb.allows(0))
            .or_else(|| self.pdbs_of(entry).find(|pdb| !pdb.admits_unready()));
        refusing.and_then(|pdb| held_by(pdb, entry)).unwrap_or(Next::Go(Move::Evict))
    }

    /// For an available pod.
    fn take_down(&self, entry: &Entry<'_>) -> Next {
        let (plan, phase) = (entry.plan, entry.progress.phase);
        // One that is out of its Services is judged as if it were still in them.
        let is_out = i32::from(phase == Phase::OutOfServices);
        let mut workload = self.workloads[entry.workload].clone();
        let is_owed = i32::from(entry.is_owed_a_successor());
        workload.shift(is_out, -is_out * is_owed, if entry.is_surged { 0 } else { is_out * (is_owed - 1) });
        let short_pdb = self.pdbs_of(entry).find(|pdb| !pdb.allows((1 - is_out).unsigned_abs()));
        let is_last = plan.is_long_running && workload.balance.available <= 1;
        let is_paced = !entry.is_surged && plan.tie.is_none() && self.is_paced(entry, &workload);
        let may_surge = phase == Phase::InPlace && entry.can_surge();

        let surge_helps = short_pdb.map_or(is_paced || is_last, |pdb| pdb.allows(0));
        // The plan's choice stands while waiting will do, since arrivals come in no fixed order.
        let wants_surge = match plan.step.map(|_| plan.action) {
            Some(Action::Surge) => short_pdb.is_none_or(|pdb| pdb.allows(0)),
            Some(_) => {
                surge_helps && workload.balance.coming == 0 && short_pdb.is_none_or(|pdb| pdb.balance.coming == 0)
            }
            None => surge_helps,
        };
        if may_surge && plan.surge == surge::Mode::Always && wants_surge {
            return self.surge(entry, workload.max_surge);
        }
        if let Some(held) = short_pdb.and_then(|pdb| held_by(pdb, entry)) {
            return held;
        }
        let is_coming = workload.balance.coming > 0 && plan.tie.is_none();
        // A sibling that is out of its Services counts on this one to take its requests.
        if is_last && (is_coming || (phase != Phase::OutOfServices && workload.out_of_services > 0)) {
            return Next::Wait(Reason::LastReady);
        }
        let is_owed_one = is_last && workload.owed > 0 && plan.tie.is_none();
        if is_last && may_surge && !is_owed_one {
            return short_pdb.map_or_else(|| self.surge(entry, 1), |pdb| Next::Wait(reason_of(pdb)));
        }
        if is_paced || is_owed_one {
            return if is_coming || !plan.is_long_running {
                Next::Wait(Reason::Pace)
            } else {
                Next::Never(Reason::Pace)
            };
        }
        if let Some(next) = harm_check(entry, &workload) {
            return next;
        }
        if is_last && workload.starting > 0 && plan.tie.is_none() {
            return Next::Wait(Reason::LastReady);
        }
        // The mark would only start the outage sooner, or be a way round a PDB.
        let leaves_first = plan.traffic == Traffic::LeavesFirst
            && workload.balance.available > 1
            && plan.tie.is_none()
            && self.pdbs_of(entry).all(PdbAccount::survives_mark);
        match () {
            () if leaves_first => Next::Go(Move::LeaveServices),
            () if phase == Phase::OutOfServices && (is_last || short_pdb.is_some()) => Next::Go(Move::ReturnToServices),
            () => Next::Go(Move::Evict),
        }
    }

    fn is_paced(&self, entry: &Entry<'_>, workload: &WorkloadAccount<'_>) -> bool {
        // Pods that run to completion are no service: they only go one after the other.
        let down = if entry.plan.is_long_running { workload.down() } else { workload.stopping };
        let is_over_pace = entry.pdbs.is_empty() && down >= workload.pace;
        is_over_pace || (down > 0 && workload.balance.available <= workload.majority())
    }

    fn surge(&self, entry: &Entry<'_>, most: u32) -> Next {
        let pod = &entry.plan.pod;
        // A second copy is charged to the quota until the first is gone.
        let others = self.doubled.get(pod.metadata.namespace.as_str());
        let is_over_quota =
            others.is_some_and(|others| placement::full_quota(self.inputs.snapshot, pod, others).is_some());
        match is_over_quota || self.workloads[entry.workload].surging >= most {
            true => Next::Wait(Reason::Turn),
            false => Next::Go(Move::Surge),
        }
    }

    fn switch_off(&self, entry: &Entry<'_>) -> Next {
        let workload = &self.workloads[entry.workload];
        if self.pdbs_of(entry).map(|pdb| &pdb.line).chain([&workload.line]).any(|line| line.first_stage.is_some()) {
            return Next::Wait(Reason::Turn);
        }
        match entry.health {
            Health::Warming => Next::Wait(Reason::MinReadySeconds),
            Health::Available => {
                let held = self.pdbs_of(entry).filter(|pdb| !pdb.allows(1)).find_map(|pdb| held_by(pdb, entry));
                held.or_else(|| harm_check(entry, workload)).unwrap_or(Next::Go(Move::SwitchOff))
            }
            _ => Next::Go(Move::SwitchOff),
        }
    }
}

fn reason_of(pdb: &PdbAccount<'_>) -> Reason {
    Reason::Pdb(PdbRef(pdb.pdb.clone()))
}

/// `None` where the pod may try all the same, and leave the answer to the server.
fn held_by(pdb: &PdbAccount<'_>, entry: &Entry<'_>) -> Option<Next> {
    match pdb.balance.coming {
        0 => (!entry.waives_pdb).then(|| Next::Never(reason_of(pdb))),
        _ => Some(Next::Wait(reason_of(pdb))),
    }
}

/// What stands in the way of taking one available pod from the workload, unless that was foreseen.
fn harm_check(entry: &Entry<'_>, workload: &WorkloadAccount<'_>) -> Option<Next> {
    let (plan, available) = (entry.plan, workload.balance.available);

    // Otherwise the pace keeps the majority, by waiting for the members that are down.
    let is_beyond_pace = entry.stays || matches!(plan.replacement, Replacement::Stranded(_)) || workload.lost > 0;
    let harm = match () {
        () if !plan.is_long_running => return None,
        () if available <= 1 || (plan.tie.is_some() && !entry.stays) => Harm::GoesDark,
        () if is_beyond_pace && available <= workload.majority() => Harm::LosesMajority,
        () => return None,
    };
    match () {
        () if workload.balance.coming > 0 && plan.tie.is_none() => Some(Next::Wait(Reason::LastReady)),
        () => (workload.foreseen < Some(harm)).then_some(Next::Never(Reason::Outage(harm))),
    }
}
