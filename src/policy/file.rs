//! The policy file.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::marker::PhantomData;
use std::path::Path;
use std::str::FromStr;

use anyhow::Context;
use serde::{Deserialize, Deserializer, de};

use super::{LeaveRule, Order, Pattern, Policy, Rule};
use crate::input;
use crate::snapshot::List;

const MAX_MEBIBYTES: usize = 1;
/// Over twice the longest code, namespace and pod name together.
const MAX_RULE_BYTES: usize = 1024;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Document {
    #[serde(rename = "apiVersion")]
    _version: Option<Version>,
    allow: List<Parsed<Rule>>,
    deny: List<Parsed<Rule>>,
    leave: List<Parsed<LeaveRule>>,
    order: Option<OrderSection>,
}

#[derive(Deserialize)]
enum Version {
    #[serde(rename = "safe-drain/v1")]
    V1,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct OrderSection {
    first: List<Parsed<Pattern>>,
    last: List<Parsed<Pattern>>,
}

/// Parses inside the visitor, where an error still has the line of its own entry.
struct Parsed<T>(T);

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text<T>(PhantomData<T>);

        impl<T: FromStr<Err = String>> de::Visitor<'_> for Text<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a rule, written as on the command line")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
                if text.len() > MAX_RULE_BYTES {
                    return Err(E::custom(format_args!("a rule is longer than the limit of {MAX_RULE_BYTES} bytes")));
                }
                text.parse().map_err(|problem: String| E::custom(without_the_rule(&problem)))
            }
        }

        deserializer.deserialize_str(Text(PhantomData)).map(Self)
    }
}

/// On the command line the problem opens with the rule in quotes. Here its line stands for it.
fn without_the_rule(problem: &str) -> String {
    match problem.rsplit_once('"') {
        Some((_, complaint)) => format!("the rule{complaint}"),
        None => problem.to_owned(),
    }
}

fn values<T: Clone>(list: &[Parsed<T>]) -> Vec<T> {
    list.iter().map(|entry| entry.0.clone()).collect()
}

impl Policy {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let read = || Self::parse(File::open(path)?);
        read().with_context(|| format!("cannot read the policy {}", path.display()))
    }

    fn parse(source: impl Read) -> anyhow::Result<Self> {
        let text = input::read_text(source, MAX_MEBIBYTES)?;
        let options = serde_saphyr::options! { strict_booleans: true };
        let mut policy = Self::default();
        for Document { allow, deny, leave, order, .. } in input::yaml_documents(&text, options)? {
            let OrderSection { first, last } = order.unwrap_or_default();
            policy.extend(Self {
                allow: values(&allow),
                deny: values(&deny),
                leave: values(&leave),
                order: Order { first: values(&first), last: values(&last) },
                ..Self::default()
            });
        }
        Ok(policy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = "apiVersion: safe-drain/v1\nallow:\n  - local-scratch\n  - local-storage=ci/*\n\
        deny: [outage]\nleave: [shop/cache-*]\norder:\n  first: [edge/*]\n  last: [db/*]\n";

    fn error(text: &str) -> String {
        Policy::parse(text.as_bytes()).unwrap_err().to_string()
    }

    #[test]
    fn version_1_opens_whole_however_it_was_saved() {
        let policy = Policy::parse(VERSION_1.as_bytes()).unwrap();
        let Policy { allow, deny, leave, order, .. } = &policy;
        assert_eq!([allow.len(), deny.len(), leave.len(), order.first.len(), order.last.len()], [2, 1, 1, 1, 1]);
        let windows = format!("\u{feff}---\r\n{}---\r\n", VERSION_1.replace('\n', "\r\n"));
        let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(Policy::parse(windows.as_bytes()).unwrap(), policy);
        assert_eq!(Policy::parse(wide.as_slice()).unwrap(), policy);
    }

    #[test]
    fn an_empty_file_or_list_is_an_empty_policy() {
        for text in ["", "# nothing yet\n", "allow:\norder:\n"] {
            assert_eq!(Policy::parse(text.as_bytes()).unwrap(), Policy::default());
        }
    }

    #[test]
    fn a_mistake_names_its_line() {
        for (text, meant) in [("deny: []\n\nalow: []\n", "allow"), ("allow:\n- outage\n- outtage\n", "outage")] {
            assert!(
                error(text).contains(&format!("mean {meant}")) && error(text).contains("line 3"),
                "{}",
                error(text)
            );
        }
    }

    #[test]
    fn an_error_quotes_nothing_of_the_file() {
        let shapes = "@|@: 1|allow@: 1|allow: @|allow: [@]|allow: [outage=@]|leave: ['@/[']|allow: [{@: 1}]|apiVersion: @|\
            order: @|allow: *@|allow: !@ [|allow: '@|\"@\\q\"|{deny: [], deny: [@]}|allow: [\"a\\\"@\"]|[@]";
        for shape in shapes.split('|') {
            let message = error(&shape.replace('@', "hunter2hunter2"));
            assert!(!message.contains("hunter") && message.contains("line 1"), "{shape}: {message}");
        }
    }

    #[test]
    fn a_small_file_cannot_stand_for_a_large_one() {
        let deep = format!("allow: {}", "[".repeat(200_000));
        let long = format!("allow: [{}]", "x".repeat(500_000));
        let aliases = format!("allow: [&a local-storage={}/y, {}]", "x".repeat(900), "*a,".repeat(40_000));
        for text in [deep, long, aliases] {
            assert!(error(&text).contains("limit"), "{}", error(&text));
        }
        let shared = Policy::parse(b"allow: &both [outage]\ndeny: *both".as_slice()).unwrap();
        assert_eq!((shared.allow.len(), shared.deny.len()), (1, 1));
    }

    #[test]
    fn an_endless_file_is_refused() {
        assert!(Policy::parse(std::io::repeat(b' ')).unwrap_err().to_string().contains("limit"));
    }
}
