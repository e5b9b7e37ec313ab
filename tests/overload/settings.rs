//! The settings for overload, and what a pool that uses none of them says.

use glasspool::Queue;

use crate::rig::{at_rest, fixed, occupy};

#[test]
fn settings_that_make_no_sense_are_errors_that_say_why() {
    let error = fixed(1).shed_load(true).expect_backlog(true).build().unwrap_err();
    assert!(error.setting() == "shed_load" && error.to_string().contains("expect_backlog"), "{error}");
    assert_eq!(fixed(1).limit_running_per_tenant(0).build().unwrap_err().setting(), "limit_running_per_tenant");
}

#[cfg(feature = "serde")]
#[test]
fn they_come_from_a_file() {
    let config = toml::from_str("Shed-Load = 'yes'\nlimit_running_per_tenant = '3'").unwrap();
    let config = fixed(1).config(config).build().unwrap().config();
    assert_eq!((config.shed_load, config.limit_running_per_tenant), (true, Some(3)));
}

#[test]
fn any_full_pool_says_when_to_retry_and_one_that_is_shut_down_does_not() {
    let pool = fixed(1).queue(Queue::Bounded(10)).build().unwrap();
    pool.execute(|| std::thread::sleep(std::time::Duration::from_millis(10))).unwrap();
    let run = at_rest(&pool).busy;
    let gate = occupy(&pool, 1);
    let wait = (0..11).find_map(|_| pool.execute(|| ()).err()).unwrap().retry_after().unwrap();
    assert!((9 * run..11 * run).contains(&wait), "{wait:?} for ten runs of {run:?}");
    pool.shutdown();
    assert_eq!(pool.execute(|| ()).unwrap_err().retry_after(), None);
    gate.open();
}
