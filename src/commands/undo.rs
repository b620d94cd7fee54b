//! Undoing one pod's surge, if a fresh look at its Deployment shows that to be safe.

use std::sync::Arc;
use std::time::Duration;

use crate::cluster::{Api, ApiError, pods};
use crate::drain::surge;
use crate::plan::{Inputs, PodPlan, Settings};
use crate::snapshot::{Pod, Snapshot};

const MOST_CONFLICTS: u32 = 5;
const ADOPTION_LOOKS: u32 = 20;
const ADOPTION_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("it is left serving outside its ReplicaSet, because {0}")]
    Unsafe(String),
}

pub async fn surge_of(api: &Api, pod: &Pod) -> Result<Option<Arc<Pod>>, UndoError> {
    let mut conflicts = 0;
    let mut current = loop {
        let Some(pod) = pods::again(api, pod).await?.filter(|pod| pod.is_released() && pod.is_live()) else {
            return Ok(None);
        };
        match try_once(api, &pod).await {
            Err(UndoError::Api(error)) if error.is(409) && conflicts < MOST_CONFLICTS => conflicts += 1,
            other => break other?,
        }
    };
    // Until it is adopted, the next plan would call it unmanaged.
    for _ in 0..ADOPTION_LOOKS {
        if current.metadata.controller().is_some() {
            break;
        }
        tokio::time::sleep(ADOPTION_INTERVAL).await;
        let Ok(Some(later)) = pods::again(api, pod).await else { return Ok(None) };
        current = later;
    }
    Ok(Some(current))
}

async fn try_once(api: &Api, pod: &Arc<Pod>) -> Result<Arc<Pod>, UndoError> {
    let id = Snapshot::default().workload_of(pod);
    let snapshot = pods::read_deployment(api, &id).await?;
    let snapshot = snapshot.ok_or_else(|| UndoError::Unsafe(format!("its Deployment {} no longer exists", id.name)))?;
    let inputs = Inputs { snapshot: &snapshot, settings: &Settings::default(), access: None, now: api.now() };
    let release = surge::check_undo(inputs, &PodPlan::new(inputs, pod, None)).map_err(UndoError::Unsafe)?;
    Ok(pods::hand_back(api, pod, &id, &release).await?)
}
