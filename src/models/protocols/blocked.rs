//! The flag that says room is wanted, in `engine::admission::blocked`.

use super::{check, race};
use crate::models::support::*;
use crate::{Queue, Rejection};

#[test]
fn a_blocked_thread_finds_room_or_is_woken() {
    check(2, || {
        let ((pool, latch), tally) = (full_pool(), Tally::default());
        race(|| {
            latch.arrive();
            pool.execute(tally.task()).unwrap();
        });
        assert_eq!(tally.runs(), 1);
    });
}

#[test]
fn a_waiting_future_finds_room_or_is_woken() {
    check(2, || {
        let ((pool, latch), tally) = (full_pool(), Tally::default());
        race(|| {
            latch.arrive();
            block_on(pool.execute_when_room(tally.task())).unwrap();
        });
        assert_eq!(tally.runs(), 1);
    });
}

#[test]
fn a_submitter_over_a_limit_finds_its_turn_or_is_woken() {
    check(2, || {
        let pool = warm(pool(1, 1, Queue::Unbounded).limit_queued("slow", 1).rejection(Rejection::Block(FOR_EVER)));
        let latch = Latch::new(1);
        pool.execute(latch.waiter()).unwrap();
        settle();
        let queued = pool.task("slow").submit(|| ()).unwrap();
        race(|| {
            spawn(move || queued.cancel());
            pool.task("slow").execute(|| ()).unwrap();
        });
        latch.arrive();
    });
}
