//! [`Config`] as a file spells it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Config, Growth, Queue, Rejection, thread_counts};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Config", default = "ConfigFile::defaults", deny_unknown_fields)]
pub(super) struct ConfigFile {
    core_threads: Option<usize>,
    max_threads: Option<usize>,
    #[serde(with = "humantime_serde")]
    keep_alive: Duration,
    core_timeout: bool,
    queue: Queue,
    growth: Growth,
    rejection: Policy,
    #[serde(with = "humantime_serde")]
    queue_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    run_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    stuck_after: Duration,
    #[serde(with = "humantime_serde")]
    wait_target: Duration,
    expect_backlog: bool,
    monitor: bool,
    limit_running: BTreeMap<String, usize>,
    limit_queued: BTreeMap<String, usize>,
    limit_queued_per_key: Option<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Policy {
    Abort,
    CallerRuns,
    Discard,
    DiscardOldest,
    Block(#[serde(with = "humantime_serde")] Duration),
    /// Written as `"custom"`, and never read: a file cannot hold a closure.
    #[serde(skip_deserializing)]
    Custom,
}

impl ConfigFile {
    fn defaults() -> Self {
        // Each size defaults by the other, so neither is filled in until both have been read.
        Self { core_threads: None, max_threads: None, ..Config::default().into() }
    }
}

impl From<Config> for ConfigFile {
    fn from(config: Config) -> Self {
        let Config { keep_alive, core_timeout, queue, growth, queue_timeout, run_timeout, stuck_after, .. } = config;
        Self {
            core_threads: Some(config.core_threads),
            max_threads: Some(config.max_threads),
            rejection: match config.rejection {
                Rejection::Abort => Policy::Abort,
                Rejection::CallerRuns => Policy::CallerRuns,
                Rejection::Discard => Policy::Discard,
                Rejection::DiscardOldest => Policy::DiscardOldest,
                Rejection::Block(limit) => Policy::Block(limit),
                Rejection::Custom(_) => Policy::Custom,
            },
            keep_alive,
            core_timeout,
            queue,
            growth,
            queue_timeout,
            run_timeout,
            stuck_after,
            wait_target: config.wait_target,
            expect_backlog: config.expect_backlog,
            monitor: config.monitor,
            limit_running: config.limit_running,
            limit_queued: config.limit_queued,
            limit_queued_per_key: config.limit_queued_per_key,
        }
    }
}

impl From<ConfigFile> for Config {
    fn from(file: ConfigFile) -> Self {
        let ConfigFile { keep_alive, core_timeout, queue, growth, queue_timeout, run_timeout, stuck_after, .. } = file;
        let (core_threads, max_threads) = thread_counts(file.core_threads, file.max_threads);
        let rejection = match file.rejection {
            Policy::Abort | Policy::Custom => Rejection::Abort,
            Policy::CallerRuns => Rejection::CallerRuns,
            Policy::Discard => Rejection::Discard,
            Policy::DiscardOldest => Rejection::DiscardOldest,
            Policy::Block(limit) => Rejection::Block(limit),
        };
        Self {
            core_threads,
            max_threads,
            keep_alive,
            core_timeout,
            queue,
            growth,
            rejection,
            queue_timeout,
            run_timeout,
            stuck_after,
            wait_target: file.wait_target,
            expect_backlog: file.expect_backlog,
            monitor: file.monitor,
            limit_running: file.limit_running,
            limit_queued: file.limit_queued,
            limit_queued_per_key: file.limit_queued_per_key,
        }
    }
}
