//! A cluster that moves in small random steps, and a view of it that lags as watches do.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use compact_str::format_compact;
use fastrand::Rng;
use jiff::Timestamp;

use crate::drain::{Answer, Command, Refusal, Refuser, Request, surge};
use crate::fixtures::{Cluster, noon, object};
use crate::plan::pdbs::{Standing, skips_pdbs};
use crate::plan::{Inputs, PodPlan, Settings};
use crate::snapshot::*;
use crate::stored::{HASH_LABEL, PodRecord, Record, Release, Stored};

type Change = Box<dyn FnOnce(&mut Snapshot)>;

pub struct Model {
    pub truth: Snapshot,
    pub view: Snapshot,
    /// One queue for each watch. They keep their own order, and none with each other.
    queues: [VecDeque<Change>; 3],
    revision: u64,
    pub now: Timestamp,
    /// One pod of each workload as it was at first, to make the others from.
    pub patterns: Vec<(WorkloadId, Arc<Pod>)>,
    pub evicted: Vec<Arc<Pod>>,
}

pub fn pick<T>(rng: &mut Rng, items: impl Iterator<Item = T>) -> Option<T> {
    rng.choice(items.collect::<Vec<_>>())
}

pub fn refusal(by: Refuser) -> Answer {
    Answer::Refused(Refusal { by, message: format!("{by:?}"), retry_after: None })
}

fn copy<T: Object + Clone>(store: &Store<T>) -> Store<T> {
    store.iter().map(|object| (**object).clone()).collect()
}

fn set(labels: &Labels, key: &str, value: Option<&str>) -> Labels {
    labels.iter().filter(|(own, _)| *own != key).chain(value.map(|value| (key, value))).collect()
}

impl Model {
    pub fn new(Cluster(truth): Cluster) -> Self {
        let owned = truth.pods.iter().filter(|pod| pod.metadata.controller().is_some() && pod.ordinal() == Some(0));
        let patterns = owned.map(|pod| (truth.workload_of(pod), pod.clone())).collect();
        let mut model = Self {
            truth,
            view: Snapshot::default(),
            queues: Default::default(),
            revision: 0,
            now: noon(),
            patterns,
            evicted: Vec::new(),
        };
        model.truth.pdbs.iter().cloned().collect::<Vec<_>>().iter().for_each(|pdb| model.sync_pdb(pdb));
        model.read();
        model
    }

    /// The view catches up at once, as after a fresh read.
    pub fn read(&mut self) {
        let truth = &self.truth;
        self.queues = Default::default();
        self.view = Cluster::of("").0;
        (self.view.nodes, self.view.pods, self.view.pdbs) = (copy(&truth.nodes), copy(&truth.pods), copy(&truth.pdbs));
        (self.view.deployments, self.view.replica_sets) = (copy(&truth.deployments), copy(&truth.replica_sets));
        self.view.stateful_sets = copy(&truth.stateful_sets);
    }

    fn stamp(&mut self, meta: &mut Meta) {
        self.revision += 1;
        meta.resource_version = format_compact!("{}", self.revision);
    }

    pub fn put_pod(&mut self, mut pod: Pod) -> Arc<Pod> {
        self.stamp(&mut pod.metadata);
        let pod = Arc::new(pod);
        self.truth.pods.insert(pod.clone());
        let seen = pod.clone();
        self.queues[0].push_back(Box::new(move |view| view.pods.insert(seen)));
        pod
    }

    pub fn record(&mut self, name: &str, pods: PodRecord) {
        let mut node = (**self.truth.nodes.named(name).unwrap()).clone();
        self.stamp(&mut node.metadata);
        node.spec.unschedulable = true;
        node.metadata.annotations =
            object(serde_json::json!({ Record::ANNOTATION: Record { pods, ..Record::default() }.encode() }), "");
        self.truth.nodes.insert(node.clone());
        self.view.nodes.insert(node);
    }

