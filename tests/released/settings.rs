//! Settings that the first release stored.

use std::time::Duration;

use glasspool::{Config, Growth, Queue, Rejection};
use serde_json::Value;

use crate::fixture;

const TOML_SEPARATOR: &str = "\n# ---\n\n";

/// The settings in the fixtures, in order. Between them they have every variant, and durations of every form.
///
/// `Rejection::Custom` is left out: a file cannot hold a closure, so the first release could not read it back either.
fn cases() -> Vec<Config> {
    use Rejection::*;
    let times = [
        Duration::from_secs(90),
        Duration::ZERO,
        Duration::from_nanos(1_500_001_001),
        Duration::from_secs(400 * 86_400 + 3661),
        Duration::MAX,
    ];
    let policies = [Abort, CallerRuns, Discard, DiscardOldest].into_iter().chain(times.map(Block));
    let case = |(n, rejection): (usize, Rejection)| {
        let time = |offset: usize| times[(n + offset) % times.len()];
        let mut config = Config::default();
        (config.core_threads, config.max_threads) = (n, 32_768 >> n);
        (config.keep_alive, config.stuck_after) = (time(0), time(1));
        config.core_timeout = n % 4 < 2;
        config.queue = [Queue::Bounded(100 + n), Queue::Unbounded, Queue::Handoff][n % 3];
        config.growth = [Growth::WhenQueueFull, Growth::BeforeQueueing][n % 2];
        config.rejection = rejection;
        config.queue_timeout = (n % 3 != 0).then(|| time(2));
        config.run_timeout = (n % 4 != 0).then(|| time(3));
        config
    };
    policies.enumerate().map(case).collect()
}

fn released_json() -> String {
    let lines = cases().into_iter().map(|config| serde_json::to_string(&config).unwrap() + "\n");
    fixture::released("settings.jsonl", &String::from_iter(lines))
}

#[test]
fn settings_stored_as_toml_read_the_same() {
    let today = Vec::from_iter(cases().iter().map(|config| toml::to_string(config).unwrap()));
    let released = fixture::released("settings.toml", &today.join(TOML_SEPARATOR));
    let read = released.split(TOML_SEPARATOR).map(|text| toml::from_str::<Config>(text).unwrap());
    assert_eq!(Vec::from_iter(read), cases());
}

#[test]
fn settings_stored_as_json_read_the_same_and_are_written_with_the_same_values() {
    let released = released_json();
    assert_eq!(Vec::from_iter(released.lines().map(|line| serde_json::from_str::<Config>(line).unwrap())), cases());

    for (line, config) in released.lines().zip(cases()) {
        let today = serde_json::to_value(config).unwrap();
        for (key, value) in serde_json::from_str::<serde_json::Map<String, Value>>(line).unwrap() {
            assert_eq!(today.get(&key), Some(&value), "{key} in {today}");
        }
    }
}

#[test]
fn a_key_that_a_file_leaves_out_has_the_released_default() {
    // The sizes are given because their default depends on the machine.
    let sparse: Config = toml::from_str("core_threads = 2\nmax_threads = 8").unwrap();
    let released = fixture::released("defaults.toml", &toml::to_string(&sparse).unwrap());
    assert_eq!(sparse, toml::from_str(&released).unwrap());
    assert_eq!((sparse.queue_timeout, sparse.run_timeout), (None, None));
}
