//! The judging, on evidence that a real pool cannot be made to give on demand.

use std::time::Duration;

use super::FindingCode::{Saturated, SaturatedBlocked, SaturatedCpu, SpawnFailing};
use super::{Awaited, Evidence, Finding, FindingCode, PoolKind, Sample, judge, needs_sample};
use crate::label::{RejectAction, RejectReason};
use crate::task::NameId;
use crate::{Queue, Registry, ThreadPool};

const MS: Duration = Duration::from_millis(1);

fn new_pool() -> ThreadPool {
    ThreadPool::fixed("pool", 4).queue(Queue::Bounded(1_000)).registry(&Registry::new()).build().unwrap()
}

/// Four workers whose tasks take 100 ms.
fn at_work(pool: &ThreadPool) -> Evidence {
    let mut evidence = crate::engine::evidence::evidence(&pool.0);
    (evidence.stats.threads, evidence.recent_run_time) = (4, Some(100 * MS));
    evidence
}

/// 200 tasks have queued in two seconds.
fn backlog() -> Evidence {
    let mut pool = at_work(&new_pool());
    (pool.stats.queued, pool.stats.oldest_queued) = (200, 2_000 * MS);
    pool
}

/// `count` rejections, from `began` milliseconds ago until `ended`.
fn refusals(count: u64, began: u32, ended: u32) -> Evidence {
    let pool = new_pool();
    crate::engine::admission::refusal::report(
        &pool.0,
        (NameId::UNNAMED, std::panic::Location::caller()),
        RejectReason::Saturated,
        RejectAction::Returned,
    );
    let mut pool = at_work(&pool);
    pool.time = pool.events[0].event.time() + began * MS;
    (pool.events[0].count, pool.events[0].last_time) = (count, pool.time - ended * MS);
    pool
}

/// Of 100 looks on eight cores.
fn sample(computing: u32, asleep: u32) -> Sample {
    Sample { length: 25 * MS, cores: 8, looks: 100, busy: computing + asleep, computing, asleep, ..Sample::default() }
}

fn verdict(pool: &Evidence, sample: &Sample) -> Option<(FindingCode, Option<usize>)> {
    let findings = judge(pool, Some(sample));
    assert!(findings.len() <= 1, "{findings:#?}");
    findings.first().map(|finding: &Finding| (finding.code, finding.suggested_threads))
}

#[test]
fn the_size_is_arrivals_times_run_time_with_headroom() {
    // 100 a second.
    assert_eq!(verdict(&backlog(), &sample(0, 100)), Some((SaturatedBlocked, Some(13))));
    // 40 a second taken, and 60 refused.
    assert_eq!(verdict(&refusals(180, 3_000, 10), &sample(0, 100)), Some((SaturatedBlocked, Some(13))));
}

#[test]
fn the_size_stops_where_the_cores_would_be_full() {
    let uses_three_cores = Sample { cpu: 75 * MS, ..sample(50, 50) };
    assert_eq!(verdict(&backlog(), &uses_three_cores), Some((SaturatedBlocked, Some(10))));
}

#[test]
fn computing_is_worth_a_thread_for_each_core() {
    assert_eq!(verdict(&backlog(), &sample(100, 0)), Some((SaturatedCpu, Some(8))));
    assert_eq!(verdict(&backlog(), &Sample { cores: 4, ..sample(100, 0) }), Some((SaturatedCpu, None)));
}

#[test]
fn tasks_that_mostly_wait_can_still_fill_the_cores() {
    assert_eq!(verdict(&backlog(), &Sample { cores: 1, cpu: 24 * MS, ..sample(30, 70) }), Some((SaturatedCpu, None)));
}

#[test]
fn sleepers_that_wake_on_a_starved_machine_are_not_computing() {
    assert_eq!(verdict(&backlog(), &Sample { cpu: MS / 10, ..sample(80, 20) }), Some((SaturatedBlocked, Some(13))));
    assert_eq!(verdict(&backlog(), &Sample { cpu: 5 * MS, ..sample(80, 20) }), Some((SaturatedCpu, Some(8))));
}

#[test]
fn tasks_too_short_to_be_caught_running_are_computing() {
    let pool = Evidence { recent_run_time: Some(MS / 1_000), ..backlog() };
    assert_eq!(verdict(&pool, &Sample { cores: 4, completed: 9_000, ..sample(0, 0) }), Some((SaturatedCpu, None)));
}

#[test]
fn where_the_os_tells_nothing_the_finding_does_not_guess() {
    assert_eq!(verdict(&backlog(), &Sample { busy: 100, ..sample(0, 0) }), Some((Saturated, Some(13))));
}

#[test]
fn a_single_thread_pool_is_not_given_a_size() {
    let pool = Evidence { kind: PoolKind::Single, ..backlog() };
    assert_eq!(verdict(&pool, &sample(0, 100)), Some((SaturatedBlocked, None)));
}

#[test]
fn a_pool_below_its_maximum_is_told_to_raise_its_core_size() {
    let mut pool = backlog();
    pool.config.max_threads = 64;
    assert!(judge(&pool, Some(&sample(0, 100)))[0].advice.contains("raise core_threads to 13"));
}

#[test]
fn a_short_wait_is_not_even_sampled() {
    let mut pool = backlog();
    pool.stats.oldest_queued = 240 * MS;
    assert!(!needs_sample(&pool));
    assert!(needs_sample(&backlog()));
}

#[test]
fn refusals_count_for_as_long_as_their_own_pace_explains_the_silence() {
    let is_reported = |pool: Evidence, busy| verdict(&pool, &sample(0, busy)).is_some();
    assert!(is_reported(refusals(3, 6_000, 2_000), 50), "one every two seconds");
    assert!(!is_reported(refusals(3_000, 6_000, 2_000), 100), "a storm that is over");
    assert!(!is_reported(refusals(3_000, 6_000, 10), 0), "the workers have gone idle");
    assert!(is_reported(refusals(1, 500, 500), 100), "one, and no worker has come free");
    assert!(!is_reported(refusals(1, 500, 500), 70), "one, in a pool that has room again");
}

#[test]
fn an_old_spawn_failure_counts_only_while_work_waits_for_that_thread() {
    let mut pool = at_work(&new_pool());
    (pool.spawn_failures, pool.stats.threads) = (Some((1, "no".into())), 1);
    assert_eq!(judge(&pool, None), []);
    pool.stats.queued = 1;
    assert_eq!(judge(&pool, None)[0].code, SpawnFailing);
}

#[test]
fn waits_are_no_deadlock_while_one_can_end() {
    let mut pool = at_work(&new_pool());
    pool.waits = vec![vec![Awaited::Running], vec![Awaited::Queued("child".into())]];
    assert_eq!(verdict(&pool, &sample(0, 100)), Some((FindingCode::SelfDeadlock, None)));
    assert_eq!(verdict(&pool, &Sample { completed: 1, ..sample(0, 100) }), None);
    pool.waits[1].push(Awaited::Elsewhere);
    assert_eq!(verdict(&pool, &sample(0, 100)), None);
}
