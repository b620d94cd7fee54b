//! A large cluster, written straight into an API server: 30 pods a node, and up to 110 on the target.

use std::thread;

use lab::*;

pub const TARGET: &str = "node-0";
pub const REPLICAS: usize = 10;
const PODS_ON_TARGET: usize = 110;
const WRITERS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Plain,
    ManyNamespaces,
    ManyBudgets,
    FatPods,
    SpreadEverywhere,
}

impl Shape {
    pub const UNUSUAL: [Self; 4] = [Self::ManyNamespaces, Self::ManyBudgets, Self::FatPods, Self::SpreadEverywhere];
}

#[derive(Clone, Copy)]
pub struct Fleet {
    pub nodes: usize,
    pub shape: Shape,
}

impl Fleet {
    pub fn apps(self) -> usize {
        self.nodes * 3
    }

    pub fn node(index: usize) -> Object {
        let zone = format!("zone-{}", index % 3);
        node(&format!("node-{index}")).labelled(ZONE, &zone).capacity("cpu", "16").capacity("pods", "110")
    }

    pub fn host(self, app: usize, replica: usize) -> String {
        let is_on_target = app < PODS_ON_TARGET && replica == 0;
        format!("node-{}", if is_on_target { 0 } else { 1 + (app * REPLICAS + replica) % (self.nodes - 1) })
    }

    pub fn fill(self, lab: &Lab) {
        lab.create_all((0..self.nodes).map(Self::node));
        thread::scope(|scope| {
            for first in 0..WRITERS {
                scope.spawn(move || {
                    for app in (first..self.apps()).step_by(WRITERS) {
                        self.add_app(lab, &format!("app{app}"), (0..REPLICAS).map(|replica| self.host(app, replica)));
                    }
                });
            }
        });
    }

    /// Stores a Deployment, its ReplicaSet, and a ready pod on each host.
    pub fn add_app(self, lab: &Lab, app: &str, hosts: impl Iterator<Item = String>) {
        let id = match self.shape {
            Shape::ManyNamespaces => format!("{}/{app}", lab.create(namespace(app)).name()),
            _ => app.to_owned(),
        };
        let counts = json!({"observedGeneration": 1, "replicas": REPLICAS, "readyReplicas": REPLICAS, "availableReplicas": REPLICAS});
        let owner = lab.create(self.dress(deployment(&id, REPLICAS), app));
        let set = lab.create(self.dress(replica_set(&id, REPLICAS), app).controlled_by(&owner));
        for kind in [Kind::Deployment, Kind::ReplicaSet] {
            lab.patch_status(kind, &id, counts.clone());
        }
        for (replica, host) in hosts.enumerate() {
            let pod = lab.create(self.dress(pod(&format!("{id}-{replica}"), &host), app).controlled_by(&set));
            let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            lab.patch_status(Kind::Pod, &pod.id(), running);
        }
        if self.shape == Shape::ManyBudgets {
            lab.create(pdb(&id).max_unavailable(1));
            let open = json!({
                "observedGeneration": 1,
                "expectedPods": REPLICAS,
                "currentHealthy": REPLICAS,
                "desiredHealthy": REPLICAS - 1,
                "disruptionsAllowed": 1,
            });
            lab.patch_status(Kind::PodDisruptionBudget, &id, open);
        }
    }

    fn dress(self, workload: Object, app: &str) -> Object {
        let settings = if self.shape == Shape::FatPods { 200 } else { 20 };
        let env: Vec<_> =
            (0..settings).map(|index| json!({"name": format!("SETTING_{index}"), "value": "x".repeat(40)})).collect();
        let workload = workload.pod_label("app", app).requesting("cpu", "100m").container(json!({"env": env}));
        let spread = |key| {
            let selector = json!({"matchLabels": {"app": app}});
            json!({"maxSkew": 2, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector})
        };
        match self.shape {
            Shape::SpreadEverywhere => {
                workload.pod_spec(json!({"topologySpreadConstraints": [spread(ZONE), spread(HOSTNAME)]}))
            }
            _ => workload.one_per_node(),
        }
    }
}
