//! `on_worker_start` and `on_worker_stop`.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use glasspool::{Queue, RunState, StartFailure, WorkerThread};

use crate::support::{GUARD, Gate, eventually, panic_quietly};
use crate::{at_rest, fixed, mailbox, occupy, scheduled};

thread_local!(static IS_CONNECTED: Cell<bool> = const { Cell::new(false) });

fn connect() -> Result<(), String> {
    IS_CONNECTED.set(true);
    Ok(())
}

/// What a start hook connects to.
#[derive(Default)]
struct Database {
    is_down: AtomicBool,
    attempts: AtomicUsize,
}

impl Database {
    fn hook(self: &Arc<Self>) -> impl Fn() -> Result<(), String> + use<> {
        let database = self.clone();
        move || {
            database.attempts.fetch_add(1, SeqCst);
            if database.is_down.load(SeqCst) { Err("connection refused".to_owned()) } else { connect() }
        }
    }
}

#[test]
fn hooks_run_on_the_worker_and_stop_in_reverse() {
    let (send, log) = mailbox();
    let stop = |name: &'static str| {
        let send = send.clone();
        move || send((name, IS_CONNECTED.get()))
    };
    let builder = fixed(1).on_worker_start(connect).on_worker_stop(stop("first")).on_worker_stop(stop("second"));
    let pool = builder.on_terminated(stop("terminated")).build().unwrap();
    assert_eq!(pool.submit(|| IS_CONNECTED.get()).unwrap().join(), Ok(true));
    pool.shutdown();
    pool.await_termination(GUARD).unwrap();
    let log = Vec::from_iter(log.try_iter());
    assert_eq!((&log[..2], log[2].0), (&[("second", true), ("first", true)][..], "terminated"));
}

#[test]
fn termination_waits_for_a_stop_hook() {
    let gate = Gate::default();
    let slow = gate.clone();
    let pool = scheduled(1).on_worker_start(connect).on_worker_stop(move || slow.pass()).build().unwrap();
    assert_eq!(pool.submit(|| IS_CONNECTED.get()).unwrap().join(), Ok(true));
    pool.shutdown();
    gate.await_arrivals(1);
    assert_eq!(pool.state(), RunState::Shutdown);
    gate.open();
    pool.await_termination(GUARD).unwrap();
}

#[test]
fn a_worker_that_is_replaced_stops_and_its_successor_starts() {
    let (database, (send, stops)) = (Arc::new(Database::default()), mailbox());
    let builder = fixed(1).on_worker_start(database.hook()).on_worker_stop(move || send(()));
    let pool = builder.on_worker_stop(|| panic_quietly("already closed")).build().unwrap();
    pool.execute(|| panic_quietly("bug")).unwrap();
    assert_eq!(pool.submit(|| IS_CONNECTED.get()).unwrap().join(), Ok(true));
    pool.shutdown();
    pool.await_termination(GUARD).unwrap();
    assert_eq!((database.attempts.load(SeqCst), stops.try_iter().count(), pool.stats().callback_panics), (2, 2, 2));
}

#[test]
fn a_failed_start_is_counted_and_diagnosed_and_loses_no_task() {
    let (database, (send, stops)) = (Arc::new(Database::default()), mailbox());
    database.is_down.store(true, SeqCst);
    let pool = fixed(2).on_worker_start(database.hook()).on_worker_stop(move || send(())).build().unwrap();
    let (ran, runs) = mailbox();
    for ran in std::iter::repeat_n(ran, 5) {
        pool.execute(move || ran(IS_CONNECTED.get())).unwrap();
    }
    eventually("it is counted", || pool.stats().worker_start_failures.get(StartFailure::Spawn) > 0);
    eventually("it is diagnosed", || {
        pool.diagnose().iter().any(|finding| finding.to_string().contains("connection refused"))
    });
    assert_eq!((runs.try_iter().count(), stops.try_iter().count()), (0, 0));

    database.is_down.store(false, SeqCst);
    at_rest(&pool);
    assert_eq!(Vec::from_iter(runs.try_iter()), [true; 5]);
}

#[test]
fn a_start_hook_that_panics_is_a_failed_start() {
    let pool = fixed(1).on_worker_start(|| connect().map(|()| panic_quietly("no driver"))).build().unwrap();
    _ = pool.execute(|| ());
    eventually("it is diagnosed", || pool.diagnose().iter().any(|finding| finding.to_string().contains("no driver")));
    assert_eq!(pool.stats().completed(), 0);
}

