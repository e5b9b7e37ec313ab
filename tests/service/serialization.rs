//! The feature `serde`: settings from a file, and statistics and events as JSON.

use std::time::Duration;

use glasspool::{Config, Growth, Queue, Rejection, current};
use serde_json::{Value, json, to_value};

use crate::rig::*;

fn parse(text: &str) -> Config {
    toml::from_str(text).unwrap()
}

#[test]
fn every_setting_can_be_read_from_a_file() {
    let text = r#"
        core_threads = 2
        max_threads = 8
        keep_alive = "30s"
        core_timeout = true
        queue = { bounded = 100 }
        growth = "before_queueing"
        rejection = { block = "250ms" }
        queue_timeout = "1m 30s"
        run_timeout = "1h"
        stuck_after = "5ms"
    "#;
    let sizes = sized(2, 8, Queue::Bounded(100)).growth(Growth::BeforeQueueing).core_timeout(true);
    let limits = sizes.keep_alive(Duration::from_secs(30)).rejection(Rejection::Block(Duration::from_millis(250)));
    let expected = limits.queue_timeout(Duration::from_secs(90)).run_timeout(HOUR).stuck_after(BRIEF);
    assert_eq!(parse(text), expected.build().unwrap().config());
}

#[test]
fn a_missing_key_takes_the_builders_default() {
    assert_eq!(parse(""), Config::default());
    assert_eq!((parse("max_threads = 1").core_threads, parse("core_threads = 99").max_threads), (1, 99));
}

#[test]
fn a_mistake_is_an_error_that_names_it() {
    let mistakes = [
        ("max_thread = 4", "unknown field `max_thread`"),
        ("queue = \"endless\"", "unknown variant `endless`"),
        ("rejection = \"custom\"", "unknown variant `custom`"),
        ("keep_alive = 30", "expected a duration"),
        ("keep_alive = \"30\"", "expected a duration"),
        ("core_threads = -1", "core_threads = -1"),
    ];
    for (text, cause) in mistakes {
        let error = toml::from_str::<Config>(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn settings_survive_a_round_trip() {
    use Rejection::*;
    let queues = [Queue::Bounded(3), Queue::Unbounded, Queue::Handoff].into_iter().cycle();
    let times = [Duration::ZERO, Duration::from_nanos(1_500_000_001), Duration::MAX].into_iter().cycle();
    let policies = [Abort, CallerRuns, Discard, DiscardOldest, Block(BRIEF), Block(Duration::MAX)];
    for ((rejection, queue), time) in policies.into_iter().zip(queues).zip(times) {
        let mut config = Config::default();
        (config.rejection, config.queue, config.keep_alive, config.run_timeout) = (rejection, queue, time, Some(time));
        assert_eq!(parse(&toml::to_string(&config).unwrap()), config);
        assert_eq!(serde_json::from_value::<Config>(to_value(&config).unwrap()).unwrap(), config);
    }
}

#[test]
fn stats_serialize_with_the_metrics_labels_and_in_seconds() {
    let pool = fixed(1).keep_alive(Duration::from_millis(1500)).build().unwrap();
    pool.task("t").execute(|| current::fail("bad")).unwrap();
    finish(&pool);
    pool.task("t").execute(|| ()).unwrap_err();
    let stats = to_value(pool.stats()).unwrap();
    let expected = [
        ("/state", json!("terminated")),
        ("/keep_alive_seconds", json!(1.5)),
        ("/queue_capacity", Value::Null),
        ("/worker_starts/core", json!(1)),
        ("/tasks/1/name", json!("t")),
        ("/tasks/1/finished/failed", json!(1)),
        ("/tasks/1/rejected/shutdown~1returned", json!(1)),
        ("/run_time/count", json!(1)),
    ];
    for (path, value) in expected {
        assert_eq!(stats.pointer(path), Some(&value), "{path} in {stats:#}");
    }
}

#[test]
fn events_serialize_flat_with_their_kind() {
    let pool = fixed(1).build().unwrap();
    let events = pool.subscribe(64);
    pool.reconfigure(|config| config.rejection = Rejection::custom(|_, _| Ok(()))).unwrap();
    pool.task("t").execute(|| current::fail("bad")).unwrap();
    finish(&pool);
    let events = Vec::from_iter(events.map(|event| to_value(event).unwrap()));
    let fields = |kind: &str, paths: &[&str]| {
        let event = events.iter().find(|event| event["kind"] == kind).unwrap();
        assert!(event["time"].as_f64() > Some(1e9), "{event}");
        Value::from_iter(paths.iter().map(|path| event.pointer(path).cloned()))
    };
    assert_eq!(fields("reconfigured", &["/pool", "/sequence", "/new/rejection"]), json!(["p", 0, "custom"]));
    assert_eq!(fields("task_finished", &["/task", "/outcome", "/message"]), json!(["t", "failed", "bad"]));
    assert_eq!(fields("state_changed", &["/from", "/to"]), json!(["running", "shutdown"]));
}