    fn put_pdb(&mut self, mut pdb: Pdb) {
        self.stamp(&mut pdb.metadata);
        self.truth.pdbs.insert(pdb.clone());
        self.queues[1].push_back(Box::new(move |view| view.pdbs.insert(pdb)));
    }

    fn sync_pdb(&mut self, pdb: &Pdb) {
        let Standing { healthy, desired, expected, allowed, .. } =
            Standing::of(&self.truth, &Pdb { status: None, ..pdb.clone() });
        if Standing::reported(pdb) != Some(Standing { healthy, desired, expected, allowed, failure: None }) {
            let numbers = PdbStatus {
                current_healthy: healthy,
                desired_healthy: desired,
                expected_pods: expected,
                ..Default::default()
            };
            self.put_pdb(Pdb { status: Some(PdbStatus { disruptions_allowed: allowed, ..numbers }), ..pdb.clone() });
        }
    }

    pub fn scale(&mut self, id: &WorkloadId, replicas: u32) {
        let stores: [(Slot<Controller>, String); 2] =
            [(|s| &mut s.deployments, id.name.to_string()), (|s| &mut s.replica_sets, format!("{}-h", id.name))];
        for (slot, name) in stores {
            let mut owner = (**slot(&mut self.truth).get("shop", &name).unwrap()).clone();
            owner.spec.replicas = Some(replicas);
            slot(&mut self.truth).insert(owner.clone());
            self.queues[2].push_back(Box::new(move |view| slot(view).insert(owner)));
        }
    }

    /// One controller, scheduler, kubelet or watch does one thing.
    pub fn tick(&mut self, rng: &mut Rng) {
        self.now += Duration::from_millis(rng.u64(..60));
        match rng.u8(..8) {
            0 => pick(rng, self.patterns.iter().cloned())
                .into_iter()
                .for_each(|(id, pattern)| self.reconcile(&id, &pattern)),
            1 => pick(rng, self.truth.pdbs.iter().cloned()).into_iter().for_each(|pdb| self.sync_pdb(&pdb)),
            2 | 3 => pick(rng, self.truth.pods.iter().filter(|pod| !pod.is_ready()).cloned())
                .into_iter()
                .for_each(|pod| self.advance(rng, &pod)),
            _ => self.queues[rng.usize(..5).saturating_sub(2)]
                .pop_front()
                .into_iter()
                .for_each(|change| change(&mut self.view)),
        }
    }

    fn reconcile(&mut self, id: &WorkloadId, pattern: &Pod) {
        let wanted = self.truth.wanted(id).unwrap() as usize;
        let live: Vec<_> = self.truth.members(id).into_iter().filter(|pod| pod.is_live()).cloned().collect();
        let mut names = (0..wanted).map(|ordinal| format_compact!("{}-{ordinal}", id.name));
        let name = match id.is(Kind::StatefulSet) {
            true => names.find(|name| self.truth.pods.get("shop", name).is_none()),
            false => (live.len() < wanted).then(|| format_compact!("{}-n{}", id.name, self.revision)),
        };
        if let Some(name) = name {
            let metadata = Meta {
                name,
                uid: format_compact!("u{}", self.revision),
                creation_timestamp: Some(self.now),
                ..pattern.metadata.clone()
            };
            let spec = PodSpec { node_name: Str::default(), ..pattern.spec.clone() };
            self.put_pod(Pod { metadata, spec, status: PodStatus { phase: Phase::Pending, ..PodStatus::default() } });
        } else if let Some(surplus) = live.iter().min_by_key(|pod| pod.is_ready()).filter(|_| live.len() > wanted) {
            self.terminate(surplus);
        }
    }

    fn terminate(&mut self, pod: &Pod) {
        let mut pod = pod.clone();
        pod.metadata.deletion_timestamp = Some(self.now + Duration::from_secs(300));
        self.put_pod(pod);
    }

