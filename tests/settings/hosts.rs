//! Settings inside a host's own.

#[path = "../memory/isolation.rs"]
mod isolation;

use std::collections::BTreeMap;
use std::time::Duration;

use figment::Figment;
use figment::providers::{Env, Serialized};
use glasspool::{Config, Growth, Queue, Rejection};
use serde::Deserialize;

use crate::formats::*;

#[derive(Debug, PartialEq, Deserialize)]
struct Nested {
    pool: Config,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Flat {
    #[serde(flatten)]
    pool: Config,
    #[serde(flatten)]
    rest: BTreeMap<String, u16>,
}

fn expected() -> Config {
    with(|config| {
        (config.core_threads, config.max_threads, config.queue) = (2, 8, Queue::Bounded(100));
        config.rejection = Rejection::Block(Duration::from_millis(250));
    })
}

#[test]
fn flattened_settings_take_their_keys_in_any_spelling_and_leave_the_rest() {
    let expected = Ok(Flat { pool: expected(), rest: [("port".to_owned(), 80)].into() });
    assert_eq!(toml("core-threads = 2\nmaxThreads = '8'\nport = 80\nQUEUE = 100\nRejection.block = '250ms'"), expected);
    assert_eq!(
        yaml("Core Threads: 2\nMAX_THREADS: 8\nport: 80\nqueue: {bounded: 100}\nrejection: block 250ms"),
        expected
    );
    for reading in as_text::<Flat>("keep-alive", "30") {
        assert!(reading.unwrap_err().contains("keep_alive: a unit is missing"));
    }
}

#[test]
fn environment_variables() {
    let variables = [
        ("APP_POOL__CORE_THREADS", "2"),
        ("APP_POOL__MAX_THREADS", "\"8\""),
        ("APP_POOL__QUEUE", "100"),
        ("APP_POOL__REJECTION__BLOCK", "250ms"),
        ("APP_POOL__RUN_TIMEOUT", ""),
        ("APP_POOL__MONITOR", "ON"),
    ];
    isolation::alone_with(&variables, || {
        let pool = Env::prefixed("APP_POOL__").split("__");
        assert_eq!(Figment::from(Env::prefixed("APP_").split("__")).extract(), Ok(Nested { pool: expected() }));
        assert_eq!(Figment::from(&pool).extract::<Flat>().unwrap().pool, expected());
        assert_eq!(Figment::from(Serialized::defaults(Config::default())).merge(pool).extract(), Ok(expected()));
    });
}

#[test]
fn a_queue_and_a_growth_read_the_same_on_their_own() {
    assert_eq!(yaml("[100, Hand-Off, !bounded 2]"), Ok([Queue::Bounded(100), Queue::Handoff, Queue::Bounded(2)]));
    assert_eq!(json(r#""BeforeQueueing""#), Ok(Growth::BeforeQueueing));
    assert_eq!(
        postcard::from_bytes(&[0, 100, 1, 1]),
        Ok((Queue::Bounded(100), Queue::Unbounded, Growth::BeforeQueueing))
    );
}
