//! Asking for an eviction the moment that its budgets have room, and seldom while they have none.

use std::sync::Arc;

use super::{Next, Pass};
use crate::drain::Request;
use crate::drain::tracked::{Tracked, Wait};
use crate::plan::budgets::Standing;
use crate::plan::budgets::operators::{self, Keeper};
use crate::snapshot::{Budget, Pod};

impl Pass<'_> {
    pub(super) fn evict(&mut self, pod: &Tracked, witnesses: Vec<Arc<Pod>>) -> Next {
        for budget in self.budgets(pod) {
            let key = budget.metadata.key();
            if self.busy_budgets.contains(&key) || (self.loose_budgets.contains(&key) && !pod.is_surged) {
                return Next::Wait(pod.wait.clone().filter(|_| !pod.is_stuck()).map_or(Wait::Turn, |(wait, _)| wait));
            }
            // A shut budget is still tried now and then: an operator's webhook may be waiting to be asked.
            let wait = self.budget_wait(budget, pod);
            let is_first_try = pod.attempts == 0 && matches!(wait, Wait::Budget { has_operator: true, .. });
            let is_quiet = self.drain.budgets.get(&key).is_some_and(|state| self.inputs.now < state.quiet_until);
            let is_webhooks_turn = pod.refusal.as_ref().is_some_and(|(refusal, _)| refusal.by.is_lasting());
            if is_quiet && !is_first_try && !is_webhooks_turn && !self.has_room(budget, pod) {
                return Next::Wait(wait);
            }
        }
        self.unless_refused(pod, Request::Evict { witnesses })
    }

    pub(super) fn has_room(&self, budget: &Budget, pod: &Tracked) -> bool {
        let Some(standing) = Standing::reported(budget) else { return false };
        let spent = self.drain.budgets.get(&budget.metadata.key()).map(|state| state.spent_at_revision);
        let spent = spent.filter(|(revision, _)| *revision == budget.metadata.revision()).map_or(0, |(_, spent)| spent);
        standing.allowed > spent || standing.lets_go_free(budget, &pod.entry.pod)
    }

    pub(super) fn budget_wait(&self, budget: &Budget, pod: &Tracked) -> Wait {
        let has_operator =
            matches!(operators::keeper(self.inputs.snapshot, budget, &pod.entry.pod), Keeper::Operator(_));
        Wait::Budget { budget: budget.metadata.key(), has_operator }
    }
}
