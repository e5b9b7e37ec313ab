//! Counting accepted tasks without an atomic read-modify-write, which would be a fifth of the cost of `execute`.
//!
//! A thread leases a number for its life, and owns that stripe in every pool. Threads past the limit share one.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::worker::increment;
use crate::sync::CachePadded;
use crate::task::{NAME_SLOTS, NameId};

const LEASES: usize = u64::BITS as usize;

/// A bit for each number that is leased.
static LEASED: AtomicU64 = AtomicU64::new(0);

/// `LEASES` if there was none left.
struct Lease(usize);

impl Lease {
    fn take() -> Self {
        let set_lowest_free = |leased: u64| leased.checked_add(1).map(|carried| leased | carried);
        Self(
            LEASED
                .fetch_update(Acquire, Relaxed, set_lowest_free)
                .map_or(LEASES, |before| before.trailing_ones() as usize),
        )
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.0 < LEASES {
            // The next holder goes on from this one's counts.
            LEASED.fetch_and(!(1 << self.0), Release);
        }
    }
}

std::thread_local!(static LEASE: Lease = Lease::take());

type Stripe = CachePadded<[AtomicU64; NAME_SLOTS]>;

/// The last is the shared one. Each is allocated on first use.
pub(super) struct Stripes(Box<[OnceLock<Box<Stripe>>; LEASES + 1]>);

impl Stripes {
    pub(super) fn new() -> Self {
        Self(Box::new([const { OnceLock::new() }; LEASES + 1]))
    }

    #[inline(always)]
    pub(super) fn count(&self, name: NameId) {
        let number = LEASE.try_with(|lease| lease.0).unwrap_or(LEASES);
        let stripe = self.0[number].get_or_init(|| Box::new([const { AtomicU64::new(0) }; NAME_SLOTS].into()));
        let counter = &stripe[name.index()];
        if number < LEASES {
            increment(counter);
        } else {
            counter.fetch_add(1, AcqRel);
        }
    }

    pub(super) fn by_name(&self) -> [u64; NAME_SLOTS] {
        let mut sums = [0; NAME_SLOTS];
        for stripe in self.0.iter().filter_map(OnceLock::get) {
            sums.iter_mut().zip(stripe.iter()).for_each(|(sum, counter)| *sum += counter.load(Acquire));
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn no_count_is_lost_with_more_threads_than_leases() {
        let (stripes, threads) = (Stripes::new(), LEASES + 8);
        let all_alive = Barrier::new(threads);
        let count_many = || {
            stripes.count(NameId::OTHER);
            all_alive.wait();
            (0..5_000).for_each(|_| stripes.count(NameId::UNNAMED));
        };
        for _ in 0..2 {
            std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(count_many)));
        }
        assert_eq!(stripes.by_name()[NameId::UNNAMED.index()], 2 * 5_000 * threads as u64);
    }
}
