//! The metrics in a registry of the crate `prometheus-client`, version 0.26.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Unit;

use super::family::{MetricKind, MetricUnit, MetricValue};
use crate::registry::Registry;

/// Reads the pools each time the host's registry is encoded.
///
/// Register it where no prefix applies, or the dashboards and alerts will not find the names that they query.
///
/// That crate spells a whole bucket bound `le="1.0"`, where glasspool's own pages have `le="1"` in both formats.
/// Prometheus 2 stores the label as it is spelled, so moving from one to the other starts new series for the seven
/// whole bounds, and a quantile across the move is unreliable. The dashboards and alerts work with either.
///
/// ```
/// use glasspool::prometheus_client_026::Collector;
/// use glasspool::{Registry, ThreadPool};
///
/// let mut host = prometheus_client::registry::Registry::default();
/// host.register_collector(Box::new(Collector::new(Registry::global())));
///
/// let _pool = ThreadPool::fixed("images", 2).build()?;
/// let mut page = String::new();
/// prometheus_client::encoding::text::encode(&mut page, &host)?;
/// assert!(page.contains(r#"glasspool_max_threads{pool="images"} 2"#));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Collector {
    registry: Registry,
}

impl Collector {
    /// A collector of every pool in `registry`, now and later.
    pub fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone() }
    }
}

impl prometheus_client::collector::Collector for Collector {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for family in self.registry.collect() {
            let unit = family.unit.map(|MetricUnit::Seconds| Unit::Seconds);
            let kind = match family.kind {
                MetricKind::Counter => MetricType::Counter,
                MetricKind::Gauge => MetricType::Gauge,
                MetricKind::Histogram => MetricType::Histogram,
            };
            let mut encoder = encoder.encode_descriptor(family.stem(), family.help, unit.as_ref(), kind)?;
            for series in &family.series {
                let labels: Vec<_> = series.labels().collect();
                encode_value(encoder.encode_family(&labels)?, family.kind, series.value())?;
            }
        }
        Ok(())
    }
}

fn encode_value(mut encoder: MetricEncoder<'_>, kind: MetricKind, value: MetricValue<'_>) -> fmt::Result {
    match (kind, value) {
        (_, MetricValue::Histogram(histogram)) => {
            // The encoder takes each bucket's own count, and adds them up itself.
            let mut below = 0;
            let own_count = |(bound, up_to)| (bound, up_to - std::mem::replace(&mut below, up_to));
            let buckets: Vec<_> = histogram.buckets().map(own_count).collect();
            encoder.encode_histogram::<NoLabelSet>(histogram.sum().as_secs_f64(), histogram.count(), &buckets, None)
        }
        (MetricKind::Counter, MetricValue::Integer(total)) => {
            encoder.encode_counter::<NoLabelSet, _, u64>(&total, None)
        }
        (MetricKind::Counter, MetricValue::Float(total)) => encoder.encode_counter::<NoLabelSet, _, u64>(&total, None),
        (_, MetricValue::Integer(level)) => encoder.encode_gauge(&level),
        (_, MetricValue::Float(level)) => encoder.encode_gauge(&level),
    }
}
