//! Tasks that run once.

use std::time::{Duration, Instant};

use super::support::{GUARD, Gate, assert_ledger_balances, panic_quietly};
use super::{HOUR, Log, NANOSECOND, Paused, SECOND, result, result_now};
use crate::{EventKind, JoinError, RejectAction, RejectReason, Runnable, ScheduleError, ScheduledPool};

#[test]
fn a_task_runs_when_it_is_due_and_not_a_nanosecond_sooner() {
    let pool = Paused::new(2);
    let handle = pool.schedule(HOUR, || 7).unwrap();
    pool.pass(HOUR - NANOSECOND);
    assert!(!handle.is_finished());
    pool.jump(NANOSECOND);
    assert_eq!(result(handle), Ok(7));
}

#[test]
fn tasks_run_by_deadline_and_equal_deadlines_in_submission_order() {
    let (pool, log) = (Paused::new(1), Log::default());
    // More than the timer moves in one batch.
    let deadline = |task: usize| [3, 1, 2][task % 3];
    for task in 0..300 {
        pool.schedule(deadline(task) * SECOND, log.writer(task)).unwrap();
    }
    pool.pass(HOUR);
    let mut expected = Vec::from_iter(0..300);
    expected.sort_by_key(|&task| deadline(task));
    assert_eq!(log.marks(), expected);
}

#[test]
fn an_instant_is_a_deadline_and_one_in_the_past_is_now() {
    let past = Instant::now();
    let (pool, log) = (Paused::new(1), Log::default());
    let time = Instant::now() + HOUR;
    for task in 1..=3 {
        pool.schedule_at(time, log.writer(task)).unwrap();
    }
    result(pool.schedule_at(past, log.writer(0)).unwrap()).unwrap();
    pool.pass(HOUR - GUARD);
    assert_eq!(log.marks(), [0]);
    pool.pass(GUARD);
    assert_eq!(log.marks(), [0, 1, 2, 3]);
}

#[test]
fn execute_and_submit_go_behind_what_is_due_and_ahead_of_what_is_not() {
    let (pool, log, gate) = (Paused::new(1), Log::default(), Gate::default());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    pool.schedule(HOUR, log.writer(3)).unwrap();
    pool.schedule(SECOND, log.writer(0)).unwrap();
    pool.jump(2 * SECOND);
    pool.execute(log.writer(1)).unwrap();
    pool.submit(log.writer(2)).unwrap();
    gate.open();
    pool.pass(HOUR);
    assert_eq!(log.marks(), [0, 1, 2, 3]);
}

#[test]
fn a_task_is_no_backlog_until_it_is_due_and_waits_from_then() {
    let pool = Paused::new(1);
    let events = pool.subscribe(16);
    pool.task("report").schedule(HOUR, || ()).unwrap();
    pool.pass(HOUR / 2);
    let stats = pool.stats();
    assert_eq!((stats.scheduled, stats.accepted, stats.queued, stats.queue_peak), (Some(1), 0, 0, 0));
    assert_eq!((stats.oldest_queued, pool.queued_tasks(1)), (Duration::ZERO, Vec::new()));

    pool.pass(HOUR / 2);
    let stats = pool.stats();
    assert_eq!((stats.scheduled, stats.task("report").unwrap().accepted, stats.succeeded), (Some(0), 1, 1));
    assert!(stats.wait_time.sum() < GUARD, "{:?}", stats.wait_time);
    let heard = Vec::from_iter(std::iter::from_fn(|| events.try_recv()).map(|event| event.kind().clone()));
    use EventKind::{TaskAccepted, TaskFinished, TaskStarted, WorkerStarted};
    assert!(matches!(heard[..], [WorkerStarted { .. }, TaskAccepted { .. }, TaskStarted { .. }, TaskFinished { .. }]));
}

#[test]
fn a_due_task_is_backlog_even_while_every_worker_is_busy() {
    let (pool, gate) = (Paused::new(1), Gate::default());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    pool.task("late").schedule(SECOND, || ()).unwrap();
    pool.jump(3 * SECOND);
    let stats = pool.stats();
    assert_eq!((stats.scheduled, stats.task("late").unwrap().queued), (Some(0), 1));
    assert!(stats.oldest_queued > 2 * SECOND - SECOND / 100, "{:?}", stats.oldest_queued);
    assert_ledger_balances(&stats);

    gate.open();
    pool.pass(Duration::ZERO);
    assert!(pool.stats().wait_time.sum() > 2 * SECOND - SECOND / 100);
}

