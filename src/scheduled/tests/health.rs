//! The statistics that tell whether a job is succeeding.

use std::time::{Duration, SystemTime};

use super::support::panic_quietly;
use super::{HOUR, Paused, SECOND, numbered};
use crate::{AfterPanic, Registry, ThreadPool, current};

#[test]
fn a_new_job_shows_its_period_and_start_and_no_success() {
    let pool = Paused::new(1);
    let before = SystemTime::now();
    pool.task("backup").schedule_at_fixed_rate(HOUR, SECOND, || ()).unwrap();
    let health = pool.health("backup");
    assert_eq!((health.active, health.missed_ticks, health.period, health.last_success), (1, 0, Some(SECOND), None));
    // From the first run, so that a long first delay raises no alarm.
    assert!((before + HOUR..=SystemTime::now() + HOUR).contains(&health.start.unwrap()));
}

#[test]
fn only_a_success_advances_the_last_success() {
    let pool = Paused::new(1);
    let work = numbered(|run| match run {
        2 => current::fail("disk full"),
        3 => panic_quietly("disk gone"),
        _ => {}
    });
    pool.task("backup").schedule_at_fixed_rate(SECOND, SECOND, work).unwrap();
    let [first, failed, panicked, recovered] = [(); 4].map(|()| {
        let before = SystemTime::now();
        pool.pass(SECOND);
        (before, pool.health("backup").last_success.unwrap())
    });
    assert!(first.1 >= first.0 && recovered.1 >= recovered.0);
    assert_eq!([failed.1, panicked.1], [first.1; 2]);
}

#[test]
fn a_job_that_always_fails_is_counted_and_never_succeeds() {
    let pool = Paused::new(1);
    let job = pool.task("backup").schedule_with_fixed_delay(SECOND, SECOND, || current::fail("disk full")).unwrap();
    (0..5).for_each(|_| pool.pass(SECOND));
    assert_eq!((job.runs(), job.ended(), pool.stats().failed, pool.stats().succeeded), (5, None, 5, 0));
    assert_eq!((pool.health("backup").active, pool.health("backup").last_success), (1, None));
}

#[test]
fn a_healthy_job_does_not_hide_a_failing_one_of_the_same_name() {
    let pool = Paused::new(1);
    pool.task("sync").schedule_at_fixed_rate(Duration::ZERO, HOUR, || ()).unwrap();
    let failing = pool.task("sync").schedule_at_fixed_rate(Duration::ZERO, SECOND, || current::fail("no")).unwrap();
    pool.task("sync").execute(|| ()).unwrap();
    pool.pass(Duration::ZERO);
    let health = pool.health("sync");
    assert_eq!((health.active, health.period, health.last_success), (2, Some(SECOND), None));

    failing.cancel();
    let health = pool.health("sync");
    assert_eq!((health.active, health.period, health.last_success.is_some()), (1, Some(HOUR), true));
}

#[test]
fn a_cancelled_job_raises_no_alarm_and_keeps_its_counter() {
    let pool = Paused::new(1);
    let job = pool.task("poll").schedule_at_fixed_rate(SECOND, SECOND, || ()).unwrap();
    pool.pass(3 * SECOND + SECOND / 2);
    job.cancel();
    let health = pool.health("poll");
    assert_eq!((health.active, health.missed_ticks, health.period, health.start), (0, 2, None, None));
}

#[test]
fn a_job_stopped_by_a_panic_stays_on_show_until_it_is_cancelled_replaced_or_shut_down() {
    let pool = Paused::with(1, |builder| builder.after_panic(AfterPanic::Stop));
    let start = |name| pool.task(name).schedule_at_fixed_rate(SECOND, SECOND, || panic_quietly("broken")).unwrap();
    let shown = |name| (pool.health(name).active, pool.health(name).period);
    let names = ["cancelled", "replaced", "forgotten"];
    let [cancelled, ..] = names.map(start);
    pool.pass(SECOND);
    assert_eq!(names.map(shown), [(0, Some(SECOND)); 3]);

    cancelled.cancel();
    pool.task("replaced").schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
    assert_eq!(names.map(shown), [(0, None), (1, Some(HOUR)), (0, Some(SECOND))]);
    pool.shutdown();
    assert_eq!(names.map(shown), [(0, None); 3]);
}

#[test]
fn a_job_that_never_starts_is_never_overdue() {
    let pool = Paused::new(1);
    pool.task("off").schedule_at_fixed_rate(Duration::MAX, SECOND, || ()).unwrap();
    assert_eq!((pool.health("off").active, pool.health("off").start), (1, None));
}

#[test]
fn only_what_is_scheduled_has_scheduling_statistics() {
    let pool = Paused::new(1);
    pool.task("once").schedule(SECOND, || ()).unwrap();
    pool.pass(SECOND);
    assert_eq!(pool.stats().task("once").unwrap().schedule, None);
    assert_eq!(ThreadPool::single("plain").registry(&Registry::new()).build().unwrap().stats().scheduled, None);
}

#[test]
fn pools_of_one_name_add_up_and_missed_ticks_survive_them() {
    let registry = Registry::new();
    let pools = [(); 2].map(|()| Paused::with(1, |builder| builder.registry(&registry)));
    for pool in &pools {
        pool.task("poll").schedule_at_fixed_rate(SECOND, SECOND, || ()).unwrap();
        pool.pass(3 * SECOND + SECOND / 2);
    }
    let read = || {
        let stats = registry.snapshot().remove(0);
        let health = stats.task("poll").unwrap().schedule.clone().unwrap();
        (stats.scheduled.unwrap_or(0), health.active, health.missed_ticks, health.period)
    };
    assert_eq!(read(), (2, 2, 4, Some(SECOND)));
    drop(pools);
    assert_eq!(read(), (0, 0, 4, None));
}
