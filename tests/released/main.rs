//! What the first release exported and stored must read the same for good.
//!
//! The files in `fixtures/` were written by that release's own code, through `.ci/record-release`. So this suite may
//! use only the released API, and a failure is mended in the library, never in a fixture.
#![cfg(feature = "http")]

mod fixture;
// The fixtures hold the workers' CPU time, which only Linux gives.
#[cfg(target_os = "linux")]
mod metrics;
#[cfg(target_os = "linux")]
mod report;
mod settings;
#[cfg(target_os = "linux")]
mod stage;
#[path = "../support/mod.rs"]
mod support;
