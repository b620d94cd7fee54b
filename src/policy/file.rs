//! The policy file.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::marker::PhantomData;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer, de};

use super::{LeaveRule, Moving, Order, Pattern, Policy, Rule};
use crate::input;
use crate::snapshot::List;
use crate::text;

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
    surge: Workloads,
    no_surge: Workloads,
    traffic_delay: Option<Parsed<Time>>,
    wait_for_jobs: Option<bool>,
    no_wait_ready: Option<bool>,
    timeout: Option<Parsed<Time>>,
    stall_timeout: Option<Parsed<Time>>,
    restore_on_failure: Option<bool>,
    leave_load_balancers: Option<Parsed<Time>>,
}

struct Time(Duration);

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(text::duration(text)?))
    }
}

/// `true` for all of them, or a list of patterns.
#[derive(Default)]
struct Workloads {
    all: Option<bool>,
    named: Vec<Pattern>,
}

impl<'de> Deserialize<'de> for Workloads {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> de::Visitor<'de> for Either {
            type Value = Workloads;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("true, false or a list of patterns")
            }

            fn visit_unit<E>(self) -> Result<Workloads, E> {
                Ok(Workloads::default())
            }

            fn visit_bool<E>(self, all: bool) -> Result<Workloads, E> {
                Ok(Workloads { all: Some(all), named: Vec::new() })
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, entries: A) -> Result<Workloads, A::Error> {
                let entries = Vec::deserialize(de::value::SeqAccessDeserializer::new(entries))?;
                Ok(Workloads { all: None, named: values(&entries) })
            }
        }

        deserializer.deserialize_any(Either)
    }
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
                f.write_str("a value, written as on the command line")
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
        let options = serde_saphyr::options! { strict_booleans: true, coerce_quoted_scalars: true };
        let mut policy = Self::default();
        for document in input::yaml_documents::<Document>(&text, options)? {
            let OrderSection { first, last } = document.order.unwrap_or_default();
            let time = |value: Option<Parsed<Time>>| value.map(|Parsed(Time(duration))| duration);
            let moving = Moving {
                surge: document.surge.all,
                no_surge: document.no_surge.all,
                traffic_delay: time(document.traffic_delay),
                wait_for_jobs: document.wait_for_jobs,
                no_wait_ready: document.no_wait_ready,
                timeout: time(document.timeout),
                stall_timeout: time(document.stall_timeout),
                restore_on_failure: document.restore_on_failure,
                leave_load_balancers: time(document.leave_load_balancers),
            };
            ensure!((moving.surge, moving.no_surge) != (Some(true), Some(true)), "surge and noSurge are both true");
            policy.extend(Self {
                allow: values(&document.allow),
                deny: values(&document.deny),
                leave: values(&document.leave),
                surge: document.surge.named,
                no_surge: document.no_surge.named,
                order: Order { first: values(&first), last: values(&last) },
                moving,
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
    fn it_holds_the_flags_for_moving_pods() {
        let text = "surge: true\nnoSurge: [shop/deployment/db]\ntrafficDelay: 0\ntimeout: 1m30s\nwaitForJobs: true";
        let Policy { moving, no_surge, .. } = Policy::parse(text.as_bytes()).unwrap();
        assert_eq!((moving.surge, no_surge.len(), moving.wait_for_jobs), (Some(true), 1, Some(true)));
        assert_eq!((moving.traffic_delay, moving.timeout), (Some(Duration::ZERO), Some(Duration::from_secs(90))));
        for wrong in ["timeout: 30", "surge: web", "surge: [web]", "waitForJobs: 1"] {
            assert!(error(wrong).contains("line 1"), "{wrong}: {}", error(wrong));
        }
        assert!(error("surge: true\nnoSurge: true").contains("both"));
    }

    #[test]
    fn a_template_may_quote_every_value() {
        let parse = |text: &str| Policy::parse(text.as_bytes()).unwrap();
        let quoted = "waitForJobs: \"true\"\nnoWaitReady: 'false'\ntrafficDelay: '0'";
        assert_eq!(parse(quoted), parse(&quoted.replace(['"', '\''], "")));
    }

    #[test]
    fn an_empty_file_or_list_is_an_empty_policy() {
        for text in ["", "# nothing yet\n", "allow:\norder:\nsurge:\n"] {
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
            order: @|surge: @|surge: [@]|timeout: @|allow: *@|allow: !@ [|allow: '@|\"@\\q\"|{deny: [], deny: [@]}|allow: [\"a\\\"@\"]|[@]";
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
