//! How long the runs of one name have lately taken.

use std::time::Duration;

use super::Ran;
use crate::clock::Stamp;

/// How many of the latest runs the averages reflect.
const AVERAGED: u32 = 8;
/// Fewer runs than this say nothing of the next: the first is often slow for reasons of its own.
const ENOUGH: u32 = 4;
/// What is known counts as out of date after this long with no run, or after `ENOUGH` usual runs if that is longer. A name
/// whose tasks are all refused as too slow is then tried again.
const FRESH: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Usual {
    mean_nanos: f64,
    /// The mean distance of a run from the mean.
    deviation_nanos: f64,
    runs: u32,
    fresh_until: Stamp,
}

impl Usual {
    pub(super) fn record(&mut self, Ran { at, nanos }: Ran) {
        let began = Stamp(at.0.saturating_sub(nanos));
        self.runs = if began > self.fresh_until { 1 } else { AVERAGED.min(self.runs + 1) };
        let (error, weight) = (nanos as f64 - self.mean_nanos, 1.0 / f64::from(self.runs));
        self.mean_nanos += error * weight;
        self.deviation_nanos += (if self.runs == 1 { 0.0 } else { error.abs() } - self.deviation_nanos) * weight;
        self.renew(at);
    }

    /// Starts from the pool's statistics, unless something more recent is known.
    pub(super) fn seed(&mut self, runs: u64, (shortest, mean): (Duration, Duration), now: Stamp) {
        if now > self.fresh_until {
            self.mean_nanos = mean.as_nanos() as f64;
            self.deviation_nanos = mean.saturating_sub(shortest).as_nanos() as f64 / 2.0;
            self.runs = runs.min(ENOUGH.into()) as u32;
            self.renew(now);
        }
    }

    fn renew(&mut self, now: Stamp) {
        self.fresh_until = now.plus(FRESH.max(Duration::from_nanos(self.mean_nanos().saturating_mul(ENOUGH.into()))));
    }

    /// Zero before any run.
    #[inline]
    pub(super) fn mean_nanos(&self) -> u64 {
        self.mean_nanos as u64
    }

    /// The shortest and the longest that a run is likely to take. Both are zero if too little is known.
    pub(super) fn range(&self, now: Stamp) -> (Duration, Duration) {
        let is_known = self.runs >= ENOUGH && now <= self.fresh_until;
        let at = |deviations: f64| (self.mean_nanos + deviations * self.deviation_nanos) as u64 * u64::from(is_known);
        (Duration::from_nanos(at(-2.0)), Duration::from_nanos(at(2.0)))
    }
}
