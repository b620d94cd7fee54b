//! VolumeZone: older volumes carry their zone and region as labels.

use crate::placement::reason::{Reason, Verdict};
use crate::snapshot::{Node, PersistentVolume};

/// Each key, and the node label that stands in for it.
const KEYS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

pub fn check(volume: &PersistentVolume, node: &Node) -> Verdict<'static> {
    let labels = &node.metadata.labels;
    let agrees = |(key, successor): &(&str, &str)| {
        volume.metadata.labels.get(key).is_none_or(|listed| {
            labels.get(key).or(labels.get(successor)).is_some_and(|own| listed.split("__").any(|zone| zone == own))
        })
    };
    // A node with none of the labels is taken to be in a cluster of one zone.
    Reason::VolumeZone.unless(KEYS.iter().all(agrees) || !KEYS.iter().any(|(key, _)| labels.has(key)))
}
