//! Runs a program so that it has no terminal and cannot outlive us.
//!
//! On Unix a copy of this executable stands in between. It starts a session, runs the program in it, and reports
//! the ending over a socket. The kernel closes our end of that socket however we die, and the copy then stops
//! its whole process group.

use std::io;
use std::process::{ExitStatus, Stdio};

use tokio::process::{Child, ChildStderr, ChildStdout, Command};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not start: {0}")]
    CannotStart(String),
    #[error("was lost: {0}")]
    Lost(String),
}

/// A running program. Dropping this stops it.
pub struct Supervised {
    child: Child,
    #[cfg(unix)]
    lifeline: tokio::net::UnixStream,
}

impl Supervised {
    pub fn take_output(&mut self) -> (Option<ChildStdout>, Option<ChildStderr>) {
        (self.child.stdout.take(), self.child.stderr.take())
    }
}

fn spawn(command: &mut Command, environment: &[(&str, &str)]) -> io::Result<Child> {
    command.envs(environment.iter().copied()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

#[cfg(unix)]
pub use unix::serve_if_asked;

#[cfg(unix)]
mod unix {
    use std::ffi::OsString;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::process::ExitStatusExt;
    use std::path::PathBuf;
    use std::time::Duration;

    use rustix::process::{Pid, Signal, kill_current_process_group, kill_process_group, setsid};
    use serde::{Deserialize, Serialize};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::UnixStream;
    use tokio::signal::unix::{SignalKind, signal};
    use tokio::time::timeout;

    use super::*;

    /// The first argument of the copy.
    const FLAG: &str = "--supervise-command";
    const TIME_TO_STOP: Duration = Duration::from_secs(2);

    #[derive(Serialize, Deserialize)]
    enum Ending {
        WaitStatus(i32),
        CannotStart(String),
    }

    impl Supervised {
        pub fn start(words: &[String], environment: &[(&str, &str)]) -> Result<Self, Error> {
            let start = || {
                let (lifeline, far_end) = UnixStream::pair()?;
                let far_end = OwnedFd::from(far_end.into_std()?);
                let child = spawn(Command::new(own_executable()?).arg(FLAG).args(words).stdin(far_end), environment)?;
                io::Result::Ok(Self { child, lifeline })
            };
            start().map_err(|error| Error::CannotStart(error.to_string()))
        }

        pub async fn wait(&mut self) -> Result<ExitStatus, Error> {
            let mut report = Vec::new();
            let _ = self.lifeline.read_to_end(&mut report).await;
            let ending = serde_json::from_slice(&report);
            if ending.is_err() {
                self.kill_group();
            }
            let own = self.child.wait().await.map_err(|error| Error::Lost(error.to_string()))?;
            match ending {
                Ok(Ending::WaitStatus(raw)) => Ok(ExitStatus::from_raw(raw)),
                Ok(Ending::CannotStart(cause)) => Err(Error::CannotStart(cause)),
                Err(_) => Err(Error::Lost(format!("the process that watched over it ended with {own}"))),
            }
        }

        /// SIGTERM, and SIGKILL for whatever is left of its process group soon after.
        pub async fn stop(mut self) {
            let _ = self.lifeline.shutdown().await;
            if timeout(TIME_TO_STOP + Duration::from_secs(1), self.child.wait()).await.is_err() {
                self.kill_group();
            }
        }

        /// Only until the copy has been reaped is its ID sure to name that group.
        fn kill_group(&self) {
            if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
                let _ = kill_process_group(group, Signal::KILL);
            }
        }
    }

    /// Linux can still run it after an upgrade has replaced the file.
    fn own_executable() -> io::Result<PathBuf> {
        let link = PathBuf::from("/proc/self/exe");
        std::env::current_exe().map(|path| if path.exists() || !link.exists() { path } else { link })
    }

    /// Does not return where this process is such a copy.
    pub async fn serve_if_asked() {
        let words: Vec<_> = std::env::args_os().skip(1).collect();
        if let [flag, program, arguments @ ..] = &words[..]
            && flag == FLAG
        {
            std::process::exit(serve(program, arguments).await.is_err().into());
        }
    }

    async fn serve(program: &OsString, arguments: &[OsString]) -> io::Result<()> {
        let lifeline = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        // This fails on anything but a socket, and so for whoever types the flag.
        lifeline.local_addr()?;
        let mut lifeline = UnixStream::from_std(lifeline)?;
        setsid()?;
        // A signal to the group is meant for the program, and we must be there to see it through.
        let _caught =
            [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
        let ending = match Command::new(program).args(arguments).stdin(Stdio::null()).spawn() {
            Err(error) => Ending::CannotStart(error.to_string()),
            Ok(mut child) => tokio::select! {
                status = child.wait() => Ending::WaitStatus(status?.into_raw()),
                _ = lifeline.read_u8() => {
                    let _ = kill_current_process_group(Signal::TERM);
                    let _ = timeout(TIME_TO_STOP, child.wait()).await;
                    return Ok(kill_current_process_group(Signal::KILL)?);
                }
            },
        };
        lifeline.write_all(&serde_json::to_vec(&ending)?).await
    }
}

#[cfg(windows)]
pub async fn serve_if_asked() {}

/// Here the program is our own child, so it does outlive a run that is killed.
#[cfg(windows)]
impl Supervised {
    pub fn start(words: &[String], environment: &[(&str, &str)]) -> Result<Self, Error> {
        /// Without a console it gets no Ctrl-C, and cannot prompt.
        const DETACHED_PROCESS: u32 = 0x8;
        let (program, arguments) = words.split_first().ok_or_else(|| Error::CannotStart("it is empty".into()))?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).creation_flags(DETACHED_PROCESS).kill_on_drop(true);
        let child = spawn(&mut command, environment).map_err(|error| Error::CannotStart(error.to_string()))?;
        Ok(Self { child })
    }

    pub async fn wait(&mut self) -> Result<ExitStatus, Error> {
        self.child.wait().await.map_err(|error| Error::Lost(error.to_string()))
    }

    pub async fn stop(mut self) {
        let _ = self.child.kill().await;
    }
}
