//! Shutting down while tasks arrive.

use super::check;
use crate::models::support::*;
use crate::{JoinError, Queue, current};

#[test]
fn a_task_that_races_shutdown_runs_or_is_rejected() {
    check(|| {
        let (pool, tally) = (pool(1, 2, Queue::Bounded(1)).build().unwrap(), Tally::default());
        pool.execute(tally.task()).unwrap();
        let submitters = [tally.task(), tally.task()].map(|task| spawn_with(&pool, |pool| pool.execute(task).is_ok()));
        let stats = wind_up(&pool);
        let accepted = 1 + submitters.map(Actor::join).into_iter().filter(|&is_ok| is_ok).count();
        assert_eq!((tally.runs(), stats.succeeded as usize), (accepted, accepted));
    });
}

#[test]
fn a_task_that_races_shutdown_now_runs_or_comes_back() {
    check(|| {
        let (pool, tally) = (warm(pool(1, 1, Queue::Unbounded)), Tally::default());
        let submitters = [tally.task(), tally.task()].map(|task| spawn_with(&pool, |pool| pool.submit(task).ok()));
        let drained = pool.shutdown_now().len();
        let results: Vec<_> = submitters.into_iter().filter_map(Actor::join).map(|handle| handle.join()).collect();
        assert_eq!(results.iter().filter(|result| matches!(result, Err(JoinError::Drained))).count(), drained);
        assert_eq!(wind_up(&pool).drained as usize, drained);
        assert_eq!(tally.runs() + drained, results.len());
    });
}

#[test]
fn shutdown_now_interrupts_a_worker_that_is_starting() {
    check(|| {
        let pool = pool(1, 1, Queue::Unbounded).build().unwrap();
        let submitter = spawn_with(&pool, |pool| pool.execute(|| _ = current::sleep(FOR_EVER)).is_ok());
        pool.shutdown_now();
        assert_eq!(wind_up(&pool).interrupted, u64::from(submitter.join()));
    });
}

#[test]
fn the_terminated_hook_runs_once_and_after_every_task() {
    check(|| {
        let (tally, hooks) = (Tally::default(), Tally::default());
        let (tasks, hook) = (tally.clone(), hooks.task());
        let after_both = move || (tasks.runs_so_far() == 2).then(hook).unwrap_or_default();
        let pool = warm(pool(2, 2, Queue::Unbounded).on_terminated(after_both));
        (0..2).for_each(|_| pool.execute(tally.task()).unwrap());
        spawn_with(&pool, |pool| pool.shutdown());
        pool.shutdown();
        block_on(pool.terminated());
        assert_eq!(hooks.runs(), 1);
    });
}
