//! A pool that cannot keep up, with each kind of queue and policy. Every verdict is that of the first call.

use std::thread::{available_parallelism, sleep};
use std::time::{Duration, Instant};

use glasspool::FindingCode::{SaturatedBlocked, SaturatedCpu};
use glasspool::{Builder, Finding, Queue, Rejection, ScheduledPool, Stats, ThreadPool, current};

use crate::stage::{
    Clients, MS, assert_clears, assert_says, await_backlog, blamed, but_for_held_callers, occupy, only, sized,
};
use crate::support::{GUARD, Gate, eventually};

fn cores() -> usize {
    available_parallelism().unwrap().get()
}

fn diagnose_spinning(threads: usize) -> Finding {
    let pool = sized(threads, Queue::Unbounded).build().unwrap();
    for _ in 0..threads + 3 {
        pool.task("spin").execute(|| while !current::is_interrupted() {}).unwrap();
    }
    await_backlog(&pool);
    let findings = pool.diagnose();
    pool.shutdown_now();
    assert_clears(&pool);
    only(findings, SaturatedCpu)
}

#[test]
fn computing_on_every_core_needs_no_more_threads() {
    let finding = diagnose_spinning(cores());
    assert_eq!(blamed(&finding), [("spin", cores(), 3)]);
    assert_eq!(finding.culprits[0].call_site.file(), file!());
    assert_eq!(finding.suggested_threads, None);
    assert_says(&finding, "more threads will not help");
}

#[test]
fn computing_is_recognised_when_each_thread_gets_little_cpu() {
    assert_eq!(diagnose_spinning(8 * cores()).suggested_threads, None);
}

#[test]
fn waiting_is_recognised_after_a_past_of_computing() {
    let pool = sized(2, Queue::Bounded(100)).build().unwrap();
    for _ in 0..20 {
        pool.execute(|| compute_for(5 * MS)).unwrap();
    }
    pool.wait_idle(GUARD).unwrap();
    let gate = occupy(&pool, 2, 10);
    await_backlog(&pool);

    let finding = only(pool.diagnose(), SaturatedBlocked);
    assert_eq!(blamed(&finding), [("hold", 2, 0), ("wait", 0, 10)]);
    assert!(finding.suggested_threads.is_some_and(|threads| (3..=13).contains(&threads)), "{finding}");
    assert_says(&finding, "the queue holds 10 of 100");
    gate.open();
    assert_clears(&pool);
}

#[test]
fn a_long_queue_is_counted_whole() {
    let pool = sized(1, Queue::Unbounded).build().unwrap();
    let gate = occupy(&pool, 1, 5_000);
    await_backlog(&pool);
    assert_eq!(blamed(&only(pool.diagnose(), SaturatedBlocked)), [("hold", 1, 0), ("wait", 0, 5_000)]);
    gate.open();
}

