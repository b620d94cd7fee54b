//! A random cluster, what is asked of the plugin, and what goes wrong.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use lab::*;
use strum::VariantArray;

/// The app whose volume has to detach, and the name of that volume.
pub const DISK: &str = "disk";

pub struct Scene {
    pub seed: u64,
    pub nodes: Vec<String>,
    pub targets: Vec<String>,
    pub apps: Vec<App>,
    pub is_roll: bool,
    pub surges: bool,
    pub mishap: Mishap,
    /// How long into the run the mishap strikes.
    pub delay: Duration,
}

pub struct App {
    pub name: String,
    pub objects: Vec<Object>,
    /// The fewest ready pods that a drain may leave it with.
    pub floor: usize,
    /// The ready pods that it must have when a drain reports success.
    pub awaited: usize,
    /// Nobody has consented to moving it.
    pub must_stay: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Mishap {
    Nothing,
    ServerRestart,
    ServerFreeze,
    /// Requests are throttled or refused, answers are lost and watches are dropped.
    BadNetwork,
    Kill,
    KillThenRestore,
    Interrupt,
    Uncordon,
    /// This and the next two strike the first app.
    Rollout,
    ScaleUp,
    ScaleDown,
    LatePod,
    DeadNode,
}

impl Scene {
    pub fn random(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let nodes: Vec<_> = (0..rng.usize(4..=5)).map(|index| format!("node-{index}")).collect();
        let (is_roll, surges) = (rng.u8(..3) == 0, rng.bool());
        let targets = nodes[..rng.usize(1..=2) + usize::from(is_roll)].to_vec();

        let mut apps = vec![App::deployment("first", &mut rng, surges)];
        apps.extend((0..rng.usize(4..=8)).map(|index| App::random(&format!("app{index}"), &mut rng, surges)));
        apps.extend(App::constrained(&mut rng));
        if rng.bool() {
            let mut app = App::new(stateful_set(DISK, 1).claiming(DISK), 0, 1);
            app.objects.extend(disk(DISK));
            apps.push(app);
        }
        let mishap = Mishap::VARIANTS[rng.usize(..Mishap::VARIANTS.len())];
        Self { seed, nodes, targets, apps, is_roll, surges, mishap, delay: Duration::from_millis(rng.u64(..2500)) }
    }

    /// The pods start on the targets, and the other nodes join afterwards.
    pub fn build(&self) -> Lab {
        let build_node = |(index, name): (usize, &String)| node(name).labelled(ZONE, ["east", "west"][index % 2]);
        let mut nodes = self.nodes.iter().enumerate().map(build_node);
        let lab = Lab::with(nodes.by_ref().take(self.targets.len()));
        lab.add(self.apps.iter().flat_map(|app| app.objects.clone()));
        lab.add(nodes);
        self.nodes.iter().for_each(|node| lab.kubelets().start_heartbeat(node));
        if let Some(host) = lab.pods_of(DISK).first().and_then(Object::node_name) {
            lab.create(attachment(DISK, host));
            lab.patch_status(Kind::VolumeAttachment, DISK, json!({"attached": true}));
        }
        lab
    }
}

impl App {
    fn new(workload: Object, floor: usize, awaited: usize) -> Self {
        Self { name: workload.name().to_owned(), objects: vec![workload], floor, awaited, must_stay: false }
    }

    fn random(name: &str, rng: &mut Rng, surges: bool) -> Self {
        let size = rng.usize(2..=3);
        match rng.u8(..12) {
            0 => Self::new(timed(stateful_set(name, size), rng), size - 1, size),
            1 => Self::new(timed(stateful_set(name, size).ordered(), rng), size - 1, size)
                .under(budget(name).max_unavailable(1)),
            2 => Self::new(timed(replica_set(name, size), rng), size - 1, size),
            3 => Self::new(timed(deployment(name, 1).recreating(), rng), 0, 1),
            4 => Self::new(job(name).spec(json!({"backoffLimit": 100})), 0, 0),
            5 => Self { must_stay: true, ..Self::new(daemon_set(name), 0, 0) },
            6 => Self { must_stay: true, ..Self::new(deployment(name, 1).empty_dir("/data"), 1, 1) },
            7 => Self::new(timed(deployment(name, size).critical().empty_dir("/tmp"), rng), size - 1, size),
            8 => Self::new(deployment(name, size).never_ready(), 0, 0),
            _ => Self::deployment(name, rng, surges),
        }
    }

    /// Apps whose pods the scheduler may place only in relation to other pods.
    fn constrained(rng: &mut Rng) -> Vec<Self> {
        let mut app = |name: &str, most: usize, constrain: &dyn Fn(Object) -> Object| {
            let size = rng.usize(1..=most);
            let (workload, floor) = match rng.u8(..3) {
                0 => (stateful_set(name, size), size - 1),
                _ => (deployment(name, size), (size - 1).max(1)),
            };
            let workload = if rng.u8(..3) == 0 { workload.critical() } else { workload };
            Self::new(timed(constrain(workload), rng), floor, size)
        };
        let groups = [
            vec![Self { floor: 0, ..app("together", 3, &|pods| pods.beside("together")) }],
            vec![app("leader", 2, &|pods| pods), app("follower", 2, &|pods| pods.beside("leader"))],
            vec![app("apart", 2, &Object::one_per_node)],
            vec![app("zonal", 4, &|pods| pods.spread_over(ZONE))],
            vec![app("even", 2, &|pods| pods.spread_over(HOSTNAME))],
        ];
        groups.into_iter().filter(|_| rng.bool()).flatten().collect()
    }

    fn deployment(name: &str, rng: &mut Rng, surges: bool) -> Self {
        let size = rng.usize(1..=4);
        let workload = timed(deployment(name, size), rng);
        let app = |floor: usize| Self::new(workload, floor.max(1), size);
        match rng.u8(..5) {
            0 => app(size - 1).under(budget(name).max_unavailable(1)),
            1 => app(size / 2).under(budget(name).max_unavailable("50%")),
            2 => app(size - 1).under(budget(name).min_available(size - 1)),
            3 if surges => app(size).under(budget(name).min_available("100%")),
            _ => app(size - 1),
        }
    }

    fn under(mut self, budget: Object) -> Self {
        self.objects.push(budget);
        self
    }
}

fn timed(workload: Object, rng: &mut Rng) -> Object {
    workload.starts_in(rng.f64()).stops_in(rng.f64())
}

impl fmt::Display for Scene {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = if self.is_roll { "roll" } else { "drain" };
        let surge = if self.surges { " with --surge" } else { "" };
        let Self { mishap, delay, .. } = self;
        write!(formatter, "{mode} of {}{surge}, {mishap:?} after {delay:.1?}", self.targets.len())
    }
}
