//! Pools with no threads and a clock of their own, as docs/testing.md promises them.
#![cfg(feature = "testing")]

#[path = "../executor/rig.rs"]
mod rig;
#[path = "../support/mod.rs"]
mod support;

mod agreement;
mod clock;
mod waits;
mod workers;

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
