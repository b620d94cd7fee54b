//! Whether a node that an autoscaler adds would take a pod. It is taken for a fresh copy of one that it manages.

use super::{Filters, check_capacity};

impl Filters<'_, '_> {
    pub fn fits_a_new_node(&self) -> bool {
        let incoming = self.incoming;
        self.claims.is_ok()
            && self.state.scene.cluster.node_templates().iter().any(|template| {
                let (node, info) = (template.like, &self.state.scene.cluster.nodes[template.like]);
                let mut shared_domains = self.spread.iter().filter(|skew| !skew.census.domains.is_per_node);
                incoming.rules.check(&template.node).is_ok()
                    && check_capacity(&incoming.load, info, &template.daemons).is_ok()
                    && incoming.volumes.check(&template.node).is_ok()
                    && shared_domains.all(|skew| skew.check(node, &template.node, None).is_ok())
                    && self.affinity.allows_a_copy_of(node)
            })
    }
}
