//! The part of `/pools.json` that is shown as text. A key that an earlier release lacks has a default.

use serde::Deserialize;

use crate::record::model::{Change, Contents, Episode, Finding, Process, RecordStatus, Time};

#[derive(Deserialize)]
pub(crate) struct Report {
    pub(crate) time: Time,
    pub(crate) process: Option<Process>,
    pub(crate) uptime_seconds: Option<f64>,
    pub(crate) pools: Vec<Source>,
    #[serde(default)]
    pub(crate) executors: Vec<Source>,
    #[serde(default)]
    pub(crate) changes: Vec<Change>,
    pub(crate) record: Option<RecordStatus>,
    #[serde(default)]
    pub(crate) earlier: Contents,
}

/// A pool or a watched executor.
#[derive(Deserialize)]
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) findings: Vec<Finding>,
    #[serde(default)]
    pub(crate) episodes: Vec<Episode>,
    /// A pool has these.
    #[serde(default)]
    pub(crate) stats: Stats,
    /// An executor has this instead: how it is doing, in words.
    #[serde(default)]
    pub(crate) line: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Stats {
    pub(crate) state: String,
    pub(crate) threads: usize,
    pub(crate) active_threads: usize,
    pub(crate) max_threads: usize,
    pub(crate) queued: usize,
    pub(crate) queue_capacity: Option<usize>,
    pub(crate) oldest_queued_seconds: f64,
    pub(crate) succeeded: u64,
    pub(crate) failed: u64,
    pub(crate) panicked: u64,
    pub(crate) rejected: u64,
    pub(crate) evicted: u64,
    pub(crate) expired: u64,
}

impl Report {
    pub(crate) fn sources(&self) -> impl Iterator<Item = &Source> + Clone {
        self.pools.iter().chain(&self.executors)
    }

    pub(crate) fn troubled(&self) -> impl Iterator<Item = &Source> {
        self.sources().filter(|source| !source.findings.is_empty())
    }
}
