//! The five promises, against thousands of seeded orders of events with faults among them.

mod model;

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use rayon::prelude::*;

use super::*;
use crate::fixtures::{Cluster, object};
use crate::plan::pdbs::Standing;
use crate::plan::{Code, Planner, Settings, SurgeMode, room_in_pace};
use crate::snapshot::Kind;
use model::{Model, pick, refusal};

const SEEDS: u64 = 2000;
const MOST_STEPS: usize = 10_000;

fn random_cluster(rng: &mut Rng) -> Cluster {
    let mut cluster = Cluster::of("abcd");
    for name in ["p", "q", "r"].into_iter().take(rng.usize(1..=3)) {
        let nodes: String = (0..rng.usize(1..=4)).map(|_| rng.choice(['a', 'a', 'b', 'c']).unwrap()).collect();
        let pods = if rng.u8(..6) == 0 { "spec: {priority: 2000000000}" } else { "" };
        let (kind, spec) = [
            ("Deployment", ""),
            ("Deployment", "strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 2}}"),
            ("Deployment", "strategy: {type: Recreate}"),
            ("StatefulSet", "podManagementPolicy: Parallel"),
        ][rng.usize(..4)];
        cluster = cluster.workload(kind, name, &nodes, spec, pods);
        let pdbs =
            ["maxUnavailable: 1", "maxUnavailable: 3", "maxUnavailable: 0", "minAvailable: 1", "minAvailable: 50%"];
        if let Some(pdb) = pdbs.get(rng.usize(..10)) {
            cluster = cluster.pdb(name, pdb);
        }
    }
    cluster
}

enum End {
    Ended(Ending),
    Killed,
    Interrupted,
}

