//! Everything that a pool times, it times by its own clock.

use std::time::{Duration, Instant, SystemTime};

use glasspool::{EventKind, JoinError, RejectReason, ScheduledPool, ThreadPool, current};

use crate::rig::Log;
use crate::{HOUR, SECOND};

const NANOSECOND: Duration = Duration::from_nanos(1);

#[test]
fn a_periodic_job_runs_at_each_of_its_times_and_a_long_run_misses_some() {
    let ((pool, driver), runs) = (ScheduledPool::builder("jobs", 1).build_manual().unwrap(), Log::default());
    let own = runs.clone();
    let job = move || _ = (own.push(()), (own.len() == 25).then(|| current::sleep(2 * HOUR + SECOND)));
    let job = pool.task("hourly").schedule_at_fixed_rate(HOUR, HOUR, job).unwrap();
    driver.advance(HOUR - NANOSECOND);
    assert_eq!((runs.len(), job.next_run_in()), (0, Some(NANOSECOND)));
    driver.advance(23 * HOUR + NANOSECOND);
    let health = pool.stats().task("hourly").unwrap().schedule.clone().unwrap();
    assert_eq!((runs.len(), health.last_success), (24, Some(driver.wall_clock())));
    driver.advance(4 * HOUR);
    assert_eq!((runs.len(), job.missed_ticks(), driver.elapsed()), (26, 2, 28 * HOUR));
}

#[cfg(feature = "cron")]
#[test]
fn a_night_on_which_the_clocks_go_back_can_be_played() {
    let (pool, driver) = ScheduledPool::builder("jobs", 1).build_manual().unwrap();
    // Midnight in Berlin, before 2:30 came twice on 27 October 2024.
    driver.set_wall_clock(SystemTime::UNIX_EPOCH + Duration::from_secs(1_729_980_000));
    let nightly = pool.schedule_cron("0 30 2 * * * 2024", "Europe/Berlin", || ()).unwrap();
    let hourly = pool.schedule_cron("30 * * * *", "Europe/Berlin", || ()).unwrap();
    driver.advance(5 * HOUR);
    assert_eq!((nightly.runs(), hourly.runs()), (1, 5));
    // A wall clock that is set past a run has it run once.
    driver.set_wall_clock(driver.wall_clock() + 2 * HOUR);
    assert_eq!((driver.run_until_idle(), hourly.runs()), (1, 6));
}

#[test]
fn a_queue_timeout_passes_at_its_time_and_never_by_the_real_clock() {
    let (pool, driver) = ThreadPool::fixed("p", 1).queue_timeout(2 * NANOSECOND).build_manual().unwrap();
    let handle = pool.submit(|| ()).unwrap();
    driver.advance(NANOSECOND);
    assert_eq!((handle.is_finished(), pool.stats().oldest_queued), (false, NANOSECOND));
    driver.advance(NANOSECOND);
    assert_eq!((pool.stats().expired, handle.join()), (1, Err(JoinError::Expired)));
}

#[test]
fn a_sleep_moves_the_clock_as_far_as_the_run_timeout_or_the_deadline_lets_it() {
    let (pool, driver) = ThreadPool::fixed("p", 1).run_timeout(HOUR).build_manual().unwrap();
    assert_eq!(pool.submit(|| current::sleep(SECOND).is_ok()).unwrap().join(), Ok(true));
    assert_eq!(pool.submit(|| current::sleep(Duration::MAX).is_ok()).unwrap().join(), Ok(false));
    assert_eq!((driver.elapsed(), pool.stats().busy, pool.stats().interrupted), (HOUR + SECOND, HOUR + SECOND, 1));
    let until = pool.task("other").deadline(Instant::now() + HOUR / 2).submit(|| current::sleep(HOUR).is_ok());
    assert_eq!(until.unwrap().join(), Ok(false));
    assert!((HOUR + HOUR / 4..=HOUR + HOUR / 2 + SECOND).contains(&driver.elapsed()));
}

#[test]
fn while_one_task_sleeps_others_expire_only_if_no_worker_is_free() {
    let (pool, driver) = ThreadPool::fixed("p", 2).queue_timeout(SECOND).build_manual().unwrap();
    let handles = [HOUR, Duration::ZERO, Duration::ZERO].map(|time| pool.submit(move || current::sleep(time).is_ok()));
    driver.run_until_idle();
    assert_eq!(handles.map(|handle| handle.unwrap().join()), [Ok(true), Ok(true), Err(JoinError::Expired)]);
    assert_eq!(pool.stats().wait_time.sum(), Duration::ZERO);
}

