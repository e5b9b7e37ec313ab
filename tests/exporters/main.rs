//! The exporters, judged by the text that a scraper gets.
#![cfg(feature = "prometheus")]

mod dashboards;
mod page;
mod publisher;
mod render;
mod stage;
#[path = "../support/mod.rs"]
mod support;
