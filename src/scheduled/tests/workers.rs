//! The threads behind the timer. These tests never nudge the pool between a deadline and its task.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use super::support::{Gate, eventually};
use super::{HOUR, Paused, SECOND, result};
use crate::{ExitReason, RejectReason, ScheduleError, StartFailure};

#[test]
fn tasks_that_are_due_together_all_start() {
    let (pool, gate) = (Paused::new(4), Gate::default());
    (0..4).for_each(|_| drop(pool.schedule(SECOND, gate.task()).unwrap()));
    pool.jump(SECOND);
    gate.await_arrivals(4);
    gate.open();
}

#[test]
fn a_long_task_delays_no_other_while_a_worker_is_free() {
    let (pool, gate) = (Paused::new(2), Gate::default());
    pool.schedule(SECOND, gate.task()).unwrap();
    let other = pool.schedule(HOUR, || ()).unwrap();
    pool.jump(SECOND);
    gate.await_arrivals(1);
    pool.jump(HOUR);
    result(other).unwrap();
    gate.open();
}

#[test]
fn growing_starts_threads_for_what_is_scheduled_and_shrinking_retires_them() {
    let (pool, gate) = (Paused::new(1), Gate::default());
    (0..3).for_each(|_| drop(pool.schedule(SECOND, gate.task()).unwrap()));
    let last = pool.schedule(HOUR, || ()).unwrap();
    pool.resize(3).unwrap();
    pool.jump(SECOND);
    gate.await_arrivals(3);
    gate.open();

    pool.resize(1).unwrap();
    eventually("two workers have exited", || pool.stats().worker_exits.get(ExitReason::Resized) == 2);
    assert_eq!(pool.resize(0).unwrap_err().setting(), "threads");
    assert_eq!((pool.stats().threads, pool.stats().max_threads, pool.stats().reconfigurations), (1, 1, 2));
    pool.jump(HOUR);
    result(last).unwrap();
}

#[test]
fn idle_threads_retire_except_one_while_anything_is_scheduled() {
    let pool = Paused::with(3, |builder| builder.keep_alive(Duration::from_millis(1)));
    let handles = [(); 3].map(|()| pool.schedule(HOUR, || ()).unwrap());
    eventually("one is left", || pool.stats().threads == 1);
    pool.jump(HOUR);
    assert_eq!(handles.map(result), [Ok(()), Ok(()), Ok(())]);
    eventually("none is left", || pool.stats().threads == 0);
    result(pool.submit(|| ()).unwrap()).unwrap();
}

#[test]
fn threads_that_have_retired_come_back_for_tasks_that_are_due_together() {
    let (pool, gate) = (Paused::with(2, |builder| builder.keep_alive(Duration::from_millis(1))), Gate::default());
    (0..2).for_each(|_| drop(pool.schedule(HOUR, gate.task()).unwrap()));
    eventually("one is left", || pool.stats().threads == 1);
    pool.jump(HOUR);
    gate.await_arrivals(2);
    gate.open();
}

#[test]
fn without_a_thread_a_task_comes_back_and_with_one_it_is_taken() {
    let is_failing = Arc::new(AtomicBool::new(true));
    let fails = is_failing.clone();
    let pool = Paused::with(2, |builder| {
        builder.thread_factory(move |worker| match fails.load(SeqCst) {
            true => Err(io::Error::other("no threads")),
            false => worker.builder().name("custom".to_owned()).spawn(|| worker.run()),
        })
    });
    assert_eq!(pool.schedule(SECOND, || ()).unwrap_err().reason(), RejectReason::SpawnFailed);
    assert!(matches!(pool.schedule_at_fixed_rate(SECOND, SECOND, || ()), Err(ScheduleError::Rejected(_))));
    assert_eq!((pool.stats().threads, pool.stats().scheduled), (0, Some(0)));

    let thread_name = || std::thread::current().name().unwrap().to_owned();
    let handles = [false, true].map(|fails| {
        is_failing.store(fails, SeqCst);
        pool.schedule(SECOND, thread_name).unwrap()
    });
    // If the first worker comes up only now, it sees both tasks and tries for a second thread once more.
    assert!(matches!(pool.stats().worker_start_failures.get(StartFailure::Spawn), 3 | 4));
    pool.jump(SECOND);
    assert_eq!(handles.map(|handle| result(handle).unwrap()), ["custom"; 2]);
}
