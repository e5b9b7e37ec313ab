//! Snapshots as metrics. One [`catalogue`] feeds the text page, the `metrics` facade and `docs/metrics.md`.

mod catalogue;
#[cfg(test)]
mod manual;
mod metric;
#[cfg(feature = "prometheus")]
pub mod prometheus;
mod publisher;
mod sent;

pub use catalogue::HISTOGRAMS;
pub use publisher::{Publisher, PublisherHandle};
