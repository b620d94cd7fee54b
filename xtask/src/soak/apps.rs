//! The workloads of a random cluster, each with what a drain owes it.

use std::time::Duration;

use fastrand::Rng;
use lab::*;

/// The app whose volume has to detach, and the name of that volume.
pub const DISK: &str = "disk";
const HIGH_PRIORITY: &str = "high";

/// One top owner. Its pods carry its name as their `app` label.
#[derive(Default)]
pub struct App {
    pub name: String,
    pub objects: Vec<Object>,
    pub size: usize,
    /// The fewest available pods that a drain may leave it with.
    pub floor: usize,
    /// What its PDB demands, whatever the plan has warned of.
    pub pdb_floor: usize,
    pub min_ready: Duration,
    /// A drain reports success only once it is whole again.
    pub is_awaited: bool,
    /// Nobody has consented to moving it.
    pub must_stay: bool,
    /// It can be on a node that is drained.
    pub may_stay: bool,
    /// It may have nowhere to go, so a plan may block on it or warn of an outage.
    pub is_awkward: bool,
    /// The soak plays its controller, which takes this long to replace a pod.
    pub custom_controller: Option<Duration>,
}

impl App {
    fn new(workload: Object, floor: usize) -> Self {
        let size = workload["spec"]["replicas"].as_u64().unwrap_or(0) as usize;
        Self {
            name: workload.name().to_owned(),
            objects: vec![workload],
            size,
            floor,
            is_awaited: true,
            ..Self::default()
        }
    }

    fn with(mut self, object: Object) -> Self {
        self.objects.push(object);
        self
    }

    fn under(self, limit: Object, floor: usize) -> Self {
        Self { floor: floor.max(self.floor.min(1)), pdb_floor: floor, ..self.with(limit) }
    }

    fn one_at_a_time(self) -> Self {
        let (limit, floor) = (pdb(&self.name).max_unavailable(1), self.size - 1);
        self.under(limit, floor)
    }

    fn awkward(self) -> Self {
        Self { is_awkward: true, ..self }
    }

    fn staying(self) -> Self {
        Self { must_stay: true, may_stay: true, ..self }
    }

    pub fn random(name: &str, rng: &mut Rng, surges: bool) -> Self {
        let size = rng.usize(2..=3);
        match rng.u8(..14) {
            0 => Self::new(timed(stateful_set(name, size), rng), size - 1),
            1 => Self::new(timed(stateful_set(name, size).ordered(), rng), size - 1).one_at_a_time(),
            2 => Self::new(timed(replica_set(name, size), rng), size - 1),
            3 => Self::new(timed(deployment(name, 1).recreating(), rng), 0),
            4 => Self::new(job(name).spec(json!({"backoffLimit": 100})), 0),
            5 => Self::new(timed(deployment(name, size).critical().empty_dir("/tmp"), rng), size - 1),
            6 => Self { is_awaited: false, ..Self::new(deployment(name, size).never_ready(), 0) },
            7 | 8 => {
                let (size, seconds) = (rng.usize(1..=3), rng.u64(2..=3));
                let workload = timed(deployment(name, size), rng).spec(json!({"minReadySeconds": seconds}));
                Self { min_ready: Duration::from_secs(seconds), ..Self::new(workload, (size - 1).max(1)) }
            }
            9 | 10 => {
                let custom_controller = Some(Duration::from_millis(rng.choice([200, 2000, 7000]).unwrap_or_default()));
                let objects = (0..size).map(|index| Self::custom_pod(name, index)).collect();
                Self { name: name.to_owned(), objects, size, floor: size - 1, custom_controller, ..Self::default() }
            }
            _ => Self::deployment(name, rng, surges, 0.0),
        }
    }

    pub fn custom_pod(app: &str, serial: usize) -> Object {
        let owner = json!({"apiVersion": "example.com/v1", "kind": "Engine", "metadata": {"name": app, "uid": app}});
        let unbound = pod(&format!("{app}-{serial}"), "").spec(json!({"nodeName": null}));
        unbound.pod_label("app", app).starts_in(0.5).controlled_by(&owner.into())
    }

