//! Durations counted in fixed buckets.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const BOUNDS: [f64; 23] = [
    1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
    25.0, 50.0, 100.0, 250.0,
];

/// The upper bounds of the buckets of every [histogram](crate::HISTOGRAMS), in seconds: 1, 2.5 and 5 times each power
/// of ten, from 10 µs to 250 s.
pub const BUCKETS: &[f64] = &BOUNDS;

/// One more than the bounds: the last has none.
const SLOTS: usize = BOUNDS.len() + 1;

/// The bounds in nanoseconds.
const LIMITS: [u64; SLOTS] = {
    let mut limits = [u64::MAX; SLOTS];
    let mut slot = 0;
    while slot < BOUNDS.len() {
        limits[slot] = (BOUNDS[slot] * 1e9 + 0.5) as u64;
        slot += 1;
    }
    limits
};

/// The bucket of the smallest value with each count of leading zeros.
const FIRST_SLOT: [u8; 65] = {
    let mut table = [0; 65];
    let mut zeros = 0;
    while zeros < 64 {
        while LIMITS[table[zeros] as usize] < 1 << (63 - zeros) {
            table[zeros] += 1;
        }
        zeros += 1;
    }
    table
};

#[inline]
fn slot_of(nanos: u64) -> usize {
    if nanos <= LIMITS[0] {
        return 0;
    }
    // Bounds are at least a factor of two apart, so at most one falls between neighbouring powers of two.
    let first = usize::from(FIRST_SLOT[nanos.leading_zeros() as usize]);
    first + usize::from(nanos > LIMITS[first])
}

/// A histogram that one thread writes and any may read.
#[derive(Debug, Default)]
pub(super) struct LiveHistogram([LiveBucket; SLOTS]);

#[derive(Debug, Default)]
struct LiveBucket {
    count: AtomicU64,
    /// The bits of an `f64`. The waits in a long queue would overflow a `u64` of nanoseconds within hours.
    nanos: AtomicU64,
}

impl LiveHistogram {
    #[inline]
    pub(super) fn record(&self, nanos: u64) {
        let bucket = &self.0[slot_of(nanos)];
        bucket.nanos.store((f64::from_bits(bucket.nanos.load(Relaxed)) + nanos as i64 as f64).to_bits(), Relaxed);
        bucket.count.store(bucket.count.load(Relaxed) + 1, Relaxed);
    }

    pub(super) fn add_to(&self, total: &mut Histogram) {
        for (slot, bucket) in self.0.iter().enumerate() {
            let count = bucket.count.load(Relaxed);
            if count > 0 {
                total.counts[slot] += count;
                total.nanos[slot] += f64::from_bits(bucket.nanos.load(Relaxed)) as u128;
            }
        }
    }
}

/// Every duration of one kind since the pool was built, counted in [`BUCKETS`].
///
/// ```
/// let pool = glasspool::ThreadPool::single("mail").build()?;
/// assert_eq!(pool.stats().wait_time.quantile(0.99), None);
/// pool.submit(|| ())?.join()?;
/// let waits = pool.stats().wait_time;
/// assert_eq!((waits.count(), waits.mean()), (1, Some(waits.sum())));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: [u64; SLOTS],
    /// Whole numbers, so that the order of summing cannot make a total go back.
    nanos: [u128; SLOTS],
}

impl Histogram {
    /// How many durations there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their sum.
    pub fn sum(&self) -> Duration {
        duration(self.nanos.iter().sum())
    }

    /// Their mean, if there are any.
    pub fn mean(&self) -> Option<Duration> {
        self.nanos.iter().sum::<u128>().checked_div(self.count().into()).map(duration)
    }

    /// Estimates the duration that the share `q` of them do not exceed, as the mean of its bucket.
    ///
    /// `None` if there are none, or if `q` is not from 0 to 1.
    pub fn quantile(&self, q: f64) -> Option<Duration> {
        let rank = (0.0..=1.0).contains(&q).then(|| ((q * self.count() as f64).ceil() as u64).max(1))?;
        let slot = self.buckets().position(|(_, cumulative)| cumulative >= rank)?;
        Some(duration(self.mean_nanos_in(slot).into()))
    }

