//! One world, and the product at work on it. This stands in for the driver and the API server.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;

use super::oracle::{Oracle, Verdict};
use super::scene::{self, Apps, Capacity};
use super::view::{View, render_pod, timestamp};
use super::world::{Pod, State, TICK, Time, World};
use crate::drain::surge::{self, Undo};
use crate::drain::{Answer, Command, Consistency, Drain, DrainOptions, Ending, Eviction, Refusal, Refuser, Request};
use crate::plan::{self, Code, Finding, Inputs, Plan, Planner, Settings};
use crate::snapshot::{self, Str};
use crate::stored::Stored;

pub const TRAFFIC_DELAY: Time = 2000;
/// The driver steps this often when nothing happens.
const IDLE_STEP: Time = 500;

pub struct Trial {
    pub rng: Rng,
    pub world: World,
    pub view: View,
    pub oracle: Oracle,
    pub settings: Settings,
    pub faults_left: u32,
    /// Each pod that was set going, in order, and whether by a surge.
    pub begun: Vec<(u64, bool)>,
    log: Vec<String>,
}

/// A drain, with its requests and their answers on their way.
pub struct Run {
    pub drain: Drain,
    sent: Vec<Command>,
    answered: Vec<(Command, Answer, Option<Pod>)>,
    wants_fresh_look: bool,
}

impl Run {
    pub fn is_quiet(&self) -> bool {
        self.sent.is_empty() && self.answered.is_empty()
    }
}

fn refusal(by: Refuser) -> Answer {
    Answer::Refused(Refusal::new(by, format!("{by:?}")))
}

impl Trial {
    pub fn new(seed: u64, capacity: Capacity, apps: Apps) -> Self {
        use plan::surge::Mode;
        let mut rng = Rng::with_seed(seed);
        let (mut world, targets) = scene::random(&mut rng, capacity, apps);
        let mut view = View::of(&mut world);
        view.longest_lag = [0, 300, 1500][rng.usize(..3)];
        let surge = [Mode::AgainstOutage, Mode::AgainstOutage, Mode::Always, Mode::Never][rng.usize(..4)];
        let settings =
            Settings { surge, traffic_delay: Duration::from_millis(TRAFFIC_DELAY as u64), ..Settings::default() };
        let replicas = world.apps.iter().map(|app| app.replicas).collect();
        let nodes = world.nodes.iter().map(|node| (node.name, node.cpu)).collect_vec();
        let mut log = vec![format!("{surge:?}, lag {}, targets {targets:?} of {nodes:?}", view.longest_lag)];
        log.extend(world.apps.iter().map(|app| format!("{app:?}")));
        let oracle = Oracle { targets, traffic_delay: TRAFFIC_DELAY, replicas, ..Oracle::default() };
        Self { rng, world, view, oracle, settings, faults_left: 0, begun: Vec::new(), log }
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs { snapshot: &self.view.snapshot, settings: &self.settings, access: None, now: timestamp(self.world.now) }
    }

    pub fn note(&mut self, line: impl std::fmt::Display) {
        self.log.push(format!("{:>6} {line}", self.world.now));
    }

    #[track_caller]
    pub fn check(&self, verdict: Verdict) {
        if let Err(complaint) = verdict {
            panic!("{complaint}\n{}", self.log.iter().take(200).join("\n"));
        }
    }

    pub fn plan(&mut self) -> Plan {
        self.view.catch_up(&mut self.world);
        let targets = self.oracle.targets.iter().map(|name| Str::from(name.to_string())).collect_vec();
        let plan = Planner::new(self.inputs()).plan(&targets);
        let steps = plan.pods.iter().map(|it| format!("{} {} {:?}", it.pod.metadata.name, it.action, it.step));
        self.note(format!(
            "plan: {}; {}",
            steps.format(", "),
            plan.findings.iter().map(|it| it.code).unique().format(" ")
        ));
        self.announce(&plan.findings);
        plan
    }

    fn announce(&mut self, findings: &[Finding]) {
        let outages = findings.iter().filter(|finding| finding.code == Code::Outage).flat_map(|finding| &finding.pod);
        self.oracle.announced_outages.extend(outages.flat_map(|pod| pod.workload.name.chars()));
    }

    pub fn start(&mut self, plan: &Plan, options: DrainOptions) -> Run {
        let mut drain = Drain::new(options);
        for name in drain.adopt(self.inputs(), plan) {
            self.view.record(&mut self.world, &name, drain.record_for(&name));
        }
        Run { drain, sent: Vec::new(), answered: Vec::new(), wants_fresh_look: true }
    }

