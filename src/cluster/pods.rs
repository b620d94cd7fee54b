//! Every change to a pod: evicting it, taking it out of its Services, releasing it for a surge, and undoing those.

use std::sync::Arc;

use futures::future::try_join_all;
use http::Method;
use itertools::Itertools;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Api, ApiError, Path, Query};
use crate::drain::{Eviction, Refusal, Refuser};
use crate::snapshot::{
    Claim, Controller, DEPLOYMENT_LABEL, Key, Kind, LEAVING_REASON, Object, Pdb, Pod, RELEASED_LABEL, Snapshot,
    WorkloadId,
};
use crate::stored::{HASH_LABEL, Release, Stored};

/// Beyond this many namespaces, one list of the whole cluster is quicker than one of each.
const MOST_NAMESPACES: usize = 4;
const MOST_CONFLICTS: u32 = 5;

fn path(pod: &Pod) -> Path {
    Path::of(Kind::Pod, &pod.key())
}

/// The same pod as it is now, unless it is gone.
pub async fn again(api: &Api, pod: &Pod) -> Result<Option<Arc<Pod>>, ApiError> {
    Ok(api.get::<Arc<Pod>>(&path(pod)).await?.filter(|current| current.uid() == pod.uid()))
}

pub async fn remove(api: &Api, pod: &Pod, eviction: &Eviction, is_dry: bool) -> Result<(), Refusal> {
    // The UID keeps a successor of the same name safe.
    let mut options = json!({ "preconditions": { "uid": pod.uid() } });
    if pod.node().is_empty() || pod.is_out_of_services() {
        // It may go only as long as it has not been given a node, or been put back in its Services.
        options["preconditions"]["resourceVersion"] = json!(pod.metadata.resource_version);
    }
    if let Some(seconds) = eviction.grace_seconds {
        // Zero would be a force deletion.
        options["gracePeriodSeconds"] = json!(seconds.max(1));
    }
    if is_dry {
        options["dryRun"] = json!(["All"]);
    }
    let metadata = json!({ "name": pod.metadata.name, "namespace": pod.metadata.namespace });
    let (method, path, body) = match eviction.by_deletion {
        true => (Method::DELETE, path(pod), options),
        false => {
            let body = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options });
            (Method::POST, path(pod).join("eviction"), body)
        }
    };
    // Webhooks learn of a dry run only from the query.
    let path = if is_dry { path.with("dryRun", "All") } else { path };
    match api.write::<IgnoredAny>(method, &path, &body).await {
        Err(error) if !error.is(404) || is_dry => Err(refusal(&error)),
        _ => Ok(()),
    }
}

/// Reads afresh what the eviction relies on.
pub async fn confirm(api: &Api, eviction: &Eviction) -> Result<(), Refusal> {
    let replacements = try_join_all(eviction.replacements.iter().map(|pod| again(api, pod)));
    let claims = try_join_all(eviction.claims.iter().map(|key| named::<Claim>(api, Kind::PersistentVolumeClaim, key)));
    let pdbs = try_join_all(eviction.pdbs.iter().map(|key| named::<Pdb>(api, Kind::PodDisruptionBudget, key)));
    let (replacements, claims, pdbs) = tokio::try_join!(replacements, claims, pdbs)
        .map_err(|error| Refusal::new(Refuser::Throttle, error.to_string()))?;
    let is_short =
        |pdb: &&Pdb| pdb.current_status().is_none_or(|status| status.current_healthy < status.desired_healthy);
    if !replacements.iter().all(|pod| pod.as_deref().is_some_and(Pod::is_ready)) {
        Err(Refusal::new(Refuser::Conflict, "its replacement is no longer ready"))
    } else if let Some(claim) = claims.iter().flatten().find(|claim| claim.metadata.is_deleting()) {
        Err(Refusal::new(Refuser::Outdated, format!("its claim {} is being deleted", claim.metadata.name)))
    } else if let Some(pdb) = pdbs.iter().flatten().find(is_short) {
        Err(Refusal::new(Refuser::Pdb, format!("PDB {} has too few healthy pods", pdb.metadata.key())))
    } else {
        Ok(())
    }
}

/// By a list, since the documented role may not get these kinds.
async fn named<T: Object>(api: &Api, kind: Kind, key: &Key) -> Result<Vec<T>, ApiError> {
    let fields = Some(format!("metadata.name={}", key.name));
    Ok(api.list(&Query { namespace: key.namespace.clone(), fields, ..Query::all(kind) }).await?.into_items())
}

/// Sets the pod's Ready condition, by which Services route. Its time stays, so `minReadySeconds` does not start again.
pub async fn set_in_service(api: &Api, pod: &Pod, is_in: bool) -> Result<Arc<Pod>, ApiError> {
    let condition = json!({
        "type": "Ready",
        "status": if is_in { "True" } else { "False" },
        "reason": (!is_in).then_some(LEAVING_REASON),
        "message": (!is_in).then_some("A drain has taken the pod out of its Services, and is about to evict it."),
    });
    let version = json!({ "resourceVersion": pod.metadata.resource_version });
    api.patch(path(pod).join("status"), &json!({ "metadata": version, "status": { "conditions": [condition] } })).await
}

