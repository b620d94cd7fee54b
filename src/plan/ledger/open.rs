//! Opening the ledger: the cluster's counts, corrected for the pods that a drain has in hand.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::accounts::{PdbAccount, Underway, WorkloadAccount};
use super::{Entry, Ledger, Phase, Progress};
use crate::plan::{Baseline, Census, Headcount, Health, PodPlan, Role, Stay};
use crate::snapshot::{Pdb, Pod, Str, WorkloadId};

impl Progress {
    /// As the pod itself shows it.
    pub fn of(pod: &Pod) -> Self {
        let phase = match () {
            () if pod.is_terminating() => Phase::Stopping,
            () if pod.is_out_of_services() => Phase::OutOfServices,
            () if pod.is_released() => Phase::Released,
            () => Phase::InPlace,
        };
        Self { phase, hold: None, is_placed: false }
    }
}

/// A PDB's pods, while the ledger is being opened.
struct PdbTally<'a> {
    pdb: &'a Arc<Pdb>,
    count: Headcount,
    charged: Vec<Str>,
    workloads: Vec<usize>,
}

impl<'a> PdbTally<'a> {
    fn of(census: &Census<'a>, pdb: &'a Arc<Pdb>) -> Self {
        let (disruptions, count) = &*census.pdb(pdb);
        Self { pdb, count: *count, charged: disruptions.charged.clone(), workloads: Vec::new() }
    }
}

impl<'a> Ledger<'a> {
    /// `pods` are all the pods of the draining nodes.
    pub fn open(
        census: &Census<'a>,
        baselines: &'a BTreeMap<WorkloadId, Baseline>,
        pods: impl IntoIterator<Item = (&'a PodPlan, Progress)>,
        heeds_pdbs: bool,
    ) -> Self {
        let (inputs, snapshot) = (census.inputs, census.inputs.snapshot);
        let mut workloads = IndexMap::<&WorkloadId, (Headcount, Underway)>::default();
        let mut pdbs = IndexMap::<_, PdbTally<'a>>::default();
        let mut entries = Vec::new();
        for (plan, progress) in pods {
            let (pod, id) = (&plan.pod, &plan.workload);
            let health = own_health(census, plan, progress.phase);
            let is_serving = matches!(progress.phase, Phase::InPlace | Phase::Released | Phase::Replaced);
            let counted = if progress.phase == Phase::Gone { Health::Over } else { census.counts_as(pod) };
            // A terminating pod can still be in its successor's way.
            let counts = if is_serving {
                health
            } else if pod.is_terminating() {
                counted
            } else {
                Health::Over
            };
            let is_surged = pod.is_released() || matches!(progress.phase, Phase::Released | Phase::Replaced);
            // A routine pod has no part in any count, and counting its workload would cost a pass over the nodes.
            let headcount = || if baselines.contains_key(id) { census.workload(id) } else { Headcount::default() };
            let (workload, (count, underway)) = entry(&mut workloads, id, || (headcount(), Underway::default()));
            // A webhook may have taken it out of its ReplicaSet.
            if snapshot.workload_of(pod) == *id || !pod.is_live() {
                count.recount(counted, counts);
            }
            underway.surged += u32::from(is_surged && counts.is_up());
            underway.to_be_lost += u32::from(plan.is_lost() && counts.is_up());
            let is_counted = plan.role.is_work() || plan.stops_with_node() || counted != counts;
            let own =
                if is_counted && progress.phase != Phase::Gone { snapshot.pdbs.selecting(pod) } else { Vec::new() };
            let own = own.into_iter().map(|pdb| {
                let (index, tally) = entry(&mut pdbs, pdb.metadata.key(), || PdbTally::of(census, pdb));
                tally.count.recount(counted, counts);
                // The charge for an eviction of ours is this very pod's absence, and is not taken twice.
                tally.charged.retain(|name| is_serving || *name != pod.metadata.name);
                tally.workloads.push(workload);
                index
            });
            let mut own = own.collect_vec();
            own.retain(|_| heeds_pdbs && pod.is_subject_to_pdbs());
            let (stays, waives_pdb) = (plan.stops_with_node(), plan.waives_pdb);
            entries.push(Entry { plan, progress, health, workload, pdbs: own, stays, is_surged, waives_pdb });
        }
        // A PDB can also be waiting for a workload whose pods have all left these nodes.
        let in_hand = entries.iter().filter(|entry| entry.progress.phase != Phase::Gone).map(|entry| entry.workload);
        let in_hand: HashSet<_> = in_hand.collect();
        for id in baselines.keys().filter(|_| !pdbs.is_empty()).collect_vec() {
            let (workload, _) = entry(&mut workloads, id, || (census.workload(id), Underway::default()));
            let members = if in_hand.contains(&workload) { Vec::new() } else { snapshot.pods_of(id) };
            for pdb in members.last().into_iter().flat_map(|pod| snapshot.pdbs.selecting(pod)) {
                pdbs.entry(pdb.metadata.key()).and_modify(|tally| tally.workloads.push(workload));
            }
        }
        let account = |(id, (count, underway)): (&'a WorkloadId, _)| {
            WorkloadAccount::new(inputs, id, baselines.get(id).unwrap_or(&Baseline::default()), count, &underway)
        };
        let workloads = workloads.into_iter().map(account).collect_vec();
        let pdbs = pdbs.into_iter().map(|(_, PdbTally { pdb, count, charged, workloads: members })| {
            let coming = members.into_iter().sorted_unstable().dedup().map(|it| workloads[it].balance.coming).sum();
            PdbAccount::new(pdb, &census.pdb(pdb).0, count, coming, charged.len() as u32)
        });
        let mut ledger = Self {
            inputs,
            by_uid: entries.iter().enumerate().map(|(index, entry)| (entry.plan.pod.uid().as_str(), index)).collect(),
            queue: (0..entries.len()).collect(),
            pdbs: pdbs.collect(),
            entries,
            workloads,
            open_stage: i32::MAX,
            holding_webhooks: Vec::new(),
            contested: None,
            doubled: HashMap::new(),
        };
        ledger.start_round();
        ledger
    }
}

fn own_health(census: &Census<'_>, plan: &PodPlan, phase: Phase) -> Health {
    match census.inputs.health(&plan.pod) {
        Health::Warming if phase == Phase::OutOfServices => Health::Available,
        // It stands in for a pod that was up, so it is judged once it is up too.
        Health::Starting if plan.role == Role::Stay(Stay::Returned) => Health::Warming,
        health => health,
    }
}

fn entry<K: Eq + Hash, V>(map: &mut IndexMap<K, V>, key: K, new: impl FnOnce() -> V) -> (usize, &mut V) {
    let entry = map.entry(key);
    (entry.index(), entry.or_insert_with(new))
}
