//! Where a pool is in its life.
//!
//! ```text
//! Running ──shutdown──▶ Shutdown ──no workers, no work──▶ Tidying ──the hooks have run──▶ Terminated
//!    │                     │ shutdown_now                    ▲
//!    └────shutdown_now────▶ Stop ─────────no workers─────────┘
//! ```

use super::control_word::ControlWord;
use crate::clock::Stamp;
use crate::label::RunState;
use crate::sync::{CachePadded, Mutex};

pub(crate) type TerminatedHook = Box<dyn FnOnce() + Send>;

pub(crate) struct State {
    pub(crate) word: CachePadded<ControlWord>,
    /// The lock makes a change of state, its count and its event's number one step.
    changes: CachePadded<Mutex<Changes>>,
}

struct Changes {
    /// When the pool stopped taking tasks.
    shut_down_at: Option<Stamp>,
    on_terminated: Vec<TerminatedHook>,
}

impl State {
    pub(crate) fn new(on_terminated: Vec<TerminatedHook>) -> Self {
        Self { word: CachePadded::default(), changes: Mutex::new(Changes { shut_down_at: None, on_terminated }).into() }
    }

    /// The state, once the move to it has been counted.
    pub(crate) fn current(&self) -> RunState {
        let _changes = self.changes.lock();
        self.word.load().state()
    }

    pub(crate) fn shut_down_at(&self) -> Option<Stamp> {
        self.changes.lock().shut_down_at
    }

    /// Moves forward to `to` if that is possible, and then calls `record` with the state that was left, under the lock.
    pub(crate) fn advance<T>(&self, to: RunState, now: Stamp, record: impl FnOnce(RunState) -> T) -> Option<T> {
        let mut changes = self.changes.lock();
        let from = self.word.advance(to)?;
        changes.shut_down_at.get_or_insert(now);
        Some(record(from))
    }

    pub(crate) fn take_terminated_hooks(&self) -> Vec<TerminatedHook> {
        std::mem::take(&mut self.changes.lock().on_terminated)
    }
}
