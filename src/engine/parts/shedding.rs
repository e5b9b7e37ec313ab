//! Deciding when a queue stands, so that the pool must shed load, and when that is over.
//!
//! A queue *stands* once its oldest task has been older than the target for a second, or for four runs if that is longer,
//! while new tasks came and it did not get clearly shorter. So a burst that is draining is served.

use std::time::Duration;

use crate::clock::Stamp;
use crate::sync::{AtomicBool, AtomicU64, Mutex, Relaxed, SeqCst};

const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_IN_RUNS: u32 = 4;
/// A queue that falls to this share of its peak within that time will be gone within five times as long.
const DRAINING: f64 = 0.8;
/// An overload often comes back, so shedding stays on for this long after the last task was turned away.
const STAYS_ON: Duration = Duration::from_secs(5);

/// The pool, as the watchdog finds it.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) at: Stamp,
    pub(crate) target: Duration,
    pub(crate) oldest_wait: Duration,
    pub(crate) queued: usize,
    /// Since the pool was built.
    pub(crate) accepted: u64,
    pub(crate) usual_run: Duration,
}

#[derive(Default)]
pub(crate) struct Shedding {
    is_on: AtomicBool,
    /// Whether every worker is well past the usual length of a run, so that nothing says when a new task would start.
    pub(crate) is_stalled: AtomicBool,
    last_shed: AtomicU64,
    /// The first reading of the present long wait, with the longest queue since.
    suspected: Mutex<Option<Reading>>,
}

impl Shedding {
    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(SeqCst)
    }

    /// Gives whether it was.
    pub(crate) fn set(&self, is_on: bool) -> bool {
        self.is_on.swap(is_on, SeqCst)
    }

    pub(crate) fn note_shed(&self, now: Stamp) {
        self.last_shed.store(now.0, Relaxed);
    }

    pub(crate) fn forget(&self) {
        *self.suspected.lock() = None;
    }

    /// Whether the pool should shed load now.
    pub(crate) fn review(&self, now: Reading) -> bool {
        let mut suspected = self.suspected.lock();
        let goes_on = |first: &Reading| now.queued as f64 > first.queued as f64 * DRAINING;
        let first = suspected.filter(goes_on).unwrap_or(now);
        *suspected =
            Some(Reading { queued: first.queued.max(now.queued), ..first }).filter(|_| now.oldest_wait > now.target);
        let patience = PATIENCE.max(now.usual_run.saturating_mul(PATIENCE_IN_RUNS));
        if suspected.is_some() && now.at.since(first.at) >= patience && now.accepted > first.accepted && !self.is_on() {
            self.note_shed(now.at);
            return true;
        }
        self.is_on() && now.at.since(Stamp(self.last_shed.load(Relaxed))) < STAYS_ON
    }
}

#[cfg(all(test, not(any(glasspool_loom, glasspool_shuttle))))]
mod tests {
    use super::*;

    /// The first millisecond at which shedding is on, and the first after that at which it is off, within 20 s.
    /// `pool` gives the length of the queue and the count of tasks accepted. It serves 400 tasks a second.
    fn on_and_off(usual_run: u64, pool: impl Fn(u64) -> (u64, u64)) -> (Option<u64>, Option<u64>) {
        let (shedding, millis) = (Shedding::default(), Duration::from_millis);
        let mut times = (0..20_000).step_by(50).map(|time| {
            let (queued, accepted) = pool(time);
            let is_on = shedding.review(Reading {
                at: Stamp(0).plus(millis(time)),
                target: millis(250),
                oldest_wait: millis(time.min(queued * 1_000 / 400)),
                queued: queued as usize,
                accepted,
                usual_run: millis(usual_run),
            });
            shedding.set(is_on);
            (time, is_on)
        });
        (times.find(|(_, is_on)| *is_on).map(|(time, _)| time), times.find(|(_, is_on)| !is_on).map(|(time, _)| time))
    }

    #[test]
    fn a_queue_that_stands_is_shed_after_a_second_or_four_runs_and_until_five_quiet_seconds_have_passed() {
        let overload = |time: u64| (if time < 4_000 { 1_000 } else { 0 }, time);
        assert_eq!(on_and_off(20, overload), (Some(1_300), Some(6_300)));
        assert_eq!(on_and_off(500, overload).0, Some(2_300));
    }

    #[test]
    fn bursts_that_drain_are_served_and_so_is_a_backlog_that_nothing_joins() {
        let one_long_burst = |time: u64| (1_200_u64.saturating_sub(time * 300 / 1_000), time);
        let short_bursts = |time: u64| (200_u64.saturating_sub(time % 800 * 300 / 1_000), time);
        assert_eq!(on_and_off(20, one_long_burst).0, None);
        assert_eq!(on_and_off(20, short_bursts).0, None);
        assert_eq!(on_and_off(20, |_| (100_000, 7)).0, None);
        assert!(on_and_off(20, |time| (100_000 - time / 10, time)).0.is_some());
    }
}