#[test]
fn events_and_statistics_have_its_times() {
    let heard = Log::default();
    let own = heard.clone();
    let builder = ThreadPool::fixed("p", 1).observer(move |event| match event.kind() {
        EventKind::TaskStarted { wait, .. } => own.push((*wait, event.time())),
        EventKind::TaskFinished { run_time, .. } => own.push((*run_time, event.time())),
        _ => {}
    });
    let (pool, driver) = builder.build_manual().unwrap();
    driver.set_wall_clock(SystemTime::UNIX_EPOCH);
    pool.execute(|| current::sleep(HOUR).unwrap()).unwrap();
    driver.advance(SECOND);
    assert!(driver.run_one() && !driver.run_one());
    assert_eq!(
        heard.take(),
        [(SECOND, SystemTime::UNIX_EPOCH + SECOND), (HOUR, SystemTime::UNIX_EPOCH + HOUR + SECOND)]
    );
    assert_eq!((pool.stats().wait_time.sum(), pool.stats().run_time.sum()), (SECOND, HOUR));
}

#[test]
fn tenants_share_its_time() {
    let ((pool, driver), order) = (ThreadPool::fixed("p", 1).build_manual().unwrap(), Log::default());
    for (tenant, seconds) in [('a', 3), ('b', 1)].into_iter().flat_map(|task| [task; 6]) {
        let note = order.task(tenant);
        pool.task("t").tenant(tenant).execute(move || _ = (note(), current::sleep(seconds * SECOND))).unwrap();
    }
    driver.run_until_idle();
    assert_eq!(String::from_iter(order.take()), "abbbabbbaaaa");
}

#[test]
fn at_twice_its_capacity_it_sheds_half_keeps_waits_near_the_target_and_lets_go_afterwards() {
    let (pool, driver) = ThreadPool::fixed("p", 1).shed_load(true).build_manual().unwrap();
    let offer = || pool.execute(|| current::sleep(SECOND / 50).unwrap()).err().map(|refused| refused.reason());
    let refusals = Vec::from_iter((0..500).map(|_| ([offer(), offer()], driver.run_one()).0));
    assert!(refusals[..50].iter().flatten().all(Option::is_none));
    let shed = refusals[250..].iter().flatten().filter(|reason| **reason == Some(RejectReason::Overloaded)).count();
    assert_eq!((shed, pool.stats().oldest_queued.as_millis() / 100), (250, 2));
    driver.run_until_idle();
    driver.advance(6 * SECOND);
    assert!(!pool.stats().is_shedding);
}

#[test]
fn two_pools_keep_their_own_clocks_and_a_real_pool_the_real_one() {
    let [(one, first), (other, second)] = [(); 2].map(|()| ThreadPool::fixed("p", 1).build_manual().unwrap());
    let real = crate::rig::fixed(1).build().unwrap();
    let nested = one.submit(move || {
        current::sleep(SECOND).unwrap();
        other.submit(|| current::sleep(HOUR)).unwrap().join().unwrap().unwrap();
        real.submit(|| current::sleep(Duration::from_millis(1))).unwrap().join().unwrap().unwrap();
    });
    nested.unwrap().join().unwrap();
    assert_eq!((first.elapsed(), second.elapsed()), (SECOND, HOUR));
}

#[test]
fn pools_that_run_on_one_thread_number_their_own_events() {
    let pools = [(); 2].map(|()| {
        let numbers = Log::default();
        let own = numbers.clone();
        let builder = ThreadPool::fixed("p", 1).observer(move |event| own.push([event.sequence(), event.sequence()]));
        (builder.build_manual().unwrap(), numbers)
    });
    for ((pool, driver), _) in pools.iter().cycle().take(6) {
        pool.execute(|| ()).unwrap();
        assert!(driver.run_one());
    }
    for (_, numbers) in &pools {
        let numbers = numbers.take();
        assert!(numbers.len() >= 9 && (0..).zip(&numbers).all(|(next, read)| *read == [next; 2]), "{numbers:?}");
    }
}
