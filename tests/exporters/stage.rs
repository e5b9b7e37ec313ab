//! Pools with a past.

use std::time::Duration;

use glasspool::{Queue, Registry, Rejection, ScheduledPool, ThreadPool, current};

use crate::support::{GUARD, Gate, eventually, panic_quietly};

pub const HOUR: Duration = Duration::from_secs(3600);
pub const AWKWARD_NAME: &str = "größe \"池\" {a=\"b\"}, 🧵";

pub fn single(name: &str, registry: &Registry) -> ThreadPool {
    ThreadPool::single(name).registry(registry).build().unwrap()
}

pub fn run(pool: &ThreadPool, tasks: usize) {
    (0..tasks).for_each(|_| pool.execute(|| ()).unwrap());
    pool.wait_idle(GUARD).unwrap();
}

/// Terminated, after 2 successes, a failure, a panic, a rejection, an eviction and a cancellation.
pub fn mixed(registry: &Registry) -> ThreadPool {
    let pool = ThreadPool::fixed("mixed", 1).queue(Queue::Bounded(3)).registry(registry).build().unwrap();
    let gate = Gate::default();
    pool.task("hold").execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    assert!(pool.task("cancel").submit(|| ()).unwrap().cancel());
    pool.task("old").execute(|| ()).unwrap();
    pool.task("panic").submit(|| panic_quietly("staged")).unwrap();
    pool.task("fail").execute(|| current::fail("staged")).unwrap();
    pool.task("late").execute(|| ()).unwrap_err();
    pool.task("new").rejection(Rejection::DiscardOldest).execute(|| ()).unwrap();
    gate.open();
    pool.shutdown();
    pool.await_termination(GUARD).unwrap();
    pool
}

/// At rest, with an hourly job that has succeeded once.
pub fn hourly(registry: &Registry) -> (ScheduledPool, glasspool::PeriodicHandle) {
    let pool = ScheduledPool::builder("timer", 1).registry(registry).build().unwrap();
    let job = pool.task("sweep").schedule_at_fixed_rate(Duration::ZERO, HOUR, || ()).unwrap();
    eventually("the job has run and is due again", || {
        let stats = pool.stats();
        let jobs = stats.task("sweep").and_then(|task| task.schedule.as_ref());
        (stats.succeeded, stats.scheduled) == (1, Some(1)) && jobs.is_some_and(|jobs| jobs.last_success.is_some())
    });
    (pool, job)
}

/// Pools at rest that between them have every metric of a pool, and what keeps them alive.
pub fn everything() -> (Registry, impl Sized) {
    let registry = Registry::new();
    let awkward = single(AWKWARD_NAME, &registry);
    awkward.task(AWKWARD_NAME).submit(|| ()).unwrap().join().unwrap();
    let pools = (mixed(&registry), hourly(&registry), awkward);
    (registry, pools)
}

/// Adds each kind of watched executor, which is never at rest. They end when the runtime is dropped.
#[cfg(feature = "tokio")]
pub fn watched(registry: &Registry) -> tokio::runtime::Runtime {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
    let (watch, handle) = (glasspool::watch::builder("watched").registry(registry), runtime.handle().clone());
    watch.clone().tokio(&handle).unwrap();
    watch.executor(move |ping| handle.spawn_blocking(ping)).unwrap();
    runtime
}
