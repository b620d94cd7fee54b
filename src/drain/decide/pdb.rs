//! Asking for an eviction the moment that its PDBs have room, and seldom while they have none.

use std::sync::Arc;

use super::{Next, Pass};
use crate::drain::Request;
use crate::drain::tracked::{Tracked, Wait};
use crate::plan::pdbs::Standing;
use crate::plan::pdbs::operators::{self, Keeper};
use crate::snapshot::{Pdb, Pod};

impl Pass<'_> {
    pub(super) fn evict(&mut self, pod: &Tracked, witnesses: Vec<Arc<Pod>>) -> Next {
        for pdb in self.pdbs(pod) {
            let key = pdb.metadata.key();
            if self.busy_pdbs.contains(&key) || (self.loose_pdbs.contains(&key) && !pod.is_surged) {
                return Next::Wait(pod.wait.clone().filter(|_| !pod.is_stuck()).map_or(Wait::Turn, |(wait, _)| wait));
            }
            // A shut PDB is still tried now and then: an operator's webhook may be waiting to be asked.
            let wait = self.pdb_wait(pdb, pod);
            let is_first_try = pod.attempts == 0 && matches!(wait, Wait::Pdb { has_operator: true, .. });
            let is_quiet = self.drain.pdbs.get(&key).is_some_and(|state| self.inputs.now < state.quiet_until);
            let is_webhooks_turn = pod.refusal.as_ref().is_some_and(|(refusal, _)| refusal.by.is_lasting());
            if is_quiet && !is_first_try && !is_webhooks_turn && !self.has_room(pdb, pod) {
                return Next::Wait(wait);
            }
        }
        self.unless_refused(pod, Request::Evict { witnesses })
    }

    pub(super) fn has_room(&self, pdb: &Pdb, pod: &Tracked) -> bool {
        let Some(standing) = Standing::reported(pdb) else { return false };
        let spent = self.drain.pdbs.get(&pdb.metadata.key()).map(|state| state.spent_at_revision);
        let spent = spent.filter(|(revision, _)| *revision == pdb.metadata.version()).map_or(0, |(_, spent)| spent);
        standing.allowed > spent || standing.lets_go_free(pdb, &pod.entry.pod)
    }

    pub(super) fn pdb_wait(&self, pdb: &Pdb, pod: &Tracked) -> Wait {
        let has_operator = matches!(operators::keeper(self.inputs.snapshot, pdb, &pod.entry.pod), Keeper::Operator(_));
        Wait::Pdb { pdb: pdb.metadata.key(), has_operator }
    }
}
