//! A held task can end in every way that a queued one can, and a task that ends in any way passes its turn on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{io, thread};

use glasspool::{JoinError, Priority, Queue, RejectReason, Rejection, Task, current};

use crate::rig::{BRIEF, HOUR, at_rest, busy, fixed, join, join_thread, occupy, resolved, sized};
use crate::stage::{BOTH, Behind, Order, SLOW, reason};
use crate::support::{GUARD, Gate, assert_ledger_balances, eventually, panic_quietly};

#[test]
fn a_held_task_that_is_cancelled_frees_its_place_at_once() {
    for behind in BOTH {
        let ((pool, gate), order) = (behind.stuck(sized(1, 1, Queue::Bounded(3))), Order::default());
        let [_, middle, _] = [0, 1, 2].map(|number| behind.task(&pool).submit(order.task(number)).unwrap());
        assert!(middle.cancel());
        assert!(matches!(resolved(middle), Err(JoinError::Cancelled)));
        behind.task(&pool).execute(order.task(3)).unwrap();
        gate.open();
        assert_eq!((at_rest(&pool).cancelled, order.get()), (1, vec![0, 2, 3]));
    }
}

#[test]
fn a_cancel_of_the_task_that_has_the_turn_passes_it_on() {
    for behind in BOTH {
        let pool = behind.build(fixed(1));
        let gate = occupy(&pool, 1);
        let [first, second] = [(); 2].map(|()| behind.task(&pool).submit(|| ()).unwrap());
        assert_eq!((pool.stats().held, first.cancel(), pool.stats().held), (1, true, 0));
        gate.open();
        join(second).unwrap();
    }
}

#[test]
fn a_cancel_of_a_task_that_a_limit_holds_frees_its_key() {
    let (pool, gate) = Behind::Limit.stuck(fixed(2));
    let [first, second] = [SLOW, "quick"].map(|name| pool.task(name).key(1).submit(|| ()).unwrap());
    assert!(first.cancel());
    join(second).unwrap();
    gate.open();
}

#[test]
fn a_panic_passes_the_turn_on() {
    for behind in BOTH {
        let (pool, gate) = behind.stuck(fixed(1));
        behind.task(&pool).execute(|| panic_quietly("ends its worker")).unwrap();
        behind.task(&pool).submit(|| panic_quietly("goes to its handle")).unwrap();
        let last = behind.task(&pool).submit(|| ()).unwrap();
        gate.open();
        join(last).unwrap();
        assert_eq!(at_rest(&pool).panicked, 2);
    }
}

#[test]
fn a_held_task_expires_by_its_own_timeout_or_the_pools() {
    for behind in BOTH {
        let (pool, gate) = behind.stuck(fixed(2));
        let own = behind.task(&pool).queue_timeout(BRIEF).submit(|| ()).unwrap();
        assert!(matches!(join(own), Err(JoinError::Expired)));
        pool.reconfigure(|config| config.queue_timeout = Some(BRIEF)).unwrap();
        let patient = behind.task(&pool).queue_timeout(HOUR).submit(|| ()).unwrap();
        assert!(matches!(join(behind.task(&pool).submit(|| ()).unwrap()), Err(JoinError::Expired)));
        gate.open();
        join(patient).unwrap();
        assert_eq!(at_rest(&pool).expired, 2);
    }
}

#[test]
fn a_task_that_expires_with_the_turn_passes_it_on() {
    for behind in BOTH {
        let pool = behind.build(fixed(1));
        let gate = occupy(&pool, 1);
        let [first, second] = [BRIEF, HOUR].map(|time| behind.task(&pool).queue_timeout(time).submit(|| ()).unwrap());
        assert!(matches!(join(first), Err(JoinError::Expired)));
        gate.open();
        join(second).unwrap();
    }
}

#[test]
fn a_task_that_was_held_keeps_its_run_timeout() {
    for behind in BOTH {
        let (pool, gate) = behind.stuck(fixed(2).run_timeout(BRIEF));
        let sleeper = behind.task(&pool).submit(|| current::sleep(HOUR)).unwrap();
        gate.open();
        join(sleeper).unwrap().unwrap_err();
    }
}

#[test]
fn a_full_queue_evicts_its_oldest_task_held_or_not() {
    for behind in BOTH {
        let (pool, gate) = behind.stuck(sized(1, 1, Queue::Bounded(2)).rejection(Rejection::DiscardOldest));
        let [held, queued] = [behind.task(&pool), pool.task("other")].map(|task| task.submit(|| ()).unwrap());
        pool.execute(|| ()).unwrap();
        assert!(matches!(resolved(held), Err(JoinError::Evicted)) && !queued.is_finished());
        behind.task(&pool).execute(|| ()).unwrap();
        assert!(matches!(resolved(queued), Err(JoinError::Evicted)));
        gate.open();
        assert_eq!(at_rest(&pool).succeeded, 3);
    }
}

