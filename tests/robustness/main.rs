//! What happens off the usual path: odd endings, odd threads, long backlogs and live changes.

#[path = "../memory/isolation.rs"]
mod isolation;
#[path = "../executor/rig.rs"]
mod rig;
#[path = "../support/mod.rs"]
mod support;

mod changes;
mod endings;
mod host;
mod never_blocking;
#[cfg(feature = "tracing")]
mod spans;
