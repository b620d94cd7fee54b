//! Runs the plugin, or any other program, as a user would.

mod invocation;
mod outcome;
mod plugin;
mod report;

use std::io::{Read, Seek, Write};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pty_process::Size;
use pty_process::blocking::Pty;
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};

use crate::janitor::ProcessGroup;
use crate::wait::{PATIENCE, lock, poll};
pub use invocation::Invocation;
pub use outcome::{Exit, Outcome};
pub(crate) use plugin::build_guest;
pub use plugin::{Profile, build_plugin, cargo, plugin, workspace};
pub use report::{Action, Finding, NodeReport, PodReport, Report, Severity, Verdict};

/// A running program. Dropping it kills the program.
pub struct Run {
    child: Child,
    started: Instant,
    stdout: Capture,
    stderr: Capture,
    terminal: Option<Arc<Pty>>,
    /// A program on a terminal has none: it is hung up on instead.
    group: Option<ProcessGroup>,
    /// How much of the screen earlier prompts have used.
    answered: usize,
}

impl Run {
    fn without_terminal(invocation: &Invocation) -> Result<Self> {
        let mut input = tempfile::tempfile()?;
        input.write_all(&invocation.input)?;
        input.rewind()?;
        let group = ProcessGroup::new()?;
        let started = Instant::now();
        let mut child = group.spawn(invocation.command().stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let (mut stdout, mut stderr) = child.stdout.take().zip(child.stderr.take()).context("no pipes")?;
        Ok(Self {
            child,
            started,
            stdout: Capture::of(move |buffer| stdout.read(buffer)),
            stderr: Capture::of(move |buffer| stderr.read(buffer)),
            terminal: None,
            group: Some(group),
            answered: 0,
        })
    }

    fn on_terminal(invocation: &Invocation, columns: u16) -> Result<Self> {
        let (terminal, device) = pty_process::blocking::open()?;
        terminal.resize(Size::new(50, columns))?;
        let child = pty_process::blocking::Command::new(&invocation.program)
            .args(&invocation.arguments)
            .env_clear()
            .env("TERM", "xterm")
            .envs(&invocation.environment)
            .current_dir(&invocation.home)
            .spawn(device)?;
        let terminal = Arc::new(terminal);
        let screen = Arc::clone(&terminal);
        Ok(Self {
            child,
            started: Instant::now(),
            stdout: Capture::of(move |buffer| (&*screen).read(buffer)),
            stderr: Capture::default(),
            terminal: Some(terminal),
            group: None,
            answered: 0,
        })
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("signal a program");
    }

    /// Everything that it has printed so far.
    pub fn output(&self) -> String {
        self.stdout.text() + &self.stderr.text()
    }

    /// Waits until it has printed the text.
    #[track_caller]
    pub fn await_output(&mut self, text: &str) -> &mut Self {
        self.await_that(&format!("it says {text:?}"), |run| run.output()[run.answered..].contains(text))
    }

    /// Waits for a condition, and fails at once if the program ends without it.
    #[track_caller]
    pub fn await_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) -> &mut Self {
        self.await_that(what, |_| condition())
    }

    #[track_caller]
    fn await_that(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) -> &mut Self {
        let held = poll(PATIENCE, || {
            let has_ended = !self.is_running() && self.stdout.is_closed() && self.stderr.is_closed();
            let holds = condition(self);
            (holds || has_ended).then_some(holds)
        });
        assert!(held == Some(true), "waited in vain until {what}:\n{}", self.output());
        self
    }

    /// Waits for a prompt, then types the keys and Enter.
    #[track_caller]
    pub fn answer(&mut self, prompt: &str, keys: &str) -> &mut Self {
        self.await_output(prompt).press(&format!("{keys}\r"))
    }

    /// Types the keys, once the program is reading them.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        let terminal = self.terminal.as_ref().expect("a run on a terminal");
        // A prompt that reads key by key may discard what was typed before it was ready. One that
        // reads lines never leaves canonical mode, and loses nothing.
        let is_raw = || tcgetattr(&**terminal).is_ok_and(|modes| !modes.local_modes.contains(LocalModes::ICANON));
        poll(Duration::from_millis(300), || is_raw().then_some(()));
        self.answered = self.output().len();
        (&**terminal).write_all(keys.as_bytes()).expect("type on the terminal");
        self
    }

    /// Waits for its end, and kills it if that takes longer than the limit.
    pub fn finish_within(&mut self, limit: Duration) -> Outcome {
        let deadline = Instant::now() + limit;
        while self.is_running() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
        }
        let elapsed = self.started.elapsed();
        let _ = self.child.kill();
        let status = self.child.wait().expect("wait for a program");
        // Its children may still hold the pipes.
        self.group = None;
        poll(Duration::from_secs(5), || (self.stdout.is_closed() && self.stderr.is_closed()).then_some(()));
        Outcome { status, stdout: self.stdout.text(), stderr: self.stderr.text(), elapsed }
    }

    pub fn kill(&mut self) -> Outcome {
        self.finish_within(Duration::ZERO)
    }

    /// Waits for its end, and asserts how it exits.
    #[track_caller]
    pub fn exits(&mut self, exit: Exit) -> Outcome {
        let outcome = self.finish_within(PATIENCE);
        assert!(outcome.is(exit), "expected {exit:?}, got {outcome}");
        outcome
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A stream that a thread reads to its end.
#[derive(Default)]
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    fn of(mut read: impl FnMut(&mut [u8]) -> std::io::Result<usize> + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 16 * 1024];
            while let Ok(count @ 1..) = read(&mut buffer) {
                lock(&sink).extend(&buffer[..count]);
            }
        });
        Self { bytes, reader: Some(reader) }
    }

    fn is_closed(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&lock(&self.bytes)).into_owned()
    }
}
