//! Passes on each distinct `Warning` header once.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
};

use http::{HeaderMap, header::WARNING};

use super::{Notice, Notify};

pub struct Warnings {
    seen: Mutex<HashSet<String>>,
    notify: Notify,
}

impl Warnings {
    pub(super) fn new(notify: Notify) -> Self {
        Self { seen: Mutex::default(), notify }
    }

    pub fn any(&self) -> bool {
        !self.seen.lock().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    pub(super) fn report(&self, headers: &HeaderMap) {
        for header in headers.get_all(WARNING) {
            for text in texts(&String::from_utf8_lossy(header.as_bytes())) {
                if self.seen.lock().unwrap_or_else(PoisonError::into_inner).insert(text.clone()) {
                    (self.notify)(Notice::ServerWarning(text));
                }
            }
        }
    }
}

/// A header is a list of `CODE AGENT "TEXT" ["DATE"]`. Kubernetes uses code 299; the others
/// come from caches.
fn texts(header: &str) -> Vec<String> {
    let mut texts = Vec::new();
    let mut rest = header;
    while let Some((before, quoted)) = rest.split_once('"') {
        let mut characters = quoted.chars();
        let mut text = String::new();
        while let Some(character) = characters.next() {
            match character {
                '"' => break,
                '\\' => text.extend(characters.next()),
                _ => text.push(character),
            }
        }
        if before.trim_start_matches([',', ' ']).starts_with("299 ") && !text.is_empty() {
            texts.push(text);
        }
        rest = characters.as_str();
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_may_hold_several_warnings() {
        let header = r#"299 - "a, \"b\"" "Sat, 01 Jan", 110 cache "stale",299 - "café""#;
        assert_eq!(texts(header), [r#"a, "b""#, "café"]);
        assert!(texts("299 - unquoted").is_empty());
    }
}
