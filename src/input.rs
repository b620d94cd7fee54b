//! What every reader of a user's file shares: decoding, limits, and errors that quote nothing.
//! A file may be the wrong one, and hold a token; and a parser's own advice is for programmers.

use std::io::Read;

use anyhow::{Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use serde_saphyr::budget::{Budget, BudgetBreach};
use serde_saphyr::{Error, Options};

/// For settings, which are parsed on a small stack.
const MAX_DEPTH: usize = 32;
/// How much more text than twice its own a YAML document may yield through aliases.
const ALIAS_ALLOWANCE: usize = 4 << 20;

/// UTF-8, or UTF-16 after a byte order mark.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub fn read_text(source: impl Read, max_mebibytes: usize) -> Result<String> {
    let (mut bytes, limit) = (Vec::new(), max_mebibytes << 20);
    decoded(source).take(limit as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limit, "it is larger than the limit of {max_mebibytes} MiB");
    Ok(String::from_utf8_lossy_owned(bytes))
}

/// For YAML of this many bytes. The caller limits those, so this only has to limit depth and aliases.
pub fn yaml_budget(size: usize, max_depth: usize) -> Budget {
    let mut budget = Budget::default();
    budget.max_reader_input_bytes = None;
    (budget.max_events, budget.max_nodes, budget.max_documents) = (usize::MAX, usize::MAX, usize::MAX);
    budget.max_total_scalar_bytes = size.saturating_mul(2).saturating_add(ALIAS_ALLOWANCE);
    budget.max_depth = max_depth;
    budget.enforce_alias_anchor_ratio = false;
    budget
}

/// The documents that are not empty.
pub fn yaml_documents<T: DeserializeOwned>(text: &str, mut options: Options) -> Result<Vec<T>> {
    (options.with_snippet, options.budget) = (false, Some(yaml_budget(text.len(), MAX_DEPTH)));
    serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| anyhow!(describe_yaml(&error, text.as_bytes(), 0, MAX_DEPTH)))
}

/// `text` is as much of the document's start as is at hand.
pub fn describe_yaml(error: &Error, text: &[u8], lines_before: u64, max_depth: usize) -> String {
    let place = error.location().map(|at| format!(" at line {}, column {}", lines_before + at.line(), at.column()));
    let (problem, hint) = match error {
        Error::IOError { cause } => return cause.to_string(),
        Error::SerdeUnknownField { field, expected, .. } => ("unknown field".into(), suggestion(field, expected)),
        error => {
            (yaml_problem(error, max_depth), error.location().map_or("", |at| unseen_cause(text, at.line())).into())
        }
    };
    format!("{problem}{}{hint}", place.unwrap_or_default())
}

/// Text from an editor or a web page can look right and not be. The parser may notice a line early or late.
fn unseen_cause(text: &[u8], line: u64) -> &'static str {
    let before = usize::try_from(line.saturating_sub(2)).unwrap_or(usize::MAX);
    let causes = text.split(|byte| *byte == b'\n').skip(before).take(3).filter_map(|line| match line {
        _ if line.iter().take_while(|byte| b" \t".contains(byte)).any(|byte| *byte == b'\t') => {
            Some("; a line there is indented with a tab")
        }
        _ if memchr::memmem::find(line, "\u{a0}".as_bytes()).is_some() => Some("; a line there has a no-break space"),
        _ if line.starts_with(b"```") => Some("; a line there is a Markdown fence"),
        _ => None,
    });
    causes.last().unwrap_or_default()
}

pub fn too_deep(max_depth: usize) -> String {
    format!("it is nested deeper than the limit of {max_depth} levels")
}

fn yaml_problem(error: &Error, max_depth: usize) -> String {
    match error {
        Error::AliasError { error, .. } | Error::WithSnippet { error, .. } => yaml_problem(error, max_depth),
        Error::Message { msg, .. } => without_content(msg),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(max_depth),
        Error::ExternalMessage { msg, .. } if msg.contains("recursion limit") => too_deep(max_depth),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => "its aliases repeat more text than the limit allows".into(),
        Error::SerdeInvalidType { expected, .. } | Error::SerdeInvalidValue { expected, .. } => expectation(expected),
        Error::Unexpected { expected, .. } | Error::InvalidScalar { ty: expected, .. } => expectation(expected),
        Error::NullIntoString { .. } => expectation("string"),
        Error::InvalidBooleanStrict { .. } => expectation("boolean"),
        Error::SerdeUnknownVariant { expected, .. } => expectation(&expected.join(" or ")),
        Error::SerdeMissingField { field, .. } => format!("missing field `{field}`"),
        Error::DuplicateMappingKey { .. } => "a key is repeated".into(),
        Error::UnknownAnchor { .. } => "a value that starts with * needs quotes".into(),
        Error::Eof { .. } => "it ends too early".into(),
        _ => "it is not valid YAML".into(),
    }
}

/// A slip of two letters is no secret, and is easier to find by name.
fn suggestion(field: &str, known: &[&str]) -> String {
    let is_near = |name: &&&str| field.len() <= name.len() + 2 && strsim::damerau_levenshtein(field, name) <= 2;
    match known.iter().find(is_near) {
        Some(name) => format!(": {field:?}; did you mean {name}?"),
        None => format!("; the fields are {}", known.join(", ")),
    }
}

/// One of serde's messages, or a type's own, less the value that it quotes.
pub fn without_content(message: &str) -> String {
    let quotes = ['"', '`', '\''];
    match message.rsplit_once(", expected ") {
        Some((_, expected)) if message.starts_with("invalid ") || message.starts_with("unknown ") => {
            expectation(expected)
        }
        _ if message.starts_with("missing field") || message.starts_with("duplicate field") => message.to_owned(),
        _ if message.starts_with("EOF while") => "it is cut short".into(),
        // Only a timestamp's parser words its errors so.
        _ if message.starts_with("failed to ") => expectation("a time such as 2025-01-31T12:00:00Z"),
        _ if message.starts_with("expected `") || !message.contains(quotes) => message.to_owned(),
        _ => "a value is not valid".into(),
    }
}

/// In the words of JSON and YAML, not of Rust.
fn expectation(expected: &str) -> String {
    let plain = match expected {
        "i32" | "i64" => "a whole number",
        "u16" | "u32" | "u64" => "a whole number that is not negative or too large",
        "boolean" => "true or false",
        _ if expected.starts_with("struct ") || expected.starts_with("mapping") => "a map",
        _ if expected.contains("sequence") => "a list",
        _ if expected.starts_with("string") => "a string",
        other => other,
    };
    format!("expected {plain}")
}
