//! Order by key.

use super::{check, check_closely};
use crate::models::support::*;
use crate::{JoinError, Priority, Queue, RejectReason, Rejection, TaskBuilder, ThreadPool};

fn keyed(pool: &ThreadPool) -> TaskBuilder<'_> {
    pool.task("keyed").key(1)
}

/// A pool whose one worker is idle, while a caller runs a keyed task until the latch opens.
fn with_the_turn_on_a_caller() -> (ThreadPool, Latch) {
    let pool = pool(0, 1, Queue::Bounded(1)).rejection(Rejection::CallerRuns).build().unwrap();
    let (on_worker, on_caller) = (Latch::new(1), Latch::new(1));
    pool.execute(on_worker.waiter()).unwrap();
    settle();
    pool.execute(|| ()).unwrap();
    let wait = on_caller.waiter();
    spawn_with(&pool, |pool| keyed(pool).execute(wait).unwrap());
    settle();
    on_worker.arrive();
    settle();
    (pool, on_caller)
}

#[test]
fn tasks_of_one_key_run_one_at_a_time_and_in_order() {
    check(|| {
        let (pool, runs) = (warm(pool(2, 2, Queue::Unbounded)), Runs::default());
        for (number, priority) in [Priority::Low, Priority::Normal, Priority::High].into_iter().enumerate() {
            keyed(&pool).priority(priority).execute(runs.task(number)).unwrap();
        }
        wind_up(&pool);
        assert_eq!((runs.order(), runs.most_at_once()), (vec![0, 1, 2], 1));
    });
}

#[test]
fn a_task_that_is_cancelled_as_it_gets_its_turn_passes_it_on() {
    check(|| {
        let (pool, runs) = (warm(pool(2, 2, Queue::Unbounded)), Runs::default());
        let [first, second, last] = [0, 1, 2].map(|number| keyed(&pool).submit(runs.task(number)).unwrap());
        spawn(move || first.cancel());
        second.cancel();
        last.join().unwrap();
        wind_up(&pool);
        assert!(runs.order().is_sorted() && runs.most_at_once() == 1);
    });
}

#[test]
fn a_task_that_is_refused_after_it_got_its_turn_passes_it_on() {
    check(|| {
        let (pool, tally) = (warm(pool(1, 1, Queue::Unbounded)), Tally::default());
        let submit = |task| spawn_with(&pool, |pool| keyed(pool).execute(task).is_ok());
        let submitters = [tally.task(), tally.task()].map(submit);
        wind_up(&pool);
        assert_eq!(submitters.map(Actor::join).into_iter().filter(|&is_ok| is_ok).count(), tally.runs());
    });
}

#[test]
fn a_task_that_races_shutdown_is_never_left_held() {
    check_closely(|| {
        let (pool, on_caller) = with_the_turn_on_a_caller();
        advance(MINUTE);
        settle();
        spawn_with(&pool, |pool| pool.shutdown());
        let held = keyed(&pool).submit(|| ()).ok();
        on_caller.arrive();
        held.into_iter().try_for_each(|held| held.join()).unwrap();
        wind_up(&pool);
    });
}

#[test]
fn shutdown_now_hands_a_key_back_in_order() {
    check_closely(|| {
        let (pool, runs) = (warm(pool(1, 1, Queue::Unbounded)), Runs::default());
        (0..3).for_each(|number| keyed(&pool).execute(runs.task(number)).unwrap());
        spawn_with(&pool, |pool| pool.queued_tasks(1));
        let drained = pool.shutdown_now();
        wind_up(&pool);
        drained.into_iter().for_each(|task| task.run());
        assert_eq!(runs.order(), [0, 1, 2]);
    });
}

#[test]
fn a_caller_never_runs_a_task_out_of_turn() {
    check(|| {
        let (pool, runs) = (warm(pool(1, 1, Queue::Bounded(1)).rejection(Rejection::CallerRuns)), Runs::default());
        spawn_with(&pool, |pool| pool.execute(|| ()).unwrap());
        (0..3).for_each(|number| keyed(&pool).execute(runs.task(number)).unwrap());
        settle();
        assert_eq!((runs.order(), runs.most_at_once()), (vec![0, 1, 2], 1));
    });
}

#[test]
fn a_task_held_behind_a_caller_gets_a_worker_though_all_have_retired() {
    check(|| {
        let (pool, on_caller) = with_the_turn_on_a_caller();
        let held = keyed(&pool).submit(|| ()).unwrap();
        advance(MINUTE);
        on_caller.arrive();
        held.join().unwrap();
    });
}

#[test]
fn a_caller_who_has_joined_one_task_can_hand_off_the_next_of_its_key() {
    check(|| {
        let pool = pool(0, 1, Queue::Handoff).build().unwrap();
        (0..3).for_each(|_| keyed(&pool).submit(|| ()).unwrap().join().unwrap());
    });
}

#[test]
fn a_held_task_that_is_evicted_or_expires_has_one_outcome() {
    check(|| {
        let builder = pool(1, 1, Queue::Unbounded).limit_queued_per_key(1).queue_timeout(MINUTE);
        let (pool, latch, tally) = (warm(builder.rejection(Rejection::DiscardOldest)), Latch::new(1), Tally::default());
        keyed(&pool).execute(latch.waiter()).unwrap();
        settle();
        let contested = keyed(&pool).submit(tally.task()).unwrap();
        spawn(move || latch.arrive());
        spawn(|| advance(MINUTE));
        keyed(&pool).execute(|| ()).unwrap();
        let result = contested.join();
        assert!(matches!(result, Ok(()) | Err(JoinError::Evicted | JoinError::Expired)));
        assert_eq!((wind_up(&pool).accepted, tally.runs()), (3, usize::from(result.is_ok())));
    });
}

#[test]
fn racing_submitters_never_pass_the_limit_on_a_key() {
    check(|| {
        let (pool, latch) = (warm(pool(1, 1, Queue::Unbounded).limit_queued_per_key(1)), Latch::new(1));
        keyed(&pool).execute(latch.waiter()).unwrap();
        settle();
        let submitters = [(); 3].map(|()| spawn_with(&pool, |pool| keyed(pool).execute(|| ()).err()));
        let reasons: Vec<_> = submitters.into_iter().filter_map(Actor::join).map(|error| error.reason()).collect();
        assert_eq!(reasons, [RejectReason::Limited; 2]);
        latch.arrive();
    });
}
