//! Jobs that repeat.

use std::time::Duration;

use super::support::{Gate, assert_ledger_balances, eventually, panic_quietly};
use super::{HOUR, Log, NANOSECOND, Paused, SECOND, numbered};
use crate::{AfterPanic, EventKind, MissedTicks, Outcome, PeriodicEnd, ScheduleError, current};

const TICK: Duration = Duration::from_millis(10);

/// A job whose first run takes a second and half a tick.
fn stalls_once(pool: &Paused) -> impl FnMut() + Send + 'static {
    let take = pool.stopwatch();
    numbered(move |run| take(if run == 1 { SECOND + TICK / 2 } else { Duration::ZERO }))
}

fn panics_on_second_run() -> impl FnMut() + Send + 'static {
    numbered(|run| _ = (run == 2).then(|| panic_quietly("second run")))
}

#[test]
fn a_fixed_rate_does_not_drift_with_late_starts_or_long_runs() {
    let pool = Paused::new(2);
    let take = pool.stopwatch();
    let job = pool.schedule_at_fixed_rate(HOUR, 10 * SECOND, move || take(3 * SECOND)).unwrap();
    assert_eq!(job.next_run_in(), Some(HOUR));
    for runs in 0..100 {
        pool.pass(job.next_run_in().unwrap() - NANOSECOND);
        assert_eq!(job.runs(), runs);
        pool.pass(NANOSECOND + SECOND);
        assert_eq!((job.runs(), job.next_run_in()), (runs + 1, Some(6 * SECOND)));
    }
    let stats = pool.stats();
    assert_eq!((job.missed_ticks(), stats.accepted, stats.succeeded, stats.scheduled), (0, 100, 100, Some(1)));
}

#[test]
fn a_fixed_delay_counts_from_the_end_of_each_run_and_misses_nothing() {
    let pool = Paused::new(2);
    let take = pool.stopwatch();
    let job = pool.schedule_with_fixed_delay(SECOND, 10 * SECOND, move || take(25 * SECOND)).unwrap();
    for runs in 1..=3 {
        pool.pass(job.next_run_in().unwrap() + SECOND);
        assert_eq!((job.runs(), job.next_run_in(), job.missed_ticks()), (runs, Some(10 * SECOND), 0));
    }
}

#[test]
fn after_a_stall_missed_ticks_are_counted_and_skipped() {
    let pool = Paused::new(2);
    let job = pool.task("poll").schedule_at_fixed_rate(TICK, TICK, stalls_once(&pool)).unwrap();
    pool.pass(TICK);
    assert_eq!((job.runs(), job.missed_ticks(), job.next_run_in()), (1, 100, Some(TICK / 2)));
    pool.pass(TICK / 2);
    assert_eq!((job.runs(), job.missed_ticks(), pool.health("poll").missed_ticks), (2, 100, 100));
}

#[test]
fn catching_up_runs_once_for_each_missed_tick() {
    let pool = Paused::with(2, |builder| builder.missed_ticks(MissedTicks::CatchUp));
    let job = pool.task("poll").schedule_at_fixed_rate(TICK, TICK, stalls_once(&pool)).unwrap();
    pool.pass(TICK);
    assert_eq!((job.runs(), job.missed_ticks(), job.next_run_in()), (101, 100, Some(TICK / 2)));
    assert_eq!((pool.stats().accepted, pool.health("poll").missed_ticks), (101, 100));
}

#[test]
fn a_job_overrides_the_pools_way_with_missed_ticks() {
    for (pools, own, runs) in
        [(MissedTicks::Skip, MissedTicks::CatchUp, 101), (MissedTicks::CatchUp, MissedTicks::Skip, 1)]
    {
        let pool = Paused::with(1, |builder| builder.missed_ticks(pools));
        let job = pool.task("poll").missed_ticks(own).schedule_at_fixed_rate(TICK, TICK, stalls_once(&pool)).unwrap();
        pool.pass(TICK);
        assert_eq!(job.runs(), runs);
    }
}

