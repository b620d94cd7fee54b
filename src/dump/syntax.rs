//! Hands one document to the JSON or the YAML parser, and words their errors.

use std::io::{BufReader, Read};

use anyhow::{Result, anyhow};
use serde::de::DeserializeSeed;

use super::collector::Collector;
use super::documents::Documents;
use super::limits::MAX_DUMP;
use super::objects::Entry;

/// `size` is that of the whole file, where known.
pub fn parse(document: &mut Documents<impl Read>, collector: &mut Collector, size: Option<u64>) -> Result<()> {
    let lines_before = document.lines_before();
    let outcome = if is_json(document.opening()) {
        document.drop_indentation();
        parse_json(&mut *document, collector).map_err(|error| describe(&error, document))
    } else {
        parse_yaml(document, collector, size)
            .map_err(|error| error.render_with_options(serde_saphyr::render_options! { line_offset: lines_before }))
    };
    outcome.map_err(|message| anyhow!(without_values(&message)))
}

/// YAML includes JSON, but its parser is ten times slower and takes only one value in a document.
fn is_json(opening: &[u8]) -> bool {
    let mut marks = opening.iter().filter(|byte| !byte.is_ascii_whitespace()).skip_while(|byte| **byte == b'[');
    match (opening.trim_ascii_start().first(), marks.next(), marks.next()) {
        (Some(b'{' | b'['), Some(b'{'), next) => matches!(next, Some(b'"' | b'}')),
        (Some(b'['), first, _) => first == Some(&b']'),
        _ => false,
    }
}

fn parse_json(text: impl Read, collector: &mut Collector) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(text));
    loop {
        match parser.end() {
            Err(more) if more.is_syntax() => drop(Entry::json_document(collector).deserialize(&mut parser)?),
            end => return end,
        }
    }
}

fn describe(error: &serde_json::Error, document: &Documents<impl Read>) -> String {
    let message = error.to_string();
    let Some((problem, _)) = message.rsplit_once(" at line ") else { return message };
    let line = document.lines_before() + error.line() as u64;
    let column = document.has_true_columns().then(|| format!(", column {}", error.column()));
    format!("{problem} at line {line}{}", column.unwrap_or_default())
}

fn parse_yaml(text: impl Read, collector: &mut Collector, size: Option<u64>) -> Result<(), serde_saphyr::Error> {
    // Aliases may repeat text, but not without bound.
    let expanded = size.map_or(MAX_DUMP.bytes() / 4, |size| size.saturating_mul(2).saturating_add(64 << 20));
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: usize::try_from(expanded).unwrap_or(usize::MAX),
            max_depth: 128,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::with_deserializer_from_reader_with_options(text, options, |parser| {
        Entry::yaml_document(collector).deserialize(parser).map(drop)
    })
}

/// Parsers quote a string that they did not expect, and a dump holds secrets.
fn without_values(message: &str) -> String {
    match message.split_once(" \"").zip(message.rsplit_once('"')) {
        Some(((before, _), (_, after))) => format!("{before}{after}"),
        None => message.to_owned(),
    }
}
