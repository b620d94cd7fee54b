//! Drains of seeded random clusters, with slow controllers, lagging watches and faults, judged by an oracle.
//!
//! `SIMULATION_SEEDS=5000` runs more of them, and `SIMULATION_SEEDS=17..18` one.

mod oracle;
mod scene;
mod trial;
mod view;
mod world;

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Deadline, DrainOptions, Ending};
use crate::plan::{Action, Code, Plan, PodPlan};
use crate::policy::{LeaveRule, Rule};
use scene::{Apps, Capacity};
use trial::{Run, TRAFFIC_DELAY, Trial};
use world::{TICK, Time};

const SEEDS: u64 = 200;
/// Beyond the usual ones, the seeds that have found a fault.
const TELLING_SEEDS: [u64; 8] = [203, 292, 360, 429, 743, 795, 1136, 2081];
const LONGEST_DRAIN: Time = 600_000;

/// `test` returns whether its seed came to a drain, as most must.
fn for_each_seed(test: fn(u64) -> bool) {
    let chosen = |range: String| {
        let (first, end) = range.split_once("..").unwrap_or(("0", &range));
        (first.parse().unwrap()..end.parse().unwrap()).collect_vec()
    };
    let seeds = std::env::var("SIMULATION_SEEDS").map_or_else(|_| (0..SEEDS).chain(TELLING_SEEDS).collect(), chosen);
    let run = |seed| {
        std::panic::catch_unwind(|| test(seed)).map_err(|story| (seed, story.downcast::<String>().unwrap_or_default()))
    };
    let (drained, failures): (Vec<_>, Vec<_>) =
        seeds.into_par_iter().map(run).collect::<Vec<_>>().into_iter().partition_result();
    assert!(
        failures.is_empty(),
        "{}",
        failures.iter().map(|(seed, story)| format!("\nseed {seed}: {story}")).format("")
    );
    assert!(drained.iter().filter(|has| **has).count() * 2 > drained.len(), "too few seeds came to a drain");
}

fn awaiting_replacements() -> DrainOptions {
    DrainOptions { wait_ready: true, ..DrainOptions::default() }
}

fn uid(entry: &PodPlan) -> u64 {
    entry.pod.uid().parse().unwrap()
}

impl Trial {
    fn green_plan(&mut self) -> Option<Plan> {
        Some(self.plan()).filter(|plan| !plan.is_blocked())
    }

    fn advance(&mut self, run: &mut Run) -> Option<Ending> {
        self.check_patience(run);
        self.world.tick(&mut self.rng);
        self.exchange(run)
    }

    fn check_patience(&self, run: &Run) {
        if self.world.now > LONGEST_DRAIN {
            let waiting = run.drain.status(self.inputs()).waiting;
            self.check(Err(format!("it never ended: {}", waiting.iter().map(|it| it.describe()).format("; "))));
        }
    }

    fn drain_to_the_end(&mut self, plan: &Plan, options: DrainOptions) -> Ending {
        let mut run = self.start(plan, options);
        let ending = std::iter::repeat_with(|| self.advance(&mut run)).flatten().next().unwrap();
        if ending != Ending::Drained {
            self.wind_up(run);
        }
        self.check(self.oracle.is_tidy(&self.world));
        ending
    }

    fn check_success(&self, ending: Ending) {
        self.check(if ending == Ending::Drained {
            self.oracle.is_drained(&self.world)
        } else {
            Err(format!("{ending:?}"))
        });
    }

    fn check_actions(&self, plan: &Plan) {
        let planned: BTreeMap<_, _> =
            plan.pods.iter().map(|entry| (uid(entry), entry.action == Action::Surge)).collect();
        let taken: BTreeMap<_, _> = self.begun.iter().copied().collect();
        self.check(if planned == taken { Ok(()) } else { Err("its actions are not those of its plan".into()) });
    }
}

/// Replacements arrive together here, as they do in the plan, so each step is one round of requests.
#[test]
fn in_lockstep_a_drain_takes_exactly_the_steps_of_its_plan() {
    for_each_seed(|seed| {
        let mut trial = Trial::new(seed, Capacity::Ample, Apps::Plain);
        let Some(plan) = trial.green_plan() else { return false };
        let (mut run, mut rounds) = (trial.start(&plan, awaiting_replacements()), Vec::new());
        let ending = 'drain: loop {
            let before = trial.begun.len();
            for _ in 0..4 * TRAFFIC_DELAY / TICK {
                trial.world.now += TICK;
                trial.sync_pdbs();
                if let Some(ending) = trial.exchange(&mut run) {
                    break 'drain ending;
                }
            }
            rounds.push(trial.begun[before..].iter().map(|(uid, _)| *uid).sorted().collect_vec());
            trial.check_patience(&run);
            trial.rest();
        };
        rounds.retain(|round| !round.is_empty());
        let steps = plan.pods.iter().into_group_map_by(|entry| entry.step).into_iter().sorted_by_key(|(step, _)| *step);
        let steps = steps.map(|(_, entries)| entries.into_iter().map(uid).sorted().collect_vec()).collect_vec();
        trial.check(if rounds == steps { Ok(()) } else { Err("its rounds are not the steps of its plan".into()) });
        trial.check_success(ending);
        trial.check_actions(&plan);
        true
    });
}

