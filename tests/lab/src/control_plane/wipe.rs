//! Empties a cluster for the next test, which costs far less than starting another.

use anyhow::{Context, Result};
use http::Method;
use serde_json::json;

use super::ControlPlane;
use crate::api::ApiError;
use crate::kind::Kind;
use crate::objects::{NAMESPACE, Object};
use crate::wait::{PATIENCE, poll};

/// Every test puts objects of these kinds in, directly or through a controller or the plugin.
const ALWAYS: [Kind; 6] =
    [Kind::ReplicaSet, Kind::ControllerRevision, Kind::Pod, Kind::PersistentVolumeClaim, Kind::Lease, Kind::Node];

impl ControlPlane {
    pub(crate) fn wipe(&self) -> Result<()> {
        let mut kinds = self.api.created_kinds();
        kinds.extend(ALWAYS);
        // A controller can still create a pod for an owner that is gone, so go round until clean.
        let outcome = poll(PATIENCE, || {
            let removed: Result<usize, _> = kinds.iter().map(|kind| self.remove_all(*kind)).sum();
            (!matches!(removed, Ok(1..))).then_some(removed)
        });
        outcome.context("objects keep coming back")??;
        Ok(())
    }

    fn remove_all(&self, kind: Kind) -> Result<usize, ApiError> {
        let mut objects = self.api.try_list(kind, "")?;
        objects.retain(|object| !is_built_in(kind, object));
        for object in &objects {
            match self.remove(kind, object) {
                Err(error) if !error.is_outdated() => return Err(error),
                _ => {}
            }
        }
        Ok(objects.len())
    }

    fn remove(&self, kind: Kind, object: &Object) -> Result<(), ApiError> {
        let path = kind.path_of(&object.id());
        if object["metadata"]["finalizers"].is_array() {
            self.api.call(Method::PATCH, &path, Some(&json!({"metadata": {"finalizers": null}})))?;
        }
        let at_once = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
        self.api.call(Method::DELETE, &path, Some(&at_once))?;
        if kind == Kind::Namespace {
            // The namespace controller would wait five seconds first.
            let finalized = json!({"metadata": {"name": object.name()}, "spec": {"finalizers": []}});
            self.api.call(Method::PUT, &format!("{path}/finalize"), Some(&finalized))?;
        }
        Ok(())
    }
}

fn is_built_in(kind: Kind, object: &Object) -> bool {
    let name = object.name();
    match kind {
        Kind::Namespace => name == NAMESPACE || name == "default" || name.starts_with("kube-"),
        Kind::Service => name == "kubernetes",
        Kind::PriorityClass => name.starts_with("system-"),
        Kind::Lease => object.label("apiserver.kubernetes.io/identity").is_some(),
        Kind::ClusterRole | Kind::ClusterRoleBinding | Kind::Role | Kind::RoleBinding => {
            object.label("kubernetes.io/bootstrapping").is_some()
        }
        _ => false,
    }
}
