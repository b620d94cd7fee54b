//! A proxy in front of the API server that can spoil chosen requests.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::client::Body;
use serde_json::json;

use super::Server;
use crate::cluster::Lab;
use crate::users::User;
use crate::wait::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The server acts on the request, and the connection closes before the answer.
    LoseAnswer,
    /// 429 with `Retry-After: 1`, as priority and fairness sends it.
    Throttle,
    /// This status code, and the server never sees the request.
    Refuse(u16),
    /// No answer, ever.
    Hang,
}

pub struct Proxy {
    server: Server,
    kubeconfig: PathBuf,
}

impl Proxy {
    /// Signs the operator in through this proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn port(&self) -> u16 {
        self.server.port
    }

    /// Closes every open connection, and so every watch.
    pub fn drop_connections(&self) {
        self.server.hang_up.notify_one();
    }
}

impl Lab {
    /// Starts a proxy that asks `choose` about each request's method and URI.
    pub fn proxy(&self, choose: impl FnMut(&Method, &str) -> Option<Fault> + Send + 'static) -> Proxy {
        let upstream = crate::api::client(self.port(), &self.plane.pki, None).expect("a client for the proxy");
        let choose = Arc::new(Mutex::new(choose));
        let server = Server::https(&self.plane.pki, move |request| {
            let fault = lock(&choose)(request.method(), &request.uri().to_string());
            relay(upstream.clone(), request, fault)
        });
        Proxy { kubeconfig: self.kubeconfig_through(User::Operator, server.port), server }
    }
}

async fn relay(upstream: kube::Client, request: Request<Incoming>, fault: Option<Fault>) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, Body::from(body.collect().await?.to_bytes()));
    match fault {
        None => Ok(upstream.send(request).await?),
        Some(Fault::LoseAnswer) => {
            upstream.send(request).await?;
            bail!("the answer is lost")
        }
        Some(Fault::Throttle) => {
            let mut response = refusal(429)?;
            response.headers_mut().insert(header::RETRY_AFTER, 1.into());
            Ok(response)
        }
        Some(Fault::Refuse(code)) => refusal(code),
        Some(Fault::Hang) => std::future::pending().await,
    }
}

fn refusal(code: u16) -> Result<Response<Body>> {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "refused by the lab's proxy"});
    let response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    Ok(response.body(status.to_string().into_bytes().into())?)
}
