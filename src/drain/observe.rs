//! Brings what the drain knows of its nodes and pods up to what the cluster shows.

use std::time::Duration;

use itertools::Itertools;

use super::tracked::{Phase, Tracked, Wait};
use super::{Consistency, Drain, Outcome, after, completion};
use crate::event::{Event, EventKind};
use crate::plan::{Inputs, Replacement, Role, Stay, Stranded};
use crate::snapshot::{Pod, Str};
use crate::stored::Record;
use crate::text::elapsed;

/// An eviction that the watch has not shown by then means that the watch has gone silent.
const WATCH_PATIENCE: Duration = Duration::from_secs(5);

impl Drain {
    /// Returns a node that somebody has put back in service.
    pub(super) fn observe_nodes(&mut self, inputs: Inputs<'_>) -> Option<Str> {
        for (name, state) in &mut self.nodes {
            match inputs.snapshot.nodes.named(name) {
                Some(node) if Record::holds(node) => {}
                Some(_) => return Some(name.clone()),
                None if state.is_deleted => {}
                None => {
                    state.is_deleted = true;
                    let message = "the Node was deleted, so it counts as drained";
                    self.events.push(Event::on_node(EventKind::Notice, name, message));
                }
            }
        }
        None
    }

    /// Returns whether an eviction has gone unseen for too long.
    pub(super) fn observe_pods(&mut self, inputs: Inputs<'_>, consistency: Consistency) -> bool {
        let (mut is_watch_silent, mut ended) = (false, Vec::new());
        let is_followed = |pod: &Tracked| pod.is_open() || matches!(pod.phase, Phase::Ended(Outcome::Failed(_)));
        for (uid, tracked) in self.pods.iter_mut().filter(|(_, tracked)| is_followed(tracked)) {
            let Some(pod) = inputs.snapshot.pods.current(tracked.pod()) else {
                ended.push((uid.clone(), if tracked.may_be_evicted() { Outcome::Evicted } else { Outcome::Gone }));
                continue;
            };
            if self.nodes.get(pod.node()).is_none_or(|node| node.is_deleted) {
                ended.push((uid.clone(), Outcome::Unconfirmed("its Node was deleted".into())));
                continue;
            }
            let has_changed = !std::sync::Arc::ptr_eq(pod, tracked.pod());
            tracked.plan.pod = pod.clone();
            if let Phase::Stopping { evicted: Some(at) } = tracked.phase
                && !pod.is_terminating()
                && elapsed(at, inputs.now) > WATCH_PATIENCE
            {
                is_watch_silent = true;
                if consistency != Consistency::Watched {
                    tracked.phase = Phase::InPlace;
                }
            }
            let is_in_doubt =
                tracked.refused.as_ref().is_some_and(|it| it.may_have_passed && !it.refusal.by.is_unclear());
            if is_in_doubt && consistency != Consistency::Watched && tracked.sent.is_none() {
                tracked.reset_as_seen(inputs);
            }
            tracked.follow_phase(inputs);
            if tracked.is_open() && (has_changed || pod.is_terminating()) {
                ended.extend(tracked.follow_role(inputs).map(|outcome| (uid.clone(), outcome)));
            }
            let is_in_grace = pod.metadata.deletion_timestamp.is_some_and(|deadline| inputs.now < deadline);
            if is_in_grace || tracked.plan.role == Role::AwaitCompletion {
                self.last_progress = inputs.now;
            }
        }
        ended.into_iter().for_each(|(uid, outcome)| self.end(inputs, &uid, outcome));
        is_watch_silent
    }

    /// Pairs the pods that were set going with their workloads' new pods: by name, or else in order.
    pub(super) fn find_successors(&mut self, inputs: Inputs<'_>) {
        let has_node = |pod: &Tracked| pod.successor.as_ref().is_some_and(|successor| !successor.node().is_empty());
        let seeking =
            self.pods.values_mut().filter(|pod| pod.began.is_some() && !pod.plan.is_unmanaged && !has_node(pod));
        for tracked in seeking.sorted_by_key(|pod| pod.began) {
            let current = tracked.successor.take().and_then(|successor| inputs.snapshot.pods.current(&successor));
            let new = || {
                let members = inputs.snapshot.members(&tracked.plan.workload).into_iter();
                let new = members.filter(|pod| pod.is_live() && !self.known_pods.contains(pod.uid()));
                let is_namesake = |pod: &Pod| pod.metadata.name == tracked.pod().metadata.name;
                let eligible = new.filter(|pod| is_namesake(pod) || !tracked.plan.is_stateful());
                eligible.min_by_key(|pod| (!is_namesake(pod), pod.metadata.creation_timestamp))
            };
            tracked.successor = current.or_else(new).cloned();
            self.known_pods.extend(tracked.successor.iter().map(|successor| successor.uid().clone()));
        }
    }

