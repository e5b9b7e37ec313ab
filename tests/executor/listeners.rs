//! Observers and subscriptions.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use glasspool::{Event, EventKind, Queue, current};

use crate::rig::*;
use crate::support::{GUARD, Gate, panic_quietly};

#[test]
fn observers_hear_a_task_on_its_worker_before_its_result_is_visible() {
    let log = Log::default();
    let pool = self_aware(|itself| {
        let log = log.clone();
        fixed(1).observer(move |event| match event.kind() {
            EventKind::TaskStarted { .. } => log.push(format!("before on {}", thread_name())),
            EventKind::TaskFinished { .. } => {
                log.push(format!("after on {}, {} counted", thread_name(), itself.get().unwrap().stats().succeeded));
            }
            _ => {}
        })
    });
    for done in 1..=50 {
        run(&pool, log.task("task".to_owned()));
        assert_eq!(log.take(), ["before on p-1", "task", &format!("after on p-1, {done} counted")]);
    }
}

#[test]
fn counters_include_a_task_before_its_result_is_visible() {
    let pool = fixed(2).build().unwrap();
    for done in 1..=200 {
        run(&pool, || ());
        let stats = pool.stats();
        assert_eq!((stats.succeeded, stats.run_time.count(), stats.active_threads), (done, done, 0));
    }
}

#[test]
fn sequence_numbers_are_unique_and_in_causal_order_for_each_task() {
    let heard = Log::<Event>::default();
    let log = heard.clone();
    let pool = fixed(4).observer(move |event| log.push(event.clone())).build().unwrap();
    (0..30).for_each(|n| pool.task(format!("t{n}")).execute(|| ()).unwrap());
    finish(&pool);
    let mut events = heard.take();
    assert_eq!(BTreeSet::from_iter(events.iter().map(Event::sequence)).len(), events.len());
    events.sort_by_key(Event::sequence);
    for name in (0..30).map(|n| format!("t{n}")) {
        let step = |event: &Event| match event.kind() {
            EventKind::TaskAccepted { task, .. } if **task == name => Some("accepted"),
            EventKind::TaskStarted { task, .. } if **task == name => Some("started"),
            EventKind::TaskFinished { task, .. } if **task == name => Some("finished"),
            _ => None,
        };
        assert_eq!(Vec::from_iter(events.iter().filter_map(step)), ["accepted", "started", "finished"]);
    }
}

#[test]
fn an_event_has_its_pool_and_its_times_and_prints_as_one_line() {
    let (pool, before) = (fixed(1).build().unwrap(), SystemTime::now());
    let events = pool.subscribe(64);
    pool.execute(|| _ = (std::thread::sleep(BRIEF * 2), current::fail("two\nlines"))).unwrap();
    finish(&pool);
    let events: Vec<_> = events.collect();
    for event in &events {
        assert!(event.pool() == "p" && (before..=SystemTime::now()).contains(&event.time()));
        assert_eq!(event.to_string().lines().count(), 1, "{event}");
    }
    let is_timed =
        |event: &Event| matches!(event.kind(), EventKind::TaskFinished { run_time, .. } if *run_time > BRIEF);
    assert!(events.iter().any(is_timed), "{events:#?}");
}

#[test]
fn an_observer_that_panics_is_counted_and_the_next_still_hears_everything() {
    let heard = Log::default();
    let log = heard.clone();
    let pool = fixed(2).observer(|_| panic_quietly("boom")).observer(move |_| log.push(())).build().unwrap();
    (0..10).for_each(|_| pool.execute(|| ()).unwrap());
    let stats = finish(&pool);
    let events = 10 * 3 + 2 * 2 + 3;
    assert_eq!((stats.succeeded, stats.callback_panics, heard.len() as u64), (10, events, events));
}

#[test]
fn an_observer_that_blocks_holds_up_only_its_own_thread() {
    let gate = Gate::default();
    let blocker = gate.clone();
    let observer = move |event: &Event| match event.kind() {
        EventKind::TaskFinished { task, .. } if &**task == "slow" => blocker.pass(),
        _ => {}
    };
    let pool = sized(0, 2, Queue::Handoff).observer(observer).build().unwrap();
    let slow = pool.task("slow").submit(|| ()).unwrap();
    gate.await_arrivals(1);
    assert_eq!(run(&pool, thread_name), "p-2");
    assert!(!slow.is_finished());
    gate.open();
    assert_eq!(finish(&pool).succeeded, 2);
}

#[test]
fn an_observer_that_submits_for_every_acceptance_does_not_recurse_for_ever() {
    let pool = self_aware(|itself| {
        fixed(1).observer(move |event| {
            if let EventKind::TaskAccepted { .. } = event.kind() {
                itself.get().unwrap().execute(|| ()).unwrap();
            }
        })
    });
    pool.execute(|| ()).unwrap();
    let stats = finish(&pool);
    assert!(stats.accepted > 1 && stats.succeeded == stats.accepted);
    assert_eq!((stats.events_dropped, stats.callback_panics), (1, 0));
}

#[test]
fn a_subscriber_that_never_reads_keeps_the_first_events_and_the_rest_are_counted() {
    let pool = fixed(1).build().unwrap();
    let (unread, roomy) = (pool.subscribe(5), pool.subscribe(1000));
    (0..100).for_each(|_| pool.execute(|| ()).unwrap());
    let stats = finish(&pool);
    let all: Vec<_> = roomy.collect();
    assert_eq!((all.len(), unread.dropped(), stats.events_dropped), (305, 300, 300));
    assert_eq!(Vec::from_iter(unread), all[..5]);
}

#[test]
fn a_subscription_starts_now_and_costs_nothing_once_dropped() {
    let pool = fixed(1).build().unwrap();
    drop(pool.subscribe(0));
    run(&pool, || ());
    let events = pool.subscribe(8);
    assert_eq!((events.try_recv(), events.recv_timeout(Duration::ZERO)), (None, None));
    assert!(!events.is_ended());
    pool.task("later").execute(|| ()).unwrap();
    assert_eq!(events.recv_timeout(GUARD).unwrap().kind().to_string(), r#"task "later" accepted"#);
    assert_eq!(finish(&pool).events_dropped, 0);
    assert_eq!(pool.subscribe(8).recv(), None);
    assert!(!events.is_ended(), "some events are unread");
    while events.try_recv().is_some() {}
    assert!(events.is_ended());
}

#[test]
fn events_that_a_full_subscription_drops_leave_a_gap_in_the_numbers() {
    let pool = fixed(1).build().unwrap();
    run(&pool, || ());
    let events = pool.subscribe(1);
    run(&pool, || ());
    let first = events.try_recv().unwrap();
    run(&pool, || ());
    assert_eq!(events.try_recv().unwrap().sequence(), first.sequence() + 3, "after {first}");
}
