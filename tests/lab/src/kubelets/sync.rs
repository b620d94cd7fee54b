//! The kubelet's periodic sync, which undoes what others have written to a pod's Ready condition.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::{Kubelets, Shared, State};
use crate::kind::Kind;
use crate::objects::Object;
use crate::wait::{RUNTIME, lock};

/// As a real kubelet's. It is one clock for all pods, so a foreign write may last no time at all.
const PERIOD: Duration = Duration::from_secs(10);

impl Kubelets {
    /// Syncs now, which spares a test the wait for the next tick.
    pub fn sync(&self) {
        self.history();
        RUNTIME.block_on(self.shared.sync());
    }

    pub(crate) fn forget_readiness(&self, pod: &Object) {
        lock(&self.shared.state).reported.remove(pod.uid());
    }
}

impl Shared {
    pub(super) async fn sync_forever(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PERIOD).await;
            self.sync().await;
        }
    }

    async fn sync(&self) {
        let overwritten: Vec<_> = {
            let state = lock(&self.state);
            state.observer.pods.values().filter(|pod| state.correction(pod).is_some()).cloned().collect()
        };
        for pod in &overwritten {
            self.sync_pod(pod).await;
        }
    }

    /// The condition comes back as it was: with its old time, and without the foreign reason.
    pub(super) async fn sync_pod(&self, pod: &Object) {
        let Some(ready) = lock(&self.state).correction(pod).cloned() else { return };
        let metadata = json!({"resourceVersion": pod["metadata"]["resourceVersion"]});
        let patch = json!({"metadata": metadata, "status": {"conditions": [ready]}});
        // A pod that has changed meanwhile is looked at again on the next tick.
        let _ = self.api.send(Method::PATCH, &format!("{}/status", Kind::Pod.path_of(&pod.id())), Some(&patch)).await;
    }
}

impl State {
    /// The Ready condition that the pod should have, if it has another and its kubelet is up.
    fn correction(&self, pod: &Object) -> Option<&Value> {
        let reported = self.reported.get(pod.uid())?;
        let is_overwritten = pod.condition("Ready")["status"] != reported["status"];
        (is_overwritten && !self.down.contains(pod.node_name()?)).then_some(reported)
    }
}
