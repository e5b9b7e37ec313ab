//! What a pool allocates, by exact counts.
//!
//! Live bytes belong to the whole process, and the test harness allocates on threads of its own. So a test that reads them
//! runs alone in a child process.

#[path = "../support/mod.rs"]
mod support;

mod allocator;
mod backlog;
mod flat;
mod freed;
mod isolation;
mod keys;
mod per_task;

use std::time::Duration;

use glasspool::{Builder, Registry, ScheduledPool, ThreadPool};
use support::Gate;

/// A pool with no monitor, which would make the counts depend on timing: its record of a pool takes seconds to fill, and
/// its looks at the queue empty some chunks. The soak has it on.
fn build(builder: Builder) -> ThreadPool {
    builder.monitor(false).registry(&Registry::new()).build().unwrap()
}

/// With no monitor, for the reason at [`build`].
fn scheduled_pool() -> ScheduledPool {
    ScheduledPool::builder("scheduled", 1).monitor(false).registry(&Registry::new()).build().unwrap()
}

/// A pool whose only worker waits at the gate, so that what it is given stays queued.
fn stalled(builder: Builder) -> (ThreadPool, Gate) {
    let (pool, gate) = (build(builder.core_threads(1).max_threads(1)), Gate::default());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    (pool, gate)
}

/// How many more bytes are live after `f` than before.
fn growth_in(f: impl FnOnce()) -> isize {
    let before = allocator::live_bytes();
    f();
    allocator::live_bytes() as isize - before as isize
}

/// Runs `body` in a process of its own.
fn alone(body: impl FnOnce()) {
    isolation::alone(|| {
        allocate_what_a_process_keeps();
        body();
    });
}

/// The clock, the monitor's thread, this thread's locals, and parking_lot's table, which grows with the number of threads
/// that have parked.
fn allocate_what_a_process_keeps() {
    let park = || {
        let lock = parking_lot::Mutex::new(());
        parking_lot::Condvar::new().wait_for(&mut lock.lock(), Duration::ZERO)
    };
    park();
    let pool = ThreadPool::fixed("warm-up", 16).observer(|_| ()).registry(&Registry::new()).build().unwrap();
    let gate = Gate::default();
    for _ in 0..16 {
        let wait = gate.task();
        pool.submit(move || (park(), wait())).unwrap();
    }
    gate.await_arrivals(16);
    gate.open();
    pool.shutdown();
    pool.await_termination(Duration::MAX).unwrap();
}
