//! One scene from start to end: a plan, a run that a mishap strikes, a clean run, and a restore.

use std::collections::BTreeMap;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use lab::*;

use super::mishap::{self, LONGER_THAN_A_LOCK, Mishap, signal};
use super::observer::{Breach, LATE_APP, Observer};
use super::scene::{POOL, Prior, Scene, Task};
use super::world::{COMMAND, Sight, World};

const RUN_LIMIT: Duration = Duration::from_secs(400);
const LOOK_EVERY: Duration = Duration::from_millis(150);
/// A change this soon before a run's end may have come after its last look.
const LAST_LOOK: Duration = Duration::from_secs(2);
const RECOVERY: Duration = Duration::from_secs(40);

#[derive(strum::Display)]
pub enum Ending {
    #[strum(to_string = "finished, and kept every promise")]
    Kept,
    #[strum(to_string = "rightly blocked, and kept every promise")]
    Blocked,
    #[strum(to_string = "needed a flag that this binary lacks")]
    Unsupported,
    #[strum(to_string = "BROKE a promise")]
    Broken(BTreeMap<Breach, String>),
    #[strum(to_string = "FAILED in the lab, as a panic above says")]
    LabFailed,
}

/// Returns how it ended, and the output of every run.
pub fn play(scene: &Scene, plugin: &Path) -> (Ending, String) {
    let lab = scene.build();
    let (world, observer) = (World::new(&lab, scene), Observer::new(&lab, scene));
    let mut night = Night { lab: &lab, scene, plugin, world, observer, struck_at: None, log: String::new() };
    let ending = night.play();
    night.observer.check_history();
    let Night { observer: Observer { breaches, .. }, log, .. } = night;
    (if breaches.is_empty() { ending } else { Ending::Broken(breaches) }, log)
}

struct Night<'a> {
    lab: &'a Lab,
    scene: &'a Scene,
    plugin: &'a Path,
    world: World<'a>,
    observer: Observer<'a>,
    struck_at: Option<Instant>,
    log: String,
}

