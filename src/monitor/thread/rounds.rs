//! The monitor's rhythm: a tick for each busy source in each round, and further samples of those in trouble in between.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Sources;
use super::batch::Batch;
use crate::monitor::cpu::CpuLimits;
use crate::monitor::pauses;
use crate::raw::ThreadProbe;
use crate::snapshot::PoolId;

const SHORTEST_ROUND: Duration = Duration::from_millis(250);
pub(in crate::monitor) const LONGEST_ROUND: Duration = Duration::from_secs(2);
/// With many pools or workers the rounds grow longer, so that they take no more than one part in this many of the time.
/// That is half of the monitor's 1% of a core. Stacks can need the rest as trouble begins.
const DUTY: u32 = 200;
/// Where in a round the workers of pools in trouble are sampled again. The gaps are uneven, so as not to keep step with
/// tasks that sleep.
const SAMPLES_AT: [f64; 3] = [0.229, 0.511, 0.763];
/// The most workers that are sampled on each of those occasions, over all pools.
const SAMPLES_AT_ONCE: usize = 48;
/// So many pools in trouble get those samples however long the rounds are.
const MOST_SAMPLED: usize = 4;
/// The most rounds for which a pool is left alone after a panic: about a minute.
const LONGEST_BACKOFF: u32 = 255;

/// What the monitor watches: a pool, or an executor that is not ours.
pub(in crate::monitor) trait Source: Send + Sync {
    /// Takes a sample and acts on it. False if the thread is to let go of it.
    fn tick(&self, limits: &mut CpuLimits) -> bool;
    fn wants_more_samples(&self) -> bool;
    /// Samples its threads between two ticks, and returns how many.
    fn sample_workers(&self) -> usize;
    /// Whether a finding needs their stacks, and it is time.
    fn are_stacks_due(&self) -> bool;
    /// Reads them, on another thread. Naming them can take long, and must hold no lock that a tick takes.
    fn read_stacks(&self);
}

pub(super) struct Rounds {
    watched: BTreeMap<PoolId, Guarded<Arc<dyn Source>>>,
    length: Duration,
    /// What the samples between two ticks have cost in this round.
    sampling: Duration,
    /// The reading of stacks that is under way.
    batch: Option<Batch>,
    limits: CpuLimits,
    probe: Option<ThreadProbe>,
}

impl Rounds {
    /// Call on the monitor's thread.
    pub(super) fn new() -> Self {
        let probe = ThreadProbe::of_this_thread();
        Self {
            watched: BTreeMap::new(),
            length: SHORTEST_ROUND,
            sampling: Duration::ZERO,
            batch: None,
            limits: CpuLimits::default(),
            probe,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.watched.is_empty()
    }

    pub(super) fn into_sources(self) -> Sources {
        self.watched.into_iter().map(|(id, guarded)| (id, guarded.watch)).collect()
    }

    /// Lets one round pass.
    pub(super) fn wait(&mut self) {
        let (start, before) = (Instant::now(), self.probe.and_then(ThreadProbe::cpu_time));
        let sleep_until = |time: Duration| pauses::sleep(time.saturating_sub(start.elapsed()));
        let mut troubled = Vec::from_iter(self.watched.values_mut().filter(|pool| pool.watch.wants_more_samples()));
        // With many in trouble there is no time for this, and it would reach only a few of them.
        if (1..=MOST_SAMPLED).contains(&troubled.len()) || self.length == SHORTEST_ROUND && !troubled.is_empty() {
            for share in SAMPLES_AT {
                sleep_until(self.length.mul_f64(share));
                troubled.iter_mut().try_fold(SAMPLES_AT_ONCE, |left, pool| {
                    left.checked_sub(pool.look(|watch| watch.sample_workers()).unwrap_or(0))
                });
            }
        }
        sleep_until(self.length);
        let after = self.probe.and_then(ThreadProbe::cpu_time);
        self.sampling = after.zip(before).map(|(after, before)| after.saturating_sub(before)).unwrap_or_default();
    }

    /// Takes up the `woken` pools, ticks every pool, and lets go of those that are at rest.
    pub(super) fn tick(&mut self, woken: Sources) {
        self.watched.extend(woken.into_iter().map(|(id, watch)| (id, Guarded::new(watch))));
        let (start, probe) = (Instant::now(), self.probe);
        let used = || probe.and_then(ThreadProbe::cpu_time).unwrap_or_else(|| start.elapsed());
        let before = used();
        self.watched.retain(|_, pool| pool.tick(|watch| watch.tick(&mut self.limits)));
        // The length is smoothed, so that one slow round has little effect.
        let smoothed = (3 * self.length + DUTY * (self.sampling + used().saturating_sub(before))) / 4;
        self.length = smoothed.clamp(SHORTEST_ROUND, LONGEST_ROUND);
        if self.is_empty() {
            // A map that has been emptied still has a node.
            (self.watched, self.length) = (BTreeMap::new(), SHORTEST_ROUND);
        }
    }

    /// False while a reading of stacks that an earlier round began is under way, for which findings may be waiting.
    pub(super) fn read_stacks(&mut self) -> bool {
        if let Some(batch) = &self.batch {
            let Some(panicked) = batch.outcome() else { return false };
            self.watched.iter_mut().filter(|(id, _)| panicked.contains(id)).for_each(|(_, pool)| pool.back_off());
        }
        let is_due = |(id, pool): (&PoolId, &mut Guarded<Arc<dyn Source>>)| {
            pool.look(|watch| watch.are_stacks_due())?.then(|| (*id, pool.watch.clone()))
        };
        let due = Sources::from_iter(self.watched.iter_mut().filter_map(is_due));
        self.batch = (!due.is_empty()).then(|| Batch::begin(due));
        true
    }
}

/// Keeps a panic in one look at a pool from ending the watch over that pool or the others.
///
/// Each panic is printed by the host's hook. So a pool that keeps causing them is left alone for longer each time.
struct Guarded<W> {
    watch: W,
    rounds_to_skip: u32,
    /// What `rounds_to_skip` becomes at the next panic.
    backoff: u32,
}

impl<W> Guarded<W> {
    fn new(watch: W) -> Self {
        Self { watch, rounds_to_skip: 0, backoff: 0 }
    }

