//! Opens files, folders and archives, and decides which flaws in them are a loss.

use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use jiff::Timestamp;

use super::collector::Collector;
use super::documents::Documents;
use super::limits::{HeaderMeter, MAX_DUMP, MAX_LAYERS, Meter, Metered, Refusal};
use super::line_ends::LineFeeds;
use super::paths::{self, Promise};
use super::{survey, syntax};
use crate::input;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
const TAR_MAGIC: &[u8] = b"ustar";
const TAR_MAGIC_OFFSET: usize = 257;

/// One stream of bytes, and what is known of it from outside.
#[derive(Clone)]
struct Source {
    path: PathBuf,
    /// `None` for what the user named, which has to be read whatever it is called.
    promise: Option<Promise>,
    size: Option<u64>,
    written: Option<Timestamp>,
    /// How many times it has been unpacked.
    layers: usize,
}

/// When the newest file that held anything of use was written.
type Newest = Option<Timestamp>;

impl Source {
    fn new(path: &Path, promise: Option<Promise>, about: Option<Metadata>) -> Self {
        let about = about.filter(Metadata::is_file);
        let written = about.as_ref().and_then(|about| about.modified().ok()?.try_into().ok());
        Self { path: path.into(), promise, size: about.map(|about| about.len()), written, layers: 0 }
    }

    /// Archives that are built to be reproducible give zero for the time.
    fn unpacked(&self, seconds: u64) -> Self {
        let written = i64::try_from(seconds).ok().filter(|seconds| *seconds > 0);
        let written = written.and_then(|seconds| Timestamp::from_second(seconds).ok()).or(self.written);
        Self { size: None, written, layers: self.layers + 1, ..self.clone() }
    }
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

pub fn read_stdin(collector: &mut Collector) -> Result<Newest> {
    let source = Source::new(Path::new("standard input"), None, None);
    read_packed(collector, io::stdin().lock(), &source).with_context(|| cannot_read(&source.path))
}

pub fn read_path(collector: &mut Collector, root: &Path) -> Result<Newest> {
    let describe = |path: &Path, promise| {
        let about = fs::metadata(path).with_context(|| cannot_read(path))?;
        anyhow::Ok(Source::new(path, promise, Some(about)))
    };
    let sources = if root.is_dir() {
        let files = paths::data_files(root).with_context(|| cannot_read(root))?;
        files.iter().map(|path| describe(path, paths::promise(path))).collect::<Result<_>>()?
    } else {
        vec![describe(root, None)?]
    };
    let certain = sources.iter().filter(|source| source.promise != Some(Promise::Perhaps));
    MAX_DUMP
        .check(certain.filter_map(|source| source.size).fold(0, u64::saturating_add))
        .with_context(|| cannot_read(root))?;
    sources.iter().try_fold(None, |newest, source| {
        let mut read = || read_packed(collector, File::open(&source.path)?, source);
        Ok(read().with_context(|| cannot_read(&source.path))?.max(newest))
    })
}

fn read_packed(collector: &mut Collector, bytes: impl Read, source: &Source) -> Result<Newest> {
    let mut bytes = Metered::new(bytes, collector.meter(), Meter::add_packed);
    read_bytes(collector, &mut bytes, source)
}

/// The content tells what it is, since a pipe has no name and a browser may unpack a download and keep its name.
fn read_bytes(collector: &mut Collector, bytes: &mut dyn Read, source: &Source) -> Result<Newest> {
    ensure!(source.layers <= MAX_LAYERS, "it is packed more than the limit of {MAX_LAYERS} times");
    let mut head = Vec::new();
    bytes.take((TAR_MAGIC_OFFSET + TAR_MAGIC.len()) as u64).read_to_end(&mut head)?;
    let bytes = Cursor::new(&head).chain(bytes);
    if head.starts_with(GZIP_MAGIC) {
        let gzip = MultiGzDecoder::new(BufReader::new(bytes));
        let source = source.unpacked(gzip.header().map_or(0, |header| header.mtime().into()));
        let mut unpacked = Metered::new(Gzip(gzip), collector.meter(), Meter::add_unpacked);
        read_bytes(collector, &mut unpacked, &source)
    } else if head.get(TAR_MAGIC_OFFSET..) == Some(TAR_MAGIC) && head.contains(&0) {
        read_tar(collector, bytes, source)
    } else if head.starts_with(ZIP_MAGIC) && source.promise.is_none() {
        bail!("it is a zip archive: unpack it, and name the folder")
    } else {
        read_text(collector, bytes, source)
    }
}

/// Words the decoder's errors.
struct Gzip<R>(R);

impl<R: Read> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other(Refusal("its gzip data is cut short")),
            io::ErrorKind::InvalidInput => io::Error::other(Refusal("its gzip data is damaged")),
            _ => error,
        })
    }
}

