//! The time between a pod's leaving its Services and its eviction, and what happens where it cannot leave them.

use std::time::Duration;

use jiff::Timestamp;

use super::decide::{Decision, Pass};
use super::tracked::{Phase, Tracked, Wait};
use super::{Drain, Request, after};
use crate::event::{Event, EventKind};
use crate::plan::ledger::{Move, Next};
use crate::plan::{Code, Finding, Inputs, Severity, Traffic};
use crate::snapshot::Pod;

/// The kubelet lifts the mark every 10 s, so a wait that begins anew each time must be shorter than that.
const LONGEST_RENEWED_DELAY: Duration = Duration::from_secs(5);
/// After this many, the pod would only leave its Services and come back for ever.
const MOST_WASTED_MARKS: u32 = 3;

impl Pass<'_> {
    pub(super) fn while_out_of_services(&self, pod: &Tracked, until: Timestamp, next: &Next) -> Decision {
        let may_go = *next == Next::Go(Move::Evict) && !pod.was_refused() && self.obstacle(pod).is_none();
        match (may_go, pod.pod().is_out_of_services()) {
            (false, true) => Decision::Send(Request::ReturnToServices),
            (true, false) if pod.unmarkable.is_none() => self.unless_refused(pod, Request::LeaveServices(None)),
            (_, false) => self.reset_if_sure(),
            (true, true) if self.inputs.now < until => Decision::Wait(Wait::Proxies),
            (true, true) => self.evict(pod),
        }
    }

    /// A pod that cannot leave its Services first at least lets the proxies learn of the last replacement.
    pub(super) fn must_pause(&self, pod: &Tracked) -> bool {
        let has_new_sibling =
            || self.drain.pods.values().any(|it| it.began.is_some() && it.plan.workload == pod.plan.workload);
        pod.plan.traffic == Traffic::Pauses
            && pod.pod().is_ready()
            && pod.refused.is_none()
            && pod.waited_for(&Wait::Proxies, self.inputs.now) < self.inputs.settings.traffic_delay
            && has_new_sibling()
    }
}

impl Drain {
    /// The mark had been lifted, and has been written again.
    pub(super) fn renewed_mark(&mut self, inputs: Inputs<'_>, pod: &Pod, until: Timestamp) {
        let Some(tracked) = self.pods.get_mut(pod.uid()) else { return };
        let renewed = after(inputs.now, inputs.settings.traffic_delay.min(LONGEST_RENEWED_DELAY));
        (tracked.phase, tracked.refused) = (Phase::OutOfServices { until: until.max(renewed) }, None);
        if renewed > until {
            self.wasted_mark(inputs, pod, "something keeps setting it Ready again");
        }
    }

    pub(super) fn wasted_mark(&mut self, inputs: Inputs<'_>, pod: &Pod, cause: &str) {
        let Some(tracked) = self.pods.get_mut(pod.uid()) else { return };
        tracked.wasted_marks += 1;
        if tracked.wasted_marks == MOST_WASTED_MARKS {
            self.go_on_unmarked(inputs, pod, cause);
        }
    }

    pub(super) fn go_on_unmarked(&mut self, inputs: Inputs<'_>, pod: &Pod, cause: &str) {
        let Some(tracked) = self.pods.get_mut(pod.uid()) else { return };
        let message = format!("It could not be taken out of its Services first: {cause}.");
        let mut finding = Finding::new(Code::DropsRequests, Severity::Warning, message).about(&tracked.plan);
        inputs.settings.policy.apply([&mut finding]);
        self.events.push(Event::on_pod(EventKind::Notice, pod, finding.brief()));
        tracked.unmarkable = Some(finding);
        tracked.heed_unmarkable(&mut self.findings);
        tracked.reset(inputs);
    }
}

impl Tracked {
    /// No plan can foresee it, so it is applied again to each new one.
    pub(super) fn heed_unmarkable(&mut self, findings: &mut Vec<Finding>) {
        let Some(finding) = self.unmarkable.clone().filter(|_| self.is_open()) else { return };
        self.plan.traffic = Traffic::Pauses;
        if finding.is_open() {
            self.plan.objection.get_or_insert_with(|| finding.brief());
        }
        finding.put_in(findings);
    }
}
