//! The load generator. It keeps its rate however slow the answers, retries nothing, and prints a
//! line for each request.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use http::{Request, header};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::signal::unix::Signal;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, timeout};

use crate::real::{Connection, Exchange, Failure};
use crate::wait::lock;

/// Half of them on new connections, and half on kept ones.
pub(crate) const REQUESTS_A_SECOND: u32 = 200;
const TIMEOUT: Duration = Duration::from_secs(2);
/// With fewer idle connections a request opens another, which spreads them over the pods.
const MIN_IDLE: usize = 8;
/// More are closed, so that each of the rest is in constant use.
const MAX_IDLE: usize = 16;

struct Client {
    service: SocketAddr,
    idle: Mutex<VecDeque<SendRequest<String>>>,
}

/// Runs until SIGTERM, and then until every request has had its outcome.
pub(super) async fn run(service: SocketAddr, mut sigterm: Signal) -> Result<()> {
    let client = Arc::new(Client { service, idle: Mutex::default() });
    let (started, mut requests) = (Instant::now(), JoinSet::new());
    let mut ticks = interval(Duration::from_secs(1) / REQUESTS_A_SECOND);
    for connection in [Connection::New, Connection::Kept].into_iter().cycle() {
        tokio::select! {
            _ = ticks.tick() => {}
            _ = sigterm.recv() => break,
        }
        let (client, at) = (Arc::clone(&client), started.elapsed());
        requests.spawn(async move {
            let answer = timeout(TIMEOUT, client.get(connection)).await.unwrap_or(Err(Failure::TimedOut));
            println!("{}", serde_json::json!(Exchange { at, connection, answer }));
        });
        while requests.try_join_next().is_some() {}
    }
    requests.join_all().await;
    Ok(())
}

impl Client {
    async fn get(&self, connection: Connection) -> Result<String, Failure> {
        let mut sender = match connection {
            Connection::New => self.connect().await?,
            Connection::Kept => self.reuse().await?,
        };
        let mut request = Request::new(String::new());
        request.headers_mut().insert(header::HOST, header::HeaderValue::from_static("lab"));
        let response = sender.send_request(request).await.map_err(|_| Failure::Reset)?;
        let stays_open = !response.headers().contains_key(header::CONNECTION);
        let body = response.collect().await.map_err(|_| Failure::Reset)?.to_bytes();
        let mut idle = lock(&self.idle);
        if connection == Connection::Kept && stays_open && idle.len() < MAX_IDLE {
            idle.push_back(sender);
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    /// Passes over connections that the server has closed, as any HTTP client does.
    async fn reuse(&self) -> Result<SendRequest<String>, Failure> {
        while let Some(mut sender) = self.longest_idle() {
            if sender.ready().await.is_ok() {
                return Ok(sender);
            }
        }
        self.connect().await
    }

    fn longest_idle(&self) -> Option<SendRequest<String>> {
        let mut idle = lock(&self.idle);
        if idle.len() < MIN_IDLE { None } else { idle.pop_front() }
    }

    async fn connect(&self) -> Result<SendRequest<String>, Failure> {
        let stream = TcpStream::connect(self.service).await.map_err(|error| match error.kind() {
            ErrorKind::ConnectionRefused => Failure::Refused,
            ErrorKind::ConnectionReset => Failure::Reset,
            _ => Failure::Unreachable,
        })?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await.map_err(|_| Failure::Reset)?;
        tokio::spawn(connection);
        Ok(sender)
    }
}
