//! The pool's timeouts, and the watchdog that enforces them.

use super::check;
use crate::models::support::*;
use crate::{Builder, JoinError, Priority, Queue, ThreadPool, current};

/// A pool whose only worker waits at the latch.
fn stalled(builder: Builder) -> (ThreadPool, Latch) {
    let (pool, latch) = (warm(builder), Latch::new(1));
    pool.task("stall").key(1).execute(latch.waiter()).unwrap();
    settle();
    (pool, latch)
}

#[test]
fn a_task_that_is_queued_as_the_watchdog_looks_expires() {
    check(|| {
        let (pool, latch) = stalled(pool(1, 1, Queue::Unbounded).queue_timeout(MINUTE));
        let first = pool.submit(|| ()).unwrap();
        advance(MINUTE);
        let later = [Priority::Normal, Priority::Low].map(|level| pool.task("later").priority(level).submit(|| ()));
        let_a_minute_pass();
        for handle in later.into_iter().flatten().chain([first]) {
            assert!(matches!(handle.join(), Err(JoinError::Expired)));
        }
        latch.arrive();
    });
}

#[test]
fn an_earlier_deadline_cuts_the_watchdogs_sleep_short() {
    check(|| {
        let (pool, latch) = stalled(pool(1, 1, Queue::Unbounded).queue_timeout(60 * MINUTE));
        let late = pool.submit(|| ()).unwrap();
        let early = pool.task("early").queue_timeout(MINUTE).submit(|| ()).unwrap();
        advance(MINUTE);
        assert!(matches!(early.join(), Err(JoinError::Expired)));
        latch.arrive();
        late.join().unwrap();
    });
}

#[test]
fn a_new_queue_timeout_spares_the_tasks_that_were_queued_or_held() {
    check(|| {
        let (pool, latch) = stalled(pool(1, 1, Queue::Unbounded));
        let earlier = [pool.submit(|| ()), pool.task("held").key(1).submit(|| ())];
        pool.reconfigure(|config| config.queue_timeout = Some(MINUTE)).unwrap();
        let later = pool.submit(|| ()).unwrap();
        advance(MINUTE);
        latch.arrive();
        assert!(matches!(later.join(), Err(JoinError::Expired)));
        earlier.into_iter().for_each(|handle| handle.unwrap().join().unwrap());
    });
}

#[test]
fn a_run_timeout_is_counted_before_its_task_ends_and_spares_the_next() {
    check(|| {
        let (pool, latch) = (warm(pool(1, 1, Queue::Unbounded)), Latch::new(1));
        pool.task("timed").run_timeout(MINUTE).execute(latch.waiter()).unwrap();
        let next = pool.submit(|| (crate::sync::yield_now(), current::is_interrupted()).1).unwrap();
        settle();
        advance(MINUTE);
        latch.arrive();
        assert!(!next.join().unwrap());
        let stats = wind_up(&pool);
        assert_eq!(stats.task("timed").unwrap().run_timeouts, stats.interrupted);
    });
}
