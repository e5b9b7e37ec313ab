//! A change of state is felt at once, and is not polled for.

use glasspool::{FindingCode, Growth, IdleAction, JoinError, Queue, ScheduledPool};

use crate::rig::*;
use crate::support::{Gate, eventually};

#[test]
fn settings_that_allow_more_workers_start_them_for_the_backlog_and_no_more() {
    let starts = [sized(1, 1, Queue::Unbounded).growth(Growth::BeforeQueueing), sized(1, 8, Queue::Unbounded)];
    for (builder, (queued, threads)) in starts.into_iter().zip([(20, 8), (3, 4)]) {
        let (pool, gate) = busy(builder);
        (0..queued).for_each(|_| pool.execute(gate.task()).unwrap());
        pool.reconfigure(|config| (config.max_threads, config.growth) = (8, Growth::BeforeQueueing)).unwrap();
        assert_eq!(pool.stats().threads, threads);
        gate.await_arrivals(threads);
        gate.open();
    }
}

#[test]
fn each_queued_task_keeps_the_pools_timeout_of_its_own_time_through_many_changes() {
    let (pool, gate) = busy(fixed(1));
    let submit_under = |timeout| {
        pool.reconfigure(|config| config.queue_timeout = timeout).unwrap();
        (timeout, pool.submit(|| ()).unwrap())
    };
    let handles = [Some(HOUR), Some(BRIEF), None, Some(2 * BRIEF), Some(2 * HOUR), Some(BRIEF)].map(submit_under);
    let (hasty, patient): (Vec<_>, Vec<_>) =
        handles.into_iter().partition(|(timeout, _)| timeout.is_some_and(|t| t < HOUR));
    hasty.into_iter().for_each(|(_, handle)| assert_eq!(join(handle), Err(JoinError::Expired)));
    gate.open();
    patient.into_iter().for_each(|(_, handle)| assert_eq!(join(handle), Ok(())));
}

#[test]
fn a_worker_that_is_kept_for_a_timer_sleeps_and_retires_once_that_is_cancelled() {
    let pool = ScheduledPool::builder("kept", 1).keep_alive(BRIEF).build().unwrap();
    let (handle, times_kept) =
        (pool.schedule(HOUR, || ()).unwrap(), || pool.stats().worker_idle_timeouts.get(IdleAction::Kept));
    eventually("its keep-alive has run out", || times_kept() > 0);
    #[cfg(target_os = "linux")]
    assert_threads_sleep("kept-", 1);
    assert_eq!(times_kept(), 1);
    assert!(handle.cancel());
    eventually("it has retired", || pool.stats().threads == 0);
}

#[test]
fn a_wait_that_was_given_up_is_no_deadlock() {
    let (pool, gate) = (fixed(1).build().unwrap(), Gate::default());
    let (inner, work_on) = (pool.clone(), gate.task());
    let outer = pool.submit(move || {
        drop(Polled::pending(inner.submit(|| ()).unwrap()));
        let _kept = inner.submit(|| ()).unwrap().join_timeout(BRIEF).unwrap_err();
        work_on();
    });
    gate.await_arrivals(1);
    assert!(pool.diagnose().iter().all(|finding| finding.code != FindingCode::SelfDeadlock));
    gate.open();
    join(outer.unwrap()).unwrap();
}
