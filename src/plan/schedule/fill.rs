//! The search for as many nodes as may join a window.
//!
//! A trial costs as much as the window holds pods. So nodes are tried in batches, and the number of trials has a
//! bound that does not grow with the cluster: planning a whole roll stays linear.

use std::collections::{HashMap, VecDeque};

use super::Bound;
use super::trial::Trial;
use crate::snapshot::Str;

const MOST_REFUSALS: usize = 32;
/// The reserve depends on where a node is more than on its pods, so after this many a zone is not tried further.
const MOST_SHORT_OF_RESERVE: usize = 2;
/// A batch that would widen the window by less than this part is not worth a trial.
const FINEST_PART: usize = 16;

/// Adds candidates, in order, until `most` are chosen. Returns what stopped it short of that.
pub fn fill(trial: &mut Trial<'_, '_>, candidates: &[&Str], most: usize) -> Option<Bound> {
    let mut search = Search { most, refusals: 0, short_of_reserve: HashMap::new(), bound: None };
    // While a node that is down has to wait, it still counts, so no other may pass it.
    let (down, up) = candidates.split_at(candidates.iter().take_while(|name| trial.counts_already(name)).count());
    let wanted = trial.chosen().len() + down.len();
    search.add(trial, down, false);
    if trial.chosen().len() == wanted {
        // A conflict blames every node in it, of which some may still go.
        let blamed = search.add(trial, up, true);
        search.add(trial, &blamed, false);
    }
    search.bound.filter(|_| trial.chosen().len() < most)
}

struct Search {
    most: usize,
    refusals: usize,
    /// By zone, the single nodes that were refused for it.
    short_of_reserve: HashMap<Option<Str>, usize>,
    bound: Option<Bound>,
}

impl Search {
    /// Batches grow until one is too large, and are then halved. Returns the nodes that were put aside.
    fn add<'n>(&mut self, trial: &mut Trial<'_, '_>, names: &[&'n Str], puts_aside: bool) -> Vec<&'n Str> {
        let (mut line, mut aside) = (VecDeque::from_iter(names.iter().copied()), Vec::new());
        let (mut size, mut is_growing) = (FINEST_PART.max(trial.chosen().len()), true);
        while self.refusals < MOST_REFUSALS && size * FINEST_PART > trial.chosen().len() {
            let mut batch = Vec::new();
            while batch.len() < size.min(self.most.saturating_sub(trial.chosen().len()))
                && let Some(name) = line.pop_front()
            {
                if self.short_of_reserve.get(&trial.zone_of(name)) >= Some(&MOST_SHORT_OF_RESERVE) {
                    continue;
                }
                // One that only the batch rules out may do after all, if the batch is refused.
                match trial.rules_out(name, &batch) {
                    Some(reason) => {
                        aside.extend(trial.rules_out(name, &[]).is_none().then_some(name));
                        self.bound.get_or_insert(reason);
                    }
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
            let (blamed, rest): (Vec<_>, Vec<_>) = batch.iter().partition(|name| refusal.nodes.contains(**name));
            let is_pinned_down = puts_aside && !refusal.bound.is_about_size() && !blamed.is_empty() && !rest.is_empty();
            if is_pinned_down {
                aside.extend(blamed);
                batch = rest;
            } else if let [name] = batch[..] {
                *self.short_of_reserve.entry(trial.zone_of(name)).or_default() +=
                    usize::from(*refusal.bound == Bound::Reserve);
                batch.clear();
            } else {
                (size, is_growing) = (batch.len() / 2, false);
            }
            batch.into_iter().rev().for_each(|name| line.push_front(name));
            (self.bound, self.refusals) = (Some(*refusal.bound), self.refusals + 1);
        }
        aside
    }
}
