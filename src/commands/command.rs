//! Runs the user's command, or the gate, for one node.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use tokio::io::AsyncRead;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::sync::CancellationToken;

use crate::cli::Roll;
use crate::event::{Event, EventKind};
use crate::output::Ui;
use crate::snapshot::{EXTERNAL_IP, INTERNAL_IP, Node, Str};
use crate::supervisor::{self, Supervised};
use crate::text::span;

const NODE_PLACEHOLDER: &str = "{node}";
/// What ssh exits with when the host goes away under it.
const SSH_DISCONNECTED: i32 = 255;
/// Something that the command left running can hold its pipes open for ever, and our reader can pause.
const LAST_OUTPUT: Duration = Duration::from_millis(500);
const LONGEST_LINE: usize = 16 * 1024;

/// Reads after "the command for NODE".
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("could not start: {0}")]
    CannotStart(String),
    #[error("failed with {0}")]
    Exited(ExitStatus),
    #[error("timed out after {}", span(*.0))]
    TimedOut(Duration),
    #[error("was stopped")]
    Stopped,
    #[error("was lost: {0}")]
    Lost(String),
}

impl Failure {
    /// Only here: a failure is also stored on the cluster, and even a command's first word can hold a secret.
    fn name_program(&self, words: &[String], node: &Node, ui: &Ui) {
        if let (Self::CannotStart(cause), Some(program)) = (self, words.first()) {
            ui.event(&Event::on_node(EventKind::Notice, node.name(), format!("cannot run {program:?}: {cause}")));
        }
    }
}

impl From<supervisor::Error> for Failure {
    fn from(error: supervisor::Error) -> Self {
        match error {
            supervisor::Error::CannotStart(cause) => Self::CannotStart(cause),
            supervisor::Error::Lost(cause) => Self::Lost(cause),
        }
    }
}

/// So that no node is drained for a command that cannot start.
pub fn check_programs(roll: &Roll) -> anyhow::Result<()> {
    let programs = [Some(&roll.command), roll.gate.as_ref()].into_iter().flatten().filter_map(|words| words.first());
    for program in programs.filter(|program| !program.contains(NODE_PLACEHOLDER)) {
        anyhow::ensure!(which::which(program).is_ok(), "cannot run {program:?}: there is no such executable file");
    }
    Ok(())
}

/// The command is stopped by the token, and also where this future is dropped or the process ends.
pub async fn run(roll: &Roll, node: &Node, ui: &Ui, stop: &CancellationToken) -> Result<(), Failure> {
    ui.event(&Event::on_node(EventKind::CommandStarted, node.name(), "running the command"));
    let status = execute(&roll.command, node, ui, true, roll.command_timeout, stop).await;
    let status = status.inspect_err(|failure| failure.name_program(&roll.command, node, ui))?;
    ui.event(&Event::on_node(EventKind::CommandEnded, node.name(), format!("the command ended with {status}")));
    let has_rebooted = roll.wait_for_reboot && status.code() == Some(SSH_DISCONNECTED);
    if status.success() || has_rebooted { Ok(()) } else { Err(Failure::Exited(status)) }
}

/// One try of the gate. Its output is no part of the result, so it all goes to stderr.
pub async fn gate(words: &[String], node: &Node, ui: &Ui, stop: &CancellationToken) -> Result<(), Failure> {
    let status = execute(words, node, ui, false, None, stop)
        .await
        .inspect_err(|failure| failure.name_program(words, node, ui))?;
    if status.success() { Ok(()) } else { Err(Failure::Exited(status)) }
}

async fn execute(
    words: &[String],
    node: &Node,
    ui: &Ui,
    keeps_stdout: bool,
    limit: Option<Duration>,
    stop: &CancellationToken,
) -> Result<ExitStatus, Failure> {
    if stop.is_cancelled() {
        return Err(Failure::Stopped);
    }
    let name = node.name();
    let words: Vec<_> = words.iter().map(|word| word.replace(NODE_PLACEHOLDER, name)).collect();
    let address = node.addresses(INTERNAL_IP).chain(node.addresses(EXTERNAL_IP)).next().map_or("", Str::as_str);
    let mut program = Supervised::start(&words, &[("NODE_NAME", name), ("NODE_IP", address)])?;
    let (stdout, stderr) = program.take_output();
    let relays =
        [stdout.map(|pipe| relay(pipe, ui, name, keeps_stdout)), stderr.map(|pipe| relay(pipe, ui, name, false))];
    let limit = limit.unwrap_or(Duration::MAX);
    let status = tokio::select! {
        biased;
        status = program.wait() => status.map_err(Failure::from),
        () = stop.cancelled() => Err(Failure::Stopped),
        () = sleep(limit) => Err(Failure::TimedOut(limit)),
    };
    if status.is_err() {
        program.stop().await;
    }
    let _ = timeout(LAST_OUTPUT, join_all(relays.into_iter().flatten())).await;
    status
}

/// While our reader lags, the pipe fills and the command waits.
fn relay(pipe: impl AsyncRead + Send + Unpin + 'static, ui: &Ui, node: &Str, is_stdout: bool) -> JoinHandle<()> {
    let (ui, node, mut lines) = (ui.clone(), node.clone(), FramedRead::new(pipe, Lines));
    tokio::spawn(async move {
        while let Some(Ok(line)) = lines.next().await {
            if !line.is_empty() {
                ui.command_output(&node, &line, is_stdout).await;
            }
        }
    })
}

/// Splits where tokio's own codecs would drop a long line or hold all of it.
struct Lines;

impl Decoder for Lines {
    type Item = String;
    type Error = io::Error;

    fn decode(&mut self, bytes: &mut BytesMut) -> io::Result<Option<String>> {
        let is_char_start = |&at: &usize| bytes[at] & 0b1100_0000 != 0b1000_0000;
        // A progress meter ends its lines with a carriage return alone.
        let (end, next) = match memchr::memchr2(b'\n', b'\r', &bytes[..bytes.len().min(LONGEST_LINE + 1)]) {
            Some(end) => (end, end + 1),
            None if bytes.len() <= LONGEST_LINE => return Ok(None),
            None => {
                let end = (LONGEST_LINE - 3..=LONGEST_LINE).rfind(is_char_start).unwrap_or(LONGEST_LINE);
                (end, end)
            }
        };
        Ok(Some(String::from_utf8_lossy(&bytes.split_to(next)[..end]).into_owned()))
    }

    fn decode_eof(&mut self, bytes: &mut BytesMut) -> io::Result<Option<String>> {
        let line = self.decode(bytes)?;
        Ok(line.or_else(|| (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes.split()).into_owned())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn lines(output: &str) -> Vec<String> {
        FramedRead::new(output.as_bytes(), Lines).map(Result::unwrap).collect().await
    }

    #[tokio::test]
    async fn a_line_ends_at_either_character_or_with_the_output() {
        assert_eq!(lines("a\n10%\r20%\rlast").await, ["a", "10%", "20%", "last"]);
    }

    #[tokio::test]
    async fn an_endless_line_comes_in_pieces_with_no_character_cut() {
        let output = "a€".repeat(LONGEST_LINE) + &"€".repeat(LONGEST_LINE);
        let pieces = lines(&output).await;
        assert!(pieces.iter().all(|piece| piece.len() <= LONGEST_LINE));
        assert_eq!(pieces.concat(), output);
    }
}
