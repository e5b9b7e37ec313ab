//! The timers' own time, which unit tests can drive by hand.

use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use super::TimerOptions;
use crate::clock::saturating_nanos;
use crate::sync::{Deadline, now};

/// Nanoseconds since the pool was built.
pub(super) type Time = u64;
pub(super) const NEVER: Time = Time::MAX;

/// While a pool has calendar jobs, its watcher wakes this often to see whether the wall clock has moved.
const WALL_CLOCK_CHECK: Duration = Duration::from_secs(1);
/// A smaller move cannot be told from the time that it takes to read two clocks.
const SMALLEST_STEP_MILLIS: u64 = 10;

/// When a task is to run.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Due {
    After(Duration),
    At(Instant),
}

pub(super) fn later(time: Time, by: Duration) -> Time {
    time.saturating_add(saturating_nanos(by))
}

/// One moment by both clocks.
#[derive(Clone, Copy)]
pub(super) struct Clocks {
    pub(super) wall: SystemTime,
    pub(super) now: Time,
}

impl Clocks {
    /// Zero for a time that has passed.
    pub(super) fn until(self, time: SystemTime) -> Duration {
        time.duration_since(self.wall).unwrap_or_default()
    }

    /// How many milliseconds the wall clock is ahead of the timers'. It changes only if that is set, or the machine sleeps.
    fn offset(self) -> i64 {
        let wall = self.wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        wall.as_millis() as i64 - (self.now / 1_000_000) as i64
    }
}

pub(super) struct TimeSource {
    origin: Instant,
    calendar_jobs: AtomicUsize,
    /// The [`Clocks::offset`] that the calendar jobs' timers were last set by.
    followed_offset: AtomicI64,
    /// How many milliseconds a test has moved the wall clock by.
    #[cfg(test)]
    wall_step: AtomicI64,
    #[cfg(test)]
    manual: Option<crate::sync::AtomicU64>,
}

impl TimeSource {
    pub(super) fn new(_options: &TimerOptions) -> Self {
        Self {
            origin: now(),
            calendar_jobs: AtomicUsize::new(0),
            followed_offset: AtomicI64::new(0),
            #[cfg(test)]
            wall_step: AtomicI64::new(0),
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

    /// The wall clock is read first, so that a timer that is set from the two is late rather than early.
    pub(super) fn clocks(&self) -> Clocks {
        Clocks { wall: self.wall(), now: self.now() }
    }

    #[cfg(not(test))]
    fn wall(&self) -> SystemTime {
        SystemTime::now()
    }

    #[cfg(test)]
    fn wall(&self) -> SystemTime {
        let unmoved = match self.manual {
            Some(_) => SystemTime::UNIX_EPOCH + Duration::from_nanos(self.now()),
            None => SystemTime::now(),
        };
        let step = self.wall_step.load(Relaxed);
        let by = Duration::from_millis(step.unsigned_abs());
        if step < 0 { unmoved - by } else { unmoved + by }
    }

    pub(super) fn add_calendar_job(&self) {
        self.calendar_jobs.fetch_add(1, Relaxed);
    }

    pub(super) fn remove_calendar_job(&self) {
        self.calendar_jobs.fetch_sub(1, Relaxed);
    }

    #[inline]
    pub(super) fn has_calendar_jobs(&self) -> bool {
        self.calendar_jobs.load(Relaxed) > 0
    }

    /// Calls `reset_timers` if the wall clock has moved. Until one such call has ended, other threads make theirs too, so
    /// none of them goes by a stale timer.
    pub(super) fn if_wall_clock_moved(&self, reset_timers: impl FnOnce()) {
        if let Some(offset) = self.unfollowed_offset() {
            reset_timers();
            self.followed_offset.store(offset, Relaxed);
        }
    }

    fn unfollowed_offset(&self) -> Option<i64> {
        let offset = self.clocks().offset();
        (offset.abs_diff(self.followed_offset.load(Relaxed)) >= SMALLEST_STEP_MILLIS).then_some(offset)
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

    /// When a worker that watches `time` is to wake.
    pub(super) fn deadline(&self, time: Time) -> Deadline {
        #[cfg(test)]
        if self.manual.is_some() {
            // A manual clock has no `WALL_CLOCK_CHECK` to catch a step that came just before this sleep.
            let has_stepped = self.has_calendar_jobs() && self.unfollowed_offset().is_some();
            return if time > self.now() && !has_stepped { Deadline::Never } else { Deadline::At(self.origin) };
        }
        let time = if self.has_calendar_jobs() { time.min(later(self.now(), WALL_CLOCK_CHECK)) } else { time };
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

    /// Sets the pool's wall clock and not its timers' clock, as an administrator or a sleep would. It wakes nobody.
    pub(crate) fn set_wall_clock(&self, to: SystemTime) {
        let time = &self.timers().time;
        let millis = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as i64;
        time.wall_step.fetch_add(millis(to) - millis(time.wall()), Relaxed);
    }
}
