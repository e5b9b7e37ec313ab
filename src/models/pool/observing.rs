//! Looking at a pool while it works.

use std::sync::{Arc, Mutex};

use super::check;
use crate::models::support::*;
use crate::{Queue, Registry, Rejection};

#[test]
fn a_scrape_never_reorders_the_queue() {
    check(|| {
        let (pool, order) = (warm(pool(1, 1, Queue::Unbounded)), Arc::new(Mutex::new(Vec::new())));
        spawn_with(&pool, |pool| (pool.queued_tasks(2), pool.stats(), pool.purge()));
        for number in 0..4 {
            let order = order.clone();
            pool.execute(move || order.lock().unwrap().push(number)).unwrap();
        }
        settle();
        assert_eq!(*order.lock().unwrap(), [0, 1, 2, 3]);
    });
}

#[test]
fn a_scrape_never_shows_more_queued_than_the_capacity() {
    check(|| {
        let pool = warm(pool(1, 1, Queue::Bounded(1)).rejection(Rejection::Discard));
        spawn_with(&pool, |pool| (0..3).try_for_each(|_| pool.execute(|| ())));
        (0..3).for_each(|_| assert!(pool.stats().queued <= 1));
    });
}

#[test]
fn a_result_is_counted_before_it_is_seen() {
    check(|| {
        let pool = warm(pool(1, 1, Queue::Unbounded));
        pool.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(pool.stats().succeeded, 1);
    });
}

#[test]
fn a_registry_keeps_the_counts_of_a_pool_that_is_being_freed() {
    check(|| {
        let registry = Registry::new();
        let pool = pool(1, 1, Queue::Unbounded).registry(&registry).build().unwrap();
        pool.submit(|| ()).unwrap().join().unwrap();
        spawn(move || drop(pool));
        (0..3).for_each(|_| assert_eq!(registry.snapshot()[0].succeeded, 1));
    });
}

#[test]
fn wait_idle_returns_when_the_tasks_are_done_and_no_sooner() {
    check(|| {
        let (pool, tally) = (warm(pool(2, 2, Queue::Unbounded)), Tally::default());
        pool.execute(tally.task()).unwrap();
        let handle = pool.submit(tally.task()).unwrap();
        let canceller = spawn(move || handle.cancel());
        pool.wait_idle(FOR_EVER).unwrap();
        assert_eq!(tally.runs() + usize::from(canceller.join()), 2);
    });
}