/// Nothing is written to disk, so a member's name can lead nowhere.
fn read_tar(collector: &mut Collector, bytes: impl Read, source: &Source) -> Result<Newest> {
    let headers = Rc::new(HeaderMeter::default());
    let mut archive = tar::Archive::new(Metered::new(bytes, headers.clone(), HeaderMeter::add));
    let mut newest = None;
    for entry in archive.entries()? {
        // The library's own messages quote the damaged header.
        let mut entry =
            entry.map_err(|error| error.downcast().unwrap_or(Refusal("its tar data is damaged or cut short")))?;
        headers.pause();
        let path = PathBuf::from(&*String::from_utf8_lossy(&entry.path_bytes()));
        let is_visible_file = entry.header().entry_type().is_file() && !path.iter().any(paths::is_hidden);
        if let Some(promise) = paths::promise(&path).filter(|_| is_visible_file) {
            let outer = source.unpacked(entry.header().mtime().unwrap_or(0));
            let member = Source { path, promise: Some(promise), size: Some(entry.size()), ..outer };
            let written = read_bytes(collector, &mut entry, &member);
            newest = newest.max(written.with_context(|| format!("in {}", member.path.display()))?);
        }
        io::copy(&mut entry, &mut io::sink())?;
        headers.restart();
    }
    // gzip's checksum comes last.
    headers.pause();
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(newest)
}

fn read_text(collector: &mut Collector, bytes: impl Read, source: &Source) -> Result<Newest> {
    let implied_kind = paths::implied_kind(&source.path).filter(|_| source.promise != Some(Promise::Perhaps));
    collector.begin_file(implied_kind);
    let mut documents =
        Documents::new(LineFeeds::new(input::decoded(bytes)), collector.meter(), source.promise.is_some());
    let opening = documents.advance();
    if source.promise == Some(Promise::Perhaps) && !syntax::opens_as_kubectl_output(documents.opening()) {
        return Ok(None);
    }
    let is_blank = matches!(opening, Ok(false));
    let outcome = opening.map_err(Into::into).and_then(|mut has_more| {
        while has_more {
            syntax::parse(&mut documents, collector, source.size)?;
            has_more = documents.advance()?;
        }
        anyhow::Ok(())
    });
    let is_needed = implied_kind.is_some_and(survey::is_needed) || collector.file_held_needed_kinds();
    if let Err(flaw) = outcome {
        // A bundle holds all sorts. Only a file that could have held what a plan needs is a loss.
        if source.promise.is_none() || is_needed || documents.is_unreadable() {
            return Err(flaw);
        }
        if documents.survey_the_rest()?.may_hold_needed_kinds().unwrap_or(collector.file_has_kubernetes_fields()) {
            return Err(flaw);
        }
    }
    let name = source.path.display();
    if documents.kubectl_error().is_some_and(|error| is_needed || error.names_a_needed_kind) {
        collector.note_loss(format!("{name} holds an error from kubectl"));
    } else if is_blank && is_needed && !documents.said_there_are_none() {
        collector.note_loss(format!("{name} is empty"));
    } else if paths::lists_errors_of(&source.path).is_some_and(survey::is_needed) && collector.file_listed_anything() {
        collector.note_loss(format!("{name} lists errors of the collector"));
    }
    Ok(source.written.filter(|_| collector.file_was_of_use()))
}
