//! What blocks the workers of a multi-thread runtime is named.

use std::sync::{Arc, Mutex};

use glasspool::FindingCode::{ExecutorStalled, RuntimeBlocked};
use glasspool::{Queue, Rejection, ThreadPool};
use tokio::task::{block_in_place, yield_now};

use crate::stage::*;
use crate::support::{GUARD, Gate, eventually};

#[test]
fn one_worker_of_many_is_named_and_the_finding_ends_with_the_wait() {
    let ((runtime, watch), server) = (watched(6), Silent::new());
    let stream = server.connect();
    runtime.spawn(async { fetch_rates(stream) });
    let finding =
        await_finding(&watch, RuntimeBlocked, &["fetch_rates", "1 of 6 workers has waited", &server.address()]);
    assert!(finding.advice.contains("pool.submit"));
    assert_eq!(finding.stacks.iter().map(|stack| stack.count).sum::<usize>(), usize::from(HAS_STACKS));

    drop(server);
    eventually("the episode is over", || watch.episodes().first().is_some_and(|episode| episode.end.is_some()));
    assert_eq!((watch.diagnose().len(), watch.episodes().len()), (0, 1));
    assert_eq!(watch.episodes()[0].findings[0].code, RuntimeBlocked);
}

#[test]
fn workers_that_were_all_blocked_before_the_watch_began_are_found() {
    // With no ping to go by, any runtime in the process could be taken for this one.
    crate::isolation::alone(|| {
        let (runtime, server, gate) = (multi_thread(2).build().unwrap(), Silent::new(), Gate::default());
        gate.open();
        for (stream, gate) in [(); 2].map(|()| (server.connect(), gate.clone())) {
            runtime.spawn(async move { (gate.pass(), fetch_rates(stream)) });
        }
        gate.await_arrivals(2);
        let watch = builder().tokio(runtime.handle()).unwrap();
        await_finding(&watch, RuntimeBlocked, &["fetch_rates", "2 of 2 workers"]);
    });
}

#[test]
fn threads_that_may_block_are_not_blamed_beside_a_worker_that_does() {
    let ((runtime, watch), server) = (watched(3), Silent::new());
    let [first, second, third] = [(); 3].map(|()| server.connect());
    runtime.spawn_blocking(|| innocent_read(first));
    runtime.spawn(async { block_in_place(|| innocent_read(second)) });
    assert_stays_quiet(&watch);
    runtime.spawn(async { fetch_rates(third) });
    if HAS_STACKS {
        let finding = await_finding(&watch, RuntimeBlocked, &["fetch_rates", "1 of 3 workers has waited"]);
        assert!(!finding.to_string().contains("innocent_read"));
    }
}

#[test]
fn a_runtime_is_not_blamed_for_another_whose_threads_have_the_same_name() {
    let name = thread_name();
    let runtimes = [(); 3].map(|()| multi_thread(1).thread_name(&name).build().unwrap());
    let (watches, server) =
        (runtimes.each_ref().map(|runtime| builder().tokio(runtime.handle()).unwrap()), Silent::new());
    let [first, second] = [(); 2].map(|()| server.connect());
    runtimes[0].spawn(async { fetch_rates(first) });
    runtimes[1].spawn(async { innocent_read(second) });
    let finding = await_finding(&watches[0], RuntimeBlocked, &["fetch_rates"]);
    assert!(!finding.to_string().contains("innocent_read"));
    assert_stays_quiet(&watches[2]);
}

#[test]
fn short_blocks_that_add_up_are_named() {
    let ((runtime, watch), until) = (watched(4), Until::default());
    let flag = until.flag();
    runtime.spawn(async move {
        while flag.is_on() {
            write_audit_line(8 * MS);
            tokio::time::sleep(2 * MS).await;
        }
    });
    await_finding(&watch, RuntimeBlocked, &["write_audit_line", "in a timed sleep", "short blocks add up"]);
}

#[test]
fn short_blocks_are_named_on_a_worker_that_never_parks() {
    let ((runtime, watch), until) = (watched(2), Until::default());
    let flag = until.flag();
    runtime.spawn(async move {
        while flag.is_on() {
            write_audit_line(3 * MS);
            yield_now().await;
        }
    });
    await_finding(&watch, RuntimeBlocked, &["write_audit_line", "in a timed sleep"]);
}

#[test]
fn a_mutex_that_is_held_across_a_call_shows_the_holder_and_the_waiters() {
    let ((runtime, watch), server) = (watched(4), Silent::new());
    let (cache, stream, gate) = (Arc::new(Mutex::new(())), server.connect(), Gate::default());
    gate.open();
    let (held, has_it) = (cache.clone(), gate.task());
    runtime.spawn(async move {
        let _guard = held.lock();
        has_it();
        fetch_rates(stream);
    });
    gate.await_arrivals(1);
    for cache in [cache.clone(), cache] {
        runtime.spawn(async move { drop(cache.lock()) });
    }
    await_finding(&watch, RuntimeBlocked, &["fetch_rates", "3 of 4 workers", "at one lock", &server.address()]);
}

