//! What outlives a process, and what reads it: the record, the log, `health`, `/pools.txt` and the command.
#![cfg(all(target_os = "linux", feature = "cli", feature = "http"))]

#[path = "../http/client.rs"]
mod client;
mod command;
mod crash;
mod disk;
mod exit;
mod folder;
mod health;
#[path = "../memory/isolation.rs"]
mod isolation;
#[cfg(feature = "tracing")]
mod log;
mod service;
mod shutdown;
mod stage;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod version_1;
