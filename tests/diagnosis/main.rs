//! Each finding staged for real, beside a healthy case like it; the monitor; the flight recorder; incidents;
//! timed-out waits.

mod adaptive;
mod deadlock;
mod faults;
mod incidents;
#[cfg(target_os = "linux")]
#[path = "../memory/isolation.rs"]
mod isolation;
mod monitor;
#[cfg(target_os = "linux")]
mod overload;
#[cfg(target_os = "linux")]
mod process;
mod recorder;
// Elsewhere the OS does not tell computing from waiting.
#[cfg(target_os = "linux")]
mod saturation;
mod sizing;
#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
mod stacks;
mod stage;
#[path = "../support/mod.rs"]
mod support;
mod waits;
