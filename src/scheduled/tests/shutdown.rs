//! Ending a pool that has work ahead of it.

use std::time::Duration;

use super::support::{GUARD, Gate, assert_ledger_balances, eventually};
use super::{HOUR, Log, Paused, SECOND, result, result_now};
use crate::{JoinError, PeriodicEnd, RejectReason, RunState, ScheduleError, Task, WaitError, current};

#[test]
fn by_default_shutdown_ends_periodic_jobs_and_still_runs_delayed_tasks() {
    let (pool, log) = (Paused::new(2), Log::default());
    let job = pool.schedule_at_fixed_rate(SECOND, SECOND, log.writer(0)).unwrap();
    let delayed = pool.schedule(HOUR, || 7).unwrap();
    pool.shutdown();
    assert_eq!((job.ended(), log.live_closures()), (Some(PeriodicEnd::Shutdown), 0));
    assert!(matches!(pool.await_termination(Duration::ZERO), Err(WaitError::TimedOut { scheduled: 1, .. })));

    pool.jump(HOUR);
    assert_eq!(result(delayed), Ok(7));
    pool.await_termination(GUARD).unwrap();
    assert_eq!((job.runs(), pool.stats().accepted), (0, 1));
}

#[test]
fn nothing_is_scheduled_after_shutdown() {
    let pool = Paused::new(1);
    pool.shutdown();
    assert_eq!(pool.schedule(HOUR, || ()).unwrap_err().reason(), RejectReason::Shutdown);
    assert_eq!(pool.execute(|| ()).unwrap_err().reason(), RejectReason::Shutdown);
    let log = Log::default();
    let Err(ScheduleError::Rejected(rejected)) = pool.schedule_at_fixed_rate(HOUR, HOUR, log.writer(0)) else {
        panic!("the job was not rejected");
    };
    rejected.into_task().run();
    assert_eq!((log.marks(), pool.stats().rejected, pool.stats().scheduled), (vec![0], 3, Some(0)));
}

#[test]
fn a_rejection_after_shutdown_starts_no_thread() {
    let pool = Paused::new(4);
    let delayed = pool.schedule(HOUR, || ()).unwrap();
    pool.shutdown();
    pool.execute(|| ()).unwrap_err();
    assert_eq!(pool.stats().worker_starts.total(), 1);
    delayed.cancel();
}

#[test]
fn delayed_tasks_can_be_cancelled_at_shutdown_but_those_that_are_due_still_run() {
    let (pool, gate) = (Paused::with(1, |builder| builder.run_delayed_after_shutdown(false)), Gate::default());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    let [due, delayed] = [SECOND, HOUR].map(|delay| pool.schedule(delay, || ()).unwrap());
    pool.jump(SECOND);
    pool.shutdown();
    assert_eq!(result_now(delayed), Err(JoinError::Cancelled));
    gate.open();
    pool.await_termination(GUARD).unwrap();
    assert_eq!((result_now(due), pool.stats().cancelled), (Ok(()), 1));
    assert_ledger_balances(&pool.stats());
}

#[test]
fn periodic_jobs_can_go_on_after_shutdown_until_they_are_cancelled() {
    let pool = Paused::with(2, |builder| builder.run_periodic_after_shutdown(true));
    let job = pool.schedule_at_fixed_rate(SECOND, SECOND, || ()).unwrap();
    pool.shutdown();
    (0..3).for_each(|_| pool.pass(SECOND));
    assert_eq!((job.runs(), job.ended(), pool.state()), (3, None, RunState::Shutdown));
    job.cancel();
    pool.await_termination(GUARD).unwrap();
}

#[test]
fn a_job_that_is_running_at_shutdown_ends_after_that_run() {
    let (pool, gate) = (Paused::new(1), Gate::default());
    let held = gate.clone();
    let running = pool.schedule_at_fixed_rate(Duration::ZERO, SECOND, move || held.pass()).unwrap();
    gate.await_arrivals(1);
    let due = pool.schedule_at_fixed_rate(Duration::ZERO, SECOND, || ()).unwrap();
    pool.shutdown();
    gate.open();
    pool.await_termination(GUARD).unwrap();
    assert_eq!([running, due].map(|job| (job.runs(), job.ended())), [1, 0].map(|n| (n, Some(PeriodicEnd::Shutdown))));
    assert_eq!((pool.stats().succeeded, pool.stats().cancelled), (1, 1));
}

