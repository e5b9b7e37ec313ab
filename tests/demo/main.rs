//! The demo as its users run it: a child process, reached over HTTP.
#![cfg(all(unix, feature = "http"))]

mod process;
mod prometheus;
mod scenarios;
mod service;
mod sqlite_service;
#[path = "../support/mod.rs"]
mod support;
