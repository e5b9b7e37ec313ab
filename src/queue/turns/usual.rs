//! How long the runs of one name have lately taken.

use std::time::Duration;

use super::Ran;
use crate::clock::Stamp;

/// How many of the latest runs the averages reflect.
const AVERAGED: u64 = 8;
/// The shortest run is remembered for at least this many more, so that a rare quick kind is not taken for hopeless.
const REMEMBERED: u64 = 128;
/// Fewer runs than this say nothing of the next: the first is often slow for reasons of its own.
const ENOUGH: u64 = 4;
/// What is known counts as out of date after this long with no run, or after `ENOUGH` usual runs if that is longer. So it
/// does after refusing tasks for this long, since those never get to show that they would have been quick.
const FRESH: Duration = Duration::from_secs(2);
/// Refusals that are further apart than this have nothing to do with each other.
const REFUSALS_APART: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Usual {
    mean_nanos: f64,
    /// The mean distance of a run from the mean.
    deviation_nanos: f64,
    /// Among the runs since the count was last a multiple of `REMEMBERED`, and among as many before those.
    shortest_nanos: [u64; 2],
    runs: u64,
    fresh_until: Stamp,
    /// The first and the last of the latest refusals.
    refusals: Option<(Stamp, Stamp)>,
}

/// The lengths that a run is likely to have. All are zero if too little is known.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lengths {
    pub(crate) shortest: Duration,
    pub(crate) mean: Duration,
    pub(crate) longest: Duration,
}

impl Usual {
    pub(super) fn record(&mut self, Ran { at, nanos }: Ran) {
        if Stamp(at.0.saturating_sub(nanos)) > self.fresh_until || self.runs == 0 {
            *self = Self { mean_nanos: nanos as f64, shortest_nanos: [nanos; 2], ..Self::default() };
        }
        self.runs += 1;
        let [latest, earlier] = self.shortest_nanos;
        self.shortest_nanos = if self.runs % REMEMBERED == 0 { [nanos, latest] } else { [latest.min(nanos), earlier] };
        let (error, weight) = (nanos as f64 - self.mean_nanos, 1.0 / self.runs.min(AVERAGED) as f64);
        self.mean_nanos += error * weight;
        self.deviation_nanos += (error.abs() - self.deviation_nanos) * weight;
        self.renew(at);
    }

    /// Starts from the pool's statistics, unless something more recent is known.
    pub(super) fn seed(&mut self, runs: u64, (shortest, mean): (Duration, Duration), now: Stamp) {
        if now > self.fresh_until {
            let (mean_nanos, shortest_nanos) = (mean.as_nanos() as f64, [shortest.as_nanos() as u64; 2]);
            let deviation_nanos = mean.saturating_sub(shortest).as_nanos() as f64 / 2.0;
            *self = Self { mean_nanos, deviation_nanos, shortest_nanos, runs: runs.min(ENOUGH), ..Self::default() };
            self.renew(now);
        }
    }

    fn renew(&mut self, now: Stamp) {
        self.fresh_until = now.plus(FRESH.max(Duration::from_nanos(self.mean_nanos().saturating_mul(ENOUGH))));
    }

    /// For a task that has a worker free and less time than the shortest run. False if it is time to learn afresh instead.
    pub(super) fn may_refuse(&mut self, now: Stamp) -> bool {
        let first = self.refusals.filter(|(_, last)| now.since(*last) < REFUSALS_APART).map_or(now, |(first, _)| first);
        self.refusals = Some((first, now));
        if now.since(first) > FRESH {
            self.runs = 0;
        }
        self.runs > 0
    }

    /// Zero before any run.
    #[inline]
    pub(super) fn mean_nanos(&self) -> u64 {
        self.mean_nanos as u64
    }

    pub(super) fn lengths(&self, now: Stamp) -> Lengths {
        let known = Lengths {
            shortest: Duration::from_nanos(self.shortest_nanos[0].min(self.shortest_nanos[1])),
            mean: Duration::from_nanos(self.mean_nanos()),
            longest: Duration::from_nanos((self.mean_nanos + 2.0 * self.deviation_nanos) as u64),
        };
        if self.runs >= ENOUGH && now <= self.fresh_until { known } else { Lengths::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_runs_that_keep_coming_do_not_shut_a_quick_kind_out_for_good() {
        let (mut usual, millis) = (Usual::default(), Duration::from_millis);
        let (mut refused, mut now) = (Vec::new(), Stamp(0).plus(millis(1_000)));
        for step in 0..100 {
            now = now.plus(millis(100));
            usual.record(Ran { at: now, nanos: 500_000_000 });
            // One task in ten takes 5 ms, and has 50.
            match step % 10 == 9 && !(usual.lengths(now).shortest > millis(50) && usual.may_refuse(now)) {
                true => usual.record(Ran { at: now, nanos: 5_000_000 }),
                false => refused.extend((step % 10 == 9).then_some(step)),
            }
        }
        assert_eq!(refused, [9, 19, 29]);
    }
}
