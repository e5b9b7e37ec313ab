//! The monitor on real pools. The rules themselves are tested on simulated histories, in the library.

use std::time::SystemTime;

use glasspool::FindingCode::{CallersHeld, ShutdownHeld, Stalled, TasksFailing, WorkAbandoned};
use glasspool::{EventKind, MetricValue, Queue, Registry, Rejection, ScheduledPool, current};

use crate::stage::{Clients, MS, assert_says, await_began, find, hang_on_a_socket, occupy, sized};
use crate::support::{GUARD, Gate, eventually};

/// The series of `metric` that are not zero, each as its labels' values after the pool's.
fn series(registry: &Registry, metric: &str) -> Vec<String> {
    let families = registry.collect();
    let all = families.iter().filter(|family| family.name == metric).flat_map(|family| &family.series);
    let moved = all.filter(|series| !matches!(series.value(), MetricValue::Integer(0) | MetricValue::Float(0.0)));
    moved.map(|series| Vec::from_iter(series.labels().skip(1).map(|(_, value)| value)).join(" ")).collect()
}

#[test]
fn a_stall_is_an_event_a_metric_and_an_episode_with_nobody_looking() {
    let (registry, start) = (Registry::new(), SystemTime::now());
    let (pool, events, server) =
        hang_on_a_socket(sized(2, Queue::Bounded(1)).rejection(Rejection::Block(GUARD)).registry(&registry));
    pool.reconfigure(|config| config.rejection = Rejection::Abort).unwrap();
    (0..7).for_each(|_| drop(pool.task("late").execute(|| ()).unwrap_err()));
    await_began(&events, Stalled);

    let findings = pool.diagnose();
    assert!(findings[0].code == Stalled && findings.iter().all(|finding| finding.suggested_threads.is_none()));
    if std::fs::read("/proc/thread-self/syscall").is_ok() {
        assert_says(&findings[0], &format!("in a read from {}, which has no timeout", server.local_addr().unwrap()));
    }
    assert!(series(&registry, "glasspool_finding_active").contains(&"stalled query".to_owned()));
    assert_eq!(series(&registry, "glasspool_suggested_threads"), [""; 0]);
    assert!(matches!(&pool.episodes()[..], [open] if open.end.is_none()));

    drop(server);
    eventually("the episode is over", || pool.episodes()[0].end.is_some());
    let has_ended = |kind: &EventKind| matches!(kind, EventKind::FindingEnded { code: Stalled, .. });
    eventually("that is reported", || pool.recent_events().iter().any(|recorded| has_ended(recorded.event.kind())));
    let episode = pool.episodes().remove(0);
    assert_eq!((episode.findings[0].code, &*episode.holders[0].task), (Stalled, "query"));
    assert!(matches!(&episode.lost[..], [lost] if lost.task == "late" && lost.rejected == 7), "{episode:#?}");
    assert!(episode.longest_wait >= 3_000 * MS && episode.start + 10 * MS >= start, "{episode:#?}");
    assert_eq!(series(&registry, "glasspool_finding_active"), [""; 0]);

    drop(pool);
    eventually("the pool is freed", || registry.snapshot()[0].core_threads == 0);
    assert!(series(&registry, "glasspool_finding_seconds_total").contains(&"stalled".to_owned()));
}

#[test]
fn with_the_monitor_off_nothing_is_kept_until_it_is_switched_on() {
    let (pool, events, _server) = hang_on_a_socket(sized(2, Queue::Unbounded).monitor(false));
    eventually("a call finds the stall by itself", || {
        pool.diagnose().first().is_some_and(|first| first.code == Stalled)
    });
    assert_eq!(pool.episodes(), []);

    pool.reconfigure(|config| config.monitor = true).unwrap();
    await_began(&events, Stalled);
    pool.reconfigure(|config| config.monitor = false).unwrap();
    eventually("the episode is closed", || pool.episodes()[0].end.is_some());
}

#[test]
fn an_observer_that_blocks_on_a_finding_holds_up_no_other_pool() {
    let (gate, stuck) = (Gate::default(), || sized(1, Queue::Unbounded).stuck_after(MS));
    let observer = gate.clone();
    let blocked = stuck().observer(move |event| {
        if let EventKind::FindingBegan { .. } = event.kind() {
            observer.pass();
        }
    });
    let (blocked, other) = (blocked.build().unwrap(), stuck().build().unwrap());
    let first = occupy(&blocked, 1, 0);
    gate.await_arrivals(1);
    let second = occupy(&other, 1, 0);
    eventually("the other pool has an episode", || !other.episodes().is_empty());
    [gate, first, second].iter().for_each(Gate::open);
}

#[test]
fn a_failures_message_stays_text_of_bounded_length() {
    let pool = sized(1, Queue::Unbounded).build().unwrap();
    let events = pool.subscribe(100_000);
    let _client = Clients::start(1, &pool, |pool| {
        let fail = || (current::sleep(20 * MS), current::fail(format!("line\nbreak {}", "x".repeat(100_000))));
        _ = pool.task("sync").submit(fail).unwrap().join();
    });
    await_began(&events, TasksFailing);
    let finding = find(pool.diagnose(), TasksFailing);
    assert_says(&finding, r#""line\nbreak xxx"#);
    assert!(finding.to_string().len() < 2_000, "{finding}");
}

#[test]
fn a_thread_that_block_holds_is_named_while_it_waits() {
    let pool = sized(1, Queue::Handoff).rejection(Rejection::Block(GUARD)).build().unwrap();
    let (events, gate, own) = (pool.subscribe(100), occupy(&pool, 1, 0), pool.clone());
    std::thread::Builder::new().name("reactor".into()).spawn(move || own.task("late").execute(|| ())).unwrap();
    await_began(&events, CallersHeld);
    let finding = find(pool.diagnose(), CallersHeld);
    assert_says(&finding, "Block holds up the thread \"reactor\"");
    assert_eq!((&*finding.culprits[0].name, finding.culprits[0].call_site.file()), ("late", file!()));
    gate.open();
}

#[test]
fn a_backlog_whose_callers_gave_up_is_abandoned_work() {
    let pool = sized(1, Queue::Unbounded).build().unwrap();
    let (events, gate) = (pool.subscribe(100_000), occupy(&pool, 1, 0));
    for _ in 0..1_000 {
        let task = pool.task("search").submit(|| current::sleep(20 * MS)).unwrap();
        assert!(task.join_timeout(std::time::Duration::ZERO).is_err());
    }
    gate.open();
    await_began(&events, WorkAbandoned);
    assert_eq!(find(pool.diagnose(), WorkAbandoned).culprits[0].name, "search");
    pool.shutdown_now();
}

#[test]
fn a_timer_that_holds_a_shutdown_is_named() {
    let pool = ScheduledPool::builder("pool", 1).build().unwrap();
    let (events, task) = (pool.subscribe(100), pool.task("expire").schedule(100 * GUARD, || ()).unwrap());
    pool.shutdown();
    await_began(&events, ShutdownHeld);
    let finding = find(pool.diagnose(), ShutdownHeld);
    assert_eq!((&*finding.culprits[0].name, finding.culprits[0].call_site.file()), ("expire", file!()));
    task.cancel();
    eventually("the episode ends with the pool", || pool.episodes()[0].end.is_some());
    assert_eq!(pool.diagnose(), []);
}
