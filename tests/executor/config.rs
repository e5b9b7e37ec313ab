//! Defaults, and the settings that are refused.

use std::time::Duration;

use glasspool::{Builder, Config, ConfigError, Growth, Queue, Rejection, ThreadPool};

use crate::rig::*;

fn config_of(builder: Builder) -> Config {
    builder.build().unwrap().config()
}

fn sizes(builder: Builder) -> (usize, usize, Queue) {
    let config = config_of(builder);
    (config.core_threads, config.max_threads, config.queue)
}

#[track_caller]
fn assert_names(error: ConfigError, setting: &str) {
    assert_eq!(error.setting(), setting, "{error}");
    assert!(error.to_string().contains(setting), "{error}");
}

#[test]
fn the_defaults_are_as_documented() {
    let (cpus, queue) = (std::thread::available_parallelism().unwrap().get(), Queue::Bounded(1024));
    let plain = || ThreadPool::builder("p");
    let config = config_of(plain());
    assert_eq!(config, Config::default());
    assert_eq!((config.keep_alive, config.core_timeout), (Duration::from_secs(60), false));
    assert_eq!((config.growth, config.rejection), (Growth::WhenQueueFull, Rejection::Abort));
    assert_eq!(sizes(plain()), (cpus, cpus, queue));
    assert_eq!(sizes(plain().max_threads(1)), (1, 1, queue));
    assert_eq!(sizes(plain().max_threads(32_768)), (cpus, 32_768, queue));
    assert_eq!(sizes(plain().core_threads(7)), (7, 7, queue));
    assert_eq!(sizes(plain().core_threads(0)), (0, 1, queue));
    assert_eq!(sizes(ThreadPool::fixed("p", 3)), (3, 3, Queue::Unbounded));
    assert_eq!(sizes(ThreadPool::single("p")), (1, 1, Queue::Unbounded));
    assert_eq!(sizes(ThreadPool::cached("p")), (0, 32_768, Queue::Handoff));
}

#[test]
fn a_config_sets_everything_at_once_and_later_calls_win() {
    let builder = sized(2, 5, Queue::Bounded(9)).keep_alive(HOUR).core_timeout(true).growth(Growth::BeforeQueueing);
    let config = config_of(builder.rejection(Rejection::custom(|_, _| Ok(()))));
    assert_eq!(config_of(ThreadPool::cached("p").config(config.clone())), config);
    assert_eq!(sizes(ThreadPool::builder("p").config(config).max_threads(6)), (2, 6, Queue::Bounded(9)));
}

#[test]
fn a_bad_setting_is_refused_by_name_when_building_and_when_reconfiguring() {
    let mistakes: [(Change, &str); 8] = [
        (|config| config.core_threads = 3, "core_threads"),
        (|config| (config.core_threads, config.max_threads) = (0, 0), "max_threads"),
        (|config| config.max_threads = 32_769, "max_threads"),
        (|config| config.max_threads = usize::MAX, "max_threads"),
        (|config| config.queue = Queue::Bounded(0), "queue"),
        (|config| (config.keep_alive, config.core_timeout) = (Duration::ZERO, true), "keep_alive"),
        (|config| config.queue_timeout = Some(Duration::ZERO), "queue_timeout"),
        (|config| config.run_timeout = Some(Duration::ZERO), "run_timeout"),
    ];
    let pool = fixed(2).build().unwrap();
    let before = pool.config();
    for (mistake, setting) in mistakes {
        let mut config = before.clone();
        mistake(&mut config);
        assert_names(fixed(2).config(config).build().unwrap_err(), setting);
        assert_names(pool.reconfigure(mistake).unwrap_err(), setting);
        assert_eq!(pool.config(), before);
    }
}

#[test]
fn a_core_size_past_the_limit_is_not_blamed_on_a_maximum_that_was_never_set() {
    assert_names(ThreadPool::builder("p").core_threads(32_769).build().unwrap_err(), "core_threads");
}

#[test]
fn discard_oldest_is_refused_with_a_handoff_queue() {
    assert_names(ThreadPool::cached("p").rejection(Rejection::DiscardOldest).build().unwrap_err(), "rejection");
    let pool = ThreadPool::cached("p").build().unwrap();
    assert_names(pool.reconfigure(|config| config.rejection = Rejection::DiscardOldest).unwrap_err(), "rejection");
}

#[test]
fn single_cannot_be_resized() {
    let single = || ThreadPool::single("p");
    assert_names(single().max_threads(2).build().unwrap_err(), "max_threads");
    let pool = single().build().unwrap();
    assert_names(pool.reconfigure(|config| config.max_threads = 2).unwrap_err(), "max_threads");
    assert_names(pool.reconfigure(|config| config.core_threads = 0).unwrap_err(), "core_threads");
    pool.reconfigure(|config| config.queue = Queue::Bounded(4)).unwrap();
}

#[test]
fn a_live_pool_cannot_switch_to_or_from_a_handoff_queue() {
    for (from, to) in [(Queue::Handoff, Queue::Unbounded), (Queue::Bounded(1), Queue::Handoff)] {
        assert_names(sized(1, 1, from).build().unwrap().reconfigure(|config| config.queue = to).unwrap_err(), "queue");
    }
}

#[test]
fn a_name_must_fit_a_label() {
    for name in ["", &"x".repeat(129), &"é".repeat(65), "a\nb", "a\0b", "a\u{85}b", "a\\b"] {
        assert_names(ThreadPool::builder(name).build().unwrap_err(), "name");
    }
    for name in [&"é".repeat(64), "<b> \"quoted\" {x=1}"] {
        let pool = ThreadPool::builder(name).build().unwrap();
        assert_eq!((pool.name(), run(&pool, thread_name)), (name, format!("{name}-1")));
    }
}

#[test]
fn the_longest_duration_means_never_everywhere() {
    let never = Duration::MAX;
    let builder = fixed(1).keep_alive(never).core_timeout(true).queue_timeout(never).run_timeout(never);
    let (pool, gate) = busy(builder.stuck_after(never).rejection(Rejection::Block(never)));
    let queued = pool.task("t").queue_timeout(never).run_timeout(never).submit(|| 7).unwrap();
    gate.open();
    assert_eq!(queued.join_timeout(never).unwrap(), Ok(7));
    pool.wait_idle(never).unwrap();
    assert_eq!((pool.stats().succeeded, pool.stats().keep_alive), (2, never));
    pool.shutdown();
    pool.await_termination(never).unwrap();
}
