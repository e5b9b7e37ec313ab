//! Looking into a pool: its tasks, their names and its gauges.

use std::time::Duration;

use glasspool::{Outcome, Queue, TaskInfo, ThreadPool};

use crate::rig::*;
use crate::support::{Gate, eventually};

fn names(tasks: &[TaskInfo]) -> Vec<&str> {
    tasks.iter().map(|task| task.name.as_str()).collect()
}

#[test]
fn queued_tasks_are_listed_oldest_first_without_the_cancelled_and_still_run_in_order() {
    let ((pool, gate), log) = (busy(fixed(1)), Log::default());
    let handles = ["a", "b", "c", "d"].map(|name| pool.task(name).submit(log.task(name)).unwrap());
    handles[1].cancel();
    assert_eq!(names(&pool.queued_tasks(0)), [""; 0]);
    assert_eq!(names(&pool.queued_tasks(2)), ["a", "c"]);
    pool.task("e").execute(log.task("e")).unwrap();
    handles[0].cancel();
    pool.purge();
    let queued = pool.queued_tasks(usize::MAX);
    assert_eq!(names(&queued), ["c", "d", "e"]);
    assert!(queued[0].age >= queued[2].age && queued[0].thread.is_none());
    gate.open();
    finish(&pool);
    assert_eq!(log.take(), ["c", "d", "e"]);
}

#[test]
fn every_way_to_submit_records_the_callers_line() {
    let (pool, gate) = busy(fixed(1));
    let first = line!() + 1;
    pool.execute(|| ()).unwrap();
    pool.submit(|| ()).unwrap();
    pool.execute_runnable(Letter(0)).unwrap();
    pool.task("t").execute(|| ()).unwrap();
    pool.task("t").submit(|| ()).unwrap();
    pool.task("t").execute_runnable(Letter(0)).unwrap();
    futures_lite::future::block_on(pool.execute_when_room(|| ())).unwrap();
    futures_lite::future::block_on(pool.submit_when_room(|| ())).unwrap();
    let sites = pool.queued_tasks(99).into_iter().map(|task| (task.call_site.file(), task.call_site.line()));
    assert_eq!(Vec::from_iter(sites), Vec::from_iter((first..first + 8).map(|line| (file!(), line))));
    gate.open();
}

#[test]
fn running_tasks_tell_their_thread_and_call_site() {
    let (pool, gate) = (fixed(2).build().unwrap(), Gate::default());
    for (earlier, name) in ["old", "new"].into_iter().enumerate() {
        pool.task(name).execute(gate.task()).unwrap();
        gate.await_arrivals(earlier + 1);
        eventually("it has aged", || pool.running_tasks().iter().all(|task| task.age > BRIEF));
    }
    let running = pool.running_tasks();
    assert_eq!(names(&running), ["old", "new"]);
    assert_eq!((running[1].thread.as_deref(), running[1].call_site.file()), (Some("p-2"), file!()));
    gate.open();
    at_rest(&pool);
    assert!(pool.running_tasks().is_empty());
}

#[test]
fn gauges_follow_a_backlog_and_return_to_zero() {
    let (pool, gate) = busy(sized(1, 2, Queue::Bounded(8)).keep_alive(HOUR));
    (0..3).for_each(|_| pool.task("t").execute(|| ()).unwrap());
    eventually("the ages and the busy time grow", || {
        let stats = pool.stats();
        stats.oldest_queued.min(stats.busy).min(stats.task("_unnamed").unwrap().oldest_running) > BRIEF
    });
    let stats = pool.stats();
    assert_eq!((stats.threads, stats.active_threads, stats.core_threads, stats.max_threads), (1, 1, 1, 2));
    assert_eq!((stats.queued, stats.task("t").unwrap().queued, stats.queue_capacity), (3, 3, Some(8)));
    assert_eq!(stats.keep_alive, HOUR);
    gate.open();

    let stats = finish(&pool);
    assert_eq!((stats.queue_peak, stats.largest_threads, stats.oldest_queued), (3, 1, Duration::ZERO));
    assert_eq!((stats.wait_time.count(), stats.run_time.count()), (4, 4));
    assert!(stats.run_time.sum() > BRIEF && stats.wait_time.quantile(1.0) >= Some(BRIEF));
}

#[test]
fn past_32_names_the_rest_count_as_other() {
    let pool = fixed(1).build().unwrap();
    (0..40).chain([0, 31]).for_each(|n| pool.task(format!("t{n}")).execute(|| ()).unwrap());
    pool.execute(|| ()).unwrap();
    let stats = finish(&pool);
    let done = |name| stats.task(name).map(|task| task.finished.get(Outcome::Succeeded));
    assert_eq!(["t0", "t31", "t32", "_other", "_unnamed"].map(done), [Some(2), Some(2), None, Some(8), Some(1)]);
    assert_eq!(stats.tasks.len(), 34);
}

#[test]
fn a_name_that_no_pool_could_have_counts_as_other_and_comes_back_unchanged() {
    let pool = fixed(1).build().unwrap();
    pool.shutdown();
    for name in ["", "two\nlines", "back\\slash", &"x".repeat(129)] {
        assert_eq!(pool.task(name.to_owned()).execute(|| ()).unwrap_err().into_task().name(), name);
    }
    let stats = pool.stats();
    assert_eq!((stats.task("_other").unwrap().rejected.total(), stats.tasks.len()), (4, 2));
}

#[test]
fn declared_names_have_their_numbers_from_the_start() {
    let stats = ThreadPool::builder("p").task_names(["resize"]).build().unwrap().stats();
    assert_eq!(
        Vec::from_iter(stats.tasks.iter().map(|task| (&*task.name, task.accepted))),
        [("_unnamed", 0), ("resize", 0)]
    );
}
