//! The routes, the standalone server and the live page, over loopback.
#![cfg(feature = "http")]

mod access;
mod browser;
mod change;
mod client;
mod history;
mod page;
mod report;
mod routes;
mod runbook;
mod server;
mod service;
#[path = "../support/mod.rs"]
mod support;
