//! Parses the items of a long YAML list on all cores.
//!
//! kubectl starts each item with a dash in the first column. A run of items that parses as a list by itself, with
//! no anchor, means the same in its place. From the first run that does not, the ordinary parser takes over, so it
//! alone finds errors.

use std::io::{self, Read};

use memchr::memmem;
use rayon::prelude::*;

use super::collector::{Collector, Staged};
use super::limits::MAX_DEPTH;
use super::objects::{self, Listed};
use super::syntax::yaml_options;
use crate::input::yaml_budget;

const WINDOW: usize = 1 << 20;
const BATCH: usize = 16 << 10;

/// The start of a document, less the items that have been parsed.
#[derive(Default)]
pub struct Remainder {
    pub text: Vec<u8>,
    /// Nothing more is to be read.
    pub is_whole: bool,
    pub lines_taken: u64,
    pub items_taken: Listed,
}

pub fn take_leading_items(document: &mut impl Read, collector: &mut Collector) -> io::Result<Remainder> {
    let mut rest = Remainder::default();
    loop {
        rest.is_whole = document.take(WINDOW as u64).read_to_end(&mut rest.text)? < WINDOW;
        let Some(start) = first_item(&rest.text) else { return Ok(rest) };
        let (batches, implied_kind) = (split(&rest.text[start..]), collector.implied_kind());
        let parsed: Vec<_> = batches.par_iter().map(|batch| parse(batch, Collector::staging(implied_kind))).collect();
        let is_stuck = parsed.iter().any(Option::is_none);
        let mut end = start;
        for (batch, (staged, items)) in batches.iter().zip(parsed.into_iter().map_while(|outcome| outcome)) {
            collector.apply(staged);
            collector.end_object();
            rest.items_taken.append(items);
            rest.lines_taken += memchr::memchr_iter(b'\n', batch).count() as u64;
            end += batch.len();
        }
        rest.text.drain(start..end);
        if is_stuck || rest.is_whole {
            return Ok(rest);
        }
    }
}

/// Only for a list that opens as kubectl's does, which says nothing of its items' kind.
fn first_item(text: &[u8]) -> Option<usize> {
    let body = text.trim_ascii_start();
    let mut lines = body.split_inclusive(|byte| *byte == b'\n');
    let (version, items, first) = (lines.next()?, lines.next()?, lines.next()?);
    let is_kubectls =
        version.starts_with(b"apiVersion: ") && items.trim_ascii_end() == b"items:" && first.starts_with(b"- ");
    is_kubectls.then(|| text.len() - body.len() + version.len() + items.len())
}

/// The last item is left, since it may not be whole.
fn split(mut items: &[u8]) -> Vec<&[u8]> {
    let mut batches = Vec::new();
    while let Some(found) = items.get(BATCH..).and_then(|beyond| memmem::find(beyond, b"\n- ")) {
        let (batch, rest) = items.split_at(BATCH + found + 1);
        batches.push(batch);
        items = rest;
    }
    batches
}

fn parse(batch: &[u8], mut collector: Collector) -> Option<(Staged, Listed)> {
    let mut budget = yaml_budget(batch.len(), MAX_DEPTH);
    budget.max_anchors = 0;
    let items = serde_saphyr::with_deserializer_from_slice_with_options(batch, yaml_options(budget), |parser| {
        objects::read_items(&mut collector, parser)
    });
    Some((collector.into_staged(), items.ok()?))
}