    fn advance(&mut self, rng: &mut Rng, pod: &Pod) {
        let mut pod = pod.clone();
        if pod.is_terminating() {
            self.stamp(&mut pod.metadata);
            self.truth.pods.remove(&pod.metadata);
            return self.queues[0].push_back(Box::new(move |view| view.pods.remove(&pod.metadata)));
        }
        if pod.node().is_empty() {
            pod.spec.node_name =
                pick(rng, self.truth.nodes.iter().filter(|node| !node.spec.unschedulable)).unwrap().name().clone();
        } else {
            pod.status = self.patterns[0].1.status.clone();
        }
        self.put_pod(pod);
    }

    /// The API server. It also returns the pod, where it has changed one.
    pub fn serve(&mut self, command: &Command) -> (Answer, Option<Arc<Pod>>) {
        let (seen, request) = match command {
            Command::Record(node, record) => {
                self.record(node, record.clone());
                return (Answer::Done, None);
            }
            Command::Pod(seen, request) => (seen, request),
            Command::Requeue(..) => panic!("this scheduler refuses no pod"),
        };
        let current =
            |pod: &Pod| self.truth.pods.get("shop", &pod.metadata.name).filter(|now| now.uid() == pod.uid()).cloned();
        let Some(pod) = current(seen) else { return (refusal(Refuser::Conflict), None) };
        match request {
            Request::SaveManifest => (Answer::Saved("saved".into()), None),
            Request::Probe => (Answer::Done, None),
            Request::Evict { witnesses }
                if witnesses.iter().all(|witness| current(witness).is_some_and(|now| now.is_ready())) =>
            {
                (self.evict(&pod), None)
            }
            Request::Release(id, release) if pod.metadata.version() == seen.metadata.version() => {
                (Answer::Done, Some(self.release(&pod, id, release)))
            }
            Request::Evict { .. } | Request::Release(..) => (refusal(Refuser::Conflict), None),
            Request::Undo => (Answer::Done, self.undo(&pod)),
        }
    }

    fn evict(&mut self, pod: &Arc<Pod>) -> Answer {
        if let Some(pdb) = self.truth.pdbs.selecting(pod).pop().filter(|_| !skips_pdbs(pod)) {
            let (standing, mut pdb) = (Standing::reported(pdb).unwrap(), (**pdb).clone());
            if !standing.lets_go_free(&pdb, pod) {
                if standing.allowed <= 0 {
                    return refusal(Refuser::Pdb);
                }
                pdb.status.as_mut().unwrap().disruptions_allowed -= 1;
                self.put_pdb(pdb);
            }
        }
        if !pod.is_terminating() {
            self.evicted.push(pod.clone());
            self.terminate(pod);
        }
        Answer::Done
    }

    fn release(&mut self, pod: &Pod, id: &WorkloadId, release: &Release) -> Arc<Pod> {
        let mut pod = pod.clone();
        let WorkloadId { api_version, kind, name, uid, .. } = id.clone();
        pod.metadata.labels = set(&set(&pod.metadata.labels, HASH_LABEL, None), RELEASED_LABEL, Some("true"));
        pod.metadata.annotations = object(serde_json::json!({ Release::ANNOTATION: release.encode() }), "");
        pod.metadata.owner_references = List::from_iter([OwnerRef { api_version, kind, name, uid, controller: None }]);
        self.put_pod(pod)
    }

    pub fn undo(&mut self, pod: &Arc<Pod>) -> Option<Arc<Pod>> {
        let inputs = Inputs { snapshot: &self.truth, settings: &Settings::default(), access: None, now: self.now };
        let entry = PodPlan::new(inputs, pod, None);
        surge::check_undo(inputs, &entry).ok()?;
        let (_, pattern) = self.patterns.iter().find(|(id, _)| *id == entry.workload)?;
        let Meta { labels, annotations, owner_references, .. } = pattern.metadata.clone();
        Some(self.put_pod(Pod {
            metadata: Meta { labels, annotations, owner_references, ..pod.metadata.clone() },
            ..(**pod).clone()
        }))
    }
}
