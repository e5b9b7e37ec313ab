//! A rule for each finding. Each is a pure function, and its figures are in `thresholds`. `docs/runbook.md` says what
//! each finding means.

pub(super) mod bursts;
pub(super) mod change;
pub(super) mod contention;
pub(super) mod deadlock;
pub(super) mod failing;
pub(super) mod faults;
pub(super) mod holding;
pub(super) mod pressure;
pub(super) mod saturation;
pub(super) mod stall;
pub(super) mod starvation;
pub(super) mod stuck;
pub(super) mod tenants;
pub(super) mod waste;
