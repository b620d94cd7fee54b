//! Lets a roll's command act on a node, as it would through ssh.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::{JoinSet, block_in_place};

use super::RealLab;
use super::guest::Job;
use super::site::Site;
use crate::wait::{RUNTIME, Task};

const SOCKET: &str = "remote.sock";
/// Far less than the control plane takes to notice, so the node looks Ready throughout.
const DOWNTIME: Duration = Duration::from_secs(2);

/// What a roll's command does to its node.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub enum NodeAction {
    /// The command returns once the node is off, and the node boots a little later.
    Reboot,
    KillRuntime,
}

impl RealLab {
    /// A command line for a roll, quoted for [`crate::Invocation::args`]. It acts on `NODE_NAME`.
    pub fn command(&self, action: NodeAction) -> String {
        let job = Job::Ask(self.site.file(SOCKET), action).argument();
        shlex::try_join([&*self.site.file("guest").to_string_lossy(), &job]).expect("no NUL in a path")
    }
}

pub(super) fn take_requests(site: &Arc<Site>) -> Result<Task> {
    let weak = Arc::downgrade(site);
    listen(&site.file(SOCKET), move |command| serve(Weak::clone(&weak), command))
}

async fn serve(site: Weak<Site>, mut command: UnixStream) -> Result<()> {
    let line = BufReader::new(&mut command).lines().next_line().await?.context("no request")?;
    let (action, node): (NodeAction, String) = serde_json::from_str(&line)?;
    let act = |step: fn(&Site, &str) -> Result<()>| {
        block_in_place(|| step(&*site.upgrade().context("the lab has ended")?, &node))
    };
    let outcome = act(match action {
        NodeAction::Reboot => Site::power_off,
        NodeAction::KillRuntime => Site::kill_runtime,
    });
    if let Err(error) = outcome {
        return Ok(command.write_all(format!("{error:#}").as_bytes()).await?);
    }
    drop(command);
    if action == NodeAction::Reboot {
        tokio::time::sleep(DOWNTIME).await;
        act(Site::boot).inspect_err(|error| eprintln!("{node} did not boot: {error:#}"))?;
    }
    Ok(())
}

/// Serves a Unix socket until the task is dropped.
pub(super) fn listen<Serving>(path: &Path, serve: impl Fn(UnixStream) -> Serving + Send + 'static) -> Result<Task>
where
    Serving: Future<Output = Result<()>> + Send + 'static,
{
    let _runtime = RUNTIME.enter();
    let listener = UnixListener::bind(path).with_context(|| format!("listen on {}", path.display()))?;
    Ok(Task::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            connections.spawn(serve(stream));
        }
    }))
}
