//! Sends each request with a current credential, and reports what came back.

use std::{sync::Arc, time::Instant};

use anyhow::Result;
use http::{Request, Response, StatusCode, header::AUTHORIZATION};
use kube::client::Body;
use tokio::sync::Mutex;
use tower::BoxError;

use super::{
    Log, Notify,
    credentials::{Credentials, SignedIn},
    endpoint::Endpoint,
    explain::root_cause,
    warnings::Warnings,
};

#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct RenewalError(anyhow::Error);

pub struct Session {
    credentials: Credentials,
    current: Mutex<Arc<SignedIn>>,
    warnings: Warnings,
    log: Log,
}

impl Session {
    pub async fn open(endpoint: &Endpoint, notify: Notify, log: Log) -> Result<Self> {
        let credentials = Credentials::new(endpoint, log.clone())?;
        let current = Mutex::new(Arc::new(credentials.sign_in(None).await?));
        Ok(Self { credentials, current, warnings: Warnings::new(notify), log })
    }

    pub fn into_client(self) -> kube::Client {
        let session = Arc::new(self);
        kube::Client::new(tower::service_fn(move |request| session.clone().send(request)), "default")
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let mut signed_in = self.current.lock().await.clone();
        if signed_in.has_expired() {
            signed_in = self.renew(signed_in).await?;
        }
        let (head, body) = request.into_parts();
        let spare = body.try_clone().filter(|_| self.credentials.can_renew());
        let spare = spare.map(|body| Request::from_parts(head.clone(), body));
        let response = self.exchange(&signed_in, Request::from_parts(head, body)).await?;
        match spare {
            // The server did nothing with a request that it could not authenticate.
            Some(again) if response.status() == StatusCode::UNAUTHORIZED => {
                let renewed = self.renew(signed_in).await?;
                self.exchange(&renewed, again).await
            }
            _ => Ok(response),
        }
    }

    /// Requests that found the same credential stale share one renewal. It is a task of its own so
    /// that a slow plugin outlives the deadline of the request that started it.
    async fn renew(self: &Arc<Self>, stale: Arc<SignedIn>) -> Result<Arc<SignedIn>, BoxError> {
        let session = self.clone();
        let renewal = tokio::spawn(async move {
            let mut current = session.current.lock().await;
            if Arc::ptr_eq(&current, &stale) {
                *current = Arc::new(session.credentials.sign_in(Some(&stale)).await?);
            }
            Ok(current.clone())
        });
        Ok(renewal.await?.map_err(RenewalError)?)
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
