//! A queue that holds nothing.

use super::check;
use crate::Queue;
use crate::models::support::*;

#[test]
fn a_caller_who_has_joined_one_task_can_submit_the_next() {
    check(|| {
        let pool = pool(0, 1, Queue::Handoff).build().unwrap();
        (0..3).for_each(|_| pool.submit(|| ()).unwrap().join().unwrap());
    });
}

#[test]
fn an_observer_does_not_delay_the_worker_being_free() {
    check(|| {
        let heard = Tally::default();
        let hear = heard.task();
        let pool = pool(0, 1, Queue::Handoff).observer(move |_| hear()).build().unwrap();
        (0..3).for_each(|_| pool.submit(|| ()).unwrap().join().unwrap());
        wind_up(&pool);
        drop(pool);
        assert_ne!(heard.runs(), 0);
    });
}

#[test]
fn a_retiring_worker_takes_the_hand_off_or_makes_way() {
    check(|| {
        let pool = warm(pool(1, 1, Queue::Handoff).core_timeout(true));
        advance(MINUTE);
        pool.submit(|| ()).unwrap().join().unwrap();
    });
}

#[test]
fn no_hand_off_waits_behind_a_running_task() {
    check(|| {
        let (pool, latch) = (warm(pool(2, 2, Queue::Handoff)), Latch::new(1));
        spawn_with(&pool, |pool| pool.reconfigure(|config| (config.core_threads, config.max_threads) = (1, 1)));
        for task in [latch.waiter(), latch.waiter(), latch.waiter()] {
            spawn_with(&pool, |pool| pool.execute(task).is_ok());
        }
        settle();
        let stats = pool.stats();
        assert_eq!((stats.queued, stats.accepted + stats.rejected), (0, 3));
        latch.arrive();
    });
}
