//! The exporters, judged by the text that a scraper gets.
#![cfg(feature = "prometheus")]

mod bridges;
mod collect;
#[cfg(feature = "tokio")]
mod dashboards;
#[cfg(feature = "opentelemetry-033")]
mod otlp;
mod page;
mod publisher;
mod recorder_faults;
mod recorder_queue;
mod render;
mod shared_name;
mod stage;
#[path = "../support/mod.rs"]
mod support;
