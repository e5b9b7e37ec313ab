//! A queue that stands makes the pool refuse what would wait too long. `engine::parts::shedding` tests when that is.

use std::sync::mpsc;
use std::time::Duration;

use glasspool::{Builder, EventKind, JoinError, Priority, Queue, RejectReason, Rejection, TaskHandle, ThreadPool};

use crate::reason;
use crate::rig::{at_rest, fixed, join, occupy, sized};
use crate::support::{GUARD, Gate, eventually};

const TARGET: Duration = Duration::from_millis(20);

fn shedding(builder: Builder) -> ThreadPool {
    builder.shed_load(true).wait_target(TARGET).build().unwrap()
}

/// Keeps tasks coming while no worker is free, until the pool sheds. Gives the first of them.
fn overload(pool: &ThreadPool) -> TaskHandle<()> {
    let first = pool.submit(|| ()).unwrap();
    eventually("it sheds", || {
        (_ = pool.task("more").rejection(Rejection::Abort).execute(|| ()), pool.stats().is_shedding).1
    });
    first
}

fn stalled(builder: Builder) -> (ThreadPool, Gate, TaskHandle<()>) {
    let pool = shedding(builder.queue(Queue::Unbounded));
    let gate = occupy(&pool, 1);
    let first = overload(&pool);
    (pool, gate, first)
}

#[test]
fn a_standing_queue_is_dropped_and_new_tasks_are_refused_until_the_overload_ends() {
    let (send, heard) = mpsc::channel();
    let (pool, gate, first) = stalled(fixed(1).observer(move |event| {
        if let EventKind::LoadShedding { is_on, .. } = event.kind() {
            _ = send.send(*is_on);
        }
    }));
    assert_eq!(join(first), Err(JoinError::Expired));
    let refused = pool.execute(|| ()).unwrap_err();
    assert!(refused.reason() == RejectReason::Overloaded && refused.retry_after().is_some(), "{refused}");
    gate.open();
    eventually("it takes tasks again", || pool.execute(|| ()).is_ok());
    assert_eq!([(); 2].map(|()| heard.recv_timeout(GUARD).unwrap()), [true, false]);
    assert!(!at_rest(&pool).is_shedding);
}

#[test]
fn the_refusal_meets_the_policy() {
    let (pool, gate, _) = stalled(fixed(1));
    eventually("the queue has been dropped", || pool.stats().queued == 0);
    let under = |policy| pool.task("late").rejection(policy).submit(|| 7);
    assert_eq!(join(under(Rejection::CallerRuns).unwrap()), Ok(7));
    assert_eq!(join(under(Rejection::Discard).unwrap()), Err(JoinError::Discarded));
    assert_eq!(reason(under(Rejection::DiscardOldest)), RejectReason::Overloaded);
    std::thread::scope(|threads| {
        let blocked = threads.spawn(|| under(Rejection::Block(GUARD)).map(drop));
        eventually("it waits", || pool.stats().blocked_submitters == 1);
        gate.open();
        blocked.join().unwrap().unwrap();
    });
}

#[test]
fn it_is_turned_on_and_off_in_a_live_pool() {
    let pool = fixed(1).queue(Queue::Unbounded).wait_target(TARGET).build().unwrap();
    let gate = occupy(&pool, 1);
    pool.reconfigure(|config| config.shed_load = true).unwrap();
    overload(&pool);
    pool.reconfigure(|config| config.shed_load = false).unwrap();
    let kept = pool.submit(|| 7).unwrap();
    eventually("it has stopped", || !pool.stats().is_shedding);
    gate.open();
    assert_eq!(join(kept), Ok(7));
}

#[test]
fn a_pool_that_can_grow_does_so_and_sheds_nothing() {
    let (pool, gate) = (shedding(sized(1, 3, Queue::Unbounded)), Gate::default());
    (0..3).for_each(|_| pool.execute(gate.task()).unwrap());
    gate.await_arrivals(3);
    gate.open();
    let stats = at_rest(&pool);
    assert_eq!((stats.succeeded, stats.max_threads), (3, 3));
}

#[test]
fn only_those_who_would_wait_long_are_refused() {
    let pool = shedding(fixed(2).queue(Queue::Unbounded).limit_running_per_tenant(1));
    let flood = || pool.task("request").tenant("flood").execute(|| std::thread::sleep(TARGET));
    eventually("the flood is refused", || flood().is_err_and(|it| it.reason() == RejectReason::Overloaded));
    for task in [pool.task("request").tenant("other"), pool.task("request").priority(Priority::Low)] {
        task.execute(|| ()).unwrap();
    }
    pool.shutdown_now();
}

#[test]
fn a_task_that_is_held_behind_one_long_run_is_no_overload() {
    let (pool, gate) = (shedding(fixed(2)), Gate::default());
    pool.task("long").key(1).execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    let held = pool.task("long").key(1).submit(|| 7).unwrap();
    eventually("it has waited long", || {
        _ = pool.submit(|| ()).map(join);
        pool.stats().oldest_queued > Duration::from_millis(1_500)
    });
    gate.open();
    assert_eq!(join(held), Ok(7));
}

#[test]
fn the_items_of_a_map_are_waited_for_and_never_dropped() {
    let pool = shedding(fixed(1).queue(Queue::Unbounded));
    let gate = occupy(&pool, 1);
    std::thread::scope(|threads| {
        let mapped = threads.spawn(|| pool.map(0..100, |n| n).collect::<Result<Vec<u8>, _>>());
        eventually("its items are queued", || pool.stats().queued == 4);
        assert_eq!(join(overload(&pool)), Err(JoinError::Expired));
        gate.open();
        assert_eq!(mapped.join().unwrap().unwrap().len(), 100);
    });
}
