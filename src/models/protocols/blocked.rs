//! The flag that says room is wanted, in `engine::admission::blocked`.

use super::{check, race};
use crate::models::support::*;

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
