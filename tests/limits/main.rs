//! Limits by name and order by key, as docs/overload.md promises them.

#[path = "../executor/rig.rs"]
mod rig;
#[path = "../support/mod.rs"]
mod support;

mod endings;
mod keys;
mod live;
mod names;
mod policies;
mod stage;