    /// Each bucket's upper bound in seconds, with how many durations do not exceed it. The last bound is infinite.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        BOUNDS.into_iter().chain([f64::INFINITY]).zip(&self.counts).scan(0, |cumulative, (bound, count)| {
            *cumulative += count;
            Some((bound, *cumulative))
        })
    }

    /// For each bucket that has grown since `earlier`: the mean of the new durations in seconds, and their number.
    pub(crate) fn growth_since(&self, earlier: &Self) -> impl Iterator<Item = (f64, u64)> + use<> {
        let growth = Self {
            counts: std::array::from_fn(|slot| self.counts[slot].saturating_sub(earlier.counts[slot])),
            nanos: std::array::from_fn(|slot| self.nanos[slot].saturating_sub(earlier.nanos[slot])),
        };
        let mean = move |slot: usize| {
            (growth.counts[slot] > 0).then(|| (growth.mean_nanos_in(slot) as f64 / 1e9, growth.counts[slot]))
        };
        (0..SLOTS).filter_map(mean)
    }

    fn mean_nanos_in(&self, slot: usize) -> u64 {
        // A snapshot can catch a sum one task ahead of its count.
        let floor = slot.checked_sub(1).map_or(0, |below| LIMITS[below] + 1);
        (self.nanos[slot] / u128::from(self.counts[slot])).clamp(floor.into(), LIMITS[slot].into()) as u64
    }

    pub(crate) fn record(&mut self, duration: Duration) {
        let slot = slot_of(crate::clock::saturating_nanos(duration));
        self.counts[slot] += 1;
        self.nanos[slot] += duration.as_nanos();
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for slot in 0..SLOTS {
            self.counts[slot] += other.counts[slot];
            self.nanos[slot] += other.nanos[slot];
        }
    }
}

fn duration(nanos: u128) -> Duration {
    Duration::new((nanos / 1_000_000_000).try_into().unwrap_or(u64::MAX), (nanos % 1_000_000_000) as u32)
}

impl std::fmt::Debug for Histogram {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut summary = f.debug_struct("Histogram");
        summary.field("count", &self.count()).field("p50", &self.quantile(0.5)).field("p99", &self.quantile(0.99));
        summary.finish_non_exhaustive()
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Histogram {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;

        let mut fields = serializer.serialize_struct("Histogram", 6)?;
        fields.serialize_field("count", &self.count())?;
        fields.serialize_field("sum_seconds", &self.sum().as_secs_f64())?;
        for (key, q) in [("p50_seconds", 0.5), ("p90_seconds", 0.9), ("p99_seconds", 0.99)] {
            fields.serialize_field(key, &self.quantile(q).map(|quantile| quantile.as_secs_f64()))?;
        }
        fields.serialize_field("buckets", &self.buckets().map(|(_, cumulative)| cumulative).collect::<Vec<_>>())?;
        fields.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(nanos: impl IntoIterator<Item = u64>) -> Histogram {
        let (live, mut total) = (LiveHistogram::default(), Histogram::default());
        nanos.into_iter().for_each(|nanos| live.record(nanos));
        live.add_to(&mut total);
        total
    }

    #[test]
    fn the_table_agrees_with_a_search_at_every_edge() {
        let edges = LIMITS.into_iter().chain((0..64).map(|power| 1 << power));
        for nanos in edges.flat_map(|edge| [edge - 1, edge, edge.saturating_add(1)]) {
            assert_eq!(slot_of(nanos), LIMITS.partition_point(|&limit| limit < nanos), "{nanos}");
        }
    }

    #[test]
    fn quantiles_are_the_means_of_their_buckets() {
        let histogram = of([2_000; 98].into_iter().chain([3_000_000, 4_000_000]));
        assert_eq!(histogram.quantile(0.0), Some(Duration::from_micros(2)));
        assert_eq!(histogram.quantile(0.98), Some(Duration::from_micros(2)));
        assert_eq!(histogram.quantile(0.99), Some(Duration::from_micros(3_500)));
        assert_eq!([histogram.quantile(1.1), histogram.quantile(f64::NAN), of([]).quantile(0.5)], [None; 3]);
    }

    #[test]
    fn a_sum_can_pass_what_a_u64_of_nanoseconds_holds() {
        assert_eq!(of([1 << 62; 8]).sum().as_nanos(), 1 << 65);
    }
}
