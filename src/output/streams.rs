//! stdout and stderr, written by threads of their own, so that a reader that stops reading freezes nothing.

use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

/// A command's output waits above this backlog.
const PAUSE_AT: usize = 256 << 10;
/// Progress is dropped above this one. It is the higher, so that a talkative command costs no progress line.
const DROP_AT: usize = 8 << 20;
/// What a queued piece costs besides its text.
const OVERHEAD: usize = 128;
const PIECE: usize = 16 << 10;
const ERASE_BELOW: &str = "\r\x1b[J";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

type Print = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;
type Targets = [Box<dyn Write + Send>; 2];

enum Job {
    Print(Stream, Print),
    /// Puts this in place of the live display.
    Display(String),
}

#[derive(Default)]
struct Backlog {
    bytes: usize,
    /// The first failure to write to stdout.
    failure: Option<io::Error>,
}

#[derive(Default)]
struct Shared {
    backlog: Mutex<Backlog>,
    emptied: Condvar,
    shrunk: Notify,
}

impl Shared {
    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone)]
pub struct Writer {
    jobs: Sender<(Job, usize)>,
    shared: Arc<Shared>,
}

static WRITTEN: AtomicUsize = AtomicUsize::new(0);

/// Streams that lead to one place share a writer, which keeps their lines in order.
static WRITERS: LazyLock<[Writer; 2]> = LazyLock::new(|| {
    let start = || Writer::start([Box::new(Counted(io::stdout())), Box::new(Counted(io::stderr()))]);
    let out = start();
    [out.clone(), if lead_to_one_place() { out } else { start() }]
});

fn lead_to_one_place() -> bool {
    use std::io::IsTerminal;
    #[cfg(unix)]
    if let (Ok(out), Ok(err)) = (rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr()))
        && (out.st_dev, out.st_ino) == (err.st_dev, err.st_ino)
    {
        return true;
    }
    io::stdout().is_terminal() == io::stderr().is_terminal() && (cfg!(windows) || io::stdout().is_terminal())
}

impl Stream {
    pub fn writer(self) -> &'static Writer {
        &WRITERS[self as usize]
    }

    /// Never waits and never drops, so it is for what a run prints a bounded amount of.
    pub fn line(self, text: String) {
        self.writer().line(self, text);
    }

    /// For a document that is too large to hold as text.
    pub fn print(self, print: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static) {
        self.writer().send(Job::Print(self, Box::new(print)), 0);
    }
}

impl Writer {
    fn start(targets: Targets) -> Self {
        let ((jobs, queue), shared) = (mpsc::channel(), Arc::<Shared>::default());
        let writer = Self { jobs, shared: shared.clone() };
        std::thread::spawn(move || {
            let mut screen = Screen { targets, display: String::new(), is_drawn: false };
            for (job, size) in queue {
                let written = screen.take(job);
                if shared.backlog().bytes == size {
                    screen.draw();
                }
                let mut backlog = shared.backlog();
                backlog.bytes -= size;
                backlog.failure = backlog.failure.take().or(written.err());
                if backlog.bytes == 0 {
                    shared.emptied.notify_all();
                    shared.shrunk.notify_waiters();
                }
            }
        });
        writer
    }

    fn send(&self, job: Job, size: usize) {
        let mut backlog = self.shared.backlog();
        if self.jobs.send((job, size + OVERHEAD)).is_ok() {
            backlog.bytes += size + OVERHEAD;
        }
    }

    fn line(&self, stream: Stream, mut text: String) {
        text.push('\n');
        let size = text.len();
        self.send(Job::Print(stream, Box::new(move |out| out.write_all(text.as_bytes()))), size);
    }

    /// The lines must be narrower than the terminal, and fewer than its rows.
    pub fn display(&self, text: String) {
        let size = text.len();
        self.send(Job::Display(text), size);
    }

    pub fn is_idle(&self) -> bool {
        self.shared.backlog().bytes == 0
    }

    pub fn is_full(&self) -> bool {
        self.shared.backlog().bytes > DROP_AT
    }

    /// Waits while the reader lags.
    pub async fn ready(&self) {
        loop {
            let shrunk = self.shared.shrunk.notified();
            if self.shared.backlog().bytes <= PAUSE_AT {
                return;
            }
            shrunk.await;
        }
    }

