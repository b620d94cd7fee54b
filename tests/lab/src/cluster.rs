//! One test's cluster.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::api::Api;
use crate::control_plane::ControlPlane;
use crate::janitor::Scratch;
use crate::kind::Kind;
use crate::kubelets::{History, Kubelets, Nodes};
use crate::objects::{NAMESPACE, Object, namespace, node};
use crate::users::User;
use crate::wait::{lock, wait_until};

/// Control planes that earlier tests have finished with.
static IDLE: Mutex<Vec<Arc<ControlPlane>>> = Mutex::new(Vec::new());

/// An empty cluster with the namespace [`NAMESPACE`]. It dereferences to its [`Api`].
pub struct Lab {
    pub(crate) plane: Arc<ControlPlane>,
    pub(crate) audit_start: u64,
    kubelets: Option<Kubelets>,
    is_reusable: AtomicBool,
    home: Scratch,
}

impl Lab {
    /// Takes an idle control plane, or starts one.
    #[expect(clippy::new_without_default, reason = "it starts servers")]
    pub fn new() -> Self {
        let idle = lock(&IDLE).pop();
        let wiped = idle.filter(|plane| plane.wipe().is_ok());
        let lab = wiped.map_or_else(Self::start, |plane| Self::on(plane, Some(Nodes::Simulated)));
        let lab = lab.unwrap_or_else(|error| panic!("{error:#}"));
        lab.is_reusable.store(true, Ordering::Relaxed);
        lab
    }

    /// Starts a control plane that nothing else has used or will.
    pub fn start() -> Result<Self> {
        Self::start_for(Nodes::Simulated)
    }

    pub(crate) fn start_for(nodes: Nodes) -> Result<Self> {
        let plane = ControlPlane::start()?;
        plane.start_controllers(nodes)?;
        Self::on(Arc::new(plane), Some(nodes))
    }

    /// Starts an API server alone: objects stay exactly as they are written.
    pub fn without_controllers() -> Result<Self> {
        Self::on(Arc::new(ControlPlane::start()?), None)
    }

