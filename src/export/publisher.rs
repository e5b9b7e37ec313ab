//! The metrics through the `metrics` facade, for a host that has a recorder of its own.

use std::collections::HashMap;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io, panic, ptr};

use super::sent::Sent;
use crate::registry::Registry;

/// Copies a registry's metrics into the [`metrics`] facade, version 0.25, for any recorder.
///
/// Tasks never touch the facade: each round sends what has changed since the last. The first round that finds a
/// recorder includes all that happened before. Use one publisher for a registry and a recorder, or counts double.
///
/// ```
/// use glasspool::{BUCKETS, HISTOGRAMS, Publisher, Registry, ThreadPool};
/// use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};
///
/// let mut exporter = PrometheusBuilder::new();
/// for &name in HISTOGRAMS {
///     exporter = exporter.set_buckets_for_metric(Matcher::Full(name.into()), BUCKETS)?;
/// }
/// let exporter = exporter.install_recorder()?;
///
/// let pool = ThreadPool::fixed("images", 2).build()?;
/// pool.submit(|| ())?.join()?;
///
/// Publisher::new(Registry::global()).publish();
/// assert!(exporter.render().contains(r#"glasspool_task_wait_seconds_bucket{pool="images",le="+Inf"} 1"#));
/// # anyhow::Ok(())
/// ```
pub struct Publisher {
    registry: Registry,
    histograms: bool,
    /// Until a recorder is installed, the facade lends a zero-sized one that drops everything. A host's own may be
    /// zero-sized too, so none is skipped: each of those has an account by its address, and all others share one.
    accounts: HashMap<Option<usize>, Sent>,
}

impl Publisher {
    /// A publisher that has sent nothing yet.
    pub fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone(), histograms: true, accounts: HashMap::new() }
    }

    /// Whether to send the [histograms](crate::HISTOGRAMS). They are sent by default.
    ///
    /// The facade takes samples, not buckets, so each task is replayed as the mean of its bucket. That costs the
    /// recorder time for each task, and `metrics-exporter-prometheus` holds each sample until its next scrape or
    /// upkeep. Without histograms, a round's cost does not depend on the number of tasks.
    #[must_use]
    pub fn histograms(self, send: bool) -> Self {
        Self { histograms: send, ..self }
    }

    /// Sends one round to the current recorder.
    pub fn publish(&mut self) {
        metrics::with_recorder(|recorder| {
            let account = (size_of_val(recorder) == 0).then(|| ptr::from_ref(recorder).addr());
            self.accounts.entry(account).or_default().update(recorder, self.registry.groups(), self.histograms);
        });
    }

    /// Publishes to the global recorder from a new thread: at once, and then with a pause of `every` between rounds.
    ///
    /// # Errors
    ///
    /// If `every` is zero, or the thread does not start.
    pub fn spawn(mut self, every: Duration) -> io::Result<PublisherHandle> {
        if every.is_zero() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a publisher's interval must be above zero"));
        }
        let (stop, stopped) = mpsc::channel();
        let keep_open = stop.clone();
        let thread = thread::Builder::new().name("glasspool-publisher".into()).spawn(move || {
            // With a sender of its own, the thread outlives a dropped handle.
            let _keep_open = keep_open;
            self.publish();
            while stopped.recv_timeout(every).is_err() {
                self.publish();
            }
            self.publish();
        })?;
        Ok(PublisherHandle { stop, thread })
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Publisher");
        fields.field("registry", &self.registry).field("histograms", &self.histograms).finish_non_exhaustive()
    }
}

/// A [`Publisher`] on its own thread. Dropping the handle leaves it running.
#[derive(Debug)]
pub struct PublisherHandle {
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

impl PublisherHandle {
    /// Publishes one last round, and waits for the thread to end.
    ///
    /// # Panics
    ///
    /// If the recorder has panicked on that thread.
    pub fn stop(self) {
        // This fails only if the thread has ended, and `join` then tells why.
        self.stop.send(()).ok();
        self.thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
    }
}
