//! Handles: joining, awaiting, cancelling and interrupting.

use std::time::Duration;

use futures_lite::future::block_on;
use glasspool::{JoinError, Queue, Rejection, TaskHandle, ThreadPool, current};

use crate::rig::*;
use crate::support::{GUARD, Gate, eventually};

/// A running task that says whether its endless sleep was interrupted.
fn sleeper(pool: &ThreadPool) -> TaskHandle<bool> {
    let started = Gate::default();
    started.open();
    let pass = started.task();
    let handle = pool.submit(|| (pass(), current::sleep(Duration::MAX).is_err() && current::is_interrupted()).1);
    started.await_arrivals(1);
    handle.unwrap()
}

#[test]
fn join_timeout_gives_the_handle_back_until_there_is_a_result() {
    let (pool, gate) = busy(fixed(1));
    let handle = pool.submit(|| 7).unwrap().join_timeout(Duration::ZERO).unwrap_err().join_timeout(BRIEF).unwrap_err();
    assert!(!handle.is_finished());
    gate.open();
    assert_eq!(handle.join_timeout(Duration::MAX).unwrap(), Ok(7));
}

#[test]
fn an_awaited_handle_wakes_its_latest_waker_whatever_the_ending() {
    let (pool, gate, evicted) = saturated(Rejection::DiscardOldest);
    let evicted = Polled::pending(evicted);
    let mut succeeds = Polled::pending(pool.submit(|| 7).unwrap());
    assert_eq!(evicted.output(), Err(JoinError::Evicted));
    assert!(succeeds.poll().is_pending());
    gate.open();
    assert_eq!(succeeds.output(), Ok(7));
}

#[test]
fn a_handle_can_be_awaited_on_any_runtime() {
    let pool = fixed(1).build().unwrap();
    assert_eq!(block_on(pool.submit(|| 1).unwrap()), Ok(1));
    let tokio = tokio::runtime::Runtime::new().unwrap();
    assert_eq!(tokio.block_on(tokio.spawn(pool.submit(|| 2).unwrap())).unwrap(), Ok(2));
}

#[test]
fn dropping_a_handle_lets_its_task_run_and_frees_the_result() {
    let ((pool, gate), log) = (busy(fixed(1)), Log::default());
    let (ran, result) = (log.task("ran"), on_drop(log.task("freed")));
    drop(pool.submit(|| (ran(), result)));
    gate.open();
    at_rest(&pool);
    assert_eq!(log.take(), ["ran", "freed"]);
}

#[test]
fn cancelling_frees_the_closure_and_the_capacity_at_once() {
    let ((pool, gate), drops) = (busy(sized(1, 1, Queue::Bounded(3))), Log::default());
    for round in 1..=50 {
        let handles = [(); 3].map(|()| pool.submit(owning(on_drop(drops.task(())))).unwrap());
        assert!(pool.execute(|| ()).is_err());
        assert!(handles.iter().all(|handle| handle.cancel() && !handle.cancel()));
        assert_eq!((drops.len(), pool.stats().queued), (3 * round, 0));
        handles.into_iter().for_each(|handle| assert_eq!(resolved(handle), Err(JoinError::Cancelled)));
    }
    gate.open();
    let stats = finish(&pool);
    assert_eq!((stats.cancelled, stats.succeeded), (150, 1));
}

#[test]
fn cancelling_lets_a_blocked_submitter_in() {
    let (pool, gate, queued) = saturated(Rejection::Block(HOUR));
    let submitter = blocked_submitter(&pool);
    assert!(queued.cancel());
    join_thread(submitter).unwrap();
    gate.open();
}

#[test]
fn a_task_that_has_started_cannot_be_cancelled() {
    let (pool, gate) = (fixed(1).build().unwrap(), Gate::default());
    let pass = gate.task();
    let handle = pool.submit(|| (pass(), current::is_interrupted()).1).unwrap();
    gate.await_arrivals(1);
    assert!(!handle.cancel());
    gate.open();
    at_rest(&pool);
    assert!(!handle.cancel());
    assert_eq!(resolved(handle), Ok(false));
}

#[test]
fn interrupt_cancels_a_queued_task_and_wakes_a_sleeping_one() {
    let pool = fixed(1).build().unwrap();
    let (running, queued) = (sleeper(&pool), pool.submit(|| ()).unwrap());
    queued.interrupt();
    assert_eq!(resolved(queued), Err(JoinError::Cancelled));
    running.interrupt();
    assert_eq!(join(running), Ok(true));
    assert!(!run(&pool, current::is_interrupted));
}

#[test]
fn interrupt_on_drop_stops_a_task_that_nobody_waits_for() {
    let pool = fixed(1).build().unwrap();
    let running = Polled::pending(sleeper(&pool).interrupt_on_drop());
    drop((pool.submit(|| ()).unwrap().interrupt_on_drop(), running));
    let stats = at_rest(&pool);
    assert_eq!((stats.cancelled, stats.interrupted), (1, 1));
    assert_eq!(join(pool.submit(current::is_interrupted).unwrap().interrupt_on_drop()), Ok(false));
}

#[test]
fn an_interrupt_that_comes_too_late_misses_the_next_task() {
    let (pool, gate) = (fixed(1).build().unwrap(), Gate::default());
    let (ended, pass) = (pool.submit(|| ()).unwrap(), gate.task());
    let next = pool.submit(|| (pass(), current::is_interrupted()).1).unwrap();
    gate.await_arrivals(1);
    ended.interrupt();
    gate.open();
    assert_eq!(join(next), Ok(false));
}

#[test]
fn a_task_run_by_its_caller_shares_neither_interrupts_nor_failures_with_it() {
    let (full, gate, _) = saturated(Rejection::CallerRuns);
    let outer = fixed(1).run_timeout(BRIEF).build().unwrap();
    let seen = run(&outer, move || {
        eventually("it is interrupted", current::is_interrupted);
        let inner = run(&full, || (current::fail("inner"), current::is_interrupted()).1);
        (inner, current::is_interrupted())
    });
    assert_eq!(seen, (false, true));
    assert_eq!((outer.stats().interrupted, outer.stats().failed), (1, 0));
    gate.open();
}

#[test]
fn current_is_harmless_outside_a_task() {
    current::fail("nobody hears this");
    assert!(!current::is_interrupted());
    assert_eq!(current::sleep(BRIEF), Ok(()));
}

#[test]
fn a_failure_marks_its_own_run_and_keeps_the_value() {
    let pool = fixed(1).build().unwrap();
    assert_eq!(run(&pool, || (current::fail("bad"), 7).1), 7);
    pool.execute(|| current::fail("bad")).unwrap();
    pool.execute(|| ()).unwrap();
    let stats = at_rest(&pool);
    assert_eq!((stats.failed, stats.succeeded, stats.completed()), (2, 1, 3));
}

#[test]
fn the_only_worker_joining_its_own_child_waits_as_in_the_jdk() {
    let pool = fixed(1).build().unwrap();
    let own = pool.clone();
    let child = run(&pool, move || own.submit(|| 7).unwrap().join_timeout(BRIEF * 4).unwrap_err());
    assert_eq!(child.join_timeout(GUARD).unwrap(), Ok(7));
}
