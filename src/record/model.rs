//! What a record holds, as plain data that can be read back.
//!
//! These types are a stored format, so they are kept apart from the public ones, which may change. A key is never
//! renamed or given another meaning, and one that is added has a default. Codes are text, since a later release may have
//! more. `/pools.json` has the same keys, so the same types read that too.

use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::diagnosis::HeavyTenant;

/// Unix seconds.
pub(crate) type Time = f64;

/// To the millisecond, which JSON carries exactly.
pub(crate) fn time(at: SystemTime) -> Time {
    (crate::clock::unix_seconds(at) * 1e3).round() / 1e3
}

/// One run of a program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Process {
    /// Random, since in a container every run has the same `pid`.
    pub(crate) id: String,
    pub(crate) pid: u32,
    pub(crate) host: String,
    pub(crate) start: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Episode {
    pub(crate) start: Time,
    pub(crate) end: Option<Time>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) lost: Vec<LostWork>,
    pub(crate) longest_wait_seconds: f64,
    pub(crate) holders: Vec<Holder>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tenants: Vec<Tenant>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Finding {
    pub(crate) code: String,
    pub(crate) summary: String,
    pub(crate) evidence: Vec<String>,
    pub(crate) culprits: Vec<Culprit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tenants: Vec<Tenant>,
    pub(crate) stacks: Vec<Stack>,
    pub(crate) advice: String,
    pub(crate) suggested_threads: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Culprit {
    pub(crate) name: String,
    pub(crate) call_site: String,
    pub(crate) running: usize,
    pub(crate) queued: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) labels: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stack {
    pub(crate) headline: String,
    pub(crate) count: usize,
    pub(crate) threads: Vec<String>,
    pub(crate) frames: Vec<Frame>,
    pub(crate) is_whole: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Frame {
    pub(crate) function: Option<String>,
    pub(crate) aliases: Vec<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) origin: Origin,
    pub(crate) is_inlined: bool,
    pub(crate) module: String,
    pub(crate) build_id: Option<String>,
    pub(crate) offset: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    Own,
    Library,
    Std,
    Pool,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LostWork {
    pub(crate) task: String,
    pub(crate) rejected: u64,
    pub(crate) evicted: u64,
    pub(crate) expired: u64,
    pub(crate) failed: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Holder {
    pub(crate) task: String,
    pub(crate) busy_seconds: f64,
    pub(crate) share: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tenant {
    pub(crate) name: String,
    pub(crate) arrived: u64,
    pub(crate) refused: u64,
    pub(crate) busy_seconds: f64,
    pub(crate) share: f64,
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { arrived, refused, share, .. } = *self;
        HeavyTenant { name: self.name.clone(), arrived, refused, busy: Default::default(), share }.fmt(f)
    }
}

/// The second that ended at `time`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Point {
    pub(crate) time: Time,
    pub(crate) threads: usize,
    pub(crate) size: usize,
    pub(crate) busy: f32,
    pub(crate) queued: u32,
    pub(crate) held: u32,
    pub(crate) finished: u32,
    pub(crate) failed: u32,
    pub(crate) rejected: u32,
    pub(crate) diverted: u32,
    pub(crate) dropped: u32,
    pub(crate) wait_seconds: f32,
    pub(crate) cpu: Option<f32>,
}

/// A change of settings that was asked for over HTTP.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Change {
    pub(crate) time: Time,
    pub(crate) process: Process,
    pub(crate) pool: String,
    pub(crate) peer: Option<String>,
    /// Whom a proxy says that it came from. Anyone can claim anything here.
    pub(crate) forwarded_for: Option<String>,
    pub(crate) settings: Vec<ChangedSetting>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ChangedSetting {
    pub(crate) key: String,
    pub(crate) old: Value,
    pub(crate) new: Value,
}

impl fmt::Display for ChangedSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} -> {}", self.key, self.old, self.new)
    }
}

/// An episode that was read from a record. If it has no `end`, it was going on at `last_seen`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecordedEpisode {
    pub(crate) id: String,
    pub(crate) process: Process,
    pub(crate) pool: String,
    /// `pool`, or the kind of a watched executor.
    pub(crate) kind: String,
    pub(crate) last_seen: Time,
    #[serde(flatten)]
    pub(crate) episode: Episode,
    /// It is large, so it is served only on request.
    #[serde(skip)]
    pub(crate) history: Vec<Point>,
}

/// What processes left in a folder, each list oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Contents {
    pub(crate) episodes: Vec<RecordedEpisode>,
    pub(crate) changes: Vec<Change>,
}

/// How the recording is going.
#[cfg(any(feature = "cli", feature = "http"))]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RecordStatus {
    pub(crate) folder: String,
    pub(crate) limit_bytes: u64,
    pub(crate) fault: Option<Fault>,
    /// What was passed over, and why.
    pub(crate) notes: Vec<String>,
}

/// Why nothing can be written now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Fault {
    pub(crate) since: Time,
    pub(crate) message: String,
}
