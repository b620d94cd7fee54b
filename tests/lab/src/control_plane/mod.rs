//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback.

mod pki;
mod wipe;

use std::collections::HashMap;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use http::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::api::Api;
use crate::janitor::{ProcessGroup, Scratch};
use crate::kubelets::Nodes;
use crate::users::User;
use crate::wait::{PATIENCE, lock, poll};
pub(crate) use pki::Pki;

pub(crate) const SERVICE_RANGE: &str = "198.19.0.0/24";
const API_SERVER: &str = "kube-apiserver";
const CONTROLLERS: &str = "daemonset,deployment,disruption,garbagecollector,horizontalpodautoscaling,job,\
    namespace,nodelifecycle,persistentvolume-binder,podgc,replicaset,replicationcontroller,resourcequota,statefulset";

pub(crate) struct ControlPlane {
    pub(crate) api: Api,
    pub(crate) pki: Pki,
    pub(crate) port: u16,
    pub(crate) programs: PathBuf,
    etcd_url: String,
    running: Mutex<HashMap<&'static str, Child>>,
    group: ProcessGroup,
    folder: Scratch,
}

impl ControlPlane {
    /// Starts etcd and the API server.
    pub(crate) fn start() -> Result<Self> {
        let programs = crate::install::programs()?;
        // Another process can take a port between our probe and the server's bind.
        Self::try_start(programs.clone()).or_else(|_| Self::try_start(programs))
    }

    fn try_start(programs: PathBuf) -> Result<Self> {
        let pki = Pki::generate()?;
        let port = free_port()?;
        let plane = Self {
            api: Api::connect(port, &pki)?,
            pki,
            port,
            programs,
            etcd_url: format!("http://127.0.0.1:{}", free_port()?),
            running: Mutex::default(),
            group: ProcessGroup::new()?,
            folder: Scratch::new()?,
        };
        plane.write_settings()?;
        plane.start_etcd()?;
        plane.start_api_server()?;
        Ok(plane)
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A kubeconfig that reaches this control plane through the given port.
    pub(crate) fn kubeconfig(&self, user: User, port: u16) -> Value {
        let cluster =
            json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": self.file("ca.crt")});
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user.name()}}],
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user.name(), "user": {"token": user.token()}}],
        })
    }

    fn write_settings(&self) -> Result<()> {
        let signing_key = &self.pki.server.signing_key;
        let audit_policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],
            "rules": [{"level": "Metadata", "users": [User::Operator.name(), User::Limited.name()]}],
        });
        let files = [
            ("ca.crt", self.pki.authority.pem()),
            ("server.crt", self.pki.server.cert.pem()),
            ("server.key", signing_key.serialize_pem()),
            ("server.pub", signing_key.public_key_pem()),
            ("tokens.csv", User::token_file()),
            ("audit-policy.json", audit_policy.to_string()),
            ("admin.kubeconfig", self.kubeconfig(User::Admin, self.port).to_string()),
        ];
        for (name, content) in files {
            fs::write(self.file(name), content)?;
        }
        Ok(())
    }

    fn start_etcd(&self) -> Result<()> {
        let peer_url = format!("http://127.0.0.1:{}", free_port()?);
        self.spawn(
            "etcd",
            &[
                "--data-dir=etcd",
                "--unsafe-no-fsync",
                "--quota-backend-bytes=8000000000",
                &format!("--listen-client-urls={}", self.etcd_url),
                &format!("--advertise-client-urls={}", self.etcd_url),
                &format!("--listen-peer-urls={peer_url}"),
                &format!("--initial-advertise-peer-urls={peer_url}"),
                &format!("--initial-cluster=default={peer_url}"),
            ],
        )
    }

    pub(crate) fn start_api_server(&self) -> Result<()> {
        self.spawn(
            API_SERVER,
            &[
                &format!("--etcd-servers={}", self.etcd_url),
                &format!("--secure-port={}", self.port),
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                // The default reconciler refuses to advertise loopback.
                "--endpoint-reconciler-type=none",
                &format!("--service-cluster-ip-range={SERVICE_RANGE}"),
                "--tls-cert-file=server.crt",
                "--tls-private-key-file=server.key",
                "--client-ca-file=ca.crt",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--service-account-issuer=https://127.0.0.1",
                "--service-account-key-file=server.pub",
                "--service-account-signing-key-file=server.key",
                "--audit-policy-file=audit-policy.json",
                "--audit-log-path=audit.log",
                "--allow-privileged",
                // Each waits for a controller to follow up on new objects.
                // As on OpenShift. It binds only users who may not delete pods.
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            ],
        )?;
        let started = poll(PATIENCE, || {
            let ready = || self.api.call(Method::GET, "/readyz", None).is_ok();
            self.crashed().map(Err).or_else(|| ready().then_some(Ok(())))
        });
        match started.unwrap_or(Err(API_SERVER)) {
            Ok(()) => Ok(()),
            Err(program) => {
                let log = fs::read_to_string(self.file(&format!("{program}.log")))?;
                bail!("{program} did not start:\n{}", last_lines(&log))
            }
        }
    }

    pub(crate) fn start_controllers(&self, nodes: Nodes) -> Result<()> {
        let shared = [
            "--kubeconfig=admin.kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ];
        let manager: &[&str] = match nodes {
            Nodes::Simulated => &[
                &format!("--controllers={CONTROLLERS}"),
                // Tests say when a node is lost.
                "--node-monitor-grace-period=24h",
                "--node-startup-grace-period=24h",
                "--pvclaimbinder-sync-period=1s",
            ],
            Nodes::Real => &[&format!("--controllers={CONTROLLERS},endpointslice")],
        };
        self.spawn("kube-scheduler", &shared)?;
        self.spawn("kube-controller-manager", &[&shared[..], manager].concat())
    }

    pub(crate) fn kill_api_server(&self) {
        if let Some(server) = lock(&self.running).remove(API_SERVER) {
            reap(server);
        }
    }

    pub(crate) fn signal_api_server(&self, signal: Signal) {
        let server = Pid::from_child(&lock(&self.running)[API_SERVER]);
        kill_process(server, signal).expect("signal the API server");
    }

    fn crashed(&self) -> Option<&'static str> {
        lock(&self.running).iter_mut().find_map(|(program, child)| child.try_wait().ok()?.map(|_| *program))
    }

    fn spawn(&self, program: &'static str, arguments: &[&str]) -> Result<()> {
        let log = File::create(self.file(&format!("{program}.log")))?;
        let mut command = Command::new(self.programs.join(program));
        command
            .args(arguments)
            .current_dir(self.folder.path())
            .env_clear()
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let child = self.group.spawn(&mut command).with_context(|| format!("start {program}"))?;
        lock(&self.running).insert(program, child);
        Ok(())
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        lock(&self.running).drain().for_each(|(_, child)| reap(child));
    }
}

pub(crate) fn last_lines(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}

fn reap(mut child: Child) {
    let _ = child.kill();
    let _ = child.wait();
}

/// Below the ephemeral range, so that no outgoing connection takes it while a server restarts.
fn free_port() -> Result<u16> {
    (0..100)
        .map(|_| fastrand::u16(10_000..30_000))
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .context("no free port on loopback")
}
