//! A host that already has a `metrics` recorder gets its pools' metrics on the same page as its own.

use std::time::Duration;

use glasspool::{BUCKETS, HISTOGRAMS, Publisher, Registry, ThreadPool};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};

fn main() -> anyhow::Result<()> {
    let mut exporter = PrometheusBuilder::new();
    // Without buckets, this exporter renders histograms as summaries.
    for &name in HISTOGRAMS {
        exporter = exporter.set_buckets_for_metric(Matcher::Full(name.into()), BUCKETS)?;
    }
    let exporter = exporter.install_recorder()?;
    let publisher = Publisher::new(Registry::global()).spawn(Duration::from_secs(5))?;

    let pool = ThreadPool::fixed("orders", 2).build()?;
    for _ in 0..100 {
        pool.task("ship").execute(|| metrics::counter!("shop_orders_shipped_total").increment(1))?;
    }
    pool.wait_idle(Duration::from_secs(10))?;

    // Stopping sends a last round.
    publisher.stop();
    print!("{}", exporter.render());
    Ok(())
}
