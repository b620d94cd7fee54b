//! Servers that stand beside the API server, all on loopback.

mod proxy;
mod slow_link;
mod webhook;

use std::net::Ipv4Addr;
use std::sync::Arc;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::control_plane::Pki;
use crate::wait::{RUNTIME, Task};
pub use proxy::{Fault, Proxy};
pub use slow_link::SlowLink;
pub use webhook::{Admission, Webhook};

/// Listens until it is dropped.
struct Server {
    port: u16,
    hang_up: Arc<Notify>,
    _acceptor: Task,
}

impl Server {
    fn tcp<Serving>(serve: impl Fn(TcpStream) -> Serving + Send + 'static) -> Self
    where
        Serving: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("listen on loopback");
        let port = listener.local_addr().expect("a bound address").port();
        let hang_up = Arc::new(Notify::new());
        let told_to_hang_up = Arc::clone(&hang_up);
        let _acceptor = Task::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    Ok((stream, _)) = listener.accept() => {
                        let _ = stream.set_nodelay(true);
                        connections.spawn(serve(stream));
                    }
                    () = told_to_hang_up.notified() => connections.abort_all(),
                }
            }
        });
        Self { port, hang_up, _acceptor }
    }

    /// An error from `answer` closes the connection with nothing sent.
    fn https<Answer>(pki: &Pki, answer: impl Fn(Request<Incoming>) -> Answer + Clone + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output = anyhow::Result<Response<Body>>> + Send + 'static,
    {
        let key = PrivatePkcs8KeyDer::from(pki.server.signing_key.serialize_der());
        #[expect(deprecated, reason = "the process-wide provider is the one that kube uses")]
        let config = ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![pki.server.cert.der().clone()], key.into())
            .expect("a usable certificate");
        let tls = TlsAcceptor::from(Arc::new(config));
        Self::tcp(move |stream| {
            let (handshake, service) = (tls.accept(stream), service_fn(answer.clone()));
            async move { Ok(http1::Builder::new().serve_connection(TokioIo::new(handshake.await?), service).await?) }
        })
    }
}
