//! The numbers of a pool's events.
//!
//! All threads take them from one counter, which costs more than the rest of an event, and most observers never read them.
//! So an event that is heard before anything can follow from it takes its number only when that is read or copied.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::AcqRel};
use std::sync::{Arc, OnceLock};

use crate::sync::CachePadded;

/// The next number of one pool.
pub(super) type Counter = Arc<CachePadded<AtomicU64>>;

pub(super) struct Sequence {
    number: OnceLock<u64>,
    /// Where the number is to come from, if it was deferred.
    counter: Option<Counter>,
}

impl Sequence {
    #[inline(always)]
    pub(super) fn next(counter: &Counter) -> Self {
        Self::from(counter.fetch_add(1, AcqRel))
    }

    /// Has the next `get` take a new number. It works in place, which spares the counter's reference count.
    #[inline(always)]
    pub(super) fn defer(&mut self, counter: &Counter) {
        self.number = OnceLock::new();
        if !self.counter.as_ref().is_some_and(|own| Arc::ptr_eq(own, counter)) {
            self.counter = Some(counter.clone());
        }
    }

    #[inline]
    pub(super) fn get(&self) -> u64 {
        *self.number.get_or_init(|| self.counter.as_ref().expect("it was deferred").fetch_add(1, AcqRel))
    }
}

impl From<u64> for Sequence {
    #[inline(always)]
    fn from(number: u64) -> Self {
        Self { number: number.into(), counter: None }
    }
}

impl Clone for Sequence {
    fn clone(&self) -> Self {
        self.get().into()
    }
}

impl PartialEq for Sequence {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Sequence {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(serializer)
    }
}
