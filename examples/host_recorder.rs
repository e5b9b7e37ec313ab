//! A host that already has a recorder of `metrics` 0.25 gets its pools' metrics on the same page as its own.

mod shop;

use std::time::Duration;

use glasspool::{BUCKETS, HISTOGRAMS, Publisher, Registry, prometheus};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};

fn main() -> anyhow::Result<()> {
    let mut exporter = PrometheusBuilder::new();
    // Without buckets, this exporter renders histograms as summaries.
    for &name in HISTOGRAMS {
        exporter = exporter.set_buckets_for_metric(Matcher::Full(name.into()), BUCKETS)?;
    }
    let exporter = exporter.install_recorder()?;

    let mut publisher = Publisher::new(Registry::global());
    // Fails if the recorder is for another version of `metrics`.
    publisher.try_publish()?;
    let publisher = publisher.spawn(Duration::from_secs(5))?;

    let _pool = shop::ship_orders(|| metrics::counter!("shop_orders_shipped_total").increment(1))?;

    // Stopping sends a last round. A host whose pools go on working leaves the publisher running.
    publisher.stop();
    shop::show(prometheus::CONTENT_TYPE, move || exporter.render())
}