impl Night<'_> {
    fn play(&mut self) -> Ending {
        self.prepare();
        let (scene, writes) = (self.scene, self.lab.writes().len());
        let plan = self.finish(self.task("--plan").start());
        let written = self.lab.writes().split_off(writes);
        self.observer.require(written.is_empty(), Breach::Wrote, || format!("{written:?}"));
        if plan.is(Exit::Usage) {
            return Ending::Unsupported;
        }
        if !plan.is(Exit::Done) {
            let is_right = self.is_rightly_blocked(&plan);
            self.observer
                .require(is_right, Breach::Unfinished, || "the plan refused a cluster that can be drained".into());
            return Ending::Blocked;
        }

        let first = self.struck_run();
        if scene.mishap == Mishap::Nothing {
            let sight = self.look();
            self.observer.check_nothing_is_pending(&sight);
        }
        match scene.mishap {
            Mishap::KillThenRestore => self.restore(),
            Mishap::DeadNode if !first.is(Exit::Done) => {
                drop(self.attempt(self.task("--allow node-unreachable --stall-timeout 10s").start()))
            }
            _ => {}
        }
        self.world.fix_replacements();
        self.world.repair();
        // A finished roll would begin anew.
        let is_over = first.is(Exit::Done) && scene.task != Task::Drain;
        let last = if is_over { first } else { self.clean_run() };
        let is_finished = last.is(Exit::Done);
        let is_excused = is_finished || self.is_rightly_blocked(&last);
        self.observer
            .require(is_excused, Breach::Unfinished, || format!("running it again ended with {}", last.status));
        self.restore();
        let sight = self.look();
        if is_finished {
            self.observer.check_nothing_is_left(&sight);
        }
        if is_finished { Ending::Kept } else { Ending::Blocked }
    }

    fn prepare(&mut self) {
        let last = self.scene.targets.last().expect("a target");
        let warming = self.scene.apps.iter().map(|app| app.min_ready).max().unwrap_or_default();
        self.await_recovery(warming + Duration::from_secs(2));
        // A pod that was Pending until the spare nodes joined may have started after the lab began its count.
        self.lab.settle();
        let sight = self.look();
        self.observer.start_afresh(&sight, &self.world);
        match self.scene.prior {
            Some(Prior::Cordoned) => self.lab.set_cordon(last, true),
            Some(Prior::Drained) => drop(self.finish(self.colleague(last).start())),
            None => {}
        }
        self.observer.foreign.extend(self.lab.is_cordoned(last).then(|| last.clone()));
        self.await_recovery(RECOVERY);
    }

    fn plugin(&self, arguments: &str) -> Invocation {
        self.lab.program(self.plugin).args("--yes -o json").args(arguments)
    }

    fn with_consent(&self, arguments: &str) -> Invocation {
        let surge = if self.scene.surges { "--surge" } else { "" };
        self.plugin("--allow local-scratch --leave local-storage").args(surge).args(arguments)
    }

    fn colleague(&self, node: &str) -> Invocation {
        mishap::as_colleague(self.lab, self.with_consent("--stall-timeout 20s").arg(node))
    }

    fn task(&self, flags: &str) -> Invocation {
        let run = self.with_consent(flags).arg(format!("-l{}={}", POOL.0, POOL.1));
        let roll = match self.scene.task {
            Task::Drain => return run,
            Task::Reboot(width) => format!("--wait-for-reboot --max-unavailable {width}"),
            Task::RebootAuto => "--wait-for-reboot --max-unavailable auto".to_owned(),
            Task::Replace => "--replace".to_owned(),
        };
        run.args(&roll).args("-- sh -c").arg(COMMAND)
    }

    fn struck_run(&mut self) -> Outcome {
        let (scene, mut task) = (self.scene, self.task("--stall-timeout 25s"));
        let proxy = (scene.mishap == Mishap::BadNetwork).then(|| mishap::bad_network(self.lab, scene.seed));
        if let Some(proxy) = &proxy {
            task = task.kubeconfig(proxy.kubeconfig());
        }
        if scene.mishap == Mishap::CrashingReplacements {
            self.world.crash_replacements();
        }
        let mut run = task.start();
        self.pass(scene.delay, |_, _| !run.is_running());
        let mut colleague = None;
        if run.is_running() {
            proxy.iter().for_each(Proxy::drop_connections);
            colleague = self.strike(&mut run);
        }
        let outcome = self.attempt(run);
        let is_excused = outcome.is(Exit::Done) || scene.mishap != Mishap::Nothing || self.is_rightly_blocked(&outcome);
        self.observer
            .require(is_excused, Breach::Unfinished, || format!("{}, although nothing went wrong", outcome.status));
        if let Some(colleague) = colleague {
            self.finish(colleague);
            self.finish(mishap::as_colleague(self.lab, self.plugin("--restore").arg(&scene.spares[0])).start());
        }
        outcome
    }

    /// Returns a colleague's run, where that is the mishap.
    fn strike(&mut self, run: &mut Run) -> Option<Run> {
        let (lab, scene, target, app) = (self.lab, self.scene, &self.scene.targets[0], &self.scene.apps[0]);
        let change = |spec| lab.patch(Kind::Deployment, &app.name, json!({"spec": spec}));
        let exists = lab.find(Kind::Node, target).is_some();
        match scene.mishap {
            Mishap::Nothing | Mishap::BadNetwork | Mishap::CrashingReplacements => return None,
            Mishap::ServerRestart => lab.restart_api_server(),
            Mishap::ServerFreeze => mishap::freeze_api_server(lab, scene.seed),
            Mishap::Kill | Mishap::KillThenRestore => {
                // The worst moment in a roll is under its command.
                self.pass(RECOVERY, |_, sight| {
                    scene.task == Task::Drain || !sight.under_command.is_empty() || !run.is_running()
                });
                self.world.prolong_commands(LONGER_THAN_A_LOCK * 2);
                signal(run, Signal::KILL);
            }
            Mishap::Interrupt => signal(run, Signal::INT),
            Mishap::Uncordon if exists => {
                self.observer.struck_node = Some(target.clone());
                lab.set_cordon(target, false);
            }
            Mishap::Rollout => {
                self.observer.disturbed.insert(app.name.clone());
                change(json!({"template": {"metadata": {"labels": {"version": "two"}}}}));
            }
            Mishap::ScaleUp => change(json!({"replicas": app.size + 2})),
            Mishap::ScaleDown => {
                self.observer.disturbed.insert(app.name.clone());
                // A minAvailable that was meant for more pods would never open again.
                if lab.find(Kind::PodDisruptionBudget, &app.name).is_some() {
                    lab.delete(Kind::PodDisruptionBudget, &app.name);
                }
                change(json!({"replicas": app.size.div_ceil(2)}));
            }
            // A replaced node would take it along, whatever the plugin did.
            Mishap::LatePod if scene.task != Task::Replace => drop(lab.create(pod(LATE_APP, target))),
            Mishap::DeadNode if exists => {
                self.observer.struck_node = Some(target.clone());
                self.world.lose(target);
                self.observer.disturbed.extend(lab.apps_on(target));
            }
            Mishap::Uncordon | Mishap::LatePod | Mishap::DeadNode => {}
            Mishap::Colleague => return Some(self.colleague(&scene.spares[0]).start()),
            Mishap::Sleep => {
                signal(run, Signal::STOP);
                let colleague = self.colleague(&scene.spares[0]).start();
                self.pass(LONGER_THAN_A_LOCK, |_, _| false);
                signal(run, Signal::CONT);
                return Some(colleague);
            }
        }
        self.struck_at = Some(Instant::now());
        None
    }

    fn clean_run(&mut self) -> Outcome {
        // After a kill, the next run comes at once, as from a script.
        if self.scene.mishap != Mishap::Kill {
            self.await_recovery(RECOVERY);
        }
        // An eviction that was cut off after the server had charged the PDB is refunded only two minutes later.
        let flags = format!("--leave {NAMESPACE}/{LATE_APP} --stall-timeout 150s");
        self.attempt(self.task(&flags).start())
    }

    /// Sees a run of the task through, and judges its claim of success.
    fn attempt(&mut self, run: Run) -> Outcome {
        let outcome = self.finish(run);
        let is_a_close_call = self.struck_at.is_some_and(|at| at.elapsed() < LAST_LOOK);
        let has_company = self.lab.is_cordoned(&self.scene.spares[0]);
        if outcome.is(Exit::Done) && !is_a_close_call && !has_company {
            let sight = self.look();
            self.observer.check_success(&outcome.report(), &sight, &self.world);
        }
        outcome
    }

    fn finish(&mut self, mut run: Run) -> Outcome {
        let has_ended = self.pass(RUN_LIMIT, |_, _| !run.is_running());
        self.observer.require(has_ended, Breach::Unfinished, || "a run did not end".into());
        let outcome = run.kill();
        match serde_json::from_str::<Report>(&outcome.stdout) {
            Ok(report) => self.observer.heed(&report),
            // Only a signal or a usage error may end it without a report.
            Err(error) => {
                let is_excused = outcome.status.code().is_none() || outcome.is(Exit::Usage);
                self.observer.require(is_excused, Breach::Unfinished, || format!("no report: {error}"));
            }
        }
        self.log += &format!("\n=== at {:.1}, after {:.1?}: {outcome}", jiff::Timestamp::now(), outcome.elapsed);
        outcome
    }

    fn is_rightly_blocked(&self, outcome: &Outcome) -> bool {
        let report = serde_json::from_str::<Report>(&outcome.stdout);
        report.is_ok_and(|report| report.open_blockers().next().is_some() && self.observer.is_rightly_blocked(&report))
    }

    /// A node that a colleague has drained is not ours to restore, but one that was only cordoned must stay so.
    fn restore(&mut self) {
        let is_colleagues =
            |name: &str| self.scene.prior == Some(Prior::Drained) && self.observer.foreign.contains(name);
        let nodes = self.lab.list(Kind::Node);
        let names: Vec<_> =
            nodes.iter().map(Object::name).filter(|name| name.contains("node-") && !is_colleagues(name)).collect();
        let outcome = self.finish(self.plugin("--restore --ignore-not-found").args(&names.join(" ")).start());
        // It may have to leave a released pod serving, or refuse a node under its command, and then says so.
        let has_coped = [Exit::Done, Exit::Incomplete, Exit::Blocked].into_iter().any(|exit| outcome.is(exit));
        self.observer.require(has_coped, Breach::Unfinished, || format!("--restore ended with {}", outcome.status));
    }

    fn await_recovery(&mut self, limit: Duration) {
        self.pass(limit, |night, sight| {
            let is_restarting = sight.pods.iter().any(|pod| night.world.has_killed(pod) && !pod.is_finished());
            let is_starting =
                |app: &super::apps::App| sight.pods.iter().all(|pod| pod.app() != app.name || !pod.is_unschedulable());
            night.world.is_at_rest()
                && !is_restarting
                && !night.observer.short_apps(sight, &night.world).any(is_starting)
        });
    }

    /// Keeps the world going until the condition holds, and says whether it did in time.
    fn pass(&mut self, limit: Duration, mut is_over: impl FnMut(&Self, &Sight) -> bool) -> bool {
        let started = Instant::now();
        loop {
            let sight = self.look();
            if is_over(self, &sight) {
                return true;
            }
            self.world.act(&sight);
            if started.elapsed() >= limit {
                return false;
            }
            sleep(LOOK_EVERY);
        }
    }

    fn look(&mut self) -> Sight {
        let sight = wait_for("the API server", || self.world.look());
        self.observer.watch(&sight, &self.world);
        sight
    }
}
