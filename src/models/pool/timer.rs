//! Scheduled pools.

use std::time::Duration;

use super::{check, check_closely};
use crate::models::support::*;
use crate::{PeriodicEnd, ScheduledBuilder, ScheduledPool, Stats};

fn started(builder: ScheduledBuilder) -> ScheduledPool {
    let pool = builder.build().unwrap();
    pool.prestart_all_core_threads();
    settle();
    pool
}

pub(super) fn ended(pool: &ScheduledPool) -> Stats {
    pool.shutdown();
    pool.await_termination(FOR_EVER).unwrap();
    balanced(pool.stats())
}

#[test]
fn a_watcher_that_leaves_to_run_a_task_hands_the_watch_over() {
    check(|| {
        let (pool, barrier) = (started(scheduled(3)), Latch::new(3));
        for minutes in 1..=3 {
            pool.schedule(minutes * MINUTE, barrier.party()).unwrap();
        }
        for _ in 1..=3 {
            advance(MINUTE);
            settle();
        }
        barrier.wait();
    });
}

#[test]
fn an_earlier_task_cuts_the_watch_short() {
    check(|| {
        let pool = started(scheduled(1));
        let late = pool.schedule(60 * MINUTE, || ()).unwrap();
        let early = pool.schedule(MINUTE, || ()).unwrap();
        advance(MINUTE);
        early.join().unwrap();
        assert!(late.cancel());
    });
}

#[test]
fn one_worker_outstays_its_keep_alive_for_a_scheduled_task() {
    check(|| {
        let pool = started(scheduled(2).keep_alive(MINUTE));
        spawn(|| advance(MINUTE));
        let handle = pool.schedule(2 * MINUTE, || ()).unwrap();
        settle();
        advance(2 * MINUTE);
        handle.join().unwrap();
    });
}

#[test]
fn a_task_that_is_scheduled_as_the_last_worker_retires_gets_another() {
    check_closely(|| {
        let pool = started(scheduled(1).keep_alive(MINUTE));
        advance(MINUTE);
        let handle = pool.schedule(MINUTE, || ()).unwrap();
        let_a_minute_pass();
        handle.join().unwrap();
    });
}

#[test]
fn a_task_that_is_cancelled_as_it_falls_due_has_one_outcome() {
    check(|| {
        let (pool, tally) = (started(scheduled(1)), Tally::default());
        let handle = pool.schedule(MINUTE, tally.task()).unwrap();
        settle();
        advance(MINUTE);
        let is_cancelled = handle.cancel();
        assert_eq!(handle.join().is_err(), is_cancelled);
        let stats = ended(&pool);
        assert_eq!((stats.accepted, stats.cancelled), (1, is_cancelled.into()));
        assert_eq!(tally.runs(), usize::from(!is_cancelled));
    });
}

#[test]
fn a_task_that_is_scheduled_during_shutdown_runs_or_is_rejected() {
    check(|| {
        let (pool, tally) = (started(scheduled(1)), Tally::default());
        spawn_with(&pool, |pool| pool.shutdown());
        let is_accepted = pool.schedule(MINUTE, tally.task()).is_ok();
        settle();
        advance(MINUTE);
        ended(&pool);
        assert_eq!(tally.runs(), usize::from(is_accepted));
    });
}

#[test]
fn shutdown_now_misses_no_task_that_is_falling_due() {
    check_closely(|| {
        let (pool, tally) = (started(scheduled(1)), Tally::default());
        (0..2).for_each(|_| _ = pool.schedule(MINUTE, tally.task()).unwrap());
        spawn(|| advance(MINUTE));
        let drained = pool.shutdown_now().len();
        ended(&pool);
        assert_eq!(tally.runs() + drained, 2);
    });
}

#[test]
fn shutdown_ends_a_periodic_job_wherever_it_is() {
    check(|| {
        let (pool, tally) = (started(scheduled(1)), Tally::default());
        let job = pool.schedule_at_fixed_rate(Duration::ZERO, MINUTE, tally.task()).unwrap();
        spawn(|| advance(MINUTE));
        let stats = ended(&pool);
        assert_eq!((job.ended(), tally.runs() as u64), (Some(PeriodicEnd::Shutdown), stats.succeeded));
    });
}

#[test]
fn a_periodic_job_that_races_shutdown_is_ended_or_rejected() {
    check(|| {
        let (pool, tally) = (started(scheduled(1)), Tally::default());
        let work = tally.task();
        let scheduler = spawn_with(&pool, |pool| pool.schedule_with_fixed_delay(MINUTE, MINUTE, work).ok());
        ended(&pool);
        assert!(scheduler.join().is_none_or(|job| job.ended() == Some(PeriodicEnd::Shutdown)));
        assert_eq!(tally.runs(), 0);
    });
}

#[test]
fn a_cancelled_job_starts_no_further_run() {
    check(|| {
        let (pool, tally) = (started(scheduled(2)), Tally::default());
        let job = pool.schedule_with_fixed_delay(Duration::ZERO, MINUTE, tally.task()).unwrap();
        assert!(job.cancel());
        settle();
        advance(MINUTE);
        settle();
        assert!(tally.runs() <= 1);
    });
}

#[test]
fn tasks_that_fall_due_together_get_threads_though_some_have_retired() {
    check(|| {
        let (pool, barrier) = (started(scheduled(2).keep_alive(MINUTE)), Latch::new(2));
        (0..2).for_each(|_| _ = pool.schedule(2 * MINUTE, barrier.party()).unwrap());
        settle();
        (0..2).for_each(|_| _ = spawn(|| advance(MINUTE)));
        barrier.wait();
    });
}

#[test]
fn the_worker_that_was_kept_for_a_task_retires_once_that_is_cancelled() {
    check(|| {
        let pool = started(scheduled(1).keep_alive(MINUTE));
        let handle = pool.schedule(60 * MINUTE, || ()).unwrap();
        settle();
        advance(MINUTE);
        assert!(handle.cancel());
        let_a_minute_pass();
        assert_eq!(pool.stats().threads, 0);
    });
}

#[test]
fn a_cancel_of_the_last_scheduled_task_ends_a_pool_that_is_shut_down() {
    check(|| {
        let pool = started(scheduled(1));
        let handle = pool.schedule(MINUTE, || ()).unwrap();
        spawn(move || handle.cancel());
        assert_eq!(ended(&pool).cancelled, 1);
    });
}
