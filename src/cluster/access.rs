//! Asks the server who we are and what we may do. These reviews store nothing.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};
use http::Method;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};

use super::read::Reading;
use super::{Api, ApiError, Path, manifests};
use crate::plan::{Access, OwnPod, Right, Settings};
use crate::snapshot::Str;

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// What can be asked before anything has been read: the rights that hold everywhere.
pub struct Survey {
    user: Option<String>,
    own_pod: OwnPod,
    /// Missing cluster-wide, though they may still hold where it matters.
    in_doubt: Result<Vec<Right>, String>,
}

impl Survey {
    pub async fn take(api: &Api, settings: &Settings) -> Self {
        let rights =
            [Right::Cordon, Right::to_remove_pods(settings), Right::Release, Right::MarkUnready, Right::SaveManifest];
        let (identity, answers) = tokio::join!(who_am_i(api), try_join_all(rights.map(|right| may(api, right, ""))));
        let user = identity.and_then(|review| review.status?.user_info).unwrap_or_default();
        // A pod's token names the pod, even where its hostname does not.
        let uid = user.extra.unwrap_or_default().remove("authentication.kubernetes.io/pod-uid");
        let denied = |answers: Vec<bool>| {
            rights.into_iter().zip(answers).filter(|(_, may)| !may).map(|(right, _)| right).collect()
        };
        Self {
            user: user.username,
            own_pod: OwnPod { uid: uid.and_then(|uids| Some(uids.first()?.into())), ..own_pod_by_environment() },
            in_doubt: answers.map(denied).map_err(|error| error.to_string()),
        }
    }

    /// Settles the rights in doubt for the nodes of this reading and the namespaces of their pods.
    pub async fn narrow(&self, api: &Api, reading: &Reading) -> Access {
        let nodes = &reading.resolved.nodes;
        let pods = nodes.iter().flat_map(|node| reading.snapshot.pods.on_node(node));
        let namespaces: BTreeSet<&Str> = pods.map(|pod| &pod.metadata.namespace).collect();
        let scopes = |right| if right == Right::Cordon { nodes.iter().collect() } else { namespaces.clone() };
        let questions = self
            .in_doubt
            .iter()
            .flatten()
            .flat_map(|&right| scopes(right).into_iter().map(move |scope| (right, scope)));
        let answers = questions.map(|(right, scope)| async move {
            (!matches!(may(api, right, scope).await, Ok(true))).then(|| (right, scope.clone()))
        });
        Access {
            user: self.user.clone(),
            denied: join_all(answers).await.into_iter().flatten().collect(),
            unknown: self.in_doubt.clone().err(),
            own_pod: self.own_pod.clone(),
            state_folder_fault: manifests::check_folder().err().map(|error| format!("{error:#}")),
        }
    }
}

/// Servers before 1.28 do not offer this.
async fn who_am_i(api: &Api) -> Option<SelfSubjectReview> {
    let path = Path::collection("authentication.k8s.io/v1", "selfsubjectreviews", "");
    api.write(Method::POST, &path, &SelfSubjectReview::default()).await.ok()
}

async fn may(api: &Api, right: Right, scope: &str) -> Result<bool, ApiError> {
    let (verb, resource) = right.verb_and_resource();
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let (name, namespace) = if right == Right::Cordon { (scope, "") } else { ("", scope) };
    let [verb, resource, subresource, name, namespace] =
        [verb, resource, subresource, name, namespace].map(|text| Some(text.to_owned()));
    let resource_attributes =
        Some(ResourceAttributes { verb, resource, subresource, name, namespace, ..Default::default() });
    let question = SelfSubjectAccessReview {
        spec: SelfSubjectAccessReviewSpec { resource_attributes, ..Default::default() },
        ..Default::default()
    };
    let path = Path::collection("authorization.k8s.io/v1", "selfsubjectaccessreviews", "");
    let answer: SelfSubjectAccessReview = api.retrying(|| api.write(Method::POST, &path, &question)).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

fn own_pod_by_environment() -> OwnPod {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let hostname = || variable("HOSTNAME").or_else(|| gethostname::gethostname().into_string().ok());
    let name = variable("POD_NAME").or_else(|| variable("KUBERNETES_SERVICE_HOST").and_then(|_| hostname()));
    let namespace = || variable("POD_NAMESPACE").or_else(|| std::fs::read_to_string(NAMESPACE_FILE).ok());
    OwnPod {
        uid: None,
        namespace: name.as_ref().and_then(|_| Some(namespace()?.trim().into())),
        name: name.map(Str::from),
    }
}
