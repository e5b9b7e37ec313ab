//! Scopes, from a driver or from inside a task.

use std::sync::atomic::Ordering::Relaxed;

use glasspool::{JoinError, TaskBuilder};

use crate::books::{Books, Count};
use crate::probe::Probe;

/// The name of every task of a scope, and of nothing else. One that is drained may have lost its closure when it is run.
pub const SCOPED: &str = "scoped";

pub fn run_in_scope(task: TaskBuilder<'_>, probes: Vec<Probe>, books: &Books) {
    let (records, begun) = (Vec::from_iter(probes.iter().map(Probe::record)), Count::default());
    records.iter().for_each(|record| record.is_scoped.store(true, Relaxed));
    let ended = task.fallible().scope(|scope| {
        let begun = &begun;
        let start = |probe: Probe| scope.submit(move || (begun.bump(), probe.into_verdict()).1);
        for handle in Vec::from_iter(probes.into_iter().map(start)) {
            books.offered.bump();
            if matches!(handle.join(), Err(JoinError::Discarded)) {
                books.returned.bump();
            }
        }
    });
    ended.expect("every handle was joined");
    // Nothing that borrows from this frame is left, whatever became of its task.
    records.iter().for_each(|record| record.audit_one_shot());
    assert_eq!(begun.get(), records.iter().map(|record| record.runs()).sum::<u64>());
}
