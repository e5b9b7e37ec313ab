//! The clock that times every task.
//!
//! A [`Stamp`] costs less than half of an `Instant`, and follows `Instant` to within microseconds (see `sync::counter`).
//! Two cores may disagree by that much, so differences saturate at zero. Scheduled tasks must never run early, so the
//! timers use `Instant` itself.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::raw::ProcessLock;
use crate::sync::{AtomicU64, CAN_BE_MANUAL, SeqCst, counter_nanos};

/// A moment, in nanoseconds since the process first read this clock. It does not move when the wall clock is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp(pub(crate) u64);

impl Stamp {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub(crate) fn now() -> Self {
        Self(counter_nanos())
    }

    #[inline]
    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }

    pub(crate) fn elapsed(self) -> Duration {
        Self::now().since(self)
    }

    /// Saturates at [`NEVER`](Self::NEVER).
    #[inline]
    pub(crate) fn plus(self, time: Duration) -> Self {
        Self(self.0.saturating_add(saturating_nanos(time)))
    }

    /// This moment by the wall clock as it is set now, so that an age worked out from it is right even if the wall
    /// clock has been stepped since. Until such a step, one stamp always gives the same time.
    pub(crate) fn wall_time(self) -> Option<SystemTime> {
        static ORIGIN: ProcessLock<Option<SystemTime>> = ProcessLock::new(None);
        let mut origin = ORIGIN.lock();
        let (before, wall, after) = (Self::now(), SystemTime::now(), Self::now());
        let known = origin.unwrap_or(SystemTime::UNIX_EPOCH);
        let origin = origin.insert(settle_origin(known, wall, before, after));
        origin.checked_add(Duration::from_nanos(self.0)).filter(|_| self != Self::NEVER)
    }
}

/// The clock of one pool: the real one, or one that only a test moves.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock(Option<Arc<ManualTime>>);

#[derive(Debug)]
pub(crate) struct ManualTime {
    /// One moment by both real clocks.
    origin: (Stamp, Instant),
    nanos: AtomicU64,
    /// What the wall clock was last set to, and how far this clock had come then.
    wall: parking_lot::Mutex<(SystemTime, Duration)>,
    /// The last real instant that it was given, and how far off that counted as. Forgotten when it moves.
    last_given: parking_lot::Mutex<Option<(Instant, Duration)>>,
}

impl Clock {
    #[cfg(any(test, feature = "testing"))]
    pub(crate) fn stopped_at(wall: SystemTime) -> Self {
        let (origin, wall) = ((Stamp::now(), crate::sync::now()), (wall, Duration::ZERO).into());
        Self(Some(Arc::new(ManualTime { origin, nanos: AtomicU64::new(0), wall, last_given: None.into() })))
    }

    #[inline(always)]
    pub(crate) fn manual(&self) -> Option<&ManualTime> {
        self.0.as_deref().filter(|_| CAN_BE_MANUAL || cfg!(test))
    }

    #[inline(always)]
    pub(crate) fn now(&self) -> Stamp {
        self.manual().map_or_else(Stamp::now, ManualTime::stamp)
    }

    /// The moment that is as far from now as `at` is by the real clock, and no earlier. One that has passed gives zero.
    pub(crate) fn stamp_of(&self, at: Instant) -> Stamp {
        let left = at.saturating_duration_since(crate::sync::now());
        match self.manual() {
            _ if left.is_zero() => Stamp::default(),
            Some(time) => time.stamp().plus(time.steady(at, left)),
            None => Stamp::now().plus(left),
        }
    }

    pub(crate) fn wall(&self) -> SystemTime {
        self.manual().map_or_else(SystemTime::now, |time| time.wall_at(time.stamp()))
    }

    /// See [`Stamp::wall_time`].
    pub(crate) fn wall_at(&self, stamp: Stamp) -> Option<SystemTime> {
        self.manual().filter(|_| stamp != Stamp::NEVER).map(|time| time.wall_at(stamp)).or_else(|| stamp.wall_time())
    }
}