    fn on(plane: Arc<ControlPlane>, nodes: Option<Nodes>) -> Result<Self> {
        let lab = Self {
            audit_start: fs::metadata(plane.file("audit.log")).map_or(0, |log| log.len()),
            kubelets: nodes.map(|nodes| Kubelets::start(plane.api.clone(), nodes)),
            is_reusable: AtomicBool::new(false),
            home: Scratch::new()?,
            plane,
        };
        if lab.find(Kind::Namespace, NAMESPACE).is_none() {
            lab.try_create(namespace(NAMESPACE))?;
        }
        lab.try_create(User::Operator.binding_to("cluster-admin"))?;
        let anything = json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]});
        wait_until("the operator's rights", || lab.allows(User::Operator, &anything));
        Ok(lab)
    }

    /// A cluster with all these pods on `node-a`, and the empty `node-b` and `node-c` to move to.
    #[track_caller]
    pub fn crowded(objects: impl IntoIterator<Item = Object>) -> Self {
        let lab = Self::with([node("node-a")]);
        lab.add(objects);
        lab.add([node("node-b"), node("node-c")]);
        lab
    }

    /// A settled cluster with these objects.
    #[track_caller]
    pub fn with(objects: impl IntoIterator<Item = Object>) -> Self {
        let lab = Self::new();
        lab.add(objects);
        lab
    }

    /// Creates the objects, those that others depend on first, and waits for the cluster to settle.
    #[track_caller]
    pub fn add(&self, objects: impl IntoIterator<Item = Object>) {
        let (mut grounds, mut workloads, mut pdbs) = (Vec::new(), Vec::new(), Vec::new());
        for object in objects {
            match object.kind() {
                Kind::Namespace => drop(self.create(object)),
                Kind::PodDisruptionBudget => pdbs.push(object),
                kind if kind > Kind::Pod => grounds.push(object),
                _ => workloads.push(object),
            }
        }
        for claim in self.create_all(grounds).iter().filter(|claim| claim["spec"]["volumeName"].is_string()) {
            wait_until("a claim to be bound", || self.get(claim.kind(), &claim.id())["status"]["phase"] == "Bound");
        }
        self.create_all(workloads);
        self.settle();
        // A pod's events refresh only one of its PDBs, so they come when the pods are at rest.
        if !self.create_all(pdbs).is_empty() {
            self.settle();
        }
    }

    pub fn kubelets(&self) -> &Kubelets {
        self.kubelets.as_ref().expect("a lab with controllers")
    }

    /// What has happened to pods since the cluster last settled.
    pub fn history(&self) -> History {
        self.kubelets().history()
    }

    pub fn pods_on(&self, node: &str) -> Vec<Object> {
        self.try_list(Kind::Pod, &format!("fieldSelector=spec.nodeName={node}")).expect("list pods")
    }

    /// The app's pods that are not terminating.
    pub fn pods_of(&self, app: &str) -> Vec<Object> {
        let pods = self.try_list(Kind::Pod, &format!("labelSelector=app={app}")).expect("list pods");
        pods.into_iter().filter(|pod| !pod.is_terminating()).collect()
    }

    /// The app of each pod on the node, sorted.
    pub fn apps_on(&self, node: &str) -> Vec<String> {
        let mut apps: Vec<_> = self.pods_on(node).iter().map(|pod| pod.app().to_owned()).collect();
        apps.sort();
        apps
    }

    /// Writes a status. A pod's counts as its kubelet's own word, so nothing undoes it.
    #[track_caller]
    pub fn patch_status(&self, kind: Kind, id: &str, status: Value) {
        if let (Kind::Pod, Some(kubelets)) = (kind, &self.kubelets) {
            kubelets.forget_readiness(&self.get(kind, id));
        }
        self.plane.api.patch_status(kind, id, status);
    }

    /// Writes Ready=False behind the kubelet's back. Its next sync undoes that.
    #[track_caller]
    pub fn mark_not_ready(&self, pod: &Object, reason: &str) {
        let status = json!({"conditions": [{"type": "Ready", "status": "False", "reason": reason}]});
        self.plane.api.patch_status(Kind::Pod, &pod.id(), status);
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.get(Kind::Node, node).is_cordoned()
    }

    pub fn set_cordon(&self, node: &str, cordoned: bool) {
        self.patch(Kind::Node, node, json!({"spec": {"unschedulable": cordoned}}));
    }

    pub fn kill_api_server(&self) {
        self.retire();
        self.plane.kill_api_server();
    }

    pub fn restart_api_server(&self) {
        self.kill_api_server();
        self.plane.start_api_server().expect("restart the API server");
    }

    /// Connections stay open, and nothing is answered.
    pub fn freeze_api_server(&self) {
        self.retire();
        self.plane.signal_api_server(Signal::STOP);
    }

    pub fn thaw_api_server(&self) {
        self.plane.signal_api_server(Signal::CONT);
    }

    /// Keeps later tests off this control plane, after a change that wiping would not undo.
    pub fn retire(&self) {
        self.is_reusable.store(false, Ordering::Relaxed);
    }

    pub fn port(&self) -> u16 {
        self.plane.port
    }

    pub fn certificate_authority(&self) -> PathBuf {
        self.plane.file("ca.crt")
    }

    /// The folder that holds kubectl.
    pub fn programs(&self) -> &Path {
        &self.plane.programs
    }

    /// An empty folder that is the home and the working folder of every run.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file in [`Lab::home`].
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(name);
        fs::write(&path, content).expect("write a file");
        path
    }
}

impl Deref for Lab {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.plane.api
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if self.is_reusable.load(Ordering::Relaxed) {
            lock(&IDLE).push(Arc::clone(&self.plane));
        }
    }
}
