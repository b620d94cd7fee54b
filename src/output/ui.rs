//! The one place that picks where and how things are shown. Neither a closed pipe nor a slow reader stops a drain,
//! so only the failure to write the result is noticed.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use console::Term;
use jiff::Timestamp;
use serde::Serialize;

use super::live::{self, RollProgress};
use super::report::Report;
use super::streams::Stream;
use super::{Account, Fleet, Layout, Verdict, audit, json, markdown, status, summary, yaml};
use crate::cli::{Format, Mode, Options};
use crate::event::{Event, EventKind, Status};
use crate::text::{count, printable, span};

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
    /// With when it was taken, and when the last reminder was given.
    status: Option<(Status, Instant, Instant)>,
    roll: Option<RollProgress>,
    displayed: String,
    /// For each stream, the lines of progress that its reader was too far behind for.
    dropped: [usize; 2],
}

#[derive(Serialize)]
struct TimedEvent<'a> {
    time: Timestamp,
    #[serde(flatten)]
    event: &'a Event,
}

impl Ui {
    pub fn start(format: Format) -> Self {
        // On Windows, this asks the console to obey escape sequences.
        let obeys_escapes = !cfg!(windows) || Term::stderr().features().colors_supported();
        let is_live = io::stderr().is_terminal() && !console::is_dumb() && obeys_escapes;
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

    /// Where text for people goes: it is the result, or else it stays clear of it.
    fn stream_for_people(&self) -> Stream {
        if self.format.is_for_people() { Stream::Out } else { Stream::Err }
    }

    fn layout(&self, stream: Stream) -> Layout {
        Layout::of(&if stream == Stream::Out { Term::stdout() } else { Term::stderr() }, self.format == Format::Wide)
    }

    /// Shows a rendered block: on stdout where it is part of the result, and otherwise beside the prompts.
    pub fn show(&self, render: impl FnOnce(&Layout) -> String) {
        let stream = self.stream_for_people();
        stream.line(render(&self.layout(stream)));
    }

    /// Shows a block that a question refers to, wherever stdout goes.
    pub fn show_before_asking(&self, render: impl Fn(&Layout) -> String) {
        self.show(&render);
        if self.format.is_for_people() && !io::stdout().is_terminal() {
            self.aside(render);
        }
    }

    pub fn aside(&self, render: impl FnOnce(&Layout) -> String) {
        Stream::Err.line(render(&self.layout(Stream::Err)));
    }

    pub fn say(&self, text: &str) {
        self.progress(Stream::Err, self.plain(text));
    }

    fn plain(&self, text: &str) -> String {
        if self.is_live { self.layout(Stream::Err).paragraph(text, "  ") } else { printable(text).into() }
    }

    /// A run can print any amount of this, so it gives way to a reader that has fallen far behind.
    fn progress(&self, stream: Stream, line: String) {
        if stream.writer().is_full() {
            self.state().dropped[stream as usize] += 1;
        } else {
            self.own_up_to_dropped(stream);
            stream.line(line);
        }
    }

    fn own_up_to_dropped(&self, stream: Stream) {
        let dropped = std::mem::take(&mut self.state().dropped[stream as usize]);
        if dropped > 0 {
            let event = Event::notice(format!("{} dropped, as nothing was reading", count(dropped, "line")));
            stream.line(self.event_line(stream, &event));
        }
    }

    /// The only progress on stdout is that of `jsonl`.
    fn event_line(&self, stream: Stream, event: &Event) -> String {
        let time = Timestamp::now();
        if stream == Stream::Out {
            return json::line(&TimedEvent { time, event });
        }
        let subject = event.pod.as_ref().or(event.node.as_ref()).map(|subject| format!("{subject}: "));
        let time = if self.is_live { String::new() } else { time.strftime("%H:%M:%SZ ").to_string() };
        self.plain(&format!("{time}{}{}", subject.unwrap_or_default(), event.message))
    }

    pub fn event(&self, event: &Event) {
        use EventKind::*;
        if let (Some(roll), Some(node), None) = (&mut self.state().roll, &event.node, &event.pod)
            && event.kind != Waiting
        {
            roll.note(node, &event.message);
        }
        self.announce(event, matches!(event.kind, Released | LeftServices | Evicted | Gone | Waiting));
    }

    fn announce(&self, event: &Event, is_on_the_display: bool) {
        if self.format == Format::Jsonl {
            self.progress(Stream::Out, self.event_line(Stream::Out, event));
        }
        if !(self.is_live && is_on_the_display) {
            self.progress(Stream::Err, self.event_line(Stream::Err, event));
        }
    }

    /// Waits while the reader lags, so that the command waits too and none of its output is lost.
    pub async fn command_output(&self, node: &str, line: &str, is_stdout: bool) {
        let stream = if is_stdout { self.stream_for_people() } else { Stream::Err };
        stream.writer().ready().await;
        stream.line(printable(&format!("[{node}] {line}")).into());
    }

    pub fn status(&self, status: Status) {
        let (mut state, now) = (self.state(), Instant::now());
        let reminded = state.status.take().map_or(now, |(.., reminded)| reminded);
        state.status = Some((status, now, reminded));
    }

    pub fn fleet(&self, fleet: Fleet) {
        let (mut state, now) = (self.state(), Instant::now());
        let roll = state.roll.get_or_insert_default();
        roll.update(fleet, now);
        let event = Event::notice(roll.describe(now, true));
        drop(state);
        self.announce(&event, true);
    }

    pub fn clear_status(&self) {
        let mut state = self.state();
        state.status = None;
        if state.roll.is_none() {
            Self::display(&mut state, String::new());
        }
    }

    fn display(state: &mut State, text: String) {
        if state.displayed != text {
            state.displayed.clone_from(&text);
            Stream::Err.writer().display(text);
        }
    }

    fn tick(&self) {
        let mut state = self.state();
        if self.is_live && Stream::Err.writer().is_idle() && (state.status.is_some() || state.roll.is_some()) {
            let (none, now) = (Status::default(), Instant::now());
            let (status, taken) = state.status.as_ref().map_or((&none, now), |(status, taken, _)| (status, *taken));
            let text = live::render(&self.layout(Stream::Err), status, now - taken, state.roll.as_ref(), now);
            Self::display(&mut state, text);
        }
        let Some((status, taken, reminded)) = &mut state.status else { return };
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
        drop(state);
        reminders.iter().for_each(|event| self.event(event));
    }

    pub fn end_progress(&self) {
        self.state().roll = None;
        self.clear_status();
        [Stream::Out, Stream::Err].into_iter().for_each(|stream| self.own_up_to_dropped(stream));
    }

    /// Hands the result to the writers.
    pub fn finish(&self, account: &Account, options: &Options, verdict: Verdict) {
        self.end_progress();
        if !matches!(verdict, Verdict::Ready | Verdict::Done) && !self.format.is_for_people() {
            Stream::Err.line(self.plain(&summary::headline(account, options, verdict)));
            for (command, effect) in &account.next {
                self.aside(|layout| layout.pasteable("  ", Some(command), effect));
            }
        }
        match self.format {
            Format::Json | Format::Jsonl | Format::Yaml => {
                let (report, format) = (Report::new(account, verdict), self.format);
                Stream::Out.print(move |out| match format {
                    Format::Yaml => yaml::write(out, &report),
                    _ => json::write(out, &report, format == Format::Json),
                });
            }
            Format::Markdown => Stream::Out.line(markdown::render(account, options, verdict)),
            Format::Table | Format::Wide => {
                let stream = if verdict == Verdict::Error { Stream::Err } else { Stream::Out };
                let layout = self.layout(stream);
                let is_audit = options.mode == Mode::Audit && matches!(verdict, Verdict::Ready | Verdict::Blocked);
                let audit = if is_audit { audit::render(&layout, account) + "\n" } else { String::new() };
                let status =
                    if options.mode == Mode::Status { status::render(&layout, account) } else { String::new() };
                stream.line(audit + &status + &summary::render(&layout, account, options, verdict));
            }
        }
    }

    /// Waits for the readers, for as long as they take. The error is the failure to write the result.
    pub async fn flush(&self) -> io::Result<()> {
        tokio::task::spawn_blocking(|| super::flush(Duration::MAX)).await?;
        let failure = Stream::Out.writer().take_failure();
        failure.filter(|error| error.kind() != io::ErrorKind::BrokenPipe).map_or(Ok(()), Err)
    }
}