    /// `None` if it panicked, or was not called.
    fn look<T>(&mut self, look: impl FnOnce(&W) -> T) -> Option<T> {
        if self.rounds_to_skip > 0 {
            return None;
        }
        let seen = catch_unwind(AssertUnwindSafe(|| look(&self.watch))).ok();
        if seen.is_none() {
            self.back_off();
        }
        seen
    }

    fn back_off(&mut self) {
        (self.rounds_to_skip, self.backoff) = (self.backoff, (2 * self.backoff + 1).min(LONGEST_BACKOFF));
    }

    /// Call once in each round. False only if `tick` says to let go of the pool.
    fn tick(&mut self, tick: impl FnOnce(&W) -> bool) -> bool {
        if self.rounds_to_skip > 0 {
            self.rounds_to_skip -= 1;
            return true;
        }
        self.look(tick).inspect(|_| self.backoff = self.backoff.saturating_sub(1)).unwrap_or(true)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::sync::mpsc;

    use parking_lot::Mutex;

    use super::*;

    const GUARD: Duration = Duration::from_secs(60);

    fn panic_quietly<T>() -> T {
        std::panic::resume_unwind(Box::new(()))
    }

    /// Its stacks are always due, and each reading waits to be told whether it panics.
    struct Troubled {
        ticks: AtomicUsize,
        readings: AtomicUsize,
        orders: Mutex<mpsc::Receiver<bool>>,
    }

    impl Source for Troubled {
        fn tick(&self, _: &mut CpuLimits) -> bool {
            self.ticks.fetch_add(1, Relaxed);
            true
        }

        fn wants_more_samples(&self) -> bool {
            false
        }

        fn sample_workers(&self) -> usize {
            0
        }

        fn are_stacks_due(&self) -> bool {
            self.readings.fetch_add(1, Relaxed);
            true
        }

        fn read_stacks(&self) {
            if self.orders.lock().recv_timeout(GUARD) == Ok(true) {
                panic_quietly()
            }
        }
    }

    #[test]
    fn ticks_go_on_while_stacks_are_read_and_a_reading_that_panics_is_followed_by_another() {
        let ((order, orders), id, mut rounds) = (mpsc::channel(), PoolId::next(), Rounds::new());
        let source = Arc::new(Troubled { ticks: 0.into(), readings: 0.into(), orders: Mutex::new(orders) });
        rounds.tick(Sources::from([(id, source.clone() as _)]));
        assert!(rounds.read_stacks());
        rounds.tick(Sources::new());
        assert!(!rounds.read_stacks());
        assert_eq!([&source.ticks, &source.readings].map(|count| count.load(Relaxed)), [2, 1]);

        order.send(true).unwrap();
        while !rounds.read_stacks() {
            std::thread::yield_now();
        }
        assert_eq!((rounds.watched[&id].backoff, source.readings.load(Relaxed)), (1, 2));
    }

    #[test]
    fn a_pool_is_ticked_in_the_round_after_a_panic() {
        let mut pool = Guarded::new(());
        assert!(pool.tick(|_| panic_quietly()));
        assert!(!pool.tick(|_| false));
        assert_eq!(pool.look(|_| panic_quietly::<usize>()), None);
        assert!(!pool.tick(|_| false));
    }

    #[test]
    fn a_pool_that_always_panics_is_tried_less_often_and_never_given_up() {
        let (mut pool, mut tried) = (Guarded::new(()), Vec::new());
        for round in 0..1100 {
            assert!(pool.tick(|_| {
                tried.push(round);
                panic_quietly()
            }));
        }
        assert_eq!(tried, [0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 767, 1023]);
    }
}
