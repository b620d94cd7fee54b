//! Tells from its lines alone whether a file that no parser takes may hold objects that a plan needs.

use std::collections::BTreeMap;

use crate::snapshot::Kind;

/// A ConfigMap is only one sign of an autoscaler among several, and is what redaction breaks most.
pub fn is_needed(kind: Kind) -> bool {
    kind != Kind::ConfigMap
}

#[derive(Default)]
pub struct Survey {
    /// For each indentation at which a `kind` stands, whether one of them is needed.
    levels: BTreeMap<usize, bool>,
    has_mixed_list: bool,
    /// From the line before.
    api_version: Option<String>,
}

impl Survey {
    pub fn observe(&mut self, dropped_indentation: usize, line: &[u8]) {
        if line.contains(&0) {
            // UTF-16 without its mark.
            return self.observe(0, &line.iter().copied().filter(|byte| *byte != 0).collect::<Vec<_>>());
        }
        let api_version = self.api_version.take();
        for name in values_of("kind", line) {
            let level = dropped_indentation + line.iter().take_while(|byte| b" \t-".contains(byte)).count();
            self.has_mixed_list |= name == "List";
            let name = name.trim_suffix("List");
            let kind = api_version.as_ref().map_or(name.parse().ok(), |version| Kind::of(version, name));
            *self.levels.entry(level).or_default() |= kind.is_some_and(is_needed);
        }
        // On one line with others, it is that line's own.
        self.api_version =
            values_of("apiVersion", line).next().filter(|_| values_of("kind", line).next().is_none()).map(Into::into);
    }

    /// Deeper kinds only refer to objects, as an event or an owner reference does. `None` if no kind shows.
    pub fn may_hold_needed_kinds(&self) -> Option<bool> {
        let own_levels = 1 + usize::from(self.has_mixed_list);
        (self.levels.len() >= own_levels).then(|| self.levels.values().take(own_levels).any(|is_needed| *is_needed))
    }
}

/// Whether in JSON or in YAML.
fn values_of<'l>(key: &'static str, line: &'l [u8]) -> impl Iterator<Item = &'l str> {
    let skip_marks = |text: &'l [u8]| &text[text.iter().take_while(|byte| b" \"'".contains(byte)).count()..];
    memchr::memchr_iter(key.as_bytes()[0], line).filter_map(move |at| {
        let value = skip_marks(skip_marks(line[at..].strip_prefix(key.as_bytes())?).strip_prefix(b":")?);
        let length = value.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"./-".contains(byte)).count();
        str::from_utf8(&value[..length]).ok().filter(|value| !value.is_empty())
    })
}