#[test]
fn a_long_computation_is_named_where_the_host_allows_a_signal() {
    let (runtime, until) = (multi_thread(2).build().unwrap(), Until::default());
    let [plain, sampling] = [false, true].map(|yes| builder().sample_computing(yes).tokio(runtime.handle()).unwrap());
    let flag = until.flag();
    runtime.spawn(async move { crunch(&|| flag.is_on()) });
    await_finding(&sampling, RuntimeBlocked, &["crunch", "1 of 2 workers has computed"]);
    assert_eq!(await_finding(&plain, RuntimeBlocked, &["", "has computed", "sample_computing"]).stacks, []);
}

/// One worker at the gate, and one task queued.
fn full_pool(rejection: Rejection, gate: &Gate) -> ThreadPool {
    let pool = ThreadPool::fixed("full", 1).queue(Queue::Bounded(1)).rejection(rejection).build().unwrap();
    (0..2).for_each(|_| pool.execute(gate.task()).unwrap());
    pool
}

#[test]
fn our_own_blocking_calls_are_named_as_such() {
    let gate = Gate::default();
    let [joins, blocks, runs] = [(); 3].map(|()| watched(2));
    let handle = ThreadPool::single("joined").build().unwrap().submit(gate.task()).unwrap();
    joins.0.spawn(async { handle.join() });
    for (runtime, rejection) in [(&blocks.0, Rejection::Block(GUARD)), (&runs.0, Rejection::CallerRuns)] {
        let (pool, task) = (full_pool(rejection, &gate), gate.task());
        runtime.spawn(async move { pool.execute(task).is_ok() });
    }
    await_finding(&joins.1, RuntimeBlocked, &["", "a join of a pool's task", "Await the task's handle"]);
    await_finding(&blocks.1, RuntimeBlocked, &["", "Rejection::Block", "submit_when_room"]);
    await_finding(&runs.1, RuntimeBlocked, &["", "Rejection::CallerRuns", "submit_when_room"]);
    gate.open();
}

#[test]
#[cfg_attr(not(all(feature = "stacks", target_arch = "x86_64")), ignore = "it needs stacks")]
fn a_blocked_submit_that_began_before_the_watch_is_named_by_its_stack() {
    crate::isolation::alone(|| {
        let (runtime, gate) = (multi_thread(1).build().unwrap(), Gate::default());
        let pool = full_pool(Rejection::Block(GUARD), &gate);
        let submitter = pool.clone();
        runtime.spawn(async move { submitter.execute(|| ()).is_ok() });
        eventually("the worker waits for room", || pool.stats().blocked_submitters == 1);
        await_finding(&builder().tokio(runtime.handle()).unwrap(), RuntimeBlocked, &["", "Rejection::Block"]);
        gate.open();
    });
}

#[test]
fn a_full_blocking_pool_is_named_with_its_threads_and_the_workers_are_not() {
    let runtime = multi_thread(2).max_blocking_threads(4).build().unwrap();
    let (watch, server) = (builder().tokio(runtime.handle()).unwrap(), Silent::new());
    for stream in [(); 4].map(|()| server.connect()) {
        runtime.spawn_blocking(|| fetch_rates(stream));
    }
    let words = ["4 in fetch_rates", "blocking pool is full", &server.address()];
    let finding = await_finding(&watch, ExecutorStalled, &words);
    assert_eq!(Vec::from_iter(finding.stacks.iter().map(|stack| stack.count)), &[4][..usize::from(HAS_STACKS)]);
    assert_eq!(watch.diagnose().len(), 1);
}

#[test]
#[cfg_attr(not(all(feature = "stacks", target_arch = "x86_64")), ignore = "it needs stacks")]
fn a_pool_that_waits_for_the_runtime_points_there() {
    let (runtime, server) = (multi_thread(1).build().unwrap(), Silent::new());
    glasspool::watch::builder("awaited").registry(&glasspool::Registry::new()).tokio(runtime.handle()).unwrap();
    let (pool, stream) = (ThreadPool::fixed("pool", 1).queue(Queue::Unbounded).build().unwrap(), server.connect());
    runtime.spawn(async { fetch_rates(stream) });
    for handle in [(); 3].map(|()| runtime.handle().clone()) {
        pool.execute(move || _ = handle.block_on(handle.spawn(async {}))).unwrap();
    }
    let line = "they wait for another executor, and the watched \"awaited\" has runtime_blocked";
    eventually("it points there", || pool.diagnose().iter().any(|finding| finding.to_string().contains(line)));
}
