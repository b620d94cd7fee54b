//! The world as the product sees it: objects in the API's JSON, through watches that lag.

use std::collections::{HashMap, VecDeque};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::world::{App, Change, Limit, Owner, Pod, State, Time, World};
use crate::fixtures::{Cluster, noon};
use crate::snapshot::{self, Snapshot};
use crate::stored::{PodRecord, Record, Stored};

const GRACE_SECONDS: i64 = 5;

pub fn timestamp(time: Time) -> Timestamp {
    noon() + SignedDuration::from_millis(time)
}

/// The API keeps whole seconds.
fn stored(time: Time) -> Timestamp {
    timestamp(time - time.rem_euclid(1000))
}

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn metadata(name: &str, version: u64) -> Value {
    json!({"name": name, "namespace": "shop", "uid": name, "resourceVersion": version.to_string()})
}

fn reference(kind: &str, name: &str, is_controller: bool) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": is_controller}])
}

fn pod_spec(app: &App) -> Value {
    json!({
        "containers": [{"name": "main", "resources": {"requests": {"cpu": app.cpu}}, "readinessProbe": {}}],
        "priorityClassName": if app.is_critical { "system-cluster-critical" } else { "" },
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "tolerations": app.tolerates_cordon.then(|| json!([{"operator": "Exists"}])),
    })
}

pub fn render_pod(app: &App, pod: &Pod) -> snapshot::Pod {
    let (name, mut metadata, mut spec) = (app.name.to_string(), metadata(&pod.name, pod.version), pod_spec(app));
    metadata["uid"] = json!(pod.uid.to_string());
    metadata["creationTimestamp"] = json!(stored(pod.born));
    metadata["deletionTimestamp"] = json!(pod.stops_at.map(|at| stored(at + 1000)));
    metadata["labels"] = json!({"app": name});
    metadata["ownerReferences"] = match &pod.release {
        _ if app.is_stateful() => reference("StatefulSet", &name, true),
        _ if app.owner == Owner::Operator => {
            json!([{"apiVersion": "example.com/v1", "kind": "Queue", "name": name, "uid": name, "controller": true}])
        }
        Some(note) => {
            metadata["labels"]["safe-drain/released"] = json!("true");
            metadata["annotations"] = json!({"safe-drain/release": note});
            reference("Deployment", &name, false)
        }
        None => {
            metadata["labels"]["pod-template-hash"] = json!("h");
            reference("ReplicaSet", &format!("{name}-h"), true)
        }
    };
    spec["nodeName"] = json!(pod.node);
    let (phase, conditions) = match pod.state {
        State::Unscheduled { was_refused: true } => ("Pending", json!([{"type": "PodScheduled", "status": "False"}])),
        State::Unscheduled { .. } | State::Starting { .. } => ("Pending", json!([])),
        State::Sick { .. } => ("Running", json!([{"type": "Ready", "status": "False"}])),
        State::Ready { since } => {
            let (status, reason) =
                if pod.marked.is_some() { ("False", Some("SafeDrainLeaving")) } else { ("True", None) };
            (
                "Running",
                json!([{"type": "Ready", "status": status, "reason": reason, "lastTransitionTime": stored(since)}]),
            )
        }
    };
    parse(json!({"metadata": metadata, "spec": spec, "status": {"phase": phase, "conditions": conditions}}))
}

pub struct View {
    pub snapshot: Snapshot,
    records: HashMap<char, PodRecord>,
    /// One for each watch, with when each change arrives. They keep their own order, and none with each other.
    watches: [VecDeque<(Time, Change)>; 3],
    pub longest_lag: Time,
}

impl View {
    pub fn of(world: &mut World) -> Self {
        let mut view =
            Self { snapshot: Cluster::of("").0, records: HashMap::new(), watches: Default::default(), longest_lag: 0 };
        for app in &world.apps {
            view.show(world, Change::Scale(app.clone()));
            let service =
                json!({"metadata": metadata(&app.name.to_string(), 1), "spec": {"selector": {"app": app.name}}});
            if app.has_service {
                view.snapshot.services.insert(parse::<snapshot::Service>(service));
            }
        }
        view.show_nodes(world);
        view.catch_up(world);
        view
    }

    /// Cordons the node, if need be, and writes its record.
    pub fn record(&mut self, world: &mut World, name: &str, record: PodRecord) {
        let node = world.nodes.iter_mut().find(|node| name.starts_with(node.name)).unwrap();
        node.is_cordoned = true;
        self.records.insert(node.name, record);
        self.show_nodes(world);
    }