    pub fn deployment(name: &str, rng: &mut Rng, surges: bool, slower_by: f64) -> Self {
        let size = rng.usize(1..=4);
        let workload = deployment(name, size).starts_in(slower_by + rng.f64()).stops_in(rng.f64());
        let app = Self::new(workload, (size - 1).max(1));
        let app = if rng.u8(..3) == 0 { app.with(service(name)) } else { app };
        match rng.u8(..5) {
            0 => app.one_at_a_time(),
            1 => app.under(pdb(name).max_unavailable("50%"), size / 2),
            2 => app.under(pdb(name).min_available(size - 1), size - 1),
            3 if surges => app.under(pdb(name).min_available("100%"), size),
            _ => app,
        }
    }

    pub fn with_a_disk() -> Self {
        disk(DISK).into_iter().fold(Self::new(stateful_set(DISK, 1).claiming(DISK), 0), Self::with)
    }

    /// Apps whose pods the scheduler may place only in relation to other pods.
    pub fn constrained(rng: &mut Rng) -> Vec<Self> {
        let mut app = |name: &str, most: usize, constrain: &dyn Fn(Object) -> Object| {
            let size = rng.usize(1..=most);
            let (workload, floor) = match rng.u8(..3) {
                0 => (stateful_set(name, size), size - 1),
                _ => (deployment(name, size), (size - 1).max(1)),
            };
            let workload = if rng.u8(..3) == 0 { workload.critical() } else { workload };
            Self::new(timed(constrain(workload), rng), floor).awkward()
        };
        let groups = [
            vec![Self { floor: 0, ..app("together", 3, &|pods| pods.beside("together")) }],
            vec![app("leader", 2, &|pods| pods), app("follower", 2, &|pods| pods.beside("leader"))],
            vec![app("apart", 2, &Object::one_per_node)],
            vec![app("zonal", 4, &|pods| pods.spread_over(ZONE))],
            vec![app("even", 2, &|pods| pods.spread_over(HOSTNAME))],
        ];
        groups.into_iter().filter(|_| rng.u8(..4) == 0).flatten().collect()
    }

    /// Apps that are on the node when it is switched off.
    pub fn resident(rng: &mut Rng, home: &str) -> Vec<Self> {
        let members =
            Self::new(timed(stateful_set("members", 3), rng).one_per_node().empty_dir("/data"), 2).staying().awkward();
        let at_home = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [home]}]});
        let preferred =
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": at_home}]});
        let homing = timed(deployment("homing", 2), rng).tolerating_cordons().one_per_node();
        let homing = Self::new(homing.pod_spec(json!({"affinity": {"nodeAffinity": preferred}})), 1).awkward();
        let apps = [
            Self::new(daemon_set("agent"), 0).staying(),
            Self { is_awaited: false, ..Self::new(deployment("notes", 1).empty_dir("/data"), 0).staying() },
            if rng.bool() { members.one_at_a_time() } else { members },
            Self { may_stay: true, ..homing },
        ];
        apps.into_iter().filter(|_| rng.u8(..4) == 0).collect()
    }

    /// For nodes of 4 CPUs: a large pod with few places, small ones that could take them, and on each spare
    /// node a pod that the large one could preempt.
    pub fn filling(rng: &mut Rng, spares: &[String]) -> Vec<Self> {
        let large = timed(stateful_set("large", 1), rng).requesting("cpu", "2");
        let large = match rng.bool() {
            true => Self::new(large.pod_spec(json!({"priorityClassName": HIGH_PRIORITY})), 0)
                .with(object(Kind::PriorityClass, HIGH_PRIORITY).with(json!({"value": 1000}))),
            false => Self::new(large, 0),
        };
        let small = (0..rng.usize(2..=3))
            .map(|index| deployment(&format!("small{index}"), 1).recreating().requesting("cpu", "600m"));
        let small: Vec<_> = small.map(|workload| Self::new(timed(workload, rng), 0)).collect();
        let ballast = spares.iter().enumerate().map(|(index, spare)| {
            let cpu = if index == 0 { rng.u16(1100..=1900) } else { rng.u16(2000..=2700) };
            Self::new(deployment(&format!("ballast{index}"), 1).only_on(spare).requesting("cpu", &format!("{cpu}m")), 1)
                .staying()
        });
        small.into_iter().chain([large]).chain(ballast).collect()
    }
}

fn timed(workload: Object, rng: &mut Rng) -> Object {
    workload.starts_in(rng.f64()).stops_in(rng.f64())
}
