//! `reconfigure` on a live pool.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use glasspool::{Config, ConfigError, ExitReason, Growth, Queue, RejectReason, Rejection, StartReason, ThreadPool};

use crate::rig::*;
use crate::support::{Gate, eventually, panic_quietly};

fn resize(pool: &ThreadPool, core: usize, max: usize) -> Result<(), ConfigError> {
    pool.reconfigure(|config| (config.core_threads, config.max_threads) = (core, max))
}

#[test]
fn under_load_valid_sizes_apply_in_any_order_and_an_invalid_one_changes_nothing() {
    let pool = sized(2, 4, Queue::Bounded(16)).rejection(Rejection::Block(HOUR)).build().unwrap();
    let stop = AtomicBool::new(false);
    let (grew, shrank) = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(SeqCst) {
                pool.execute(std::thread::yield_now).unwrap();
            }
        });
        let reaches = |core, max, threads: std::ops::RangeInclusive<usize>| {
            resize(&pool, core, max).is_ok()
                && crate::support::holds_in_time(|| threads.contains(&pool.stats().threads))
        };
        let reached = (reaches(8, 16, 8..=16), reaches(1, 1, 1..=1));
        stop.store(true, SeqCst);
        reached
    });
    assert!(grew && shrank);
    let before = pool.config();
    let invalid = |config: &mut Config| (config.core_threads, config.max_threads, config.keep_alive) = (5, 3, HOUR);
    assert_eq!(pool.reconfigure(invalid).unwrap_err().setting(), "core_threads");
    assert_eq!(pool.config(), before);
    let stats = finish(&pool);
    assert_eq!((stats.reconfigurations, stats.succeeded), (2, stats.accepted));
}

#[test]
fn raising_the_core_size_starts_workers_for_what_is_queued_and_raising_the_maximum_starts_none() {
    let (pool, gate) = busy(sized(1, 1, Queue::Bounded(2)));
    (0..2).for_each(|_| pool.execute(gate.task()).unwrap());
    resize(&pool, 1, 8).unwrap();
    assert_eq!(pool.stats().threads, 1);
    resize(&pool, 8, 8).unwrap();
    gate.await_arrivals(3);
    gate.open();
    assert_eq!(finish(&pool).worker_starts.get(StartReason::Backlog), 2);
}

#[test]
fn lowering_the_core_size_retires_none_before_its_keep_alive() {
    let keep_alive = Duration::from_millis(40);
    let pool = fixed(3).keep_alive(keep_alive).build().unwrap();
    pool.prestart_all_core_threads();
    let lowered = Instant::now();
    resize(&pool, 1, 3).unwrap();
    eventually("one retires", || pool.stats().threads < 3);
    assert!(lowered.elapsed() >= keep_alive);
    await_threads(&pool, 1);
}

#[test]
fn a_change_reaches_idle_workers_at_once() {
    let changes: [(Change, usize); 3] = [
        (|config| config.max_threads = 2, 2),
        (|config| config.keep_alive = BRIEF, 1),
        (|config| (config.keep_alive, config.core_timeout) = (BRIEF, true), 0),
    ];
    for (change, threads) in changes {
        let pool = sized(1, 3, Queue::Handoff).keep_alive(HOUR).build().unwrap();
        occupy(&pool, 3).open();
        at_rest(&pool);
        pool.reconfigure(change).unwrap();
        await_threads(&pool, threads);
    }
}

#[test]
fn a_change_reaches_blocked_submitters_at_once() {
    let changes: [(Change, Result<(), RejectReason>); 6] = [
        (|config| config.queue = Queue::Bounded(2), Ok(())),
        (|config| config.queue = Queue::Unbounded, Ok(())),
        (|config| config.max_threads = 2, Ok(())),
        (|config| config.rejection = Rejection::CallerRuns, Ok(())),
        (|config| config.rejection = Rejection::Abort, Err(RejectReason::Saturated)),
        (|config| config.rejection = Rejection::Block(BRIEF), Err(RejectReason::Saturated)),
    ];
    for (change, answer) in changes {
        let (pool, gate, _) = saturated(Rejection::Block(HOUR));
        let submitter = blocked_submitter(&pool);
        pool.reconfigure(change).unwrap();
        assert_eq!(join_thread(submitter).map_err(|rejected| rejected.reason()), answer);
        gate.open();
    }
}

#[test]
fn a_worker_above_the_maximum_retires_before_taking_another_task() {
    let ((pool, stays), leaves) = (busy(fixed(2)), Gate::default());
    pool.execute(leaves.task()).unwrap();
    let queued = pool.submit(thread_name).unwrap();
    resize(&pool, 1, 1).unwrap();
    leaves.open();
    eventually("it retires", || pool.stats().worker_exits.get(ExitReason::Resized) == 1);
    stays.open();
    assert_eq!(join(queued).unwrap(), "p-1");
}

#[test]
fn lowering_the_capacity_evicts_nothing() {
    let (pool, gate) = busy(sized(1, 1, Queue::Unbounded));
    (0..5).for_each(|_| pool.execute(|| ()).unwrap());
    pool.reconfigure(|config| config.queue = Queue::Bounded(2)).unwrap();
    assert_eq!(pool.execute(|| ()).unwrap_err().reason(), RejectReason::Saturated);
    gate.open();
    assert_eq!(finish(&pool).succeeded, 6);
}

#[test]
fn a_new_growth_rule_applies_to_the_next_task() {
    let pool = sized(1, 2, Queue::Unbounded).build().unwrap();
    let gate = occupy(&pool, 1);
    pool.reconfigure(|config| config.growth = Growth::BeforeQueueing).unwrap();
    assert_eq!(run(&pool, thread_name), "p-2");
    gate.open();
}

#[test]
fn the_closure_may_call_the_pool_and_neither_change_is_lost() {
    let pool = fixed(1).build().unwrap();
    let outer = pool.reconfigure(|config| {
        config.keep_alive = run(&pool, || HOUR);
        resize(&pool, 2, 2).unwrap();
    });
    outer.unwrap();
    let config = pool.config();
    assert_eq!((config.keep_alive, config.max_threads), (HOUR, 2));
}

#[test]
fn a_closure_that_panics_or_changes_nothing_is_no_reconfiguration() {
    let pool = fixed(1).build().unwrap();
    let panics = || pool.reconfigure(|config| _ = (config.max_threads = 9, panic_quietly("boom")));
    assert!(std::panic::catch_unwind(panics).is_err());
    resize(&pool, 1, 1).unwrap();
    assert_eq!((pool.config().max_threads, pool.stats().reconfigurations), (1, 0));
}
