//! A task with a deadline is refused, expired or interrupted, whichever comes first.

use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use glasspool::{JoinError, Queue, RejectReason, Rejection, TaskBuilder, ThreadPool, current};

use crate::reason;
use crate::rig::{Polled, at_rest, blocked_submitter, fixed, join, join_thread, occupy, sized};
use crate::support::{GUARD, eventually};

/// The length of a run, which is the subject here.
const RUN: Duration = Duration::from_millis(100);

fn within(pool: &ThreadPool, time: Duration) -> TaskBuilder<'_> {
    pool.task("search").deadline(Instant::now() + time)
}

/// Lets the pool learn how long a run takes. The runs end together, so that none is much longer than another.
fn learn(pool: &ThreadPool) {
    (0..4).for_each(|_| pool.task("search").execute(|| std::thread::sleep(RUN)).unwrap());
    at_rest(pool);
}

#[test]
fn a_deadline_that_has_passed_is_refused_under_every_policy_and_no_retry_is_advised() {
    let pool = fixed(1).build().unwrap();
    for policy in [Rejection::Abort, Rejection::CallerRuns, Rejection::DiscardOldest, Rejection::Block(GUARD)] {
        let refused = within(&pool, Duration::ZERO).rejection(policy).execute(|| unreachable!()).unwrap_err();
        assert_eq!((refused.reason(), refused.retry_after()), (RejectReason::Deadline, None));
    }
    assert_eq!(
        join(within(&pool, Duration::ZERO).rejection(Rejection::Discard).submit(|| ()).unwrap()),
        Err(JoinError::Discarded)
    );
    pool.shutdown();
    assert_eq!(reason(within(&pool, Duration::ZERO).execute(|| ())), RejectReason::Shutdown);
}

#[test]
fn a_deadline_shorter_than_its_names_runs_is_refused_until_that_knowledge_is_old() {
    let pool = fixed(4).build().unwrap();
    learn(&pool);
    assert_eq!(reason(within(&pool, RUN / 2).execute(|| ())), RejectReason::Deadline);
    pool.task("lookup").deadline(Instant::now() + RUN / 2).execute(|| ()).unwrap();
    eventually("one is tried again", || within(&pool, RUN / 2).execute(|| ()).is_ok());
}

#[test]
fn a_deadline_that_the_queue_would_use_up_is_refused_with_a_time_to_retry() {
    let pool = fixed(4).build().unwrap();
    learn(&pool);
    let gate = occupy(&pool, 4);
    (0..800).for_each(|_| pool.task("search").execute(|| ()).unwrap());
    let refused = within(&pool, 100 * RUN).execute(|| ()).unwrap_err();
    assert!(refused.reason() == RejectReason::Deadline && refused.retry_after() >= Some(199 * RUN), "{refused:?}");
    // The queue is not in the way of these.
    within(&pool, 100 * RUN).priority(glasspool::Priority::High).execute(|| ()).unwrap();
    within(&pool, 100 * RUN).tenant("newcomer").execute(|| ()).unwrap();
    assert_eq!(join(within(&pool, 100 * RUN).rejection(Rejection::CallerRuns).submit(|| 7).unwrap()), Ok(7));
    gate.open();
    at_rest(&pool);
}

#[test]
fn a_task_expires_in_the_queue_though_no_worker_comes_to_it() {
    let pool = fixed(1).build().unwrap();
    let gate = occupy(&pool, 1);
    let (handle, kept) = (within(&pool, RUN).submit(|| ()).unwrap(), within(&pool, GUARD).submit(|| ()).unwrap());
    assert_eq!(join(handle), Err(JoinError::Expired));
    gate.open();
    assert_eq!((join(kept), at_rest(&pool).expired), (Ok(()), 1));
}

#[test]
fn a_pool_that_can_grow_does_so_before_a_task_expires() {
    let pool = sized(1, 2, Queue::Unbounded).build().unwrap();
    let gate = occupy(&pool, 1);
    assert_eq!(join(within(&pool, 20 * RUN).submit(|| 7).unwrap()), Ok(7));
    gate.open();
}

#[test]
fn a_run_is_interrupted_at_its_deadline_and_no_earlier_also_inside_its_waiter() {
    let pool = fixed(1).build().unwrap();
    let sleeper = |deadline: Instant| move || (current::sleep(GUARD).is_err(), Instant::now() + RUN / 100 >= deadline);
    let deadline = Instant::now() + 5 * RUN;
    assert_eq!(join(pool.task("a").deadline(deadline).submit(sleeper(deadline)).unwrap()), Ok((true, true)));
    let own = pool.clone();
    let nested = pool.submit(move || {
        let deadline = Instant::now() + 5 * RUN;
        own.task("b").deadline(deadline).scope(|s| s.submit(sleeper(deadline)).join().unwrap()).unwrap()
    });
    assert_eq!(join(nested.unwrap()), Ok((true, true)));
    assert_eq!(at_rest(&pool).interrupted, 2);
}

#[test]
fn a_thread_a_future_and_a_map_that_wait_for_room_give_up_at_the_deadline_wherever_they_stand() {
    let pool = fixed(1).queue(Queue::Handoff).rejection(Rejection::Block(Duration::MAX)).build().unwrap();
    let gate = occupy(&pool, 1);
    let (ahead, mut future_ahead) = (blocked_submitter(&pool), Polled::pending(pool.execute_when_room(|| ())));
    assert_eq!(reason(within(&pool, RUN).execute(|| ())), RejectReason::Deadline);
    assert_eq!(reason(block_on(within(&pool, RUN).execute_when_room(|| ()))), RejectReason::Deadline);
    assert_eq!(Vec::from_iter(within(&pool, RUN).map(0..3, |n| n).map(|item| item.is_err())), [true; 3]);
    assert!(future_ahead.poll().is_pending());
    gate.open();
    join_thread(ahead).unwrap();
}
