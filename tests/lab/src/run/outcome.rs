//! A finished run, and assertions about it.

use std::fmt;
use std::process::ExitStatus;
use std::time::Duration;

use super::report::{Report, Severity};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Error = 1,
    Usage = 2,
    Blocked = 3,
    Incomplete = 4,
    Declined = 5,
    Interrupted = 130,
}

pub struct Outcome {
    pub status: ExitStatus,
    /// On a terminal, this holds stderr too.
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Outcome {
    pub fn is(&self, exit: Exit) -> bool {
        self.status.code() == Some(exit as i32)
    }

    #[track_caller]
    pub fn report(&self) -> Report {
        match serde_json::from_str(&self.stdout) {
            Ok(report) => report,
            Err(error) => panic!("stdout is not one report: {error}\n{self}"),
        }
    }

    /// Asserts that a finding has this code and severity, and mentions the text.
    #[track_caller]
    pub fn finds(self, code: &str, severity: Severity, text: &str) -> Self {
        let found = self
            .report()
            .findings_of(code)
            .iter()
            .any(|finding| finding.severity == severity && finding.mentions(text));
        assert!(found, "no {severity:?} {code} mentions {text:?}\n{self}");
        self
    }

    /// Asserts that no finding with this code mentions the text.
    #[track_caller]
    pub fn finds_no(self, code: &str, text: &str) -> Self {
        let found = self.report().findings_of(code).iter().any(|finding| finding.mentions(text));
        assert!(!found, "a {code} mentions {text:?}\n{self}");
        self
    }

    /// Asserts that stdout or stderr holds the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "it never says {text:?}\n{self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}
