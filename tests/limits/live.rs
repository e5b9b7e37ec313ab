//! Limits that are set, changed and lifted on a pool that has a backlog.

use std::thread;

use glasspool::{Event, EventKind, Growth, JoinError, Queue, RejectReason, Rejection, Task, ThreadPool};

use crate::rig::{BRIEF, HOUR, at_rest, busy, fixed, join, join_thread, occupy, sized};
use crate::stage::{BOTH, Behind, Order, SLOW, await_blocked, await_held, reason};
use crate::support::Gate;

fn limit_running(pool: &ThreadPool, limit: usize) {
    pool.reconfigure(|config| _ = config.limit_running.insert(SLOW.to_owned(), limit)).unwrap();
}

fn limit_queued(pool: &ThreadPool, limit: usize) {
    pool.reconfigure(|config| _ = config.limit_queued.insert(SLOW.to_owned(), limit)).unwrap();
}

#[test]
fn a_new_limit_counts_the_runs_in_progress_and_holds_the_backlog() {
    let (pool, gates, backlog) = (fixed(3).build().unwrap(), [(); 3].map(|()| Gate::default()), Gate::default());
    for gate in &gates {
        pool.task(SLOW).execute(gate.task()).unwrap();
        gate.await_arrivals(1);
    }
    (0..5).for_each(|_| pool.task(SLOW).execute(backlog.task()).unwrap());
    let victim = pool.submit(|| ()).unwrap();
    limit_running(&pool, 2);
    gates[0].open();
    join(victim).unwrap();
    assert_eq!((pool.stats().held, backlog.arrivals()), (5, 0));
    gates[1].open();
    backlog.await_arrivals(1);
    assert_eq!(pool.stats().held, 4);
    gates[2].open();
    backlog.await_arrivals(2);
    assert_eq!(pool.stats().held, 3);
    backlog.open();
    assert_eq!(at_rest(&pool).succeeded, 9);
}

/// A limit of one is set while a run is held at `gate`. The next task must wait for that run.
fn assert_a_new_limit_counts(pool: &ThreadPool, gate: &Gate, make_room: impl FnOnce()) {
    gate.await_arrivals(1);
    limit_running(pool, 1);
    make_room();
    let next = pool.task(SLOW).submit(|| ()).unwrap();
    assert_eq!(pool.stats().held, 1);
    gate.open();
    join(next).unwrap();
}

#[test]
fn a_new_limit_counts_a_task_that_has_left_the_queue_and_has_yet_to_begin() {
    for is_in_a_map in [false, true] {
        let gate = Gate::default();
        let entering = gate.clone();
        let hold_up = move |event: &Event| {
            if matches!(event.kind(), EventKind::TaskStarted { task, .. } if &**task == SLOW) {
                entering.pass();
            }
        };
        let pool = fixed(2).observer(hold_up).build().unwrap();
        occupy(&pool, 2).open();
        at_rest(&pool);
        let own = pool.clone();
        let first = thread::spawn(move || match is_in_a_map {
            true => own.task(SLOW).map([()], |()| ()).all(|result| result.is_ok()),
            false => own.task(SLOW).execute(|| ()).is_ok(),
        });
        assert_a_new_limit_counts(&pool, &gate, || ());
        assert!(join_thread(first));
    }
}

#[test]
fn a_new_limit_counts_a_task_that_its_caller_is_running() {
    let (pool, worker) = busy(fixed(1).queue(Queue::Bounded(1)).rejection(Rejection::CallerRuns));
    let (queued, gate, own) = (pool.submit(|| ()).unwrap(), Gate::default(), pool.clone());
    let task = gate.task();
    let caller = thread::spawn(move || own.task(SLOW).execute(task).is_ok());
    assert_a_new_limit_counts(&pool, &gate, || {
        worker.open();
        join(queued).unwrap();
    });
    assert!(join_thread(caller));
}

