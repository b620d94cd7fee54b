//! Every change to a pod: evicting it, releasing it for a surge, and handing it back.

use std::sync::Arc;

use futures::future::try_join_all;
use http::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Api, ApiError, Path, Query};
use crate::drain::{Refusal, Refuser};
use crate::snapshot::{Controller, Kind, Pod, RELEASED_LABEL, Snapshot, WorkloadId};
use crate::stored::{HASH_LABEL, Release, Stored};

#[derive(Clone, Copy, Debug, Default)]
pub struct Removal {
    pub by_deletion: bool,
    pub grace_seconds: Option<u64>,
}

fn path(pod: &Pod) -> Path {
    Path::of(Kind::Pod, &pod.key())
}

/// The same pod as it is now, unless it is gone.
pub async fn again(api: &Api, pod: &Pod) -> Result<Option<Arc<Pod>>, ApiError> {
    Ok(api.get::<Arc<Pod>>(&path(pod)).await?.filter(|current| current.uid() == pod.uid()))
}

pub async fn remove(api: &Api, pod: &Pod, removal: Removal, is_dry: bool) -> Result<(), Refusal> {
    // The UID keeps a successor of the same name safe.
    let mut options = json!({ "preconditions": { "uid": pod.uid() } });
    if pod.node().is_empty() {
        // It may go only as long as it has not been given a node.
        options["preconditions"]["resourceVersion"] = json!(pod.metadata.resource_version);
    }
    if let Some(seconds) = removal.grace_seconds {
        // Zero would be a force deletion.
        options["gracePeriodSeconds"] = json!(seconds.max(1));
    }
    if is_dry {
        options["dryRun"] = json!(["All"]);
    }
    let metadata = json!({ "name": pod.metadata.name, "namespace": pod.metadata.namespace });
    let (method, path, body) = match removal.by_deletion {
        true => (Method::DELETE, path(pod), options),
        false => {
            let eviction = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options });
            (Method::POST, path(pod).join("eviction"), eviction)
        }
    };
    // Webhooks learn of a dry run only from the query.
    let path = if is_dry { path.with("dryRun", "All") } else { path };
    match api.write::<IgnoredAny>(method, &path, &body).await {
        Err(error) if !error.is(404) || is_dry => Err(refusal(&error)),
        _ => Ok(()),
    }
}

pub async fn confirm_ready(api: &Api, witnesses: &[Arc<Pod>]) -> Result<(), Refusal> {
    let current = try_join_all(witnesses.iter().map(|pod| again(api, pod))).await;
    let conflict = |message| Refusal { by: Refuser::Conflict, message, retry_after: None };
    match current
        .map_err(|error| conflict(error.to_string()))?
        .iter()
        .all(|pod| pod.as_deref().is_some_and(Pod::is_ready))
    {
        true => Ok(()),
        false => Err(conflict("its replacement is no longer ready".into())),
    }
}

pub fn refusal(error: &ApiError) -> Refusal {
    let causes = error.status().and_then(|status| status.details.as_ref()).map_or(&[][..], |details| &details.causes);
    let cause = |reason: &str| causes.iter().find(|cause| cause.reason == reason);
    let mut message = error.to_string();
    let by = match error.code() {
        None => Refuser::Silence,
        _ if error.is_from_admission() || cause("NamespaceTerminating").is_some() => Refuser::Admission,
        _ if message.contains("more than one PodDisruptionBudget") => Refuser::Overlap,
        _ if cause("DisruptionBudget").is_some()
            || message.contains("disruption budget")
            || message.starts_with("poddisruptionbudget") =>
        {
            message = cause("DisruptionBudget").map_or(message, |cause| cause.message.clone());
            Refuser::Pdb
        }
        _ if message.contains("failed calling webhook") => Refuser::Admission,
        Some(403) => Refuser::Authorizer,
        Some(404 | 409) => Refuser::Conflict,
        Some(401 | 429) => Refuser::Throttle,
        Some(400..500) => Refuser::Admission,
        Some(500) => Refuser::Fault,
        Some(_) => Refuser::Silence,
    };
    Refusal { by, message, retry_after: error.retry_after() }
}

/// Without its hash the ReplicaSet lets go of the pod and starts another, while Services still select it.
pub async fn release(api: &Api, pod: &Pod, deployment: &WorkloadId, release: &Release) -> Result<Arc<Pod>, ApiError> {
    // With this reference the pod still goes when its Deployment is deleted.
    let owner = json!({ "apiVersion": deployment.api_version, "kind": deployment.kind, "name": deployment.name, "uid": deployment.uid });
    let patch = json!({ "metadata": {
        "resourceVersion": pod.metadata.resource_version,
        "labels": { HASH_LABEL: null, RELEASED_LABEL: "true" },
        "annotations": { Release::ANNOTATION: release.encode() },
        "ownerReferences": [owner],
    }});
    api.patch(path(pod), &patch).await
}

pub async fn released_on(api: &Api, node: &str) -> Result<Vec<Pod>, ApiError> {
    let query = Query { labels: Some(RELEASED_LABEL.into()), ..Query::pods_on(node) };
    Ok(api.list::<Pod>(&query).await?.into_items().into_iter().filter(Pod::is_live).collect())
}

/// A Deployment with its ReplicaSets and pods, past every cache; `None` if it is gone.
pub async fn read_deployment(api: &Api, id: &WorkloadId) -> Result<Option<Snapshot>, ApiError> {
    let Some(deployment) = api.get::<Controller>(&Path::of(Kind::Deployment, &id.key())).await? else {
        return Ok(None);
    };
    let [sets, pods] =
        [Kind::ReplicaSet, Kind::Pod].map(|kind| Query::labelled(kind, &id.namespace, &deployment.spec.selector));
    let (sets, pods) = tokio::try_join!(api.list::<Controller>(&sets), api.list::<Pod>(&pods))?;
    let mut snapshot = Snapshot::default();
    snapshot.deployments.insert(deployment);
    (snapshot.replica_sets, snapshot.pods) =
        (sets.into_items().into_iter().collect(), pods.into_items().into_iter().collect());
    Ok(Some(snapshot))
}

/// Reverses [`release`], so that the ReplicaSet adopts the pod again.
pub async fn hand_back(api: &Api, pod: &Pod, deployment: &WorkloadId, release: &Release) -> Result<Arc<Pod>, ApiError> {
    let patch = json!({ "metadata": {
        "resourceVersion": pod.metadata.resource_version,
        "labels": { HASH_LABEL: release.hash, RELEASED_LABEL: null },
        "annotations": { Release::ANNOTATION: null },
        "ownerReferences": [{ "$patch": "delete", "uid": deployment.uid }],
    }});
    api.patch(path(pod), &patch).await
}
