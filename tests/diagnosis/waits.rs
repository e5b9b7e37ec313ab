//! A wait that times out names what holds it up.

use glasspool::{Queue, ScheduledPool, WaitError};

use crate::stage::{MS, occupy, sized};
use crate::support::GUARD;

#[test]
fn the_running_and_queued_tasks_are_named() {
    let pool = sized(1, Queue::Unbounded).build().unwrap();
    let gate = occupy(&pool, 1, 100);
    pool.shutdown();
    for error in [pool.wait_idle(MS).unwrap_err(), pool.await_termination(MS).unwrap_err()] {
        let WaitError::TimedOut { running, queued, .. } = &error else { panic!("{error}") };
        assert_eq!((running.len(), queued.len()), (1, 16));
        let text = error.to_string();
        for words in ["\"hold\" from tests", "stage.rs", "running on pool-1", "\"wait\"", "more tasks"] {
            assert!(text.contains(words), "no {words:?} in {text}");
        }
    }
    gate.open();
}

#[test]
fn tasks_that_are_not_yet_due_are_counted() {
    let pool = ScheduledPool::builder("pool", 1).build().unwrap();
    pool.schedule(100 * GUARD, || ()).unwrap();
    pool.shutdown();
    let error = pool.await_termination(MS).unwrap_err();
    assert_eq!(error.to_string(), "timed out waiting for 1 scheduled and not yet due");
    pool.shutdown_now();
}
