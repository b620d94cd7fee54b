//! NodeVolumeLimits: a CSI driver can attach only so many volumes to a node.

use std::collections::BTreeSet;

use crate::placement::reason::{Reason, Verdict};
use crate::snapshot::{CsiSource, Node, Snapshot, Str};

pub struct AttachLimits {
    by_driver: Vec<(Str, usize)>,
    /// A volume holds its slot until it is detached, even when no pod uses it any more.
    attachments: BTreeSet<CsiSource>,
}

impl AttachLimits {
    pub fn of(snapshot: &Snapshot, node: &Node) -> Self {
        let drivers = snapshot.csi_nodes.named(node.name()).into_iter().flat_map(|csi| csi.spec.drivers.iter());
        let limits = drivers.filter_map(|driver| Some((driver.name.clone(), driver.allocatable.as_ref()?.count?)));
        let attachments = snapshot.attachments.on_node(node.name()).filter_map(|attachment| {
            snapshot.volumes.named(attachment.spec.source.persistent_volume_name.as_ref()?)?.csi()
        });
        Self {
            by_driver: limits.map(|(driver, count)| (driver, count as usize)).collect(),
            attachments: attachments.collect(),
        }
    }

    /// A volume that the node's pods already use takes no new slot.
    pub fn check(&self, wanted: &BTreeSet<CsiSource>, used: &BTreeSet<CsiSource>) -> Verdict<'static> {
        let has_slots = |(driver, limit): &(Str, usize)| {
            let new = wanted.difference(used).filter(|volume| volume.driver == driver).count();
            new == 0 || new + used.union(&self.attachments).filter(|volume| volume.driver == driver).count() <= *limit
        };
        let is_far_from_it = |(_, limit): &(Str, usize)| wanted.len() + used.len() + self.attachments.len() <= *limit;
        Reason::AttachLimit
            .unless(wanted.is_empty() || self.by_driver.iter().all(|d| is_far_from_it(d) || has_slots(d)))
    }
}
