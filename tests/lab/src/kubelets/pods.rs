//! What a kubelet does to the pods that are bound to its node.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{NEVER, START_ANNOTATION, STOP_ANNOTATION};
use crate::api::{Api, ApiError};
use crate::kind::Kind;
use crate::objects::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Run { ready: bool },
    Finish,
    Stop,
}

impl Step {
    /// The step that a pod is due, and how long it takes.
    pub(super) fn due(pod: &Object) -> Option<(Self, Duration)> {
        let delay =
            |key| Duration::from_secs_f64(pod.annotation(key).and_then(|text| text.parse().ok()).unwrap_or(0.0));
        if pod.is_terminating() {
            let grace = pod["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or(0);
            Some((Self::Stop, delay(STOP_ANNOTATION).min(Duration::from_secs(grace))))
        } else if pod["status"]["phase"] == "Pending" {
            let ready = pod.annotation(START_ANNOTATION) != Some(NEVER);
            Some((Self::Run { ready }, delay(START_ANNOTATION)))
        } else {
            None
        }
    }

    pub(super) async fn take(self, api: &Api, pod: &Object) -> Result<(), ApiError> {
        let path = Kind::Pod.path_of(&pod.id());
        let now = json!(Timestamp::now());
        let exited = |code: u8| json!({"terminated": {"exitCode": code, "finishedAt": now}, "running": null});
        let status = match self {
            Self::Run { ready } => Some(status(pod, "Running", ready, json!({"running": {"startedAt": now}}))),
            Self::Finish => Some(status(pod, "Succeeded", false, exited(0))),
            Self::Stop => (!pod.is_finished()).then(|| status(pod, "Failed", false, exited(143))),
        };
        if let Some(status) = status {
            // The UID keeps a late step from touching a successor of the same name.
            let patch = json!({"metadata": {"uid": pod.uid()}, "status": status});
            api.send(Method::PATCH, &format!("{path}/status"), Some(&patch)).await?;
        }
        if self == Self::Stop {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
            api.send(Method::DELETE, &path, Some(&options)).await?;
        }
        Ok(())
    }
}

fn status(pod: &Object, phase: &str, ready: bool, state: Value) -> Value {
    let now = json!(Timestamp::now());
    let truth = if ready { "True" } else { "False" };
    let conditions =
        ["Ready", "ContainersReady"].map(|name| json!({"type": name, "status": truth, "lastTransitionTime": now}));
    let containers: Vec<_> = pod
        .list_at("/spec/containers")
        .iter()
        .map(
            |container| json!({"name": container["name"], "image": container["image"], "ready": ready, "state": state}),
        )
        .collect();
    json!({
        "phase": phase,
        "startTime": pod["status"].get("startTime").unwrap_or(&now),
        "conditions": conditions,
        "containerStatuses": containers,
    })
}
