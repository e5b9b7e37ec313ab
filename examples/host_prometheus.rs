//! A host on the crate `prometheus` gets its pools' metrics on the same page as its own.

mod shop;

use glasspool::Registry;
use glasspool::prometheus_014::Collector;
use prometheus::{TEXT_FORMAT, TextEncoder, register_int_counter};

fn main() -> anyhow::Result<()> {
    prometheus::register(Box::new(Collector::new(Registry::global())))?;

    let shipped = register_int_counter!("shop_orders_shipped_total", "Orders shipped.")?;
    let _pool = shop::ship_orders(move || shipped.inc())?;

    shop::show(TEXT_FORMAT, || TextEncoder::new().encode_to_string(&prometheus::gather()).expect("no family is empty"))
}
