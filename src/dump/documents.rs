//! Splits a stream at `---`, and blanks what is no data: comment lines, and the container logs that
//! `kubectl cluster-info dump` prints between its lists. Line numbers stay true.

use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use super::limits::Meter;

const CHUNK: usize = 64 << 10;
const LOG_START: &[u8] = b"==== START logs for ";
const LOG_END: &[u8] = b"==== END logs for ";
const SIGN_OFF: &[u8] = b"Cluster info dumped to ";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Indentation {
    Keep,
    Drop,
    Dropped,
}

/// Reads as the current document, and ends where that does.
pub struct Documents<R> {
    source: BufReader<R>,
    meter: Rc<Meter>,
    /// Text of the current document, of which the parser has taken `taken` bytes.
    text: Vec<u8>,
    taken: usize,
    /// What followed the `---` that ended the current document.
    next_text: Option<Vec<u8>>,
    lines: u64,
    lines_before: u64,
    indentation: Indentation,
    is_mid_line: bool,
    is_in_comment: bool,
    is_in_log: bool,
    is_exhausted: bool,
}

impl<R: Read> Documents<R> {
    pub fn new(source: R, meter: Rc<Meter>) -> Self {
        Self {
            source: BufReader::with_capacity(CHUNK, source),
            meter,
            text: Vec::new(),
            taken: 0,
            next_text: None,
            lines: 0,
            lines_before: 0,
            indentation: Indentation::Keep,
            is_mid_line: false,
            is_in_comment: false,
            is_in_log: false,
            is_exhausted: false,
        }
    }

    /// Moves to the next document that is not blank, if there is one.
    pub fn advance(&mut self) -> io::Result<bool> {
        loop {
            (self.text, self.taken) = (self.next_text.take().unwrap_or_default(), 0);
            self.lines_before = self.lines - u64::from(self.text.ends_with(b"\n"));
            self.indentation = Indentation::Keep;
            self.fill()?;
            let has_text = !self.text.trim_ascii().is_empty();
            if has_text || (self.is_exhausted && self.next_text.is_none()) {
                return Ok(has_text);
            }
        }
    }

    /// How the current document begins.
    pub fn opening(&self) -> &[u8] {
        &self.text
    }

    /// The lines of the stream that come before the current document.
    pub fn lines_before(&self) -> u64 {
        self.lines_before
    }

    /// Over half of kubectl's JSON is indentation, and skipping it here is far cheaper than parsing it.
    pub fn drop_indentation(&mut self) {
        self.indentation = Indentation::Drop;
    }

    pub fn has_true_columns(&self) -> bool {
        self.indentation != Indentation::Dropped
    }

    fn fill(&mut self) -> io::Result<()> {
        while self.text.len() < CHUNK && self.next_text.is_none() && !self.is_exhausted {
            self.read_line()?;
        }
        if self.text.contains(&0) {
            return Err(io::Error::other("it is not text: unpack it, or save it as UTF-8"));
        }
        Ok(())
    }

    /// A very long line comes in pieces.
    fn read_line(&mut self) -> io::Result<()> {
        let (start, indent) = (self.text.len(), self.skip_indentation()?);
        let length = (&mut self.source).take(CHUNK as u64).read_until(b'\n', &mut self.text)?;
        self.meter.add(indent + length)?;
        let line = &self.text[start..];
        let (starts_line, ends_line) = (!self.is_mid_line && indent == 0, line.ends_with(b"\n"));
        (self.is_exhausted, self.is_mid_line) = (length == 0, !ends_line);
        self.lines += u64::from(ends_line);
        if starts_line {
            self.is_in_comment = matches!(line.first(), Some(b'#' | b'%')) || line.starts_with(SIGN_OFF);
            self.is_in_log |= line.starts_with(LOG_START);
        }
        if self.is_in_log || self.is_in_comment {
            if self.is_in_log {
                // The marker follows the log directly, whether or not that ends its line.
                self.is_in_log = !line.windows(LOG_END.len()).any(|window| window == LOG_END);
                self.meter.end_object();
            }
            self.text.truncate(start);
            self.text.extend(ends_line.then_some(b'\n'));
            self.is_in_comment &= !ends_line;
        } else if starts_line && is_separator(line) {
            self.next_text = Some([b"   ", &line[3..]].concat());
            self.text.truncate(start);
        }
        Ok(())
    }

    fn skip_indentation(&mut self) -> io::Result<usize> {
        if self.indentation == Indentation::Keep || self.is_mid_line {
            return Ok(0);
        }
        let indent = 4 * self.source.fill_buf()?.as_chunks().0.iter().take_while(|four| *four == b"    ").count();
        if indent > 0 {
            self.source.consume(indent);
            self.indentation = Indentation::Dropped;
        }
        Ok(indent)
    }
}

fn is_separator(line: &[u8]) -> bool {
    (line.starts_with(b"---") || line.starts_with(b"...")) && line.get(3).is_none_or(u8::is_ascii_whitespace)
}

impl<R: Read> Read for Documents<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.taken == self.text.len() {
            self.text.clear();
            self.taken = 0;
            self.fill()?;
        }
        let length = (&self.text[self.taken..]).read(buffer)?;
        self.taken += length;
        Ok(length)
    }
}
