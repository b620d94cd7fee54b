//! The lab's code that runs in other processes: as a host's process 1, in a pod, or as a roll's command.

pub(super) mod client;
pub(super) mod init;
pub(super) mod runc;
mod seal;
pub(super) mod server;

use std::env;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Server, remote::NodeAction};

/// What the guest is to do. Its one argument is this, as JSON.
#[derive(Deserialize, Serialize)]
pub(super) enum Job {
    Init,
    /// Holds a pod's sandbox open.
    Pause,
    Serve(Server),
    Load(SocketAddr),
    /// Asks the lab to do something to the node that `NODE_NAME` names.
    Ask(PathBuf, NodeAction),
}

impl Job {
    pub(super) fn argument(&self) -> String {
        serde_json::to_string(self).expect("a job is plain data")
    }
}

#[doc(hidden)]
pub fn run_as_guest() -> Result<()> {
    let mut arguments = env::args();
    if arguments.next().is_some_and(|program| Path::new(&program).ends_with(runc::WRAPPER)) {
        return runc::run(&arguments.collect::<Vec<_>>());
    }
    match serde_json::from_str(&arguments.next().context("the guest takes a job")?)? {
        Job::Init => init::run(),
        Job::Pause => until_done(async |mut sigterm| sigterm.recv().await.context("await SIGTERM")),
        Job::Serve(server) => until_done(async |sigterm| server.run(sigterm).await),
        Job::Load(service) => until_done(async |sigterm| client::run(service, sigterm).await),
        Job::Ask(socket, action) => ask(&socket, action),
    }
}

/// Hands SIGTERM to the work, since a container's process 1 would otherwise ignore it.
fn until_done(work: impl AsyncFnOnce(Signal) -> Result<()>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { work(signal(SignalKind::terminate())?).await })
}

fn ask(socket: &Path, action: NodeAction) -> Result<()> {
    let node = env::var("NODE_NAME").context("NODE_NAME")?;
    let mut lab = UnixStream::connect(socket)?;
    writeln!(lab, "{}", serde_json::to_string(&(action, node))?)?;
    let complaint = io::read_to_string(lab)?;
    ensure!(complaint.is_empty(), "{complaint}");
    Ok(())
}
