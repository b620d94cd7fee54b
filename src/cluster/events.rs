//! Events on a Node, for `kubectl describe node`.

use http::Method;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use serde::de::IgnoredAny;

use super::{Api, Path};
use crate::snapshot::{FIELD_MANAGER, Node};

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Reason {
    Drained,
    DrainFailed,
    Restored,
}

/// A failure is passed over: the user need not have the right, and the record holds the same facts.
pub async fn create(api: &Api, node: &Node, reason: Reason, message: String) {
    let now = Some(Time(api.now()));
    let event = Event {
        metadata: ObjectMeta { generate_name: Some(format!("{}.safe-drain-", node.name())), ..Default::default() },
        involved_object: ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Node".into()),
            name: Some(node.name().to_string()),
            uid: Some(node.metadata.uid.to_string()),
            ..Default::default()
        },
        reason: Some(reason.to_string()),
        message: Some(message),
        type_: Some(if reason == Reason::DrainFailed { "Warning" } else { "Normal" }.into()),
        source: Some(EventSource { component: Some(FIELD_MANAGER.into()), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Default::default()
    };
    // The Events of an object with no namespace live in `default`.
    let _ = api.write::<IgnoredAny>(Method::POST, &Path::collection("v1", "events", "default"), &event).await;
}
