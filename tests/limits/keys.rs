//! Tasks of one key run one at a time and in order, and others run beside them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use glasspool::{Priority, Queue, RejectReason, Rejection};

use crate::rig::{at_rest, busy, fixed, join, sized};
use crate::stage::{Behind, Order, reason};
use crate::support::Gate;

#[test]
fn each_key_keeps_its_order_under_load() {
    const TASKS: usize = 2_000;
    let small = |policy| sized(4, 4, Queue::Bounded(4)).rejection(policy);
    for builder in [fixed(4), small(Rejection::CallerRuns), small(Rejection::Block(crate::rig::HOUR))] {
        let (pool, done) = (builder.build().unwrap(), Arc::<[AtomicUsize; 5]>::default());
        for (number, key) in (0..TASKS).flat_map(|number| (0..done.len()).map(move |key| (number, key))) {
            let done = done.clone();
            // Not one step, so that two tasks at once would lose a count.
            let step = move || (done[key].load(Relaxed) == number).then(|| done[key].store(number + 1, Relaxed));
            pool.task("step").key(key).execute(move || _ = step()).unwrap();
        }
        at_rest(&pool);
        assert_eq!(done.each_ref().map(|done| done.load(Relaxed)), [TASKS; 5]);
    }
}

#[test]
fn the_order_comes_before_names_and_priorities() {
    let ((pool, gate), order) = (Behind::Key.stuck(fixed(3)), Order::default());
    let tasks = [("a", Priority::Low), ("b", Priority::Normal), ("a", Priority::High)];
    for (number, (name, priority)) in tasks.into_iter().enumerate() {
        pool.task(name).key("stuck").priority(priority).execute(order.task(number)).unwrap();
    }
    assert_eq!(pool.stats().held, 3);
    gate.open();
    at_rest(&pool);
    assert_eq!(order.get(), [0, 1, 2]);
}

#[test]
fn a_task_that_gets_its_turn_keeps_its_priority() {
    let ((pool, gate), order) = (Behind::Key.stuck(fixed(1)), Order::default());
    pool.execute(order.task(1)).unwrap();
    Behind::Key.task(&pool).priority(Priority::High).execute(order.task(0)).unwrap();
    gate.open();
    at_rest(&pool);
    assert_eq!(order.get(), [0, 1]);
}

#[test]
fn different_keys_run_side_by_side() {
    let (pool, gate) = (fixed(3).build().unwrap(), Gate::default());
    (0..6).for_each(|number| pool.task("any").key(number % 3).execute(gate.task()).unwrap());
    gate.await_arrivals(3);
    assert_eq!(pool.stats().held, 3);
    gate.open();
    assert_eq!(at_rest(&pool).succeeded, 6);
}

#[test]
fn a_stuck_key_holds_up_no_other_and_cannot_fill_the_queue() {
    let (pool, gate) = Behind::Key.stuck(sized(2, 2, Queue::Bounded(4)).limit_queued_per_key(2));
    (0..2).for_each(|_| Behind::Key.task(&pool).execute(|| ()).unwrap());
    assert_eq!(reason(Behind::Key.task(&pool).execute(|| ())), RejectReason::Limited);
    for key in 0..100 {
        join(pool.task("other").key(key).submit(|| ()).unwrap()).unwrap();
    }
    assert_eq!(pool.stats().held, 2);
    gate.open();
    assert_eq!(at_rest(&pool).succeeded, 103);
}

#[test]
fn the_task_that_has_the_turn_counts_against_the_limit_until_it_starts() {
    let (pool, gate) = busy(fixed(1).limit_queued_per_key(1));
    pool.task("first").key(1).execute(|| ()).unwrap();
    assert_eq!(reason(pool.task("second").key(1).execute(|| ())), RejectReason::Limited);
    gate.open();
}

#[test]
fn a_task_that_comes_back_keeps_its_key() {
    let (pool, gate) = Behind::Key.stuck(fixed(2).limit_queued_per_key(1));
    let held = Behind::Key.task(&pool).submit(|| ()).unwrap();
    let rejected = Behind::Key.task(&pool).execute(|| ()).unwrap_err();
    assert!(held.cancel());
    pool.execute_task(rejected.into_task()).unwrap();
    assert_eq!(pool.stats().held, 1);
    gate.open();
    assert_eq!(at_rest(&pool).succeeded, 2);
}

#[test]
fn a_task_can_queue_the_next_of_its_own_key() {
    let (pool, order) = (fixed(2).build().unwrap(), Order::default());
    let (inner, first, second) = (pool.clone(), order.task(0), order.task(1));
    let parent = move || {
        inner.task("child").key(1).execute(second).unwrap();
        assert_eq!(inner.stats().held, 1);
        first();
    };
    join(pool.task("parent").key(1).submit(parent).unwrap()).unwrap();
    at_rest(&pool);
    assert_eq!(order.get(), [0, 1]);
}
