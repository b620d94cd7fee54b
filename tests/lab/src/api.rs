//! The lab's own client. It is an administrator, and its requests are not audited.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, header};
use serde_json::{Value, json};

use crate::control_plane::Pki;
use crate::kind::Kind;
use crate::objects::Object;
use crate::users::User;
use crate::wait::{PATIENCE, RUNTIME, lock};

#[derive(Debug)]
pub struct ApiError {
    /// None where the server did not answer.
    pub code: Option<u16>,
    pub message: String,
}

impl ApiError {
    fn unanswered(error: impl std::fmt::Display) -> Self {
        Self { code: None, message: error.to_string() }
    }

    /// The object is gone, or is no longer the one that was meant.
    pub(crate) fn is_outdated(&self) -> bool {
        matches!(self.code, Some(404 | 409 | 422))
    }
}

impl std::fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ApiError {}

/// Objects are named `NAMESPACE/NAME`, or `NAME` in the lab's default namespace. Calls that return
/// no `Result` panic on failure.
#[derive(Clone)]
pub struct Api {
    pub(crate) client: kube::Client,
    created_kinds: Arc<Mutex<BTreeSet<Kind>>>,
}

/// A client for the API server on that port.
pub(crate) fn client(port: u16, pki: &Pki, user: Option<User>) -> anyhow::Result<kube::Client> {
    let mut config = kube::Config::new(format!("https://127.0.0.1:{port}").parse()?);
    config.root_cert = Some(vec![pki.authority.der().to_vec()]);
    config.auth_info.token = user.map(|user| user.token().into());
    config.default_retry = false;
    config.disable_compression = true;
    let _runtime = RUNTIME.enter();
    Ok(config.try_into()?)
}

impl Api {
    pub(crate) fn connect(port: u16, pki: &Pki) -> anyhow::Result<Self> {
        Ok(Self { client: client(port, pki, Some(User::Admin))?, created_kinds: Arc::default() })
    }

    pub(crate) async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, ApiError> {
        let format = match method {
            Method::PATCH => "application/strategic-merge-patch+json",
            _ => "application/json",
        };
        let attempt = async || {
            let request = Request::builder()
                .method(&method)
                .uri(path)
                .header(header::CONTENT_TYPE, format)
                .body(body.map_or_default(Value::to_string).into_bytes())
                .map_err(ApiError::unanswered)?;
            tokio::time::timeout(PATIENCE, self.client.request_text(request)).await.map_err(ApiError::unanswered)
        };
        let mut answer = attempt().await?;
        // The server closes an idle connection at the same age as the pool drops it.
        if matches!(answer, Err(kube::Error::Service(_))) {
            answer = attempt().await?;
        }
        match answer {
            Ok(text) => Ok(serde_json::from_str(&text).unwrap_or(Value::String(text))),
            Err(kube::Error::Api(status)) => Err(ApiError { code: Some(status.code), message: status.message }),
            Err(error) => Err(ApiError::unanswered(error)),
        }
    }

    /// Any request. A PATCH is a strategic merge.
    pub fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, ApiError> {
        RUNTIME.block_on(self.send(method, path, body))
    }

    async fn post(&self, object: Object) -> Result<Object, ApiError> {
        lock(&self.created_kinds).insert(object.kind());
        let path = object.kind().path(object.namespace());
        self.send(Method::POST, &path, Some(&object)).await.map(Object::from)
    }

    pub fn try_create(&self, object: Object) -> Result<Object, ApiError> {
        RUNTIME.block_on(self.post(object))
    }

    #[track_caller]
    pub fn create(&self, object: Object) -> Object {
        self.try_create(object).expect("create an object")
    }

    /// Creates several at a time, and returns them as stored, in the same order.
    #[track_caller]
    pub fn create_all(&self, objects: impl IntoIterator<Item = Object>) -> Vec<Object> {
        let created = stream::iter(objects).map(|object| self.post(object)).buffered(8);
        RUNTIME.block_on(created.try_collect()).expect("create objects")
    }

    #[track_caller]
    pub fn find(&self, kind: Kind, id: &str) -> Option<Object> {
        match self.call(Method::GET, &kind.path_of(id), None) {
            Err(ApiError { code: Some(404), .. }) => None,
            answer => Some(answer.expect("get an object").into()),
        }
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, id: &str) -> Object {
        self.find(kind, id).unwrap_or_else(|| panic!("there is no {kind:?} {id}"))
    }

    /// Lists across namespaces, with a query such as `labelSelector=app=web`.
    pub fn try_list(&self, kind: Kind, query: &str) -> Result<Vec<Object>, ApiError> {
        let list = self.call(Method::GET, &format!("{}?{query}", kind.path(None)), None)?;
        Ok(Object::items(kind, list))
    }

    #[track_caller]
    pub fn list(&self, kind: Kind) -> Vec<Object> {
        self.try_list(kind, "").expect("list objects")
    }

    #[track_caller]
    pub fn patch(&self, kind: Kind, id: &str, patch: Value) {
        self.call(Method::PATCH, &kind.path_of(id), Some(&patch)).expect("patch an object");
    }

    #[track_caller]
    pub fn patch_status(&self, kind: Kind, id: &str, status: Value) {
        let path = format!("{}/status", kind.path_of(id));
        self.call(Method::PATCH, &path, Some(&json!({"status": status}))).expect("patch a status");
    }

    #[track_caller]
    pub fn delete(&self, kind: Kind, id: &str) {
        self.call(Method::DELETE, &kind.path_of(id), None).expect("delete an object");
    }

    /// What the eviction endpoint answers, with nothing evicted.
    pub fn dry_run_eviction(&self, pod: &Object) -> Result<(), ApiError> {
        let path = format!("{}/eviction?dryRun=All", Kind::Pod.path_of(&pod.id()));
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
        self.call(Method::POST, &path, Some(&eviction)).map(drop)
    }

    /// The kinds that this cluster has ever been given.
    pub(crate) fn created_kinds(&self) -> BTreeSet<Kind> {
        lock(&self.created_kinds).clone()
    }
}
