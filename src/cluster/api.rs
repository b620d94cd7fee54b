//! Requests to the API server, with a bound on how many and how long.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, DATE, RETRY_AFTER};
use http::{HeaderValue, Method, Request, Response};
use jiff::Timestamp;
use kube::client::Body;
use kube::core::Status;
use kube::core::params::ListParams;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::clock::{Clock, Moment};
use crate::connect::{self, Connection};
use crate::snapshot::{FIELD_MANAGER, Key, Kind};
use crate::text::span;

const MOST_AT_ONCE: usize = 32;
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than a webhook's default, so that its failure is what we report.
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_DELAYS: [Duration; 4] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_secs(1), Duration::from_secs(2)];

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Status(Box<Status>),
    #[error("{0}")]
    Transport(String),
    #[error("{0} did not answer within {time}", time = span(*.1))]
    Timeout(String, Duration),
    #[error("{0} sent an answer that is not what Kubernetes sends: {1}")]
    Decode(String, String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    pub fn status(&self) -> Option<&Status> {
        if let Self::Status(status) = self { Some(status) } else { None }
    }

    /// A webhook picks its own status code, so only the message tells.
    pub fn is_from_admission(&self) -> bool {
        self.status().is_some_and(|status| {
            status.message.starts_with("admission webhook") || status.message.contains("ValidatingAdmissionPolicy")
        })
    }

    /// A verdict on the request, where a webhook that is down or busy gives none.
    pub fn is_admission_denial(&self) -> bool {
        self.is_from_admission() && self.code().is_some_and(|code| code < 500 && code != 429)
    }

    pub fn is(&self, code: u16) -> bool {
        self.code() == Some(code) && !self.is_from_admission()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let seconds = self.status()?.details.as_ref()?.retry_after_seconds;
        (seconds > 0).then(|| Duration::from_secs(seconds.into()))
    }

    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Transport(_)) || [429, 500, 502, 503, 504].into_iter().any(|code| self.is(code))
    }
}

/// A URL path and query. Names and selectors are escaped, so they stay data.
#[derive(Clone, Debug)]
pub struct Path(String);

impl Path {
    pub fn collection(api_version: &str, plural: &str, namespace: &str) -> Self {
        let root = Self(format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" }));
        if namespace.is_empty() { root } else { root.join("namespaces").join(namespace) }.join(plural)
    }

    pub fn all(kind: Kind, namespace: &str) -> Self {
        Self::collection(kind.api_version(), kind.plural(), namespace)
    }

    pub fn of(kind: Kind, key: &Key) -> Self {
        Self::all(kind, &key.namespace).join(&key.name)
    }

    pub(super) fn list(self, parameters: &ListParams) -> Result<Request<Vec<u8>>, ApiError> {
        kube::core::Request::new(self.0).list(parameters).map_err(|error| ApiError::Transport(error.to_string()))
    }

    pub fn join(self, segment: &str) -> Self {
        Self(format!("{}/{}", self.0, escape(segment)))
    }

    pub fn with(self, parameter: &str, value: impl fmt::Display) -> Self {
        let separator = if self.0.contains('?') { '&' } else { '?' };
        Self(format!("{}{separator}{parameter}={}", self.0, escape(&value.to_string())))
    }
}

fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub(super) server: Arc<str>,
    request_timeout: Option<Duration>,
    pub(super) chunk_size: u32,
    pub(super) permits: Arc<Semaphore>,
    clock: Arc<Clock>,
}

