//! YAML that every reader takes the same way. `serde_yaml` writes version 1.2, and kubectl, Ansible and PyYAML read
//! 1.1, where a node named `no` is false and one named `1_000` a number.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_yaml::Value;

use super::json;

const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

pub fn write(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    block(out, &serde_yaml::to_value(value).map_err(io::Error::other)?, "", 0)
}

/// A JSON string is a YAML string.
pub fn string(text: &str) -> Cow<'_, str> {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c))
        && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text));
    if is_plain { text.into() } else { json::line(&text).into() }
}

/// `lead` opens the first line, and `indent` the others.
fn block(out: &mut dyn Write, value: &Value, lead: &str, indent: usize) -> io::Result<()> {
    let margin = " ".repeat(indent);
    let lead_of = |at| if at == 0 { lead } else { &margin };
    match value {
        Value::Mapping(fields) if !fields.is_empty() => fields.iter().enumerate().try_for_each(|(at, (key, value))| {
            let key = format!("{}{}:", lead_of(at), string(key.as_str().unwrap_or_default()));
            match value {
                Value::Mapping(fields) if !fields.is_empty() => {
                    writeln!(out, "{key}")?;
                    block(out, value, &format!("{margin}  "), indent + 2)
                }
                Value::Sequence(items) if !items.is_empty() => {
                    writeln!(out, "{key}")?;
                    block(out, value, &margin, indent)
                }
                _ => block(out, value, &format!("{key} "), indent),
            }
        }),
        Value::Sequence(items) if !items.is_empty() => items
            .iter()
            .enumerate()
            .try_for_each(|(at, item)| block(out, item, &format!("{}- ", lead_of(at)), indent + 2)),
        Value::String(text) => writeln!(out, "{lead}{}", string(text)),
        other => writeln!(out, "{lead}{}", json::line(other)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_could_be_read_as_something_else_is_quoted() {
        for text in ["no", "On", "y", "NULL", "~", "", "1_000", "12:30", "0777", "1e3", "2027-01-02", ".inf", "<<", "="]
        {
            assert_eq!(string(text), format!("\"{text}\""));
        }
        assert_eq!(string("node-a"), "node-a");
    }

    #[test]
    fn a_document_reads_back_the_same() {
        let value =
            json!({"a": [{"b": [], "c": {}, "d": [[1, null], "x: #y\n\u{9b}"]}, true], "e": {"f": {"g": "no"}}});
        let mut bytes = Vec::new();
        write(&mut bytes, &value).unwrap();
        assert_eq!(serde_yaml::from_slice::<serde_json::Value>(&bytes).unwrap(), value);
    }
}
