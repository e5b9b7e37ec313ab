//! A scheduled pool on the real clock. The logic is tested on a manual one, in `src/scheduled/tests`.
//!
//! A loaded machine can make any task late, so no test here has an upper bound on time but its guard.

#[path = "../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod sleeping;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use glasspool::{Outcome, Registry, ScheduledPool, TaskHandle};
use support::{GUARD, Gate};

const MILLISECOND: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(3600);

fn pool(name: &str, threads: usize) -> ScheduledPool {
    ScheduledPool::builder(name, threads).registry(&Registry::new()).build().unwrap()
}

/// Joins without a call to the pool, since reading its statistics would move due tasks to the queue.
#[track_caller]
fn value<T>(handle: TaskHandle<T>) -> T {
    handle.join_timeout(GUARD).expect("the task never ran").unwrap()
}

#[test]
fn nothing_runs_early() {
    let pool = pool("punctual", 3);
    let handles = Vec::from_iter((0..200).map(|task| {
        let delay = Duration::from_micros(task * 7919 % 20_000);
        let due = Instant::now() + delay;
        (due, if task % 2 == 0 { pool.schedule(delay, Instant::now) } else { pool.schedule_at(due, Instant::now) })
    }));
    for (due, handle) in handles {
        assert!(value(handle.unwrap()) >= due);
    }
}

#[test]
fn an_earlier_task_cuts_short_the_sleep_for_a_later_one() {
    for (threads, far) in [(1, HOUR), (1, Duration::MAX), (3, HOUR)] {
        let pool = pool("overtaken", threads);
        let later = pool.schedule(far, || ()).unwrap();
        (0..20).for_each(|_| value(pool.schedule(MILLISECOND, || ()).unwrap()));
        assert!(later.cancel());
    }
}

#[test]
fn cancelling_the_first_task_does_not_strand_the_next() {
    let pool = pool("orphaned", 2);
    for _ in 0..20 {
        let [first, next] = [1, 2].map(|n| pool.schedule(n * MILLISECOND, || ()).unwrap());
        first.cancel();
        value(next);
    }
    assert_eq!(pool.stats().accepted, 40);
}

#[test]
fn no_count_is_lost_when_threads_cancel_at_once() {
    let pool = pool("timeouts", 1);
    let cancel_many = || (0..5_000).for_each(|_| assert!(pool.schedule(HOUR, || ()).unwrap().cancel()));
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(cancel_many)));
    let stats = pool.stats();
    assert_eq!((stats.accepted, stats.tasks[0].finished.get(Outcome::Cancelled)), (20_000, 20_000));
    assert_eq!(stats.tasks[0].queued, 0);
}

#[test]
fn the_watch_passes_on_when_its_worker_takes_a_long_task() {
    let (pool, gate) = (pool("relay", 4), Gate::default());
    pool.prestart_all_core_threads();
    (1..=4).for_each(|n| drop(pool.schedule(n * 3 * MILLISECOND, gate.task()).unwrap()));
    gate.await_arrivals(4);
    gate.open();
}

#[test]
fn the_watch_passes_on_when_its_worker_is_resized_away() {
    let pool = pool("shrinking", 1);
    for _ in 0..20 {
        pool.resize(3).unwrap();
        pool.prestart_all_core_threads();
        let handle = pool.schedule(2 * MILLISECOND, || ()).unwrap();
        pool.resize(1).unwrap();
        value(handle);
    }
    assert_eq!(pool.stats().succeeded, 20);
}

#[test]
fn a_fixed_rate_job_has_each_tick_run_or_counted_as_missed() {
    let (pool, (sender, starts), period) = (pool("metronome", 2), mpsc::channel(), 2 * MILLISECOND);
    let origin = Instant::now();
    let job = pool.schedule_at_fixed_rate(period, period, move || _ = sender.send(Instant::now())).unwrap();
    let scheduled_by = Instant::now();
    let mut last = origin;
    for tick in 1..=20 {
        last = starts.recv_timeout(GUARD).unwrap();
        assert!(last >= origin + tick * period);
    }
    job.cancel();
    pool.wait_idle(GUARD).unwrap();
    let ticks = (job.runs() + job.missed_ticks()) as u32;
    assert!((last - scheduled_by - period..=origin.elapsed()).contains(&(ticks * period)), "{ticks} ticks");
}

#[test]
fn a_delayed_task_outlives_the_last_clone_of_its_pool() {
    let handle = pool("dropped", 1).schedule(5 * MILLISECOND, || 7).unwrap();
    assert_eq!(value(handle), 7);
}

#[test]
fn termination_is_prompt_once_distant_tasks_are_cancelled() {
    let pool = pool("distant", 2);
    let handles = Vec::from_iter((0..10_000).map(|_| pool.schedule(HOUR, || ()).unwrap()));
    assert!(handles.iter().all(TaskHandle::cancel));
    pool.shutdown();
    pool.await_termination(GUARD).unwrap();
}
