//! Memory does not grow with what has come and gone.

use std::task::{Context, Waker};
use std::time::Duration;

use glasspool::{ExitReason, Priority, Queue, Registry, Rejection, ThreadPool, current};

use crate::allocator::live_bytes;
use crate::support::{GUARD, eventually, panic_quietly};
use crate::{alone, build, scheduled_pool, stalled};

const HOUR: Duration = Duration::from_secs(3600);
const TASKS: usize = 20_000;
const WORKERS: usize = 400;

/// After a warm-up, `times` more of `step` must not raise the least that is live by a byte each.
///
/// It takes the least over a stretch of steps, because dead entries and finished threads are freed in batches. A list
/// may also grow once, say when many threads are slow to exit. A leak grows again over twice as many steps.
#[track_caller]
fn assert_flat(times: usize, mut step: impl FnMut()) {
    let mut least_after = |steps: usize| {
        (0..steps).for_each(|_| step());
        (0..times / 4).map(|_| (step(), live_bytes()).1).min().unwrap()
    };
    let (before, after) = (least_after(times / 2), least_after(times));
    if after >= before + times {
        let later = least_after(2 * times);
        println!("{before} live bytes, then {after}, then {later}");
        assert!(later < after + times, "live bytes keep growing");
    }
}

#[test]
fn with_tasks_run_while_nobody_scrapes() {
    alone(|| {
        let pool = build(ThreadPool::single("flat"));
        assert_flat(TASKS / 10, || {
            (0..10).for_each(|_| pool.execute(|| ()).unwrap());
            pool.task("failing").execute(|| current::fail("no")).unwrap();
            pool.task("timed").queue_timeout(HOUR).run_timeout(HOUR).submit(|| vec![0_u8; 64]).unwrap().join().unwrap();
        });
    });
}

#[test]
fn with_task_names() {
    alone(|| {
        let (pool, mut names) = (build(ThreadPool::single("flat")), 100_000..);
        assert_flat(TASKS / 10, || pool.task(names.next().unwrap().to_string()).submit(|| ()).unwrap().join().unwrap());
    });
}

#[test]
fn with_tasks_rejected_or_evicted() {
    alone(|| {
        let policies = [Rejection::Abort, Rejection::Discard, Rejection::CallerRuns, Rejection::DiscardOldest];
        for policy in policies.into_iter().chain([Rejection::custom(|_, _| Ok(()))]) {
            let (pool, gate) = stalled(ThreadPool::builder("flat").queue(Queue::Bounded(4)).rejection(policy));
            assert_flat(TASKS, || drop(pool.submit(|| ())));
            assert!(pool.stats().rejected + pool.stats().evicted > TASKS as u64);
            gate.open();
            pool.shutdown();
            pool.await_termination(GUARD).unwrap();
        }
    });
}

#[test]
fn with_tasks_cancelled_behind_a_stuck_one() {
    alone(|| {
        let (pool, _gate) = stalled(ThreadPool::builder("flat").queue(Queue::Bounded(4)));
        pool.execute(|| ()).unwrap();
        let mut priorities = [Priority::Normal, Priority::High, Priority::Low].into_iter().cycle();
        assert_flat(TASKS, || {
            let task = pool.task("cancelled").priority(priorities.next().unwrap()).queue_timeout(HOUR);
            assert!(task.submit(|| ()).unwrap().cancel());
        });
    });
}

#[test]
fn with_waits_that_gave_up() {
    alone(|| {
        let (pool, _gate) = stalled(ThreadPool::builder("flat").queue(Queue::Bounded(1)));
        pool.execute(|| ()).unwrap();
        let context = &mut Context::from_waker(Waker::noop());
        assert_flat(TASKS / 10, || {
            assert!(std::pin::pin!(pool.execute_when_room(|| ())).poll(context).is_pending());
            assert!(std::pin::pin!(pool.terminated()).poll(context).is_pending());
            pool.wait_idle(Duration::ZERO).unwrap_err();
            drop(pool.subscribe(16));
        });
    });
}

#[test]
fn with_a_subscriber_that_never_reads() {
    alone(|| {
        let pool = build(ThreadPool::single("flat"));
        let events = pool.subscribe(64);
        assert_flat(TASKS / 10, || pool.submit(|| ()).unwrap().join().unwrap());
        assert!(events.dropped() > TASKS as u64 / 10);
    });
}

#[test]
fn with_workers_that_retired() {
    alone(|| {
        let pool = build(ThreadPool::cached("flat").keep_alive(Duration::from_micros(1)));
        assert_flat(WORKERS, || {
            pool.submit(|| ()).unwrap().join().unwrap();
            eventually("the worker has retired", || pool.stats().threads == 0);
        });
    });
}

#[test]
fn with_workers_that_panicked() {
    alone(|| {
        let pool = build(ThreadPool::single("flat"));
        assert_flat(WORKERS, || {
            pool.execute(|| panic_quietly("planned")).unwrap();
            pool.wait_idle(GUARD).unwrap();
        });
        assert!(pool.stats().worker_exits.get(ExitReason::Panic) > WORKERS as u64);
    });
}

#[test]
fn with_scheduled_tasks_and_jobs_that_were_cancelled() {
    alone(|| {
        let pool = scheduled_pool();
        assert_flat(TASKS, || {
            assert!(pool.schedule(HOUR, || ()).unwrap().cancel());
            assert!(pool.task("job").schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap().cancel());
        });
    });
}

#[test]
fn with_the_runs_of_a_periodic_job() {
    alone(|| {
        let (pool, (sender, runs)) = (scheduled_pool(), std::sync::mpsc::sync_channel(0));
        let nanosecond = Duration::from_nanos(1);
        pool.schedule_with_fixed_delay(nanosecond, nanosecond, move || _ = sender.send(())).unwrap();
        assert_flat(TASKS / 10, || runs.recv_timeout(GUARD).unwrap());
    });
}

#[test]
fn with_pools_that_were_rebuilt_or_forgotten() {
    alone(|| {
        let (registry, mut names) = (Registry::new(), 100_000..);
        let build_and_drop = |name: String| drop(ThreadPool::single(name).registry(&registry).build().unwrap());
        assert_flat(WORKERS, || build_and_drop("rebuilt".to_owned()));
        // The warm-up passes the 1,000 names that a registry remembers.
        assert_flat(4000, || build_and_drop(names.next().unwrap().to_string()));
    });
}
