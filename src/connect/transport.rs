//! Builds the HTTP stack from kube's layers. kube's own builder has no way to set socket options.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use http::{HeaderValue, Uri, header::USER_AGENT, uri::Scheme};
use hyper::rt::{Read, Write};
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
use kube::{
    Client, Config,
    client::ConfigExt,
    config::{AuthInfo, ExecAuthCluster},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

use super::{
    Log,
    endpoint::{Endpoint, is_loopback},
    proxy, variable,
};

/// Covers the name lookup, the proxy and the TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps a quiet watch alive through NAT, and notices a peer that has vanished.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;

#[derive(Debug, thiserror::Error)]
#[error("the proxy {proxy} did not connect us")]
pub struct ProxyError {
    proxy: Uri,
    source: BoxError,
}

/// Everything about the connection but who we are.
pub struct Transport {
    config: Config,
    proxy: Option<Intercept>,
}

impl Transport {
    pub fn new(endpoint: &Endpoint, log: &Log) -> Result<Self> {
        let Endpoint { url, cluster, .. } = endpoint;
        let proxy = proxy::choose(url, cluster.proxy_url.as_deref(), variable)?;
        if let Some(proxy) = &proxy {
            log.line(|| format!("proxy {}", proxy.uri()));
        }

        // kube's conversion from a kubeconfig is not used: it fails on NO_PROXY values that Go takes.
        let mut config = Config::new(url.clone());
        config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
        config.tls_server_name = cluster.tls_server_name.clone();
        config.disable_compression = cluster.disable_compression == Some(true) || (is_loopback(url) && proxy.is_none());
        config.headers.push((USER_AGENT, user_agent()?));
        let is_https = |hop: &Uri| hop.scheme() == Some(&Scheme::HTTPS);
        let uses_tls = is_https(url) || proxy.as_ref().is_some_and(|proxy| is_https(proxy.uri()));
        // An empty list spares loading the system's roots where nothing is verified.
        config.root_cert =
            if uses_tls && !config.accept_invalid_certs { authorities(endpoint)? } else { Some(Vec::new()) };
        Ok(Self { config, proxy })
    }

    /// A client with a pool of its own. `user` must hold no credential plugin: kube would run it.
    pub fn client(&self, user: AuthInfo) -> Result<Client> {
        let mut config = self.config.clone();
        config.auth_info = user;
        self.connect_through_proxy(&config).map_err(|error| anyhow!("cannot set up the connection: {error}"))
    }

    fn connect_through_proxy(&self, config: &Config) -> kube::Result<Client> {
        let Some(proxy) = &self.proxy else {
            return assemble(config, tcp());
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
            assemble(config, socks.map_err(BoxError::from).map_err(blame))
        } else {
            let to_proxy = config.rustls_https_connector_with_connector(tcp())?;
            let mut tunnel = Tunnel::new(address, to_proxy);
            if let Some(header) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(header.clone());
            }
            assemble(config, tunnel.map_err(BoxError::from).map_err(blame))
        }
    }
}

fn user_agent() -> Result<HeaderValue> {
    use std::env::consts::{ARCH, OS};
    let version = env!("CARGO_PKG_VERSION");
    Ok(format!("kubectl-safe-drain/v{version} ({OS}/{ARCH})").try_into()?)
}

/// None means the system's roots.
fn authorities(endpoint: &Endpoint) -> Result<Option<Vec<Vec<u8>>>> {
    let loaded = ExecAuthCluster::try_from(&endpoint.cluster).map_err(|error| anyhow!("{error}"))?;
    let Some(pem) = loaded.certificate_authority_data else {
        return Ok(None);
    };
    let source = endpoint.cluster.certificate_authority.as_deref();
    let invalid = || {
        let source = source.unwrap_or("certificate-authority-data");
        format!("the certificate authority in {source} is not a PEM certificate")
    };
    let certificates = CertificateDer::pem_slice_iter(&pem).map(|der| der.map(|der| der.to_vec()));
    let certificates = certificates.collect::<Result<Vec<_>, _>>().with_context(invalid)?;
    ensure!(!certificates.is_empty(), invalid());
    Ok(Some(certificates))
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

fn assemble<C>(config: &Config, connector: C) -> kube::Result<Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let mut tls = TimeoutConnector::new(config.rustls_https_connector_with_connector(connector)?);
    tls.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let pool =
        hyper_util::client::legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(tls);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, &config.default_namespace))
}
