//! The numbers that a pool keeps, and the snapshots that exporters read.
//!
//! Workers write to a [`Block`] each, and everything rarer goes to the pool's [`Ledger`]. A snapshot sums them.

mod block;
mod counts;
mod histogram;
mod ledger;
mod merge;
mod peak;
mod schedule;
mod snapshot;
mod stripes;

pub(crate) use block::{Block, Running, Totals};
pub use counts::Counts;
pub use histogram::{BUCKETS, Histogram};
pub(crate) use ledger::Ledger;
pub(crate) use peak::Peak;
pub(crate) use schedule::{JobHealth, ScheduleBook};
pub use snapshot::{ScheduleStats, Stats, TaskInfo, TaskStats};
