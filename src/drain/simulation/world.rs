//! A small Kubernetes: controllers, a scheduler, kubelets and the eviction endpoint. It uses no code of the product.

use fastrand::Rng;

/// Milliseconds since the drain began.
pub type Time = i64;

pub const TICK: Time = 100;
const KUBELET_SYNC: Time = 10_000;
const LONG_AGO: Time = -3_600_000;

pub struct Node {
    pub name: char,
    pub cpu: u32,
    pub is_cordoned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Rolling {
        max_surge: u32,
        max_unavailable: u32,
    },
    Recreate,
    StatefulSet {
        is_ordered: bool,
    },
    /// A custom resource, whose scale and template cannot be read.
    Operator,
}

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    MaxUnavailable(u32),
    MinAvailable(u32),
    MinPercent(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PdbStatus {
    pub expected: u32,
    pub desired: u32,
    pub healthy: u32,
    pub allowed: u32,
}

#[derive(Clone, Debug)]
pub struct Pdb {
    pub limit: Limit,
    pub always_allows: bool,
    pub status: PdbStatus,
    pub version: u64,
}

impl Pdb {
    pub fn desired(&self, replicas: u32) -> u32 {
        match self.limit {
            Limit::MaxUnavailable(most) => replicas.saturating_sub(most),
            Limit::MinAvailable(least) => least,
            Limit::MinPercent(share) => (replicas * share).div_ceil(100),
        }
    }
}

#[derive(Clone, Debug)]
pub struct App {
    pub name: char,
    pub owner: Owner,
    pub replicas: u32,
    pub cpu: u32,
    pub min_ready_seconds: u32,
    pub is_critical: bool,
    pub has_service: bool,
    pub tolerates_cordon: bool,
    pub pdb: Option<Pdb>,
    /// How long its controller takes to create or delete a pod.
    pub reaction: Time,
    pub start: Time,
    pub stop: Time,
    /// When the controller will act on what it has noticed.
    pub acts_at: Option<Time>,
}

impl App {
    pub fn is_stateful(&self) -> bool {
        matches!(self.owner, Owner::StatefulSet { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Unscheduled { was_refused: bool },
    Starting { until: Time },
    Ready { since: Time },
    Sick { until: Time },
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub uid: u64,
    pub version: u64,
    pub app: usize,
    pub born: Time,
    pub node: Option<char>,
    pub state: State,
    /// Since when its Ready condition has been overwritten.
    pub marked: Option<Time>,
    pub stops_at: Option<Time>,
    /// The note on a pod that is out of its ReplicaSet.
    pub release: Option<String>,
}

impl Pod {
    pub fn is_well(&self) -> bool {
        matches!(self.state, State::Ready { .. }) && self.stops_at.is_none()
    }

    pub fn is_ready(&self) -> bool {
        self.is_well() && self.marked.is_none()
    }

    fn is_owned(&self) -> bool {
        self.stops_at.is_none() && self.release.is_none()
    }
}

pub enum Change {
    Pod(Pod),
    PodGone(Pod),
    Pdb(App),
    Scale(App),
}

pub struct World {
    pub now: Time,
    pub nodes: Vec<Node>,
    pub apps: Vec<App>,
    pub pods: Vec<Pod>,
    /// What the watches have yet to be told.
    pub journal: Vec<Change>,
    /// The scheduler takes any node that fits, as if by preferences that nobody models.
    pub is_capricious: bool,
    version: u64,
}

impl World {
    /// `homes` has, for each app, the node of each of its pods.
    pub fn new(nodes: Vec<Node>, apps: Vec<App>, homes: &[Vec<char>]) -> Self {
        let mut world = Self {
            now: LONG_AGO,
            nodes,
            apps,
            pods: Vec::new(),
            journal: Vec::new(),
            is_capricious: false,
            version: 0,
        };
        for (app, homes) in homes.iter().enumerate() {
            for (ordinal, &home) in homes.iter().enumerate() {
                let uid = world.create(app, ordinal as u64);
                world.edit(uid, |pod| (pod.node, pod.state) = (Some(home), State::Ready { since: LONG_AGO }));
            }
            world.sync_pdb(app);
        }
        world.now = 0;
        world
    }

    pub fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub fn pod(&self, uid: u64) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.uid == uid)
    }

    pub fn pods_of(&self, app: usize) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| pod.app == app)
    }

    pub fn edit(&mut self, uid: u64, change: impl FnOnce(&mut Pod)) {
        let version = self.next_version();
        let pod = self.pods.iter_mut().find(|pod| pod.uid == uid).unwrap();
        change(pod);
        pod.version = version;
        self.journal.push(Change::Pod(pod.clone()));
    }

    pub fn scale_up(&mut self, app: usize) {
        self.apps[app].replicas += 1;
        self.journal.push(Change::Scale(self.apps[app].clone()));
    }

    fn create(&mut self, app: usize, suffix: u64) -> u64 {
        let (uid, name) = (self.next_version(), format!("{}-{suffix}", self.apps[app].name));
        let (state, born) = (State::Unscheduled { was_refused: false }, self.now);
        let pod =
            Pod { name, uid, version: uid, app, born, node: None, state, marked: None, stops_at: None, release: None };
        self.journal.push(Change::Pod(pod.clone()));
        self.pods.push(pod);
        uid
    }

    /// Everything takes its next small step.
    pub fn tick(&mut self, rng: &mut Rng) {
        self.now += TICK;
        for app in 0..self.apps.len() {
            self.reconcile(app);
            if rng.bool() {
                self.sync_pdb(app);
            }
        }
        for pod in self.pods.iter().filter(|pod| !pod.is_ready()).cloned().collect::<Vec<_>>() {
            match (pod.stops_at, pod.state) {
                (Some(at), _) if at <= self.now => {
                    let version = self.next_version();
                    self.pods.retain(|other| other.uid != pod.uid);
                    self.journal.push(Change::PodGone(Pod { version, ..pod }));
                }
                (Some(_), _) => {}
                (_, State::Unscheduled { was_refused }) if rng.bool() => self.schedule(rng, &pod, was_refused),
                (_, State::Starting { until } | State::Sick { until }) if until <= self.now => {
                    let since = self.now;
                    self.edit(pod.uid, |pod| pod.state = State::Ready { since });
                }
                _ if pod.marked.is_some() && self.now % KUBELET_SYNC == 0 => {
                    self.edit(pod.uid, |pod| pod.marked = None)
                }
                _ => {}
            }
        }
    }

    /// Its stored time, in whole seconds, does not yet prove that it has been Ready for `minReadySeconds`.
    pub fn is_warming(&self, pod: &Pod) -> bool {
        let seconds = Time::from(self.apps[pod.app].min_ready_seconds);
        seconds > 0 && matches!(pod.state, State::Ready { since } if self.now - since <= (seconds + 1) * 1000)
    }

    /// Whether time alone would change nothing more.
    pub fn is_at_rest(&self) -> bool {
        let is_settled = |pod: &Pod| match pod.state {
            _ if pod.stops_at.is_some() || pod.marked.is_some() => false,
            State::Ready { .. } => !self.is_warming(pod),
            state => state == State::Unscheduled { was_refused: true },
        };
        self.pods.iter().all(is_settled) && self.apps.iter().all(|app| app.acts_at.is_none())
    }

    fn reconcile(&mut self, index: usize) {
        let app = &self.apps[index];
        let owned = || self.pods_of(index).filter(|pod| pod.is_owned());
        let member = |ordinal| self.pods_of(index).find(|pod| pod.name == format!("{}-{ordinal}", app.name));
        let missing = match app.owner {
            Owner::StatefulSet { is_ordered } => (0..u64::from(app.replicas))
                .find(|&ordinal| member(ordinal).is_none())
                .filter(|&ordinal| !is_ordered || (0..ordinal).all(|lower| member(lower).is_some_and(Pod::is_ready))),
            _ => (owned().count() < app.replicas as usize).then_some(100 + self.version),
        };
        let surplus = owned().min_by_key(|pod| (pod.node.is_some(), pod.is_ready(), -pod.born));
        let surplus = surplus.filter(|_| owned().count() > app.replicas as usize).map(|pod| pod.uid);
        let acts_at = app.acts_at.unwrap_or(self.now + app.reaction);
        self.apps[index].acts_at = (missing.is_some() || surplus.is_some()).then_some(acts_at);
        match (missing, surplus) {
            _ if acts_at > self.now => {}
            (Some(suffix), _) => drop(self.create(index, suffix)),
            (_, Some(uid)) => self.delete(uid, Time::MAX),
            _ => {}
        }
    }

    fn schedule(&mut self, rng: &mut Rng, pod: &Pod, was_refused: bool) {
        let app = &self.apps[pod.app];
        let free = |node: &Node| {
            let taken: u32 =
                self.pods.iter().filter(|it| it.node == Some(node.name)).map(|it| self.apps[it.app].cpu).sum();
            Some((node.cpu.checked_sub(taken + app.cpu)? * 1000 / node.cpu, node.name))
        };
        let fitting: Vec<_> =
            self.nodes.iter().filter(|node| !node.is_cordoned || app.tolerates_cordon).filter_map(free).collect();
        let until = self.now + app.start + rng.i64(0..=app.start);
        match if self.is_capricious { rng.choice(fitting) } else { fitting.into_iter().max() } {
            Some((_, name)) => {
                self.edit(pod.uid, |pod| (pod.node, pod.state) = (Some(name), State::Starting { until }))
            }
            None if was_refused => {}
            None => self.edit(pod.uid, |pod| pod.state = State::Unscheduled { was_refused: true }),
        }
    }

    pub fn sync_pdb(&mut self, index: usize) {
        let Some(pdb) = &self.apps[index].pdb else { return };
        let has_owner = self.pods_of(index).any(|pod| pod.release.is_none());
        let scale = if has_owner { self.apps[index].replicas } else { 0 };
        let expected =
            if matches!(pdb.limit, Limit::MinAvailable(_)) { self.pods_of(index).count() as u32 } else { scale };
        let (desired, healthy) = (pdb.desired(scale), self.pods_of(index).filter(|pod| pod.is_ready()).count() as u32);
        let allowed = if expected == 0 { 0 } else { healthy.saturating_sub(desired) };
        self.set_status(index, PdbStatus { expected, desired, healthy, allowed });
    }

    fn set_status(&mut self, index: usize, status: PdbStatus) {
        let version = self.next_version();
        if let Some(pdb) = self.apps[index].pdb.as_mut().filter(|pdb| pdb.status != status) {
            (pdb.status, pdb.version) = (status, version);
            self.journal.push(Change::Pdb(self.apps[index].clone()));
        }
    }

    /// Whether the eviction endpoint lets the pod go. Unless it is a dry run, the PDB is charged.
    pub fn admit_eviction(&mut self, pod: &Pod, is_dry: bool) -> bool {
        let is_running = pod.stops_at.is_none() && matches!(pod.state, State::Ready { .. } | State::Sick { .. });
        let Some(pdb) = self.apps[pod.app].pdb.as_ref().filter(|_| is_running) else { return true };
        let status = pdb.status;
        if !pod.is_ready() && (pdb.always_allows || (status.healthy >= status.desired && status.desired > 0)) {
            return true;
        }
        if status.allowed > 0 && !is_dry {
            self.set_status(pod.app, PdbStatus { allowed: status.allowed - 1, ..status });
        }
        status.allowed > 0
    }

    pub fn delete(&mut self, uid: u64, grace: Time) {
        let Some(pod) = self.pod(uid).filter(|pod| pod.stops_at.is_none()) else { return };
        let stops_at = self.now + self.apps[pod.app].stop.min(grace);
        self.edit(uid, |pod| pod.stops_at = Some(stops_at));
    }
}
