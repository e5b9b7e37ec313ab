//! Telling locks from other waits, and from each other.

use crate::diagnosis::thresholds::threads::ONE_LOCK;
use crate::raw::{Activity, FutexKind};
use crate::snapshot::WorkerSample;
use crate::sort::Sort;
use crate::stacks::Stack;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lock {
    At(u64),
    /// One of parking_lot's, whose waiters each sleep on a word of their own. Nothing says which.
    Unplaced,
}

/// The lock that a thread waits for. Its stack knows better than the OS, to which a condition variable can look like one.
pub(super) fn awaited_lock(sample: &WorkerSample, stack: Option<&Stack>) -> Option<Lock> {
    let Some(Activity::Futex { address, kind, .. }) = sample.activity else { return None };
    match (kind, stack.and_then(Stack::primitive).map(|primitive| primitive.is_lock())) {
        _ if sample.waits_for_a_pool => None,
        (FutexKind::Lock, None | Some(true)) => Some(Lock::At(address)),
        (_, Some(true)) if stack.is_some_and(is_in_parking_lot) => Some(Lock::Unplaced),
        (_, Some(true)) => Some(Lock::At(address)),
        _ => None,
    }
}

fn is_in_parking_lot(stack: &Stack) -> bool {
    stack.frames.iter().any(|frame| frame.function.as_ref().is_some_and(|name| name.contains("parking_lot")))
}

pub(super) fn is_one_lock(a: u64, b: u64) -> bool {
    a.abs_diff(b) <= ONE_LOCK
}

/// An address for each different lock, the lowest first.
pub(super) fn distinct(locks: impl IntoIterator<Item = Lock>) -> Vec<u64> {
    let address = |lock| if let Lock::At(address) = lock { Some(address) } else { None };
    let mut addresses: Vec<_> = locks.into_iter().filter_map(address).collect();
    addresses.order_by(Ord::cmp);
    addresses.dedup_by(|next, kept| is_one_lock(*next, *kept));
    addresses
}

/// The addresses of the locks that `samples` wait for.
pub(crate) fn awaited_locks<'a>(samples: impl IntoIterator<Item = &'a WorkerSample>) -> Vec<u64> {
    distinct(samples.into_iter().filter_map(|sample| awaited_lock(sample, sample.stack.as_deref())))
}

/// Whether the thread has a guard for the lock, and is not waiting to get it back after a condition variable.
pub(super) fn holds(sample: &WorkerSample, lock: u64) -> bool {
    let waits_for_it = matches!(sample.activity, Some(Activity::Futex { address, .. }) if is_one_lock(address, lock));
    !waits_for_it && sample.points_to.iter().any(|&address| is_one_lock(address, lock))
}
