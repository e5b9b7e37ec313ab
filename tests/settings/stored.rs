//! What a release has stored reads whole. The files in `version_1` were written by 0.1.0, and must never change.

use std::time::Duration;

use glasspool::{Config, Growth, Queue, Rejection};
use serde::{Deserialize, Serialize};

use crate::formats::*;

/// Has data after each `Config`, which a positional format would misread if a field too many were taken.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Host {
    a: u8,
    pools: Vec<Config>,
    z: String,
}

fn version_1() -> Host {
    let pool = |time, queue, growth, block| {
        with(|config| {
            (config.core_threads, config.max_threads, config.core_timeout) = (2, 8, true);
            (config.keep_alive, config.run_timeout, config.stuck_after) = (time, Some(time), time);
            (config.queue, config.growth, config.rejection) = (queue, growth, Rejection::Block(block));
        })
    };
    let forty_days = Duration::new(40 * 86_400, 1_001_001);
    let pools = vec![
        pool(forty_days, Queue::Bounded(100), Growth::WhenQueueFull, Duration::from_millis(250)),
        pool(Duration::MAX, Queue::Unbounded, Growth::BeforeQueueing, Duration::MAX),
    ];
    Host { a: 7, pools, z: "end".to_owned() }
}

fn version_2() -> Config {
    with(|config| {
        (config.core_threads, config.max_threads, config.growth) = (2, 8, Growth::Adaptive);
        (config.wait_target, config.expect_backlog, config.monitor) = (Duration::from_secs(1), true, false);
        (config.limit_running, config.limit_queued) = ([("A-b".into(), 3)].into(), [("c.d".into(), 4)].into());
        config.limit_queued_per_key = Some(5);
    })
}

#[test]
fn version_1_reads_whole_inside_a_hosts_data() {
    assert_eq!(postcard::from_bytes(include_bytes!("version_1/host.postcard")), Ok(version_1()));
    assert_eq!(json(include_str!("version_1/host.json")), Ok(version_1()));
    assert_eq!(yaml(include_str!("version_1/host.yaml")), Ok(version_1()));
}

#[test]
fn version_2_keeps_its_layout() {
    let bytes = b"\x01\x02\x01\x08\x021m\x00\x00\x80\x08\x02\x00\x00\x00\x051m;v2\x021s\x01\x00\x01\x03A-b\x03\x01\x03c.d\x04\x01\x05";
    assert_eq!(postcard::to_allocvec(&version_2()).unwrap(), bytes);
    assert_eq!(postcard::from_bytes(bytes), Ok(version_2()));
    for cut in 0..bytes.len() {
        assert!(postcard::from_bytes::<Config>(&bytes[..cut]).is_err(), "cut at {cut}");
    }
}

#[test]
fn every_setting_survives_each_format() {
    let mut host = version_1();
    host.pools.insert(1, version_2());
    assert_eq!(postcard::from_bytes(&postcard::to_allocvec(&host).unwrap()).as_ref(), Ok(&host));
    assert_eq!(json(&serde_json::to_string(&host).unwrap()).as_ref(), Ok(&host));
    assert_eq!(yaml(&serde_yaml::to_string(&host).unwrap()).as_ref(), Ok(&host));
    assert_eq!(toml(&toml::to_string(&host).unwrap()).as_ref(), Ok(&host));
}

#[test]
fn durations_of_every_size_read_as_they_were_written() {
    let mut random = fastrand::Rng::with_seed(1);
    for shift in (0..64).cycle().take(2000) {
        let duration = Duration::new(random.u64(..) >> shift, random.u32(..1_000_000_000));
        let config = with(|config| config.run_timeout = Some(duration));
        assert_eq!(json(&serde_json::to_string(&config).unwrap()), Ok(config));
    }
}
