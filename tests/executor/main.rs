//! The promises of `ThreadPool`, tested through its public API.

mod admission;
mod api;
mod batches;
mod config;
mod factories;
mod handles;
mod inspection;
mod listeners;
mod races;
mod registry;
mod rejection;
mod resizing;
mod rig;
mod shutdown;
#[path = "../support/mod.rs"]
mod support;
mod transitions;
mod user_code;
mod workers;
