//! Sends each request with a current credential, and reports what came back.

use std::{sync::Arc, time::Instant};

use anyhow::Result;
use http::{Request, Response, StatusCode, header::AUTHORIZATION};
use kube::client::Body;
use tokio::sync::Mutex;
use tower::BoxError;

use super::{
    Log,
    credentials::{Credentials, SignedIn},
    endpoint::Endpoint,
    explain::root_cause,
    warnings::Warnings,
};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct RenewalError {
    message: String,
    at: Instant,
}

struct State {
    signed_in: Arc<SignedIn>,
    last_failure: Option<RenewalError>,
}

pub struct Session {
    credentials: Credentials,
    state: Mutex<State>,
    warnings: Arc<Warnings>,
    log: Log,
}

impl Session {
    pub async fn open(endpoint: &Endpoint, warnings: Arc<Warnings>, log: Log) -> Result<Self> {
        let credentials = Credentials::new(endpoint, log.clone())?;
        let state = Mutex::new(State { signed_in: Arc::new(credentials.sign_in(None).await?), last_failure: None });
        Ok(Self { credentials, state, warnings, log })
    }

    pub fn into_client(self) -> kube::Client {
        let session = Arc::new(self);
        kube::Client::new(tower::service_fn(move |request| session.clone().send(request)), "default")
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let started = Instant::now();
        let mut signed_in = self.state.lock().await.signed_in.clone();
        if signed_in.has_expired() {
            signed_in = self.renew(signed_in, started).await?;
        }
        let (head, body) = request.into_parts();
        let spare = body.try_clone().filter(|_| self.credentials.can_renew());
        let spare = spare.map(|body| Request::from_parts(head.clone(), body));
        let response = self.exchange(&signed_in, Request::from_parts(head, body)).await?;
        match spare {
            // The server did nothing with a request that it could not authenticate.
            Some(again) if response.status() == StatusCode::UNAUTHORIZED => {
                let renewed = self.renew(signed_in, started).await?;
                self.exchange(&renewed, again).await
            }
            _ => Ok(response),
        }
    }

    /// Requests in flight share one renewal, or its failure. It is a task of its own so that a slow
    /// plugin outlives the deadline of the request that started it.
    async fn renew(self: &Arc<Self>, stale: Arc<SignedIn>, started: Instant) -> Result<Arc<SignedIn>, BoxError> {
        let session = self.clone();
        let renewal = tokio::spawn(async move {
            let mut state = session.state.lock().await;
            if Arc::ptr_eq(&state.signed_in, &stale) {
                if let Some(failure) = state.last_failure.clone().filter(|failure| failure.at > started) {
                    return Err(failure);
                }
                let renewed = session.credentials.sign_in(Some(&stale)).await.map_err(|error| {
                    let failure = RenewalError { message: format!("{error:#}"), at: Instant::now() };
                    state.last_failure.insert(failure).clone()
                })?;
                state.signed_in = Arc::new(renewed);
            }
            Ok(state.signed_in.clone())
        });
        Ok(renewal.await??)
    }

    async fn exchange(&self, signed_in: &SignedIn, mut request: Request<Body>) -> Result<Response<Body>, BoxError> {
        if let Some(bearer) = &signed_in.bearer {
            request.headers_mut().insert(AUTHORIZATION, bearer.clone());
        }
        let (method, uri, started) = (request.method().clone(), request.uri().clone(), Instant::now());
        let result = signed_in.client.send(request).await;
        self.log.line(|| {
            let outcome = match &result {
                Ok(response) => response.status().to_string(),
                Err(error) => root_cause(error),
            };
            format!("{method} {uri}: {outcome} in {} ms", started.elapsed().as_millis())
        });
        let response = result?;
        self.warnings.report(response.headers());
        Ok(response)
    }
}

#[cfg(all(test, unix))]
mod tests;
