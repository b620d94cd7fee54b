//! HTTP load on a Service, and what became of each request.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::RealLab;
use super::guest::Job;
use super::guest::client::REQUESTS_A_SECOND;
use super::workloads::SERVICE_PORT;
use crate::kind::Kind;
use crate::run::{Exit, Run};
use crate::wait::{PATIENCE, poll};

/// As long as kube-proxy can lag, and as a request can take to fail.
const STEADY_REQUESTS: usize = 2 * REQUESTS_A_SECOND as usize;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Exchange {
    /// When it was sent, from the start of the load.
    pub at: Duration,
    pub connection: Connection,
    /// The pod that answered.
    pub answer: Result<String, Failure>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub enum Connection {
    New,
    Kept,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    Refused,
    Reset,
    TimedOut,
    Unreachable,
}

/// A client outside the nodes, behind its own kube-proxy, that sends 200 requests a second.
pub struct Load<'a> {
    lab: &'a RealLab,
    app: String,
    client: Run,
    /// Requests sent before this met a Service that was still being set up.
    counted_from: Duration,
}

/// The requests of one load.
pub struct Traffic(pub Vec<Exchange>);

impl RealLab {
    /// Starts load on the app's [`crate::http_service`], and returns once every replica is answering.
    #[track_caller]
    pub fn load(&self, app: &str) -> Load<'_> {
        let service = self.get(Kind::Service, app);
        let address = service["spec"]["clusterIP"].as_str().and_then(|ip| ip.parse().ok()).expect("a cluster IP");
        let client = self.site.on_client(&Job::Load(SocketAddr::new(address, SERVICE_PORT))).start();
        let mut load = Load { lab: self, app: app.to_owned(), client, counted_from: Duration::ZERO };
        load.counted_from = load.await_steady();
        load
    }
}

impl Load<'_> {
    /// Waits until the workloads have recovered and the requests succeed, and stops.
    #[track_caller]
    pub fn finish(mut self) -> Traffic {
        self.lab.await_ready_pods();
        self.await_steady();
        self.client.signal(Signal::TERM);
        let output = self.client.exits(Exit::Done).stdout;
        Traffic(exchanges(output.lines()).filter(|exchange| exchange.at > self.counted_from).collect())
    }

    /// Waits for a run of new requests that all succeed and reach every pod. Returns when the last was sent.
    #[track_caller]
    fn await_steady(&self) -> Duration {
        let known = self.client.output().len();
        let pods = self.lab.pods_of(&self.app);
        let mut latest = Traffic(Vec::new());
        let steady = poll(PATIENCE, || {
            let output = self.client.output();
            latest = Traffic(exchanges(output[known..].lines().rev()).take(STEADY_REQUESTS).collect());
            let is_steady = latest.sent() == STEADY_REQUESTS
                && latest.failed() == 0
                && pods.iter().all(|pod| latest.pods().contains(pod.name()));
            latest.0.iter().map(|exchange| exchange.at).max().filter(|_| is_steady)
        });
        steady.unwrap_or_else(|| panic!("the traffic to {} never became steady: {latest}", self.app))
    }
}

/// A line at either end may be cut short.
fn exchanges<'a>(lines: impl Iterator<Item = &'a str>) -> impl Iterator<Item = Exchange> {
    lines.filter_map(|line| serde_json::from_str(line).ok())
}

impl Traffic {
    pub fn sent(&self) -> usize {
        self.0.len()
    }

    pub fn failed(&self) -> usize {
        self.failures().count()
    }

    pub fn failures(&self) -> impl Iterator<Item = &Exchange> {
        self.0.iter().filter(|exchange| exchange.answer.is_err())
    }

    /// The pods that answered.
    pub fn pods(&self) -> BTreeSet<&str> {
        self.0.iter().filter_map(|exchange| exchange.answer.as_deref().ok()).collect()
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of {} requests failed", self.failed(), self.sent())?;
        let mut times = BTreeMap::<_, Vec<_>>::new();
        for exchange in &self.0 {
            if let Err(failure) = exchange.answer {
                times.entry((failure, exchange.connection)).or_default().push(exchange.at);
            }
        }
        times.into_iter().try_for_each(|((failure, connection), mut times)| {
            times.sort();
            let (count, first, last) = (times.len(), times[0], times[times.len() - 1]);
            write!(formatter, "; {count} {failure:?} on {connection:?} connections from {first:.1?} to {last:.1?}")
        })
    }
}