#[test]
fn a_failing_hook_is_not_tried_for_every_task() {
    let database = Arc::new(Database::default());
    let pool = fixed(4).on_worker_start(database.hook()).build().unwrap();
    let gate = occupy(&pool);
    database.is_down.store(true, SeqCst);
    let start = Instant::now();
    (0..2000).for_each(|_| pool.execute(|| ()).unwrap());
    gate.open();
    assert_eq!(at_rest(&pool).succeeded, 2001);
    // At most one for each pause, and the shortest of those is 10 ms.
    let allowed = 5 + start.elapsed().as_millis() as usize / 10;
    assert!(database.attempts.load(SeqCst) <= allowed, "{:?} attempts", database.attempts);
}

#[test]
fn a_task_outlives_a_hook_that_fails_after_its_submitter_has_left() {
    let (gate, attempts) = (Gate::default(), AtomicUsize::new(0));
    let slow = gate.clone();
    let hook = move || {
        slow.pass();
        if attempts.fetch_add(1, SeqCst) < 3 { Err("timed out".to_owned()) } else { connect() }
    };
    let pool = fixed(1).on_worker_start(hook).build().unwrap();
    let task = pool.submit(|| IS_CONNECTED.get()).unwrap();
    let start = Instant::now();
    gate.open();
    assert_eq!(task.join_timeout(GUARD).unwrap(), Ok(true));
    assert!(start.elapsed() >= Duration::from_millis(10), "it did not pause between the attempts");
    assert_eq!(at_rest(&pool).worker_start_failures.get(StartFailure::Spawn), 3);
}

#[test]
fn a_start_hook_holds_up_no_submitter_and_takes_no_place_in_the_queue() {
    for (queue, places) in [(Queue::Bounded(1), 4), (Queue::Handoff, 3)] {
        let gate = Gate::default();
        let slow = gate.clone();
        let pool = fixed(3).queue(queue).on_worker_start(move || (slow.pass(), connect()).1).build().unwrap();
        let handles = Vec::from_iter((0..5).filter_map(|_| pool.submit(|| IS_CONNECTED.get()).ok()));
        gate.await_arrivals(3);
        gate.open();
        assert_eq!(Vec::from_iter(handles.into_iter().map(|handle| handle.join().unwrap())), vec![true; places]);
    }
}

#[test]
fn starts_that_keep_failing_late_do_not_stretch_the_queue() {
    for (queue, capacity) in [(Queue::Bounded(3), 3), (Queue::Handoff, 0)] {
        let (unrun, is_mended) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicBool::new(false)));
        let (keep, works) = (unrun.clone(), is_mended.clone());
        let factory = move |worker: WorkerThread| {
            let (builder, mut keep) = (worker.builder(), keep.lock().unwrap());
            if works.load(SeqCst) {
                return builder.spawn(|| worker.run());
            }
            keep.push(worker);
            builder.spawn(|| ())
        };
        let pool = fixed(1).queue(queue).thread_factory(factory).build().unwrap();
        let take_unrun = || std::mem::take(&mut *unrun.lock().unwrap());
        let fail_the_starts = || drop(take_unrun());
        let handles = Vec::from_iter((0..20).filter_map(|_| (pool.submit(|| ()).ok(), fail_the_starts()).0));
        is_mended.store(true, SeqCst);
        fail_the_starts();
        assert!((1..=capacity + 2).contains(&handles.len()), "{queue:?} took {} tasks", handles.len());
        handles.into_iter().for_each(|handle| handle.join_timeout(GUARD).unwrap().unwrap());
    }
}

#[test]
fn a_task_goes_to_whichever_worker_is_ready_first() {
    let (gate, starts) = (Gate::default(), AtomicUsize::new(0));
    let hung = gate.clone();
    let hook = move || ((starts.fetch_add(1, SeqCst) > 0).then(|| hung.pass()), connect()).1;
    let pool = fixed(3).on_worker_start(hook).build().unwrap();
    for _ in 0..3 {
        let thread = pool.submit(|| std::thread::current().name().map(String::from)).unwrap().join_timeout(GUARD);
        assert_eq!(thread.unwrap().unwrap().unwrap(), "everyday-1");
    }
    gate.open();
}
