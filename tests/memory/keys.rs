//! A key or a tenant leaves nothing behind.

use std::time::Duration;

use glasspool::{Queue, Rejection, ThreadPool};

use crate::support::{GUARD, Gate, eventually};
use crate::{alone, build, growth_in, stalled};

/// A table at its smallest, a page of held tasks and a block of the queue. The least that a leak keeps is 8 bytes a key.
const SLACK: isize = 128 * 1024;

#[test]
fn a_great_many_distinct_keys_leave_memory_flat() {
    alone(|| {
        let builder = ThreadPool::fixed("keys", 2).queue(Queue::Bounded(512));
        let pool = build(builder.rejection(Rejection::Block(Duration::MAX)));
        let run = |keys: std::ops::Range<u64>| {
            // Some keys come twice, so that tasks are held too.
            for key in keys.flat_map(|key| std::iter::repeat_n(key, if key % 16 == 0 { 2 } else { 1 })) {
                pool.task("keyed").key(key).execute(|| ()).unwrap();
            }
            pool.wait_idle(GUARD).unwrap();
        };
        run(0..1_000);
        let growth = growth_in(|| run(1_000..301_000));
        assert!(growth < SLACK, "{growth} more bytes are live");
        assert!(pool.stats().succeeded > 300_000);
    });
}

#[test]
fn a_backlog_of_keys_is_freed_whether_it_runs_or_is_cancelled() {
    let fill_and_empty = |is_cancelled: bool| {
        let (pool, gate) = stalled(ThreadPool::fixed("keys", 1));
        let growth = growth_in(|| {
            let submit = |number: u64| pool.task("keyed").key(number / 2).submit(|| ()).unwrap();
            let handles = Vec::from_iter((0..100_000).map(submit));
            assert_eq!(pool.stats().held, 50_000);
            handles.into_iter().rev().for_each(|handle| assert!(!is_cancelled || handle.cancel()));
            gate.open();
            pool.submit(|| ()).unwrap().join().unwrap();
            pool.wait_idle(GUARD).unwrap();
        });
        assert!(growth < SLACK, "{growth} more bytes are live");
    };
    alone(|| [false, true].into_iter().for_each(fill_and_empty));
}

#[test]
fn memory_follows_the_tasks_that_are_still_held() {
    alone(|| {
        let pool = build(ThreadPool::fixed("keys", 2));
        let [stuck, passing] = [0, 1].map(|key| {
            let gate = Gate::default();
            pool.task("keyed").key(key).execute(gate.task()).unwrap();
            gate.await_arrivals(1);
            gate
        });
        let growth = growth_in(|| {
            // The survivors are first, last and in between.
            (0..=100_000).for_each(|n| pool.task("keyed").key(i32::from(n % 10_000 != 0)).execute(|| ()).unwrap());
            passing.open();
            eventually("only they are left", || pool.stats().queued == 11);
        });
        assert!(growth < SLACK, "{growth} more bytes are live");
        stuck.open();
    });
}

#[test]
fn a_backlog_of_tenants_leaves_nothing_behind_whether_it_runs_or_is_cancelled() {
    let fill_and_empty = |is_cancelled: bool| {
        let (pool, gate) = stalled(ThreadPool::fixed("tenants", 1).limit_running_per_tenant(1));
        let growth = growth_in(|| {
            let submit = |number: u64| pool.task("request").tenant(number / 2).submit(|| ()).unwrap();
            let handles = Vec::from_iter((0..100_000).map(submit));
            handles.into_iter().rev().for_each(|handle| assert!(!is_cancelled || handle.cancel()));
            gate.open();
            pool.wait_idle(GUARD).unwrap();
        });
        assert!(growth < SLACK, "{growth} more bytes are live");
    };
    alone(|| [false, true].into_iter().for_each(fill_and_empty));
}
