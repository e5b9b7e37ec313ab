//! The rules of `engine::holding::late_check`.

use super::{check, check_closely};
use crate::engine::holding::late_check;
use crate::models::support::*;
use crate::{Builder, Priority, Queue, Rejection, TaskBuilder, ThreadPool};

fn late(builder: Builder) -> ThreadPool {
    let pool = warm(builder);
    late_check::begin(&pool.0);
    pool
}

fn keyed(pool: &ThreadPool) -> TaskBuilder<'_> {
    pool.task("keyed").key(1)
}

#[track_caller]
fn assert_in_order(runs: &Runs, tasks: usize) {
    assert_eq!((runs.order(), runs.most_at_once()), (Vec::from_iter(0..tasks), 1));
}

#[test]
fn workers_check_keys_in_the_order_of_the_queue() {
    check(|| {
        let (pool, runs) = (late(pool(2, 2, Queue::Unbounded)), Runs::default());
        spawn_with(&pool, |pool| pool.queued_tasks(1));
        (0..3).for_each(|number| keyed(&pool).execute(runs.task(number)).unwrap());
        wind_up(&pool);
        assert_in_order(&runs, 3);
    });
}

#[test]
fn a_worker_that_has_missed_the_change_takes_no_unchecked_task() {
    check_closely(|| {
        let (pool, runs) = (warm(pool(2, 2, Queue::Unbounded)), Runs::default());
        pool.execute(|| ()).unwrap();
        late_check::begin(&pool.0);
        (0..2).for_each(|number| keyed(&pool).execute(runs.task(number)).unwrap());
        wind_up(&pool);
        assert_in_order(&runs, 2);
    });
}

#[test]
fn a_priority_overtakes_no_unchecked_task() {
    check_closely(|| {
        let (pool, runs, latch) = (late(pool(1, 1, Queue::Unbounded)), Runs::default(), Latch::new(1));
        pool.execute(latch.waiter()).unwrap();
        let other = spawn_with(&pool, |pool| pool.task("other").key(2).priority(Priority::Low).execute(|| ()).unwrap());
        for (number, priority) in [Priority::Normal, Priority::Normal, Priority::High].into_iter().enumerate() {
            keyed(&pool).priority(priority).execute(runs.task(number)).unwrap();
        }
        other.join();
        latch.arrive();
        wind_up(&pool);
        assert_in_order(&runs, 3);
    });
}

#[test]
fn a_caller_overtakes_no_unchecked_task() {
    check(|| {
        let (pool, runs) = (late(pool(1, 1, Queue::Bounded(1)).rejection(Rejection::CallerRuns)), Runs::default());
        (0..3).for_each(|number| keyed(&pool).execute(runs.task(number)).unwrap());
        settle();
        assert_in_order(&runs, 3);
    });
}

#[test]
fn shutdown_now_hands_back_held_and_unchecked_tasks_in_order() {
    check_closely(|| {
        let (pool, runs, latch) = (late(pool(2, 2, Queue::Unbounded)), Runs::default(), Latch::new(1));
        keyed(&pool).execute(latch.waiter()).unwrap();
        keyed(&pool).execute(runs.task(0)).unwrap();
        settle();
        (1..3).for_each(|number| keyed(&pool).execute(runs.task(number)).unwrap());
        let drained = pool.shutdown_now();
        latch.arrive();
        wind_up(&pool);
        drained.into_iter().for_each(|task| task.run());
        assert_in_order(&runs, 3);
    });
}

#[test]
fn a_task_that_is_cancelled_as_its_key_is_checked_leaves_no_turn_behind() {
    check(|| {
        let (pool, runs) = (late(pool(2, 2, Queue::Unbounded)), Runs::default());
        let [first, second, last] = [0, 1, 2].map(|number| keyed(&pool).submit(runs.task(number)).unwrap());
        spawn(move || first.cancel());
        second.cancel();
        last.join().unwrap();
        wind_up(&pool);
        assert!(runs.order().is_sorted() && runs.most_at_once() == 1);
    });
}

#[test]
fn a_task_that_is_held_late_keeps_its_queue_timeout() {
    check(|| {
        let (pool, latch) = (late(pool(2, 2, Queue::Unbounded).queue_timeout(MINUTE)), Latch::new(1));
        keyed(&pool).execute(latch.waiter()).unwrap();
        keyed(&pool).execute(|| ()).unwrap();
        let_a_minute_pass();
        assert_eq!(pool.stats().expired, 1);
        latch.arrive();
        wind_up(&pool);
    });
}

#[test]
fn a_scope_that_runs_its_own_tasks_overtakes_no_unchecked_one() {
    check(|| {
        let (pool, runs) = (late(pool(2, 2, Queue::Unbounded)), Runs::default());
        let (inner, [first, second]) = (pool.clone(), [0, 1].map(|number| runs.task(number)));
        let nested = pool.submit(move || {
            keyed(&inner).execute(first).unwrap();
            inner.scope(|scope| scope.task("keyed").key(1).execute(second)).unwrap();
        });
        let_a_minute_pass();
        nested.unwrap().join().unwrap();
        wind_up(&pool);
        assert_in_order(&runs, 2);
    });
}

#[test]
fn no_task_runs_once_an_earlier_one_of_its_key_has_been_handed_back() {
    check_closely(|| {
        let (pool, runs) = (late(pool(1, 1, Queue::Unbounded)), Runs::default());
        (0..2).for_each(|number| keyed(&pool).execute(runs.task(number)).unwrap());
        let drained = pool.shutdown_now();
        wind_up(&pool);
        drained.into_iter().for_each(|task| task.run());
        assert_in_order(&runs, 2);
    });
}

#[test]
fn a_worker_that_retires_while_the_queue_is_checked_is_replaced() {
    check_closely(|| {
        let (pool, runs) = (late(pool(0, 1, Queue::Unbounded)), Runs::default());
        pool.execute(|| ()).unwrap();
        settle();
        advance(MINUTE);
        for (number, priority) in [Priority::Normal, Priority::High].into_iter().enumerate() {
            keyed(&pool).priority(priority).execute(runs.task(number)).unwrap();
        }
        settle();
        assert_in_order(&runs, 2);
        wind_up(&pool);
    });
}

#[test]
fn a_task_that_gets_its_turn_keeps_its_place_in_the_queue() {
    check(|| {
        let (pool, runs, latch) = (warm(pool(1, 1, Queue::Unbounded)), Runs::default(), Latch::new(1));
        keyed(&pool).execute(latch.waiter()).unwrap();
        keyed(&pool).execute(runs.task(0)).unwrap();
        late_check::begin(&pool.0);
        pool.execute(runs.task(1)).unwrap();
        spawn_with(&pool, |pool| pool.queued_tasks(2));
        latch.arrive();
        wind_up(&pool);
        assert_in_order(&runs, 2);
    });
}
