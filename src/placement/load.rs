//! What pods take up on a node.

use std::collections::BTreeSet;

use super::filters::ports::{self, HostPort};
use super::filters::resources::{self, Amounts};
use crate::snapshot::{CsiSource, InlineDisk, Pod, Snapshot};

#[derive(Clone, Default)]
pub struct Load {
    pub requested: Amounts,
    pub ports: Vec<HostPort>,
    pub attached: BTreeSet<CsiSource>,
    pub disks: Vec<InlineDisk>,
}

impl Load {
    pub fn of(snapshot: &Snapshot, pod: &Pod) -> Self {
        Self {
            requested: Amounts::requested_by(&resources::requests(pod)),
            ports: ports::of(&pod.spec),
            attached: snapshot.claims_of(pod).filter_map(|claim| snapshot.volume_of(claim)?.csi()).collect(),
            disks: pod.spec.volumes.iter().filter_map(|volume| volume.disk.as_deref().cloned()).collect(),
        }
    }

    pub fn total<'p>(snapshot: &Snapshot, pods: impl Iterator<Item = &'p Pod>) -> Self {
        let mut total = Self::default();
        pods.for_each(|pod| total.add(&Self::of(snapshot, pod)));
        total
    }

    pub fn add(&mut self, other: &Self) {
        self.requested.add(&other.requested);
        self.ports.extend_from_slice(&other.ports);
        self.attached.extend(other.attached.iter().cloned());
        self.disks.extend_from_slice(&other.disks);
    }
}