    pub fn has_fault(&mut self, one_in: u32) -> bool {
        let strikes = self.faults_left > 0 && self.rng.u32(..one_in) == 0;
        self.faults_left -= u32::from(strikes);
        strikes
    }

    /// What the driver and the server do within one tick.
    pub fn exchange(&mut self, run: &mut Run) -> Option<Ending> {
        let mut has_news = self.view.watch(&mut self.world, &mut self.rng);
        for (command, answer, changed) in run.answered.extract_if(.., |_| self.rng.bool()).collect_vec() {
            self.deliver(run, command, answer, changed);
            has_news = true;
        }
        if has_news || run.wants_fresh_look || self.world.now % IDLE_STEP == 0 {
            let consistency = if run.wants_fresh_look { Consistency::Fresh } else { Consistency::Watched };
            if run.wants_fresh_look {
                self.view.catch_up(&mut self.world);
            }
            let step = run.drain.step(self.inputs(), consistency);
            self.announce(run.drain.later_findings());
            if let Some((_, ending)) = step.ended.iter().max_by_key(|(_, ending)| *ending != Ending::Drained) {
                return Some(*ending);
            }
            run.wants_fresh_look = step.wants_fresh_look;
            run.sent.extend(step.commands);
        }
        for command in run.sent.extract_if(.., |_| self.rng.bool()).collect_vec() {
            let (answer, changed) = self.serve_with_faults(&command);
            run.answered.push((command, answer, changed));
        }
        None
    }

    fn deliver(&mut self, run: &mut Run, command: Command, answer: Answer, changed: Option<Pod>) {
        if let Some(pod) = changed {
            self.view.snapshot.pods.refresh(Arc::new(render_pod(&self.world.apps[pod.app], &pod)));
        }
        run.drain.answer(self.inputs(), command, answer);
    }

    /// What a run does before it exits: it hears out its requests, and puts pods back.
    pub fn wind_up(&mut self, mut run: Run) {
        for command in std::mem::take(&mut run.sent) {
            let (answer, changed) = self.serve(&command);
            run.answered.push((command, answer, changed));
        }
        for (command, answer, changed) in std::mem::take(&mut run.answered) {
            self.deliver(&mut run, command, answer, changed);
        }
        if run.drain.may_need_undoing() {
            for pod in self.world.pods.clone().iter().filter(|pod| pod.is_well() && pod.marked.is_some()) {
                self.world.edit(pod.uid, |pod| pod.marked = None);
            }
            self.hand_back(|_| true);
        }
        self.check(self.oracle.is_tidy(&self.world));
    }

    fn hand_back(&mut self, is_meant: impl Fn(&snapshot::Pod) -> bool) {
        self.view.catch_up(&mut self.world);
        let released = self.view.snapshot.pods.iter().filter(|pod| pod.is_released() && pod.is_live() && is_meant(pod));
        for (pod, undo) in surge::undo(self.inputs(), &released.cloned().collect_vec()) {
            self.note(format!("undo {}: {}", pod.metadata.name, matches!(undo, Undo::HandBack(..))));
            if let Undo::HandBack(..) = undo {
                self.world.edit(pod.uid().parse().unwrap(), |pod| pod.release = None);
            }
        }
    }

    /// Lets the world run, with no drain looking, until nothing more happens.
    pub fn rest(&mut self) {
        // A controller sees the outcome of one tick only in the next.
        let mut quiet_ticks = 0;
        while quiet_ticks < 2 {
            self.world.tick(&mut self.rng);
            quiet_ticks = if self.world.is_at_rest() { quiet_ticks + 1 } else { 0 };
        }
        self.sync_pdbs();
    }

    pub fn sync_pdbs(&mut self) {
        (0..self.world.apps.len()).for_each(|app| self.world.sync_pdb(app));
        self.view.catch_up(&mut self.world);
    }

    /// A pod fails its probe for a while, and everybody knows at once: no drain can heed what it cannot have seen.
    pub fn sicken(&mut self) {
        let well =
            self.world.pods.iter().filter(|pod| pod.is_well()).map(|pod| (pod.uid, pod.name.clone())).collect_vec();
        let Some((uid, name)) = self.rng.choice(well) else { return };
        let until = self.world.now + self.rng.i64(1..200) * TICK;
        self.world.edit(uid, |pod| (pod.state, pod.marked) = (State::Sick { until }, None));
        self.note(format!("{name} is sick until {until}"));
        self.sync_pdbs();
    }

