//! Where one pod's turn depends on what becomes of another.

use super::Pass;
use crate::drain::tracked::{Tracked, Wait};
use crate::placement::AffinityTerms;
use crate::plan::Replacement;

impl Pass<'_> {
    /// A sick pod can use up the pace or the PDB of an earlier stage's pod, which would then wait for ever.
    pub(super) fn is_in_the_way(&self, pod: &Tracked) -> bool {
        let pdbs = self.inputs.snapshot.pdbs.selecting(&pod.entry.pod);
        let is_held_up = |other: &Tracked| {
            let shares =
                other.entry.workload == pod.entry.workload || pdbs.iter().any(|pdb| pdb.selects(&other.entry.pod));
            shares && other.outcome.is_none() && other.entry.rank.stage < pod.entry.rank.stage
        };
        !self.inputs.is_serving(&pod.entry.pod) && self.drain.pods.values().any(is_held_up)
    }

    /// Gone any sooner, the pod would be down for longer, and could spend a PDB that its company needs.
    pub(super) fn wait_for_company(&self, pod: &Tracked) -> Option<Wait> {
        let (snapshot, entry) = (self.inputs.snapshot, &pod.entry);
        let is_needed = entry.replacement == Replacement::Elsewhere && self.inputs.is_serving(&entry.pod);
        let company = AffinityTerms::followed_by(snapshot, &entry.pod).filter(|_| is_needed)?;
        let all_here: Vec<_> = company.placed().map(|pod| self.drain.pods.get(pod.uid())).collect::<Option<_>>()?;
        // Pods that all wait for each other have no destination.
        let will_move = |other: &&&Tracked| {
            other.outcome.is_none() && other.entry.destination.is_some() && !other.is_out_of_our_hands()
        };
        if let Some(leader) = all_here.iter().find(will_move) {
            return Some(Wait::AffinityTerms(leader.entry.workload.clone()));
        }
        let is_barred = |other: &&Tracked| other.is_barred() || other.is_stuck();
        let leader = all_here.first().filter(|_| company.is_on_one_host() && all_here.iter().all(is_barred))?;
        Some(Wait::Blocked(format!("it must run beside {}, which cannot move", leader.entry.workload)))
    }

    /// It was accepted that it waits for the node, but a node that cannot be drained will not be back soon.
    pub(super) fn would_be_down_for_nothing(&self, pod: &Tracked) -> bool {
        self.inputs.settings.node_returns
            && pod.entry.replacement == Replacement::Stranded
            && self.inputs.is_serving(&pod.entry.pod)
            && self.drain.pods.values().any(Tracked::is_barred)
    }
}
