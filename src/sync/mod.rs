//! The primitives that threads of a pool synchronise through.
//!
//! `--cfg glasspool_loom` or `--cfg glasspool_shuttle` swaps them for a model checker's, so the models run the real
//! code. Statistics and a few hints use `std`'s atomics directly, to keep the models small; docs/guarantees.md lists them.

#[cfg_attr(not(any(glasspool_loom, glasspool_shuttle)), path = "real.rs")]
#[cfg_attr(any(glasspool_loom, glasspool_shuttle), path = "model/mod.rs")]
mod backend;
#[cfg(not(any(glasspool_loom, glasspool_shuttle)))]
mod brief_lock;
#[cfg(not(any(glasspool_loom, glasspool_shuttle)))]
mod counter;
mod driving;
mod second_look;
#[cfg(not(any(glasspool_loom, glasspool_shuttle)))]
mod spin;
mod wait;

pub(crate) use backend::*;
pub(crate) use crossbeam_utils::CachePadded;
pub(crate) use driving::{CAN_BE_MANUAL, Driven, Driving, Progress, drive, drive_asleep};
pub(crate) use second_look::SecondLook;
pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
pub(crate) use wait::{Deadline, Signal, Waiter, until_woken};

/// How a thread waits before it parks. Each poll takes a cache line from the thread that is about to write it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    /// Someone may be waiting for us.
    Eager,
    /// Tasks are coming fast. Their producer goes faster if it is left alone to queue a batch.
    Patient,
    /// Callers that we have woken need a core, and will soon come back. Staying awake spares them waking us.
    Yielding,
}
