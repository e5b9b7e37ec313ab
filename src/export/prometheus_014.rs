//! The metrics in a registry of the crate `prometheus`, version 0.14.

use std::collections::HashMap;

use prometheus::core::Desc;
use prometheus::proto;

use super::catalogue::CATALOGUE;
use super::family::{MetricFamily, MetricKind, MetricSeries, MetricValue};
use super::metric::{Metric, Source};
use crate::registry::Registry;
use crate::stats::Histogram;

/// Reads the pools each time the host's registry is gathered. A registry of the host's takes one such collector.
///
/// ```
/// use glasspool::prometheus_014::Collector;
/// use glasspool::{Registry, ThreadPool};
///
/// prometheus::register(Box::new(Collector::new(Registry::global())))?;
///
/// let _pool = ThreadPool::fixed("images", 2).build()?;
/// let page = prometheus::TextEncoder::new().encode_to_string(&prometheus::gather())?;
/// assert!(page.contains(r#"glasspool_max_threads{pool="images"} 2"#));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Collector {
    registry: Registry,
    /// Of every metric that there can be, by which the host's registry refuses a second collector.
    descriptors: Vec<Desc>,
}

impl Collector {
    /// A collector of every pool in `registry`, now and later.
    pub fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone(), descriptors: CATALOGUE.iter().map(descriptor).collect() }
    }
}

impl prometheus::core::Collector for Collector {
    fn desc(&self) -> Vec<&Desc> {
        self.descriptors.iter().collect()
    }

    fn collect(&self) -> Vec<proto::MetricFamily> {
        self.registry.collect().iter().map(convert_family).collect()
    }
}

fn descriptor(metric: &Metric) -> Desc {
    let given: &[&str] = match metric.source {
        Source::Pool(_) | Source::Findings(_) | Source::Executor(_) => &["pool"],
        Source::Task(_) => &["pool", "task"],
    };
    let labels = given.iter().chain(metric.labels).map(|&label| label.to_owned()).collect();
    Desc::new(metric.name.into(), metric.help.into(), labels, HashMap::new()).expect("the catalogue's names are valid")
}

// The types of `proto` are generated or plain, by the host's choice of features. Both kinds have these setters.

fn convert_family(family: &MetricFamily) -> proto::MetricFamily {
    let mut converted = proto::MetricFamily::default();
    converted.set_name(family.name.into());
    converted.set_help(family.help.into());
    converted.set_field_type(match family.kind {
        MetricKind::Counter => proto::MetricType::COUNTER,
        MetricKind::Gauge => proto::MetricType::GAUGE,
        MetricKind::Histogram => proto::MetricType::HISTOGRAM,
    });
    converted.set_metric(family.series.iter().map(|series| convert_series(family.kind, series)).collect());
    converted
}

fn convert_series(kind: MetricKind, series: &MetricSeries) -> proto::Metric {
    let label = |(key, value): (&str, &str)| {
        let mut pair = proto::LabelPair::default();
        pair.set_name(key.into());
        pair.set_value(value.into());
        pair
    };
    let mut converted = proto::Metric::from_label(series.labels().map(label).collect());
    let number = match series.value() {
        MetricValue::Integer(count) => count as f64,
        MetricValue::Float(number) => number,
        MetricValue::Histogram(histogram) => {
            converted.set_histogram(convert_histogram(histogram));
            return converted;
        }
    };
    if kind == MetricKind::Counter {
        let mut counter = proto::Counter::default();
        counter.set_value(number);
        converted.set_counter(counter);
    } else {
        let mut gauge = proto::Gauge::default();
        gauge.set_value(number);
        converted.set_gauge(gauge);
    }
    converted
}

fn convert_histogram(histogram: &Histogram) -> proto::Histogram {
    let bucket = |(bound, count)| {
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(bound);
        bucket.set_cumulative_count(count);
        bucket
    };
    let mut converted = proto::Histogram::default();
    converted.set_sample_count(histogram.count());
    converted.set_sample_sum(histogram.sum().as_secs_f64());
    // The text encoder adds the last bucket itself, and would spell a bound that we gave it as `inf`.
    converted.set_bucket(histogram.buckets().filter(|(bound, _)| bound.is_finite()).map(bucket).collect());
    converted
}
