//! Watching tokio and other executors: what is named, what is not, and that the host is left as it was.

#[cfg(all(feature = "tokio", target_os = "linux"))]
mod blocked;
#[cfg(all(feature = "tokio", target_os = "linux"))]
mod current_thread;
mod executors;
#[cfg(feature = "tokio")]
mod host;
#[cfg(all(feature = "tokio", target_os = "linux"))]
#[path = "../memory/isolation.rs"]
mod isolation;
#[cfg(feature = "http")]
mod pipeline;
#[cfg(all(feature = "tokio", target_os = "linux"))]
mod quiet;
mod stage;
#[path = "../support/mod.rs"]
mod support;
