//! The time on the cluster. Grace periods and Leases are in its time, and a laptop's can be far off.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};

use crate::text::elapsed;

/// Less than this is left alone, so that the clock does not jump between two API servers.
const NOTICEABLE_SKEW: SignedDuration = SignedDuration::from_secs(2);
/// The `Date` header is rounded down to this.
const RESOLUTION: SignedDuration = SignedDuration::from_secs(1);

/// A point in this machine's time.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    monotonic: Instant,
    wall: Timestamp,
}

impl Moment {
    pub fn now() -> Self {
        Self { monotonic: Instant::now(), wall: Timestamp::now() }
    }

    pub fn elapsed(self) -> Duration {
        self.until(Self::now())
    }

    /// The monotonic clock stops while a laptop sleeps, and the wall clock can be set back.
    fn until(self, later: Self) -> Duration {
        later.monotonic.saturating_duration_since(self.monotonic).max(elapsed(self.wall, later.wall))
    }
}

pub struct Clock {
    started: Moment,
    /// How far the cluster is ahead. `None` until it has answered.
    skew: Mutex<Option<SignedDuration>>,
}

impl Clock {
    pub fn start() -> Self {
        Self { started: Moment::now(), skew: Mutex::default() }
    }

    pub fn now(&self) -> Timestamp {
        self.at(Moment::now(), self.skew().unwrap_or_default())
    }

    pub fn has_heard(&self) -> bool {
        self.skew().is_some()
    }

    fn skew(&self) -> MutexGuard<'_, Option<SignedDuration>> {
        self.skew.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn at(&self, moment: Moment, skew: SignedDuration) -> Timestamp {
        let local = self.started.wall.checked_add(self.started.until(moment));
        local.and_then(|local| local.checked_add(skew)).unwrap_or(self.started.wall)
    }

    /// Takes in the answer to a request that was sent at that moment.
    pub fn learn(&self, date_header: &[u8], sent: Moment) {
        if let Ok(date) = DateTimeParser::new().parse_timestamp(date_header) {
            self.correct(date, sent, Moment::now());
        }
    }

    /// The header was written between the two moments, so an answer that is merely late proves nothing.
    fn correct(&self, date: Timestamp, sent: Moment, received: Moment) {
        let mut known = self.skew();
        let skew = known.unwrap_or_default();
        let behind_by = date.duration_since(self.at(received, skew));
        let ahead_by = self.at(sent, skew).duration_since(date) - RESOLUTION;
        *known = Some(match () {
            () if behind_by > NOTICEABLE_SKEW => skew + behind_by,
            () if ahead_by > NOTICEABLE_SKEW => skew - ahead_by - RESOLUTION,
            () => skew,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// So many seconds after the clock's start, by each of the machine's clocks.
    fn after(clock: &Clock, monotonic: u64, wall: i64) -> Moment {
        Moment {
            monotonic: clock.started.monotonic + Duration::from_secs(monotonic),
            wall: clock.started.wall + SignedDuration::from_secs(wall),
        }
    }

    /// The skew after an answer with this date, to a request between these times.
    fn hear(clock: &Clock, date: i64, sent: u64, received: u64) -> i64 {
        let moment = |seconds| after(clock, seconds, seconds as i64);
        clock.correct(after(clock, 0, date).wall, moment(sent), moment(received));
        clock.skew().unwrap().as_secs()
    }

    #[test]
    fn time_asleep_counts_and_a_clock_set_back_does_not() {
        let clock = Clock::start();
        assert_eq!(clock.started.until(after(&clock, 1, 600)).as_secs(), 600);
        assert_eq!(clock.started.until(after(&clock, 5, -600)).as_secs(), 5);
    }

    #[test]
    fn every_answer_can_correct_it() {
        let clock = Clock::start();
        assert_eq!(hear(&clock, 1, 0, 0), 0);
        assert_eq!(hear(&clock, 310, 10, 10), 300);
        assert_eq!(hear(&clock, 321, 20, 20), 300);
        assert_eq!(hear(&clock, -70, 30, 30), -100);
    }

    #[test]
    fn a_slow_answer_does_not_move_it() {
        let clock = Clock::start();
        assert_eq!([hear(&clock, 0, 0, 60), hear(&clock, 60, 0, 60)], [0, 0]);
    }
}
