//! Lets the pods of a workload share the parts that they have in common, which is nearly all.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use super::{
    Affinity, Annotations, Container, ContainerStatus, Controller, Labels, List, Meta, Mount, OwnerRef, Pod, PodSpec,
    Resources, Spread, Toleration, Volume,
};

#[derive(Default)]
pub struct Pool {
    labels: Shared<Labels>,
    annotations: Shared<Annotations>,
    owners: Shared<List<OwnerRef>>,
    affinities: Shared<Option<Arc<Affinity>>>,
    tolerations: Shared<List<Toleration>>,
    spreads: Shared<List<Spread>>,
    resources: Shared<Resources>,
    containers: Shared<List<Container>>,
    volumes: Shared<List<Volume>>,
    statuses: Shared<List<ContainerStatus>>,
}

impl Pool {
    pub(super) fn shrink_pod(&mut self, pod: &mut Pod) {
        self.shrink_meta(&mut pod.metadata);
        self.shrink_spec(&mut pod.spec);
        for amounts in
            [&mut pod.status.allocated_resources, &mut pod.status.resources.requests, &mut pod.status.resources.limits]
        {
            self.resources.share(amounts);
        }
        self.statuses.share(&mut pod.status.container_statuses);
        self.statuses.share(&mut pod.status.init_container_statuses);
    }

    pub(super) fn shrink_controller(&mut self, controller: &mut Controller) {
        self.shrink_meta(&mut controller.metadata);
        self.shrink_meta(&mut controller.spec.template.metadata);
        self.shrink_spec(&mut controller.spec.template.spec);
    }

    fn shrink_meta(&mut self, meta: &mut Meta) {
        self.labels.share(&mut meta.labels);
        self.annotations.share(&mut meta.annotations);
        self.owners.share(&mut meta.owner_references);
    }

    /// Volumes that hold no data go, not least because the service account's has a new name in every pod.
    fn shrink_spec(&mut self, spec: &mut PodSpec) {
        let holds_data = |volume: &&Volume| Volume { name: volume.name.clone(), ..Volume::default() } != **volume;
        spec.volumes = spec.volumes.iter().filter(holds_data).cloned().collect();
        let is_kept = |mount: &&Mount| {
            !mount.bind_mount_options.is_empty() || spec.volumes.iter().any(|volume| volume.name == mount.name)
        };
        for containers in [&mut spec.containers, &mut spec.init_containers] {
            let slim = containers.iter().cloned().map(|mut container| {
                container.volume_mounts = container.volume_mounts.iter().filter(is_kept).cloned().collect();
                self.resources.share(&mut container.resources.requests);
                self.resources.share(&mut container.resources.limits);
                container
            });
            *containers = slim.collect();
            self.containers.share(containers);
        }
        self.volumes.share(&mut spec.volumes);
        self.labels.share(&mut spec.node_selector);
        self.affinities.share(&mut spec.affinity);
        self.tolerations.share(&mut spec.tolerations);
        self.spreads.share(&mut spec.topology_spread_constraints);
    }
}

/// The first of each value seen. Only for types whose clones share their memory.
#[derive(Default)]
struct Shared<T>(HashSet<T>);

impl<T: Clone + Eq + Hash> Shared<T> {
    fn share(&mut self, value: &mut T) {
        match self.0.get(value) {
            Some(first) => *value = first.clone(),
            None => drop(self.0.insert(value.clone())),
        }
    }
}
