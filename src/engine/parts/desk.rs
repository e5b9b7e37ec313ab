//! The workers of a manual pool, which have no threads, between the steps that its driver takes for them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Instant;

use parking_lot::{Mutex, ReentrantMutex};

use super::Worker;
use crate::queue::Turn;
use crate::task::Entry;

/// Calls a function in the context that a worker's thread would have.
pub(crate) type InContext = Box<dyn Fn(&mut dyn FnMut()) + Send + Sync>;

pub(crate) struct Desk {
    /// A worker that is running a task is in neither list.
    pub(crate) seats: Mutex<Seats>,
    /// Held by the thread that runs tasks or moves the clock.
    pub(crate) driver: ReentrantMutex<()>,
    /// Goes up with each thing that is done, so that a waiter can tell whether another thread has done any.
    pub(crate) steps: AtomicU64,
    /// How often the clock has moved for sleeps, since a task last began.
    pub(crate) sleeps: AtomicUsize,
    /// When a graceful shutdown will interrupt the tasks. The call that would do so may be further up the stack than they are.
    pub(crate) grace_ends: Mutex<Option<Instant>>,
    /// Whether one of the pool and its driver has been dropped.
    pub(crate) is_half_dropped: AtomicBool,
    pub(crate) in_context: InContext,
}

#[derive(Default)]
pub(crate) struct Seats {
    /// With the one that has been idle for longest first.
    pub(crate) idle: Vec<Seat>,
    /// Each with the task that it has taken and not yet begun, in the order of taking.
    pub(crate) busy: VecDeque<(Seat, (Entry, Option<Turn>))>,
}

pub(crate) struct Seat {
    pub(crate) worker: Arc<Worker>,
    /// `None` once it has been kept past its keep-alive.
    pub(crate) idle_since: Option<Instant>,
    pub(crate) has_run_start_hooks: bool,
}

impl Desk {
    pub(crate) fn new(in_context: InContext) -> Self {
        let (seats, driver, steps, sleeps, grace_ends, is_half_dropped) = Default::default();
        Self { seats, driver, steps, sleeps, grace_ends, is_half_dropped, in_context }
    }

    pub(crate) fn seat(&self, seat: Seat, task: Option<(Entry, Option<Turn>)>) {
        match task {
            Some(task) => {
                task.0.attachments.label().inspect(|label| seat.worker.context.set_label(label));
                self.seats.lock().busy.push_back((seat, task));
            }
            None => self.seats.lock().idle.push(seat),
        }
    }
}