impl ManualTime {
    pub(crate) fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(SeqCst))
    }

    #[cold]
    fn stamp(&self) -> Stamp {
        self.origin.0.plus(self.elapsed())
    }

    pub(crate) fn instant(&self) -> Instant {
        self.origin.1 + self.elapsed()
    }

    /// For one of this clock's own instants.
    pub(crate) fn stamp_of(&self, instant: Instant) -> Stamp {
        self.origin.0.plus(instant.saturating_duration_since(self.origin.1))
    }

    /// Real time passes between the making of an instant and its use. So `left` is rounded up to a millisecond, and an
    /// instant that is given again is as far off as it was, which keeps its tasks in order.
    fn steady(&self, at: Instant, left: Duration) -> Duration {
        let rounded = Duration::from_millis(saturating_nanos(left).div_ceil(1_000_000));
        let last = &mut *self.last_given.lock();
        last.insert(last.filter(|(earlier, _)| *earlier == at).unwrap_or((at, rounded))).1
    }

    fn wall_at(&self, stamp: Stamp) -> SystemTime {
        let (wall, set_at) = *self.wall.lock();
        wall + stamp.since(self.origin.0) - set_at
    }

    pub(crate) fn advance(&self, by: Duration) {
        *self.last_given.lock() = None;
        self.nanos.fetch_add(saturating_nanos(by), SeqCst);
    }

    pub(crate) fn set_wall(&self, to: SystemTime) {
        let elapsed = self.elapsed();
        *self.wall.lock() = (to, elapsed);
    }
}

std::thread_local! {
    /// One recent moment by both clocks.
    static KNOWN: Cell<(Stamp, SystemTime)> = const { Cell::new((Stamp(0), SystemTime::UNIX_EPOCH)) };
}

/// Like [`Stamp::wall_time`] for a stamp that was only just read, at a fraction of the cost. It notices a step of the wall
/// clock within 100 ms.
#[inline(always)]
pub(crate) fn wall_time_of_recent(stamp: Stamp) -> SystemTime {
    const RECHECK_NANOS: u64 = 100_000_000;
    let (known, wall) = KNOWN.get();
    match stamp.0.wrapping_sub(known.0) {
        age @ ..RECHECK_NANOS if known != Stamp(0) => wall + Duration::from_nanos(age),
        _ => read_both_clocks(),
    }
}

#[cold]
fn read_both_clocks() -> SystemTime {
    let (before, wall, after) = (Stamp::now(), SystemTime::now(), Stamp::now());
    // If this thread lost its core in between, the two clocks were not read at one moment.
    if after.nanos_since(before) < 1_000 {
        KNOWN.set((before, wall));
    }
    wall
}

/// The wall time of stamp zero: `known`, unless a reading of `wall`, taken between two stamps, shows that it has moved.
fn settle_origin(known: SystemTime, wall: SystemTime, before: Stamp, after: Stamp) -> SystemTime {
    const SMALLEST_STEP: Duration = Duration::from_millis(2);
    let origin_if = |stamp: Stamp| wall.checked_sub(Duration::from_nanos(stamp.0)).unwrap_or(wall);
    let possible = origin_if(after.plus(SMALLEST_STEP))..=origin_if(before) + SMALLEST_STEP;
    if possible.contains(&known) { known } else { origin_if(after) }
}

#[inline]
pub(crate) fn saturating_nanos(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000_000).saturating_add(duration.subsec_nanos().into())
}

pub(crate) fn unix_seconds(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_origin_follows_a_step_of_the_wall_clock_and_ignores_jitter() {
        let (second, origin) = (Duration::from_secs(1), SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30));
        let at = |seconds: u64| Stamp(seconds * 1_000_000_000);
        let settled = |wall| settle_origin(origin, wall, at(10), at(10));
        assert_eq!(settled(origin + 10 * second + second / 10_000), origin);
        assert_eq!(settled(origin + 3_610 * second), origin + 3_600 * second);
        assert_eq!(settled(origin - 50 * second), origin - 60 * second);
        // The reader lost its core between the two stamps.
        assert_eq!(settle_origin(origin, origin + 10 * second, at(10), at(12)), origin);
    }
}
