//! Limits by name, as built and as changed live.

use super::{check, check_closely};
use crate::models::support::*;
use crate::{Builder, Growth, Queue, Rejection, ThreadPool};

const SLOW: &str = "slow";

fn limit_running(pool: &ThreadPool, limit: usize) {
    pool.reconfigure(|config| _ = config.limit_running.insert(SLOW.to_owned(), limit)).unwrap();
}

#[test]
fn a_name_never_runs_more_than_its_limit() {
    check(|| {
        let (pool, runs) = (pool(3, 3, Queue::Unbounded).limit_running(SLOW, 2).build().unwrap(), Runs::default());
        for task in [0, 1, 2, 3].map(|number| runs.task(number)) {
            spawn_with(&pool, |pool| pool.task(SLOW).execute(task).unwrap());
        }
        settle();
        assert!(runs.most_at_once() <= 2 && runs.order().len() == 4);
    });
}

#[test]
fn a_key_that_moves_between_limited_names_strands_no_task() {
    check(|| {
        let pool = warm(pool(2, 2, Queue::Unbounded).limit_running("a", 1).limit_running("b", 1));
        let runs = Runs::default();
        spawn_with(&pool, |pool| pool.task("b").execute(|| ()).unwrap());
        let submit = |(number, name)| pool.task(name).key(1).submit(runs.task(number)).unwrap();
        let [_, middle, last] = [(0, "a"), (1, "b"), (2, "a")].map(submit);
        middle.cancel();
        last.join().unwrap();
        assert!(runs.order().is_sorted() && runs.most_at_once() == 1);
    });
}

#[test]
fn a_limit_that_is_set_live_holds_back_a_backlog() {
    check(|| {
        let (pool, latch, runs) = (warm(pool(2, 2, Queue::Unbounded)), Latch::new(1), Runs::default());
        (0..2).for_each(|_| pool.execute(latch.waiter()).unwrap());
        settle();
        let [_, middle, _] = [0, 1, 2].map(|number| pool.task(SLOW).submit(runs.task(number)).unwrap());
        limit_running(&pool, 1);
        latch.arrive();
        let is_cancelled = middle.cancel();
        wind_up(&pool);
        assert_eq!((runs.most_at_once(), runs.order().len()), (1, 3 - usize::from(is_cancelled)));
    });
}

#[test]
fn a_task_that_starts_as_its_limit_is_set_is_counted_or_held() {
    fn race_with(start: fn(&ThreadPool, Box<dyn FnOnce() + Send>), prepare: fn(Builder) -> ThreadPool) {
        let (pool, runs) = (prepare(pool(2, 2, Queue::Unbounded)), Runs::default());
        let first = runs.task(0);
        spawn_with(&pool, move |pool| start(pool, Box::new(first)));
        limit_running(&pool, 1);
        pool.task(SLOW).execute(runs.task(1)).unwrap();
        settle();
        let_a_minute_pass();
        settle();
        assert_eq!((runs.most_at_once(), runs.order().len()), (1, 2));
    }
    check(|| race_with(|pool, task| pool.task(SLOW).execute(task).unwrap(), warm));
    check(|| race_with(|pool, task| pool.task(SLOW).execute(task).unwrap(), |cold| cold.build().unwrap()));
    check(|| race_with(|pool, task| pool.scope(|scope| scope.task(SLOW).execute(task)).unwrap(), warm));
}

#[test]
fn a_run_from_before_the_limit_makes_way_when_it_ends() {
    check(|| {
        let (pool, latch) = (warm(pool(2, 2, Queue::Unbounded)), Latch::new(1));
        pool.task(SLOW).execute(latch.waiter()).unwrap();
        spawn(move || latch.arrive());
        limit_running(&pool, 1);
        let next = pool.task(SLOW).submit(|| ()).unwrap();
        let_a_minute_pass();
        next.join().unwrap();
    });
}

#[test]
fn a_run_from_before_the_limit_wakes_a_blocked_hand_off() {
    check(|| {
        let (pool, latch) = (warm(pool(2, 2, Queue::Handoff).rejection(Rejection::Block(FOR_EVER))), Latch::new(1));
        pool.task(SLOW).execute(latch.waiter()).unwrap();
        settle();
        limit_running(&pool, 1);
        spawn(move || latch.arrive());
        let submitter = spawn_with(&pool, |pool| pool.task(SLOW).execute(|| ()).unwrap());
        let_a_minute_pass();
        submitter.join();
    });
}

#[test]
fn a_limit_on_the_queued_that_races_the_workers_forgets_what_has_left() {
    check(|| {
        let (pool, latch) = (warm(pool(1, 1, Queue::Unbounded)), Latch::new(1));
        (0..2).for_each(|_| pool.task(SLOW).execute(|| ()).unwrap());
        pool.execute(latch.waiter()).unwrap();
        pool.execute(|| ()).unwrap();
        pool.reconfigure(|config| _ = config.limit_queued.insert(SLOW.to_owned(), 1)).unwrap();
        settle();
        pool.task(SLOW).execute(|| ()).unwrap();
        latch.arrive();
    });
}

#[test]
fn raising_a_limit_starts_the_held_tasks_on_new_threads() {
    check(|| {
        let builder = pool(0, 3, Queue::Unbounded).growth(Growth::BeforeQueueing).limit_running(SLOW, 1);
        let (pool, barrier) = (builder.build().unwrap(), Latch::new(3));
        spawn_with(&pool, |pool| limit_running(pool, 3));
        (0..3).for_each(|_| pool.task(SLOW).execute(barrier.party()).unwrap());
        barrier.wait();
    });
}

#[test]
fn every_submitter_over_a_limit_gets_its_turn() {
    check(|| {
        let builder = pool(1, 1, Queue::Bounded(1)).limit_queued(SLOW, 1).rejection(Rejection::Block(FOR_EVER));
        let (pool, tally) = (warm(builder), Tally::default());
        // With this, a submitter may have to move between the line for room and the line for its name.
        spawn_with(&pool, |pool| pool.execute(|| ()).unwrap());
        for task in [tally.task(), tally.task(), tally.task()] {
            spawn_with(&pool, |pool| pool.task(SLOW).execute(task).unwrap());
        }
        settle();
        assert_eq!(tally.runs_so_far(), 3, "a submitter is blocked on an idle pool");
    });
}

#[test]
fn a_future_over_a_limit_holds_up_no_other() {
    check(|| {
        let (pool, latch) = (warm(pool(2, 2, Queue::Handoff).limit_running(SLOW, 1)), Latch::new(1));
        pool.task(SLOW).execute(latch.waiter()).unwrap();
        let over = spawn_with(&pool, |pool| block_on(pool.task(SLOW).execute_when_room(|| ())));
        (0..2).for_each(|_| block_on(pool.execute_when_room(|| ())).unwrap());
        latch.arrive();
        over.join().unwrap();
    });
}

#[test]
fn shutdown_now_keeps_the_order_of_a_key_that_a_new_limit_is_holding_back() {
    check_closely(|| {
        let (pool, runs) = (warm(pool(2, 2, Queue::Unbounded)), Runs::default());
        let [slow, other] = [(); 2].map(|()| Latch::new(1));
        pool.task(SLOW).execute(slow.waiter()).unwrap();
        pool.execute(other.waiter()).unwrap();
        settle();
        (0..2).for_each(|number| pool.task(SLOW).key(1).execute(runs.task(number)).unwrap());
        limit_running(&pool, 1);
        other.arrive();
        pool.shutdown_now().into_iter().for_each(|task| task.run());
        assert_eq!(runs.order(), [0, 1]);
        slow.arrive();
    });
}
