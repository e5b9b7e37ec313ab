//! A limited name takes only its share of the workers and of the queue.

use glasspool::{Growth, Priority, Queue, RejectAction, RejectReason, ThreadPool};

use crate::rig::{at_rest, fixed, join, run, sized};
use crate::stage::{BOTH, Behind, Order, SLOW, reason};
use crate::support::{Gate, assert_ledger_balances};

/// For a pool of four threads, on which two slow tasks may run and three may wait.
fn assert_slow_tasks_are_contained(pool: &ThreadPool) {
    let gate = Gate::default();
    for arrivals in [1, 2, 2, 2, 2] {
        pool.task(SLOW).execute(gate.task()).unwrap();
        gate.await_arrivals(arrivals);
    }
    assert_eq!(reason(pool.task(SLOW).execute(|| ())), RejectReason::Limited);
    assert_eq!(run(pool, || "served"), "served");
    let stats = pool.stats();
    let slow = stats.task(SLOW).unwrap();
    assert_eq!((slow.running, slow.queued, slow.held, gate.arrivals()), (2, 3, 3, 2));
    assert_eq!(slow.rejected.get((RejectReason::Limited, RejectAction::Returned)), 1);
    gate.open();
    assert_eq!(at_rest(pool).succeeded, 6);
}

#[test]
fn a_slow_name_leaves_workers_and_room_for_the_others() {
    assert_slow_tasks_are_contained(&fixed(4).limit_running(SLOW, 2).limit_queued(SLOW, 3).build().unwrap());
}

#[cfg(feature = "serde")]
#[test]
fn limits_come_from_a_file() {
    let file = "core_threads = 4\nmax_threads = 4\nlimit_running.slow = 2\nlimit_queued.slow = 3";
    assert_slow_tasks_are_contained(&ThreadPool::builder("p").config(toml::from_str(file).unwrap()).build().unwrap());
}

#[test]
fn held_tasks_are_in_the_ledger_and_the_listings() {
    for behind in BOTH {
        let (pool, gate) = behind.stuck(fixed(2));
        // More than are listed under one hold of a lock.
        (0..150).for_each(|_| behind.task(&pool).execute(|| ()).unwrap());
        let stats = pool.stats();
        assert_ledger_balances(&stats);
        assert_eq!((stats.queued, stats.held, stats.active_threads), (150, 150, 1));
        assert!(!stats.oldest_queued.is_zero());
        assert_eq!([0, 3, 64, 70, usize::MAX].map(|limit| pool.queued_tasks(limit).len()), [0, 3, 64, 70, 150]);
        assert!(pool.queued_tasks(150).iter().all(|task| task.name == SLOW && task.call_site.file() == file!()));
        pool.wait_idle(std::time::Duration::ZERO).unwrap_err();
        gate.open();
        assert_eq!(at_rest(&pool).held, 0);
    }
}

#[test]
fn held_tasks_use_the_capacity_and_start_no_thread() {
    for (behind, growth) in BOTH.into_iter().flat_map(|b| [(b, Growth::WhenQueueFull), (b, Growth::BeforeQueueing)]) {
        let (pool, gate) = behind.stuck(sized(1, 4, Queue::Bounded(2)).growth(growth));
        (0..2).for_each(|_| behind.task(&pool).execute(|| ()).unwrap());
        assert_eq!(reason(behind.task(&pool).execute(|| ())), RejectReason::Saturated);
        assert_eq!(pool.stats().threads, 1);
        run(&pool, || ());
        assert_eq!(pool.stats().threads, 2);
        gate.open();
    }
}

#[test]
fn a_hand_off_pool_holds_nothing() {
    for behind in BOTH {
        let (pool, gate) = behind.stuck(ThreadPool::cached("p"));
        assert_eq!(reason(behind.task(&pool).execute(|| ())), RejectReason::Limited);
        run(&pool, || ());
        gate.open();
        at_rest(&pool);
        (0..100).for_each(|_| join(behind.task(&pool).submit(|| ()).unwrap()).unwrap());
    }
}

#[test]
fn priorities_choose_among_held_tasks_and_never_pass_the_limit() {
    let ((pool, gate), order) = (Behind::Limit.stuck(fixed(4)), Order::default());
    for (number, priority) in [(3, Priority::Low), (1, Priority::Normal), (2, Priority::Normal), (0, Priority::High)] {
        pool.task(SLOW).priority(priority).execute(order.task(number)).unwrap();
    }
    assert_eq!(pool.stats().held, 4);
    gate.open();
    at_rest(&pool);
    assert_eq!(order.get(), [0, 1, 2, 3]);
}

#[test]
fn a_held_task_of_low_priority_does_not_starve() {
    let ((pool, gate), order) = (Behind::Limit.stuck(fixed(2)), Order::default());
    pool.task(SLOW).priority(Priority::Low).execute(order.task(0)).unwrap();
    (0..40).for_each(|_| pool.task(SLOW).priority(Priority::High).execute(order.task(1)).unwrap());
    gate.open();
    at_rest(&pool);
    assert_eq!(order.get().iter().position(|&number| number == 0), Some(16));
}

#[test]
fn a_key_waits_for_its_first_task_while_a_limit_holds_that() {
    let ((pool, gate), order) = (Behind::Limit.stuck(fixed(3)), Order::default());
    pool.task(SLOW).key(1).execute(order.task(0)).unwrap();
    pool.task("quick").key(1).execute(order.task(1)).unwrap();
    assert_eq!(pool.stats().held, 2);
    gate.open();
    at_rest(&pool);
    assert_eq!(order.get(), [0, 1]);
}
