//! Hands one document to the JSON or the YAML parser, and words their errors.

use std::io::{BufReader, Read};

use anyhow::{Result, anyhow};
use serde::de::DeserializeSeed;
use serde_saphyr::budget::Budget;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

use super::batches::{self, Remainder};
use super::collector::Collector;
use super::documents::Documents;
use super::limits::{MAX_DEPTH, MAX_DUMP};
use super::objects::Entry;
use crate::input;

/// `size` is that of the whole file, where known.
pub fn parse(document: &mut Documents<impl Read>, collector: &mut Collector, size: Option<u64>) -> Result<()> {
    if is_json(document.opening()) {
        document.drop_indentation();
        parse_json(&mut *document, collector).map_err(|error| anyhow!(describe(&error, document)))
    } else {
        parse_yaml(document, collector, size)
    }
}

pub fn opens_as_kubectl_output(opening: &[u8]) -> bool {
    let marks: Vec<u8> = opening.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(16).collect();
    ["apiVersion:", "{apiVersion:", r#"{"apiVersion":"#, r#"{"kind":"#]
        .iter()
        .any(|start| marks.starts_with(start.as_bytes()))
}

/// YAML includes JSON, but its parser is far slower and takes only one value in a document.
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
    let problem = match problem.starts_with("recursion limit") {
        true => input::too_deep(MAX_DEPTH),
        false => input::without_content(problem),
    };
    format!("{problem} at line {line}{}", column.unwrap_or_default())
}

fn parse_yaml(document: &mut Documents<impl Read>, collector: &mut Collector, size: Option<u64>) -> Result<()> {
    let Remainder { text, is_whole, lines_taken, items_taken } = batches::take_leading_items(document, collector)?;
    let (lines_before, entry) = (document.lines_before() + lines_taken, Entry::yaml_document(collector, items_taken));
    let outcome = if is_whole {
        let options = yaml_options(input::yaml_budget(text.len(), MAX_DEPTH));
        serde_saphyr::with_deserializer_from_slice_with_options(&text, options, |parser| entry.deserialize(parser))
    } else {
        let size = usize::try_from(size.unwrap_or(MAX_DUMP.bytes() / 8)).unwrap_or(usize::MAX);
        let (text, options) = (text.chain(document), yaml_options(input::yaml_budget(size, MAX_DEPTH)));
        serde_saphyr::with_deserializer_from_reader_with_options(text, options, |parser| entry.deserialize(parser))
    };
    outcome.map(drop).map_err(|error| anyhow!(input::describe_yaml(&error, &text, lines_before, MAX_DEPTH)))
}

/// A repeated key, which redaction makes of two addresses, is a flaw only in a field that is read, as in JSON.
pub fn yaml_options(budget: Budget) -> Options {
    serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        coerce_quoted_scalars: true,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        budget: Some(budget),
    }
}
