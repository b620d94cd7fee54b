//! When a released pod has been replaced, and when it is safe to hand it back.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use crate::plan::{Inputs, PodPlan};
use crate::snapshot::{Pod, Str};
use crate::stored::{HASH_LABEL, Release, Stored};
use crate::text::elapsed;

pub enum NotYet {
    Starting,
    Hopeless(String),
}

pub(super) fn release(pod: &Pod, ready: u32, ready_elsewhere: u32, at: Timestamp) -> Option<Release> {
    let set = pod.metadata.controller()?;
    let hash = pod.metadata.labels.get(HASH_LABEL)?.into();
    Some(Release { at, replica_set: set.name.clone(), replica_set_uid: set.uid.clone(), hash, ready, ready_elsewhere })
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
    draining: &[Str],
    is_leaving: impl Fn(&Pod) -> bool,
) -> Result<Vec<Arc<Pod>>, NotYet> {
    let (snapshot, id) = (inputs.snapshot, &entry.workload);
    let release = note_on(&entry.pod).map_err(NotYet::Hopeless)?;
    let wanted = snapshot.wanted(id).ok_or_else(|| NotYet::Hopeless("its Deployment could not be read".into()))?;
    let min_ready = snapshot.controller(id).map_or(0, |deployment| deployment.spec.min_ready_seconds);
    // The time is stored in whole seconds, so it can be up to one early.
    let has_proved_itself = |pod: &Pod| {
        let since = pod.ready_condition().and_then(|ready| ready.last_transition_time);
        min_ready == 0
            || since.is_some_and(|since| elapsed(since, inputs.now) >= Duration::from_secs(u64::from(min_ready) + 1))
    };
    let available = snapshot
        .members(id)
        .into_iter()
        .filter(|pod| inputs.is_serving(pod) && !is_leaving(pod) && has_proved_itself(pod));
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

/// A ReplicaSet with a pod too many deletes one. That is safe only if it would not miss this one.
pub fn check_undo(inputs: Inputs<'_>, entry: &PodPlan) -> Result<Release, String> {
    let snapshot = inputs.snapshot;
    let release = note_on(&entry.pod)?;
    let set = snapshot.replica_sets.get(&entry.pod.metadata.namespace, &release.replica_set);
    let set = set.filter(|set| set.metadata.uid == release.replica_set_uid && !set.metadata.is_deleting());
    let set = set.ok_or_else(|| format!("its ReplicaSet {} no longer exists", release.replica_set))?;
    let ready = snapshot.pods.owned_by(&set.metadata.uid).filter(|pod| pod.is_ready() && !pod.is_released()).count();
    if set.replicas() as usize > ready
        || replacements(inputs, entry, std::slice::from_ref(entry.pod.node()), |_| false).is_ok()
    {
        return Ok(release);
    }
    Err(format!("its ReplicaSet {} would delete it, and no replacement is ready", release.replica_set))
}