struct Trial {
    rng: Rng,
    model: Model,
    settings: Settings,
    targets: Vec<Str>,
    /// The fewest ready pods that each workload may ever have.
    floors: BTreeMap<WorkloadId, u32>,
    faults_left: u32,
    has_late_pod: bool,
    /// What the server was asked, to make sense of a failure by.
    log: Vec<String>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let model = Model::new(random_cluster(&mut rng));
        let surge =
            [SurgeMode::AgainstOutage, SurgeMode::AgainstOutage, SurgeMode::Always, SurgeMode::Never][rng.usize(..4)];
        let targets = ["a", "b"].into_iter().take(rng.usize(1..=2)).map(Str::from).collect();
        let faults_left = rng.u32(..8);
        Self {
            rng,
            model,
            settings: Settings { surge, ..Settings::default() },
            targets,
            floors: BTreeMap::new(),
            faults_left,
            has_late_pod: false,
            log: Vec::new(),
        }
    }

    fn inputs(&self) -> Inputs<'_> {
        Inputs { snapshot: &self.model.view, settings: &self.settings, access: None, now: self.model.now }
    }

    fn plan(&mut self) -> Plan {
        self.model.read();
        self.log.push(format!("plan {:?} {:?}", self.targets, self.settings.surge));
        Planner::new(self.inputs()).plan(&self.targets)
    }

    fn ready(&self, id: &WorkloadId) -> u32 {
        self.model
            .truth
            .pods
            .iter()
            .filter(|pod| pod.is_ready() && pod.metadata.labels.get("app") == Some(&id.name))
            .count() as u32
    }

    fn set_floors(&mut self, plan: &Plan) {
        let truth = &self.model.truth;
        for (id, pod) in &self.model.patterns {
            let by_pdb = truth.pdbs.selecting(pod).pop().map(|pdb| Standing::of(truth, pdb).desired as u32);
            let wanted = truth.wanted(id).unwrap();
            let floor = by_pdb.unwrap_or(wanted.saturating_sub(room_in_pace(truth, id, wanted, wanted)));
            let goes_dark = plan
                .findings
                .iter()
                .any(|f| f.code == Code::Outage && f.pod.as_ref().is_some_and(|pod| pod.workload == *id));
            self.floors.insert(id.clone(), floor.max((!goes_dark).into()));
        }
    }

    fn has_fault(&mut self, one_in: u32) -> bool {
        let strikes = self.faults_left > 0 && self.rng.u32(..one_in) == 0;
        self.faults_left -= u32::from(strikes);
        strikes
    }

    fn check_floors(&self) {
        for (id, floor) in &self.floors {
            assert!(
                self.ready(id) >= *floor,
                "{id} fell to {} ready pods, below {floor}: {:#?}",
                self.ready(id),
                self.log
            );
        }
    }

    fn disturb(&mut self) {
        if self.has_fault(400) && !std::mem::replace(&mut self.has_late_pod, true) {
            let late = "metadata: {name: late, namespace: shop, uid: late}, spec: {nodeName: a}";
            self.model.put_pod(object(serde_json::json!({}), late));
        }
        let is_unbudgeted = |(id, pod): &&(WorkloadId, Arc<Pod>)| {
            id.is(Kind::Deployment) && self.model.truth.pdbs.selecting(pod).is_empty()
        };
        let scalable = pick(&mut self.rng, self.model.patterns.iter().filter(is_unbudgeted).map(|(id, _)| id.clone()));
        if let Some(id) = scalable.filter(|_| self.has_fault(300)) {
            self.model.scale(&id, self.model.truth.wanted(&id).unwrap() + 1);
        }
    }

    fn drain(&mut self, plan: &Plan) -> End {
        let mut drain = Drain::new(self.inputs(), plan, Patience { wait_ready: true, not_before: self.model.now });
        self.targets.iter().for_each(|name| self.model.record(name, drain.record_for(name)));
        let (mut sent, mut answered) = (Vec::new(), Vec::new());
        let mut consistency = Consistency::Watched;
        for _ in 0..MOST_STEPS {
            let step = drain.step(self.inputs(), consistency);
            if let Some(ending) = step.ending {
                return End::Ended(ending);
            }
            sent.extend(step.commands);
            (0..self.rng.u8(..24)).for_each(|_| self.model.tick(&mut self.rng));
            self.check_floors();
            self.disturb();
            if !sent.is_empty() && self.rng.bool() {
                let command = sent.swap_remove(self.rng.usize(..sent.len()));
                answered.push((self.serve(&command), command));
                self.check_floors();
            }
            if !answered.is_empty() && self.rng.bool() {
                let ((answer, changed), command) = answered.swap_remove(self.rng.usize(..answered.len()));
                changed.into_iter().for_each(|pod| self.model.view.pods.refresh(pod));
                drain.answer(self.inputs(), command, answer);
            }
            if self.has_fault(30) {
                return if self.rng.bool() { End::Killed } else { End::Interrupted };
            }
            consistency =
                if step.wants_fresh_look || self.has_fault(200) { Consistency::Fresh } else { Consistency::Watched };
            if consistency == Consistency::Fresh {
                self.model.read();
            }
        }
        panic!("it never ended: {:#?}", drain.status(self.inputs()).waiting);
    }

    fn serve(&mut self, command: &Command) -> (Answer, Option<Arc<Pod>>) {
        if let Command::Pod(pod, request) = command {
            self.log.push(format!("{} {}", pod.metadata.name, <&str>::from(request)));
        }
        if !self.has_fault(6) {
            return self.model.serve(command);
        }
        let by = [Refuser::Silence, Refuser::Silence, Refuser::Throttle, Refuser::Authorizer, Refuser::Admission]
            [self.rng.usize(..5)];
        if by == Refuser::Silence && self.rng.bool() {
            self.model.serve(command);
        }
        (refusal(by), None)
    }

    /// Returns whether there was a drain at all.
    fn run(&mut self) -> bool {
        let mut plan = self.plan();
        if plan.is_blocked() {
            return false;
        }
        self.set_floors(&plan);
        loop {
            match self.drain(&plan) {
                End::Ended(ending) => return self.check_ending(&ending),
                End::Killed => {}
                End::Interrupted => {
                    let released = self
                        .model
                        .truth
                        .pods
                        .iter()
                        .filter(|pod| pod.is_released() && pod.is_live())
                        .cloned()
                        .collect_vec();
                    released.iter().for_each(|pod| drop(self.model.undo(pod)));
                }
            }
            (0..self.rng.u8(..60)).for_each(|_| self.model.tick(&mut self.rng));
            plan = self.plan();
            let open = plan.findings.iter().filter(|finding| finding.is_open()).collect_vec();
            if open.iter().any(|finding| finding.concerns("late")) {
                return true;
            }
            assert!(open.is_empty(), "a second run is blocked by the first: {open:#?}");
        }
    }

    fn check_ending(&self, ending: &Ending) -> bool {
        let truth = &self.model.truth;
        let remaining = self
            .targets
            .iter()
            .flat_map(|node| truth.pods.on_node(node))
            .map(|pod| pod.metadata.name.as_str())
            .collect_vec();
        match ending {
            Ending::Drained => assert_eq!(remaining, [""; 0], "it reported success too early"),
            _ => assert_eq!((ending, remaining), (&Ending::Stuck, vec!["late"])),
        }
        assert!(self.model.evicted.iter().all(|pod| pod.uid() != "late"), "a pod was evicted without consent");
        assert!(self.model.evicted.iter().all(|pod| self.targets.contains(pod.node())), "a pod was moved twice");
        assert!(truth.pods.iter().all(|pod| !pod.is_released()), "a released pod was left behind");
        for (id, _) in &self.model.patterns {
            let had =
                self.model.evicted.iter().filter(|pod| pod.metadata.labels.get("app") == Some(&id.name)).count() as u32;
            assert!(self.ready(id) >= had, "it ended before the replacements of {id} were ready");
        }
        true
    }
}

#[test]
fn the_promises_hold_in_every_order_of_events() {
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let outcomes: Vec<_> = (0..seeds)
        .into_par_iter()
        .map(|seed| std::panic::catch_unwind(|| Trial::new(seed).run()).map_err(|_| seed))
        .collect();
    assert_eq!(outcomes.iter().filter_map(|outcome| outcome.err()).collect_vec(), [0; 0], "these seeds failed");
    assert!(
        outcomes.iter().filter(|outcome| **outcome == Ok(true)).count() * 2 > outcomes.len(),
        "most plans were blocked"
    );
}