    fn serve_with_faults(&mut self, command: &Command) -> (Answer, Option<Pod>) {
        if !self.has_fault(6) {
            return self.serve(command);
        }
        let refusers = [Refuser::Silence, Refuser::Silence, Refuser::Throttle, Refuser::Authorizer, Refuser::Admission];
        let by = refusers[self.rng.usize(..refusers.len())];
        if by == Refuser::Silence && self.rng.bool() {
            self.serve(command);
        }
        if let Command::Pod(pod, request) = command {
            self.note(format!("{} {}: {by:?}", pod.metadata.name, <&str>::from(request)));
            let app = self.world.pod(pod.uid().parse().unwrap()).map(|pod| pod.app);
            self.oracle
                .unmarkable
                .extend(app.filter(|_| by == Refuser::Admission && matches!(request, Request::Evict(_))));
        }
        (refusal(by), None)
    }

    /// It also returns the pod, where the real server's answer would hold it.
    fn serve(&mut self, command: &Command) -> (Answer, Option<Pod>) {
        match command {
            Command::Record(node, record) => {
                self.view.record(&mut self.world, node, record.clone());
                (Answer::Done, None)
            }
            Command::Requeue(..) => panic!("no pod here has an affinity"),
            Command::Pod(seen, request) => {
                let uid = seen.uid().parse().unwrap();
                let outcome = match self.world.pod(uid).cloned() {
                    Some(pod) => self.serve_pod(&pod, seen, request),
                    None if matches!(request, Request::Evict(_) | Request::ReturnToServices) => Ok(()),
                    None => Err(Refuser::Conflict),
                };
                self.note(format!("{} {} {outcome:?}", seen.metadata.name, <&str>::from(request)));
                let changed = self.world.pod(uid).filter(|_| !matches!(request, Request::Evict(_))).cloned();
                if matches!(request, Request::HandBack) && changed.as_ref().is_some_and(|pod| pod.release.is_some()) {
                    return (Answer::Failed("it is left serving".into()), None);
                }
                outcome.map_or_else(|by| (refusal(by), None), |()| (Answer::Done, changed))
            }
        }
    }

    fn serve_pod(&mut self, pod: &Pod, seen: &snapshot::Pod, request: &Request) -> Result<(), Refuser> {
        let unchanged = if pod.version == seen.metadata.version() { Ok(()) } else { Err(Refuser::Conflict) };
        let now = self.world.now;
        match request {
            Request::SaveManifest => panic!("every pod here has an owner"),
            Request::Release(_, _, note) => {
                unchanged?;
                self.world.edit(pod.uid, |pod| pod.release = Some(note.encode()));
            }
            Request::LeaveServices(eviction) => {
                eviction.iter().try_for_each(|eviction| self.admit(pod, eviction, true))?;
                unchanged?;
                self.check(self.oracle.may_mark(&self.world, pod));
                self.world.edit(pod.uid, |pod| pod.marked = Some(now));
            }
            Request::Evict(eviction) => {
                self.admit(pod, eviction, false)?;
                unchanged.or_else(|conflict| if seen.is_out_of_services() { Err(conflict) } else { Ok(()) })?;
                if !eviction.by_deletion {
                    self.check(self.oracle.may_evict(&self.world, pod));
                }
                self.world.delete(pod.uid, eviction.grace_seconds.map_or(Time::MAX, |it| it.max(1) as Time * 1000));
            }
            Request::ReturnToServices => {
                self.world.edit(pod.uid, |pod| pod.marked = None);
                return Ok(());
            }
            Request::HandBack => {
                self.hand_back(|other| other.uid() == seen.uid());
                return Ok(());
            }
        }
        if self.begun.iter().all(|(uid, _)| *uid != pod.uid) {
            self.begun.push((pod.uid, matches!(request, Request::Release(..))));
        }
        Ok(())
    }

    /// The reads that come before an eviction, and then the endpoint.
    fn admit(&mut self, pod: &Pod, eviction: &Eviction, is_dry: bool) -> Result<(), Refuser> {
        let is_ready = |it: &Arc<snapshot::Pod>| self.world.pod(it.uid().parse().unwrap()).is_some_and(Pod::is_ready);
        if !eviction.replacements.iter().all(is_ready) {
            return Err(Refuser::Conflict);
        }
        let mut read = self.world.apps[pod.app].pdb.iter().filter(|_| !eviction.pdbs.is_empty());
        let is_short = read.any(|pdb| pdb.status.healthy < pdb.status.desired);
        let is_admitted = !is_short && (eviction.by_deletion || self.world.admit_eviction(pod, is_dry));
        if is_admitted { Ok(()) } else { Err(Refuser::Pdb) }
    }
}
