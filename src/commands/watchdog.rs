//! What can end a wait early: a signal, the deadline, or a stall.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Stop;
use crate::output::{self, Verdict};
use crate::text::span;

/// With the report, this stays within the 5 s that cleaning up may take.
const CLEANUP: Duration = Duration::from_millis(4500);
/// How long a second signal waits for a reader of our output.
const LAST_WORDS: Duration = Duration::from_millis(250);

pub struct Watchdog {
    interrupt: CancellationToken,
    timeout: Option<Duration>,
    stall_timeout: Option<Duration>,
    times: Mutex<Times>,
}

struct Times {
    started: Instant,
    progressed: Instant,
    cleanup_ends: Option<Instant>,
}

impl Times {
    fn start() -> Mutex<Self> {
        Mutex::new(Self { started: Instant::now(), progressed: Instant::now(), cleanup_ends: None })
    }
}

impl Watchdog {
    pub fn start(timeout: Option<Duration>, stall_timeout: Option<Duration>) -> io::Result<Self> {
        let (interrupt, mut signals) = (CancellationToken::new(), Signals::listen()?);
        let token = interrupt.clone();
        tokio::spawn(async move {
            signals.next().await;
            token.cancel();
            signals.next().await;
            output::flush(LAST_WORDS);
            std::process::exit(Verdict::Interrupted.exit_status().into());
        });
        Ok(Self { interrupt, timeout, stall_timeout, times: Times::start() })
    }

    fn times(&self) -> MutexGuard<'_, Times> {
        self.times.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the deadline again, as after a question.
    pub fn restart(&self) {
        self.count_from(Instant::now());
        self.progress(Duration::ZERO);
    }

    /// The deadline only ever moves later.
    pub fn count_from(&self, started: Instant) {
        let mut times = self.times();
        times.started = times.started.max(started);
    }

    /// Deadlines of its own, for one of several waits that run side by side. No signal ends it, but `interrupt` does.
    pub fn apart(&self, interrupt: CancellationToken) -> Self {
        Self { interrupt, times: Times::start(), ..*self }
    }

    pub fn progress(&self, ago: Duration) {
        let mut times = self.times();
        times.progressed = Instant::now().checked_sub(ago).unwrap_or(times.started).max(times.progressed);
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_cancelled()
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
        self.outlast(|times| times.started + timeout).await;
        format!("--timeout ran out after {}", span(timeout))
    }

    async fn stall(&self) -> String {
        let Some(limit) = self.stall_timeout else { return std::future::pending().await };
        self.outlast(|times| times.progressed + limit).await;
        format!("no progress for {} (--stall-timeout)", span(limit))
    }

    /// Sleeps until a time that may move on meanwhile.
    async fn outlast(&self, end: impl Fn(&Times) -> Instant) {
        let end = || end(&self.times());
        while Instant::now() < end() {
            sleep_until(end()).await;
        }
    }

    pub fn end_cleanup_by(&self, end: Instant) {
        self.times().cleanup_ends = Some(end.min(Instant::now() + CLEANUP));
    }

    /// A new allowance, after a wait that was no cleaning up.
    pub fn renew_cleanup(&self) {
        self.times().cleanup_ends = None;
    }

    /// All cleaning up shares one allowance. `None` if that ran out first.
    pub async fn clean_up<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let ends = *self.times().cleanup_ends.get_or_insert_with(|| Instant::now() + CLEANUP);
        timeout_at(ends, work).await.ok()
    }
}

#[cfg(unix)]
struct Signals(Vec<tokio::signal::unix::Signal>);

#[cfg(unix)]
impl Signals {
    fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()]
            .into_iter()
            .chain((!ignores_hangups()).then(SignalKind::hangup));
        Ok(Self(kinds.map(signal).collect::<io::Result<_>>()?))
    }

    async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

/// As under `nohup`. Only `sigaction` tells, which is unsafe; but a child inherits the setting and can try it out.
#[cfg(unix)]
fn ignores_hangups() -> bool {
    let probe = std::process::Command::new("/bin/sh").args(["-c", "kill -HUP $$"]).output();
    probe.is_ok_and(|output| output.status.success())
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
