//! The policy file.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::marker::PhantomData;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Deserializer, de};

use super::{LeaveRule, Order, PodGlob, Policy, Rule};
use crate::snapshot::List;

const SIZE_LIMIT: u64 = 1 << 20;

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
    first: List<Parsed<PodGlob>>,
    last: List<Parsed<PodGlob>>,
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
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Text(PhantomData)).map(Self)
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
        let mut text = String::new();
        DecodeReaderBytesBuilder::new().strip_bom(true).build(source).take(SIZE_LIMIT + 1).read_to_string(&mut text)?;
        ensure!(text.len() as u64 <= SIZE_LIMIT, "it is larger than the limit of 1 MiB");
        let mut policy = Self::default();
        for document in serde_yaml::Deserializer::from_str(&text) {
            let Document { allow, deny, leave, order, .. } = Option::deserialize(document)?.unwrap_or_default();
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
        for (text, wrong) in [("deny: []\n\nalow: []\n", "alow"), ("allow:\n- outage\n- outtage\n", "outtage")] {
            assert!(error(text).contains(wrong) && error(text).contains("line 3"), "{}", error(text));
        }
    }

    #[test]
    fn an_endless_file_is_refused() {
        assert!(Policy::parse(std::io::repeat(b' ')).unwrap_err().to_string().contains("limit"));
    }
}