#[test]
fn cancelling_removes_the_entry_and_frees_the_closure_at_once() {
    let (pool, log) = (Paused::new(1), Log::default());
    let [first, second] = [0, 1].map(|task| pool.schedule(HOUR, log.writer(task)).unwrap());
    assert!(first.cancel() && !first.cancel());
    let stats = pool.stats();
    assert_eq!((log.live_closures(), stats.scheduled, stats.cancelled), (1, Some(1), 1));
    assert_ledger_balances(&stats);
    assert_eq!(result_now(first), Err(JoinError::Cancelled));

    pool.pass(HOUR);
    assert!(!second.cancel());
    assert_eq!(log.marks(), [1]);
}

#[test]
fn a_task_can_be_cancelled_after_it_has_fallen_due() {
    let (pool, log, gate) = (Paused::new(1), Log::default(), Gate::default());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    let handle = pool.schedule(SECOND, log.writer(0)).unwrap();
    pool.jump(SECOND);
    assert_eq!(pool.stats().queued, 1);
    assert!(handle.cancel());
    let stats = pool.stats();
    assert_eq!((log.live_closures(), stats.accepted, stats.queued, stats.cancelled), (0, 2, 0, 1));
    gate.open();
}

#[test]
fn the_longest_delay_is_never_and_holds_nothing_up() {
    let pool = Paused::new(1);
    pool.pass(SECOND);
    let never = pool.schedule(Duration::MAX, || ()).unwrap();
    let soon = pool.schedule(SECOND, || ()).unwrap();
    pool.jump(SECOND);
    result(soon).unwrap();
    pool.pass(500 * 365 * 24 * HOUR);
    assert!(never.cancel());
}

#[test]
fn the_cap_on_pending_tasks_gives_the_next_one_back() {
    struct Letter(&'static str);
    impl Runnable for Letter {
        fn run(self) {}
    }
    let pool = Paused::with(1, |builder| builder.max_pending(2));
    let [first, _] = [(); 2].map(|()| pool.schedule(HOUR, || ()).unwrap());

    let rejected = pool.task("mail").execute_runnable(Letter("hello")).unwrap_err();
    assert_eq!((rejected.reason(), rejected.downcast_ref::<Letter>().unwrap().0), (RejectReason::Saturated, "hello"));
    assert!(matches!(pool.schedule_at_fixed_rate(HOUR, HOUR, || ()), Err(ScheduleError::Rejected(_))));
    let stats = pool.stats();
    assert_eq!(stats.task("mail").unwrap().rejected.get((RejectReason::Saturated, RejectAction::Returned)), 1);
    assert_eq!((stats.rejected, stats.scheduled), (2, Some(2)));

    first.cancel();
    pool.execute_task(rejected.into_task()).unwrap();
    pool.pass(Duration::ZERO);
    assert_eq!(pool.stats().task("mail").unwrap().accepted, 1);
}

#[test]
fn due_tasks_count_towards_the_cap_and_running_ones_do_not() {
    let (pool, gate) = (Paused::with(1, |builder| builder.max_pending(1)), Gate::default());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    pool.execute(|| ()).unwrap();
    assert_eq!(pool.schedule(HOUR, || ()).unwrap_err().reason(), RejectReason::Saturated);
    gate.open();
}

#[test]
fn a_panic_goes_to_the_handle_and_the_order_holds_across_one_without_a_handle() {
    let (pool, log) = (Paused::new(1), Log::default());
    let handle = pool.schedule(SECOND, || panic_quietly("late")).unwrap();
    pool.execute(|| panic_quietly("now")).unwrap();
    (0..3).for_each(|task| pool.execute(log.writer(task)).unwrap());
    pool.pass(SECOND);
    assert!(matches!(result_now(handle), Err(JoinError::Panicked(panic)) if panic.message() == "late"));
    assert_eq!((log.marks(), pool.stats().panicked, pool.stats().threads), (vec![0, 1, 2], 2, 1));
}

#[test]
fn bad_settings_are_refused_by_name() {
    let setting = |builder: crate::ScheduledBuilder| builder.build().unwrap_err().setting();
    assert_eq!(setting(ScheduledPool::builder("jobs", 1).max_pending(0)), "max_pending");
    assert_eq!(setting(ScheduledPool::builder("jobs", 1).keep_alive(Duration::ZERO)), "keep_alive");
    assert_eq!(setting(ScheduledPool::builder("jobs", 0)), "threads");
    assert_eq!(setting(ScheduledPool::builder("", 1)), "name");
}
