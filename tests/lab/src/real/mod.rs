//! Real nodes: kubelet, containerd, runc, CNI and kube-proxy, each node in namespaces of its own.
//!
//! ```
//! use lab::*;
//!
//! let Some(lab) = RealLab::or_skip(ProxyMode::Iptables) else { return };
//! lab.add_on(&["node-a"], [deployment("web", 1).serving(Server::GRACEFUL), http_service("web")]);
//! let load = lab.load("web");
//! lab.drain("node-a").exits(Exit::Done);
//! assert_eq!(load.finish().failed(), 0);
//! ```
//!
//! They have no resource limits, logs, exec, DNS or CSI.

mod daemons;
mod guest;
mod host;
mod image;
mod load;
mod network;
mod remote;
mod site;
mod tools;
mod workloads;

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, ensure};

use crate::cluster::Lab;
use crate::install::{has_kubernetes, take_turn};
use crate::kind::Kind;
use crate::kubelets::Nodes;
use crate::objects::Object;
use crate::wait::{Task, wait_until};
pub use guest::run_as_guest;
pub use load::{Connection, Exchange, Failure, Load, Traffic};
pub use remote::NodeAction;
use site::Site;
pub use workloads::{OnSigterm, Server, http_service};

pub const NODES: [&str; 3] = ["node-a", "node-b", "node-c"];
const REQUIRE_VARIABLE: &str = "LAB_REQUIRE_REAL_NODES";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ProxyMode {
    Iptables,
    Nftables,
}

/// A cluster of the three Ready [`NODES`]. It dereferences to its [`Lab`].
///
/// A user has one at a time, and the next waits: a starved kube-proxy would fail requests by itself.
pub struct RealLab {
    _remote: Task,
    site: Arc<Site>,
    lab: Lab,
    _turn: File,
}

impl RealLab {
    /// Where this machine cannot have real nodes, it says so and returns nothing, or panics if
    /// `LAB_REQUIRE_REAL_NODES` is 1.
    #[track_caller]
    pub fn or_skip(mode: ProxyMode) -> Option<Self> {
        let Err(reason) = check_support(mode) else {
            return Some(Self::start(mode).unwrap_or_else(|error| panic!("{error:#}")));
        };
        let is_required = env::var_os(REQUIRE_VARIABLE).is_some_and(|value| value == "1");
        assert!(!is_required, "{REQUIRE_VARIABLE} is 1, but {reason:#}");
        // The test harness would swallow `eprintln!`.
        let _ = writeln!(io::stderr(), "SKIPPED {}: {reason:#}", thread::current().name().unwrap_or_default());
        None
    }

    fn start(mode: ProxyMode) -> Result<Self> {
        let _turn = take_turn("real-nodes")?;
        let lab = Lab::start_for(Nodes::Real)?;
        let site = Arc::new(Site::build(&lab, mode)?);
        let lab = Self { _remote: remote::take_requests(&site)?, site, lab, _turn };
        for node in NODES {
            lab.site.boot(node).with_context(|| format!("boot {node}\n{}", lab.site.logs()))?;
        }
        lab.await_schedulable(&NODES);
        lab.site.boot_client()?;
        Ok(lab)
    }

    /// Creates the objects with their pods on those nodes, and waits until all are ready.
    #[track_caller]
    pub fn add_on(&self, nodes: &[&str], objects: impl IntoIterator<Item = Object>) {
        self.placing_on(nodes, || self.add(objects));
    }

    /// Makes a change while only those nodes are schedulable, and waits until all pods are ready.
    /// Every node is then uncordoned.
    #[track_caller]
    pub fn placing_on(&self, nodes: &[&str], change: impl FnOnce()) {
        self.uncordon_only(nodes);
        change();
        self.await_ready_pods();
        self.uncordon_only(&NODES);
        self.settle();
    }

    /// Waits until every workload has its pods, all of them ready, and no other pod is left.
    #[track_caller]
    pub fn await_ready_pods(&self) {
        wait_until("every pod to be ready", || {
            self.still_busy().is_none() && self.list(Kind::Pod).iter().all(Object::is_ready)
        });
    }

    /// Everything on the node dies at once. It looks Ready for most of a minute.
    #[track_caller]
    pub fn power_off(&self, node: &str) {
        self.site.power_off(node).expect("power a node off");
    }

    /// Starts a node that is off, with a new boot ID. It returns before the kubelet has reported.
    #[track_caller]
    pub fn boot(&self, node: &str) {
        self.site.boot(node).expect("boot a node");
    }

    /// Kills containerd. The containers run on, and the kubelet renews its Lease.
    #[track_caller]
    pub fn kill_runtime(&self, node: &str) {
        self.site.kill_runtime(node).expect("kill a runtime");
    }

    #[track_caller]
    pub fn start_runtime(&self, node: &str) {
        self.site.start_runtime(node).expect("start a runtime");
    }

    /// A folder that shows the files as the node's daemons see them, until it is powered off.
    #[track_caller]
    pub fn root_of(&self, node: &str) -> PathBuf {
        self.site.on(node, |host| Ok(format!("/proc/{}/root", host.pid()).into())).expect("a node that is on")
    }

    fn uncordon_only(&self, nodes: &[&str]) {
        NODES.iter().for_each(|node| self.set_cordon(node, !nodes.contains(node)));
        self.await_schedulable(nodes);
    }

    /// A cordon's taint follows it by a moment, and by then the scheduler knows too.
    fn await_schedulable(&self, nodes: &[&str]) {
        let is_as_wanted = |node: Object| {
            node.condition("Ready")["status"] == "True"
                && node.list_at("/spec/taints").is_empty() == nodes.contains(&node.name())
        };
        wait_until("the nodes", || NODES.iter().all(|node| self.find(Kind::Node, node).is_some_and(is_as_wanted)));
    }
}

fn check_support(mode: ProxyMode) -> Result<()> {
    host::check_namespaces().context("real nodes need user namespaces, which this machine forbids")?;
    tools::run(Command::new("apt-get").arg("--version")).context("real nodes take containerd from apt")?;
    ensure!(mode != ProxyMode::Nftables || has_kubernetes(31), "kube-proxy's nftables mode needs Kubernetes 1.31");
    Ok(())
}

impl Deref for RealLab {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Drop for RealLab {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.site.logs());
        }
    }
}
