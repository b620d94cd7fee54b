//! What can end a wait early: a signal, the deadline, or a stall.

use std::cell::Cell;
use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{INTERRUPTED, Stop};
use crate::text::span;

/// With the report, this stays within the 5 s that cleaning up may take.
const CLEANUP: Duration = Duration::from_millis(4500);

#[derive(Clone)]
pub struct Watchdog {
    interrupt: CancellationToken,
    timeout: Option<Duration>,
    stall_timeout: Option<Duration>,
    started: Cell<Instant>,
    progressed: Cell<Instant>,
    cleanup_ends: Cell<Option<Instant>>,
}

impl Watchdog {
    pub fn start(timeout: Option<Duration>, stall_timeout: Option<Duration>) -> io::Result<Self> {
        let (interrupt, mut signals) = (CancellationToken::new(), Signals::listen()?);
        let token = interrupt.clone();
        tokio::spawn(async move {
            signals.next().await;
            token.cancel();
            signals.next().await;
            std::process::exit(INTERRUPTED.into());
        });
        let now = Cell::new(Instant::now());
        Ok(Self {
            interrupt,
            timeout,
            stall_timeout,
            started: now.clone(),
            progressed: now,
            cleanup_ends: Cell::new(None),
        })
    }

    /// Starts the deadline again, as for the next node.
    pub fn restart(&self) {
        self.started.set(Instant::now());
        self.progress(Duration::ZERO);
    }

    /// A deadline of its own, for one of several waits that run side by side.
    pub fn restarted(&self) -> Self {
        let copy = self.clone();
        copy.restart();
        copy
    }

    pub fn progress(&self, ago: Duration) {
        self.progressed.set(Instant::now().checked_sub(ago).unwrap_or(self.started.get()).max(self.progressed.get()));
    }

    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T, Stop>>) -> Result<T, Stop> {
        tokio::select! {
            biased;
            () = self.interrupt.cancelled() => Err(Stop::Interrupted),
            result = work => result,
        }
    }

    /// For work that changes nothing, where running out of time is an error like any other.
    pub async fn while_reading<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> Result<T, Stop> {
        let late = async { anyhow::anyhow!("{} while reading the cluster", self.deadline().await) };
        self.unless_interrupted(async {
            tokio::select! {
                result = work => Ok(result?),
                error = late => Err(error.into()),
            }
        })
        .await
    }

    pub async fn guard<T>(&self, work: impl Future<Output = Result<T, Stop>>) -> Result<T, Stop> {
        self.unless_interrupted(async {
            tokio::select! {
                biased;
                problem = self.deadline() => Err(Stop::Incomplete(problem)),
                result = work => result,
                problem = self.stall() => Err(Stop::Incomplete(problem)),
            }
        })
        .await
    }

    async fn deadline(&self) -> String {
        let Some(timeout) = self.timeout else { return std::future::pending().await };
        sleep_until(self.started.get() + timeout).await;
        format!("--timeout ran out after {}", span(timeout))
    }

    async fn stall(&self) -> String {
        let Some(limit) = self.stall_timeout else { return std::future::pending().await };
        while self.progressed.get().elapsed() < limit {
            sleep_until(self.progressed.get() + limit).await;
        }
        format!("no progress for {} (--stall-timeout)", span(limit))
    }

    /// All cleaning up shares one allowance. `None` if that ran out first.
    pub async fn clean_up<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let ends = self.cleanup_ends.get().unwrap_or_else(|| Instant::now() + CLEANUP);
        self.cleanup_ends.set(Some(ends));
        timeout_at(ends, work).await.ok()
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?]))
    }

    async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlClose);

#[cfg(windows)]
impl Signals {
    fn listen() -> io::Result<Self> {
        Ok(Self(tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?))
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
