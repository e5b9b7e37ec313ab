//! The protocols that rest on memory orderings, under loom.

mod admission;
mod blocked;
mod capacity;
mod control;
mod deadlines;
mod queue;
mod waking;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use super::support::{execute, settle};
use crate::sync::Relaxed;

/// Runs `model` in every way that its [`race`] can go with at most this many `preemptions`.
fn check(preemptions: usize, model: fn()) {
    let mut checker = loom::model::Builder::new();
    (checker.preemption_bound, checker.max_branches) = (Some(preemptions), 10_000);
    checker.expect_explicit_explore = true;
    let executions = Arc::new(AtomicUsize::new(0));
    let count = executions.clone();
    checker.check(move || {
        count.fetch_add(1, Relaxed);
        execute(Duration::ZERO, model);
    });
    println!("{executions:?} executions");
    assert!(executions.load(Relaxed) > 1, "the model has no race");
}

/// The part of a model that is explored. It lasts until every thread has come to rest.
fn race<T>(scene: impl FnOnce() -> T) -> T {
    loom::explore();
    let result = scene();
    settle();
    loom::stop_exploring();
    result
}
