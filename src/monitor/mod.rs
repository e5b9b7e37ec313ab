//! The monitor: one thread for the process, which watches every pool that has work and each [`executor`] that it is
//! given, and remembers what it saw.
//!
//! A task's path only checks a flag, to wake it if it sleeps. It runs no user code, and leaves stacks to a brief thread.
//! A few times a second it takes a [sample](sampler)
//! of each such source and gives it to that source's [`Tracker`](tracker::Tracker), which asks the rules in
//! [`diagnosis`](crate::diagnosis) and keeps the findings, episodes and history. The functions here read those.

mod active;
mod cpu;
mod episode;
pub(crate) mod executor;
mod history;
mod listener;
mod on_demand;
mod pauses;
mod sampler;
mod stacks;
#[cfg(test)]
mod tests;
mod thread;
mod tracker;
mod watch;

use std::time::{Duration, SystemTime};

pub use episode::{Episode, LostWork, WorkerTime};
pub(crate) use history::Point;
pub(crate) use listener::{Listener, Status};
#[cfg(feature = "http")]
pub(crate) use on_demand::current_findings;
pub(crate) use on_demand::{diagnose, worker_stacks};
pub(crate) use thread::{forget, on_activity, overdue};

use crate::clock::{Stamp, saturating_nanos};
use crate::engine::Engine;
use crate::stats::FindingStats;

/// The last sixteen, oldest first. Empty for a pool that the monitor has never watched.
pub(crate) fn episodes(engine: &Engine) -> Vec<Episode> {
    thread::find(engine.id).and_then(|watch| watch.read(|tracker| tracker.episodes.list())).unwrap_or_default()
}

/// Up to ten minutes, at a point a second and oldest first. Empty for a pool that the monitor has never watched.
#[cfg_attr(not(feature = "http"), allow(dead_code, reason = "only the live page reads it"))]
pub(crate) fn history(engine: &Engine) -> Vec<Point> {
    thread::find(engine.id).and_then(|watch| watch.history(engine)).unwrap_or_default()
}

/// What the metrics show of the findings.
pub(crate) fn finding_stats(engine: &Engine) -> FindingStats {
    thread::find(engine.id).and_then(|watch| watch.read(tracker::Tracker::stats)).unwrap_or_default()
}

/// The monotonic clock, as snapshots have it.
fn now() -> Duration {
    Stamp::now().since(Stamp::default())
}

fn wall_time(at: Duration) -> SystemTime {
    Stamp(saturating_nanos(at)).wall_time().unwrap_or(SystemTime::UNIX_EPOCH)
}
