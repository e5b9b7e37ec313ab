//! The timers' own time, which unit tests can drive by hand.

use std::time::{Duration, Instant};

use super::TimerOptions;
use crate::clock::saturating_nanos;
use crate::sync::{Deadline, now};

/// Nanoseconds since the pool was built.
pub(super) type Time = u64;
pub(super) const NEVER: Time = Time::MAX;

/// When a task is to run.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Due {
    After(Duration),
    At(Instant),
}

pub(super) fn later(time: Time, by: Duration) -> Time {
    time.saturating_add(saturating_nanos(by))
}

pub(super) struct TimeSource {
    origin: Instant,
    #[cfg(test)]
    manual: Option<crate::sync::AtomicU64>,
}

impl TimeSource {
    pub(super) fn new(_options: &TimerOptions) -> Self {
        Self {
            origin: now(),
            #[cfg(test)]
            manual: _options.manual_clock.then(Default::default),
        }
    }

    pub(super) fn now(&self) -> Time {
        #[cfg(test)]
        if let Some(manual) = &self.manual {
            return manual.load(crate::sync::SeqCst);
        }
        self.of(now())
    }

    fn of(&self, instant: Instant) -> Time {
        saturating_nanos(instant.saturating_duration_since(self.origin))
    }

    /// A time in the past is `now`.
    pub(super) fn resolve(&self, due: Due, now: Time) -> Time {
        match due {
            Due::After(delay) => later(now, delay),
            Due::At(instant) => self.of(instant).max(now),
        }
    }

    pub(super) fn deadline(&self, time: Time) -> Deadline {
        #[cfg(test)]
        if self.manual.is_some() {
            return if time > self.now() { Deadline::Never } else { Deadline::At(self.origin) };
        }
        Deadline::from_start(self.origin, Duration::from_nanos(time))
    }
}

#[cfg(test)]
impl crate::engine::Engine {
    /// Moves a manual clock on, as if every sleep that it passes had timed out.
    pub(crate) fn advance_clock(&self, by: Duration) {
        let manual = self.timers().time.manual.as_ref().expect("built with a manual clock");
        manual.fetch_add(saturating_nanos(by), crate::sync::SeqCst);
        self.idle.wake_all();
    }
}
