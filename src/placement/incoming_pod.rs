//! A replacement, with all that can be worked out about it before anything moves.

use std::sync::Arc;

use super::cluster::Cluster;
use super::devices;
use super::filters::pod_affinity::PodAffinity;
use super::filters::spread::Constraint;
use super::filters::volume_binding::Volumes;
use super::filters::{NodeRules, declared_features};
use super::load::Load;
use super::query::Term;
use super::replacement::{DEFAULT_SCHEDULER, replacement_of};
use super::shortlist::Shortlist;
use crate::projects;
use crate::snapshot::{Pod, Str};

/// Equal for pods with the same node rules, requests and host ports.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DemandId(usize);

pub struct IncomingPod<'a> {
    pub pod: Pod,
    /// The UID of the controller that creates it.
    pub owner: Option<Str>,
    pub rules: NodeRules,
    pub load: Load,
    pub volumes: Volumes<'a>,
    pub anti_affinity_terms: Vec<Term>,
    pub affinity: PodAffinity,
    pub spread: Vec<Constraint>,
    pub shortlist: Arc<Shortlist<'a>>,
    /// Its requests that are left out of its load, as a DeviceClass serves them.
    devices: Vec<Str>,
}

impl<'a> IncomingPod<'a> {
    pub fn new(cluster: &Cluster<'a>, original: &Pod) -> Self {
        let pod = replacement_of(cluster.snapshot, original);
        let (mut rules, mut load, anti_affinity_terms) =
            (NodeRules::of(&pod.spec), Load::of(cluster.snapshot, &pod), Term::anti_affinity_of(&pod));
        let devices = devices::served_by_a_class(cluster, original);
        load.requested.leave_out(&devices);
        if cluster.declares_features {
            rules.features = declared_features::required_by(&pod.spec);
        }
        Self {
            devices,
            volumes: Volumes::of(cluster.snapshot, &pod, original.is_in_stateful_set()),
            affinity: PodAffinity::of(cluster, &pod, &anti_affinity_terms),
            spread: Constraint::all_of(cluster, &pod, &rules),
            shortlist: cluster.nodes_with_capacity(&rules, &load, None),
            owner: original.metadata.controller().map(|owner| owner.uid.clone()),
            pod,
            rules,
            load,
            anti_affinity_terms,
        }
    }

    /// Such pods share a shortlist, which lives as long as the cluster.
    pub fn demand(&self) -> DemandId {
        DemandId(Arc::as_ptr(&self.shortlist).addr())
    }

    pub fn priority(&self) -> i32 {
        self.pod.spec.priority
    }

    pub fn may_preempt(&self) -> bool {
        self.pod.spec.preemption_policy != "Never"
    }

    /// A pod that names its node goes there with no scheduler involved.
    pub fn is_pinned(&self) -> bool {
        !self.pod.spec.node_name.is_empty()
    }

    /// Whether another pod's arrival can open a node to it.
    pub fn may_wait_for_others(&self) -> bool {
        self.affinity.has_affinity_terms() || !self.spread.is_empty()
    }

    /// Another scheduler has other rules, so neither a fit nor a refusal here says anything.
    pub fn other_scheduler(&self) -> Option<&str> {
        Some(self.pod.spec.scheduler_name.as_str())
            .filter(|name| !["", DEFAULT_SCHEDULER].contains(name) && !projects::has_default_filters(name))
    }

    /// What could still keep it off a node that passes every filter.
    pub fn doubt(&self) -> Option<String> {
        let spec = &self.pod.spec;
        let doubts = [
            (!spec.resource_claims.is_empty(), "it claims dynamic resources, which are not modelled"),
            (spec.scheduling_group.is_some(), "it belongs to a gang, which is scheduled as a whole or not at all"),
            (!spec.scheduling_gates.is_empty(), "its replacement waits until something lifts its scheduling gates"),
            (self.affinity.is_undecidable, "a pod affinity term selects namespaces by label, and they are unknown"),
        ];
        let doubt = doubts.into_iter().find(|(applies, _)| *applies);
        let device = || {
            self.devices.first().map(|name| format!("a DeviceClass serves its {name}, and devices are not modelled"))
        };
        doubt.map(|(_, doubt)| doubt.to_owned()).or_else(device).or_else(|| self.volumes.doubt.clone())
    }
}
