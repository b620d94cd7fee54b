//! Putting pods back as they were before a drain, in a few rounds of requests however many there are.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use itertools::Itertools;

use super::{Api, ApiError, Query, pods};
use crate::drain::Eviction;
use crate::drain::surge::{self, Undo};
use crate::plan::{Inputs, Settings};
use crate::snapshot::Pod;

const ADOPTION_LOOKS: u32 = 20;
const ADOPTION_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("it is left serving outside its ReplicaSet, because {0}")]
    Unsafe(String),
}

pub enum Undone {
    /// With the pod as it is now, unless it has gone.
    HandedBack(Option<Arc<Pod>>),
    Evicted,
}

/// Undoes each surge that a fresh look at its Deployment shows to be safe to undo. One result for each pod, in order.
pub async fn surges(api: &Api, released: &[Arc<Pod>]) -> Result<Vec<Result<Undone, UndoError>>, ApiError> {
    if released.is_empty() {
        return Ok(Vec::new());
    }
    let snapshot = pods::read_deployments(api, released).await?;
    let inputs = Inputs { snapshot: &snapshot, settings: &Settings::default(), access: None, now: api.now() };
    let snapshot = &snapshot;
    let undoing = surge::undo(inputs, released).into_iter().map(|(pod, undo)| async move {
        let pod = snapshot.pods.current(pod).unwrap_or(pod);
        match undo {
            Undo::HandBack(deployment, note) => {
                Ok(Undone::HandedBack(pods::hand_back(api, pod, &deployment, &note).await?))
            }
            Undo::Evict => match pods::remove(api, pod, &Eviction::default(), false).await {
                Ok(()) => Ok(Undone::Evicted),
                Err(refusal) => Err(UndoError::Unsafe(format!("its eviction was refused: {}", refusal.message))),
            },
            Undo::Unsafe(cause) => Err(UndoError::Unsafe(cause)),
        }
    });
    Ok(join_all(undoing.collect_vec()).await)
}

/// Until a pod is adopted, the next plan would call it unmanaged. Returns the pods as last seen.
pub async fn await_adoption(api: &Api, mut handed_back: Vec<Arc<Pod>>) -> Vec<Arc<Pod>> {
    for _ in 0..ADOPTION_LOOKS {
        let orphans = handed_back.iter().filter(|pod| pod.is_live() && pod.metadata.controller().is_none());
        let queries =
            orphans.map(|pod| pod.node()).unique().map(|node| Query::pods_on(node).cached(true)).collect_vec();
        if queries.is_empty() {
            break;
        }
        tokio::time::sleep(ADOPTION_INTERVAL).await;
        let Ok(pages) = try_join_all(queries.iter().map(|query| api.list::<Pod>(query))).await else { break };
        let now = pages.into_iter().flat_map(|page| page.into_items());
        handed_back = now.filter(|pod| handed_back.iter().any(|it| it.uid() == pod.uid())).map(Arc::new).collect();
    }
    handed_back
}
