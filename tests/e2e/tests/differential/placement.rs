//! Placement against the real scheduler.
//!
//! The scheduler must accept every pod on the very node that we predicted, all at the same time.
//! It must then refuse each stranded pod for the same reasons on as many nodes, and preempt when we said so.

use std::collections::BTreeMap;

use fastrand::Rng;
use lab::*;
use safe_drain::placement::{Placement, Request, Scheduler};

use safe_drain::snapshot::{Key, Str};

use super::random_objects::{PATIENT, URGENT, random_pod, seat, surroundings};
use super::{Score, compare, one_in, pick};

const DRAINS: usize = 5;
/// The lab's scheduler words its refusals as we do, and has every feature on, from this minor version.
const CURRENT_MINOR: u32 = 34;
/// The scheduler's caches follow the API server a moment behind, and some pods fit only after others.
const ATTEMPTS: usize = 12;

#[test]
fn placement_agrees_with_the_scheduler() {
    compare("placements", |lab, random, score| {
        let nodes: Vec<_> = (0..random.usize(4..9)).map(|index| format!("n{index}")).collect();
        let version = lab.call(Method::GET, "/version", None).expect("read the version");
        let is_current = version["minor"].as_str().and_then(|minor| minor.parse().ok()) >= Some(CURRENT_MINOR);
        for mut object in surroundings(random, &nodes) {
            if !is_current && object["spec"]["accessModes"][0] == "ReadWriteOncePod" {
                object = object.spec(json!({"accessModes": null})).spec(json!({"accessModes": ["ReadWriteOnce"]}));
            }
            lab.create(object);
        }
        add_residents(lab, random, &nodes);
        let is_bound = |claim: &Object| claim["status"]["phase"] == "Bound";
        wait_until("the claims to bind", || lab.list(Kind::PersistentVolumeClaim).iter().all(is_bound));
        for round in 0..DRAINS {
            let draining = nodes.iter().filter(|_| one_in(random, 8)).cloned().collect::<Vec<_>>();
            let mut drain = Drain { lab, score, draining: [draining, vec![pick(random, &nodes)]].concat(), is_current };
            let movers = drain.invent_movers(random, round, &nodes);
            drain.run(random, &movers);
        }
    });
}

fn add_residents(lab: &Lab, random: &mut Rng, nodes: &[String]) {
    let pods = (0..nodes.len() * 2).map(|index| {
        let node = pick(random, nodes);
        random_pod(random, &format!("old{index}"), &node, nodes).slow_to_stop()
    });
    for pod in lab.create_all(pods.collect::<Vec<_>>()) {
        if one_in(random, 8) {
            lab.delete(Kind::Pod, &pod.id());
        }
    }
}

struct Drain<'a> {
    lab: &'a Lab,
    score: &'a mut Score,
    draining: Vec<String>,
    is_current: bool,
}

