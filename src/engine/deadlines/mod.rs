//! Queue timeouts and run timeouts, at almost no cost to a task that does not reach them.
//!
//! Nothing is filed for a task under the pool's timeouts. Queued tasks are in order, so the watchdog needs only the
//! oldest. A running task's deadline is a word in its worker. Only a task with a queue timeout of its own is filed, in
//! [`Expiries`]. The watchdog sleeps until `next_look`, and misses no deadline because:
//!
//! 1. Before it looks, it sets `next_look` to never, and fences. Afterwards it lowers it to the earliest that it saw.
//! 2. Whoever makes a deadline publishes it, fences, and then lowers `next_look` to it if it is earlier, and wakes the
//!    watchdog. So the watchdog sees the deadline, or its maker sees a `next_look` that is too late.
//!
//! Under a steady load, `next_look` is almost always earlier than a new deadline, and rule 2 costs one read.

mod run_deadline;
pub(crate) mod watchdog;

use std::sync::Arc;
use std::sync::atomic::{self, Ordering::Acquire, Ordering::Release};

pub(super) use run_deadline::RunDeadline;
pub(super) use watchdog::Watchdog;

use crate::clock::{Stamp, saturating_nanos};
use crate::config::Config;
use crate::sync::{AtomicU64, CachePadded, Mutex, SeqCst, fence};
use crate::task::{Expiries, Permit, Timeouts};

pub(super) struct Deadlines {
    next_look: CachePadded<AtomicU64>,
    /// The pool's queue timeout now, or the largest number if it has none.
    queue_nanos: atomic::AtomicU64,
    /// Goes up when `periods` changes.
    version: atomic::AtomicU64,
    /// Oldest first, and never empty. A change of the timeouts applies to later tasks, so earlier periods are kept for as
    /// long as their tasks may be queued.
    periods: CachePadded<Mutex<Vec<Period>>>,
    pub(super) own: Arc<Expiries>,
}

/// The pool's timeouts for the tasks from one permit on.
#[derive(Clone, Copy, Default)]
pub(super) struct Period {
    /// `None` for the oldest period.
    pub(super) first: Option<Permit>,
    pub(super) timeouts: Timeouts,
}

/// A worker's copy of the latest period, which spares it the lock.
#[derive(Default)]
pub(super) struct CachedPeriod {
    version: u64,
    period: Period,
}

fn timeouts_of(config: &Config) -> Timeouts {
    Timeouts { queue: config.queue_timeout, run: config.run_timeout }
}

impl Deadlines {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            next_look: AtomicU64::new(Stamp::NEVER.0).into(),
            queue_nanos: config.queue_timeout.map_or(u64::MAX, saturating_nanos).into(),
            version: 1.into(),
            periods: Mutex::new(vec![Period { first: None, timeouts: timeouts_of(config) }]).into(),
            own: Arc::default(),
        }
    }

    /// Applies the timeouts of `config` to the tasks from the permit `first` on.
    pub(super) fn set_pool_timeouts(&self, config: &Config, first: Permit) {
        let (mut periods, timeouts) = (self.periods.lock(), timeouts_of(config));
        if periods.last().is_some_and(|latest| latest.timeouts != timeouts) {
            periods.retain(|period| period.first != Some(first));
            periods.push(Period { first: Some(first), timeouts });
            self.queue_nanos.store(timeouts.queue.map_or(u64::MAX, saturating_nanos), Release);
            self.version.fetch_add(1, Release);
        }
    }

    /// Forgets the periods that ended before the permit `oldest`. The last but one stays, for a task that a worker has
    /// just popped.
    pub(super) fn forget_periods_before(&self, oldest: Permit) {
        let mut periods = self.periods.lock();
        let current = periods.partition_point(|period| period.first <= Some(oldest)) - 1;
        let current = current.min(periods.len().saturating_sub(2));
        if current > 0 {
            periods.drain(..current);
            periods[0].first = None;
            self.version.fetch_add(1, Release);
        }
    }

    pub(super) fn periods(&self) -> Vec<Period> {
        self.periods.lock().clone()
    }

    /// The pool's timeouts for a task that is accepted now.
    pub(super) fn current(&self) -> Timeouts {
        self.periods.lock().last().map_or_else(Timeouts::default, |latest| latest.timeouts)
    }

    /// The pool's timeouts for the task with this permit.
    #[inline]
    pub(super) fn of_permit(&self, permit: Permit, cache: &mut CachedPeriod) -> Timeouts {
        if cache.version == self.version.load(Acquire) && cache.period.first <= Some(permit) {
            return cache.period.timeouts;
        }
        self.look_up(permit, cache)
    }

    #[cold]
    fn look_up(&self, permit: Permit, cache: &mut CachedPeriod) -> Timeouts {
        let periods = self.periods.lock();
        *cache = CachedPeriod { version: self.version.load(Acquire), period: periods[periods.len() - 1] };
        periods[periods.partition_point(|period| period.first <= Some(permit)) - 1].timeouts
    }

    /// When a task that was queued at `stamp` expires under the pool's queue timeout.
    #[inline]
    pub(super) fn pool_queue_deadline(&self, stamp: Stamp) -> Stamp {
        Stamp(stamp.0.saturating_add(self.queue_nanos.load(Acquire)))
    }

    /// Rule 2, after the fence. True if the watchdog must be woken.
    #[inline]
    fn lower_next_look(&self, deadline: Stamp) -> bool {
        deadline.0 < self.next_look.load(SeqCst) && deadline.0 < self.next_look.fetch_min(deadline.0, SeqCst)
    }

    fn next_look(&self) -> Stamp {
        Stamp(self.next_look.load(SeqCst))
    }

    /// Rule 1. `look` gives the earliest deadline that is still ahead.
    fn look_with(&self, look: impl FnOnce() -> Stamp) {
        self.next_look.store(Stamp::NEVER.0, SeqCst);
        fence(SeqCst);
        self.next_look.fetch_min(look().0, SeqCst);
    }
}
