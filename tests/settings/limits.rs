//! The rules for task limits and the wait target.

use std::time::Duration;

use glasspool::{Config, ConfigError, ThreadPool};

use crate::formats::{toml, with};

fn check(config: Config) -> Result<(), ConfigError> {
    ThreadPool::builder("limited").config(config).build().map(drop)
}

#[test]
fn a_limit_that_cannot_apply_is_refused() {
    let long_name = format!("limit_running.{} = 1", "x".repeat(129));
    for (text, setting, cause) in [
        ("limit_running.resize = 0", "limit_running", "zero for the task \"resize\""),
        ("limit_queued._other = 1", "limit_queued", "name one task"),
        ("limit_queued.'' = 1", "limit_queued", "empty"),
        (r"limit_running.'a\b' = 1", "limit_running", "backslashes"),
        (&long_name, "limit_running", "too long"),
        ("limit_queued_per_key = 0", "limit_queued_per_key", "zero"),
    ] {
        let error = check(toml(text).unwrap()).unwrap_err();
        assert!(error.setting() == setting && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(check(with(|config| config.wait_target = Duration::ZERO)).unwrap_err().setting(), "wait_target");
}

#[test]
fn the_two_kinds_of_limit_share_32_names() {
    let limits = |names: std::ops::Range<usize>| names.map(|name| (name.to_string(), 1)).collect();
    let up_to = |end| with(|config| (config.limit_running, config.limit_queued) = (limits(0..20), limits(10..end)));
    assert_eq!(check(up_to(32)), Ok(()));
    assert!(check(up_to(33)).unwrap_err().to_string().contains("more than 32 tasks"));
}
