//! Pools in which a task must wait its turn.

use std::sync::{Arc, Mutex};

use glasspool::{Builder, RejectReason, Rejected, TaskBuilder, ThreadPool};

use crate::support::{Gate, eventually};

pub const SLOW: &str = "slow";

/// The two reasons for a task to be held. Most promises hold for both.
#[derive(Clone, Copy, Debug)]
pub enum Behind {
    Key,
    Limit,
}

pub const BOTH: [Behind; 2] = [Behind::Key, Behind::Limit];

impl Behind {
    /// A task that runs only when no other such task does.
    pub fn task(self, pool: &ThreadPool) -> TaskBuilder<'_> {
        match self {
            Self::Key => pool.task(SLOW).key("stuck"),
            Self::Limit => pool.task(SLOW),
        }
    }

    pub fn build(self, builder: Builder) -> ThreadPool {
        match self {
            Self::Key => builder,
            Self::Limit => builder.limit_running(SLOW, 1),
        }
        .build()
        .unwrap()
    }

    /// Builds the pool, and has a task keep the turn until the gate is opened.
    pub fn stuck(self, builder: Builder) -> (ThreadPool, Gate) {
        let (pool, gate) = (self.build(builder), Gate::default());
        self.task(&pool).execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        (pool, gate)
    }

    /// Lets only `limit` such tasks wait.
    pub fn limit_queued(self, builder: Builder, limit: usize) -> Builder {
        match self {
            Self::Key => builder.limit_queued_per_key(limit),
            Self::Limit => builder.limit_queued(SLOW, limit),
        }
    }
}

/// The numbers of the tasks that have run, in order.
#[derive(Clone, Default)]
pub struct Order(Arc<Mutex<Vec<usize>>>);

impl Order {
    pub fn task(&self, number: usize) -> impl FnOnce() + Send + use<> {
        let order = self.0.clone();
        move || order.lock().unwrap().push(number)
    }

    pub fn get(&self) -> Vec<usize> {
        self.0.lock().unwrap().clone()
    }
}

#[track_caller]
pub fn reason<T>(answer: Result<T, Rejected>) -> RejectReason {
    answer.err().expect("the task was taken").reason()
}

#[track_caller]
pub fn await_held(pool: &ThreadPool, held: usize) {
    eventually("the tasks are held", || pool.stats().held == held);
}

#[track_caller]
pub fn await_blocked(pool: &ThreadPool, submitters: usize) {
    eventually("the submitters are blocked", || pool.stats().blocked_submitters == submitters);
}