impl Drain<'_> {
    /// The originals exist only in our snapshot: by the time that the scheduler acts, they would be gone.
    fn invent_movers(&self, random: &mut Rng, round: usize, nodes: &[String]) -> Vec<Object> {
        let mut movers: Vec<Object> = Vec::new();
        for index in 0..random.usize(2..7) {
            let (name, node) = (format!("new{round}-{index}"), pick(random, &self.draining));
            let sibling = movers.last().filter(|_| one_in(random, 3)).cloned();
            let pod = sibling.unwrap_or_else(|| random_pod(random, &name, &node, nodes));
            movers.push(pod.metadata(json!({"name": name})));
        }
        movers
    }

    fn run(&mut self, random: &mut Rng, movers: &[Object]) {
        let predictions = self.predict(random, movers);
        self.cordon(true);
        let (mut seated, mut stranded) = (Vec::new(), Vec::new());
        for (mover, prediction) in movers.iter().zip(predictions) {
            let pod = mover.clone().spec(json!({"nodeName": null}));
            match prediction {
                Placement::Fits { node, .. } => seated.push(("fits", steered(pod, &node))),
                Placement::Returns => seated.push(("returns", pod)),
                Placement::Nowhere { reasons } => stranded.push((pod, reasons, None)),
                Placement::Preempts { reasons, node, victims } => stranded.push((pod, reasons, Some((node, victims)))),
                other => panic!("{other:?} for {}", **mover),
            }
        }
        let Some(placed) = self.seat_all(random, seated) else { return self.cordon(false) };
        // With several nodes to return to, we cannot tell which one the scheduler takes.
        let is_exact = self.draining.iter().all(|node| *node == self.draining[0])
            || !placed.iter().any(|pod| self.draining.iter().any(|node| pod.node_name() == Some(node)));
        if is_exact {
            stranded.iter().for_each(|(pod, reasons, _)| self.expect_refusal(pod, reasons));
            let urgent = stranded.iter().filter(|(pod, ..)| pod["spec"]["priorityClassName"] == URGENT);
            let is_only_one = stranded.iter().filter(|(.., preemption)| preemption.is_some()).count() == 1;
            if let Some((pod, _, preemption)) = urgent.min_by_key(|(.., preemption)| preemption.is_none()) {
                self.expect_preemption(pod, preemption.as_ref(), is_only_one);
            }
        }
        placed.iter().filter(|_| !one_in(random, 4)).for_each(|pod| self.remove(pod));
        self.cordon(false);
    }

    fn predict(&self, random: &mut Rng, movers: &[Object]) -> Vec<Placement> {
        let kinds = [Kind::Namespace, Kind::Node, Kind::Pod, Kind::CSINode];
        let kinds = kinds.into_iter().chain([Kind::PersistentVolume, Kind::PersistentVolumeClaim]);
        let admitted = |pod: &Object| {
            let path = format!("{}?dryRun=All", Kind::Pod.path(pod.namespace()));
            Object::from(self.lab.call(Method::POST, &path, Some(pod)).expect("admit a pod"))
        };
        // Both as a template has it and as the API server completes it.
        let originals =
            movers.iter().map(|pod| if random.bool() && self.is_current { pod.clone() } else { admitted(pod) });
        let objects = kinds.flat_map(|kind| self.lab.list(kind)).chain(originals);
        let file = self.lab.write("dump.json", objects.map(|object| object.to_string()).collect::<String>());
        let snapshot = safe_drain::dump::read(&file).expect("read the dump").snapshot;
        let find = |pod: &Object| &**snapshot.pods.get(pod.namespace().unwrap(), pod.name()).unwrap();
        let draining = self.draining.iter().map(String::as_str).collect();
        let request = Request { draining, incoming_pods: movers.iter().map(find).collect(), ..Request::default() };
        Scheduler::new(&snapshot).place(&request).into_iter().map(|forecast| forecast.placement).collect()
    }

    fn cordon(&self, is_cordoned: bool) {
        let is_tainted = |node: &Object| node.list_at("/spec/taints").iter().any(|taint| taint["key"] != "team");
        for node in &self.draining {
            self.lab.set_cordon(node, is_cordoned);
            wait_until("the cordon's taint", || is_tainted(&self.lab.get(Kind::Node, node)) == is_cordoned);
        }
    }

    /// Tries orders until one seats them all, and returns them as bound.
    fn seat_all(&mut self, random: &mut Rng, mut pods: Vec<(&'static str, Object)>) -> Option<Vec<Object>> {
        let mut refusal = String::new();
        for _ in 0..ATTEMPTS * 2 {
            let (mut waiting, mut placed) = (pods.clone(), Vec::new());
            while let Some(at) = waiting.iter().position(|(outcome, pod)| {
                let tried = self.schedule(&patient(pod));
                let returned = self.draining.iter().any(|node| tried.node_name() == Some(node));
                let agrees = tried.node_name().is_some() && returned == (*outcome == "returns");
                if agrees {
                    placed.push(tried);
                } else {
                    refusal = format!("{outcome}, but got {:?} {}: {}", tried.node_name(), message(&tried), **pod);
                    self.remove(&tried);
                }
                agrees
            }) {
                waiting.remove(at);
            }
            if waiting.is_empty() {
                pods.iter().for_each(|(outcome, _)| self.score.count(outcome));
                return Some(placed);
            }
            placed.iter().for_each(|pod| self.remove(pod));
            random.shuffle(&mut pods);
        }
        self.score.disagreements.push(refusal);
        None
    }

    fn expect_refusal(&mut self, pod: &Object, reasons: &str) {
        let mut answer = String::new();
        let agrees = (0..ATTEMPTS).any(|_| {
            let tried = self.schedule(&patient(pod));
            self.remove(&tried);
            answer = tried.node_name().unwrap_or(message(&tried)).to_owned();
            // A term that names nodes rules the others out before any filter counts them.
            let is_comparable = self.is_current && !pod.to_string().contains("matchFields");
            tried.node_name().is_none() && (!is_comparable || tally(&answer) == tally(reasons))
        });
        self.score.count("stranded");
        if !agrees {
            self.score.disagreements.push(format!("we said {reasons}\nit said {answer}\n{}", **pod));
        }
    }

    /// Victims are compared where no other pod has counted on them first.
    fn expect_preemption(&mut self, pod: &Object, preemption: Option<&(Str, Vec<Key>)>, compares_victims: bool) {
        let by_preemption = preemption.is_some();
        // With our victims gone, the scheduler must take that node and need no others.
        if let Some((node, victims)) = preemption.filter(|_| compares_victims) {
            return self.expect_fit_without(pod, node, victims);
        }
        let tried = self.schedule(pod);
        self.remove(&tried);
        let node = tried.node_name().or(tried["status"]["nominatedNodeName"].as_str());
        // We count on no room on a node that is being drained.
        let is_on_draining = self.draining.iter().any(|draining| node == Some(draining));
        if node.is_some() != by_preemption && !is_on_draining {
            self.score.disagreements.push(format!(
                "preemption {by_preemption}, but {node:?} {}\n{}",
                message(&tried),
                **pod
            ));
        }
        if node.is_some() {
            let is_victim = |pod: &Object| pod.condition("DisruptionTarget").is_object();

            self.lab.list(Kind::Pod).iter().filter(|pod| is_victim(pod)).for_each(|pod| self.remove(pod));
        }
    }

    fn expect_fit_without(&mut self, pod: &Object, node: &str, victims: &[Key]) {
        let is_victim = |pod: &Object| victims.contains(&Key::new(pod.namespace().unwrap_or_default(), pod.name()));
        self.lab.list(Kind::Pod).iter().filter(|pod| is_victim(pod)).for_each(|pod| self.remove(pod));
        let mut answer = String::new();
        let fits = (0..ATTEMPTS).any(|_| {
            let tried = self.schedule(&steered(patient(pod), node));
            self.remove(&tried);
            answer = message(&tried).to_owned();
            tried.node_name().is_some()
        });
        self.score.count("victims");
        if !fits {
            self.score.disagreements.push(format!("without {victims:?} on {node}: {answer}\n{}", **pod));
        }
    }

    /// Creates the pod and waits for the scheduler's decision.
    fn schedule(&self, pod: &Object) -> Object {
        self.lab.create(pod.clone());
        let is_decided = |pod: &Object| pod.node_name().is_some() || pod.is_unschedulable();
        wait_for("the scheduler", || Some(self.lab.get(Kind::Pod, &pod.id())).filter(is_decided))
    }

    fn remove(&self, pod: &Object) {
        let answer =
            self.lab.call(Method::DELETE, &Kind::Pod.path_of(&pod.id()), Some(&json!({"gracePeriodSeconds": 0})));
        assert!(answer.as_ref().err().is_none_or(|error| error.code == Some(404)), "{answer:?}");
    }
}

fn steered(pod: Object, node: &str) -> Object {
    pod.container(json!({"resources": {"limits": {seat(node): "1"}}}))
}

fn patient(pod: &Object) -> Object {
    let class = pod["spec"]["priorityClassName"].is_string().then_some(PATIENT);
    pod.clone().spec(json!({"priorityClassName": class}))
}

fn message(pod: &Object) -> &str {
    pod.condition("PodScheduled")["message"].as_str().unwrap_or_default()
}

/// The counts by reason in a refusal, ours or the scheduler's. Which taint it was is left out.
fn tally(refusal: &str) -> BTreeMap<&str, usize> {
    let listed = refusal.split_once(": ").map_or("", |(_, listed)| listed);
    let mut counts = BTreeMap::new();
    for entry in listed.split(". ").next().unwrap_or_default().trim_end_matches('.').split(", ") {
        let (count, reason) = entry.split_once(' ').unwrap_or_default();
        let reason = if reason.contains("untolerated taint") { "untolerated taint" } else { reason };
        *counts.entry(reason).or_default() += count.parse().unwrap_or(0);
    }
    counts
}
