//! From what the user typed to the nodes that it means.

use std::net::IpAddr;

use anyhow::ensure;
use itertools::Itertools;

use crate::snapshot::{Node, Selector, Store, Str};
use crate::text::nearest;

#[derive(Clone, Debug)]
pub struct Targets {
    pub choice: Choice,
    pub ignore_not_found: bool,
}

#[derive(Clone, Debug)]
pub enum Choice {
    /// Names and addresses, as typed.
    Words(Vec<String>),
    Selector(Selector),
    Names(Vec<Str>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resolved {
    /// In the order given, each once.
    pub nodes: Vec<Str>,
    pub missing: Vec<Str>,
}

impl Targets {
    /// Nodes that were chosen earlier. One that has been deleted since is no error.
    pub fn named(names: &[Str]) -> Self {
        Self { choice: Choice::Names(names.to_vec()), ignore_not_found: true }
    }

    pub fn resolve(&self, nodes: &Store<Node>) -> anyhow::Result<Resolved> {
        let (found, missing): (Vec<Str>, Vec<Str>) = match &self.choice {
            Choice::Names(names) => names.iter().cloned().partition(|name| nodes.named(name).is_some()),
            Choice::Words(words) => {
                let missing = words.iter().filter(|word| lookup(nodes, word).is_empty()).map(|word| bare(word).into());
                (words.iter().flat_map(|word| lookup(nodes, word)).unique().collect(), missing.unique().collect())
            }
            Choice::Selector(selector) => {
                let found = names(nodes, |node| selector.matches(&node.metadata.labels));
                ensure!(
                    !found.is_empty() || self.ignore_not_found,
                    "no node matches the selector {:?}",
                    selector.to_string()
                );
                (found, Vec::new())
            }
        };
        let unknown = |word: &Str| match nearest(word, nodes.iter().map(|node| node.name().as_str())).as_slice() {
            [] => format!("no node has the name or address {word:?}"),
            near => format!("no node has the name or address {word:?}; did you mean {}?", near.join(" or ")),
        };
        ensure!(missing.is_empty() || self.ignore_not_found, missing.iter().map(unknown).join("; "));
        Ok(Resolved { nodes: found, missing })
    }
}

fn names(nodes: &Store<Node>, is_wanted: impl Fn(&Node) -> bool) -> Vec<Str> {
    nodes.iter().filter(|node| is_wanted(node)).map(|node| node.name().clone()).collect()
}

fn bare(word: &str) -> &str {
    let prefixes = ["node/", "nodes/", "no/", "Node/"];
    prefixes.iter().find_map(|prefix| word.strip_prefix(prefix)).unwrap_or(word)
}

fn lookup(nodes: &Store<Node>, word: &str) -> Vec<Str> {
    if let Some(node) = nodes.named(bare(word)) {
        return vec![node.name().clone()];
    }
    // One IPv6 address has many spellings.
    let ip = word.parse::<IpAddr>().ok();
    let is_same = |address: &str| address.eq_ignore_ascii_case(word) || (ip.is_some() && address.parse().ok() == ip);
    names(nodes, |node| node.status.addresses.iter().any(|entry| is_same(&entry.address)))
}
