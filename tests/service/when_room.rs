//! Waiting for room without blocking the runtime.

use futures_lite::future::block_on;
use glasspool::{Queue, RejectReason, Rejection, ThreadPool};

use crate::rig::*;
use crate::support::GUARD;

#[test]
fn a_future_waits_instead_of_meeting_the_policy() {
    for policy in [Rejection::Abort, Rejection::Discard, Rejection::DiscardOldest, Rejection::CallerRuns] {
        let (pool, gate, _) = saturated(policy);
        let waiting = Polled::pending(pool.submit_when_room(thread_name));
        assert_eq!(pool.stats().blocked_submitters, 1);
        gate.open();
        assert_eq!(join(waiting.output().unwrap()).unwrap(), "p-1");
        let stats = finish(&pool);
        assert_eq!((stats.succeeded, stats.rejected), (3, 0));
    }
}

#[test]
fn futures_get_room_in_the_order_that_they_came_and_a_newcomer_does_not_overtake() {
    let ((pool, gate, _), log) = (saturated(Rejection::Abort), Log::default());
    let mut line = Vec::from_iter((0..4).map(|turn| Polled::pending(pool.execute_when_room(log.task(turn)))));
    gate.open();
    at_rest(&pool);
    line.push(Polled::pending(pool.execute_when_room(log.task(4))));
    assert!(line[1..].iter_mut().rev().all(|waiting| waiting.poll().is_pending()));
    line.into_iter().for_each(|waiting| waiting.output().unwrap());
    finish(&pool);
    assert_eq!(log.take(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_future_dropped_half_way_frees_its_task_and_passes_its_turn_on() {
    for after_its_wake_up in [false, true] {
        let ((pool, gate, queued), drops) = (saturated(Rejection::Abort), Log::default());
        let doomed = || Polled::pending(pool.submit_when_room(owning(on_drop(drops.task(())))));
        let (head, middle, last) = (doomed(), doomed(), Polled::pending(pool.execute_when_room(|| ())));
        drop(middle);
        after_its_wake_up.then(|| queued.cancel());
        drop(head);
        assert_eq!((drops.len(), pool.stats().blocked_submitters), (2, 1));
        queued.cancel();
        last.output().unwrap();
        gate.open();
        let stats = finish(&pool);
        assert_eq!((stats.accepted, stats.rejected), (3, 0));
    }
}

#[test]
fn a_future_that_is_never_polled_offers_nothing() {
    let pool = fixed(1).build().unwrap();
    drop(pool.execute_when_room(|| ()));
    assert_eq!(finish(&pool).accepted, 0);
}

#[test]
fn shutdown_gives_every_waiting_future_its_task_back() {
    let ((pool, gate, _), log) = (saturated(Rejection::Abort), Log::default());
    let line = [0, 1, 2].map(|turn| Polled::pending(pool.execute_when_room(log.task(turn))));
    pool.shutdown();
    for waiting in line.into_iter().rev() {
        let rejected = waiting.output().unwrap_err();
        assert_eq!(rejected.reason(), RejectReason::Shutdown);
        rejected.into_task().run();
    }
    assert_eq!(log.take(), [2, 1, 0]);
    gate.open();
    assert_eq!(finish(&pool).rejected, 3);
}

#[test]
fn every_kind_of_room_wakes_the_line() {
    let openings: [fn(&ThreadPool); 3] = [
        |pool| pool.reconfigure(|config| config.queue = Queue::Bounded(3)).unwrap(),
        |pool| pool.reconfigure(|config| config.max_threads = 3).unwrap(),
        |pool| pool.reconfigure(|config| (config.core_threads, config.max_threads) = (2, 2)).unwrap(),
    ];
    for open in openings {
        let (pool, gate, _) = saturated(Rejection::Abort);
        let line = [(); 2].map(|()| Polled::pending(pool.execute_when_room(|| ())));
        open(&pool);
        line.into_iter().for_each(|waiting| waiting.output().unwrap());
        gate.open();
    }
}

#[test]
fn a_future_that_nobody_polls_holds_up_no_blocked_thread() {
    let (pool, gate, _) = saturated(Rejection::Block(HOUR));
    let neglected = Polled::pending(pool.execute_when_room(|| ()));
    let submitter = blocked_submitter(&pool);
    gate.open();
    join_thread(submitter).unwrap();
    neglected.output().unwrap();
}

#[test]
fn a_pool_that_cannot_start_a_thread_does_not_keep_a_future_waiting() {
    let pool = fixed(1).thread_factory(|_| Err(std::io::Error::other("no threads"))).build().unwrap();
    assert_eq!(block_on(pool.execute_when_room(|| ())).unwrap_err().reason(), RejectReason::SpawnFailed);
}

#[tokio::test]
async fn hundreds_of_requests_on_one_thread_all_get_through_a_tiny_pool() {
    for queue in [Queue::Bounded(1), Queue::Handoff] {
        let pool = sized(1, 2, queue).build().unwrap();
        let requests = Vec::from_iter((0..300).map(|number| {
            let pool = pool.clone();
            tokio::spawn(async move { pool.task("t").submit_when_room(move || number).await.unwrap().await })
        }));
        for (number, request) in (0..).zip(requests) {
            assert_eq!(tokio::time::timeout(GUARD, request).await.unwrap().unwrap(), Ok(number));
        }
        assert_eq!(finish(&pool).rejected, 0);
    }
}
