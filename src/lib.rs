//! A thread pool you can see into.
//!
//! [`ThreadPool`] and [`ScheduledPool`] behave like Java's `ThreadPoolExecutor` and `ScheduledThreadPoolExecutor`.
//! They time every task, report every transition as a metric and an [`Event`], and name the cause of an incident in a
//! [`Finding`].
//!
//! ```
//! use glasspool::{Queue, ThreadPool};
//!
//! let pool = ThreadPool::builder("images").core_threads(2).max_threads(8).queue(Queue::Bounded(100)).build()?;
//! let thumbnail = pool.task("resize").submit(|| 1024 / 8)?;
//! assert_eq!(thumbnail.join()?, 128);
//!
//! let stats = pool.stats();
//! assert_eq!((stats.succeeded, stats.rejected), (1, 0));
//! # anyhow::Ok(())
//! ```
//!
//! # Features
//!
//! | feature | adds |
//! |---|---|
//! | `prometheus` (default) | `prometheus::render`: the metrics as exposition text |
//! | `stacks` (default) | The functions that workers wait in, in each [`Finding`] |
//! | `metrics-exporter-prometheus` | `prometheus::install`: a recorder for the service's own `metrics` |
//! | `http` | `http::router` and `http::serve`: `/metrics`, the live page `/pools`, and `/pools.txt` |
//! | `serde` | [`Config`] from a file; statistics, events and findings as JSON; `Registry::record_to` |
//! | `tracing` | The submitter's span follows its task, and findings, episodes and lifecycle events are logged |
//! | `tokio` | `watch::tokio`: what blocks a runtime. `Builder::tokio_handle`: tasks run in its context |
//! | `cron` | `ScheduledPool::schedule_cron`: jobs by an expression and a time zone |
//! | `testing` | `Builder::build_manual`: a pool with no threads and a clock of its own |
//! | `cli` | The `glasspool` command, for `cargo install` |
//! | `metrics-024`, `prometheus-014`, `prometheus-client-026`, `opentelemetry-033` | The metrics, through that version of that crate |
#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(unsafe_code)]

mod callback;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod clock;
mod config;
mod diagnosis;
mod engine;
mod event;
mod export;
mod health;
mod host_thread;
#[cfg(feature = "http")]
pub mod http;
mod label;
mod log;
#[cfg(all(test, any(glasspool_loom, glasspool_shuttle)))]
mod models;
mod monitor;
mod nesting;
#[cfg(any(feature = "cli", feature = "http"))]
mod parallel;
mod pool;
mod queue;
mod raw;
#[cfg(feature = "serde")]
mod record;
mod registry;
mod scheduled;
#[cfg(feature = "serde")]
mod serialize;
mod snapshot;
mod sort;
mod stacks;
mod stats;
mod sync;
mod task;
#[cfg(any(feature = "cli", feature = "http"))]
mod text;
pub mod watch;

pub use config::{Config, ConfigError, Growth, Queue, Rejection, RejectionHandler};
pub use diagnosis::{Culprit, Finding, HeavyTenant};
pub use engine::{AfterPanic, Incident, MissedTicks, PeriodicEnd, WaitError, WorkerThread};
pub use event::{Event, EventKind, Events, RecordedEvent};
#[cfg(feature = "opentelemetry-033")]
pub use export::opentelemetry_033;
#[cfg(feature = "prometheus")]
pub use export::prometheus;
#[cfg(feature = "prometheus-014")]
pub use export::prometheus_014;
#[cfg(feature = "prometheus-client-026")]
pub use export::prometheus_client_026;
pub use export::{HISTOGRAMS, MetricFamily, MetricKind, MetricSeries, MetricUnit, MetricValue};
pub use export::{NoRecorder, Publisher, PublisherHandle};
pub use health::Health;
pub use label::{ExitReason, FindingCode, IdleAction, Outcome, RejectAction, RejectReason};
pub use label::{ResizeReason, RunState, StartFailure, StartReason};
pub use monitor::{Episode, LostWork, WorkerTime};
#[cfg(feature = "testing")]
pub use pool::Driver;
pub use pool::{Builder, InvokeAnyError, InvokeError, TaskBuilder, ThreadPool, WeakPool};
pub use pool::{Scope, ScopeError, ScopedHandle, ScopedTaskBuilder, Verdict};
pub use raw::Runnable;
pub use registry::{Registry, ShutdownError};
pub use scheduled::{
    PeriodicHandle, ScheduleError, ScheduledBuilder, ScheduledPool, ScheduledTaskBuilder, WeakScheduledPool,
};
pub use stacks::{Frame, Origin, Stack};
pub use stats::{BUCKETS, Counts, Histogram, ScheduleStats, Stats, TaskInfo, TaskStats};
pub use task::{Interrupted, JoinError, Panic, Priority, Rejected, Task, TaskHandle, current};

#[cfg(all(doctest, feature = "http"))]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/scheduling.md")]
struct SchedulingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/java.md")]
struct JavaPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/services.md")]
struct ServicesPage;

#[cfg(all(doctest, feature = "serde"))]
#[doc = include_str!("../docs/settings.md")]
struct SettingsPage;

#[cfg(all(doctest, feature = "serde"))]
#[doc = include_str!("../docs/record.md")]
struct RecordPage;

#[cfg(all(doctest, feature = "tokio"))]
#[doc = include_str!("../docs/migrating.md")]
struct MigratingPage;

#[cfg(all(doctest, feature = "tokio"))]
#[doc = include_str!("../docs/watch.md")]
struct WatchPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/overload.md")]
struct OverloadPage;

#[cfg(all(doctest, feature = "testing"))]
#[doc = include_str!("../docs/testing.md")]
struct TestingPage;

// For `tests/support`, which the unit tests share.
#[cfg(test)]
extern crate self as glasspool;
