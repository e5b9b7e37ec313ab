//! The rules of `engine::workers::idle`, and `wait_idle`, with the real workers.

use std::sync::Arc;

use super::{check, race};
use crate::Queue;
use crate::models::support::*;
use crate::sync::{AtomicBool, Relaxed};

#[test]
fn a_task_reaches_a_worker_that_is_going_to_sleep() {
    check(3, || {
        let (pool, tally) = (warm(pool(1, 1, Queue::Unbounded)), Tally::default());
        race(|| (0..2).for_each(|_| pool.execute(tally.task()).unwrap()));
        assert_eq!(tally.runs_so_far(), 2, "a task is queued and the worker is parked");
    });
}

#[test]
fn a_searcher_that_finds_work_wakes_a_successor() {
    check(3, || {
        let (pool, tally, latch) = (warm(pool(2, 2, Queue::Unbounded)), Tally::default(), Latch::new(1));
        race(|| {
            pool.execute(latch.waiter()).unwrap();
            pool.execute(tally.task()).unwrap();
        });
        assert_eq!(tally.runs_so_far(), 1, "a task is queued and a worker is parked");
        latch.arrive();
    });
}

#[test]
fn a_scheduled_task_reaches_a_worker_that_is_going_to_sleep() {
    check(3, || {
        let (pool, tally) = (scheduled(1).build().unwrap(), Tally::default());
        race(|| pool.schedule(MINUTE, tally.task()).unwrap());
        advance(MINUTE);
        settle();
        assert_eq!(tally.runs(), 1, "nobody watched the timer");
    });
}

#[test]
fn the_last_task_to_end_wakes_wait_idle() {
    check(3, || {
        let (pool, tally) = (warm(pool(1, 1, Queue::Unbounded)), Tally::default());
        // loom cannot see the count of settled tasks. Racing for this, which orders nothing, has it try the wait both
        // before and after the task's end.
        let marker = Arc::new(AtomicBool::new(false));
        let (started, task, seen) = (Latch::new(1), tally.task(), marker.clone());
        let start = started.clone();
        race(|| {
            pool.execute(move || _ = (start.arrive(), task(), seen.load(Relaxed))).unwrap();
            started.wait();
            marker.store(true, Relaxed);
            pool.wait_idle(FOR_EVER).unwrap();
            assert_eq!(tally.runs(), 1);
        });
    });
}
