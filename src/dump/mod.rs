//! Reads a snapshot from saved `kubectl` output, one object at a time.

mod batches;
mod collector;
mod coverage;
mod documents;
mod handwritten;
mod limits;
mod line_ends;
mod lookalikes;
mod masks;
mod noise;
mod objects;
mod paths;
mod sources;
mod survey;
mod syntax;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::snapshot::Snapshot;
use collector::Collector;

pub struct Dump {
    pub snapshot: Snapshot,
    /// When its newest file was written; unknown for standard input.
    pub taken: Option<Timestamp>,
}

/// Reads a file, an archive, a folder, or standard input for `-`.
pub fn read(path: &Path) -> Result<Dump> {
    rayon::ThreadPoolBuilder::new().stack_size(limits::STACK_BYTES).build()?.install(|| read_in_pool(path))
}

fn read_in_pool(path: &Path) -> Result<Dump> {
    let mut collector = Collector::default();
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
    let taken = if is_stdin { sources::read_stdin(&mut collector) } else { sources::read_path(&mut collector, path) }?;
    let (mut snapshot, evidence) = collector.finish();
    let hint = "save them with `kubectl get nodes,pods -A -o json`, along with PDBs, controllers and volumes";
    ensure!(!snapshot.nodes.is_empty(), "{name} holds no nodes: {hint}");
    ensure!(snapshot.pods.is_known(), "{name} holds no pods: {hint}");
    ensure!(
        !masks::hides_node_names(&snapshot),
        "the names of nodes are masked in {name}, so they cannot be told apart"
    );
    masks::drop_addresses(&mut snapshot.nodes);
    handwritten::fill_in(&mut snapshot);
    lookalikes::check(&snapshot).with_context(|| format!("cannot read {name}"))?;
    snapshot.partial = evidence.why_partial(&snapshot);
    Ok(Dump { snapshot, taken })
}
