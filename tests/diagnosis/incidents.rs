//! The evidence that is frozen at the first rejection.

use std::time::Duration;

use glasspool::{EventKind, Queue, RejectReason, Rejection};

use crate::stage::{occupy, sized};
use crate::support::GUARD;

#[test]
fn it_outlasts_the_queue_that_caused_it() {
    let pool = sized(2, Queue::Bounded(3)).build().unwrap();
    let gate = occupy(&pool, 2, 3);
    assert_eq!(pool.incidents(), []);
    pool.task("unlucky").execute(|| ()).unwrap_err();
    gate.open();
    pool.wait_idle(GUARD).unwrap();
    pool.reconfigure(|config| config.queue = Queue::Unbounded).unwrap();

    let [incident] = &pool.incidents()[..] else { panic!("{:#?}", pool.incidents()) };
    assert_eq!((&*incident.task, incident.reason), ("unlucky", RejectReason::Saturated));
    assert_eq!(incident.config.queue, Queue::Bounded(3));
    let stats = &incident.stats;
    assert_eq!((stats.active_threads, stats.task("wait").unwrap().queued, stats.rejected), (2, 3, 1));
    let tasks: Vec<_> = incident.running.iter().chain(&incident.queued).collect();
    assert_eq!(tasks.iter().map(|task| &task.name).collect::<Vec<_>>(), ["hold", "hold", "wait", "wait", "wait"]);
    assert!(tasks.iter().all(|task| task.call_site.file().ends_with("stage.rs")));
    assert!(matches!(incident.events[0].event.kind(), EventKind::WorkerStarted { .. }));
    assert!(matches!(incident.events.last().unwrap().event.kind(), EventKind::TaskRejected { .. }));
}

#[test]
fn a_storm_from_many_threads_makes_one_of_bounded_size() {
    let pool = sized(1, Queue::Bounded(500)).build().unwrap();
    let gate = occupy(&pool, 1, 500);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..5_000).for_each(|_| drop(pool.execute(|| ()).unwrap_err())));
        }
    });
    let (stats, incidents) = (pool.stats(), pool.incidents());
    assert_eq!((stats.rejected, stats.incidents, incidents.len()), (20_000, 1, 1));
    assert_eq!((incidents[0].queued.len(), incidents[0].stats.queued), (64, 500));
    gate.open();
}

#[test]
fn a_rejection_after_five_quiet_seconds_begins_another() {
    let pool = sized(1, Queue::Handoff).build().unwrap();
    let gate = occupy(&pool, 1, 0);
    pool.task("first").execute(|| ()).unwrap_err();
    // The passing of time is what is tested.
    std::thread::sleep(Duration::from_millis(5_100));
    assert_eq!(pool.diagnose(), []);
    pool.task("second").execute(|| ()).unwrap_err();
    assert_eq!(pool.incidents().iter().map(|incident| &incident.task).collect::<Vec<_>>(), ["first", "second"]);
    gate.open();
}

#[test]
fn an_eviction_is_frozen_with_its_victim_still_queued() {
    let pool = sized(1, Queue::Bounded(1)).rejection(Rejection::DiscardOldest).build().unwrap();
    let gate = occupy(&pool, 1, 1);
    pool.task("newer").execute(|| ()).unwrap();
    let incident = &pool.incidents()[0];
    assert_eq!((&*incident.task, &*incident.queued[0].name), ("newer", "wait"));
    gate.open();
}

#[test]
fn a_rejection_after_shutdown_is_none() {
    let pool = sized(1, Queue::Unbounded).build().unwrap();
    pool.shutdown();
    pool.execute(|| ()).unwrap_err();
    assert_eq!(pool.incidents(), []);
}
