//! `shutdown_gracefully`.

use std::pin::pin;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use glasspool::{JoinError, RunState, TaskInfo, WaitError, current};

use crate::support::{GUARD, Gate, eventually};
use crate::{fixed, inside, mailbox, occupy, scheduled};

fn names(tasks: &[TaskInfo]) -> Vec<&str> {
    tasks.iter().map(|task| &*task.name).collect()
}

#[test]
fn it_lets_the_queue_run_and_blocks_no_runtime() {
    let (send, stopped) = mailbox();
    let pool = fixed(1).on_worker_stop(move || send(())).build().unwrap();
    let gate = occupy(&pool);
    let queued = pool.submit(current::is_interrupted).unwrap();
    let mut stopping = pin!(pool.shutdown_gracefully(Duration::MAX));
    assert_eq!(pool.state(), RunState::Running, "nothing happens before the first poll");
    assert_eq!(block_on(poll_once(&mut stopping)), None);
    assert!(pool.execute(|| ()).is_err());
    gate.open();
    assert_eq!(block_on(stopping), Ok(()));
    assert_eq!((queued.join(), stopped.try_recv(), pool.state()), (Ok(false), Ok(()), RunState::Terminated));
    assert_eq!(block_on(pool.shutdown_gracefully(Duration::ZERO)), Ok(()));
}

#[test]
fn a_task_that_outlasts_the_grace_is_interrupted() {
    let pool = fixed(1).build().unwrap();
    let sleeper = pool.submit(|| current::sleep(GUARD)).unwrap();
    assert_eq!(block_on(pool.shutdown_gracefully(Duration::from_secs(1))), Ok(()));
    assert!(sleeper.join().unwrap().is_err());
}

#[test]
fn it_names_what_still_runs_and_what_it_dropped() {
    let (pool, gate) = (fixed(1).build().unwrap(), Gate::default());
    pool.task("stubborn").execute(gate.task()).unwrap();
    let queued = pool.task("late").submit(|| ()).unwrap();
    let Err(WaitError::TimedOut { running, queued: dropped, .. }) = block_on(pool.shutdown_gracefully(Duration::ZERO))
    else {
        panic!("it did not time out")
    };
    assert_eq!((names(&running), names(&dropped)), (vec!["stubborn"], vec!["late"]));
    assert_eq!(queued.join(), Err(JoinError::Drained));
    gate.open();
    pool.await_termination(GUARD).unwrap();
}

#[test]
fn a_dropped_task_is_an_error_even_if_the_pool_ends() {
    let pool = scheduled(1).build().unwrap();
    let tomorrow = pool.schedule(Duration::from_secs(86_400), || ()).unwrap();
    let result = block_on(pool.shutdown_gracefully(Duration::ZERO));
    assert!(matches!(result, Err(WaitError::TimedOut { scheduled: 1, .. })), "{result:?}");
    assert_eq!(tomorrow.join(), Err(JoinError::Drained));
}

#[test]
fn it_ends_periodic_jobs_at_once() {
    let pool = scheduled(1).build().unwrap();
    let job = pool.schedule_with(|now| Some(now + GUARD), || ()).unwrap();
    assert_eq!(block_on(pool.shutdown_gracefully(Duration::MAX)), Ok(()));
    assert_eq!(job.runs(), 0);
}

#[test]
fn it_goes_on_when_its_future_is_dropped() {
    let pool = fixed(1).build().unwrap();
    pool.execute(|| _ = current::sleep(2 * GUARD)).unwrap();
    block_on(poll_once(pool.shutdown_gracefully(Duration::from_millis(50))));
    eventually("the pool has terminated", || pool.state() == RunState::Terminated);
}

#[test]
fn a_pools_own_task_is_told_that_it_cannot_wait() {
    let pool = fixed(1).build().unwrap();
    assert_eq!(inside(&pool, |pool| block_on(pool.shutdown_gracefully(GUARD))), Err(WaitError::WouldDeadlock));
    assert_eq!(pool.state(), RunState::Running);
}
