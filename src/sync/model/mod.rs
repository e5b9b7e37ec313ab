//! The primitives of a build for a model checker: loom, or shuttle.
//!
//! Neither sees inside crossbeam or parking_lot, and neither has a clock, so those are modelled here.
#![allow(unnameable_types, reason = "thread factories see the model's threads in place of std's")]
#![cfg_attr(not(test), allow(dead_code, reason = "only the models drive the world"))]

mod atomic;
mod mutex;
mod queue;
pub(crate) mod thread;
pub(crate) mod world;

#[cfg(glasspool_loom)]
pub(crate) use loom as checker;
#[cfg(glasspool_shuttle)]
pub(crate) use shuttle as checker;

pub(crate) use atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};
pub(crate) use checker::sync::atomic::fence;
pub(crate) use checker::thread::yield_now;
#[cfg(test)]
pub(crate) use mutex::holds_a_lock;
pub(crate) use mutex::{Mutex, Mutex as BriefLock, Mutex as LightMutex, MutexGuard, MutexGuard as BriefGuard};
pub(crate) use queue::SegQueue;
pub(crate) use thread::{JoinHandle, Thread, has_finished, park};
pub(crate) use world::{counter_nanos, now};

macro_rules! per_thread {
    ($(#[$doc:meta])* static $name:ident: $kind:ty = $init:expr;) => {
        $crate::sync::checker::thread_local!(static $name: $kind = $init);
    };
}
pub(crate) use per_thread;

/// One look stands for any number: those that fail change nothing.
pub(crate) fn spin_until(mut ready: impl FnMut() -> bool) -> bool {
    ready()
}

pub(crate) fn spin_at(_: super::Pace, ready: impl FnMut() -> bool) -> bool {
    spin_until(ready)
}

pub(crate) fn note_long_run() {}

/// Time stands still in a model, so a nap must end by itself.
pub(crate) fn nap(_limit: std::time::Duration) {
    yield_now();
}
