//! Tenants, deadlines and load shedding, as docs/overload.md promises them.

#[path = "../executor/rig.rs"]
mod rig;
#[path = "../support/mod.rs"]
mod support;

mod deadlines;
mod settings;
mod shedding;
mod tenants;

use glasspool::{RejectReason, Rejected};

#[track_caller]
fn reason<T>(answer: Result<T, Rejected>) -> RejectReason {
    answer.err().expect("the task was taken").reason()
}
