//! The metrics as instruments of OpenTelemetry, version 0.33.

mod points;

use std::collections::HashMap;
use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Histogram, Meter};
use parking_lot::Mutex;

use self::points::Reported;
use super::catalogue::CATALOGUE;
use super::family::GroupId;
use super::family::{Labels, MetricFamily, MetricKind, MetricSeries, MetricUnit, MetricValue};
use super::replay::Replay;
use crate::registry::Registry;
use crate::stats::BUCKETS;

/// Instruments on the host's `Meter`, which read the pools whenever one of its readers collects.
///
/// They are named as OpenTelemetry asks, without unit or `_total`: `glasspool.busy` has the unit `s`. Prometheus's
/// usual translation makes that `glasspool_busy_seconds_total` again.
///
/// Give the provider's resource a `service.instance.id`, or the replicas of a service write to the same series.
///
/// ```
/// use glasspool::Registry;
/// use glasspool::opentelemetry_033::Instruments;
/// use opentelemetry::metrics::MeterProvider;
///
/// # let provider = opentelemetry_sdk::metrics::SdkMeterProvider::default();
/// Instruments::new(Registry::global()).register(&provider.meter("glasspool"));
/// ```
///
/// # Limits
///
/// A histogram is absent until its first task. Its counts are exact and its sums within a nanosecond for each task, but
/// `min` and `max` are the means of buckets. A gauge that no longer applies reads 0 for ten minutes.
///
/// The SDK keeps 2,000 series of a metric, and puts the rest in one with `otel.metric.overflow`. Zeros are reported
/// last, so from about 200 task names across all pools the rarest counters appear only at their first rise. For more
/// than 2,000 series that are not zero, raise the limit with a view:
///
/// ```
/// use opentelemetry_sdk::metrics::{Instrument, SdkMeterProvider, Stream};
///
/// let provider = SdkMeterProvider::builder().with_view(|instrument: &Instrument| {
///     let is_ours = instrument.name().starts_with("glasspool.");
///     Stream::builder().with_cardinality_limit(20_000).build().ok().filter(|_| is_ours)
/// });
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is exported until `register` is called"]
pub struct Instruments {
    registry: Registry,
    histograms: bool,
}

impl Instruments {
    /// Instruments for every pool in `registry`, now and later.
    pub fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone(), histograms: true }
    }

    /// Whether to include the [histograms](crate::HISTOGRAMS). They are included by default.
    ///
    /// The SDK takes samples, not buckets, so each collection replays each new task as the mean of its bucket, on the
    /// reader's thread. Without histograms, a collection's cost does not depend on the number of tasks.
    pub fn histograms(self, include: bool) -> Self {
        Self { histograms: include, ..self }
    }

    /// Creates the instruments, which last as long as the meter's provider. The first collection includes all that
    /// happened before. Call this once for a registry and a provider, or the histograms count each task twice.
    ///
    /// A meter taken from `opentelemetry::global` before the provider is set drops everything.
    pub fn register(self, meter: &Meter) {
        let (histograms, observed): (Vec<_>, Vec<_>) =
            CATALOGUE.iter().map(|metric| metric.read(&[])).partition(|family| family.kind == MetricKind::Histogram);
        let histograms = histograms.iter().filter(|_| self.histograms).map(|family| Replayed::new(meter, family));
        let bridge = Arc::new(Mutex::new(Bridge {
            registry: self.registry,
            histograms: histograms.collect(),
            reading: HashMap::new(),
            reported: HashMap::new(),
            last_callback: usize::MAX,
        }));
        for (callback, family) in observed.iter().enumerate() {
            let (bridge, page_name) = (bridge.clone(), family.name);
            let observe = move |out: &dyn AsyncInstrument<f64>| bridge.lock().observe(callback, page_name, out);
            let (name, unit, help) = (name_of(family), unit_of(family), family.help);
            if family.kind == MetricKind::Counter {
                let counter = meter.f64_observable_counter(name);
                counter.with_unit(unit).with_description(help).with_callback(observe).build();
            } else {
                let gauge = meter.f64_observable_gauge(name);
                gauge.with_unit(unit).with_description(help).with_callback(observe).build();
            }
        }
    }
}

/// What the instruments' callbacks share, so that a collection reads the pools once and not once for each.
struct Bridge {
    registry: Registry,
    histograms: Vec<Replayed>,
    /// The metrics of the current collection, by the name on the page.
    reading: HashMap<&'static str, MetricFamily>,
    reported: HashMap<&'static str, Reported>,
    last_callback: usize,
}

impl Bridge {
    fn observe(&mut self, callback: usize, name: &'static str, out: &dyn AsyncInstrument<f64>) {
        // The SDK does not say when a collection begins. It runs the callbacks in the order of their registration, less
        // those that a view has dropped, so one that is not later than the last belongs to a new collection.
        if callback <= mem::replace(&mut self.last_callback, callback) {
            self.read();
        }
        for (labels, number) in self.reported.entry(name).or_default().next(self.reading.get(name), Instant::now()) {
            out.observe(number, &attributes(&labels));
        }
    }

    /// OpenTelemetry has no observable histogram. The SDK gathers its data after the callbacks, so samples that are
    /// recorded here are part of the same collection.
    fn read(&mut self) {
        self.reading = self.registry.collect().into_iter().map(|family| (family.name, family)).collect();
        for histogram in &mut self.histograms {
            histogram
                .catch_up(self.reading.remove(histogram.page_name).map(|family| family.series).unwrap_or_default());
        }
    }
}

struct Replayed {
    page_name: &'static str,
    instrument: Histogram<f64>,
    replays: HashMap<(GroupId, Labels), Replay>,
}

impl Replayed {
    fn new(meter: &Meter, family: &MetricFamily) -> Self {
        let builder = meter.f64_histogram(name_of(family)).with_unit(unit_of(family)).with_description(family.help);
        let instrument = builder.with_boundaries(BUCKETS.to_vec()).build();
        Self { page_name: family.name, instrument, replays: HashMap::new() }
    }

    fn catch_up(&mut self, all: Vec<MetricSeries>) {
        // What is left of these at the end belongs to pool names that the registry has forgotten.
        let mut earlier = mem::take(&mut self.replays);
        for series in all {
            let MetricValue::Histogram(now) = series.value() else { continue };
            let attributes = attributes(&series.labels);
            let key = (series.group, series.labels.clone());
            let mut replay = earlier.remove(&key).unwrap_or_default();
            replay.catch_up(now, |sample| {
                self.instrument.record(sample, &attributes);
                ControlFlow::Continue(())
            });
            self.replays.insert(key, replay);
        }
    }
}

fn name_of(family: &MetricFamily) -> String {
    family.stem().replacen('_', ".", 1)
}

/// A count has no unit. For a gauge with the unit `1`, Prometheus would add `_ratio` to the name.
fn unit_of(family: &MetricFamily) -> &'static str {
    family.unit.map_or("", |MetricUnit::Seconds| "s")
}

fn attributes(labels: &Labels) -> Vec<KeyValue> {
    labels.iter().map(|(key, value)| KeyValue::new(key, value.to_owned())).collect()
}
