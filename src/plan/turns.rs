//! Whose turn it is, when only so many nodes may be out of service at once.

use std::str::FromStr;

use itertools::Itertools;

use crate::snapshot::{Amount, Node, Store, Str};
use crate::stored::Record;

/// `--max-unavailable`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit(Amount);

impl Default for Limit {
    fn default() -> Self {
        Self(Amount::Count(1))
    }
}

impl Limit {
    pub fn of(&self, total: usize) -> usize {
        self.0.rounded_down(total.try_into().unwrap_or(u32::MAX)).max(1) as usize
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_suffix('%').map_or_else(|| (text.parse(), false), |share| (share.parse(), true)) {
            (Ok(count @ 1..), false) => Ok(Self(Amount::Count(count))),
            (Ok(1..=100), true) => Ok(Self(Amount::Percent(text.into()))),
            _ => Err("expected a number from 1 up, or a percentage from 1% to 100%"),
        }
    }
}

/// The nodes that some run has taken out of service, apart from these.
pub fn out_of_service(nodes: &Store<Node>, except: &[Str]) -> Vec<Str> {
    let others = nodes.iter().filter(|node| Record::holds(node) && !except.contains(node.name()));
    others.map(|node| node.name().clone()).collect()
}

/// Splits a roll into turns of at most `size` nodes of one zone. A control-plane node goes alone, and
/// nodes that a failed roll left out of service go first.
pub fn split(nodes: &Store<Node>, names: &[Str], size: usize) -> Vec<Vec<Str>> {
    let present = names.iter().filter_map(|name| nodes.named(name)).sorted_by_key(|node| !Record::holds(node));
    let zones: Vec<_> = present.clone().map(|node| node.zone()).unique().collect();
    let place = |node: &Node| (!Record::holds(node), zones.iter().position(|zone| *zone == node.zone()));
    let groups = present.sorted_by_key(|node| place(node)).chunk_by(|node| (place(node), node.is_control_plane()));
    let mut turns = Vec::new();
    for ((_, is_control_plane), group) in &groups {
        let names: Vec<_> = group.map(|node| node.name().clone()).collect();
        turns.extend(names.chunks(if is_control_plane { 1 } else { size.max(1) }).map(<[Str]>::to_vec));
    }
    turns
}
