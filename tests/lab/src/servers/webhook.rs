//! A validating admission webhook whose decisions a test makes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::client::Body;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;
use crate::cluster::Lab;
use crate::kind::Kind;
use crate::objects::{NAMESPACE, object};
use crate::users::User;
use crate::wait::wait_until;

/// A request that is up for admission.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    pub name: String,
    pub dry_run: bool,
    pub object: Value,
}

/// Serves until it is dropped.
pub struct Webhook {
    _server: Server,
}

impl Lab {
    /// Guards an operation on a core resource, such as `CREATE` on `pods/eviction`. `decide` gives
    /// None to admit, or a status code and a message. The lab's own requests always pass.
    pub fn webhook(
        &self,
        operation: &str,
        resource: &str,
        decide: impl Fn(&Admission) -> Option<(u16, &'static str)> + Send + Sync + 'static,
    ) -> Webhook {
        let (decide, was_called) = (Arc::new(decide), Arc::new(AtomicBool::new(false)));
        let called = Arc::clone(&was_called);
        let server = Server::https(&self.plane.pki, move |request| {
            called.store(true, Ordering::Relaxed);
            let decide = Arc::clone(&decide);
            review(request, move |admission| decide(admission))
        });

        let rule = |operation, resource| json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
        let name = format!("guard-{}", server.port);
        self.create(object(Kind::ValidatingWebhookConfiguration, &name).with(json!({"webhooks": [{
            "name": "guard.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            // The configuration outlives the server until the cluster is wiped.
            "failurePolicy": "Ignore",
            "clientConfig": {
                "url": format!("https://127.0.0.1:{}/", server.port),
                "caBundle": BASE64_STANDARD.encode(self.plane.pki.authority.pem()),
            },
            "rules": [rule(operation, resource), rule("CREATE", "configmaps")],
        }]})));

        // The API server loads configurations in the background; a dry run shows when it has.
        let probe = format!("{}?dryRun=All", Kind::ConfigMap.path(Some(NAMESPACE)));
        wait_until("the webhook to be called", || {
            let _ = self.call(Method::POST, &probe, Some(&object(Kind::ConfigMap, "probe")));
            was_called.load(Ordering::Relaxed)
        });
        Webhook { _server: server }
    }
}

async fn review(
    request: Request<Incoming>,
    decide: impl FnOnce(&Admission) -> Option<(u16, &'static str)> + Send + 'static,
) -> Result<Response<Body>> {
    let mut review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let asked = review["request"].take();
    let username = &asked["userInfo"]["username"];
    let refusal = if [User::Operator, User::Limited].iter().any(|user| username == user.name()) {
        let admission = Admission::deserialize(&asked)?;
        // A decision may use the lab's blocking calls.
        tokio::task::spawn_blocking(move || decide(&admission)).await?
    } else {
        None
    };
    let status = refusal.map(|(code, message)| json!({"code": code, "message": message}));
    review["response"] = json!({"uid": asked["uid"], "allowed": status.is_none(), "status": status});
    let response = Response::builder().header(header::CONTENT_TYPE, "application/json");
    Ok(response.body(review.to_string().into_bytes().into())?)
}