fn compute_for(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// No task waits long in these pools, so the queue's age tells nothing.
fn assert_overload_is_seen(builder: Builder, has_lasted: fn(&Stats) -> bool) {
    let pool = builder.build().unwrap();
    let clients = Clients::start(6, &pool, |pool| {
        _ = pool.task("query").execute(|| sleep(100 * MS));
        // Slowly enough that the tasks' own wake-ups do not fill the cores, even in a debug build.
        sleep(10 * MS);
    });
    eventually("the overload has lasted", || has_lasted(&pool.stats()));
    let finding = only(but_for_held_callers(pool.diagnose()), SaturatedBlocked);
    assert_eq!(finding.culprits[0].name, "query");
    assert!(finding.suggested_threads > Some(2), "{finding}");
    drop(clients);
    assert_clears(&pool);
}

#[test]
fn a_handoff_that_rejects() {
    assert_overload_is_seen(sized(2, Queue::Handoff), |stats| stats.rejected > 150);
}

#[test]
fn a_short_queue_that_rejects() {
    assert_overload_is_seen(sized(2, Queue::Bounded(1)), |stats| stats.rejected > 150);
}

#[test]
fn callers_that_run_their_own_tasks() {
    assert_overload_is_seen(sized(2, Queue::Bounded(1)).rejection(Rejection::CallerRuns), |stats| stats.rejected > 20);
}

#[test]
fn a_queue_kept_young_by_eviction() {
    assert_overload_is_seen(sized(2, Queue::Bounded(4)).rejection(Rejection::DiscardOldest), |stats| {
        stats.evicted > 150
    });
}

#[test]
fn a_queue_kept_young_by_expiry() {
    assert_overload_is_seen(sized(2, Queue::Unbounded).queue_timeout(20 * MS), |stats| stats.expired > 150);
}

#[test]
fn submitters_that_each_block_briefly() {
    assert_overload_is_seen(sized(2, Queue::Handoff).rejection(Rejection::Block(GUARD)), |stats| {
        stats.succeeded > 12 && stats.submit_blocked > 1_500 * MS
    });
}

#[test]
fn one_submitter_that_blocks_for_long() {
    let pool = sized(1, Queue::Handoff).rejection(Rejection::Block(GUARD)).build().unwrap();
    let gate = occupy(&pool, 1, 0);
    std::thread::scope(|scope| {
        scope.spawn(|| pool.execute(|| ()).unwrap());
        eventually("it has waited long", || pool.stats().submit_blocked >= 300 * MS);
        assert_says(&only(but_for_held_callers(pool.diagnose()), SaturatedBlocked), "waiting for room: 1 now");
        gate.open();
    });
    assert_clears(&pool);
}

#[test]
fn short_computations_that_are_rejected() {
    let pool = sized(1, Queue::Bounded(8)).build().unwrap();
    let _clients = Clients::start(1, &pool, |pool| _ = pool.task("sum").execute(|| compute_for(2 * MS)));
    eventually("many are rejected", || pool.stats().rejected > 1_000);
    assert_eq!(only(pool.diagnose(), SaturatedCpu).culprits[0].name, "sum");
}

#[test]
fn a_scheduled_pool_is_behind_only_once_tasks_are_due() {
    let (pool, gate) = (ScheduledPool::builder("pool", 1).build().unwrap(), Gate::default());
    pool.execute(gate.task()).unwrap();
    pool.schedule(100 * GUARD, || ()).unwrap();
    eventually("the worker has been busy for long", || pool.stats().busy >= 300 * MS);
    assert_eq!(pool.diagnose(), []);

    pool.schedule(MS, || ()).unwrap();
    eventually("a task is late", || pool.stats().oldest_queued >= 300 * MS);
    assert_says(&only(pool.diagnose(), SaturatedBlocked), "resize the pool");
    gate.open();
    pool.shutdown_now();
}

#[test]
fn workers_that_are_all_busy_with_nobody_waiting_are_healthy() {
    for queue in [Queue::Handoff, Queue::Bounded(1), Queue::Unbounded] {
        let pool = sized(2, queue).build().unwrap();
        let gate = occupy(&pool, 1, 0);
        pool.execute(|| while !current::is_interrupted() {}).unwrap();
        eventually("both have run for long", || pool.running_tasks().iter().all(|task| task.age >= 300 * MS));
        assert_eq!(pool.diagnose(), []);
        gate.open();
        pool.shutdown_now();
    }
}

#[test]
fn a_queue_that_keeps_moving_is_healthy() {
    let pool = ThreadPool::fixed("pool", 2).build().unwrap();
    let _clients = Clients::start(4, &pool, |pool| pool.submit(|| sleep(MS)).unwrap().join().unwrap());
    eventually("it has been busy for long", || {
        // On a starved machine a task may really wait long, and then the finding is right.
        let findings = pool.diagnose();
        assert!(findings.is_empty() || pool.stats().wait_time.quantile(1.0) > Some(100 * MS), "{findings:#?}");
        pool.stats().succeeded > 300
    });
}

#[test]
fn growing_the_pool_clears_its_rejections() {
    let pool = sized(1, Queue::Handoff).build().unwrap();
    let gate = occupy(&pool, 1, 0);
    (0..10).for_each(|_| drop(pool.execute(|| ()).unwrap_err()));
    pool.reconfigure(|config| config.max_threads = 8).unwrap();
    assert_eq!(pool.diagnose(), []);
    gate.open();
}
