//! The CPU's counter as nanoseconds that follow `Instant`.
//!
//! The counter is cheap to read, but a suspend or a migration can reset it, and it drifts. So a reading is trusted only
//! if it falls within a short window after the last comparison with `Instant`. Any other reading causes a new
//! comparison, which corrects the offset. A jump of the counter can therefore make readings wrong by at most that
//! window, and for no longer than it.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

const WINDOW_NANOS: u64 = 100_000_000;
/// Readings start here, which leaves room to date things from before the first one.
const FIRST_NANOS: u64 = 1 << 50;
/// A comparison that takes longer than this was interrupted, and says little.
const COMPARISON_NANOS: u64 = 20_000;

struct Counter {
    source: quanta::Clock,
    /// Nanoseconds per tick, with 32 fractional bits. Converting here, not in quanta, lets it inline.
    scale: u64,
    origin: Instant,
    correction: Correction,
}

/// The two words need no order: a reading is checked against the window after the offset has been added.
#[derive(Default)]
struct Correction {
    offset: AtomicU64,
    window_start: AtomicU64,
}

static COUNTER: LazyLock<Counter> = LazyLock::new(|| {
    let source = quanta::Clock::new();
    let scale = source.delta_as_nanos(0, 1 << 32).max(1);
    let counter = Counter { source, scale, origin: Instant::now(), correction: Correction::default() };
    counter.compare();
    counter
});

/// The first call in a process calibrates the counter.
#[inline]
pub(crate) fn counter_nanos() -> u64 {
    let counter = &*COUNTER;
    counter.correction.apply(counter.uncorrected()).unwrap_or_else(|| counter.compare())
}

impl Counter {
    #[inline]
    fn uncorrected(&self) -> u64 {
        ((u128::from(self.source.raw()) * u128::from(self.scale)) >> 32) as u64
    }

    #[cold]
    fn compare(&self) -> u64 {
        let (before, elapsed, after) = (self.uncorrected(), self.origin.elapsed(), self.uncorrected());
        let truth = FIRST_NANOS + elapsed.as_nanos() as u64;
        if after.wrapping_sub(before) < COMPARISON_NANOS {
            self.correction.set(after, truth);
        }
        truth
    }
}

impl Correction {
    /// `None` if the reading is outside the window.
    #[inline]
    fn apply(&self, uncorrected: u64) -> Option<u64> {
        let nanos = uncorrected.wrapping_add(self.offset.load(Relaxed));
        (nanos.wrapping_sub(self.window_start.load(Relaxed)) < WINDOW_NANOS).then_some(nanos)
    }

    fn set(&self, uncorrected: u64, truth: u64) {
        self.offset.store(truth.wrapping_sub(uncorrected), Relaxed);
        self.window_start.store(truth, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_is_reset_or_jumps_is_not_believed_until_it_has_been_compared() {
        let (correction, day) = (Correction::default(), 86_400_000_000_000);
        correction.set(day, FIRST_NANOS);
        assert_eq!(correction.apply(day + 500), Some(FIRST_NANOS + 500));
        assert_eq!([0, day - 1, day + WINDOW_NANOS, 2 * day].map(|reading| correction.apply(reading)), [None; 4]);
        correction.set(7, FIRST_NANOS + 900);
        assert_eq!(correction.apply(107), Some(FIRST_NANOS + 1_000));
    }
}
