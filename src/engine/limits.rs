//! The settings that every task reads, copied out of the locked [`Config`] into atomics.

use std::sync::atomic;
use std::time::Duration;

use crate::clock::saturating_nanos;
use crate::config::{Config, Growth, Queue};
use crate::sync::{AtomicU64, AtomicUsize, Relaxed, SeqCst};
use crate::task::Timeouts;

const SIZE_MASK: u64 = (1 << 16) - 1;
const CORE_TIMEOUT: u64 = 1 << 48;
const HANDOFF: u64 = 1 << 49;
const GROWS_FIRST: u64 = 1 << 50;
const HAS_TIMEOUTS: u64 = 1 << 51;

pub(super) const UNBOUNDED: usize = usize::MAX;

#[derive(Default)]
pub(super) struct LiveLimits {
    word: AtomicU64,
    capacity: AtomicUsize,
    keep_alive_nanos: AtomicU64,
    /// Zero for none, which is never a valid timeout.
    queue_timeout_nanos: atomic::AtomicU64,
    run_timeout_nanos: atomic::AtomicU64,
}

/// The sizes and flags, as they were at one moment.
#[derive(Clone, Copy)]
pub(super) struct Limits(u64);

impl Limits {
    #[inline]
    pub(super) fn core(self) -> usize {
        (self.0 & SIZE_MASK) as usize
    }

    #[inline]
    pub(super) fn max(self) -> usize {
        (self.0 >> 16 & SIZE_MASK) as usize
    }

    /// With fewer workers than this, a new task starts one before anything else is tried.
    #[inline]
    pub(super) fn floor(self) -> usize {
        (self.0 >> 32 & SIZE_MASK) as usize
    }

    /// How many workers stay however long they idle.
    pub(super) fn permanent(self) -> usize {
        if self.0 & CORE_TIMEOUT == 0 { self.core() } else { 0 }
    }

    pub(super) fn is_handoff(self) -> bool {
        self.0 & HANDOFF != 0
    }

    /// Whether admission asks if a worker is free.
    #[inline]
    pub(super) fn uses_credit(self) -> bool {
        self.0 & (HANDOFF | GROWS_FIRST) != 0
    }

    #[inline]
    pub(super) fn has_timeouts(self) -> bool {
        self.0 & HAS_TIMEOUTS != 0
    }
}

fn duration(nanos: u64) -> Duration {
    if nanos == u64::MAX { Duration::MAX } else { Duration::from_nanos(nanos) }
}

impl LiveLimits {
    pub(super) fn new(config: &Config) -> Self {
        let limits = Self::default();
        limits.store(config);
        limits
    }

    pub(super) fn store(&self, config: &Config) {
        let flag = |on: bool, bit: u64| if on { bit } else { 0 };
        let flags = flag(config.core_timeout, CORE_TIMEOUT)
            | flag(config.queue == Queue::Handoff, HANDOFF)
            | flag(config.growth == Growth::BeforeQueueing, GROWS_FIRST)
            | flag(config.queue_timeout.or(config.run_timeout).is_some(), HAS_TIMEOUTS);
        // A queue needs one worker even if the core size is zero.
        let floor = config.core_threads.max(usize::from(!Limits(flags).uses_credit()));
        let capacity = match config.queue {
            Queue::Bounded(capacity) => capacity,
            Queue::Unbounded => UNBOUNDED,
            Queue::Handoff => 0,
        };
        self.capacity.store(capacity, SeqCst);
        self.keep_alive_nanos.store(saturating_nanos(config.keep_alive), SeqCst);
        self.queue_timeout_nanos.store(config.queue_timeout.map_or(0, saturating_nanos), Relaxed);
        self.run_timeout_nanos.store(config.run_timeout.map_or(0, saturating_nanos), Relaxed);
        let sizes = config.core_threads as u64 | (config.max_threads as u64) << 16 | (floor as u64) << 32;
        self.word.store(sizes | flags, SeqCst);
    }

    #[inline]
    pub(super) fn load(&self) -> Limits {
        Limits(self.word.load(SeqCst))
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.capacity.load(SeqCst)
    }

    pub(super) fn keep_alive(&self) -> Duration {
        duration(self.keep_alive_nanos.load(SeqCst))
    }

    pub(super) fn timeouts(&self) -> Timeouts {
        let read = |nanos: &atomic::AtomicU64| Some(duration(nanos.load(Relaxed))).filter(|limit| !limit.is_zero());
        Timeouts { queue: read(&self.queue_timeout_nanos), run: read(&self.run_timeout_nanos) }
    }
}
