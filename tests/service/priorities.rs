//! Which queued task goes first, and which is evicted.

use glasspool::Priority::{self, High, Low, Normal};
use glasspool::{Builder, Queue, Rejection};

use crate::rig::*;

/// Queues the tasks behind a busy worker, and gives their indices in the order that they ran.
fn order_of(builder: Builder, priorities: impl IntoIterator<Item = Priority>) -> Vec<usize> {
    let ((pool, gate), log) = (busy(builder), Log::default());
    for (index, priority) in priorities.into_iter().enumerate() {
        pool.task("t").priority(priority).execute(log.task(index)).unwrap();
    }
    gate.open();
    finish(&pool);
    log.take()
}

#[test]
fn higher_levels_go_first_and_each_is_first_in_first_out() {
    assert_eq!(order_of(fixed(1), [Low, Normal, High].repeat(3)), [2, 5, 8, 1, 4, 7, 0, 3, 6]);
}

#[test]
fn no_level_is_passed_over_for_long() {
    let order = order_of(fixed(1), [Low, Low, Normal, Normal].into_iter().chain([High; 100]));
    let turn = |index| order.iter().position(|&ran| ran == index).unwrap();
    assert_eq!([2, 0, 3, 1].map(turn), [16, 17, 33, 34]);
    assert!(order.iter().filter(|&&index| index >= 4).is_sorted());

    let order = order_of(fixed(1), [Low].into_iter().chain([Normal; 100]));
    assert_eq!(order[16], 0);
}

#[test]
fn eviction_takes_the_oldest_of_the_lowest_level() {
    let full_at_three = || sized(1, 1, Queue::Bounded(3)).rejection(Rejection::DiscardOldest);
    assert_eq!(order_of(full_at_three(), [Normal, Low, Low, High]), [3, 0, 2]);
    assert_eq!(order_of(full_at_three(), [High, Normal, Normal, High]), [0, 3, 2]);
}

#[test]
fn the_levels_share_one_capacity_and_a_task_keeps_its_level_when_offered_again() {
    let ((pool, gate), log) = (busy(sized(1, 1, Queue::Bounded(2))), Log::default());
    pool.task("normal").execute(log.task("normal")).unwrap();
    let low = pool.task("low").priority(Low).submit(|| ()).unwrap();
    let high = pool.task("high").priority(High).execute(log.task("high")).unwrap_err();
    assert!(low.cancel());
    pool.execute_task(high.into_task()).unwrap();
    assert_eq!(Vec::from_iter(pool.queued_tasks(9).into_iter().map(|task| task.name)), ["normal", "high"]);
    gate.open();
    finish(&pool);
    assert_eq!(log.take(), ["high", "normal"]);
}

#[test]
fn every_level_wakes_an_idle_worker() {
    let pool = fixed(1).build().unwrap();
    for priority in [Low, Normal, High].repeat(50) {
        assert_eq!(join(pool.task("t").priority(priority).submit(move || priority).unwrap()), Ok(priority));
    }
}
