//! Submitters who wait for room.

use std::task::{Context, Waker};

use super::check;
use crate::models::support::*;
use crate::{Builder, Queue, RejectReason, Rejection, ThreadPool};

fn submit_from_threads(pool: &ThreadPool, threads: usize) {
    let tally = Tally::default();
    for _ in 0..threads {
        let task = tally.task();
        spawn_with(pool, |pool| pool.execute(task).unwrap());
    }
    settle();
    assert_eq!(tally.runs_so_far(), threads, "a submitter is blocked on an idle pool");
}

fn blocking(builder: Builder) -> ThreadPool {
    builder.rejection(Rejection::Block(FOR_EVER)).build().unwrap()
}

#[test]
fn every_blocked_submitter_gets_its_turn() {
    check(|| {
        let (pool, latch) = full_pool();
        spawn(move || latch.arrive());
        submit_from_threads(&pool, 3);
    });
}

#[test]
fn submitters_get_their_turn_while_the_first_worker_starts() {
    check(|| submit_from_threads(&blocking(pool(1, 1, Queue::Bounded(1))), 3));
}

#[test]
fn a_worker_that_becomes_free_wakes_a_blocked_hand_off() {
    check(|| submit_from_threads(&blocking(pool(0, 1, Queue::Handoff)), 3));
}

#[test]
fn a_cancel_makes_room_for_a_blocked_submitter() {
    check(|| {
        let (pool, latch) = (blocking(pool(1, 1, Queue::Bounded(1))), Latch::new(1));
        pool.execute(latch.waiter()).unwrap();
        let queued = pool.submit(|| ()).unwrap();
        spawn(move || queued.cancel());
        pool.execute(|| ()).unwrap();
        latch.arrive();
    });
}

#[test]
fn shutdown_turns_every_blocked_submitter_away() {
    check(|| {
        let (pool, latch) = full_pool();
        let submitters = [(); 2].map(|()| spawn_with(&pool, |pool| pool.execute(|| ()).unwrap_err().reason()));
        pool.shutdown();
        assert_eq!(submitters.map(Actor::join), [RejectReason::Shutdown; 2]);
        latch.arrive();
    });
}

#[test]
fn a_future_that_is_dropped_passes_its_turn_on() {
    check(|| {
        let (pool, latch) = full_pool();
        let mut first = Box::pin(pool.execute_when_room(|| ()));
        assert!(first.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let second = spawn_with(&pool, |pool| block_on(pool.execute_when_room(|| ())));
        latch.arrive();
        drop(first);
        second.join().unwrap();
    });
}

#[test]
fn a_head_that_runs_out_of_time_passes_its_turn_on() {
    check(|| {
        let (pool, latch) = full_pool();
        spawn_with(&pool, |pool| pool.task("impatient").rejection(Rejection::Block(MINUTE)).execute(|| ()).is_ok());
        settle();
        spawn(|| advance(MINUTE));
        spawn(move || latch.arrive());
        submit_from_threads(&pool, 1);
    });
}

#[test]
fn a_submitter_that_naps_gets_room_though_the_queue_never_empties() {
    check(|| {
        let (pool, latches) = (blocking(pool(1, 1, Queue::Bounded(4))), [(); 4].map(|()| Latch::new(1)));
        latches.iter().for_each(|latch| pool.execute(latch.waiter()).unwrap());
        pool.execute(|| ()).unwrap();
        // The first wait is short, so the others begin with a nap.
        for latch in &latches[..3] {
            let submitter = spawn_with(&pool, |pool| pool.execute(|| ()).unwrap());
            settle();
            latch.arrive();
            submitter.join();
        }
        latches[3].arrive();
    });
}
