//! The pod that an owner would create next.
//!
//! It comes from the owner's template. What the live pod has beyond that was added by admission and
//! will be added again, unless the template has been edited since: then only the evident additions carry over.

use std::borrow::Cow;
use std::sync::Arc;

use crate::projects;
use crate::snapshot::{
    Affinity, Container, Controller, Labels, List, Meta, Pod, PodSpec, PodTemplate, Requirements, Snapshot, Str,
    Toleration, Volume,
};

const REVISION_LABEL: &str = "controller-revision-hash";
/// Controllers put these on a pod beside the labels of the template.
const IDENTITY_LABELS: [&str; 5] = [
    REVISION_LABEL,
    "pod-template-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
];
pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

pub fn replacement_of(snapshot: &Snapshot, live: &Pod) -> Pod {
    let owner = snapshot.direct_owner(live).map(AsRef::as_ref);
    let template = snapshot.template_of(live).filter(|template| !template.spec.containers.is_empty());
    let (labels, spec) = match template.filter(|_| !owner.is_some_and(|owner| is_held_back(owner, live))) {
        Some(template) => {
            let is_edited = owner.is_some_and(|owner| may_be_edited(owner, live));
            (labels(template, owner, live), Merge { template: &template.spec, live, is_edited }.spec())
        }
        None => (live.metadata.labels.clone(), PodSpec { node_name: Str::default(), ..live.spec.clone() }),
    };
    let (name, namespace) = (live.metadata.name.clone(), live.metadata.namespace.clone());
    Pod { metadata: Meta { name, namespace, labels, ..Meta::default() }, spec, ..Pod::default() }
}

/// A StatefulSet recreates the members below its partition as they were.
fn is_held_back(owner: &Controller, live: &Pod) -> bool {
    let update = owner.spec.update_strategy.rolling_update.as_ref();
    let position = live.ordinal().map(|ordinal| ordinal.saturating_sub(owner.spec.ordinals.start));
    update.zip(position).is_some_and(|(update, position)| position < update.partition)
}

fn may_be_edited(owner: &Controller, live: &Pod) -> bool {
    match live.metadata.labels.get(REVISION_LABEL).filter(|_| !owner.status.update_revision.is_empty()) {
        Some(revision) => revision != owner.status.update_revision,
        // A Deployment makes a new ReplicaSet rather than edit one.
        None => owner.metadata.generation > 1 && owner.metadata.controller().is_none(),
    }
}

fn labels(template: &PodTemplate, owner: Option<&Controller>, live: &Pod) -> Labels {
    let own = &template.metadata.labels;
    let next_revision = owner.map(|owner| owner.status.update_revision.as_str()).filter(|next| !next.is_empty());
    let identity = live.metadata.labels.iter().filter(|(key, _)| IDENTITY_LABELS.contains(key) && !own.has(key));
    let identity = identity.map(|(key, value)| (key, next_revision.filter(|_| key == REVISION_LABEL).unwrap_or(value)));
    own.iter().chain(identity).collect()
}

struct Merge<'a> {
    template: &'a PodSpec,
    live: &'a Pod,
    is_edited: bool,
}

