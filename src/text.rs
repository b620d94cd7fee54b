//! Small pieces of wording that every layer shares.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

/// "1 pod", "2 pods".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few, and how many more there are.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The two largest units, as kubectl shows ages.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let pair = |large: u64, large_unit, small: u64, small_unit| match seconds % large / small {
        0 => format!("{}{large_unit}", seconds / large),
        rest => format!("{}{large_unit}{rest}{small_unit}", seconds / large),
    };
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => pair(60, 'm', 1, 's'),
        3600..86400 => pair(3600, 'h', 60, 'm'),
        _ => pair(86400, 'd', 3600, 'h'),
    }
}

/// In Go's syntax, and within Go's limit, which also keeps every deadline representable.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const LONGEST: Duration = Duration::from_secs(290 * 365 * 86400);
    let parsed = text.parse::<kube::core::Duration>().ok().filter(|parsed| !text.is_empty() && !parsed.is_negative());
    parsed
        .map(Duration::from)
        .filter(|duration| *duration <= LONGEST)
        .ok_or("expected a duration such as 90s, 15m or 1h30m")
}

/// Zero where `then` is still to come.
pub fn elapsed(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).try_into().unwrap_or_default()
}

/// Up to three candidates that look like a misspelling of the word.
pub fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let word = word.to_lowercase();
    let likeness =
        |candidate: &str| match word.len() > 2 && (candidate.starts_with(&word) || word.starts_with(candidate)) {
            true => 1.0,
            false => strsim::normalized_damerau_levenshtein(&word, candidate),
        };
    let close = candidates.map(|candidate| (likeness(candidate), candidate)).filter(|(likeness, _)| *likeness >= 0.6);
    close.sorted_by(|a, b| b.0.total_cmp(&a.0)).take(3).map(|(_, candidate)| candidate).collect()
}

/// One shell word, for commands that are printed to be pasted.
pub fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@,%".contains(c));
    if is_plain { word.into() } else { shlex::try_quote(word).unwrap_or("''".into()) }
}

/// Whether it could move the cursor, change the terminal or reorder the text around it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let replace = |c: char| if c.is_whitespace() { ' ' } else { char::REPLACEMENT_CHARACTER };
    text.chars().map(|c| if is_unprintable(c) { replace(c) } else { c }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_show_two_units() {
        let shown = [0, 59, 60, 90, 3600, 3725, 90000].map(|seconds| span(Duration::from_secs(seconds)));
        assert_eq!(shown, ["0s", "59s", "1m", "1m30s", "1h", "1h2m", "1d1h"]);
    }

    #[test]
    fn text_from_outside_stays_text() {
        assert_eq!(printable("a\u{1b}[2J\r\nb\u{9b}\u{202e}"), "a\u{fffd}[2J  b\u{fffd}\u{fffd}");
        for word in ["a b", "$(reboot)", "it's", "web-*", "", "a=b/c"] {
            assert_eq!(shlex::split(&quoted(word)), Some(vec![word.to_owned()]));
        }
        assert_ne!(quoted("web-*"), "web-*");
    }
}