#[test]
fn a_task_over_its_limit_evicts_only_its_own_kind_lowest_priority_first() {
    for behind in BOTH {
        let builder = behind.limit_queued(fixed(1), 2).rejection(Rejection::DiscardOldest);
        let (pool, gate) = behind.stuck(builder);
        let bystander = pool.task("other").priority(Priority::Low).key("other").submit(|| ()).unwrap();
        let submit = |priority| behind.task(&pool).priority(priority).submit(|| ()).unwrap();
        let [oldest, lowest, _] = [Priority::Normal, Priority::Low, Priority::Normal].map(submit);
        assert!(matches!(resolved(lowest), Err(JoinError::Evicted)) && !oldest.is_finished());
        submit(Priority::Normal);
        assert!(matches!(resolved(oldest), Err(JoinError::Evicted)));
        gate.open();
        join(bystander).unwrap();
        assert_eq!(at_rest(&pool).evicted, 2);
    }
}

#[test]
fn a_task_that_is_evicted_with_the_turn_passes_it_on() {
    for behind in BOTH {
        let pool = behind.build(behind.limit_queued(fixed(1), 2).rejection(Rejection::DiscardOldest));
        let (gate, order) = (occupy(&pool, 1), Order::default());
        (0..5).for_each(|number| behind.task(&pool).execute(order.task(number)).unwrap());
        gate.open();
        assert_eq!((at_rest(&pool).evicted, order.get()), (3, vec![3, 4]));
    }
}

#[test]
fn held_tasks_finish_after_shutdown() {
    for behind in BOTH {
        let ((pool, gate), order) = (behind.stuck(behind.limit_queued(fixed(3), 3)), Order::default());
        (0..3).for_each(|number| behind.task(&pool).execute(order.task(number)).unwrap());
        pool.shutdown();
        assert_eq!(reason(behind.task(&pool).execute(|| ())), RejectReason::Shutdown);
        gate.open();
        pool.await_termination(GUARD).unwrap();
        assert_eq!(order.get(), [0, 1, 2]);
    }
}

#[test]
fn shutdown_now_hands_back_the_queue_and_then_the_held_tasks_in_order() {
    for behind in BOTH {
        let (pool, order) = (behind.build(fixed(1)), Order::default());
        let gate = occupy(&pool, 1);
        let handles = [0, 2, 3].map(|number| behind.task(&pool).submit(order.task(number)).unwrap());
        pool.execute(order.task(1)).unwrap();
        pool.shutdown_now().into_iter().for_each(Task::run);
        assert_eq!(order.get(), [0, 1, 2, 3]);
        assert!(handles.map(resolved).iter().all(|result| matches!(result, Err(JoinError::Drained))));
        gate.open();
        pool.await_termination(GUARD).unwrap();
        assert_ledger_balances(&pool.stats());
    }
}

#[test]
fn a_task_that_shutdown_now_interrupts_lets_no_held_one_start() {
    for behind in BOTH {
        let (pool, order) = (behind.build(fixed(2)), Order::default());
        behind.task(&pool).execute(|| _ = current::sleep(HOUR)).unwrap();
        (0..50).for_each(|number| behind.task(&pool).execute(order.task(number)).unwrap());
        let drained = pool.shutdown_now();
        pool.await_termination(GUARD).unwrap();
        assert_eq!((drained.len(), order.get()), (50, vec![]));
    }
}

#[test]
fn a_long_key_is_drained_if_no_thread_can_start_for_it_after_shutdown() {
    const HELD: usize = 5_000;
    let (is_failing, on_caller) = (Arc::new(AtomicBool::new(false)), Gate::default());
    let fails = is_failing.clone();
    let builder = sized(0, 1, Queue::Bounded(HELD)).keep_alive(BRIEF).rejection(Rejection::CallerRuns);
    let (pool, on_worker) = busy(builder.thread_factory(move |worker| match fails.load(SeqCst) {
        true => Err(io::ErrorKind::WouldBlock.into()),
        false => worker.builder().spawn(|| worker.run()),
    }));
    (0..HELD).for_each(|_| pool.execute(|| ()).unwrap());
    // A caller holds the turn, so that the pool can be left with held tasks and no worker.
    let (inner, wait) = (pool.clone(), on_caller.task());
    let caller = thread::spawn(move || Behind::Key.task(&inner).execute(wait));
    on_caller.await_arrivals(1);
    on_worker.open();
    eventually("the worker has retired", || pool.stats().threads == 0);
    (0..HELD).for_each(|_| Behind::Key.task(&pool).execute(|| ()).unwrap());
    is_failing.store(true, SeqCst);
    pool.shutdown();
    on_caller.open();
    join_thread(caller).unwrap();
    pool.await_termination(GUARD).unwrap();
    assert_eq!(pool.stats().drained, HELD as u64);
}
