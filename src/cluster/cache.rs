//! A snapshot that stays current: by watches where it may, by polling where it may not.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::cluster::Api;
use crate::cluster::read::{self, Reading, Scope};
use crate::cluster::watch::{Change, Watches};
use crate::event::Waiting;
use crate::snapshot::{Kind, Snapshot};

const QUICKEST_POLL: Duration = Duration::from_millis(400);
const SLOWEST_RETRY: Duration = Duration::from_secs(3);
const FIRST_SILENCE: Duration = Duration::from_secs(10);
/// Timers in the drain, such as a retry or `minReadySeconds`, are no finer than this.
const TICK: Duration = Duration::from_millis(100);

pub struct Cache {
    api: Api,
    scope: Scope,
    kinds: Vec<Kind>,
    reading: Reading,
    watches: Option<Watches>,
    /// Watches that were denied in a row. One denial can be a restarting server's.
    denials: u32,
    /// The least time between two reads. It grows while the server keeps failing.
    pause: Duration,
    next_read: Option<Instant>,
    last_read: Option<Instant>,
    last_heard: Instant,
    tolerated_silence: Duration,
    /// Why the snapshot cannot be relied on, and since when.
    trouble: Option<(String, Instant)>,
}

pub enum Freshness {
    JustRead,
    Current,
    Unknown,
}

impl Cache {
    pub fn start(api: &Api, scope: Scope, kinds: Vec<Kind>, reading: Reading) -> Self {
        let watches = Some(Watches::start(api, &reading, &kinds));
        Self {
            api: api.clone(),
            scope,
            kinds,
            reading,
            watches,
            denials: 0,
            pause: QUICKEST_POLL,
            next_read: None,
            last_read: None,
            last_heard: Instant::now(),
            tolerated_silence: FIRST_SILENCE,
            trouble: None,
        }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.reading.snapshot
    }

    pub fn snapshot_mut(&mut self) -> &mut Snapshot {
        &mut self.reading.snapshot
    }

    /// Has the next `refresh` read everything again, though not in a tight loop.
    pub fn ask_for_read(&mut self) {
        let pause = self.pause;
        self.next_read.get_or_insert_with(|| self.last_read.map_or_else(Instant::now, |last| last + pause));
    }

    /// For when a change is due. A watch can die without a sound, so a long silence is checked, ever more rarely.
    pub fn doubt_silence(&mut self) {
        if self.last_heard.elapsed() > self.tolerated_silence {
            (self.last_heard, self.tolerated_silence) = (Instant::now(), self.tolerated_silence * 2);
            self.ask_for_read();
        }
    }

    /// For a time in which nobody will take the changes.
    pub fn stop(&mut self) {
        self.watches = None;
    }

    pub fn distrust(&mut self, why: String) {
        self.watches = None;
        self.trouble = Some((why, self.trouble.take().map_or_else(Instant::now, |(_, since)| since)));
        self.ask_for_read();
    }

    fn back_off(&mut self, why: String, asked: Option<Duration>) {
        let is_repeat = self.last_read.is_some_and(|last| last.elapsed() < SLOWEST_RETRY);
        self.pause = if is_repeat { (self.pause * 3 / 2).min(SLOWEST_RETRY) } else { QUICKEST_POLL };
        self.distrust(why);
        self.next_read = self.next_read.max(asked.map(|delay| Instant::now() + delay));
    }

    pub fn trouble(&self) -> Option<Waiting> {
        self.trouble.as_ref().map(|(why, since)| Waiting::of_run(format!("paused: {why}"), since.elapsed()))
    }

    pub async fn refresh(&mut self) -> Freshness {
        let started = Instant::now();
        if self.next_read.is_none_or(|due| started < due) {
            return if self.trouble.is_some() { Freshness::Unknown } else { Freshness::Current };
        }
        let reading = read::read(&self.api, &self.scope, Some(&self.reading.snapshot)).await;
        (self.next_read, self.last_read) = (None, Some(Instant::now()));
        match reading {
            Ok(reading) => (self.reading, self.watches, self.trouble) = (reading, None, None),
            Err(error) => {
                self.back_off(format!("{error:#}"), None);
                return Freshness::Unknown;
            }
        }
        if self.is_polling() {
            self.pause = QUICKEST_POLL;
            self.next_read = Some(Instant::now() + QUICKEST_POLL.max(started.elapsed() * 2));
        }
        Freshness::JustRead
    }

    fn is_polling(&self) -> bool {
        self.denials >= 2
    }

    /// Returns when there may be something new. Safe to cancel.
    pub async fn changed(&mut self) {
        // Started only now, since the read that ends a drain needs none.
        if self.watches.is_none() && self.trouble.is_none() && !self.is_polling() {
            self.watches = Some(Watches::start(&self.api, &self.reading, &self.kinds));
        }
        let tick = sleep_until(self.next_read.into_iter().fold(Instant::now() + TICK, Instant::min));
        let Some(watches) = &mut self.watches else { return tick.await };
        let changes = tokio::select! {
            changes = watches.next() => changes,
            () = tick => return,
        };
        self.last_heard = Instant::now();
        for change in changes {
            match change {
                Change::Apply(apply) => apply(&mut self.reading.snapshot),
                Change::Broken(error) => {
                    self.denials = if error.is(403) || error.is(405) { self.denials + 1 } else { 0 };
                    return self.back_off(error.to_string(), error.retry_after());
                }
            }
        }
    }
}