#[test]
fn a_run_that_ends_on_the_tick_has_not_missed_it() {
    let pool = Paused::new(1);
    let take = pool.stopwatch();
    let job = pool.schedule_at_fixed_rate(TICK, TICK, numbered(move |run| take(TICK * u32::from(run == 1)))).unwrap();
    pool.pass(TICK);
    assert_eq!((job.runs(), job.missed_ticks()), (2, 0));
}

#[test]
fn runs_never_overlap_though_workers_are_free() {
    for policy in [MissedTicks::Skip, MissedTicks::CatchUp] {
        let (pool, gate) = (Paused::with(4, |builder| builder.missed_ticks(policy)), Gate::default());
        pool.prestart_all_core_threads();
        let held = gate.clone();
        let job = pool.schedule_at_fixed_rate(Duration::ZERO, TICK, move || held.pass()).unwrap();
        gate.await_arrivals(1);
        pool.jump(SECOND);
        let stats = pool.stats();
        assert_eq!((stats.accepted, stats.active_threads, stats.scheduled), (1, 1, Some(0)));
        assert_eq!((job.runs(), job.next_run_in()), (0, Some(Duration::ZERO)));
        gate.open();
    }
}

#[test]
fn a_panic_is_reported_and_the_job_runs_again_though_nobody_holds_its_handle() {
    let pool = Paused::new(1);
    let events = pool.subscribe(64);
    drop(pool.task("sweep").schedule_at_fixed_rate(TICK, TICK, panics_on_second_run()).unwrap());
    (0..3).for_each(|_| pool.pass(TICK));

    let stats = pool.stats();
    assert_eq!((stats.succeeded, stats.task("sweep").unwrap().finished.get(Outcome::Panicked)), (2, 1));
    let endings = std::iter::from_fn(|| events.try_recv()).filter_map(|event| match event.kind() {
        EventKind::TaskFinished { outcome, message, .. } => Some((*outcome, message.clone())),
        _ => None,
    });
    let (succeeded, panicked) = ((Outcome::Succeeded, None), (Outcome::Panicked, Some("second run".to_owned())));
    assert_eq!(Vec::from_iter(endings), [succeeded.clone(), panicked, succeeded]);
}

#[test]
fn a_panic_can_end_the_job_by_the_pools_setting_or_its_own() {
    let pool = Paused::with(1, |builder| builder.after_panic(AfterPanic::Stop));
    let stops = pool.schedule_at_fixed_rate(TICK, TICK, panics_on_second_run()).unwrap();
    let goes_on = pool.task("tough").after_panic(AfterPanic::Continue);
    let goes_on = goes_on.schedule_with_fixed_delay(TICK, TICK, panics_on_second_run()).unwrap();
    (0..4).for_each(|_| pool.pass(TICK));
    assert_eq!((stops.runs(), stops.ended(), stops.next_run_in()), (2, Some(PeriodicEnd::Panicked), None));
    assert_eq!((goes_on.runs(), goes_on.ended()), (4, None));
    assert!(!stops.cancel());
    assert_eq!(stops.ended(), Some(PeriodicEnd::Panicked));
}

#[test]
fn cancelling_between_runs_frees_the_closure_at_once() {
    let (pool, log) = (Paused::new(1), Log::default());
    let job = pool.schedule_at_fixed_rate(TICK, TICK, log.writer(0)).unwrap();
    pool.pass(TICK);
    assert!(job.cancel() && !job.clone().cancel());
    assert_eq!((log.live_closures(), job.ended(), job.next_run_in()), (0, Some(PeriodicEnd::Cancelled), None));
    pool.pass(HOUR);
    let stats = pool.stats();
    assert_eq!((job.runs(), stats.accepted, stats.cancelled, stats.scheduled), (1, 1, 0, Some(0)));
}

