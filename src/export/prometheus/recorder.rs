//! `metrics-exporter-prometheus` as the global recorder, for the service's own metrics.
//!
//! The pools' metrics do not pass through it. They are rendered beside its page, which keeps their fractions and
//! buckets exact and costs nothing for each task.

use std::sync::{OnceLock, mpsc};
use std::time::Duration;
use std::{io, thread};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use metrics_exporter_prometheus::formatting::sanitize_metric_name;
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder, PrometheusHandle, PrometheusRecorder};

use crate::export::catalogue::CATALOGUE;
use crate::registry::Registry;
use crate::stats::BUCKETS;

/// The exporter holds each sample of a histogram until its next upkeep.
const UPKEEP_EVERY: Duration = Duration::from_secs(1);

static INSTALLED: OnceLock<(Registry, PrometheusHandle)> = OnceLock::new();

/// Installs `metrics-exporter-prometheus` 0.19 as the global recorder of [`metrics`] 0.25, and runs its upkeep on a
/// thread. It needs no runtime, and opens no port. A program that forks calls it afterwards, in the child.
///
/// From then on, [`render`](super::render) and the route `/metrics` of `registry` have the service's own metrics beside
/// the pools'. Its histograms get [`BUCKETS`], which suit durations in seconds.
///
/// No [`Publisher`](crate::Publisher) is needed. The recorder ignores the names of the pools' metrics, so that none is on
/// the page twice.
///
/// ```
/// use glasspool::{Registry, ThreadPool, prometheus};
///
/// prometheus::install(Registry::global())?;
///
/// let pool = ThreadPool::fixed("orders", 2).build()?;
/// pool.submit(|| metrics::counter!("orders_shipped_total").increment(1))?.join()?;
///
/// let page = prometheus::render(Registry::global());
/// assert!(page.contains("orders_shipped_total 1\n") && page.contains(r#"glasspool_max_threads{pool="orders"} 2"#));
/// # anyhow::Ok(())
/// ```
///
/// # Errors
///
/// If the process already has a recorder, or the thread does not start. Nothing is then installed.
pub fn install(registry: &Registry) -> Result<(), InstallError> {
    install_with(registry, Ok)
}

/// Like [`install`], with further settings for the exporter. They apply to the service's own metrics alone.
///
/// ```
/// use glasspool::{Registry, prometheus};
/// use metrics_exporter_prometheus::Matcher;
///
/// prometheus::install_with(Registry::global(), |exporter| {
///     exporter.set_buckets_for_metric(Matcher::Suffix("_bytes".into()), &[1e3, 1e6, 1e9])
/// })?;
/// # anyhow::Ok(())
/// ```
///
/// # Errors
///
/// As for [`install`], and if `configure` fails.
pub fn install_with(
    registry: &Registry,
    configure: impl FnOnce(PrometheusBuilder) -> Result<PrometheusBuilder, BuildError>,
) -> Result<(), InstallError> {
    let builder = PrometheusBuilder::new().set_buckets(BUCKETS).and_then(configure);
    let recorder = builder.map_err(InstallError::Settings)?.build_recorder();
    let (handle, (installed, is_installed)) = (recorder.handle(), mpsc::channel::<PrometheusHandle>());
    // The thread starts first, since a recorder cannot be taken back.
    let upkeep = move || {
        let Ok(handle) = is_installed.recv() else { return };
        loop {
            thread::sleep(UPKEEP_EVERY);
            handle.run_upkeep();
        }
    };
    thread::Builder::new().name("glasspool-upkeep".into()).spawn(upkeep).map_err(InstallError::Thread)?;
    metrics::set_global_recorder(WithoutPools(recorder)).map_err(|_| InstallError::AlreadyInstalled)?;
    installed.send(handle.clone()).ok();
    INSTALLED.get_or_init(|| (registry.clone(), handle));
    Ok(())
}

/// Why [`install`] failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InstallError {
    /// A process has only one global recorder.
    #[error("a recorder of `metrics` is already installed: remove that one, or feed it with `glasspool::Publisher`")]
    AlreadyInstalled,
    /// The exporter refused a setting.
    #[error("the Prometheus exporter did not accept a setting")]
    Settings(#[source] BuildError),
    /// The OS refused a thread.
    #[error("cannot start the thread for the Prometheus exporter's upkeep")]
    Thread(#[source] io::Error),
}

/// The service's own metrics, if they belong on the page of `registry`.
pub(crate) fn service_metrics(registry: &Registry) -> Option<&'static PrometheusHandle> {
    INSTALLED.get().filter(|(installed_for, _)| installed_for.is(registry)).map(|(_, handle)| handle)
}

/// Drops whatever is recorded under a name of the pools' metrics. Prometheus would refuse a series that it got twice.
struct WithoutPools(PrometheusRecorder);

fn is_taken(key: &Key) -> bool {
    // The facade's macros register at each use, so other names must be passed cheaply.
    if !key.name().starts_with("glasspool") {
        return false;
    }
    let name = sanitize_metric_name(key.name());
    let mut suffixes = CATALOGUE.iter().filter_map(|metric| name.strip_prefix(metric.name));
    suffixes.any(|suffix| matches!(suffix, "" | "_bucket" | "_sum" | "_count"))
}

impl Recorder for WithoutPools {
    fn describe_counter(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.0.describe_counter(name, unit, help);
    }

    fn describe_gauge(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.0.describe_gauge(name, unit, help);
    }

    fn describe_histogram(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.0.describe_histogram(name, unit, help);
    }

    fn register_counter(&self, key: &Key, metadata: &Metadata<'_>) -> Counter {
        if is_taken(key) { Counter::noop() } else { self.0.register_counter(key, metadata) }
    }

    fn register_gauge(&self, key: &Key, metadata: &Metadata<'_>) -> Gauge {
        if is_taken(key) { Gauge::noop() } else { self.0.register_gauge(key, metadata) }
    }

    fn register_histogram(&self, key: &Key, metadata: &Metadata<'_>) -> Histogram {
        if is_taken(key) { Histogram::noop() } else { self.0.register_histogram(key, metadata) }
    }
}