#[test]
fn a_new_limit_stops_counting_a_run_whose_thread_never_came() {
    let late_failure = Gate::default();
    let gate = late_failure.clone();
    let builder = fixed(1).thread_factory(move |worker| {
        let (fails, wait) = (worker.name().ends_with("-1"), gate.task());
        worker.builder().spawn(move || if fails { wait() } else { worker.run() })
    });
    let pool = builder.build().unwrap();
    let first = pool.task(SLOW).submit(|| 1).unwrap();
    limit_running(&pool, 1);
    let second = pool.task(SLOW).submit(|| 2).unwrap();
    assert_eq!(pool.stats().held, 1);
    late_failure.open();
    assert_eq!([join(first), join(second)], [Ok(1), Ok(2)]);
}

/// One slow task runs, three were queued before the limit of one was set, and the last of those has a successor.
fn with_a_returned_backlog(order: &Order) -> (ThreadPool, Gate) {
    let (pool, gate) = (fixed(2).build().unwrap(), Gate::default());
    let other = occupy(&pool, 1);
    pool.task(SLOW).execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    pool.task(SLOW).execute(order.task(0)).unwrap();
    pool.task(SLOW).key(1).execute(order.task(1)).unwrap();
    pool.task(SLOW).key(2).execute(order.task(2)).unwrap();
    limit_running(&pool, 1);
    pool.task(SLOW).execute(order.task(3)).unwrap();
    pool.task(SLOW).key(2).execute(order.task(4)).unwrap();
    other.open();
    await_held(&pool, 5);
    (pool, gate)
}