    fn show_nodes(&mut self, world: &World) {
        for node in &world.nodes {
            let record =
                self.records.get(&node.name).map(|pods| Record { pods: pods.clone(), ..Record::default() }.encode());
            let annotations = record.map(|record| json!({Record::ANNOTATION: record}));
            self.snapshot.nodes.insert(parse::<snapshot::Node>(json!({
                "metadata": {"name": node.name, "uid": node.name, "annotations": annotations},
                "spec": {"unschedulable": node.is_cordoned},
                "status": {"allocatable": {"cpu": node.cpu, "pods": 99}, "conditions": [{"type": "Ready", "status": "True"}]},
            })));
        }
    }

    /// Delivers what is due. Returns whether there was anything.
    pub fn watch(&mut self, world: &mut World, rng: &mut Rng) -> bool {
        for change in world.journal.drain(..) {
            let watch = match change {
                Change::Pod(_) | Change::PodGone(_) => 0,
                Change::Pdb(_) => 1,
                Change::Scale(_) => 2,
            };
            self.watches[watch].push_back((world.now + rng.i64(0..=self.longest_lag), change));
        }
        let mut has_news = false;
        for watch in 0..self.watches.len() {
            while let Some((_, change)) = self.watches[watch].pop_front_if(|(due, _)| *due <= world.now) {
                self.show(world, change);
                has_news = true;
            }
        }
        has_news
    }

    /// As after a fresh read.
    pub fn catch_up(&mut self, world: &mut World) {
        let late = std::mem::take(&mut self.watches).into_iter().flatten().map(|(_, change)| change);
        late.chain(std::mem::take(&mut world.journal)).for_each(|change| self.show(world, change));
    }

    fn show(&mut self, world: &World, change: Change) {
        match change {
            Change::Pod(pod) => self.snapshot.pods.insert(render_pod(&world.apps[pod.app], &pod)),
            Change::PodGone(pod) => self.snapshot.pods.remove(&render_pod(&world.apps[pod.app], &pod).metadata),
            Change::Pdb(app) => app.pdb.iter().for_each(|pdb| {
                let (key, limit) = match pdb.limit {
                    Limit::MaxUnavailable(most) => ("maxUnavailable", json!(most)),
                    Limit::MinAvailable(least) => ("minAvailable", json!(least)),
                    Limit::MinPercent(share) => ("minAvailable", json!(format!("{share}%"))),
                };
                let (policy, status) = (pdb.always_allows.then_some("AlwaysAllow"), pdb.status);
                self.snapshot.pdbs.insert(parse::<snapshot::Pdb>(json!({
                    "metadata": metadata(&app.name.to_string(), pdb.version),
                    "spec": {"selector": {"matchLabels": {"app": app.name}}, key: limit, "unhealthyPodEvictionPolicy": policy},
                    "status": {
                        "expectedPods": status.expected,
                        "desiredHealthy": status.desired,
                        "currentHealthy": status.healthy,
                        "disruptionsAllowed": status.allowed,
                    },
                })));
            }),
            Change::Scale(app) => self.show_owner(&app),
        }
    }

    fn show_owner(&mut self, app: &App) {
        let name = app.name.to_string();
        let mut spec = json!({
            "replicas": app.replicas,
            "minReadySeconds": app.min_ready_seconds,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod_spec(app)},
        });
        let owner =
            |metadata: Value, spec: &Value| parse::<snapshot::Controller>(json!({"metadata": metadata, "spec": spec}));
        spec["strategy"] = match app.owner {
            Owner::StatefulSet { is_ordered } => {
                spec["podManagementPolicy"] = json!(if is_ordered { "OrderedReady" } else { "Parallel" });
                return self.snapshot.stateful_sets.insert(owner(metadata(&name, 1), &spec));
            }
            Owner::Operator => return,
            Owner::Recreate => json!({"type": "Recreate"}),
            Owner::Rolling { max_surge, max_unavailable } => {
                json!({"rollingUpdate": {"maxSurge": max_surge, "maxUnavailable": max_unavailable}})
            }
        };
        let mut set = metadata(&format!("{name}-h"), 1);
        set["ownerReferences"] = reference("Deployment", &name, true);
        self.snapshot.deployments.insert(owner(metadata(&name, 1), &spec));
        self.snapshot.replica_sets.insert(owner(set, &spec));
    }
}
