//! NodePorts: two pods cannot listen on the same port of a node.

use super::resources::is_sidecar;
use crate::placement::reason::{Reason, Verdict};
use crate::snapshot::{PodSpec, Str};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct HostPort {
    number: u16,
    protocol: Str,
    /// `None` is every address.
    address: Option<Str>,
}

pub fn of(spec: &PodSpec) -> Vec<HostPort> {
    let lasting = spec.containers.iter().chain(spec.init_containers.iter().filter(|init| is_sidecar(init)));
    let ports = lasting.flat_map(|container| container.ports.iter()).filter_map(|port| {
        // On the host's network the API server fills this in, for pods but not for templates.
        let number = if port.host_port == 0 && spec.host_network { port.container_port } else { port.host_port };
        (number != 0).then(|| HostPort {
            number,
            protocol: if port.protocol.is_empty() { "TCP".into() } else { port.protocol.clone() },
            address: Some(port.host_ip.clone()).filter(|address| !address.is_empty() && address != "0.0.0.0"),
        })
    });
    ports.collect()
}

pub fn check(wanted: &[HostPort], taken: &[HostPort]) -> Verdict<'static> {
    let clash = |a: &HostPort, b: &HostPort| {
        a.number == b.number
            && a.protocol == b.protocol
            && (a.address.is_none() || b.address.is_none() || a.address == b.address)
    };
    Reason::Ports.unless(!wanted.iter().any(|port| taken.iter().any(|other| clash(port, other))))
}
