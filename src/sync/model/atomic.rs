//! The checker's atomics, corrected where they differ from `std`'s.
//!
//! loom lets a `SeqCst` load read a stale value, which fails correct Dekker pairs. Fences around each access would cure
//! that, but would order the weaker accesses nearby too, and so hide a missing fence. Instead a `SeqCst` load is an
//! exchange that fails: loom gives that the newest value, and it writes and orders nothing else.
//!
//! loom also remembers only the last access to an atomic, so a thread that loads and then writes hides the race between
//! its write and another thread's load. So each weaker load first touches a *shadow*, on which loads do conflict.

use std::ops::Deref;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

use super::checker;

macro_rules! integer {
    ($name:ident, $int:ty) => {
        #[derive(Debug, Default)]
        pub(crate) struct $name {
            value: checker::sync::atomic::$name,
            shadow: checker::sync::atomic::AtomicBool,
        }

        #[allow(dead_code, reason = "a method left out would fall through to the checker's")]
        impl $name {
            pub(crate) fn new(value: $int) -> Self {
                Self { value: checker::sync::atomic::$name::new(value), shadow: Default::default() }
            }

            pub(crate) fn load(&self, order: Ordering) -> $int {
                const UNUSED: $int = <$int>::MAX / 3;
                if cfg!(glasspool_loom) {
                    if order == SeqCst {
                        return self.value.compare_exchange(UNUSED, UNUSED, SeqCst, SeqCst).unwrap_err();
                    }
                    _ = self.shadow.compare_exchange(true, true, Relaxed, Relaxed);
                }
                self.value.load(order)
            }

            /// loom leaves racing stores unordered, but not swaps.
            pub(crate) fn store(&self, value: $int, order: Ordering) {
                match order {
                    SeqCst => _ = self.value.swap(value, SeqCst),
                    _ => self.value.store(value, order),
                }
            }

            /// shuttle's is a single step, though `update` may read other atomics.
            pub(crate) fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                mut update: impl FnMut($int) -> Option<$int>,
            ) -> Result<$int, $int> {
                let mut seen = self.load(fetch);
                loop {
                    match self.value.compare_exchange(seen, update(seen).ok_or(seen)?, set, fetch) {
                        Err(newer) => seen = newer,
                        done => return done,
                    }
                }
            }
        }

        impl Deref for $name {
            type Target = checker::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                &self.value
            }
        }
    };
}
integer!(AtomicI64, i64);
integer!(AtomicU64, u64);
integer!(AtomicUsize, usize);

/// An integer, since an exchange needs a value that never occurs to be sure of failing.
#[derive(Debug, Default)]
pub(crate) struct AtomicBool(AtomicU64);

impl AtomicBool {
    pub(crate) fn new(value: bool) -> Self {
        Self(AtomicU64::new(value.into()))
    }

    pub(crate) fn load(&self, order: Ordering) -> bool {
        self.0.load(order) != 0
    }

    pub(crate) fn store(&self, value: bool, order: Ordering) {
        self.0.store(value.into(), order);
    }

    pub(crate) fn swap(&self, value: bool, order: Ordering) -> bool {
        self.0.swap(value.into(), order) != 0
    }
}
