//! A drain or a roll of real nodes, under HTTP load, that a mishap strikes. No request may fail.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use lab::*;

use super::mishap::{self, LONGER_THAN_A_LOCK, Mishap, signal};
use super::night::Ending;
use super::observer::{Breach, marks_on};

const APP: &str = "web";
const SPARE: &str = "node-c";
const RUN_LIMIT: Duration = Duration::from_secs(400);
/// The others would fail requests whatever the plugin did, or need a simulated kubelet.
const MISHAPS: [Mishap; 10] = [
    Mishap::ServerRestart,
    Mishap::ServerFreeze,
    Mishap::BadNetwork,
    Mishap::Kill,
    Mishap::KillThenRestore,
    Mishap::Interrupt,
    Mishap::Uncordon,
    Mishap::ScaleUp,
    Mishap::Colleague,
    Mishap::Sleep,
];

pub struct Scene {
    seed: u64,
    mode: ProxyMode,
    /// Where the app's pods begin.
    targets: &'static [&'static str],
    reboots: bool,
    kind: Kind,
    replicas: usize,
    has_pdb: bool,
    surges: bool,
    server: Server,
    mishap: Mishap,
    delay: Duration,
}

impl Scene {
    /// Seeds take the mishaps in turn, since a night has time for few.
    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mishap = MISHAPS[(seed % MISHAPS.len() as u64) as usize];
        let kind = if rng.u8(..4) == 0 { Kind::StatefulSet } else { Kind::Deployment };
        let replicas = if kind == Kind::StatefulSet { 3 } else { rng.usize(1..=3) };
        let pre_stop_seconds = (rng.u8(..5) == 0).then_some(3);
        Self {
            seed,
            mode: if rng.bool() { ProxyMode::Iptables } else { ProxyMode::Nftables },
            targets: &NODES[..rng.usize(1..=2)],
            // An uncordon under the command would put pods in the reboot's way.
            reboots: rng.u8(..3) == 0 && mishap != Mishap::Uncordon,
            kind,
            replicas,
            has_pdb: rng.bool(),
            surges: rng.u8(..4) == 0,
            server: Server { start_seconds: rng.u64(..=2), pre_stop_seconds, ..Server::GRACEFUL },
            mishap,
            delay: Duration::from_millis(rng.u64(..3500)),
        }
    }

    fn objects(&self) -> impl Iterator<Item = Object> {
        let workload = if self.kind == Kind::StatefulSet { stateful_set } else { deployment };
        let limit = self.has_pdb.then(|| pdb(APP).max_unavailable(1));
        [workload(APP, self.replicas).serving(self.server), http_service(APP)].into_iter().chain(limit)
    }
}

impl fmt::Display for Scene {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mode, kind, replicas, mishap, delay, .. } = self;
        let (task, nodes) = (if self.reboots { "Reboot" } else { "Drain" }, self.targets.len());
        let pdb = if self.has_pdb { ", PDB" } else { "" };
        let surge = if self.surges { ", --surge" } else { "" };
        write!(formatter, "{task} of {nodes}, {mode}, {kind:?} of {replicas}{pdb}{surge}, {mishap:?} after {delay:.1?}")
    }
}

/// Returns how it ended, and the output of every run.
pub fn play(scene: &Scene, plugin: &Path) -> (Ending, String) {
    let Some(lab) = RealLab::or_skip(scene.mode) else { return (Ending::LabFailed, String::new()) };
    lab.add_on(scene.targets, scene.objects());
    mishap::admit_colleague(&lab);
    let load = lab.load(APP);
    let (breaches, log) = Default::default();
    let mut night = Night { lab: &lab, scene, plugin, began: Instant::now(), breaches, log };
    night.play();
    let traffic = load.finish();
    night.require(traffic.failed() == 0, Breach::FailedRequest, traffic.to_string());
    let (fewest, floor) = (lab.history().fewest_ready(APP), (scene.replicas - 1).max(1));
    night.require(fewest >= floor, Breach::Unavailable, format!("{APP} fell to {fewest}, below {floor}"));
    (if night.breaches.is_empty() { Ending::Kept } else { Ending::Broken(night.breaches) }, night.log)
}

