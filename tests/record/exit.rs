//! A process that stops of its own accord leaves whole episodes.

use std::time::Duration;

use glasspool::Registry;
use tempfile::tempdir;

use crate::service::{self, Service};
use crate::stage::*;

#[test]
fn an_exit_ends_the_open_episode_on_disk() {
    service::take_over_if_child();
    let folder = tempdir().unwrap();
    let mut service = Service::start(folder.path());
    service.order("hang");
    service.until("there is a finding", |it| !it.codes.is_empty());
    service.exit();
    let left = report(&folder);
    assert!(list(&left["episodes"]).len() == 1 && left["episodes"][0]["end"].is_number(), "{left}");
}

#[test]
fn a_graceful_shutdown_returns_with_the_episode_ended_on_disk() {
    let (folder, registry) = (tempdir().unwrap(), Registry::new());
    registry.record_to(&folder).unwrap();
    let _stuck = Stuck::new("db", "charge", &registry);
    futures_lite::future::block_on(registry.shutdown_gracefully(Duration::from_millis(10))).unwrap_err();
    let left = report(&folder);
    assert!(list(&left["episodes"]).len() == 1 && left["episodes"][0]["end"].is_number(), "{left}");
}
