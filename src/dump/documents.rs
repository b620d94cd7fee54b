//! Splits a stream at `---` and where one output follows another, and blanks what is no data: comments, kubectl's
//! warnings, and the container logs that `kubectl cluster-info dump` prints between its lists. Line numbers stay true.

use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use super::limits::Meter;
use super::masks;
use super::noise::{self, KubectlError, Noise};
use super::survey::Survey;

const CHUNK: usize = 64 << 10;
const LOG_START: &[u8] = b"==== START logs for ";
const LOG_END: &[u8] = b"==== END logs for ";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// A document has each of these once.
const TOP_KEYS: [&[u8]; 3] = [b"apiVersion:", b"kind:", b"items:"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Indentation {
    Keep,
    Drop,
    Dropped,
}

/// What the lines so far show of a document's outline.
#[derive(Clone, Copy, Default)]
enum Outline {
    #[default]
    Blank,
    /// JSON, or YAML in braces.
    Flow {
        is_closed: bool,
    },
    Block {
        has_key: [bool; TOP_KEYS.len()],
    },
}

impl Outline {
    /// With this line added, or `None` if it begins another document.
    fn with(self, line: &[u8], is_unindented: bool) -> Option<Self> {
        let opens_flow = |line: &[u8]| matches!(line.first(), Some(b'{' | b'['));
        let key = || TOP_KEYS.iter().position(|key| is_unindented && line.starts_with(key));
        let Some(last) = line.trim_ascii_end().last() else { return Some(self) };
        let flow = Self::Flow { is_closed: matches!(last, b'}' | b']') };
        match self {
            Self::Blank if line.trim_ascii_start().starts_with(b"#") => Some(self),
            Self::Blank if opens_flow(line.trim_ascii_start()) => Some(flow),
            Self::Blank => Self::Block { has_key: Default::default() }.with(line, is_unindented),
            Self::Flow { is_closed } => (!is_closed || key().is_none()).then_some(flow),
            Self::Block { .. } if is_unindented && opens_flow(line) => None,
            Self::Block { mut has_key } => {
                let is_repeated = key().is_some_and(|key| std::mem::replace(&mut has_key[key], true));
                (!is_repeated).then_some(Self::Block { has_key })
            }
        }
    }
}

/// Reads as the current document, and ends where that does.
pub struct Documents<R> {
    source: BufReader<R>,
    meter: Rc<Meter>,
    /// Text of the current document, of which the parser has taken `taken` bytes.
    text: Vec<u8>,
    taken: usize,
    /// The first line of the next document.
    next_text: Option<Vec<u8>>,
    lines: u64,
    lines_before: u64,
    indentation: Indentation,
    is_mid_line: bool,
    is_in_comment: bool,
    is_in_log: bool,
    is_exhausted: bool,
    /// The source itself has failed, as opposed to what it holds.
    is_unreadable: bool,
    outline: Outline,
    survey: Option<Survey>,
    kubectl_error: Option<KubectlError>,
    said_there_are_none: bool,
}

impl<R: Read> Documents<R> {
    pub fn new(source: R, meter: Rc<Meter>, needs_survey: bool) -> Self {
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
            is_unreadable: false,
            outline: Outline::Blank,
            survey: needs_survey.then(Survey::default),
            kubectl_error: None,
            said_there_are_none: false,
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

    pub fn is_unreadable(&self) -> bool {
        self.is_unreadable
    }

    pub fn kubectl_error(&self) -> Option<KubectlError> {
        self.kubectl_error
    }

    pub fn said_there_are_none(&self) -> bool {
        self.said_there_are_none
    }

    /// For a stream that the parser has given up on.
    pub fn survey_the_rest(&mut self) -> io::Result<Survey> {
        while !self.is_exhausted {
            self.text.clear();
            self.meter.end_object();
            self.read_line()?;
        }
        Ok(self.survey.take().unwrap_or_default())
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
        self.is_unreadable = true;
        let (start, indent) = (self.text.len(), self.skip_indentation()?);
        let length = (&mut self.source).take(CHUNK as u64).read_until(b'\n', &mut self.text)?;
        self.is_unreadable = false;
        let (was_mid_line, ends_line) = (self.is_mid_line, self.text[start..].ends_with(b"\n"));
        let starts_line = !was_mid_line && indent == 0;
        (self.is_exhausted, self.is_mid_line) = (length == 0, !ends_line);
        self.lines += u64::from(ends_line);
        if starts_line && self.text[start..].starts_with(BYTE_ORDER_MARK) {
            // Each of the files that were joined had one.
            self.text.drain(start..start + BYTE_ORDER_MARK.len());
        }
        let line = &self.text[start..];
        let spaces = if was_mid_line { 0 } else { line.iter().take_while(|byte| **byte == b' ').count() };
        let is_unindented = starts_line && spaces == 0;
        if is_unindented && !self.is_in_log {
            self.is_in_log = line.starts_with(LOG_START);
            let noise = noise::classify(line);
            self.is_in_comment = noise.is_some();
            self.said_there_are_none |= matches!(noise, Some(Noise::NoResources));
            if let Some(Noise::Error(error)) = noise {
                self.kubectl_error = self.kubectl_error.filter(|earlier| earlier.names_a_needed_kind).or(Some(error));
            }
        }
        if self.is_in_log || self.is_in_comment {
            if self.is_in_log {
                // The marker follows the log directly, whether or not that ends its line.
                self.is_in_log = memchr::memmem::find(line, LOG_END).is_none();
                self.meter.end_object();
            }
            self.text.truncate(start);
            self.text.extend(ends_line.then_some(b'\n'));
            self.is_in_comment &= !ends_line;
        } else {
            self.take_data(start, indent, is_unindented);
        }
        self.meter.add_line(indent + spaces, length - spaces)
    }

    /// Keeps the line at `start` for this document or for the next.
    fn take_data(&mut self, start: usize, dropped_indentation: usize, is_unindented: bool) {
        let line = &mut self.text[start..];
        if let Some(survey) = &mut self.survey {
            survey.observe(dropped_indentation, line);
        }
        let follows_separator = is_unindented && is_separator(line);
        if follows_separator {
            line[..3].fill(b' ');
        }
        let continued = self.outline.with(line, is_unindented).filter(|_| !follows_separator);
        self.outline = continued.or_else(|| Outline::Blank.with(line, !follows_separator)).unwrap_or_default();
        if matches!(self.outline, Outline::Block { .. }) && line.contains(&b'*') {
            masks::make_plain_scalars(line);
        }
        if continued.is_none() {
            self.next_text = Some(self.text.split_off(start));
        }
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
