//! The primitives of a normal build.

use std::time::Instant;

pub(crate) use crossbeam_queue::SegQueue;
pub(crate) use parking_lot::{Mutex, MutexGuard};
pub(crate) use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, fence};
pub(crate) use std::thread::{self, JoinHandle, Thread, yield_now};

pub(crate) use super::brief_lock::{BriefGuard, BriefLock};
pub(crate) use super::counter::counter_nanos;
pub(crate) use super::spin::{note_long_run, spin_at, spin_until};
pub(crate) use crate::raw::LightMutex;

macro_rules! per_thread {
    ($(#[$doc:meta])* static $name:ident: $kind:ty = $init:expr;) => {
        std::thread_local!($(#[$doc])* static $name: $kind = const { $init });
    };
}
pub(crate) use per_thread;

#[inline]
pub(crate) fn now() -> Instant {
    Instant::now()
}

/// Parks until unparked or `until`. May return early.
pub(crate) fn park(until: Option<Instant>) {
    match until {
        Some(until) => thread::park_timeout(until.saturating_duration_since(now())),
        None => thread::park(),
    }
}

/// Parks for a wake-up that is expected but not promised.
pub(crate) fn nap(limit: std::time::Duration) {
    if super::driving::manual_now().is_none() {
        thread::park_timeout(limit);
    }
}

pub(crate) fn has_finished(thread: &JoinHandle<()>) -> bool {
    thread.is_finished()
}
