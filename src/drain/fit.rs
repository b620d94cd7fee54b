//! The check just before a pod is set going: its replacement must still fit, beside those that are on their way.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::decide::{Decision, Pass};
use super::tracked::{Phase, Tracked, Wait};
use super::{Drain, Request};
use crate::placement::{self, Admission, Scheduler};
use crate::plan::rules::{capacity, twins};
use crate::snapshot::{Pod, Snapshot};

impl Tracked {
    fn is_under_way(&self, snapshot: &Snapshot) -> bool {
        self.began.is_some() && self.plan.has_place() && !self.is_placed(snapshot)
    }

    /// Whether nothing more is to be gained by keeping a place free for its replacement.
    pub(super) fn is_placed(&self, snapshot: &Snapshot) -> bool {
        let id = &self.plan.workload;
        let is_gone = matches!(self.phase, Phase::Ended(_));
        match &self.successor {
            Some(successor) => !successor.node().is_empty() || (is_gone && successor.unschedulable().is_some()),
            None if !is_gone || !self.plan.has_place() => false,
            None if self.began.is_none() || !self.plan.is_long_running => true,
            None => snapshot.wanted(id).is_some_and(|wanted| {
                snapshot.members(id).into_iter().filter(|member| member.is_live()).count() as u32 >= wanted
            }),
        }
    }
}

impl Drain {
    /// The pods that have been set going, and whose replacements need a place but have not been seen.
    pub fn unreplaced(&self, snapshot: &Snapshot) -> Vec<Arc<Pod>> {
        let unseen = self.pods.values().filter(|pod| pod.successor.is_none() && pod.is_under_way(snapshot));
        unseen.map(|pod| pod.pod().clone()).collect()
    }
}

impl Pass<'_> {
    pub(super) fn check_fit(&self, decisions: &mut [(&Tracked, Decision)]) {
        let needs_a_place = |(pod, decision): &&mut (&Tracked, Decision)| {
            let sets_going = matches!(
                decision,
                Decision::Send(Request::Release(..) | Request::LeaveServices(Some(_)) | Request::Evict(_))
            );
            sets_going && pod.plan.has_place() && !pod.pod().is_released() && !self.is_due(pod)
        };
        let candidates = decisions.iter_mut().filter(needs_a_place).collect_vec();
        if candidates.is_empty() {
            return;
        }
        let snapshot = self.inputs.snapshot;
        let asked: HashSet<_> = candidates.iter().map(|(pod, _)| pod.pod().uid()).collect();
        let begun = self.drain.pods.values().filter(|pod| pod.began.is_some() && !asked.contains(pod.pod().uid()));
        let under_way = begun.clone().filter(|pod| pod.is_under_way(snapshot));
        let under_way: Vec<&Pod> = under_way.map(|pod| &**pod.successor.as_ref().unwrap_or(pod.pod())).collect();
        let mut request = placement::Request {
            incoming_pods: under_way.iter().copied().chain(candidates.iter().map(|(pod, _)| &**pod.pod())).collect(),
            vanishing: begun.map(|pod| &**pod.pod()).collect(),
            ..capacity::request(snapshot, &twins::stale(snapshot), &self.drain.names)
        };
        let scheduler = Scheduler::new(snapshot);
        let mut admissions = scheduler.admit(&request, under_way.len());
        let plans = || candidates.iter().map(|(pod, _)| &pod.plan);
        // A pod that is to preempt placeholders is judged as if they were gone.
        if let Some(lowest) = plans().filter(|it| it.preempts_placeholders()).map(|it| it.pod.spec.priority).min() {
            let is_victim = |pod: &&Pod| {
                pod.is_placeholder() && pod.spec.priority < lowest && !self.drain.names.contains(pod.node())
            };
            request.vanishing.extend(snapshot.pods.iter().map(|pod| &**pod).filter(is_victim));
            let preempting = scheduler.admit(&request, under_way.len()).into_iter().zip(plans());
            for (admission, (answer, plan)) in admissions.iter_mut().zip(preempting) {
                if plan.preempts_placeholders() {
                    *admission = answer;
                }
            }
        }
        let mut held_back = HashSet::new();
        for ((pod, decision), admission) in candidates.into_iter().zip(admissions) {
            // A whole plan also knows what the pods that are still to move will free, and where they will go.
            let is_just_planned = pod.replanned == Some(self.inputs.now) && under_way.is_empty();
            *decision = match admission {
                Admission::NoFit if !is_just_planned && under_way.is_empty() => self.doubt(pod, Wait::Scheduler),
                Admission::NoFit if !is_just_planned => self.turn_back(pod, Wait::Scheduler),
                // It has had its place kept since it left its Services.
                _ if pod.began.is_some() => continue,
                Admission::Contended => Decision::Wait(Wait::Scheduler),
                _ if held_back.contains(&pod.plan.workload) && pod.plan.is_stateful() => {
                    Decision::Wait(Wait::Scheduler)
                }
                Admission::Safe | Admission::NoFit => continue,
            };
            held_back.insert(&pod.plan.workload);
        }
    }
}
