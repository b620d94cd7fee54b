//! When a released pod has been replaced, and when it is safe to hand it back.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use crate::plan::{Health, Inputs, PodPlan};
use crate::snapshot::{Pod, Str, WorkloadId};
use crate::stored::{HASH_LABEL, Release, Stored};

pub enum NotYet {
    Starting,
    Hopeless(String),
}

/// What to write on a pod that is being released: all that finishing or undoing its surge needs.
pub(super) fn note_for(
    inputs: Inputs<'_>,
    entry: &PodPlan,
    draining: &BTreeSet<Str>,
    is_up: impl Fn(&Pod) -> bool,
) -> Option<Release> {
    let (set, hash) = (entry.pod.metadata.controller()?, entry.pod.metadata.labels.get(HASH_LABEL)?);
    let up = inputs.snapshot.pods_of(&entry.workload).into_iter().filter(|pod| is_up(pod)).collect_vec();
    // Each pod that has been released before is due one elsewhere too.
    let due_elsewhere = up.iter().filter(|pod| pod.is_released() || !draining.contains(pod.node())).count() as u32;
    Some(Release {
        at: inputs.now,
        replica_set: set.name.clone(),
        replica_set_uid: set.uid.clone(),
        hash: hash.into(),
        ready: up.len() as u32,
        ready_elsewhere: due_elsewhere + 1,
    })
}

pub(super) fn way_out(entry: &PodPlan) -> String {
    format!("--no-surge={} evicts it without a surge", entry.workload.pattern())
}

pub fn note_on(pod: &Pod) -> Result<Release, String> {
    Release::read(&pod.metadata)
        .map_err(|cause| cause.to_string())?
        .ok_or_else(|| format!("its annotation {} is missing", Release::ANNOTATION))
}

/// The newest pods that have taken a released pod's place, once enough have.
pub fn replacements(
    inputs: Inputs<'_>,
    entry: &PodPlan,
    draining: &BTreeSet<Str>,
    is_leaving: impl Fn(&Pod) -> bool,
) -> Result<Vec<Arc<Pod>>, NotYet> {
    let (snapshot, id) = (inputs.snapshot, &entry.workload);
    let release = note_on(&entry.pod).map_err(NotYet::Hopeless)?;
    let wanted = snapshot.wanted(id).ok_or_else(|| NotYet::Hopeless("its Deployment could not be read".into()))?;
    let available =
        snapshot.members(id).into_iter().filter(|pod| inputs.health(pod) == Health::Available && !is_leaving(pod));
    let (here, elsewhere): (Vec<_>, Vec<_>) = available.partition(|pod| draining.contains(pod.node()));
    let (count_here, count_elsewhere) = (here.len() as u32, elsewhere.len() as u32);
    if count_here + count_elsewhere >= release.ready.min(wanted)
        && count_elsewhere >= release.ready_elsewhere.min(wanted.saturating_sub(count_here))
    {
        let newest = elsewhere.into_iter().sorted_by_key(|pod| pod.metadata.creation_timestamp).rev();
        return Ok(newest.chain(here).take(snapshot.released_from(id).count()).cloned().collect());
    }
    let failure = snapshot
        .replica_sets
        .controlled_by(&id.uid)
        .filter(|set| set.replicas() > 0)
        .find_map(|set| set.replica_failure());
    Err(failure.map_or(NotYet::Starting, |cause| NotYet::Hopeless(cause.to_owned())))
}

/// How a surge is undone.
#[derive(Debug)]
pub enum Undo {
    HandBack(WorkloadId, Release),
    /// Its ReplicaSet has gone in a rollout, and the Deployment has its pods without it.
    Evict,
    /// It is left serving, for this reason.
    Unsafe(String),
}

/// A ReplicaSet with a pod too many deletes one. That is safe only if it would not miss this one, so each
/// pod that is handed back counts for the next.
pub fn undo<'p>(inputs: Inputs<'_>, released: &'p [Arc<Pod>]) -> Vec<(&'p Arc<Pod>, Undo)> {
    let (snapshot, mut handed_back) = (inputs.snapshot, HashMap::<Str, u32>::new());
    let mut judge = |pod: &Pod| {
        let (id, release) = (snapshot.workload_of(pod), note_on(pod)?);
        let wanted = snapshot.controller(&id).and(snapshot.wanted(&id)).ok_or("its Deployment no longer exists")?;
        let available =
            snapshot.members(&id).into_iter().filter(|pod| inputs.health(pod) == Health::Available).count() as u32;
        let needed = release.ready.min(wanted);
        let set = snapshot.replica_sets.get(&pod.metadata.namespace, &release.replica_set);
        let Some(set) = set.filter(|set| set.metadata.uid == release.replica_set_uid && !set.metadata.is_deleting())
        else {
            let cause = format!("its ReplicaSet {} no longer exists, and no replacement is ready", release.replica_set);
            return if available >= needed { Ok(Undo::Evict) } else { Err(cause) };
        };
        let ready =
            snapshot.pods.owned_by(&set.metadata.uid).filter(|pod| pod.is_healthy() && !pod.is_released()).count()
                as u32;
        let earlier = handed_back.entry(set.metadata.uid.clone()).or_default();
        if set.replicas() <= ready + *earlier && available + *earlier < needed {
            return Err(format!("its ReplicaSet {} would delete it, and no replacement is ready", release.replica_set));
        }
        *earlier += u32::from(pod.is_healthy());
        Ok(Undo::HandBack(id, release))
    };
    released.iter().map(|pod| (pod, judge(pod).unwrap_or_else(Undo::Unsafe))).collect()
}
