//! One bridge that joins the hosts. No host has a default route.
//!
//! | Addresses | Use |
//! |---|---|
//! | 198.18.0.N | Host N: the nodes from 1, and then the client |
//! | 198.18.N.0/24 | The pods of node N |
//! | 198.19.0.0/24 | Services |

use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::Result;

use super::NODES;
use super::host::Host;
use super::tools::{Tools, run};
use crate::control_plane::SERVICE_RANGE;

pub(super) const CLUSTER_RANGE: &str = "198.18.0.0/16";
/// The cluster's range and that of Services together.
pub(super) const LAB_RANGE: &str = "198.18.0.0/15";

/// A host's place on the bridge.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Port(u8);

impl Port {
    pub(super) const CLIENT: Self = Self(NODES.len() as u8 + 1);

    pub(super) fn of_nodes() -> impl Iterator<Item = (&'static str, Self)> {
        NODES.into_iter().zip((1..).map(Self))
    }

    pub(super) fn address(self) -> Ipv4Addr {
        Ipv4Addr::new(198, 18, 0, self.0)
    }

    pub(super) fn pod_range(self) -> String {
        format!("198.18.{}.0/24", self.0)
    }
}

pub(super) struct Switch<'a> {
    pub(super) host: &'a Host,
    pub(super) tools: &'a Tools,
}

impl Switch<'_> {
    pub(super) fn make_bridge(&self) -> Result<()> {
        self.ip("link add name switch up type bridge")
    }

    pub(super) fn plug(&self, host: &mut Host, port: Port) -> Result<()> {
        let Port(number) = port;
        self.ip(&format!("link add port{number} up master switch type veth peer name eth0 netns {}", host.pid()))?;
        // The same hardware address at each boot keeps the neighbours' ARP caches true.
        host.run(&format!("ip link set eth0 address 02:00:00:00:00:{number:02x} up"))?;
        host.run(&format!("ip address add {}/24 dev eth0", port.address()))?;
        host.run(&format!("ip route add {SERVICE_RANGE} dev eth0"))?;
        Port::of_nodes()
            .filter(|(_, other)| *other != port)
            .try_for_each(|(_, other)| host.run(&format!("ip route add {} via {}", other.pod_range(), other.address())))
    }

    pub(super) fn unplug(&self, Port(number): Port) -> Result<()> {
        self.ip(&format!("link delete port{number}"))
    }

    /// From outside the switch's PID namespace, where other hosts can be named by their PIDs.
    fn ip(&self, arguments: &str) -> Result<()> {
        let entrance = self.host.entrance();
        let mut command = Command::new(&entrance[0]);
        command.args(&entrance[1..]).arg("ip").args(arguments.split(' ')).envs(self.tools.environment.clone());
        run(&mut command).map(drop)
    }
}
