//! `self_deadlock` and `pool_deadlock`.

use std::sync::mpsc;

use glasspool::FindingCode::{PoolDeadlock, SelfDeadlock};
use glasspool::{Finding, Queue, Rejection, TaskHandle, ThreadPool};

use crate::stage::{MS, assert_clears, assert_says, await_backlog, blamed, codes, occupy, only, sized};
use crate::support::{GUARD, Gate, eventually};

/// Once `workers` tasks named "parent" are all running, each submits a "child" to `to` and waits for it.
fn start_parents(pool: &ThreadPool, workers: usize, to: &ThreadPool, wait: fn(TaskHandle<()>)) {
    let gate = Gate::default();
    for _ in 0..workers {
        let (gate, to) = (gate.clone(), to.clone());
        let parent = move || {
            gate.pass();
            wait(to.task("child").submit(|| ()).unwrap());
        };
        pool.task("parent").execute(parent).unwrap();
    }
    gate.await_arrivals(workers);
    gate.open();
    eventually("the children are queued", || to.stats().task("child").is_some_and(|child| child.queued == workers));
}

fn join(child: TaskHandle<()>) {
    _ = child.join();
}

/// Nothing outside shows the moment at which a task begins to wait.
fn await_deadlock(pool: &ThreadPool) -> Finding {
    eventually("the deadlock is named", || codes(&pool.diagnose()).contains(&SelfDeadlock));
    only(pool.diagnose(), SelfDeadlock)
}

#[test]
fn the_only_worker_joins_its_child() {
    let pool = ThreadPool::single("pool").build().unwrap();
    start_parents(&pool, 1, &pool, join);
    let finding = await_deadlock(&pool);
    assert_eq!(blamed(&finding), [("parent", 1, 0), ("child", 0, 1)]);
    assert!(finding.culprits.iter().all(|culprit| culprit.call_site.file() == file!()));
    pool.shutdown_now();
    assert_clears(&pool);
}

#[test]
fn it_replaces_the_findings_that_would_mislead() {
    let pool = sized(3, Queue::Unbounded).max_threads(8).stuck_after(MS).build().unwrap();
    start_parents(&pool, 3, &pool, join);
    pool.task("bystander").execute(|| ()).unwrap();
    await_backlog(&pool);
    let finding = await_deadlock(&pool);
    assert_eq!(blamed(&finding), [("parent", 3, 0), ("child", 0, 3)]);
    assert_eq!(finding.suggested_threads, None);
    pool.shutdown_now();
}

#[test]
fn blocking_on_a_handle_as_a_future_counts() {
    let pool = sized(2, Queue::Bounded(8)).build().unwrap();
    start_parents(&pool, 2, &pool, |child| _ = futures_lite::future::block_on(child));
    assert_eq!(blamed(&await_deadlock(&pool)), [("parent", 2, 0), ("child", 0, 2)]);
    pool.shutdown_now();
}

#[test]
fn a_chain_is_followed_through_running_tasks() {
    let pool = sized(2, Queue::Unbounded).build().unwrap();
    let (for_parent, for_child) = (pool.clone(), pool.clone());
    let child = move || join(for_child.task("grandchild").submit(|| ()).unwrap());
    pool.task("parent").execute(move || join(for_parent.task("child").submit(child).unwrap())).unwrap();
    assert_eq!(blamed(&await_deadlock(&pool)), [("child", 1, 0), ("parent", 1, 0), ("grandchild", 0, 1)]);
    pool.shutdown_now();
}

#[test]
fn two_running_tasks_that_join_each_other() {
    let pool = sized(2, Queue::Handoff).build().unwrap();
    let start = || {
        let (send, other) = mpsc::channel::<TaskHandle<()>>();
        (send, pool.task("twin").submit(move || _ = other.recv().unwrap().join_timeout(GUARD)).unwrap())
    };
    let ((to_first, first), (to_second, second)) = (start(), start());
    to_first.send(second).unwrap();
    to_second.send(first).unwrap();
    assert_eq!(blamed(&await_deadlock(&pool)), [("twin", 2, 0)]);
}

#[test]
fn one_worker_that_will_come_free_is_enough() {
    let pool = sized(2, Queue::Unbounded).build().unwrap();
    let gate = occupy(&pool, 1, 0);
    start_parents(&pool, 1, &pool, join);
    await_backlog(&pool);
    assert!(!codes(&pool.diagnose()).contains(&SelfDeadlock));
    gate.open();
    assert_clears(&pool);
}

#[test]
fn waiting_for_another_pool_of_the_same_name_is_healthy() {
    let [pool, other] = [2, 1].map(|threads| sized(threads, Queue::Unbounded).build().unwrap());
    let gate = occupy(&other, 1, 0);
    start_parents(&pool, 2, &other, join);
    await_backlog(&other);
    assert_eq!(pool.diagnose(), []);
    gate.open();
}

#[test]
fn workers_that_all_wait_for_room_in_their_own_queue() {
    let pool = sized(2, Queue::Bounded(1)).rejection(Rejection::Block(GUARD)).build().unwrap();
    let gate = Gate::default();
    for _ in 0..2 {
        let (own, wait) = (pool.clone(), gate.task());
        pool.task("parent").execute(move || _ = (wait(), own.task("child").execute(|| ()))).unwrap();
    }
    gate.await_arrivals(2);
    pool.task("filler").execute(|| ()).unwrap();
    gate.open();
    assert_says(&await_deadlock(&pool), "waits for room in this pool");
    pool.shutdown_now();
}

#[test]
fn each_pool_in_a_circle_names_them_all_even_with_the_monitor_off() {
    let pools = ["orders", "stock"].map(|name| ThreadPool::single(name).monitor(name == "stock").build().unwrap());
    let gate = Gate::default();
    for (own, other) in [(&pools[0], pools[1].clone()), (&pools[1], pools[0].clone())] {
        let wait = gate.task();
        own.task("parent").execute(move || (wait(), join(other.task("child").submit(|| ()).unwrap())).1).unwrap();
    }
    gate.await_arrivals(2);
    gate.open();
    for pool in &pools {
        eventually("the circle is named", || codes(&pool.diagnose()) == [PoolDeadlock]);
        let finding = only(pool.diagnose(), PoolDeadlock);
        [r#"queued in "orders""#, r#"queued in "stock""#, file!()]
            .iter()
            .for_each(|words| assert_says(&finding, words));
        assert_eq!((blamed(&finding), finding.suggested_threads), (vec![("parent", 1, 0)], None));
    }
    pools.iter().for_each(|pool| drop(pool.shutdown_now()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_task_that_polled_its_child_and_went_on_computing_is_not_deadlocked() {
    let pool = sized(1, Queue::Unbounded).build().unwrap();
    let own = pool.clone();
    let parent = move || {
        let mut child = own.task("child").submit(|| ()).unwrap();
        assert!(futures_lite::future::block_on(futures_lite::future::poll_once(&mut child)).is_none());
        while !glasspool::current::is_interrupted() {}
    };
    pool.task("parent").execute(parent).unwrap();
    await_backlog(&pool);
    assert_eq!(codes(&pool.diagnose()), [glasspool::FindingCode::SaturatedCpu]);
    pool.shutdown_now();
}
