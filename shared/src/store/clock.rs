//! Redis's clock as seen from here. It is the only one that every process shares.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use tokio::time::Instant;

use crate::time::{Timestamp, micros};

pub(crate) struct RedisClock {
    origin: Instant,
    /// Redis's time at `origin`.
    offset: AtomicI64,
}

impl RedisClock {
    pub fn new() -> Self {
        Self { origin: Instant::now(), offset: Timestamp::now().0.into() }
    }

    /// Redis read `theirs` at some point between `asked` and now. The estimate moves only as far as it must to agree,
    /// so a slow reply cannot disturb it and a stepped clock is followed at once.
    pub fn observe(&self, asked: Instant, theirs: Timestamp) {
        let at_most = theirs.0 - micros(asked - self.origin);
        let at_least = theirs.0 - micros(self.origin.elapsed());
        self.offset.fetch_max(at_least, Relaxed);
        self.offset.fetch_min(at_most, Relaxed);
    }

    /// When Redis's clock reads `time`.
    pub fn instant(&self, time: Timestamp) -> Instant {
        self.origin + time.since(Timestamp(self.offset.load(Relaxed)))
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.offset.load(Relaxed)) + self.origin.elapsed()
    }
}
