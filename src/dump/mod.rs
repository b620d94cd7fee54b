//! Reads a snapshot from saved `kubectl` output, one object at a time.

mod collector;
mod documents;
mod handwritten;
mod limits;
mod objects;
mod paths;
mod syntax;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::snapshot::Snapshot;
use collector::Collector;
use documents::Documents;
use limits::MAX_DUMP;

pub struct Dump {
    pub snapshot: Snapshot,
    /// When its newest file was written; unknown for standard input.
    pub taken: Option<Timestamp>,
}

/// Reads a file, a folder, or standard input for `-`.
pub fn read(path: &Path) -> Result<Dump> {
    let mut collector = Collector::default();
    let (name, taken) = if path == Path::new("-") {
        read_stream(&mut collector, io::stdin().lock(), None).context("cannot read standard input")?;
        ("standard input".to_owned(), None)
    } else {
        (path.display().to_string(), read_files(&mut collector, path)?)
    };
    let mut snapshot = collector.into_snapshot();
    let hint = "save them with `kubectl get nodes,pods -A -o json`, along with budgets, controllers and volumes";
    ensure!(!snapshot.nodes.is_empty(), "{name} holds no nodes: {hint}");
    ensure!(snapshot.pods.is_known(), "{name} holds no pods: {hint}");
    handwritten::fill_in(&mut snapshot);
    Ok(Dump { snapshot, taken })
}

/// Returns the time of the newest file that held anything of use.
fn read_files(collector: &mut Collector, root: &Path) -> Result<Option<Timestamp>> {
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    let is_folder = fs::metadata(root).with_context(|| cannot_read(root))?.is_dir();
    let paths = if is_folder { paths::data_files(root).with_context(|| cannot_read(root))? } else { vec![root.into()] };
    let describe = |path| fs::metadata(path).with_context(|| cannot_read(path)).map(|about| (path, about));
    let files = paths.iter().map(AsRef::as_ref).map(describe).collect::<Result<Vec<(&Path, _)>>>()?;
    let size = files.iter().fold(0, |size: u64, (_, about)| size.saturating_add(about.len()));
    MAX_DUMP.check(size).with_context(|| cannot_read(root))?;

    let mut newest = None;
    for (path, about) in files {
        let file = File::open(path).with_context(|| cannot_read(path))?;
        collector.begin_file(paths::implied_kind(path));
        let outcome = read_stream(collector, file, about.is_file().then_some(about.len()));
        // A bundle holds all sorts. Only a file that could have held objects is a loss.
        if !is_folder || collector.file_resembles_a_dump() {
            outcome.with_context(|| cannot_read(path))?;
        }
        if collector.file_was_of_use() && about.is_file() {
            newest = newest.max(about.modified().ok().and_then(|time| Timestamp::try_from(time).ok()));
        }
    }
    Ok(newest)
}

fn read_stream(collector: &mut Collector, bytes: impl Read, size: Option<u64>) -> Result<()> {
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut documents = Documents::new(text, collector.meter());
    while documents.advance()? {
        syntax::parse(&mut documents, collector, size)?;
    }
    Ok(())
}
