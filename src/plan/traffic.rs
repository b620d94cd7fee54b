//! How a pod that stands behind a Service is taken out of it, and `drops-requests` where it cannot be.

use super::{Action, Code, Finding, Inputs, PodPlan, Remedy, Right, Severity};
use crate::projects;
use crate::snapshot::{Container, Pod, Service};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Traffic {
    /// No Service sends it any, or its preStop hook gives the proxies time enough.
    #[default]
    Nothing,
    /// It is marked not Ready for the delay before it is told to stop.
    LeavesFirst,
    /// That is not allowed, so it only waits for the delay after a replacement is ready.
    Pauses,
}

/// An ExternalName Service ignores its selector.
fn services<'a>(inputs: Inputs<'a>, pod: &'a Pod) -> impl Iterator<Item = &'a Service> {
    inputs.snapshot.services.selecting(pod).map(AsRef::as_ref).filter(|service| service.spec.kind != "ExternalName")
}

pub fn of(inputs: Inputs<'_>, pod: &Pod) -> Traffic {
    let heeds_readiness = |service: &Service| !service.spec.publish_not_ready_addresses;
    let may_be_routed = || !inputs.snapshot.services.is_known() || services(inputs, pod).any(heeds_readiness);
    match () {
        () if inputs.settings.traffic_delay.is_zero() || sleeps_first(inputs, pod) || !may_be_routed() => {
            Traffic::Nothing
        }
        () if inputs.lacks(Right::MarkUnready, &pod.metadata.namespace) => Traffic::Pauses,
        () => Traffic::LeavesFirst,
    }
}

/// The containers that take requests: those that declare a port, or else all of them.
fn servers(pod: &Pod) -> impl Iterator<Item = &Container> {
    let declare_ports = pod.spec.containers.iter().any(|container| !container.ports.is_empty());
    pod.spec.containers.iter().filter(move |container| !declare_ports || !container.ports.is_empty())
}

fn sleeps_first(inputs: Inputs<'_>, pod: &Pod) -> bool {
    let sleep = servers(pod).map(|container| container.lifecycle.map_or(0, |it| it.pre_stop_sleep_seconds)).min();
    let grace = inputs.settings.grace_seconds_for(pod);
    sleep.unwrap_or(0).min(grace) as f64 >= inputs.settings.traffic_delay.as_secs_f64()
}

/// The probe of a mesh's proxy says nothing of the application.
fn has_readiness_probe(pod: &Pod) -> bool {
    let own = || pod.spec.all_containers().filter(|it| !projects::is_mesh_container(&it.name));
    let is_gateway = pod.spec.containers.iter().all(|it| projects::is_mesh_container(&it.name));
    let is_probed = |container: &Container| container.readiness_probe.is_some();
    own().any(is_probed) || (is_gateway && pod.spec.containers.iter().any(is_probed))
}

pub fn check(inputs: Inputs<'_>, entry: &PodPlan) -> Option<Finding> {
    let pod = &entry.pod;
    if !entry.moves() || !pod.is_healthy() || inputs.settings.traffic_delay.is_zero() {
        return None;
    }
    let name = &services(inputs, pod).next()?.metadata.name;
    // A headless one is how the members of a set find each other, and no proxy routes by it.
    let ignores_readiness = |it: &&Service| it.spec.publish_not_ready_addresses && it.spec.cluster_ip != "None";
    let (message, advice, gist) = if entry.action == Action::Surge && !has_readiness_probe(pod) {
        (
            format!("With no readiness probe, its replacement gets requests from Service {name} before it listens."),
            "add a readinessProbe",
            "add a readinessProbe, or a new pod gets requests too early",
        )
    } else if entry.traffic == Traffic::Pauses {
        let message =
            format!("It cannot be taken out of Service {name} first, as this user may not patch pods/status.");
        (
            message,
            "have patch on pods/status granted, or add a preStop sleep",
            "this user may not patch pods/status; grant that, or add a preStop sleep",
        )
    } else {
        let service = services(inputs, pod).find(ignores_readiness)?;
        let message = format!(
            "Service {} has publishNotReadyAddresses, so it gets requests until it is gone.",
            service.metadata.name
        );
        (
            message,
            "route requests through a Service without publishNotReadyAddresses",
            "behind a Service with publishNotReadyAddresses; route through one without",
        )
    };
    Some(
        Finding::new(Code::DropsRequests, Severity::Warning, message)
            .in_short(gist)
            .or(Remedy::Advice(advice.into()))
            .about(entry),
    )
}
