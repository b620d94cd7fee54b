//! Flag values in kubectl's syntax.

use clap::builder::{BoolishValueParser, TypedValueParser};
use std::str::FromStr;

use crate::policy::Pattern;
use crate::snapshot::{Key, Labels, Operator, Requirement, Selector, Str};

pub use crate::text::duration;

/// It goes into a Node's annotation and its Events, which are small.
const LONGEST_REASON: usize = 500;

/// The value of a flag that is for all pods, as a boolean, or for some.
#[derive(Clone, Debug)]
pub enum Pods {
    All(bool),
    Some(Pattern),
}

impl FromStr for Pods {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let boolean = BoolishValueParser::new().parse_ref(&clap::Command::default(), None, text.as_ref());
        boolean.map(Self::All).or_else(|_| text.parse().map(Self::Some))
    }
}

impl Pods {
    /// As with any boolean, the last one wins.
    pub fn for_all(values: &[Self]) -> Option<bool> {
        values.iter().rev().find_map(|value| if let Self::All(is_on) = value { Some(*is_on) } else { None })
    }

    pub fn patterns(values: &[Self]) -> Vec<Pattern> {
        values
            .iter()
            .filter_map(|value| if let Self::Some(pattern) = value { Some(pattern.clone()) } else { None })
            .collect()
    }
}

/// A command line, split as a shell would.
#[derive(Clone, Debug)]
pub struct Words(pub Vec<String>);

impl FromStr for Words {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let words = shlex::split(text).ok_or("a quote is not closed")?;
        if words.first().is_some_and(|program| !program.is_empty()) {
            Ok(Self(words))
        } else {
            Err("the command is empty")
        }
    }
}

pub fn reason(text: &str) -> Result<String, String> {
    match text.chars().count() <= LONGEST_REASON {
        true => Ok(text.trim().to_owned()),
        false => Err(format!("expected at most {LONGEST_REASON} characters")),
    }
}

pub fn key(text: &str) -> Result<Key, &'static str> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
    };
    let halves = text.split_once('/').filter(|(namespace, name)| is_name(namespace) && is_name(name));
    halves.map(|(namespace, name)| Key::new(namespace, name)).ok_or("expected NAMESPACE/NAME")
}

pub fn selector(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Ok(Selector::default());
    }
    let mut is_in_set = false;
    let terms = text.split(|c| {
        is_in_set = c == '(' || (is_in_set && c != ')');
        c == ',' && !is_in_set
    });
    let parse = |term: &str| {
        requirement(term.trim())
            .ok_or_else(|| format!("{:?} is not like app=web, app!=web, app in (a,b) or !app", term.trim()))
    };
    Ok(Selector { match_labels: Labels::default(), match_expressions: terms.map(parse).collect::<Result<_, _>>()? })
}

fn requirement(term: &str) -> Option<Requirement> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let (is_negated, term) = term.strip_prefix('!').map_or((false, term), |rest| (true, rest.trim_start()));
    let (key, rest) = term.split_at(term.find(|c| !is_word(c) && c != '/').unwrap_or(term.len()));
    let rest = rest.trim_start();
    let one = |sign: &str, operator| Some((operator, vec![rest.strip_prefix(sign)?.trim()]));
    let number = |sign, operator| {
        one(sign, operator).filter(|(_, values)| values.iter().all(|value| value.parse::<i64>().is_ok()))
    };
    let set = |word: &str, operator| {
        let values = rest.strip_prefix(word)?.trim_start().strip_circumfix('(', ')')?;
        Some((operator, values.split(',').map(str::trim).collect()))
    };
    let (operator, values) = match (is_negated, rest) {
        (true, "") => (Operator::DoesNotExist, Vec::new()),
        (false, "") => (Operator::Exists, Vec::new()),
        (true, _) => return None,
        (false, _) => {
            (one("==", Operator::In).or_else(|| one("=", Operator::In)).or_else(|| one("!=", Operator::NotIn)))
                .or_else(|| number(">", Operator::Gt).or_else(|| number("<", Operator::Lt)))
                .or_else(|| set("in", Operator::In).or_else(|| set("notin", Operator::NotIn)))?
        }
    };
    let is_valid = !key.is_empty() && values.iter().all(|value| value.chars().all(is_word));
    is_valid.then(|| Requirement { key: key.into(), operator, values: values.into_iter().map(Str::from).collect() })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn selectors_read_as_in_kubectl() {
        let labels = Labels::from_iter([("app", "web"), ("example.com/tier", "3"), ("bare", "")]);
        let matches = |text: &str| selector(text).unwrap().matches(&labels);
        let hits = [
            "",
            "app",
            "!db",
            "app==web",
            " app = web , bare=",
            "db!=x",
            "app in (a, web),db notin (x)",
            "example.com/tier>2",
        ];
        let misses = ["db", "!app", "app=we", "app!=web", "app notin (web)", "app=web,db=x", "example.com/tier<3"];
        assert!(hits.into_iter().all(matches));
        assert!(!misses.into_iter().any(matches));
    }

    #[test]
    fn a_broken_selector_selects_nothing_by_accident() {
        for text in [
            "=web",
            "app=web,",
            ",",
            "app in a",
            "app in (a",
            "app web",
            "!app=web",
            "app=a b",
            "app>x",
            "a=b&c=d",
            "é",
        ] {
            assert!(selector(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_selector_survives_being_written_out() {
        let mut rng = fastrand::Rng::with_seed(7);
        let pieces = ["a", "b/c", "=", "!=", "!", ",", " in ", " notin ", "(", ")", "1", ">", " "];
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(1..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            if let Ok(parsed) = selector(&text) {
                assert_eq!(selector(&parsed.to_string()), Ok(parsed), "{text}");
            }
        }
    }

    #[test]
    fn durations_need_a_unit() {
        assert_eq!(duration("1m30s"), Ok(Duration::from_secs(90)));
        assert_eq!(duration("0"), Ok(Duration::ZERO));
        assert!(["", "30", "-5s", "1d", "9999999999999h"].into_iter().all(|text| duration(text).is_err()));
    }
}
