//! The numbers that a pool keeps, and the snapshots that exporters read.
//!
//! Each worker writes to [`WorkerCounters`] of its own, and everything rarer goes to the [`PoolCounters`]. A snapshot
//! sums them.

mod callers;
mod counts;
mod failures;
mod findings;
mod histogram;
mod merge;
mod peak;
mod pool;
mod schedule;
mod snapshot;
mod stripes;
mod worker;

pub(crate) use callers::HeldBy;
pub use counts::Counts;
pub(crate) use findings::FindingStats;
pub use histogram::{BUCKETS, Histogram};
pub(crate) use peak::Peak;
pub(crate) use pool::PoolCounters;
pub(crate) use schedule::{JobHealth, JobHealthTable};
pub use snapshot::{ScheduleStats, Stats, TaskInfo, TaskStats};
pub(crate) use worker::{Running, Totals, WorkerCounters};
