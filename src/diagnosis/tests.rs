//! The rules that judge one moment, on evidence that a real pool cannot be made to give on demand. Those that judge a
//! history are tested in `monitor::tests`.

use std::panic::Location;
use std::time::Duration;

use super::{Cause, Evidence, Finding, Memory, Past, Size, looks_overloaded, size_beside};
use crate::label::FindingCode::{self, *};
use crate::label::{Label, RunState};
use crate::raw::{Activity, Cores};
use crate::snapshot::{Cpu, Happening, NameSnapshot, PastEvent, PoolKind, RunningTask, Sample, SinceLastTick};
use crate::snapshot::{Snapshot, Timer, Wait, WorkerSample, WorkerSamples};

const MS: Duration = Duration::from_millis(1);

/// What 100 samples of workers found in 25 ms, and what the pool's counters gained meanwhile.
#[derive(Clone, Copy, Default)]
struct Watched {
    computing: usize,
    asleep: usize,
    unknown: usize,
    completed: u64,
    cpu: Duration,
}

/// As for a caller, with the monitor off.
fn findings(pool: &Snapshot, others: &[Snapshot], cores: f64, watched: Watched) -> Vec<Finding> {
    let (mut past, mut pool) = (Past::beginning_with(pool), pool.clone());
    let states = [(watched.computing, Some(Activity::Runnable)), (watched.asleep, Some(Activity::Blocked))];
    let states = states.into_iter().chain([(watched.unknown, None)]);
    let busy = states.flat_map(|(count, activity)| vec![WorkerSample { activity, ..Default::default() }; count]);
    past.add_samples(WorkerSamples { workers: 100, busy: busy.collect(), ..Default::default() });
    (pool.at, pool.totals.cpu) = (25 * MS, Some(watched.cpu));
    pool.names[0].totals.finished += watched.completed;
    past.record(&pool, &SinceLastTick::default());

    let cpu = Cpu { cores: Cores { count: 8, quota: Some(cores), is_throttled: false }, machine: None };
    let (sample, memory) = (Sample { others: others.to_vec(), cpu, ..Sample::of(pool) }, Memory::default());
    let evidence = Evidence::new(&sample, &past, &memory, 25 * MS);
    let causes = super::judge(&evidence).causes;
    let size = size_beside(causes.iter().map(Cause::code), Size::estimate(&evidence));
    super::publish(causes.iter().map(|cause| (cause, &size)))
}

#[test]
fn the_table_has_each_code_once() {
    let table = super::precedence::TABLE;
    assert!(FindingCode::ALL.iter().all(|code| table.iter().filter(|row| row.code == *code).count() == 1));
    for (a, b) in FindingCode::ALL.iter().flat_map(|a| FindingCode::ALL.iter().map(move |b| (*a, *b))) {
        assert!(!(a.replaces(b) && b.replaces(a)), "{a} and {b} would hide each other");
    }
}

/// Four workers whose tasks take 100 ms.
fn at_work() -> Snapshot {
    let mut pool = Snapshot::blank(4);
    (pool.names, pool.detail.recent_run_time) = (vec![NameSnapshot::blank("task")], Some(100 * MS));
    pool
}

/// 200 tasks have queued in two seconds.
fn backlog() -> Snapshot {
    let mut pool = at_work();
    (pool.names[0].waiting, pool.oldest_wait) = (200, 2_000 * MS);
    pool
}

/// `count` rejections, from `began` milliseconds ago until `ended`.
fn refusals(count: u64, began: u32, ended: u32) -> Snapshot {
    let mut pool = at_work();
    let kind = Happening::Rejected;
    pool.detail.events.push(PastEvent { kind, count, began: began * MS, ended: ended * MS });
    pool
}

/// Every worker has been in a task for `age`.
fn occupied(mut pool: Snapshot, age: Duration) -> Snapshot {
    (pool.names[0].running, pool.names[0].oldest_running) = (pool.threads, age);
    let task = RunningTask::blank("task", age);
    pool.detail.workers.iter_mut().for_each(|worker| worker.task = Some(task.clone()));
    pool
}

fn sample(computing: usize, asleep: usize) -> Watched {
    Watched { computing, asleep, ..Watched::default() }
}

fn finding_on(cores: f64, pool: &Snapshot, watched: &Watched) -> Option<Finding> {
    let mut findings = findings(pool, &[], cores, *watched);
    assert!(findings.len() <= 1, "{findings:#?}");
    findings.pop()
}

fn verdict_on(cores: f64, pool: &Snapshot, sample: &Watched) -> Option<(FindingCode, Option<usize>)> {
    finding_on(cores, pool, sample).map(|finding| (finding.code, finding.suggested_threads))
}

