//! The nodes that could take a pod before anything has moved. Pods that ask the same share one.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::cluster::{Cluster, NodeIndex};
use super::filters::ports::HostPort;
use super::filters::resources::Amounts;
use super::filters::survey::Outlook;
use super::filters::{NodeRules, check_capacity};
use super::load::Load;
use super::reason::{Refusals, Verdict};
use crate::memo::Memo;

#[derive(Clone)]
pub struct Shortlist<'a> {
    pub nodes: FixedBitSet,
    /// Of all the other nodes.
    pub refusals: Refusals<'a>,
}

impl<'a> Shortlist<'a> {
    pub fn narrowed(mut self, check: impl Fn(NodeIndex) -> Verdict<'a>) -> Self {
        for node in self.nodes.clone().ones() {
            let verdict = check(node);
            self.nodes.set(node, verdict.is_ok());
            self.refusals.add(verdict);
        }
        self
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Demand {
    rules: NodeRules,
    requested: Amounts,
    ports: Vec<HostPort>,
    preempting_below: Option<i32>,
}

#[derive(Default)]
pub struct Shortlists<'a> {
    by_rules: Memo<NodeRules, Shortlist<'a>>,
    by_demand: Memo<Demand, Shortlist<'a>>,
    pub by_outlook: Memo<Outlook, Shortlist<'a>>,
}

impl<'a> Cluster<'a> {
    pub fn nodes_allowing(&self, rules: &NodeRules) -> Arc<Shortlist<'a>> {
        self.shortlists.by_rules.get(rules.clone(), |rules| {
            let mut nodes = FixedBitSet::with_capacity(self.nodes.len());
            nodes.insert_range(..);
            Shortlist { nodes, refusals: Refusals::default() }.narrowed(|node| rules.check(self.nodes[node].node))
        })
    }

    pub fn nodes_with_capacity(
        &self,
        rules: &NodeRules,
        load: &Load,
        preempting_below: Option<i32>,
    ) -> Arc<Shortlist<'a>> {
        let (requested, ports) = (load.requested.clone(), load.ports.clone());
        self.shortlists.by_demand.get(Demand { rules: rules.clone(), requested, ports, preempting_below }, |_| {
            let thinned = preempting_below.map(|priority| self.loads_from(priority));
            Shortlist::clone(&self.nodes_allowing(rules)).narrowed(|id| {
                let info = &self.nodes[id];
                check_capacity(load, info, thinned.as_ref().map_or(&info.load, |loads| &loads[id]))
            })
        })
    }
}
