//! Memory comes back when its reason is gone.

use std::time::Duration;

use glasspool::{Priority, Queue, Registry, Rejection, ScheduledPool, TaskHandle, ThreadPool};

use crate::allocator::live_bytes;
use crate::support::{GUARD, holds_in_time, panic_quietly};
use crate::{alone, growth_in, scheduled_pool, stalled};

const HOUR: Duration = Duration::from_secs(3600);
const TASKS: usize = 50_000;

/// What may stay is fixed in size, such as a worker's counters. One byte for each task would be more.
#[track_caller]
fn assert_freed(kept: isize) {
    assert!(kept < TASKS as isize, "{kept} bytes are still live");
}

#[test]
fn scheduled_tasks_are_freed_at_cancel() {
    alone(|| {
        let pool = scheduled_pool();
        let schedule = |_| pool.schedule(HOUR, || ()).unwrap();
        let repeat = |_| pool.schedule_with_fixed_delay(HOUR, HOUR, || ()).unwrap();
        assert_freed(growth_in(|| assert!(Vec::from_iter((0..TASKS).map(schedule)).iter().all(TaskHandle::cancel))));
        assert_freed(growth_in(|| assert!(Vec::from_iter((0..TASKS).map(repeat)).iter().all(|job| job.cancel()))));
    });
}

#[test]
fn what_a_cancelled_closure_owns_is_freed_while_its_handle_lives() {
    alone(|| {
        let (pool, _gate) = stalled(ThreadPool::single("heavy"));
        let data = vec![0_u8; 1 << 20];
        let handle = pool.submit(move || data.len()).unwrap();
        assert!(growth_in(|| assert!(handle.cancel())) <= -(1 << 20));
    });
}

#[test]
fn a_backlog_is_freed_once_it_has_run_though_it_was_looked_at() {
    alone(|| {
        let (pool, gate) = stalled(ThreadPool::single("surge"));
        assert_freed(growth_in(|| {
            (0..TASKS).for_each(|_| pool.execute(|| ()).unwrap());
            assert_eq!(pool.queued_tasks(usize::MAX).len(), TASKS);
            gate.open();
            pool.wait_idle(GUARD).unwrap();
        }));
    });
}

/// Gives pools every kind of thing to hold on to, and drops them with no shutdown and no wait.
fn use_and_drop_pools() {
    let registry = Registry::new();
    let builder = ThreadPool::builder("dropped").queue(Queue::Bounded(2));
    let (pool, gate) = stalled(builder.observer(|_| ()).rejection(Rejection::custom(|rejected, _| Err(rejected))));
    pool.reconfigure(|config| config.monitor = true).unwrap();
    let _events = pool.subscribe(8);
    pool.submit(|| ()).unwrap().cancel();
    pool.task("timed").priority(Priority::Low).queue_timeout(HOUR).run_timeout(HOUR).submit(|| ()).unwrap();
    pool.execute(|| panic_quietly("planned")).unwrap();
    pool.execute(|| ()).unwrap_err();
    pool.reconfigure(|config| config.max_threads = 2).unwrap();
    gate.open();

    let jobs = ScheduledPool::builder("dropped", 2).registry(&registry).build().unwrap();
    jobs.task("job").schedule_at_fixed_rate(Duration::ZERO, HOUR, || ()).unwrap();
    jobs.schedule(Duration::from_millis(1), || ()).unwrap();
    jobs.schedule(Duration::MAX, || ()).unwrap();
    drop(registry.snapshot());
}

#[test]
fn a_dropped_pool_frees_every_byte() {
    alone(|| {
        let before = live_bytes();
        for _ in 0..20 {
            use_and_drop_pools();
            assert!(holds_in_time(|| live_bytes() <= before), "{} bytes are still live", live_bytes() - before);
        }
    });
}
