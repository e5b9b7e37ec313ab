//! Reading stacks apart from the ticks.
//!
//! Naming a stack takes a pass over the program's symbols, which can last many seconds on a starved machine. Histories,
//! the findings that have begun and the record must keep up meanwhile, so each batch of readings gets a thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;

use super::{STACK, Sources};
use crate::snapshot::PoolId;

/// A reading of the stacks of some sources, one after another.
pub(super) struct Batch(Receiver<Vec<PoolId>>);

impl Batch {
    /// With no thread to be had, the caller's does the reading.
    pub(super) fn begin(sources: Sources) -> Self {
        let (tell, outcome) = mpsc::channel();
        let read = Arc::new(move || {
            let panicked =
                sources.iter().filter(|(_, source)| catch_unwind(AssertUnwindSafe(|| source.read_stacks())).is_err());
            _ = tell.send(panicked.map(|(id, _)| *id).collect());
        });
        let its_read = read.clone();
        if thread::Builder::new().name("glasspool-stack".into()).stack_size(STACK).spawn(move || its_read()).is_err() {
            read();
        }
        Self(outcome)
    }

    /// The sources whose readings panicked. `None` while it is under way.
    pub(super) fn outcome(&self) -> Option<Vec<PoolId>> {
        match self.0.try_recv() {
            Err(TryRecvError::Empty) => None,
            outcome => Some(outcome.unwrap_or_default()),
        }
    }
}
