//! The hosts of one lab: the switch, the nodes, and a client that sends the load.

use std::collections::HashMap;
use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;

use super::guest::init::Order;
use super::guest::{Job, runc};
use super::host::Host;
use super::network::{Port, Switch};
use super::remote::listen;
use super::tools::Tools;
use super::{NODES, ProxyMode, daemons, image};
use crate::cluster::Lab;
use crate::control_plane::last_lines;
use crate::janitor::Scratch;
use crate::run::{Invocation, build_guest};
use crate::users::User;
use crate::wait::{Task, lock};

const API_SOCKET: &str = "api.sock";
const CLIENT: &str = "client";

/// The guest and its image, made once in each process.
static BUILT: LazyLock<Result<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
    let guest = build_guest()?;
    let image = image::archive(&guest)?;
    Ok((guest, image))
});

pub(super) struct Site {
    /// The hosts that are on.
    hosts: Mutex<HashMap<Port, Host>>,
    switch: Host,
    tools: Tools,
    mode: ProxyMode,
    api_port: u16,
    _api_relay: Task,
    folder: Scratch,
}

impl Site {
    /// No node is on yet.
    pub(super) fn build(lab: &Lab, mode: ProxyMode) -> Result<Self> {
        let tools = Tools::install(lab.programs())?;
        let folder = Scratch::new()?;
        let file = |name: &str| folder.path().join(name);
        let (guest, image) = BUILT.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        symlink(guest, file("guest"))?;
        symlink("guest", file(runc::WRAPPER))?;
        fs::write(file("image.tar"), image)?;
        fs::copy(lab.kubeconfig(User::Admin), file("kubeconfig"))?;
        fs::create_dir(file(CLIENT))?;
        for (node, port) in Port::of_nodes() {
            daemons::write_settings(&file(node), port, &tools.cni_plugins(), &file(runc::WRAPPER))?;
        }

        // A socket in the file system reaches across network namespaces, and leads nowhere else.
        let api_port = lab.port();
        let _api_relay = listen(&file(API_SOCKET), move |mut host| async move {
            let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, api_port)).await?;
            server.set_nodelay(true)?;
            copy_bidirectional(&mut host, &mut server).await?;
            Ok(())
        })?;
        let switch = Host::start(None, &tools, &file("guest"), folder.path())?;
        let site = Self { hosts: Mutex::default(), switch, tools, mode, api_port, _api_relay, folder };
        site.switch().make_bridge()?;
        Ok(site)
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Returns once its daemons have been started. It keeps its disk from any earlier boot.
    pub(super) fn boot(&self, node: &str) -> Result<()> {
        let port = port_of(node)?;
        let mut host = self.power_on(node, port)?;
        host.start_daemon(daemons::CONTAINERD)?;
        host.run(daemons::IMPORT_IMAGE)?;
        host.start_daemon(&daemons::kubelet(node, port))?;
        host.start_daemon(&daemons::kube_proxy(node, self.mode))?;
        lock(&self.hosts).insert(port, host);
        Ok(())
    }

    /// The client is no node, so no roll reboots it. Its kube-proxy wants a Node, and borrows one.
    pub(super) fn boot_client(&self) -> Result<()> {
        let mut host = self.power_on(CLIENT, Port::CLIENT)?;
        host.start_daemon(&daemons::kube_proxy(NODES[0], self.mode))?;
        lock(&self.hosts).insert(Port::CLIENT, host);
        Ok(())
    }

    fn power_on(&self, name: &str, port: Port) -> Result<Host> {
        ensure!(!lock(&self.hosts).contains_key(&port), "{name} is already on");
        let mut host = Host::start(Some(&self.switch), &self.tools, &self.file("guest"), &self.file(name))?;
        self.switch().plug(&mut host, port)?;
        host.order(&Order::Seal { disk: self.file(name) })?;
        host.order(&Order::Relay { port: self.api_port, socket: self.file(API_SOCKET) })?;
        Ok(host)
    }

    /// The cable goes first, so that peers hear nothing of it, as in a power cut.
    pub(super) fn power_off(&self, node: &str) -> Result<()> {
        let port = port_of(node)?;
        let _host = lock(&self.hosts).remove(&port).with_context(|| format!("{node} is off"))?;
        self.switch().unplug(port)
    }

    pub(super) fn kill_runtime(&self, node: &str) -> Result<()> {
        self.on(node, |host| host.order(&Order::Kill { daemon: daemons::RUNTIME.to_owned() }))
    }

    pub(super) fn start_runtime(&self, node: &str) -> Result<()> {
        self.on(node, |host| host.start_daemon(daemons::CONTAINERD))
    }

    pub(super) fn on<T>(&self, node: &str, act: impl FnOnce(&mut Host) -> Result<T>) -> Result<T> {
        act(lock(&self.hosts).get_mut(&port_of(node)?).with_context(|| format!("{node} is off"))?)
    }

    /// The guest, in the client's network.
    pub(super) fn on_client(&self, job: &Job) -> Invocation {
        let entrance = lock(&self.hosts)[&Port::CLIENT].entrance();
        let nsenter = entrance[1..].iter().fold(Invocation::new(&entrance[0], self.folder.path()), Invocation::arg);
        nsenter.arg(self.file("guest")).arg(job.argument())
    }

    /// The end of every daemon's log.
    pub(super) fn logs(&self) -> String {
        let logs = NODES.into_iter().chain([CLIENT]).flat_map(|host| fs::read_dir(self.file(host))).flatten().flatten();
        logs.map(|entry| entry.path()).filter_map(|path| tail(&path)).collect()
    }

    fn switch(&self) -> Switch<'_> {
        Switch { host: &self.switch, tools: &self.tools }
    }
}

fn port_of(node: &str) -> Result<Port> {
    Port::of_nodes().find_map(|(name, port)| (name == node).then_some(port)).with_context(|| format!("no node {node}"))
}

fn tail(path: &Path) -> Option<String> {
    path.extension().filter(|extension| *extension == "log")?;
    Some(format!("--- {}\n{}\n", path.display(), last_lines(&fs::read_to_string(path).ok()?)))
}