#[test]
fn at_any_speed_a_drain_takes_the_actions_of_its_plan_and_each_workload_keeps_its_order() {
    for_each_seed(|seed| {
        let mut trial = Trial::new(seed, Capacity::Ample, Apps::Plain);
        let Some(plan) = trial.green_plan() else { return false };
        let ending = trial.drain_to_the_end(&plan, awaiting_replacements());
        trial.check_success(ending);
        trial.check(trial.oracle.is_whole(&trial.world));
        trial.check_actions(&plan);
        let entries = trial.begun.iter().filter_map(|(begun, _)| plan.pods.iter().find(|entry| uid(entry) == *begun));
        let steps = entries.map(|entry| (&entry.workload, entry.step)).into_group_map();
        trial.check(if steps.values().all(|steps| steps.is_sorted()) {
            Ok(())
        } else {
            Err("a pod overtook its plan".into())
        });
        true
    });
}

/// The scheduler may not choose as the plan guessed. A pod that then fits nowhere must stay where it is.
#[test]
fn on_a_tight_cluster_no_pod_is_left_pending() {
    for_each_seed(|seed| {
        let mut trial = Trial::new(seed, Capacity::Tight, Apps::Plain);
        let Some(plan) = trial.green_plan() else { return false };
        let ending = trial.drain_to_the_end(&plan, awaiting_replacements());
        trial.rest();
        trial.check(trial.oracle.is_whole(&trial.world));
        ending == Ending::Drained
    });
}

#[test]
fn through_faults_kills_and_interrupts_no_promise_is_broken_and_another_run_finishes() {
    for_each_seed(|seed| {
        let mut trial = Trial::new(seed, Capacity::Ample, Apps::Plain);
        let Some(mut plan) = trial.green_plan() else { return false };
        trial.faults_left = trial.rng.u32(1..10);
        let mut was_disturbed = false;
        loop {
            let mut run = trial.start(&plan, awaiting_replacements());
            while !trial.has_fault(120) {
                if let Some(ending) = trial.advance(&mut run) {
                    // A new plan can find a PDB used up by the disturbance.
                    if was_disturbed && ending == Ending::Stuck {
                        trial.wind_up(run);
                        return true;
                    }
                    trial.check(trial.oracle.is_tidy(&trial.world));
                    trial.check_success(ending);
                    trial.check(if was_disturbed { Ok(()) } else { trial.oracle.is_whole(&trial.world) });
                    return true;
                }
                let app = trial.rng.usize(..trial.world.apps.len());
                if run.is_quiet() && trial.has_fault(300) {
                    was_disturbed = true;
                    trial.sicken();
                } else if !trial.world.apps[app].is_stateful() && trial.has_fault(600) {
                    was_disturbed = true;
                    trial.note(format!("app {app} is scaled up"));
                    trial.world.scale_up(app);
                }
            }
            if trial.rng.bool() {
                trial.note("interrupted");
                trial.wind_up(run);
            }
            (0..trial.rng.u8(..30)).for_each(|_| trial.world.tick(&mut trial.rng));
            plan = trial.plan();
            if was_disturbed && plan.is_blocked() {
                return true;
            }
            let blocker = plan.findings.iter().find(|finding| finding.is_open());
            trial.check(blocker.map_or(Ok(()), |it| Err(format!("a run is blocked by the last one: {}", it.brief()))));
        }
    });
}

#[test]
fn on_a_node_that_dies_every_pod_stops_in_time_unless_its_pdb_holds_it() {
    for_each_seed(|seed| {
        let mut trial = Trial::new(seed, if seed % 2 == 0 { Capacity::Ample } else { Capacity::Tight }, Apps::Plain);
        let (stop_by, deletes) = (trial.rng.i64(3..20) * 1000, trial.rng.bool());
        (trial.settings.policy.allows_everything, trial.oracle.is_dying) = (true, true);
        trial.note(format!("it dies at {stop_by}; deletes: {deletes}"));
        let (plan, deadline) = (trial.plan(), Deadline { stop_by: view::timestamp(stop_by), deletes });
        let mut run = trial.start(&plan, DrainOptions { deadline: Some(deadline), ..DrainOptions::default() });
        while trial.world.now < stop_by && trial.advance(&mut run).is_none() {}
        let staying =
            plan.pods.iter().filter_map(|entry| trial.world.pod(uid(entry))).filter(|pod| pod.stops_at.is_none());
        let late = staying.filter(|pod| deletes || trial.world.apps[pod.app].pdb.is_none()).collect_vec();
        trial.check(if late.is_empty() { Ok(()) } else { Err(format!("never told to stop: {late:?}")) });
        true
    });
}

#[test]
fn with_pods_that_are_left_stranded_or_come_back_success_means_that_the_nodes_may_go_off() {
    for_each_seed(|seed| {
        let mut trial = Trial::new(seed, if seed % 2 == 0 { Capacity::Ample } else { Capacity::Tight }, Apps::Awkward);
        let policy = &mut trial.settings.policy;
        policy.allow = [Code::NoCapacity, Code::StatefulsetStalled].map(|code| Rule { code, pods: None }).into();
        if seed % 3 == 0 {
            policy.leave.push(LeaveRule::Pods("shop/p-[02]".parse().unwrap()));
        }
        trial.oracle.has_consent = true;
        if seed % 5 < 2 {
            trial.sicken();
        }
        let were_up =
            (0..trial.world.apps.len()).map(|app| trial.world.pods_of(app).any(|pod| pod.is_ready())).collect_vec();
        let Some(plan) = trial.green_plan() else { return false };
        if trial.drain_to_the_end(&plan, awaiting_replacements()) == Ending::Drained {
            trial.check(trial.oracle.may_switch_off(&trial.world, &were_up));
        }
        true
    });
}