#[test]
fn a_backlog_that_is_held_stays_ahead_of_later_tasks() {
    let order = Order::default();
    let (pool, gate) = with_a_returned_backlog(&order);
    gate.open();
    at_rest(&pool);
    assert_eq!(order.get(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_backlog_that_is_held_comes_back_from_shutdown_now_in_order() {
    let order = Order::default();
    let (pool, gate) = with_a_returned_backlog(&order);
    pool.shutdown_now().into_iter().for_each(Task::run);
    assert_eq!(order.get(), [0, 1, 2, 3, 4]);
    gate.open();
}

#[test]
fn a_lowered_limit_holds_tasks_that_already_had_their_turn() {
    let (pool, gate) = (fixed(3).limit_running(SLOW, 3).build().unwrap(), Gate::default());
    let others = occupy(&pool, 3);
    let handles = [(); 3].map(|()| pool.task(SLOW).submit(gate.task()).unwrap());
    limit_running(&pool, 1);
    others.open();
    gate.await_arrivals(1);
    await_held(&pool, 2);
    assert_eq!(handles.iter().filter(|handle| handle.cancel()).count(), 2);
    gate.open();
    assert_eq!(at_rest(&pool).succeeded, 4);
}

#[test]
fn raising_or_lifting_a_limit_starts_held_tasks_and_their_threads() {
    for builder in [fixed(4), sized(0, 4, Queue::Unbounded).growth(Growth::BeforeQueueing)] {
        let (pool, gate) = Behind::Limit.stuck(builder);
        (0..200).for_each(|_| pool.task(SLOW).execute(gate.task()).unwrap());
        limit_running(&pool, 2);
        gate.await_arrivals(2);
        assert_eq!(pool.stats().held, 199);
        pool.reconfigure(|config| config.limit_running.clear()).unwrap();
        gate.await_arrivals(4);
        assert_eq!(pool.stats().held, 0);
        gate.open();
        assert_eq!(at_rest(&pool).succeeded, 201);
    }
}

#[test]
fn a_new_limit_on_the_queued_counts_the_backlog_and_drops_none_of_it() {
    let (pool, gate) = busy(fixed(1));
    let backlog = [(); 3].map(|()| pool.task(SLOW).submit(|| ()).unwrap());
    limit_queued(&pool, 2);
    for handle in &backlog[..2] {
        assert_eq!(reason(pool.task(SLOW).execute(|| ())), RejectReason::Limited);
        assert!(handle.cancel());
    }
    pool.task(SLOW).execute(|| ()).unwrap();
    // Any other change leaves the count as it is.
    pool.reconfigure(|config| config.keep_alive = HOUR).unwrap();
    assert_eq!(reason(pool.task(SLOW).execute(|| ())), RejectReason::Limited);
    gate.open();
    assert_eq!(at_rest(&pool).succeeded, 3);
}

#[test]
fn a_new_limit_comes_to_count_a_backlog_that_is_too_long_for_the_call_to_go_through() {
    const BACKLOG: usize = 10_000;
    let ((pool, gate), order) = (busy(fixed(1)), Order::default());
    (0..BACKLOG).for_each(|number| pool.task(SLOW).execute(order.task(number)).unwrap());
    limit_running(&pool, 1);
    pool.task(SLOW).execute(order.task(BACKLOG)).unwrap();
    await_held(&pool, BACKLOG);
    gate.open();
    at_rest(&pool);
    assert!(order.get().into_iter().eq(0..=BACKLOG));
}

#[test]
fn a_lowered_limit_or_capacity_makes_a_new_task_evict_only_one() {
    let (pool, gate) = busy(fixed(1).rejection(Rejection::DiscardOldest));
    (0..50).for_each(|_| pool.task(SLOW).execute(|| ()).unwrap());
    pool.reconfigure(|config| config.queue = Queue::Bounded(5)).unwrap();
    pool.execute(|| ()).unwrap();
    limit_queued(&pool, 2);
    pool.task(SLOW).execute(|| ()).unwrap();
    gate.open();
    assert_eq!(at_rest(&pool).evicted, 2);
}

#[test]
fn a_refused_change_takes_up_no_name() {
    let pool = fixed(1).task_names((0..30).map(|number| format!("known {number}"))).build().unwrap();
    let too_many = (0..3).map(|number| (format!("new {number}"), 1));
    pool.reconfigure(|config| config.limit_running.extend(too_many)).unwrap_err();
    assert_eq!((pool.stats().tasks.len(), pool.stats().reconfigurations), (31, 0));
}

#[test]
fn raising_a_limit_frees_a_blocked_submitter() {
    let (pool, gate) = busy(fixed(1).limit_queued(SLOW, 1).rejection(Rejection::Block(HOUR)));
    pool.task(SLOW).execute(|| ()).unwrap();
    let inner = pool.clone();
    let submitter = thread::spawn(move || inner.task(SLOW).execute(|| ()));
    await_blocked(&pool, 1);
    limit_queued(&pool, 2);
    join_thread(submitter).unwrap();
    gate.open();
}

#[test]
fn the_end_of_a_run_from_before_the_limit_frees_a_blocked_hand_off() {
    let (pool, gate) = (ThreadPool::cached("p").rejection(Rejection::Block(HOUR)).build().unwrap(), Gate::default());
    pool.task(SLOW).execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    limit_running(&pool, 1);
    let inner = pool.clone();
    let submitter = thread::spawn(move || inner.task(SLOW).execute(|| ()));
    await_blocked(&pool, 1);
    gate.open();
    join_thread(submitter).unwrap();
}

#[test]
fn a_keyed_task_that_was_running_before_the_first_limit_does_not_count_as_queued() {
    let (pool, gate) = (fixed(1).rejection(Rejection::DiscardOldest).build().unwrap(), Gate::default());
    join(pool.submit(|| ()).unwrap()).unwrap();
    Behind::Key.task(&pool).execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    pool.reconfigure(|config| config.limit_queued_per_key = Some(1)).unwrap();
    (0..2).for_each(|_| Behind::Key.task(&pool).execute(|| ()).unwrap());
    gate.open();
    assert_eq!(at_rest(&pool).evicted, 1);
}

#[test]
fn a_new_timeout_spares_the_tasks_that_were_held() {
    for behind in BOTH {
        let (pool, gate) = behind.stuck(fixed(1));
        behind.task(&pool).execute(|| ()).unwrap();
        let earlier = behind.task(&pool).submit(|| ()).unwrap();
        pool.reconfigure(|config| config.queue_timeout = Some(BRIEF)).unwrap();
        assert!(matches!(join(pool.submit(|| ()).unwrap()), Err(JoinError::Expired)));
        gate.open();
        join(earlier).unwrap();
        assert_eq!(at_rest(&pool).expired, 1);
    }
}