#[test]
fn saturation_is_classified_and_given_a_first_guess() {
    let using = |millis: f64, sample| Watched { cpu: MS.mul_f64(millis), ..sample };
    let mut tiny_tasks = backlog();
    tiny_tasks.detail.recent_run_time = Some(MS / 1_000);
    let table = [
        ("100 arrive a second", 8.0, backlog(), sample(0, 100), SaturatedBlocked, Some(13)),
        ("40 taken and 60 refused", 8.0, refusals(180, 3_000, 10), sample(0, 100), SaturatedBlocked, Some(13)),
        ("the cores would be full", 8.0, backlog(), using(75.0, sample(50, 50)), SaturatedBlocked, Some(11)),
        ("a thread for each core", 8.0, backlog(), sample(100, 0), SaturatedCpu, Some(8)),
        ("it has one for each", 4.0, backlog(), sample(100, 0), SaturatedCpu, None),
        ("a fraction of a core is full", 0.5, backlog(), using(12.0, sample(30, 70)), SaturatedCpu, None),
        ("sleepers wake on a busy machine", 8.0, backlog(), using(0.1, sample(80, 20)), SaturatedBlocked, Some(13)),
        ("they compute on one", 8.0, backlog(), using(5.0, sample(80, 20)), SaturatedCpu, Some(8)),
        ("too short to be caught", 4.0, tiny_tasks, Watched { completed: 9_000, ..sample(0, 0) }, SaturatedCpu, None),
        ("the OS tells nothing", 8.0, backlog(), Watched { unknown: 100, ..sample(0, 0) }, Saturated, Some(13)),
        ("one thread", 8.0, Snapshot { kind: PoolKind::Single, ..backlog() }, sample(0, 100), SaturatedBlocked, None),
        ("no task ends", 8.0, occupied(backlog(), 4_000 * MS), sample(0, 100), SaturatedBlocked, None),
    ];
    for (case, cores, pool, sample, code, size) in table {
        assert_eq!(verdict_on(cores, &pool, &sample), Some((code, size)), "{case}");
    }
}

#[test]
fn the_cpu_of_a_sample_that_is_shorter_than_a_run_is_not_taken_to_go_on_for_all_of_it() {
    let size = |cpu| verdict_on(2.0, &refusals(600, 200, 1), &Watched { cpu, ..sample(0, 100) }).unwrap().1;
    // 3,000 tasks arrive a second. Each of the four that were seen used 0.25 ms, and for all we know no more.
    assert!(size(MS) > Some(100));
    assert_eq!(size(4 * MS), None);
}

#[test]
fn a_pool_below_its_maximum_is_told_to_raise_its_core_size() {
    let mut pool = backlog();
    pool.config.max_threads = 64;
    assert!(finding_on(8.0, &pool, &sample(0, 100)).unwrap().advice.contains("raise core_threads to 13"));
}

#[test]
fn a_wait_within_the_target_or_by_design_is_not_even_sampled() {
    let with = |change: fn(&mut Snapshot)| {
        let mut pool = backlog();
        change(&mut pool);
        looks_overloaded(&pool)
    };
    assert!(with(|_| ()));
    assert!(!with(|pool| pool.oldest_wait = 240 * MS));
    assert!(!with(|pool| pool.config.wait_target = 3_000 * MS));
    assert!(!with(|pool| pool.config.expect_backlog = true));
}

#[test]
fn refusals_count_for_as_long_as_their_own_pace_explains_the_silence() {
    let is_reported = |pool: Snapshot, busy| verdict_on(8.0, &pool, &sample(0, busy)).is_some();
    assert!(is_reported(refusals(3, 6_000, 2_000), 50), "one every two seconds");
    assert!(!is_reported(refusals(3_000, 6_000, 2_000), 100), "a storm that is over");
    assert!(!is_reported(refusals(3_000, 6_000, 10), 0), "the workers have gone idle");
    assert!(is_reported(refusals(1, 500, 500), 100), "one, and no worker has come free");
    assert!(!is_reported(refusals(1, 500, 500), 70), "one, in a pool that has room again");
}

#[test]
fn an_old_spawn_failure_counts_only_while_work_waits_for_that_thread() {
    let mut pool = at_work();
    (pool.spawn_failures, pool.threads) = (Some((1, "no".into())), 1);
    assert_eq!(verdict_on(8.0, &pool, &sample(0, 100)), None);
    pool.names[0].waiting = 1;
    assert_eq!(verdict_on(8.0, &pool, &sample(0, 100)), Some((SpawnFailing, None)));
}

