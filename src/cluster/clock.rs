//! The time on the cluster. Grace periods and Leases are in its time, and a laptop's can be far off.

use std::sync::OnceLock;
use std::time::Instant;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};

/// The `Date` header has whole seconds and takes time to arrive, so less than this means nothing.
const NOTICEABLE_SKEW: SignedDuration = SignedDuration::from_secs(3);

pub struct Clock {
    started: (Instant, Timestamp),
    skew: OnceLock<SignedDuration>,
}

impl Clock {
    pub fn start() -> Self {
        Self { started: (Instant::now(), Timestamp::now()), skew: OnceLock::new() }
    }

    pub fn now(&self) -> Timestamp {
        let local = self.local();
        local.checked_add(self.skew.get().copied().unwrap_or_default()).unwrap_or(local)
    }

    pub fn has_heard(&self) -> bool {
        self.skew.get().is_some()
    }

    fn local(&self) -> Timestamp {
        let (instant, time) = self.started;
        time.checked_add(instant.elapsed()).unwrap_or(time)
    }

    pub fn learn(&self, date_header: &[u8]) {
        if self.skew.get().is_none()
            && let Ok(server) = DateTimeParser::new().parse_timestamp(date_header)
        {
            let skew = server.duration_since(self.local());
            self.skew.get_or_init(|| if skew.abs() > NOTICEABLE_SKEW { skew } else { SignedDuration::ZERO });
        }
    }
}
