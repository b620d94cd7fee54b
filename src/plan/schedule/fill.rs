//! The search for as many nodes as may join a window.
//!
//! A trial costs as much as the window holds pods. So nodes are tried in batches, and the number of trials has a
//! bound that does not grow with the cluster: planning a whole roll stays linear.

use std::collections::{HashMap, VecDeque};

use super::Bound;
use super::draft::DraftWindow;
use crate::snapshot::Str;

const MOST_REFUSALS: usize = 32;
/// The reserve depends on where a node is more than on its pods, so after this many a zone is not tried further.
const MOST_SHORT_OF_RESERVE: usize = 2;
/// A batch that would widen the window by less than this part is not worth a trial.
const FINEST_PART: usize = 16;

/// Adds candidates, in order, until `most` are chosen. Returns what stopped it short of that.
/// It is quickest where about as many can go as are `expected`.
pub fn fill(draft: &mut DraftWindow<'_, '_>, candidates: &[&Str], most: usize, expected: usize) -> Option<Bound> {
    let mut search = Search { most, expected, refusals: 0, short_of_reserve: HashMap::new(), bound: None };
    // While a node that is down has to wait, it still counts, so no other may pass it.
    let (down, up) = candidates.split_at(candidates.iter().take_while(|name| draft.counts_already(name)).count());
    let wanted = draft.chosen().len() + down.len();
    search.add(draft, down, false);
    if draft.chosen().len() == wanted {
        // A conflict blames every node in it, of which some may still go.
        let blamed = search.add(draft, up, true);
        search.add(draft, &blamed, false);
    }
    search.bound.filter(|_| draft.chosen().len() < most)
}

struct Search {
    most: usize,
    expected: usize,
    refusals: usize,
    /// By zone, the single nodes that were refused for it.
    short_of_reserve: HashMap<Option<Str>, usize>,
    bound: Option<Bound>,
}

impl Search {
    /// Batches grow until one is too large. That is cut by a little, and then by ever more. Returns the nodes that were put aside.
    fn add<'n>(&mut self, draft: &mut DraftWindow<'_, '_>, names: &[&'n Str], puts_aside: bool) -> Vec<&'n Str> {
        let (mut line, mut aside) = (VecDeque::from_iter(names.iter().copied()), Vec::new());
        // `cut` is 0 until a batch has been too large. No later one is larger than what was last cut off.
        let (mut size, mut cut) = (FINEST_PART.max(self.expected).max(draft.chosen().len()), 0);
        while self.refusals < MOST_REFUSALS && size * FINEST_PART > draft.chosen().len() {
            let mut batch = Vec::new();
            while batch.len() < size.min(self.most.saturating_sub(draft.chosen().len()))
                && let Some(name) = line.pop_front()
            {
                if self.short_of_reserve.get(&draft.zone_of(name)) >= Some(&MOST_SHORT_OF_RESERVE) {
                    continue;
                }
                // One that only the batch rules out may do after all, if the batch is refused.
                match draft.rules_out(name, &batch) {
                    Some(reason) => {
                        aside.extend(draft.rules_out(name, &[]).is_none().then_some(name));
                        self.bound.get_or_insert(reason);
                    }
                    None => batch.push(name),
                }
            }
            // Pods never pack perfectly, so a wide window that only just fits by the totals is not worth a trial.
            let fitting = draft.within_totals(&batch);
            let margin = if fitting < batch.len() { fitting / FINEST_PART } else { 0 };
            let excess = batch.split_off((fitting - margin).max(1).min(batch.len()));
            excess.iter().rev().for_each(|name| line.push_front(name));
            if !excess.is_empty() {
                self.bound = Some(Bound::Reserve);
            }
            if batch.is_empty() || (!excess.is_empty() && batch.len() * FINEST_PART <= draft.chosen().len()) {
                break;
            }
            let Err(refusal) = draft.add(&batch) else {
                cut = cut.max(margin);
                size = if cut == 0 { size.max(draft.chosen().len()) } else { usize::div_ceil(cut, 2) };
                continue;
            };
            let (blamed, rest): (Vec<_>, Vec<_>) = batch.iter().partition(|name| refusal.nodes.contains(**name));
            let is_pinned_down = puts_aside && !refusal.bound.is_about_size() && !blamed.is_empty() && !rest.is_empty();
            if is_pinned_down {
                aside.extend(blamed);
                batch = rest;
            } else if let [name] = batch[..] {
                *self.short_of_reserve.entry(draft.zone_of(name)).or_default() +=
                    usize::from(*refusal.bound == Bound::Reserve);
                batch.clear();
            } else {
                cut = (cut * 2).max((draft.chosen().len() + batch.len()) / FINEST_PART).clamp(1, batch.len() / 2);
                size = batch.len() - cut;
            }
            batch.into_iter().rev().for_each(|name| line.push_front(name));
            (self.bound, self.refusals) = (Some(*refusal.bound), self.refusals + 1);
        }
        aside
    }
}
