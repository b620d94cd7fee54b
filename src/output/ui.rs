//! The one place that picks where and how things are shown. A closed pipe never stops a drain, so
//! only the failure to write the result is noticed.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use console::Term;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::live::Live;
use super::report::Report;
use super::{Account, Fleet, Layout, Verdict, audit, json, summary};
use crate::cli::{Format, Mode, Options};
use crate::event::{Event, EventKind, Status};
use crate::text::{printable, span};

const REDRAW: Duration = Duration::from_millis(200);
const REMINDER: Duration = Duration::from_secs(10);
const MOST_REMINDERS: usize = 20;

#[derive(Clone)]
pub struct Ui {
    format: Format,
    is_live: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    live: Option<Live>,
    /// With when it was taken, and when the last reminder was given.
    status: Option<(Status, Instant, Instant)>,
    fleet: Option<Fleet>,
}

#[derive(Serialize)]
struct TimedEvent<'a> {
    time: Timestamp,
    #[serde(flatten)]
    event: &'a Event,
}

impl Ui {
    pub fn start(format: Format) -> Self {
        let is_live = io::stderr().is_terminal() && !console::is_dumb();
        let ui = Self { format, is_live, state: Arc::default() };
        // Its own task, so that waits are still counted while the drain is stuck in a request.
        let ticking = ui.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(REDRAW).await;
                ticking.tick();
            }
        });
        ui
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Prints clear of the live display, and of any other print.
    fn suspended(&self, print: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        match &self.state().live {
            Some(live) => live.suspend(print),
            None => print(),
        }
    }

    fn write(&self, to_stdout: bool, text: &str) -> io::Result<()> {
        self.suspended(|| {
            if to_stdout {
                writeln!(io::stdout(), "{text}")
            } else {
                io::stderr().write_all(format!("{text}\n").as_bytes())
            }
        })
    }

    /// Shows a rendered block: on stdout where it is part of the result, and otherwise beside the prompts.
    pub fn show(&self, render: impl FnOnce(&Layout) -> String) {
        let to_stdout = self.format.is_for_people();
        let _ = self.write(to_stdout, &render(&self.layout(to_stdout)));
    }

    /// Shows a block that a question refers to, wherever stdout goes.
    pub fn show_before_asking(&self, render: impl Fn(&Layout) -> String) {
        self.show(&render);
        if self.format.is_for_people() && !io::stdout().is_terminal() {
            self.aside(render);
        }
    }

    pub fn aside(&self, render: impl FnOnce(&Layout) -> String) {
        let _ = self.write(false, &render(&self.layout(false)));
    }

    fn layout(&self, of_stdout: bool) -> Layout {
        Layout::of(&if of_stdout { Term::stdout() } else { Term::stderr() }, self.format == Format::Wide)
    }

    pub fn say(&self, text: &str) {
        self.aside(|layout| if self.is_live { layout.paragraph(text, "  ") } else { printable(text).into() });
    }

    pub fn event(&self, event: &Event) {
        if self.format == Format::Jsonl {
            let _ = self.suspended(|| json::print(&TimedEvent { time: Timestamp::now(), event }, false));
        }
        // The display already shows these.
        if !(self.is_live
            && matches!(event.kind, EventKind::Released | EventKind::Evicted | EventKind::Gone | EventKind::Waiting))
        {
            let subject = event.pod.as_ref().or(event.node.as_ref());
            self.say(&subject.map_or_else(|| event.message.clone(), |subject| format!("{subject}: {}", event.message)));
        }
    }

    pub fn command_output(&self, node: &str, line: &str, is_stdout: bool) {
        let _ = self.write(is_stdout && self.format.is_for_people(), &printable(&format!("[{node}] {line}")));
    }

    pub fn status(&self, status: Status) {
        let (mut state, now) = (self.state(), Instant::now());
        let reminded = state.status.take().map_or(now, |(.., reminded)| reminded);
        state.status = Some((status, now, reminded));
    }

    pub fn fleet(&self, fleet: Fleet) {
        self.event(&Event::notice(fleet.describe()));
        self.state().fleet = Some(fleet);
    }

    pub fn clear_status(&self) {
        let mut state = self.state();
        (state.status, state.live) = (None, None);
    }

    fn tick(&self) {
        let mut guard = self.state();
        let State { live, status: Some((status, taken, reminded)), fleet } = &mut *guard else { return };
        if self.is_live {
            live.get_or_insert_with(Live::new).draw(status, fleet.as_ref(), taken.elapsed());
        }
        if reminded.elapsed() < REMINDER {
            return;
        }
        *reminded = Instant::now();
        let reminders = status.waiting.iter().take(MOST_REMINDERS).map(|item| Event {
            kind: EventKind::Waiting,
            node: item.node.as_ref().map(ToString::to_string),
            pod: None,
            message: format!("waiting {}: {}", span(item.for_how_long + taken.elapsed()), item.describe()),
        });
        let rest = status.waiting.len().saturating_sub(MOST_REMINDERS);
        let rest =
            (rest > 0).then(|| Event { kind: EventKind::Waiting, ..Event::notice(format!("waiting for {rest} more")) });
        let reminders: Vec<_> = reminders.chain(rest).collect();
        drop(guard);
        reminders.iter().for_each(|event| self.event(event));
    }

    /// Prints the result. The error is the failure to.
    pub fn finish(&self, account: &Account, options: &Options, verdict: Verdict) -> io::Result<()> {
        self.clear_status();
        if !matches!(verdict, Verdict::Ready | Verdict::Done) && !self.format.is_for_people() {
            self.say(&summary::headline(account, options, verdict));
            for (command, effect) in &account.next {
                self.aside(|layout| layout.pasteable("  ", Some(command), effect));
            }
        }
        let report = || Report::new(account, verdict);
        let written = match self.format {
            Format::Json | Format::Jsonl => self.suspended(|| json::print(&report(), self.format == Format::Json)),
            Format::Yaml => {
                let yaml = serde_yaml::to_string(&report()).map_err(io::Error::other)?;
                self.write(true, &yaml.lines().map(printable).join("\n"))
            }
            Format::Table | Format::Wide => {
                let to_stdout = verdict != Verdict::Error;
                let layout = self.layout(to_stdout);
                let is_audit = options.mode == Mode::Audit && matches!(verdict, Verdict::Ready | Verdict::Blocked);
                let audit = if is_audit { audit::render(&layout, account) + "\n" } else { String::new() };
                self.write(to_stdout, &(audit + &summary::render(&layout, account, options, verdict)))
            }
        };
        written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
    }
}