#[test]
fn what_is_never_due_does_not_hold_up_termination() {
    let pool = Paused::with(1, |builder| builder.run_periodic_after_shutdown(true));
    let task = pool.schedule(Duration::MAX, || ()).unwrap();
    let jobs = [Duration::MAX, SECOND].map(|first| pool.schedule_at_fixed_rate(first, Duration::MAX, || ()).unwrap());
    pool.shutdown();
    pool.jump(SECOND);
    pool.await_termination(GUARD).unwrap();
    assert_eq!(result_now(task), Err(JoinError::Cancelled));
    assert_eq!(jobs.map(|job| (job.runs(), job.ended())), [0, 1].map(|runs| (runs, Some(PeriodicEnd::Shutdown))));
}

#[test]
fn cancelling_the_last_delayed_task_ends_a_pool_that_waited_for_it() {
    let (pool, log) = (Paused::new(4), Log::default());
    let handles = Vec::from_iter((0..1000).map(|task| pool.schedule(HOUR, log.writer(task)).unwrap()));
    pool.shutdown();
    assert!(handles.iter().all(|handle| handle.cancel()));
    assert_eq!(log.live_closures(), 0);
    pool.await_termination(GUARD).unwrap();
    assert_eq!((pool.stats().accepted, pool.stats().cancelled), (1000, 1000));
}

#[test]
fn shutdown_now_hands_back_what_has_not_run_in_order_and_interrupts_the_rest() {
    let (pool, log) = (Paused::with(1, |builder| builder.run_periodic_after_shutdown(true)), Log::default());
    let running = pool.schedule_at_fixed_rate(Duration::ZERO, SECOND, || _ = current::sleep(HOUR)).unwrap();
    eventually("it runs", || pool.stats().active_threads == 1);
    let never = pool.task("never").schedule(Duration::MAX, log.writer(3)).unwrap();
    let job = pool.task("job").schedule_at_fixed_rate(HOUR, HOUR, log.writer(2)).unwrap();
    let delayed = pool.task("delayed").schedule(SECOND, log.writer(1)).unwrap();
    pool.task("due").execute(log.writer(0)).unwrap();
    pool.schedule(SECOND, log.writer(9)).unwrap().cancel();

    let tasks = pool.shutdown_now();
    assert_eq!(Vec::from_iter(tasks.iter().map(Task::name)), ["due", "delayed", "job", "never"]);
    assert_eq!([never, delayed].map(result_now), [Err(JoinError::Drained), Err(JoinError::Drained)]);
    pool.await_termination(GUARD).unwrap();
    assert_eq!([running.ended(), job.ended()], [Some(PeriodicEnd::Shutdown); 2]);
    // A job between runs is no task yet.
    assert_eq!((pool.stats().drained, pool.stats().interrupted), (3, 1));
    assert_ledger_balances(&pool.stats());

    tasks.into_iter().for_each(Task::run);
    assert_eq!((log.marks(), log.live_closures()), (vec![0, 1, 2, 3], 0));
}

#[test]
fn a_periodic_handle_keeps_its_pool_running_until_it_is_dropped() {
    let (pool, log) = (Paused::new(1), Log::default());
    let (weak, events) = (pool.downgrade(), pool.subscribe(64));
    let job = pool.schedule_at_fixed_rate(SECOND, SECOND, log.writer(0)).unwrap();
    drop(pool);
    Paused(weak.upgrade().unwrap()).pass(SECOND);
    assert_eq!((job.runs(), job.ended()), (1, None));

    drop(job);
    assert_eq!((weak.upgrade().is_none(), log.live_closures()), (true, 0));
    let last = std::iter::from_fn(|| events.recv_timeout(GUARD)).last().unwrap();
    assert_eq!(last.kind().to_string(), "state tidying -> terminated");
}
