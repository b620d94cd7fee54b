//! Builds the HTTP stack from kube's layers. kube's own builder cannot set socket options, and its
//! conversion from a kubeconfig fails on values of `NO_PROXY` that Go takes.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use http::{HeaderName, HeaderValue, Uri, header::USER_AGENT};
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::{
        legacy::connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::Intercept,
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{Client, Config, client::ConfigExt, config::AuthInfo};
use rustls::{ClientConfig, pki_types::ServerName};
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

use super::{
    Log,
    endpoint::Endpoint,
    proxy,
    tls::{self, Identity, Trust},
    url::{is_https, is_loopback},
    variable,
};

/// Covers the name lookup, the proxy and the TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps a quiet watch alive through NAT, and notices a peer that has vanished.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;

#[derive(Debug, thiserror::Error)]
#[error("no way through the proxy {proxy}")]
pub struct ProxyError {
    proxy: Uri,
    source: BoxError,
}

/// Everything about the connection but the credentials that can change.
pub struct Transport {
    config: Config,
    trust: Trust,
    server_name: Option<ServerName<'static>>,
    proxy: Option<Intercept>,
}

impl Transport {
    /// kube presents the password, the OIDC token and the impersonation in `user`.
    pub fn new(Endpoint { url, cluster, .. }: &Endpoint, mut user: AuthInfo, log: &Log) -> Result<Self> {
        let proxy = proxy::choose(url, cluster.proxy_url.as_deref(), variable)?;
        if let Some(proxy) = &proxy {
            log.line(|| format!("proxy {}", proxy.uri()));
        }
        let uses_tls = is_https(url) || proxy.as_ref().is_some_and(|proxy| is_https(proxy.uri()));
        let trust = if uses_tls { Trust::of(cluster)? } else { Trust::Anyone };
        let server_name = cluster.tls_server_name.as_ref().map(|name| {
            name.clone().try_into().ok().with_context(|| format!("the TLS server name {name:?} is not a host name"))
        });

        let mut config = Config::new(url.clone());
        config.disable_compression = cluster.disable_compression == Some(true) || (is_loopback(url) && proxy.is_none());
        config.headers = take_impersonated_names(&mut user)?;
        config.headers.push((USER_AGENT, user_agent()?));
        config.auth_info = user;
        Ok(Self { config, trust, server_name: server_name.transpose()?, proxy })
    }

    /// A client with a pool of its own.
    pub fn client(&self, identity: Option<&Identity>) -> Result<Client> {
        let tls = tls::client_config(&self.trust, identity)?;
        let Some(proxy) = &self.proxy else {
            return self.assemble(tls, tcp());
        };
        let address = proxy.uri().clone();
        let blame = {
            let proxy = address.clone();
            move |source| ProxyError { proxy, source }
        };
        if matches!(address.scheme_str(), Some("socks5" | "socks5h")) {
            let mut socks = SocksV5::new(address, tcp());
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            self.assemble(tls, socks.map_err(BoxError::from).map_err(blame))
        } else {
            // kubectl, too, holds an HTTPS proxy to the cluster's TLS settings.
            let mut tunnel = Tunnel::new(address, self.secure(tls.clone(), tcp()));
            if let Some(header) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(header.clone());
            }
            self.assemble(tls, tunnel.map_err(BoxError::from).map_err(blame))
        }
    }

    fn secure<C>(&self, tls: ClientConfig, connector: C) -> HttpsConnector<C> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = &self.server_name {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        builder.enable_http1().wrap_connector(connector)
    }

    fn assemble<C>(&self, tls: ClientConfig, connector: C) -> Result<Client>
    where
        C: Service<Uri> + Clone + Send + Sync + 'static,
        C::Response: Connection + Read + Write + Send + Unpin + 'static,
        C::Future: Send + 'static,
        C::Error: Into<BoxError>,
    {
        let mut connector = TimeoutConnector::new(self.secure(tls, connector));
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(connector);
        let config = &self.config;
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .layer(DecompressionLayer::new().gzip(!config.disable_compression))
            .option_layer(config.auth_layer().map_err(|error| anyhow!("cannot sign in: {error}"))?)
            .layer(config.extra_headers_layer().context("cannot impersonate that UID or extra")?)
            .map_err(BoxError::from)
            .service(pool);
        Ok(Client::new(service, &config.default_namespace))
    }
}

/// kube would refuse a name that is not ASCII.
fn take_impersonated_names(user: &mut AuthInfo) -> Result<Vec<(HeaderName, HeaderValue)>> {
    let name = user.impersonate.take().map(|name| ("impersonate-user", name));
    let groups = user.impersonate_groups.take().into_iter().flatten().map(|group| ("impersonate-group", group));
    let header = |(header, name): (&'static str, String)| {
        let value = HeaderValue::from_bytes(name.as_bytes()).with_context(|| format!("cannot impersonate {name:?}"))?;
        Ok((HeaderName::from_static(header), value))
    };
    name.into_iter().chain(groups).map(header).collect()
}

fn user_agent() -> Result<HeaderValue> {
    use std::env::consts::{ARCH, OS};
    let version = env!("CARGO_PKG_VERSION");
    Ok(format!("kubectl-safe-drain/v{version} ({OS}/{ARCH})").try_into()?)
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // This one is shared out among a name's addresses, so that a dead one does not use it all up.
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
    tcp
}
