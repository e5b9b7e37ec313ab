//! Whole histories played through the tracker and the rules, with no clock and no thread.

mod adaptive;
mod causes;
mod memory;
mod pool;
#[cfg(all(feature = "serde", target_os = "linux", not(any(glasspool_loom, glasspool_shuttle))))]
mod recorded;
pub(super) mod tap;
mod tenants;
mod threads;
