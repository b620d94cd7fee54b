//! One scene from start to end: plan, a run that a mishap strikes, a clean run, and a restore.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use lab::*;

use super::promises::{COMMAND, LATE_POD, Observer};
use super::scene::{DISK, Mishap, Scene};

const RUN_LIMIT: Duration = Duration::from_secs(300);

/// Returns how the runs ended, or the promise that was broken.
pub fn rehearse(scene: &Scene) -> Result<String> {
    let lab = scene.build();
    let mut night = Night { lab: &lab, scene, observer: Observer::new(&lab, scene), outcomes: Vec::new() };
    let played = night.play();
    played.with_context(|| night.outcomes.iter().map(|outcome| format!("\n=== {outcome}")).collect::<String>())?;
    Ok(night.outcomes.iter().map(|outcome| outcome.status.to_string()).collect::<Vec<_>>().join(", "))
}

struct Night<'a> {
    lab: &'a Lab,
    scene: &'a Scene,
    observer: Observer<'a>,
    outcomes: Vec<Outcome>,
}

impl Night<'_> {
    fn play(&mut self) -> Result<()> {
        let scene = self.scene;
        let plan = self.drain("--plan").start().finish_within(PATIENCE);
        ensure!(plan.is(Exit::Done), "a cluster that can be drained was not planned as such: {plan}");
        self.observer.nothing_was_written()?;

        self.struck_run()?;
        match scene.mishap {
            Mishap::KillThenRestore => self.restore()?,
            Mishap::DeadNode => {
                self.finish(self.drain("--allow node-unreachable --stall-timeout 10s").start())?;
                self.boot(&scene.targets[0]);
            }
            _ => {}
        }
        // Budgets that a mishap has shut open again by themselves. An eviction that was cut off
        // after the server had charged the budget is refunded only two minutes later.
        let second = self.drain(&format!("--leave {LATE_POD} --allow pdb-blocked --stall-timeout 150s"));
        ensure!(self.finish(second.start())?, "running it again did not finish the job");
        self.restore()?;
        self.observer.nothing_is_left_behind()
    }

    fn drain(&self, flags: &str) -> Invocation {
        let scene = self.scene;
        let mut drain =
            self.lab.drain(&scene.targets.join(" ")).args("--allow local-scratch --leave local-storage").args(flags);
        if scene.surges {
            drain = drain.arg("--surge");
        }
        if scene.is_roll { drain.args("--settle 1s -- sh -c").arg(COMMAND) } else { drain }
    }

    fn struck_run(&mut self) -> Result<()> {
        let mut drain = self.drain("--stall-timeout 20s");
        let proxy = match self.scene.mishap {
            Mishap::BadNetwork => Some(bad_network(self.lab, self.scene.seed)),
            _ => None,
        };
        if let Some(proxy) = &proxy {
            drain = drain.kubeconfig(proxy.kubeconfig());
        }
        let mut run = drain.start();
        sleep(self.scene.delay);
        if run.is_running() {
            proxy.iter().for_each(Proxy::drop_connections);
            self.strike(&mut run);
        }
        let succeeded = self.finish(run)?;
        ensure!(succeeded || self.scene.mishap != Mishap::Nothing, "it failed although nothing went wrong");
        Ok(())
    }

    fn strike(&mut self, run: &mut Run) {
        let (lab, target, app) = (self.lab, &self.scene.targets[0], &self.scene.apps[0]);
        let change = |spec| lab.patch(Kind::Deployment, &app.name, json!({"spec": spec}));
        self.observer.expect_mishap();
        match self.scene.mishap {
            Mishap::Nothing | Mishap::BadNetwork => {}
            Mishap::ServerRestart => lab.restart_api_server(),
            Mishap::ServerFreeze => {
                lab.freeze_api_server();
                sleep(self.scene.delay * 8);
                lab.thaw_api_server();
            }
            Mishap::Kill | Mishap::KillThenRestore => drop(run.kill()),
            Mishap::Interrupt => run.signal(Signal::INT),
            Mishap::Uncordon => lab.set_cordon(target, false),
            Mishap::Rollout => change(json!({"template": {"metadata": {"labels": {"version": "two"}}}})),
            Mishap::ScaleUp => change(json!({"replicas": app.awaited + 2})),
            Mishap::ScaleDown => {
                // A minAvailable that was meant for more pods would never open again.
                if lab.find(Kind::PodDisruptionBudget, &app.name).is_some() {
                    lab.delete(Kind::PodDisruptionBudget, &app.name);
                }
                change(json!({"replicas": app.awaited.div_ceil(2)}));
            }
            Mishap::LatePod => drop(lab.create(pod(LATE_POD, target))),
            Mishap::DeadNode => lab.kubelets().lose(target),
        }
    }

    /// Plays the attach controller until the run ends, judges it, and says whether it succeeded.
    fn finish(&mut self, mut run: Run) -> Result<bool> {
        let started = Instant::now();
        while run.is_running() && started.elapsed() < RUN_LIMIT {
            sleep(Duration::from_millis(300));
            if run.is_running() {
                self.detach_unused_disk();
            }
        }
        let has_hung = run.is_running();
        let outcome = run.kill();
        let judged = self.observer.judge(&outcome);
        let succeeded = outcome.is(Exit::Done);
        self.outcomes.push(outcome);
        ensure!(!has_hung, "a run did not end");
        judged.map(|()| succeeded)
    }

    fn detach_unused_disk(&self) {
        let Some(attachment) = self.lab.find(Kind::VolumeAttachment, DISK) else { return };
        if !self.lab.apps_on(attachment.node_name().unwrap_or_default()).contains(&DISK.to_owned()) {
            self.lab.delete(Kind::VolumeAttachment, DISK);
        }
    }

    /// Waits until the pods that died with the node run again, or are gone.
    fn boot(&self, node: &str) {
        let running = self.lab.pods_on(node).into_iter().filter(|pod| pod["status"]["phase"] == "Running");
        self.lab.kubelets().boot(node);
        for old in running {
            let is_dead = |pod: Object| {
                pod.uid() == old.uid() && pod.restart_count() == old.restart_count() && !pod.is_finished()
            };
            wait_until("a pod to restart", || !self.lab.find(Kind::Pod, &old.id()).is_some_and(is_dead));
        }
    }

    fn restore(&mut self) -> Result<()> {
        let outcome = self.lab.drain("--restore").args(&self.scene.targets.join(" ")).start().finish_within(PATIENCE);
        // It may have to leave a released pod serving, and then says so.
        ensure!(outcome.is(Exit::Done) || outcome.is(Exit::Incomplete), "--restore failed: {outcome}");
        self.observer.nothing_was_harmed()
    }
}

fn bad_network(lab: &Lab, seed: u64) -> Proxy {
    let mut rng = Rng::with_seed(seed);
    let faults = [Fault::LoseAnswer, Fault::Throttle, Fault::Refuse(503)];
    lab.proxy(move |_, _| faults.get(rng.usize(..faults.len() * 8)).copied())
}