struct Night<'a> {
    lab: &'a RealLab,
    scene: &'a Scene,
    plugin: &'a Path,
    began: Instant,
    breaches: BTreeMap<Breach, String>,
    log: String,
}

impl Night<'_> {
    fn play(&mut self) {
        let (lab, scene) = (self.lab, self.scene);
        let first = self.struck_run();
        if scene.mishap == Mishap::KillThenRestore {
            self.restore();
        }
        // A finished roll would begin anew.
        let last = if first.is(Exit::Done) && scene.reboots { first } else { self.finish(self.task("90s").start()) };
        self.require(last.is(Exit::Done), Breach::Unfinished, format!("running it again ended with {}", last.status));
        for target in scene.targets.iter().filter(|_| last.is(Exit::Done)) {
            let is_true = match scene.reboots {
                true => !lab.is_cordoned(target),
                false => lab.is_cordoned(target) && lab.pods_on(target).is_empty(),
            };
            self.require(is_true, Breach::FalseSuccess, format!("{target} is not as it should be"));
        }
        self.restore();
        for object in lab.list(Kind::Node).iter().chain(&lab.list(Kind::Pod)) {
            self.breaches.extend(marks_on(object).map(|marks| (Breach::Leftovers, marks)));
        }
    }

    fn struck_run(&mut self) -> Outcome {
        let (lab, scene) = (self.lab, self.scene);
        let proxy = (scene.mishap == Mishap::BadNetwork).then(|| mishap::bad_network(lab, scene.seed));
        let mut run = proxy.iter().fold(self.task("25s"), |task, proxy| task.kubeconfig(proxy.kubeconfig())).start();
        sleep(scene.delay);
        let by_colleague = |arguments| mishap::as_colleague(lab, self.plugin(arguments).arg(SPARE));
        let (mut colleague, undoing) = (None, by_colleague("--restore"));
        match scene.mishap {
            Mishap::ServerRestart => lab.restart_api_server(),
            Mishap::ServerFreeze => mishap::freeze_api_server(lab, scene.seed),
            Mishap::Kill | Mishap::KillThenRestore => signal(&mut run, Signal::KILL),
            Mishap::Interrupt => signal(&mut run, Signal::INT),
            Mishap::Uncordon => lab.set_cordon(scene.targets[0], false),
            Mishap::ScaleUp => lab.patch(scene.kind, APP, json!({"spec": {"replicas": scene.replicas + 2}})),
            Mishap::Colleague => colleague = Some(by_colleague("--stall-timeout 20s").start()),
            Mishap::Sleep => {
                signal(&mut run, Signal::STOP);
                colleague = Some(by_colleague("--stall-timeout 20s").start());
                sleep(LONGER_THAN_A_LOCK);
                signal(&mut run, Signal::CONT);
            }
            _ => proxy.iter().for_each(Proxy::drop_connections),
        }
        if let Some(colleague) = colleague {
            self.finish(colleague);
            self.finish(undoing.start());
        }
        self.finish(run)
    }

    fn plugin(&self, arguments: &str) -> Invocation {
        self.lab.program(self.plugin).args("--yes -o json").args(arguments)
    }

    fn task(&self, stall_timeout: &str) -> Invocation {
        let surge = if self.scene.surges { "--surge" } else { "" };
        let run = self.plugin(&self.scene.targets.join(" ")).args(surge).arg("--stall-timeout").arg(stall_timeout);
        match self.scene.reboots {
            true => run.args("--wait-for-reboot --").args(&self.lab.command(NodeAction::Reboot)),
            false => run,
        }
    }

    fn restore(&mut self) {
        self.finish(self.plugin("--restore").args(&self.scene.targets.join(" ")).start());
    }

    fn finish(&mut self, mut run: Run) -> Outcome {
        let outcome = run.finish_within(RUN_LIMIT);
        self.log += &format!("\n=== at {:.1?}, after {:.1?}: {outcome}", self.began.elapsed(), outcome.elapsed);
        outcome
    }

    fn require(&mut self, holds: bool, breach: Breach, evidence: String) {
        if !holds {
            self.breaches.entry(breach).or_insert(evidence);
        }
    }
}
