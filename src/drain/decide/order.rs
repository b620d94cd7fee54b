//! Where the order of the stages would make two pods wait for each other.

use super::Pass;
use crate::drain::tracked::Tracked;
use crate::placement::Company;
use crate::plan::Replacement;
use crate::snapshot::WorkloadId;

impl Pass<'_> {
    /// A sick pod can use up the pace or the budget of an earlier stage's pod, which would then wait for ever.
    pub(super) fn is_in_the_way(&self, pod: &Tracked) -> bool {
        let budgets = self.inputs.snapshot.budgets.selecting(&pod.entry.pod);
        let is_held_up = |other: &Tracked| {
            let shares = other.entry.workload == pod.entry.workload
                || budgets.iter().any(|budget| budget.selects(&other.entry.pod));
            shares && other.outcome.is_none() && other.entry.rank.stage < pod.entry.rank.stage
        };
        !self.inputs.is_serving(&pod.entry.pod) && self.drain.pods.values().any(is_held_up)
    }

    /// Gone any sooner, the pod would be down for longer, and could spend a budget that its company needs.
    pub(super) fn company_yet_to_move(&self, pod: &Tracked) -> Option<WorkloadId> {
        let (snapshot, entry) = (self.inputs.snapshot, &pod.entry);
        let is_needed = entry.replacement == Replacement::Elsewhere && self.inputs.is_serving(&entry.pod);
        let company = Company::followed_by(snapshot, &entry.pod).filter(|_| is_needed)?;
        let all_here: Vec<_> = company.placed().map(|pod| self.drain.pods.get(pod.uid())).collect::<Option<_>>()?;
        // Pods that all wait for each other have no destination.
        let will_move = |other: &&Tracked| {
            other.outcome.is_none() && other.entry.destination.is_some() && !other.is_out_of_our_hands()
        };
        all_here.into_iter().find(will_move).map(|leader| leader.entry.workload.clone())
    }
}
