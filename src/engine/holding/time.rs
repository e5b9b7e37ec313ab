//! The timers' own time, which tests can drive by hand.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant, SystemTime};

use crate::clock::{Clock, saturating_nanos};
use crate::sync::{Deadline, now};

/// Nanoseconds since the pool was built.
pub(super) type Time = u64;
pub(super) const NEVER: Time = Time::MAX;

/// While a pool has calendar jobs, its watcher wakes this often to see whether the wall clock has moved.
const WALL_CLOCK_CHECK: Duration = Duration::from_secs(1);
/// Two readings that are further apart were interrupted, and are not of one moment.
const LONGEST_READING_NANOS: u64 = 50_000;
const MOST_READINGS: usize = 8;
/// A smaller move cannot be told from the time that it takes to read two clocks.
const SMALLEST_STEP_MICROS: u64 = 250;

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

    /// How many microseconds the wall clock is ahead of the timers'. It changes only if that is set, or the machine sleeps.
    fn offset(self) -> i64 {
        let wall = self.wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        wall.as_micros() as i64 - (self.now / 1_000) as i64
    }
}

/// Reads again if the thread lost its core between the two clocks, which would look like a step. The wall clock is read
/// first, so that a timer that is set from the two is late rather than early.
fn read_together(mut now: impl FnMut() -> Time, mut wall: impl FnMut() -> SystemTime) -> Clocks {
    let (mut before, mut readings) = (now(), 0);
    loop {
        let clocks = Clocks { wall: wall(), now: now() };
        readings += 1;
        if clocks.now.saturating_sub(before) <= LONGEST_READING_NANOS || readings == MOST_READINGS {
            return clocks;
        }
        before = clocks.now;
    }
}

pub(super) struct TimeSource {
    origin: Instant,
    calendar_jobs: AtomicUsize,
    /// The [`Clocks::offset`] after the last step that was seen.
    offset: AtomicI64,
    /// How many steps have been seen, and after how many of them the calendar jobs' timers were last set again. Every
    /// reading counts, so a timer that was set between a step and its undoing is set again too.
    steps: AtomicU64,
    followed_steps: AtomicU64,
    /// Whether some job's next time was worked out by a clock that has since been corrected.
    has_stale_rules: AtomicBool,
    clock: Clock,
    /// How many milliseconds a test has moved the wall clock by.
    #[cfg(test)]
    wall_step: AtomicI64,
}

impl TimeSource {
    pub(super) fn new(clock: Clock) -> Self {
        Self {
            origin: now(),
            calendar_jobs: AtomicUsize::new(0),
            offset: AtomicI64::new(0),
            steps: AtomicU64::new(0),
            followed_steps: AtomicU64::new(0),
            has_stale_rules: AtomicBool::new(false),
            #[cfg(test)]
            wall_step: AtomicI64::new(0),
            clock,
        }
    }

    pub(super) fn now(&self) -> Time {
        self.clock.manual().map_or_else(|| self.of(now()), |time| saturating_nanos(time.elapsed()))
    }

    /// Reads both clocks, and counts a step if they have moved apart.
    pub(super) fn clocks(&self) -> Clocks {
        let clocks = read_together(|| self.now(), || self.wall());
        if clocks.offset().abs_diff(self.offset.load(SeqCst)) >= SMALLEST_STEP_MICROS {
            // In this order, whoever finds the new offset also finds the step.
            self.steps.fetch_add(1, SeqCst);
            self.offset.store(clocks.offset(), SeqCst);
        }
        clocks
    }

    #[cfg(not(test))]
    fn wall(&self) -> SystemTime {
        self.clock.wall()
    }

    #[cfg(test)]
    fn wall(&self) -> SystemTime {
        let unmoved = self.clock.wall();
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
        if let Some(steps) = self.unfollowed_steps() {
            reset_timers();
            self.followed_steps.fetch_max(steps, SeqCst);
        }
    }

    fn unfollowed_steps(&self) -> Option<u64> {
        self.clocks();
        Some(self.steps.load(SeqCst)).filter(|&steps| steps > self.followed_steps.load(SeqCst))
    }

    pub(super) fn note_stale_rule(&self) {
        self.has_stale_rules.store(true, SeqCst);
    }

    /// True for one caller, who must then ask the stale rules again.
    #[inline]
    pub(super) fn take_stale_rules(&self) -> bool {
        self.has_stale_rules.load(Relaxed) && self.has_stale_rules.swap(false, SeqCst)
    }

    fn of(&self, instant: Instant) -> Time {
        saturating_nanos(instant.saturating_duration_since(self.origin))
    }

    /// A time in the past is `now`.
    pub(super) fn resolve(&self, due: Due, now: Time) -> Time {
        match due {
            Due::After(delay) => later(now, delay),
            Due::At(instant) if self.clock.manual().is_some() => {
                later(now, self.clock.stamp_of(instant).since(self.clock.now()))
            }
            Due::At(instant) => self.of(instant).max(now),
        }
    }

    /// When a worker that watches `time` is to wake.
    pub(super) fn deadline(&self, time: Time) -> Deadline {
        #[cfg(test)]
        if self.clock.manual().is_some() {
            // A manual clock has no `WALL_CLOCK_CHECK` to catch a step that came just before this sleep.
            let has_stepped =
                self.has_calendar_jobs() && (self.unfollowed_steps().is_some() || self.has_stale_rules.load(SeqCst));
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
        self.timers().time.clock.manual().expect("built with a manual clock").advance(by);
        self.idle.wake_all();
    }

    /// Sets the pool's wall clock and not its timers' clock, as an administrator or a sleep would. It wakes nobody.
    pub(crate) fn set_wall_clock(&self, to: SystemTime) {
        let time = &self.timers().time;
        let millis = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as i64;
        time.wall_step.fetch_add(millis(to) - millis(time.wall()), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn losing_the_core_between_the_two_clocks_is_no_step() {
        let (time, pause) = (Cell::new(1_000), Cell::new(15_000_000));
        let wall_then_pause = || SystemTime::UNIX_EPOCH + Duration::from_nanos(time.replace(time.get() + pause.take()));
        let clocks = read_together(|| time.get(), wall_then_pause);
        assert_eq!((clocks.now, clocks.offset()), (15_001_000, 0));
    }
}
