//! Counting the runs that began with no turn, when their name gets a limit.
//!
//! A worker shows the name of a task with no turn under the lock that it takes the task under, and only then asks whether that name
//! needs a turn. Whoever sets a limit does so, passes through the same locks, and then reads what the workers show. So each
//! such task either goes back for a turn or is counted.

use std::sync::Arc;

use crate::sync::{Acquire, AtomicUsize, CachePadded, Release};
use crate::task::NameId;

/// A worker as the queue knows it.
pub(crate) struct Taker {
    pub(super) number: u64,
    /// The index of the name plus one, or zero.
    plain: CachePadded<AtomicUsize>,
}

impl Taker {
    pub(crate) fn new(number: u64) -> Arc<Self> {
        Arc::new(Self { number, plain: AtomicUsize::new(0).into() })
    }

    /// Says which task it has without a turn, from taking it until the end of its run.
    #[inline(always)]
    pub(crate) fn show(&self, name: Option<NameId>) {
        self.plain.store(name.map_or(0, |name| name.index() + 1), Release);
    }

    pub(crate) fn shows(&self, name: NameId) -> bool {
        self.plain.load(Acquire) == name.index() + 1
    }
}
