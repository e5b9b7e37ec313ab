//! The clock that times every task: the CPU's counter where it is reliable, at less than half the cost of `Instant`.
//!
//! It does not promise order across cores, so differences saturate, and deadlines use `Instant` instead.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use crate::sync::Counter;

/// A reading of a [`Clock`], in its own ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp(pub(crate) u64);

#[derive(Clone, Debug)]
pub(crate) struct Clock {
    source: Counter,
    /// Nanoseconds per tick, with 32 fractional bits. Converting here, not in quanta, lets it inline.
    scale: u64,
}

impl Clock {
    /// The first call in a process calibrates the counter.
    pub(crate) fn new() -> Self {
        static SHARED: OnceLock<Clock> = OnceLock::new();
        let calibrate = || {
            let source = Counter::new();
            Self { scale: source.delta_as_nanos(0, 1 << 32).max(1), source }
        };
        SHARED.get_or_init(calibrate).clone()
    }

    #[inline]
    pub(crate) fn now(&self) -> Stamp {
        Stamp(self.source.raw())
    }

    #[inline]
    pub(crate) fn nanos_between(&self, start: Stamp, end: Stamp) -> u64 {
        ((u128::from(end.0.saturating_sub(start.0)) * u128::from(self.scale)) >> 32) as u64
    }

    pub(crate) fn between(&self, start: Stamp, end: Stamp) -> Duration {
        Duration::from_nanos(self.nanos_between(start, end))
    }

    pub(crate) fn since(&self, start: Stamp) -> Duration {
        self.between(start, self.now())
    }

    /// The reading that this clock gave `age` ago.
    pub(crate) fn ago(&self, age: Duration) -> Stamp {
        let ticks = (u128::from(saturating_nanos(age)) << 32) / u128::from(self.scale);
        Stamp(self.now().0.saturating_sub(ticks.try_into().unwrap_or(u64::MAX)))
    }
}

pub(crate) fn saturating_nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn unix_seconds(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}
