//! The flight recorder.

use glasspool::{EventKind, Queue, ThreadPool, current};

use crate::stage::{MS, occupy, sized};
use crate::support::GUARD;

fn lines(pool: &ThreadPool) -> Vec<(String, u64)> {
    pool.recent_events().iter().map(|record| (record.event.kind().to_string(), record.count)).collect()
}

#[test]
fn it_keeps_the_lifecycle_with_no_listener_and_leaves_out_routine_tasks() {
    let pool = ThreadPool::single("pool").build().unwrap();
    (0..100).for_each(|_| pool.execute(|| ()).unwrap());
    pool.shutdown();
    pool.await_termination(GUARD).unwrap();
    let lines: Vec<_> = lines(&pool).into_iter().map(|(line, _)| line).collect();
    let expected = [
        "worker pool-1 started (core), 1 alive",
        "state running -> shutdown",
        "worker pool-1 exited (shutdown) after 100 tasks",
        "state shutdown -> tidying",
        "state tidying -> terminated",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_storm_is_folded_and_pushes_nothing_out() {
    let pool = sized(1, Queue::Handoff).build().unwrap();
    let gate = occupy(&pool, 1, 0);
    for name in ["a", "b"].repeat(5_000) {
        pool.task(name).execute(|| ()).unwrap_err();
    }
    let expected = [
        ("worker pool-1 started (core), 1 alive", 1),
        ("no worker started (limit), 1 alive", 10_000),
        ("task \"a\" rejected (saturated), returned", 5_000),
        ("task \"b\" rejected (saturated), returned", 5_000),
    ];
    assert_eq!(lines(&pool), expected.map(|(line, count)| (line.to_owned(), count)));
    let last = pool.recent_events().pop().unwrap();
    assert!(last.last_time > last.event.time());
    assert!(last.to_string().ends_with("(5000 times)"), "{last}");
    gate.open();
}

#[test]
fn nothing_is_folded_across_a_change_of_settings() {
    let pool = sized(1, Queue::Handoff).build().unwrap();
    let gate = occupy(&pool, 1, 0);
    pool.execute(|| ()).unwrap_err();
    pool.reconfigure(|config| config.keep_alive = MS).unwrap();
    pool.execute(|| ()).unwrap_err();
    assert_eq!(lines(&pool).iter().filter(|(line, _)| line.contains("rejected")).count(), 2);
    gate.open();
}

#[test]
fn it_keeps_the_last_64() {
    let pool = sized(1, Queue::Unbounded).build().unwrap();
    (1..=1_000).for_each(|round| pool.reconfigure(|config| config.keep_alive = round * MS).unwrap());
    let sequences: Vec<_> = pool.recent_events().iter().map(|record| record.event.sequence()).collect();
    assert_eq!(sequences, (936..1_000).collect::<Vec<_>>());
}

#[test]
fn a_long_message_is_cut() {
    let pool = sized(1, Queue::Unbounded).build().unwrap();
    pool.submit(|| current::fail("é".repeat(100_000))).unwrap().join().unwrap();
    let last = pool.recent_events().pop().unwrap();
    let EventKind::TaskFinished { message, .. } = last.event.kind() else { panic!("{last}") };
    assert_eq!(*message, Some("é".repeat(1_024)));
}
