//! What a kubelet does to the pods that are bound to its node.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{NEVER, START_ANNOTATION, STOP_ANNOTATION, Shared};
use crate::api::ApiError;
use crate::kind::Kind;
use crate::objects::Object;
use crate::wait::lock;

/// How long a stopped pod shows its terminal phase. Long enough to be seen; a real one takes 0.8 s.
const CLEANUP: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Step {
    /// Starts its containers unless they are running, and reports its readiness.
    Run,
    Finish,
    DieInReboot,
    /// A terminating pod stays Ready until this.
    Exit,
    Remove,
}

impl Step {
    /// The step that a pod is due, and how long it takes.
    pub(super) fn due(pod: &Object) -> Option<(Self, Duration)> {
        let delay =
            |key| Duration::from_secs_f64(pod.annotation(key).and_then(|text| text.parse().ok()).unwrap_or(0.0));
        if pod.is_finished() {
            pod.is_terminating().then_some((Self::Remove, CLEANUP))
        } else if pod.is_terminating() {
            let grace = pod["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or(0);
            Some((Self::Exit, delay(STOP_ANNOTATION).min(Duration::from_secs(grace))))
        } else if pod["status"]["phase"] == "Pending" || has_died(pod) {
            Some((Self::Run, delay(START_ANNOTATION)))
        } else {
            None
        }
    }
}

impl Shared {
    pub(super) async fn take(&self, step: Step, pod: &Object) -> Result<(), ApiError> {
        let path = Kind::Pod.path_of(&pod.id());
        let now = json!(Timestamp::now());
        let started = container_state(pod)["running"].get("startedAt").unwrap_or(&now);
        let exited = |code: u8| json!({"terminated": {"exitCode": code, "startedAt": started, "finishedAt": now}});
        let (phase, ready, state) = match step {
            Step::Run => ("Running", self.passes_probe(pod), json!({"running": {"startedAt": started}})),
            Step::Finish => ("Succeeded", false, exited(0)),
            Step::DieInReboot if pod["spec"]["restartPolicy"] == "Never" => ("Failed", false, exited(255)),
            Step::DieInReboot => ("Running", false, exited(255)),
            Step::Exit => ("Failed", false, exited(143)),
            Step::Remove => {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
                return self.api.send(Method::DELETE, &path, Some(&options)).await.map(drop);
            }
        };
        let restarts = pod.restart_count() + u64::from(step == Step::Run && has_died(pod));
        let container = |spec: &Value| {
            let (name, image) = (&spec["name"], &spec["image"]);
            json!({"name": name, "image": image, "ready": ready, "state": state, "restartCount": restarts})
        };
        let status = json!({
            "phase": phase,
            "startTime": pod["status"].get("startTime").unwrap_or(&now),
            "conditions": [condition("Ready", ready, &now), condition("ContainersReady", ready, &now)],
            "containerStatuses": pod.list_at("/spec/containers").iter().map(container).collect::<Vec<_>>(),
        });
        lock(&self.state).reported.insert(pod.uid().to_owned(), status["conditions"][0].clone());
        // The UID keeps a late step from touching a successor of the same name.
        let patch = json!({"metadata": {"uid": pod.uid()}, "status": status});
        self.api.send(Method::PATCH, &format!("{path}/status"), Some(&patch)).await.map(drop)
    }

    fn passes_probe(&self, pod: &Object) -> bool {
        let verdict = lock(&self.state).probes.get(pod.uid()).copied();
        verdict.unwrap_or(pod.annotation(START_ANNOTATION) != Some(NEVER))
    }
}

/// Its nulls remove whatever another writer has left there.
fn condition(name: &str, holds: bool, now: &Value) -> Value {
    let (status, reason) = if holds { ("True", None) } else { ("False", Some("ContainersNotReady")) };
    json!({"type": name, "status": status, "lastTransitionTime": now, "reason": reason, "message": null})
}

fn container_state(pod: &Object) -> &Value {
    &pod["status"]["containerStatuses"][0]["state"]
}

fn has_died(pod: &Object) -> bool {
    container_state(pod)["terminated"].is_object()
}