impl Api {
    pub fn new(connection: &Connection, chunk_size: u32) -> Self {
        Self {
            client: connection.client.clone(),
            server: connection.server.as_str().into(),
            request_timeout: connection.request_timeout,
            chunk_size,
            permits: Arc::new(Semaphore::new(MOST_AT_ONCE)),
            clock: Arc::new(Clock::start()),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub(super) fn read_timeout(&self) -> Duration {
        self.request_timeout.unwrap_or(READ_TIMEOUT)
    }

    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        timeout(limit, work).await.unwrap_or_else(|_| Err(ApiError::Timeout(self.server.to_string(), limit)))
    }

    pub(super) fn transport(&self, error: &kube::Error) -> ApiError {
        ApiError::Transport(connect::explain(&self.server, error))
    }

    /// Serde's own message can quote the value that it stumbled on, which may be a secret.
    pub(super) fn undecodable(&self, error: &serde_json::Error) -> ApiError {
        match error.classify() {
            serde_json::error::Category::Io | serde_json::error::Category::Eof => {
                ApiError::Transport(format!("the answer from {} broke off: {error}", self.server))
            }
            _ => ApiError::Decode(self.server.to_string(), format!("line {}, column {}", error.line(), error.column())),
        }
    }

    /// Sends one request. The body of a successful answer is still to be read.
    pub(super) async fn open(
        &self,
        method: Method,
        path: &Path,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<Response<Body>, ApiError> {
        let request = Request::builder().method(method).uri(&path.0).header(CONTENT_TYPE, content_type);
        self.send(request.body(body).map_err(|error| ApiError::Transport(error.to_string()))?).await
    }

    pub(super) async fn send(&self, mut request: Request<Vec<u8>>) -> Result<Response<Body>, ApiError> {
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(JSON));
        let sent = Moment::now();
        let response = self.client.send(request.map(Body::from)).await.map_err(|error| self.transport(&error))?;
        if let Some(date) = response.headers().get(DATE) {
            self.clock.learn(date.as_bytes(), sent);
        }
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.collect_bytes().await.map_err(|error| self.transport(&error))?;
        let mut status: Status = serde_json::from_slice(&body).unwrap_or_default();
        status.code = head.status.as_u16();
        if status.message.is_empty() || status.code == 401 {
            let hint = if status.code == 401 { "; log in again, or check --user and --token" } else { "" };
            status.message = format!("{} answered {}{hint}", self.server, head.status);
        }
        if let Some(seconds) = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok()) {
            status.details.get_or_insert_with(empty_details).retry_after_seconds = seconds;
        }
        Err(ApiError::Status(Box::new(status)))
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &Path,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<T, ApiError> {
        let limit =
            if method == Method::GET { self.read_timeout() } else { self.request_timeout.unwrap_or(WRITE_TIMEOUT) };
        let _permit = self.permits.acquire().await;
        self.within(limit, async {
            let body = self.open(method, path, content_type, body).await?.into_body();
            let bytes = body.collect_bytes().await.map_err(|error| self.transport(&error))?;
            serde_json::from_slice(&bytes).map_err(|error| self.undecodable(&error))
        })
        .await
    }

    /// Rides out throttling and a dropped connection, for a request that is safe to repeat.
    pub(super) async fn retrying<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        for (tries, delay) in RETRY_DELAYS.into_iter().enumerate() {
            match attempt().await {
                // A server that has never answered is more likely the wrong one than a busy one.
                Err(error) if error.is_passing() && (tries < 2 || error.code().is_some() || self.clock.has_heard()) => {
                    sleep(error.retry_after().unwrap_or(delay).min(READ_TIMEOUT)).await;
                }
                other => return other,
            }
        }
        attempt().await
    }

    /// `None` where there is no such object.
    pub async fn get<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>, ApiError> {
        match self.retrying(|| self.exchange(Method::GET, path, JSON, Vec::new())).await {
            Err(error) if error.is(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Sent once: only the caller knows whether it is safe to repeat.
    pub async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &Path,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        let content_type = if method == Method::PATCH { "application/strategic-merge-patch+json" } else { JSON };
        self.exchange(method, path, content_type, serde_json::json!(body).to_string().into_bytes()).await
    }

    pub async fn patch<T: DeserializeOwned>(&self, path: Path, patch: &serde_json::Value) -> Result<T, ApiError> {
        self.write(Method::PATCH, &path.with("fieldManager", FIELD_MANAGER), patch).await
    }
}

pub(super) const JSON: &str = "application/json";

fn empty_details() -> kube::core::response::StatusDetails {
    let none = String::new;
    kube::core::response::StatusDetails {
        name: none(),
        group: none(),
        kind: none(),
        uid: none(),
        causes: Vec::new(),
        retry_after_seconds: 0,
    }
}
