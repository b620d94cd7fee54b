//! Workloads that really run, and the Services in front of them.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::guest::Job;
use super::guest::server::PORT;
use super::image::IMAGE;
use crate::kind::Kind;
use crate::objects::{Object, object};

pub(super) const SERVICE_PORT: u16 = 80;

/// How a pod's HTTP server behaves.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Server {
    pub on_sigterm: OnSigterm,
    /// The time before it listens.
    pub start_seconds: u64,
    /// Without one, the pod is Ready before it listens.
    pub has_readiness_probe: bool,
    pub pre_stop_seconds: Option<u64>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum OnSigterm {
    /// It loses the requests that it has in hand.
    Die,
    /// It stops listening at once, and answers the next request of each open connection as its last.
    Finish,
}

impl Server {
    /// It starts at once, has a readiness probe, finishes its requests, and has no preStop hook.
    pub const GRACEFUL: Self =
        Self { on_sigterm: OnSigterm::Finish, start_seconds: 0, has_readiness_probe: true, pre_stop_seconds: None };
}

impl Object {
    /// Makes a pod, or a workload's pods, run the server on real nodes.
    pub fn serving(self, server: Server) -> Self {
        // On a busy machine, a probe's default timeout would take healthy pods out of service.
        let probe = json!({"httpGet": {"port": PORT}, "periodSeconds": 1, "timeoutSeconds": 5});
        let pre_stop = |seconds: u64| json!({"preStop": {"exec": {"command": ["sleep", seconds.to_string()]}}});
        self.pod_spec(json!({"dnsPolicy": "Default"})).container(json!({
            "image": IMAGE,
            "imagePullPolicy": "Never",
            "args": [Job::Serve(server).argument()],
            "readinessProbe": server.has_readiness_probe.then_some(probe),
            "lifecycle": server.pre_stop_seconds.map(pre_stop),
        }))
    }
}

/// A Service with a cluster IP, for the servers of the app of the same name.
pub fn http_service(id: &str) -> Object {
    let service = object(Kind::Service, id);
    let selector = json!({"app": service.name()});
    service.spec(json!({"selector": selector, "ports": [{"port": SERVICE_PORT, "targetPort": PORT}]}))
}
