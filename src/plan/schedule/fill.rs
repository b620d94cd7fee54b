//! The search for as many nodes as may join a window.
//!
//! A trial costs as much as the window holds pods. So nodes are tried in batches, and the number of trials has a
//! bound that does not grow with the cluster: planning a whole roll stays linear.

use std::collections::VecDeque;

use super::Bound;
use super::trial::Trial;
use crate::snapshot::Str;

const MOST_REFUSALS: usize = 32;
/// A batch that would widen the window by less than this part is not worth a trial.
const FINEST_PART: usize = 16;

/// Adds candidates, in order, until `most` are chosen. Returns what stopped it short of that.
pub fn fill(trial: &mut Trial<'_, '_>, candidates: &[&Str], most: usize) -> Option<Bound> {
    let mut line: VecDeque<&Str> = candidates.iter().copied().collect();
    let (mut size, mut refusals, mut bound) = (most.min(FINEST_PART), 0, None);
    let mut is_growing = true;
    while trial.chosen().len() < most && refusals < MOST_REFUSALS && size * FINEST_PART > trial.chosen().len() {
        let mut batch = Vec::new();
        while batch.len() < size.min(most - trial.chosen().len())
            && let Some(name) = line.pop_front()
        {
            match trial.rules_out(name, &batch) {
                // A node that is down still counts while it waits, so none may pass it.
                Some(reason) if trial.keeps_its_place(name) => (bound, line) = (Some(reason), VecDeque::new()),
                Some(reason) => bound = bound.or(Some(reason)),
                None => batch.push(name),
            }
        }
        if batch.is_empty() {
            break;
        }
        let Err(refusal) = trial.add(&batch) else {
            size = if is_growing { size.max(trial.chosen().len()) } else { size };
            continue;
        };
        refusals += 1;
        let (tried, is_blamed) = (batch.len(), |name: &Str| refusal.nodes.contains(name));
        let blamed = batch.iter().filter(|name| is_blamed(name)).count();
        let is_pinned_down = tried == 1 || (!refusal.bound.is_about_size() && blamed > 0 && blamed < tried);
        if is_pinned_down {
            let (dropped, kept): (Vec<_>, _) = batch.into_iter().partition(|name| tried == 1 || is_blamed(name));
            if dropped.iter().any(|name| trial.keeps_its_place(name)) {
                line.clear();
                batch = kept.into_iter().filter(|name| trial.keeps_its_place(name)).collect();
            } else {
                batch = kept;
            }
        } else {
            (size, is_growing) = (tried / 2, false);
        }
        batch.into_iter().rev().for_each(|name| line.push_front(name));
        bound = Some(refusal.bound);
    }
    bound.filter(|_| trial.chosen().len() < most)
}
