//! The routes and the standalone server, over loopback.
#![cfg(feature = "http")]

mod client;
mod metrics;
#[path = "../support/mod.rs"]
mod support;
