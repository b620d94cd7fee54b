//! NodeAffinity: the node selector and the required node affinity.

use crate::snapshot::{Labels, Node, NodeSelector, PodSpec};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct NodeAffinity {
    selector: Labels,
    required: Option<NodeSelector>,
}

impl NodeAffinity {
    pub fn of(spec: &PodSpec) -> Self {
        Self { selector: spec.node_selector.clone(), required: spec.node_affinity().cloned() }
    }

    pub fn allows(&self, node: &Node) -> bool {
        self.selector.is_subset_of(&node.metadata.labels)
            && self.required.as_ref().is_none_or(|required| selects(required, node))
    }
}

/// Any one term will do, but an empty term selects nothing.
pub fn selects(selector: &NodeSelector, node: &Node) -> bool {
    selector.node_selector_terms.iter().any(|term| {
        !(term.match_expressions.is_empty() && term.match_fields.is_empty())
            && term.match_expressions.iter().all(|rule| rule.accepts(node.metadata.labels.get(&rule.key)))
            && term.match_fields.iter().all(|rule| rule.accepts((rule.key == "metadata.name").then_some(node.name())))
    })
}
