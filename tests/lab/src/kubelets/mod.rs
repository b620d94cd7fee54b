//! Plays the kubelet of every node that has no real one, and records what happens to pods.

mod history;
mod hosts;
mod pods;
mod sync;

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::TryStreamExt;
use http::{Method, Request};
use kube::core::WatchEvent;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::api::Api;
use crate::kind::Kind;
use crate::objects::Object;
use crate::wait::{RUNTIME, Task, lock, wait_for};
use history::Observer;
pub use history::{History, Termination};
use pods::Step;

pub(crate) const START_ANNOTATION: &str = "lab/start-seconds";
pub(crate) const STOP_ANNOTATION: &str = "lab/stop-seconds";
pub(crate) const NEVER: &str = "never";
const RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nodes {
    Simulated,
    /// Their pods are only watched.
    Real,
}

pub struct Kubelets {
    shared: Arc<Shared>,
    heartbeats: Mutex<Vec<Task>>,
    _follower: Task,
    _sync: Task,
}

struct Shared {
    api: Api,
    nodes: Nodes,
    connections: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    observer: Observer,
    down: HashSet<String>,
    /// The step that each pod is taking, by UID. A new step cancels the one before.
    steps: HashMap<String, (Step, Task)>,
    /// Whether a pod passes its readiness probe, by UID, where a test has said.
    probes: HashMap<String, bool>,
    /// The Ready condition that each pod was last given, by UID.
    reported: HashMap<String, Value>,
}

impl Kubelets {
    pub(crate) fn start(api: Api, nodes: Nodes) -> Self {
        let shared = Arc::new(Shared { api, nodes, connections: Semaphore::new(8), state: Mutex::default() });
        let follower = Arc::clone(&shared);
        let _follower = Task::spawn(async move {
            loop {
                // Watches break whenever a test restarts the API server.
                let _ = follower.follow().await;
                sleep(RETRY).await;
            }
        });
        let _sync = Task::spawn(Arc::clone(&shared).sync_forever());
        Self { shared, heartbeats: Mutex::default(), _follower, _sync }
    }

    /// Makes a running pod pass or fail its readiness probe, after a reboot too.
    pub fn set_ready(&self, pod: &Object, ready: bool) {
        lock(&self.shared.state).probes.insert(pod.uid().to_owned(), ready);
        let pod = self.shared.api.get(Kind::Pod, &pod.id());
        RUNTIME.block_on(self.shared.take(Step::Run, &pod)).expect("report a pod's readiness");
    }

    /// Makes a pod's process exit with success.
    pub fn finish(&self, pod: &Object) {
        RUNTIME.block_on(self.shared.take(Step::Finish, pod)).expect("finish a pod");
    }

    /// The record so far, which may lag the server by a moment. It sends no request.
    pub fn seen_so_far(&self) -> History {
        lock(&self.shared.state).observer.history.clone()
    }

    /// The record, complete up to this call.
    pub(crate) fn history(&self) -> History {
        wait_for("the observer to catch up", || {
            let stored = self.shared.api.try_list(Kind::Pod, "").ok()?;
            let state = lock(&self.shared.state);
            let seen = &state.observer.pods;
            let is_seen = |pod: &Object| {
                seen.get(pod.uid()).is_some_and(|seen| seen.resource_version() >= pod.resource_version())
            };
            (seen.len() == stored.len() && stored.iter().all(is_seen)).then(|| state.observer.history.clone())
        })
    }

    pub(crate) fn start_afresh(&self) {
        self.history();
        lock(&self.shared.state).observer.start_afresh();
    }

    pub(crate) fn is_up(&self, node: &str) -> bool {
        self.shared.is_up(node)
    }
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        lock(&self.shared.state).steps.clear();
    }
}

impl Shared {
    fn is_up(&self, node: &str) -> bool {
        !lock(&self.state).down.contains(node)
    }

    async fn follow(self: &Arc<Self>) -> anyhow::Result<()> {
        let path = Kind::Pod.path(None);
        let list = self.api.send(Method::GET, &path, None).await?;
        let version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        self.see_all(&Object::items(Kind::Pod, list));

        let request = Request::get(format!("{path}?watch=true&resourceVersion={version}")).body(Vec::new())?;
        let mut events = pin!(self.api.client.request_events::<Value>(request).await?);
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => self.see(&pod.into(), true),
                WatchEvent::Deleted(pod) => self.see(&pod.into(), false),
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(_) => break,
            }
        }
        Ok(())
    }

    /// Ready pods come first, so that a gap in the watch cannot pass for an outage.
    fn see_all(self: &Arc<Self>, pods: &[Object]) {
        let mut vanished = lock(&self.state).observer.pods.clone();
        let (ready, others): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.is_ready());
        for pod in ready.into_iter().chain(others) {
            vanished.remove(pod.uid());
            self.see(pod, true);
        }
        vanished.values().for_each(|pod| self.see(pod, false));
    }

    fn see(self: &Arc<Self>, pod: &Object, exists: bool) {
        let mut state = lock(&self.state);
        state.observer.see(pod, exists);
        if !exists {
            state.steps.remove(pod.uid());
            state.probes.remove(pod.uid());
            state.reported.remove(pod.uid());
        } else if let Some((step, delay)) = Step::due(pod)
            && self.nodes == Nodes::Simulated
            && pod.node_name().is_some()
            && state.steps.get(pod.uid()).is_none_or(|(taking, _)| *taking != step)
        {
            self.schedule(&mut state, step, delay, pod);
        }
    }

    fn schedule(self: &Arc<Self>, state: &mut State, step: Step, delay: Duration, pod: &Object) {
        let task = Task::spawn(Arc::clone(self).take_when_up(step, delay, pod.clone()));
        state.steps.insert(pod.uid().to_owned(), (step, task));
    }

    async fn take_when_up(self: Arc<Self>, step: Step, delay: Duration, pod: Object) {
        // A real kubelet syncs a pod as soon as it is told to stop it.
        if step == Step::Exit {
            self.sync_pod(&pod).await;
        }
        sleep(delay).await;
        loop {
            if self.is_up(pod.node_name().unwrap_or_default()) {
                let _turn = self.connections.acquire().await;
                match self.take(step, &pod).await {
                    Err(error) if !error.is_outdated() => {}
                    _ => return,
                }
            }
            sleep(RETRY).await;
        }
    }
}