/// Lifts our mark, if it is still there. What the kubelet has written since is left alone.
pub async fn return_to_services(api: &Api, pod: &Arc<Pod>) -> Result<Option<Arc<Pod>>, ApiError> {
    on_latest(api, pod, Pod::is_out_of_services, |pod| async move { set_in_service(api, &pod, true).await }).await
}

/// Makes a change that is guarded by the pod's version, for as long as it is due.
async fn on_latest<F>(
    api: &Api,
    pod: &Arc<Pod>,
    is_due: fn(&Pod) -> bool,
    change: impl Fn(Arc<Pod>) -> F,
) -> Result<Option<Arc<Pod>>, ApiError>
where
    F: Future<Output = Result<Arc<Pod>, ApiError>>,
{
    let (mut current, mut conflicts) = (Some(pod.clone()), 0);
    while let Some(pod) = current.clone().filter(|pod| is_due(pod)) {
        match api.retrying(|| change(pod.clone())).await {
            Err(error) if error.is(404) => return Ok(None),
            Err(error) if error.is(409) && conflicts < MOST_CONFLICTS => conflicts += 1,
            other => return other.map(Some),
        }
        current = again(api, &pod).await?;
    }
    Ok(current)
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
    let mut patch = json!({ "metadata": {
        "resourceVersion": pod.metadata.resource_version,
        "labels": { HASH_LABEL: null, RELEASED_LABEL: "true" },
        "annotations": { Release::ANNOTATION: release.encode() },
    }});
    let mut owned = patch.clone();
    owned["metadata"]["ownerReferences"] = json!([owner]);
    match api.patch(path(pod), &owned).await {
        // Under OwnerReferencesPermissionEnforcement, as in OpenShift, only a user who may delete the pod may change its owners.
        Err(error) if error.is(403) && error.to_string().contains("ownerRef") => {
            patch["metadata"]["labels"][DEPLOYMENT_LABEL] = json!(deployment.uid);
            api.patch(path(pod), &patch).await
        }
        other => other,
    }
}

/// The pods of a node that a drain has released or taken out of their Services.
pub async fn touched_on(api: &Api, node: &str) -> Result<Vec<Arc<Pod>>, ApiError> {
    let pods = api.list::<Pod>(&Query::pods_on(node)).await?.into_items().into_iter();
    Ok(pods.filter(|pod| pod.is_live() && (pod.is_released() || pod.is_out_of_services())).map(Arc::new).collect())
}

/// The Deployments of released pods with their ReplicaSets and pods, past every cache and in few requests.
pub async fn read_deployments(api: &Api, released: &[Arc<Pod>]) -> Result<Snapshot, ApiError> {
    let namespaces = released.iter().map(|pod| pod.metadata.namespace.clone()).unique().collect_vec();
    let namespaces = if namespaces.len() > MOST_NAMESPACES { vec![Default::default()] } else { namespaces };
    let all = |kind| {
        let queries = namespaces.iter().map(|namespace| Query { namespace: namespace.clone(), ..Query::all(kind) });
        try_join_all(queries.map(|query| async move { api.list::<Controller>(&query).await }))
    };
    let (deployments, sets) = tokio::try_join!(all(Kind::Deployment), all(Kind::ReplicaSet))?;
    let mut snapshot = Snapshot {
        deployments: deployments.into_iter().flat_map(|page| page.into_items()).collect(),
        replica_sets: sets.into_iter().flat_map(|page| page.into_items()).collect(),
        ..Snapshot::default()
    };
    let owners = released.iter().filter_map(|pod| snapshot.controller(&snapshot.workload_of(pod)));
    let wanted =
        owners.map(|owner| (Some(owner.metadata.namespace.clone()), owner.spec.selector.clone())).collect_vec();
    let (queries, every_node) = (super::read::merged(&wanted), Query::all(Kind::Node).cached(true));
    let (pods, nodes) =
        tokio::try_join!(try_join_all(queries.iter().map(|query| api.list(query))), api.list(&every_node))?;
    snapshot.pods = pods.into_iter().flat_map(|page| page.into_items()).collect();
    snapshot.nodes = nodes.into_items().into_iter().collect();
    Ok(snapshot)
}

/// Reverses [`release`], so that the ReplicaSet adopts the pod again.
pub async fn hand_back(
    api: &Api,
    pod: &Arc<Pod>,
    deployment: &WorkloadId,
    release: &Release,
) -> Result<Option<Arc<Pod>>, ApiError> {
    let change = |pod: Arc<Pod>| async move {
        let mut patch = json!({ "metadata": {
            "resourceVersion": pod.metadata.resource_version,
            "labels": { HASH_LABEL: release.hash, RELEASED_LABEL: null, DEPLOYMENT_LABEL: null },
            "annotations": { Release::ANNOTATION: null },
        }});
        if !pod.metadata.labels.has(DEPLOYMENT_LABEL) {
            patch["metadata"]["ownerReferences"] = json!([{ "$patch": "delete", "uid": deployment.uid }]);
        }
        api.patch(path(&pod), &patch).await
    };
    on_latest(api, pod, |pod| pod.is_released() && pod.is_live(), change).await
}