    /// Blocks until all is written, or for this long.
    pub fn flush(&self, patience: Duration) {
        drop(self.shared.emptied.wait_timeout_while(self.shared.backlog(), patience, |backlog| backlog.bytes > 0));
    }

    pub fn take_failure(&self) -> Option<io::Error> {
        self.shared.backlog().failure.take()
    }
}

struct Screen {
    targets: Targets,
    display: String,
    is_drawn: bool,
}

impl Screen {
    /// The error is one of stdout. There is nowhere to report one of stderr.
    fn take(&mut self, job: Job) -> io::Result<()> {
        let (stream, print) = match job {
            Job::Print(stream, print) => (stream, print),
            Job::Display(text) => {
                self.display = text;
                if self.display.is_empty() {
                    self.erase();
                }
                return Ok(());
            }
        };
        self.erase();
        let mut out = BufWriter::with_capacity(PIECE, &mut self.targets[stream as usize]);
        let written = print(&mut out).and_then(|()| out.flush());
        if stream == Stream::Out { written } else { Ok(()) }
    }

    fn erase(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = self.targets[Stream::Err as usize].write_all(ERASE_BELOW.as_bytes());
        }
    }

    /// The cursor rests on a blank line above the display, so that the echo of Ctrl-C or Enter cannot move it past
    /// a line that is still to be erased.
    fn draw(&mut self) {
        if !self.display.is_empty() {
            let frame = format!("{ERASE_BELOW}\n{}\r\x1b[{}A", self.display, self.display.split('\n').count());
            self.is_drawn = self.targets[Stream::Err as usize].write_all(frame.as_bytes()).is_ok();
        }
    }
}

/// Erases the live display, and waits at most this long for each stream's reader. It comes before any exit.
pub fn flush(patience: Duration) {
    Stream::Err.writer().display(String::new());
    WRITERS.iter().for_each(|writer| writer.flush(patience));
}

/// The same, for as long as some reader takes something within each such time.
pub fn flush_while_read(patience: Duration) {
    let written = || WRITTEN.load(Ordering::Relaxed);
    let mut before = None;
    while before.replace(written()) != Some(written()) {
        flush(patience);
    }
}

/// Counts what it writes, in pieces, so that a slow reader is told from one that has stopped.
struct Counted<W>(W);

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let size = self.0.write(&bytes[..bytes.len().min(PIECE)])?;
        WRITTEN.fetch_add(size, Ordering::Relaxed);
        Ok(size)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use futures::FutureExt;

    use super::*;

    fn piped() -> (Writer, io::PipeReader) {
        let (reader, pipe) = io::pipe().unwrap();
        (Writer::start([Box::new(pipe.try_clone().unwrap()), Box::new(pipe)]), reader)
    }

    #[tokio::test]
    async fn a_paused_reader_holds_back_a_command_and_loses_none_of_it() {
        let (writer, mut reader) = piped();
        let mut sent = 0;
        while writer.ready().now_or_never().is_some() {
            writer.line(Stream::Out, "x".repeat(999));
            sent += 1000;
            assert!(sent < DROP_AT && !writer.is_full());
        }
        writer.flush(Duration::from_millis(1));
        let reading = std::thread::spawn(move || io::copy(&mut reader, &mut io::sink()).unwrap());
        writer.ready().await;
        drop(writer);
        assert_eq!(reading.join().unwrap(), sent as u64);
    }

    #[test]
    fn the_display_is_erased_before_a_line_and_at_the_end() {
        let (writer, mut reader) = piped();
        writer.display("a\nb".into());
        writer.flush(Duration::MAX);
        writer.line(Stream::Out, "line".into());
        writer.flush(Duration::MAX);
        writer.display(String::new());
        drop(writer);
        let mut written = String::new();
        reader.read_to_string(&mut written).unwrap();
        assert_eq!(written.replace(ERASE_BELOW, "|"), "|\na\nb\r\x1b[2A|line\n|\na\nb\r\x1b[2A|");
    }

    #[test]
    fn a_failure_of_stdout_is_kept() {
        let (writer, reader) = piped();
        drop(reader);
        writer.line(Stream::Out, "line".into());
        writer.flush(Duration::MAX);
        assert_eq!(writer.take_failure().unwrap().kind(), io::ErrorKind::BrokenPipe);
    }
}
