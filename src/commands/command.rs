//! Runs the user's command for one drained node.

use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures::StreamExt;
use tokio::io::AsyncRead;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::task::AbortOnDropHandle;

use crate::cli::Roll;
use crate::event::{Event, EventKind};
use crate::output::Ui;
use crate::snapshot::{EXTERNAL_IP, INTERNAL_IP, Node, Str};
use crate::text::span;
use tokio_util::sync::CancellationToken;

/// What ssh exits with when the host goes away under it.
const SSH_DISCONNECTED: i32 = 255;
const TIME_TO_STOP: Duration = Duration::from_secs(2);
/// Something that the command left running can hold its pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

pub async fn gate(words: &[String], node: &Node, _: &Ui, _: &CancellationToken) -> Result<(), Failure> {
    let output = async { spawn(words, node)?.wait_with_output().await };
    let status = output.await.map_err(|error| Failure(format!("could not start: {error}")))?.status;
    if status.success() { Ok(()) } else { Err(Failure(format!("failed with {status}"))) }
}

pub async fn run(roll: &Roll, node: &Node, ui: &Ui, cancel: &CancellationToken) -> Result<(), Failure> {
    let (name, words, failed) = (node.name(), &roll.command, Failure);
    let mut child = spawn(words, node).map_err(|error| failed(format!("could not start: {error}")))?;
    ui.event(&Event::on_node(EventKind::CommandStarted, name, "running the command"));
    let relays = [
        child.stdout.take().map(|pipe| relay(pipe, ui, name, true)),
        child.stderr.take().map(|pipe| relay(pipe, ui, name, false)),
    ];
    let limit = roll.command_timeout.unwrap_or(Duration::MAX);
    let waiting = async {
        tokio::select! {
            status = child.wait() => status.map_err(|error| failed(format!("was lost: {error}"))),
            () = sleep(limit) => Err(failed(format!("timed out after {}", span(limit)))),
        }
    };
    let status = cancel.run_until_cancelled(waiting).await.unwrap_or_else(|| Err(failed("was stopped".into())));
    if status.is_err() {
        stop(&mut child).await;
    }
    let _ = timeout(LAST_OUTPUT, futures::future::join_all(relays.into_iter().flatten())).await;
    let status: ExitStatus = status?;
    ui.event(&Event::on_node(EventKind::CommandEnded, name, format!("the command ended with {status}")));
    match status.success() || (roll.wait_for_reboot && status.code() == Some(SSH_DISCONNECTED)) {
        true => Ok(()),
        false => Err(failed(format!("failed with {status}"))),
    }
}

fn spawn(words: &[String], node: &Node) -> std::io::Result<Child> {
    let mut words = words.iter().map(|word| word.replace("{node}", node.name()));
    let address = node.addresses(INTERNAL_IP).chain(node.addresses(EXTERNAL_IP)).next();
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(&program);
    command.args(words).env("NODE_NAME", node.name()).env("NODE_IP", address.map_or("", Str::as_str));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // In a group of its own, whatever it has started can be stopped with it.
    #[cfg(unix)]
    command.process_group(0);
    command.spawn().map_err(|error| std::io::Error::new(error.kind(), format!("{program}: {error}")))
}

fn relay(pipe: impl AsyncRead + Send + Unpin + 'static, ui: &Ui, node: &Str, is_stdout: bool) -> AbortOnDropHandle<()> {
    let (ui, node) = (ui.clone(), node.clone());
    // A progress meter ends its lines with a carriage return alone.
    let mut lines = FramedRead::new(pipe, AnyDelimiterCodec::new(b"\r\n".to_vec(), Vec::new()));
    AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(Ok(line)) = lines.next().await {
            if !line.is_empty() {
                ui.command_output(&node, &String::from_utf8_lossy(&line), is_stdout).await;
            }
        }
    }))
}

async fn stop(child: &mut Child) {
    #[cfg(unix)]
    if let Some(group) = child.id().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)) {
        use rustix::process::{Signal, kill_process_group};
        let _ = kill_process_group(group, Signal::TERM);
        let _ = timeout(TIME_TO_STOP, child.wait()).await;
        let _ = kill_process_group(group, Signal::KILL);
    }
    let _ = timeout(TIME_TO_STOP, child.kill()).await;
}
