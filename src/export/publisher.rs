//! The metrics through the `metrics` facade, for a host that has a recorder of its own.

use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io, panic};

use super::facade::{self, Accounts};
use super::family::MetricKind;
use super::pace::Pacing;
use super::sent::{Round, keep_first};
use crate::callback::catch;
use crate::registry::Registry;

/// Copies a registry's metrics into the [`metrics`] facade, version 0.25, for any recorder. With the feature
/// `metrics-024` it feeds a recorder of version 0.24 as well.
///
/// Tasks never touch the facade: each round sends what has changed since the last. The first round that finds a
/// recorder includes all that happened before. Use one publisher for a registry and a recorder, or counts double.
///
/// A round sleeps for a few milliseconds after every 64 calls, so as not to overrun a recorder that has a short queue,
/// as those for StatsD do. For Prometheus, `prometheus::install` is simpler and cheaper.
///
/// ```
/// use std::time::Duration;
///
/// use glasspool::{Publisher, Registry};
///
/// # metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder()?;
/// let mut publisher = Publisher::new(Registry::global());
/// // Fails if the host's recorder is for another version of `metrics`.
/// publisher.try_publish()?;
/// let publisher = publisher.spawn(Duration::from_secs(5))?;
///
/// // When the program ends, this sends a last round.
/// publisher.stop();
/// # anyhow::Ok(())
/// ```
///
/// # With each kind of recorder
///
/// Counters of time are sent in whole seconds, and carry their fractions over. A gauge that no longer applies reads 0.
///
/// `metrics-exporter-statsd` drops what does not fit its queue of 256 calls. So a round sends the counters that have risen first, then the gauges, and then the other counters and the histograms' samples. The other counters and the samples each get 10 ms of pauses in [`publish`](Self::publish), and a quarter of the interval, up to 1 s, under [`spawn`](Self::spawn). Samples that would take longer go in larger bursts, and need the exporter's `with_queue_size` to arrive in full.
///
/// A Prometheus exporter that you install yourself, as for `metrics` 0.24, needs [`BUCKETS`](crate::BUCKETS) for each
/// name in [`HISTOGRAMS`](crate::HISTOGRAMS), or it renders summaries. It also needs its `run_upkeep`. The example
/// `host_metrics_024` sees to both. An idle timeout is safe: a dropped series comes back from zero, which Prometheus
/// takes for a restart.
pub struct Publisher {
    registry: Registry,
    histograms: bool,
    pacing: Pacing,
    last_round_ended: Option<Instant>,
    accounts: Accounts,
    #[cfg(feature = "metrics-024")]
    accounts_024: Accounts,
}

impl Publisher {
    /// A publisher that has sent nothing yet.
    pub fn new(registry: &Registry) -> Self {
        Self {
            registry: registry.clone(),
            histograms: true,
            pacing: Pacing::BRISK,
            last_round_ended: None,
            accounts: Accounts::default(),
            #[cfg(feature = "metrics-024")]
            accounts_024: Accounts::default(),
        }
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

    /// Sends one round to the current recorder, if there is one.
    ///
    /// # Panics
    ///
    /// If the recorder does, once the rest of the round is sent. The next round repeats the calls that panicked.
    pub fn publish(&mut self) {
        self.try_publish().ok();
    }

    /// Like [`publish`](Self::publish), but tells when there is no recorder. Call it once at start-up: each version of
    /// `metrics` has a global recorder of its own, so with the wrong version nothing arrives and nothing else fails.
    ///
    /// ```
    /// use glasspool::{Publisher, Registry};
    ///
    /// let error = Publisher::new(Registry::global()).try_publish().unwrap_err();
    /// assert!(error.to_string().starts_with("no recorder of `metrics` 0.25"));
    /// ```
    ///
    /// # Errors
    ///
    /// If no recorder of a version that this build feeds is installed. Nothing is lost: see [`Publisher`].
    pub fn try_publish(&mut self) -> Result<(), NoRecorder> {
        if let Some(ended) = self.last_round_ended {
            thread::sleep(self.pacing.least_gap_between_rounds().saturating_sub(ended.elapsed()));
        }
        let mut families = self.registry.collect();
        families.retain(|family| self.histograms || family.kind != MetricKind::Histogram);
        let mut round = Round::new(&families, self.pacing);
        facade::v025::publish(&mut self.accounts, &mut round);
        #[cfg(feature = "metrics-024")]
        facade::v024::publish(&mut self.accounts_024, &mut round);
        self.last_round_ended = Some(Instant::now());
        if let Some(payload) = round.first_panic {
            panic::resume_unwind(payload);
        }
        if round.found_recorder { Ok(()) } else { Err(NoRecorder) }
    }

    /// Publishes to the global recorder from a new thread: at once, and then with a pause of `every` between rounds.
    /// The thread goes on after a panic of the recorder.
    ///
    /// # Errors
    ///
    /// If `every` is zero, or the thread does not start.
    pub fn spawn(mut self, every: Duration) -> io::Result<PublisherHandle> {
        if every.is_zero() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a publisher's interval must be above zero"));
        }
        self.pacing = Pacing::for_interval(every);
        let (stop, stopped) = mpsc::channel();
        let keep_open = stop.clone();
        let thread = thread::Builder::new().name("glasspool-publisher".into()).spawn(move || {
            // With a sender of its own, the thread outlives a dropped handle.
            let _keep_open = keep_open;
            let mut first_panic = None;
            let mut publish = || {
                if let Err(payload) = catch(|| self.publish()) {
                    keep_first(&mut first_panic, payload);
                }
            };
            publish();
            while stopped.recv_timeout(every).is_err() {
                publish();
            }
            publish();
            if let Some(payload) = first_panic {
                panic::resume_unwind(payload);
            }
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
    /// If the recorder has panicked on that thread, with the first such panic.
    pub fn stop(self) {
        // This fails only if the thread has ended, and `join` then tells why.
        self.stop.send(()).ok();
        self.thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
    }
}

/// [`Publisher::try_publish`] found no recorder of a version of `metrics` that it feeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(
    feature = "metrics-024",
    error(
        "no recorder of `metrics` 0.25 or 0.24 is installed: install one first, and check its version with \
         `cargo tree -i metrics`"
    )
)]
#[cfg_attr(
    not(feature = "metrics-024"),
    error(
        "no recorder of `metrics` 0.25 is installed: install one first, or if yours is for 0.24, enable glasspool's \
         feature `metrics-024`"
    )
)]
#[non_exhaustive]
pub struct NoRecorder;
