//! A host on `prometheus-client` gets its pools' metrics on the same OpenMetrics page as its own.

mod shop;

use glasspool::prometheus::OPENMETRICS_CONTENT_TYPE;
use glasspool::prometheus_client_026::Collector;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;

fn main() -> anyhow::Result<()> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Collector::new(glasspool::Registry::global())));

    let shipped = Counter::<u64>::default();
    registry.register("shop_orders_shipped", "Orders shipped", shipped.clone());
    let _pool = shop::ship_orders(move || _ = shipped.inc())?;

    shop::show(OPENMETRICS_CONTENT_TYPE, move || {
        let mut page = String::new();
        encode(&mut page, &registry).expect("a String takes any text");
        page
    })
}
