//! Turns a kubeconfig's user into a client that is signed in, and renews it.

use anyhow::{Context as _, Result, bail};
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use secrecy::{ExposeSecret, SecretString};

use super::{
    Log,
    endpoint::{Endpoint, has_certificate, has_token},
    plugin::Plugin,
    tls::Identity,
    transport::Transport,
};

/// The kubelet rotates a service account's token well before it expires.
const TOKEN_FILE_LIFETIME: SignedDuration = SignedDuration::from_secs(60);

pub struct SignedIn {
    pub client: Client,
    pub bearer: Option<HeaderValue>,
    expires: Option<Timestamp>,
}

impl SignedIn {
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Timestamp::now())
    }
}

enum Source {
    /// A token, or none beside a certificate, a password or OIDC.
    Fixed(Option<SecretString>),
    /// The inline token stands in while the file cannot be read.
    TokenFile {
        path: String,
        inline: Option<SecretString>,
    },
    Plugin(Box<Plugin>),
}

pub struct Credentials {
    source: Source,
    identity: Option<Identity>,
    transport: Transport,
    log: Log,
}

impl Credentials {
    pub fn new(endpoint: &Endpoint, log: Log) -> Result<Self> {
        let mut user = endpoint.user.clone();
        let has_header = has_token(&user) || user.username.is_some();
        let (token, file, exec) = (user.token.take(), user.token_file.take(), user.exec.take());
        if user.username.is_some() {
            user.password.get_or_insert_default();
        }
        if has_header {
            user.auth_provider = None;
        }
        if let Some(provider) = user.auth_provider.as_ref().filter(|it| it.name != "oidc") {
            bail!("the auth-provider {:?} has been removed from kubectl; use a credential plugin", provider.name);
        }
        let source = match (file, exec) {
            (Some(path), _) => Source::TokenFile { path, inline: token },
            // As in kubectl, any other credential spares running the plugin.
            (None, Some(exec)) if !has_header && !has_certificate(&user) => {
                Source::Plugin(Box::new(Plugin::new(exec, &endpoint.cluster, &endpoint.kuberc)?))
            }
            (None, _) => Source::Fixed(token),
        };
        Ok(Self { source, identity: Identity::of(&user)?, transport: Transport::new(endpoint, user, &log)?, log })
    }

    pub fn can_renew(&self) -> bool {
        !matches!(self.source, Source::Fixed(_))
    }

    pub async fn sign_in(&self, previous: Option<&SignedIn>) -> Result<SignedIn> {
        let mut pool = previous.map(|previous| previous.client.clone());
        let inline_header =
            |token: &Option<SecretString>| token.as_ref().map(|token| bearer_header(token.expose_secret())).transpose();
        let (bearer, expires) = match &self.source {
            Source::Fixed(token) => (inline_header(token)?, None),
            Source::TokenFile { path, inline } => {
                self.log.line(|| format!("reading the token in {path}"));
                let last = previous.and_then(|it| it.bearer.clone()).or(inline_header(inline)?);
                let header = read_token(path).await.or_else(|error| last.ok_or(error))?;
                (Some(header), Timestamp::now().checked_add(TOKEN_FILE_LIFETIME).ok())
            }
            Source::Plugin(plugin) => {
                self.log.line(|| format!("running the credential plugin {}", plugin.command));
                let issued = plugin.run().await?;
                if let Some((chain, key)) = issued.client_certificate_data.zip(issued.client_key_data) {
                    let identity = Identity::from_pem(chain.as_bytes(), key.as_bytes())?;
                    // Open connections would go on presenting the old certificate.
                    pool = Some(self.transport.client(Some(&identity))?);
                }
                let header = issued.token.as_deref().map(bearer_header).transpose()?;
                (header, issued.expiration_timestamp)
            }
        };
        let client = pool.map_or_else(|| self.transport.client(self.identity.as_ref()), Ok)?;
        Ok(SignedIn { client, bearer, expires })
    }
}

async fn read_token(path: &str) -> Result<HeaderValue> {
    let text = tokio::fs::read_to_string(path).await;
    let text = text.with_context(|| format!("cannot read the token file {path}"))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => bail!("the token file {path} is empty"),
        token => bearer_header(token),
    }
}

fn bearer_header(token: &str) -> Result<HeaderValue> {
    let header = HeaderValue::try_from(format!("Bearer {}", token.trim())).ok();
    let mut header = header.context("the token holds a line break or another control character")?;
    header.set_sensitive(true);
    Ok(header)
}