impl Merge<'_> {
    fn spec(&self) -> PodSpec {
        let (template, live) = (self.template, &self.live.spec);
        let admitted = if self.is_edited { Cow::Owned(PodSpec::default()) } else { Cow::Borrowed(live) };
        let has_default_scheduler = ["", DEFAULT_SCHEDULER].contains(&template.scheduler_name.as_str());
        PodSpec {
            node_selector: self.node_selector(),
            affinity: affinity(template, &admitted),
            tolerations: self.tolerations(),
            topology_spread_constraints: either(
                &template.topology_spread_constraints,
                &admitted.topology_spread_constraints,
            ),
            scheduler_name: if has_default_scheduler { &admitted } else { template }.scheduler_name.clone(),
            priority: live.priority,
            priority_class_name: live.priority_class_name.clone(),
            preemption_policy: live.preemption_policy.clone(),
            containers: self.containers(&template.containers, &live.containers),
            init_containers: self.containers(&template.init_containers, &live.init_containers),
            overhead: live.overhead.clone(),
            resource_claims: either(&template.resource_claims, &admitted.resource_claims),
            scheduling_group: template.scheduling_group.or(admitted.scheduling_group),
            volumes: self.volumes(),
            ..template.clone()
        }
    }

    /// A RuntimeClass adds a selector and tolerations.
    fn keeps_node_rules(&self) -> bool {
        !self.is_edited || self.template.runtime_class_name.is_some()
    }

    fn node_selector(&self) -> Labels {
        let own = &self.template.node_selector;
        let added = self.live.spec.node_selector.iter().filter(|(key, _)| self.keeps_node_rules() && !own.has(key));
        own.iter().chain(added).collect()
    }

    fn tolerations(&self) -> List<Toleration> {
        let own = &self.template.tolerations;
        let is_for_a_device = |key: &str| self.template.all_containers().any(|c| c.resources.limits.get(key).is_some());
        let added = self.live.spec.tolerations.iter().filter(|toleration| !own.contains(toleration));
        let added = added.filter(|toleration| self.keeps_node_rules() || is_for_a_device(&toleration.key));
        own.iter().chain(added).cloned().collect()
    }

    fn containers(&self, own: &[Container], live: &[Container]) -> List<Container> {
        let is_injected = |name: &str| !self.is_edited || projects::is_injected(name);
        let mut merged: Vec<_> = own.iter().map(|container| self.container(container, live)).collect();
        // The order matters, since a sidecar runs beside the init containers that follow it.
        for (position, container) in live.iter().enumerate() {
            if !own.iter().any(|own| own.name == container.name) && is_injected(&container.name) {
                merged.insert(position.min(merged.len()), container.clone());
            }
        }
        merged.into_iter().collect()
    }

    fn container(&self, own: &Container, live: &[Container]) -> Container {
        let annotations = &self.live.metadata.annotations;
        let resources = match live.iter().find(|live| live.name == own.name) {
            // A vertical autoscaler overrides the template.
            Some(live) if projects::is_resized(self.live) => live.resources.clone(),
            Some(live) if !self.is_edited || annotations.has("kubernetes.io/limit-ranger") => Requirements {
                requests: own.resources.requests.or(&own.resources.limits).or(&live.resources.requests),
                limits: own.resources.limits.or(&live.resources.limits),
            },
            _ => own.resources.clone(),
        };
        Container { resources, ..own.clone() }
    }

    /// A StatefulSet member's own claims take the place of template volumes of the same name.
    fn volumes(&self) -> List<Volume> {
        let own = &self.template.volumes;
        let is_members_claim = |volume: &Volume| {
            let claim = volume.persistent_volume_claim.as_ref().filter(|_| self.live.is_in_stateful_set());
            claim.is_some_and(|claim| claim.claim_name == format!("{}-{}", volume.name, self.live.metadata.name))
        };
        let is_added = |volume: &Volume| !self.is_edited && !own.iter().any(|own| own.name == volume.name);
        let kept: Vec<_> = self.live.spec.volumes.iter().filter(|v| is_members_claim(v) || is_added(v)).collect();
        let others = own.iter().filter(|volume| !kept.iter().any(|kept| kept.name == volume.name));
        others.chain(kept.iter().copied()).cloned().collect()
    }
}

fn either<T: Clone>(own: &List<T>, admitted: &List<T>) -> List<T> {
    if own.is_empty() { admitted } else { own }.clone()
}

fn affinity(own: &PodSpec, admitted: &PodSpec) -> Option<Arc<Affinity>> {
    let source = |has: fn(&PodSpec) -> bool| if has(own) { own } else { admitted }.affinity.as_deref();
    own.affinity.as_ref().or(admitted.affinity.as_ref())?;
    Some(Arc::new(Affinity {
        node_affinity: source(|spec| spec.node_affinity().is_some()).and_then(|a| a.node_affinity.clone()),
        pod_affinity: source(|spec| !spec.pod_affinity().is_empty()).and_then(|a| a.pod_affinity.clone()),
        pod_anti_affinity: source(|spec| !spec.pod_anti_affinity().is_empty())
            .and_then(|a| a.pod_anti_affinity.clone()),
    }))
}
