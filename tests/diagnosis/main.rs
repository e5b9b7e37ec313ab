//! Each finding staged for real, beside a healthy case like it; the flight recorder; incidents; timed-out waits.

mod deadlock;
mod faults;
mod incidents;
mod recorder;
// Elsewhere the OS does not tell computing from waiting.
#[cfg(target_os = "linux")]
mod saturation;
mod sizing;
mod stage;
#[path = "../support/mod.rs"]
mod support;
mod waits;