    pub(super) fn end(&mut self, inputs: Inputs<'_>, uid: &str, outcome: Outcome) {
        let Some(tracked) = self.pods.get_mut(uid) else { return };
        let plan = &mut tracked.plan;
        let baseline = self.baselines.get_mut(&plan.workload);
        // Its successor needs its name or its disk. An earlier run may have evicted it, in the belief that one would come.
        let is_stranded = matches!(outcome, Outcome::Unconfirmed(_)) && plan.needs_confirmed_stop(inputs.snapshot) && {
            let awaited = baseline.as_ref().map_or(0, |baseline| baseline.had.saturating_sub(baseline.stranded));
            let is_short = completion::shortfall(inputs.snapshot, &plan.workload, awaited, Pod::is_ready) > 0;
            is_short && (plan.replacement.comes() || !plan.moves())
        };
        self.events.push(outcome.event(&plan.pod));
        if outcome.is_success() {
            self.findings.retain(|finding| !(finding.is_open() && finding.concerns(uid)));
            plan.objection = None;
        }
        (tracked.phase, tracked.wait) = (Phase::Ended(outcome), None);
        self.last_progress = inputs.now;
        if let Some(baseline) = baseline.filter(|_| is_stranded) {
            (baseline.stranded, plan.replacement) =
                (baseline.stranded + 1, Replacement::Stranded(Stranded::Unconfirmed));
            self.update_records(inputs);
        }
    }
}

impl Tracked {
    /// Others change a pod too, and a request of ours can take effect without an answer.
    pub(super) fn follow_phase(&mut self, inputs: Inputs<'_>) {
        let pod = self.pod();
        self.phase = match self.phase {
            Phase::Ended(_) | Phase::Stopping { .. } => return,
            _ if pod.is_terminating() => Phase::Stopping { evicted: self.may_be_evicted().then_some(inputs.now) },
            _ if self.sent.is_some() => return,
            Phase::HandingBack(_) if pod.is_released() => return,
            // Where the kubelet has lifted the mark, it is put back.
            Phase::OutOfServices { .. } if pod.is_healthy() => return,
            _ if pod.is_out_of_services() => {
                Phase::OutOfServices { until: after(inputs.now, inputs.settings.traffic_delay) }
            }
            _ if pod.is_released() && self.plan.moves() => Phase::Released,
            _ => Phase::InPlace,
        };
    }

    /// It has been orphaned or adopted since its plan. One whose owner is being collected is about to go with it.
    pub(super) fn has_changed_owner(&self, inputs: Inputs<'_>) -> bool {
        let now = inputs.snapshot.workload_of(self.pod());
        now != self.plan.workload
            && !inputs.snapshot.is_gone(&now)
            && !self.pod().is_released()
            && self.hold().is_none()
    }

    /// Returns its outcome, where a change has ended its part in the drain.
    fn follow_role(&mut self, inputs: Inputs<'_>) -> Option<Outcome> {
        let (planned, now) = (self.plan.role, Role::of(inputs, self.pod(), &self.plan.workload, None));
        match () {
            () if [planned, now].contains(&Role::Unconfirmed) => {
                Some(Outcome::Unconfirmed("it is not waited for".into()))
            }
            () if !self.is_untouched() || planned.stays() || (now == planned && !self.has_changed_owner(inputs)) => {
                None
            }
            () if self.pod().is_finished() => {
                (planned != Role::Remove).then(|| Outcome::Left(Stay::JustFinished.to_string()))
            }
            // A webhook that holds a pod may strip its labels.
            () if self.hold().is_some() => None,
            () => {
                self.wait = Some((Wait::NewPlan, inputs.now));
                None
            }
        }
    }
}