#[test]
fn cancelling_a_run_that_is_due_gives_it_an_outcome() {
    let (pool, log, gate) = (Paused::new(1), Log::default(), Gate::default());
    pool.execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    let job = pool.schedule_at_fixed_rate(Duration::ZERO, TICK, log.writer(0)).unwrap();
    assert!(job.cancel());
    assert_eq!((log.live_closures(), pool.stats().cancelled), (0, 1));
    assert_ledger_balances(&pool.stats());
    gate.open();
}

#[test]
fn cancelling_during_a_run_lets_it_end_undisturbed() {
    let (pool, log, gate) = (Paused::new(1), Log::default(), Gate::default());
    let (held, write) = (gate.clone(), log.writer(0));
    let work = move || {
        held.pass();
        write();
    };
    let job = pool.schedule_at_fixed_rate(Duration::ZERO, TICK, work).unwrap();
    gate.await_arrivals(1);
    assert!(job.cancel());
    gate.open();
    pool.pass(HOUR);
    assert_eq!((log.marks(), log.live_closures(), pool.stats().succeeded, job.runs()), (vec![0], 0, 1, 1));
}

#[test]
fn interrupting_stops_the_run_in_progress_and_ends_the_job() {
    let pool = Paused::new(1);
    let job = pool.schedule_at_fixed_rate(Duration::ZERO, TICK, || _ = current::sleep(HOUR)).unwrap();
    eventually("it runs", || pool.stats().active_threads == 1);
    job.interrupt();
    pool.pass(HOUR);
    assert_eq!((job.runs(), job.ended(), pool.stats().interrupted), (1, Some(PeriodicEnd::Cancelled), 1));
}

#[test]
fn a_run_timeout_applies_to_each_run_afresh() {
    let pool = Paused::new(1);
    let job = pool.task("hangs").run_timeout(TICK).schedule_with_fixed_delay(TICK, TICK, || _ = current::sleep(HOUR));
    (0..2).for_each(|_| pool.pass(TICK));
    let stats = pool.stats();
    assert_eq!((stats.interrupted, stats.task("hangs").unwrap().run_timeouts, job.unwrap().ended()), (2, 2, None));
    assert_eq!(pool.health("hangs").last_success, None);
}

#[test]
fn a_zero_period_is_an_error() {
    let (pool, log) = (Paused::new(1), Log::default());
    assert!(matches!(pool.schedule_at_fixed_rate(TICK, Duration::ZERO, log.writer(0)), Err(ScheduleError::ZeroPeriod)));
    assert!(matches!(
        pool.schedule_with_fixed_delay(TICK, Duration::ZERO, log.writer(1)),
        Err(ScheduleError::ZeroPeriod)
    ));
    assert_eq!((log.live_closures(), pool.stats().scheduled), (0, Some(0)));
}

#[test]
fn the_longest_period_runs_once_and_the_longest_first_delay_never() {
    let pool = Paused::new(1);
    let rate = pool.schedule_at_fixed_rate(SECOND, Duration::MAX, || ()).unwrap();
    let delay = pool.schedule_with_fixed_delay(SECOND, Duration::MAX, || ()).unwrap();
    let never = pool.schedule_at_fixed_rate(Duration::MAX, SECOND, || ()).unwrap();
    (0..2).for_each(|_| pool.pass(HOUR));
    let seen = [rate, delay, never].map(|job| (job.runs(), job.missed_ticks(), job.next_run_in()));
    assert_eq!(seen, [1, 1, 0].map(|runs| (runs, 0, Some(Duration::MAX))));
}

#[test]
fn the_cap_on_pending_tasks_never_refuses_a_jobs_next_run() {
    let (pool, gate) = (Paused::with(1, |builder| builder.max_pending(1)), Gate::default());
    let held = gate.clone();
    let job = pool.schedule_at_fixed_rate(Duration::ZERO, TICK, move || held.pass()).unwrap();
    gate.await_arrivals(1);
    let takes_its_place = pool.schedule(HOUR, || ()).unwrap();
    gate.open();
    pool.pass(Duration::ZERO);
    pool.pass(TICK);
    assert_eq!((job.runs(), pool.stats().rejected), (2, 0));
    takes_its_place.cancel();
}