#[test]
fn a_stuck_task_is_counted_against_the_pools_size() {
    let mut pool = occupied(Snapshot { threads: 1, ..at_work() }, 61_000 * MS);
    pool.detail.workers.truncate(1);
    assert!(finding_on(8.0, &pool, &sample(0, 100)).unwrap().evidence.contains(&"workers held: 1 of 4".to_owned()));
}

/// Three pools of two workers. A wait is written as the pool that it is on, from `a` to `c`, and then `q` for a queued
/// task, `r` for room, or the number of the worker that runs the task.
fn deadlock_among(waits: [[&str; 2]; 3]) -> Option<Finding> {
    let mut pools = ["a", "b", "c"].map(|name| {
        let pool = Snapshot { name: name.into(), names: vec![NameSnapshot::blank("task")], ..Snapshot::blank(2) };
        occupied(pool, MS)
    });
    let ids = pools.each_ref().map(|pool| pool.id);
    let parse = |wait: &str| match (ids[usize::from(wait.as_bytes()[0] - b'a')], &wait[1..]) {
        (pool, "q") => Wait::Queued { pool, name: crate::task::NameId::UNNAMED },
        (pool, "r") => Wait::Room { pool },
        (pool, number) => Wait::Running { pool, worker: number.parse().unwrap() },
    };
    for (worker, waits) in pools.iter_mut().flat_map(|pool| &mut pool.detail.workers).zip(waits.as_flattened()) {
        worker.waits = waits.split_whitespace().map(parse).collect();
    }
    findings(&pools[0], &pools[1..], 8.0, Watched::default()).pop()
}

#[test]
fn a_deadlock_is_a_circle_of_waits_none_of_which_can_end() {
    const FREE: [&str; 2] = ["", ""];
    let table = [
        ([["aq", "aq"], FREE, FREE], Some(SelfDeadlock)),
        ([["a1", "aq"], FREE, FREE], Some(SelfDeadlock)),
        ([["ar", "ar"], FREE, FREE], Some(SelfDeadlock)),
        ([["aq", ""], FREE, FREE], None),
        ([["aq", "aq bq"], FREE, FREE], None),
        ([["bq", "bq"], ["aq", "aq"], FREE], Some(PoolDeadlock)),
        ([["bq", "aq"], ["cr", "cr"], ["aq", "a0"]], Some(PoolDeadlock)),
        ([["b0", ""], ["a0", ""], FREE], Some(PoolDeadlock)),
        ([["bq", "bq"], ["aq", ""], FREE], None),
        ([["bq", "bq"], ["aq", "cq"], FREE], None),
        // It only waits for a deadlock of others.
        ([["bq", "bq"], ["cq", "cq"], ["bq", "bq"]], None),
    ];
    for (waits, code) in table {
        assert_eq!(deadlock_among(waits).map(|finding| finding.code), code, "{waits:?}");
    }
    let three = deadlock_among([["bq", "bq"], ["cr", "cr"], ["aq", "aq"]]).unwrap().to_string();
    assert!(three.contains(r#""a", "b" and "c""#) && three.contains(r#"for room in "c""#), "{three}");
}

#[test]
fn with_no_history_a_stall_and_a_held_shutdown_are_still_seen() {
    let codes = |pool: Snapshot| {
        Vec::from_iter(findings(&pool, &[], 8.0, Watched::default()).iter().map(|finding| finding.code))
    };
    let mut quick = backlog();
    (quick.names[0].totals.finished, quick.names[0].totals.run_time) = (100, 1_000 * MS);
    assert_eq!(codes(occupied(quick.clone(), 4_000 * MS)), [Stalled]);
    assert_eq!(codes(occupied(quick, 2_000 * MS)), []);
    assert_eq!(codes(occupied(backlog(), 20_000 * MS)), [], "nothing shows that its tasks are ever shorter");

    let shut_down = |in_state, pool| Snapshot { state: RunState::Shutdown, in_state, ..pool };
    assert_eq!(codes(shut_down(4_000 * MS, occupied(at_work(), 9_000 * MS))), [ShutdownHeld]);
    assert_eq!(codes(shut_down(2_000 * MS, occupied(at_work(), 9_000 * MS))), []);
    assert_eq!(codes(shut_down(9_000 * MS, occupied(at_work(), 2_000 * MS))), []);
    let mut with_timer = Snapshot { timers: 1, ..at_work() };
    with_timer.detail.timers.push(Timer { name: "task".into(), site: Location::caller() });
    assert_eq!(codes(shut_down(4_000 * MS, with_timer)), [ShutdownHeld]);
}
