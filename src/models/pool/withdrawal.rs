//! The ways out of the queue, against each other.

use super::check;
use crate::models::support::*;
use crate::{JoinError, Queue, Rejection, Stats, current};

/// The counter for a task that ended with `error`.
fn count_of(error: &JoinError, stats: &Stats) -> u64 {
    match error {
        JoinError::Cancelled => stats.cancelled,
        JoinError::Evicted => stats.evicted,
        JoinError::Expired => stats.expired,
        other => panic!("{other:?}"),
    }
}

#[test]
fn run_cancel_evict_and_expire_give_one_outcome() {
    check(|| {
        let pool = pool(1, 1, Queue::Bounded(1)).rejection(Rejection::DiscardOldest).build().unwrap();
        let (tally, latch) = (Tally::default(), Latch::new(1));
        pool.execute(latch.waiter()).unwrap();
        let handle = pool.task("contested").queue_timeout(MINUTE).submit(tally.task()).unwrap();
        settle();
        spawn(move || latch.arrive());
        spawn(|| advance(MINUTE));
        let evicter = spawn_with(&pool, |pool| pool.execute(|| ()).unwrap());
        let (is_cancelled, result) = spawn(move || (handle.cancel(), handle.join())).join();
        assert_eq!(is_cancelled, matches!(result, Err(JoinError::Cancelled)));
        evicter.join();
        let stats = wind_up(&pool);
        assert_eq!((stats.accepted, tally.runs()), (3, usize::from(result.is_ok())));
        assert_eq!(result.map_or_else(|error| count_of(&error, &stats), |()| stats.succeeded - 2), 1);
    });
}

#[test]
fn a_cancel_that_takes_the_last_task_ends_a_pool_that_is_shut_down() {
    check(|| {
        let pool = warm(pool(1, 1, Queue::Unbounded));
        let handle = pool.submit(|| ()).unwrap();
        let canceller = spawn(move || handle.cancel());
        assert_eq!(wind_up(&pool).cancelled, u64::from(canceller.join()));
    });
}

#[test]
fn an_interrupt_never_reaches_the_next_task() {
    check(|| {
        let pool = warm(pool(1, 1, Queue::Unbounded));
        let first = pool.submit(|| ()).unwrap();
        let second = pool.submit(current::is_interrupted).unwrap();
        first.interrupt();
        assert!(!second.join().unwrap());
    });
}

#[test]
fn a_run_timeout_interrupts_a_sleeping_task() {
    check(|| {
        let (pool, started) = (warm(pool(1, 1, Queue::Unbounded).run_timeout(MINUTE)), Latch::new(2));
        let announce = started.party();
        let sleeper = pool.submit(|| (announce(), current::sleep(FOR_EVER))).unwrap();
        started.party()();
        advance(MINUTE);
        assert!(sleeper.join().unwrap().1.is_err());
    });
}
