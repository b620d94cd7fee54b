//! How a run ends: its verdict, its exit status, and what is put back.

use schemars::JsonSchema;
use serde::Serialize;

use crate::plan::targets::Choice;
use crate::snapshot::{Node, Store, Str};
use crate::stored::Record;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Ready,
    Blocked,
    Done,
    Incomplete,
    Declined,
    Interrupted,
    Error,
}

impl Verdict {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Ready | Self::Done => 0,
            Self::Error => 1,
            Self::Blocked => 3,
            Self::Incomplete => 4,
            Self::Declined => 5,
            Self::Interrupted => 130,
        }
    }

    /// An error and a blocker both promise that nothing was evicted.
    pub fn after(self, has_evicted: bool) -> Self {
        if has_evicted && matches!(self, Self::Error | Self::Blocked) { Self::Incomplete } else { self }
    }
}

/// A node whose drain did not finish.
#[derive(Clone, Copy, Debug)]
pub struct Unfinished {
    pub verdict: Verdict,
    /// An earlier run had taken it out of service.
    pub was_out: bool,
    /// That run was another user's, who may be switching it off.
    pub is_anothers: bool,
    /// Its drain was only cut short, because another node of the roll failed.
    pub is_bystander: bool,
}

impl Unfinished {
    /// Whether it goes back in service. By default a node that failed stays cordoned, for its next drain.
    pub fn is_restored(self, restore_on_failure: bool) -> bool {
        (restore_on_failure && !self.is_anothers)
            || (!self.was_out && (self.is_bystander || self.verdict == Verdict::Error))
    }
}

/// The nodes in service that have come to match the selector since `drained` were chosen.
pub fn latecomers(choice: &Choice, nodes: &Store<Node>, drained: &[Str]) -> Vec<Str> {
    let Choice::Selector(selector) = choice else { return Vec::new() };
    let matching = nodes.iter().filter(|node| selector.matches(&node.metadata.labels) && !Record::holds(node));
    matching.map(|node| node.name()).filter(|name| !drained.contains(name)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::Cluster;
    use crate::snapshot::Labels;

    #[test]
    fn no_verdict_says_that_nothing_changed_once_a_pod_was_evicted() {
        let statuses = |has_evicted| {
            [Verdict::Error, Verdict::Blocked, Verdict::Interrupted].map(|it| it.after(has_evicted).exit_status())
        };
        assert_eq!((statuses(false), statuses(true)), ([1, 3, 130], [4, 4, 130]));
    }

    #[test]
    fn only_what_this_run_took_out_for_nothing_is_restored_unasked() {
        let failed =
            Unfinished { verdict: Verdict::Incomplete, was_out: false, is_anothers: false, is_bystander: false };
        assert!(!failed.is_restored(false) && failed.is_restored(true));
        assert!(!Unfinished { was_out: true, is_anothers: true, ..failed }.is_restored(true));
        for node in [Unfinished { verdict: Verdict::Error, ..failed }, Unfinished { is_bystander: true, ..failed }] {
            assert!(node.is_restored(false));
            assert!(!Unfinished { was_out: true, ..node }.is_restored(false));
        }
    }

    #[test]
    fn a_node_that_joins_the_selector_is_noticed() {
        let old = "metadata: {labels: {pool: old}}";
        let nodes = Cluster::of("").node("a", old).node("b", old).node("c", "").0.nodes;
        let selector = Choice::Selector(Labels::from_iter([("pool", "old")]).into());
        assert_eq!(latecomers(&selector, &nodes, &["a".into()]), ["b"]);
        assert!(latecomers(&Choice::Words(vec!["a".into()]), &nodes, &["a".into()]).is_empty());
    }
}
