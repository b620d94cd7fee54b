//! Keeping a workload up while its pods leave.

use std::sync::Arc;

use super::{Next, Pass};
use crate::drain::intake::objection;
use crate::drain::tracked::{Tracked, Wait};
use crate::plan::{self, Code, Finding, Rank, Replacement, Severity, SurgeMode};
use crate::snapshot::Pdb;

impl<'a> Pass<'a> {
    /// What a serving pod must do first, if anything.
    pub(super) fn keep_workload_up(&mut self, pod: &'a Tracked) -> Option<Next> {
        let (inputs, entry) = (self.inputs, &pod.entry);
        let pdbs = self.pdbs(pod);
        let is_behind = |first: Option<&Rank>| first.is_some_and(|first| *first < entry.rank);
        let is_behind_in = |pdb: &&Arc<Pdb>| is_behind(self.first_in_pdb.get(&pdb.metadata.key()));
        let is_behind_in_pdb = !entry.replacement.comes() && pdbs.iter().any(is_behind_in);
        let is_shut = pdbs.iter().any(|pdb| !self.has_room(pdb, pod));
        let own = u32::from(pod.is_uncertain);
        let tally = self.tally(pod);
        let (is_last, owed, room) = (tally.up + own <= 1, tally.owed.saturating_sub(own), tally.room + own);
        let has_starting_pod = tally.has_starting_pod;
        if is_behind_in_pdb || tally.has_surplus || is_behind(tally.next_in_line.as_ref()) {
            return Some(Next::Wait(Wait::Turn));
        }
        if entry.tie.is_some() {
            return None;
        }
        let mode = inputs.settings.surge_for(&entry.workload);
        let is_paced = pdbs.is_empty() && room == 0;
        let to_go_faster = mode == SurgeMode::Always && entry.will_surge && (is_last || is_shut || is_paced);
        let to_stay_up = mode != SurgeMode::Never && is_last && owed == 0 && entry.can_surge.is_ok();
        if to_go_faster || to_stay_up {
            return Some(match plan::surge::check_workload(inputs, entry) {
                Err(refusal) => Next::Wait(Wait::CannotSurge(refusal)),
                Ok(()) if is_shut && !to_go_faster => Next::Wait(self.pdb_wait(pdbs.first()?, pod)),
                Ok(()) => self.start_surge(pod, mode),
            });
        }
        if is_last && (owed > 0 || has_starting_pod) {
            return Some(Next::Wait(Wait::LastReady));
        }
        if is_paced {
            return Some(Next::Wait(Wait::Pace));
        }
        (is_last && !pod.may_go_dark && entry.workload.is_replicated() && entry.replacement != Replacement::None)
            .then(|| self.unplanned_outage(pod))
            .flatten()
    }

    fn unplanned_outage(&mut self, pod: &Tracked) -> Option<Next> {
        let message = "It has become the only ready pod since the plan, and cannot be surged.";
        let mut finding = Finding::new(Code::Outage, Severity::Warning, message).about(&pod.entry);
        self.inputs.settings.policy.judge(&mut finding);
        let next = finding.is_open().then(|| Next::Wait(Wait::Blocked(objection(&finding))));
        self.findings.push(finding);
        next
    }
}
