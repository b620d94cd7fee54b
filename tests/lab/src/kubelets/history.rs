//! What happened to pods, as seen from outside the tool under test.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use crate::objects::Object;

/// A pod that was told to stop.
#[derive(Clone, Debug)]
pub struct Termination {
    /// The pod as it was just before.
    pub pod: Object,
    pub at: Instant,
    /// The grace period that it was given. Zero for a running pod is a force deletion.
    pub grace_seconds: u64,
    /// The ready pods that its app had left.
    pub ready_siblings: usize,
    /// The apps that still had a pod on its node, running or stopping.
    pub neighbours: Vec<String>,
}

/// The record since the cluster last settled. Apps are told apart by their `app` label.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub terminations: Vec<Termination>,
    ready: BTreeMap<String, ReadyCount>,
}

#[derive(Clone, Copy, Debug, Default)]
struct ReadyCount {
    at_first: usize,
    fewest: usize,
    now: usize,
}

impl History {
    #[track_caller]
    pub fn fewest_ready(&self, app: &str) -> usize {
        self.ready[app].fewest
    }

    pub fn ready_now(&self, app: &str) -> usize {
        self.ready.get(app).map_or(0, |count| count.now)
    }

    /// The apps that were up, and then had no ready pod for a time.
    pub fn outages(&self) -> Vec<&str> {
        let dark = self.ready.iter().filter(|(_, count)| count.at_first > 0 && count.fewest == 0);
        dark.map(|(app, _)| app.as_str()).collect()
    }

    /// Every app has as many ready pods as it had at first.
    pub fn has_recovered(&self) -> bool {
        self.ready.values().all(|count| count.now >= count.at_first)
    }

    /// The app of each terminated pod, in order.
    pub fn terminated_apps(&self) -> Vec<&str> {
        self.terminations.iter().map(|termination| termination.pod.app()).collect()
    }
}

#[derive(Default)]
pub(super) struct Observer {
    pub(super) pods: HashMap<String, Object>,
    pub(super) history: History,
}

impl Observer {
    pub(super) fn start_afresh(&mut self) {
        self.history.terminations.clear();
        for count in self.history.ready.values_mut() {
            (count.at_first, count.fewest) = (count.now, count.now);
        }
    }

    pub(super) fn see(&mut self, pod: &Object, exists: bool) {
        let before = self.pods.remove(pod.uid());
        if exists && pod.is_ready() {
            self.count_of(pod).now += 1;
        }
        if let Some(before) = before {
            let was_ready = usize::from(before.is_ready());
            let count = self.count_of(&before);
            count.now -= was_ready;
            count.fewest = count.fewest.min(count.now);
            if !before.is_terminating() && (!exists || pod.is_terminating()) {
                self.record_termination(before, pod);
            }
        }
        if exists {
            self.pods.insert(pod.uid().to_owned(), pod.clone());
        }
    }

    fn count_of(&mut self, pod: &Object) -> &mut ReadyCount {
        self.history.ready.entry(pod.app().to_owned()).or_default()
    }

    fn record_termination(&mut self, before: Object, after: &Object) {
        let on_node = self.pods.values().filter(|other| other.node_name() == before.node_name());
        self.history.terminations.push(Termination {
            at: Instant::now(),
            grace_seconds: after["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or(0),
            ready_siblings: self.history.ready_now(before.app()),
            neighbours: on_node.map(|other| other.app().to_owned()).collect(),
            pod: before,
        });
    }
}
