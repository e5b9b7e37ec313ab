//! The test's own account of a round, to hold against the pool's.
//!
//! The counts are `Relaxed`, so that they order nothing that the pool should have, and hide no race from a sanitizer.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use glasspool::{Rejected, Task};

use crate::pool::{Pool, Weak};
use crate::probe::Record;
use crate::turns::Turns;

/// The payload of each panic that the test means to cause.
pub const PLANNED: &str = "planned";

#[derive(Debug, Default)]
pub struct Count(AtomicU64);

impl Count {
    /// Gives the count before.
    pub fn bump(&self) -> u64 {
        self.0.fetch_add(1, Relaxed)
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Books {
    pub pool: OnceLock<Weak>,
    /// One-shot tasks offered, and periodic jobs refused.
    pub offered: Count,
    pub returned: Count,
    /// Runs on the pool's workers, and how many of those panicked and failed.
    pub ran: Count,
    pub panicked: Count,
    pub failed: Count,
    pub ran_by_caller: Count,
    pub turns: Turns,
    /// By the factory or by the start hook.
    pub refused_threads: Count,
    /// Start hooks that succeeded, and stop hooks that ran.
    pub set_up: Count,
    pub torn_down: Count,
    pub factory_is_failing: AtomicBool,
    /// Set once a shutdown has returned.
    pub is_shut_down: AtomicBool,
    /// Set before `shutdown_now` is called.
    pub is_stopping: AtomicBool,
    /// What the custom rejection handler has kept.
    pub kept: Mutex<Vec<Task>>,
    /// The tasks that other tasks have offered.
    pub children: Mutex<Vec<Arc<Record>>>,
}

impl Books {
    pub fn pool(&self) -> Option<Pool> {
        self.pool.get()?.upgrade()
    }

    /// Makes one offer, and counts it. `None` if it ran the task, and that panicked.
    pub fn offer<T>(&self, offer: impl FnOnce() -> Result<T, Rejected>) -> Option<Result<T, Rejected>> {
        self.offered.bump();
        as_caller(offer).inspect(|answer| _ = answer.is_err().then(|| self.returned.bump()))
    }

    /// Takes every lock that a reader can. From a callback, it deadlocks if the pool holds one.
    pub fn call_back_into_pool(&self) {
        self.pool().inspect(|pool| drop(pool.stats()));
    }
}

thread_local!(static IS_CALLER: Cell<bool> = const { Cell::new(false) });

/// Marks the tasks that run inside `f` as outside the pool's counts. `None` if one of them panicked.
pub fn as_caller<T>(f: impl FnOnce() -> T) -> Option<T> {
    let outer = IS_CALLER.replace(true);
    let result = catch_unwind(AssertUnwindSafe(f));
    IS_CALLER.set(outer);
    result.map_err(|payload| (payload.downcast_ref() != Some(&PLANNED)).then(|| resume_unwind(payload))).ok()
}

pub fn is_caller() -> bool {
    IS_CALLER.get()
}
