//! Reaches the cluster that kubectl would reach, as the user that kubectl would be.

mod credentials;
mod endpoint;
mod explain;
mod flags;
mod kubeconfig;
mod kuberc;
mod p521;
mod plugin;
mod proxy;
mod session;
mod tls;
mod transport;
mod url;
mod warnings;

use std::{sync::Arc, time::Duration};

use anyhow::Result;

use self::{endpoint::Endpoint, session::Session};
pub use self::{
    endpoint::{cluster_names, context_names, user_names},
    explain::explain,
    flags::{ConnectionFlags, GoBool},
    kubeconfig::read as read_kubeconfig,
    warnings::Warnings,
};

/// Receives what the connection has to tell the user.
pub type Notify = Arc<dyn Fn(Notice) + Send + Sync>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The text of a `Warning` header, the first time that it is seen.
    ServerWarning(String),
    /// A line for `-v`. It never holds a credential, a header or a body.
    Log(String),
}

pub struct Connection {
    /// Has no deadline and no retry of its own, but for one after renewing a refused credential.
    pub client: kube::Client,
    pub context: Option<String>,
    pub server: String,
    /// The impersonated user, or else the kubeconfig's name for the credentials in use.
    pub user: Option<String>,
    pub request_timeout: Option<Duration>,
    pub warnings: Arc<Warnings>,
}

/// Makes no request. A credential plugin runs here, so that a login is not cut short by the
/// deadline of a request.
pub async fn connect(flags: &ConnectionFlags, notify: Notify) -> Result<Connection> {
    let log = Log((flags.verbosity > 0).then(|| notify.clone()));
    let endpoint = Endpoint::choose(&kubeconfig::read(flags)?, flags)?;
    let server = endpoint.server_name();
    log.line(|| {
        let context = endpoint.context.as_deref().unwrap_or("none");
        let user = endpoint.user_name.as_deref().unwrap_or("unnamed");
        format!("server {server}, context {context}, user {user}")
    });
    let warnings = Arc::new(Warnings::new(notify));
    let session = Session::open(&endpoint, warnings.clone(), log).await?;
    Ok(Connection {
        client: session.into_client(),
        context: endpoint.context,
        server,
        user: endpoint.user_name,
        request_timeout: flags.request_timeout.filter(|limit| !limit.is_zero()),
        warnings,
    })
}

/// Silent without `-v`.
#[derive(Clone, Default)]
struct Log(Option<Notify>);

impl Log {
    fn line(&self, text: impl FnOnce() -> String) {
        if let Some(notify) = &self.0 {
            notify(Notice::Log(text()));
        }
    }
}

/// kubectl reads an empty flag, field or variable as an absent one.
fn given(value: &Option<String>) -> Option<String> {
    value.clone().filter(|text| !text.is_empty())
}

fn variable(name: &str) -> Option<String> {
    given(&std::env::var(name).ok())
}
