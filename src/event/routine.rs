//! The three events that every task has, made at little cost.
//!
//! A new event needs the pool's name and the task's, and cloning those would have all threads write to the same two
//! reference counts. So each thread keeps its last event of each kind, and fills it in again.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::bus::{Envelope, Source};
use super::{Event, EventKind};
use crate::label::Outcome;

/// A step in the life of a task that goes well. Only listeners hear of it: it is neither logged nor kept.
#[derive(Clone, Copy)]
pub(crate) enum Routine {
    Accepted,
    Started { wait_nanos: u64 },
    Succeeded { run_nanos: u64 },
}

std::thread_local! {
    static SPARE: [Cell<Option<Box<Envelope>>>; 3] = const { [const { Cell::new(None) }; 3] };
}

impl Routine {
    #[inline(always)]
    fn slot(self) -> usize {
        match self {
            Self::Accepted => 0,
            Self::Started { .. } => 1,
            Self::Succeeded { .. } => 2,
        }
    }

    /// Its event, with no number and no time yet.
    #[inline(always)]
    pub(super) fn envelope(self, pool: &Arc<str>, task: &Arc<str>) -> Box<Envelope> {
        let spare = SPARE.try_with(|spare| spare[self.slot()].take()).ok().flatten();
        let mut envelope = spare.unwrap_or_else(|| self.new_envelope(pool, task));
        let event = &mut envelope.event;
        let named = match (self, &mut event.kind) {
            (Self::Accepted, EventKind::TaskAccepted { task }) => task,
            (Self::Started { wait_nanos }, EventKind::TaskStarted { task, wait }) => {
                *wait = Duration::from_nanos(wait_nanos);
                task
            }
            (Self::Succeeded { run_nanos }, EventKind::TaskFinished { task, run_time, .. }) => {
                *run_time = Duration::from_nanos(run_nanos);
                task
            }
            _ => unreachable!("each slot keeps one kind"),
        };
        for (kept, name) in [(named, task), (&mut event.pool, pool)] {
            if !Arc::ptr_eq(kept, name) {
                *kept = name.clone();
            }
        }
        envelope
    }

    #[cold]
    fn new_envelope(self, pool: &Arc<str>, task: &Arc<str>) -> Box<Envelope> {
        let (task, zero) = (task.clone(), Duration::ZERO);
        let kind = match self {
            Self::Accepted => EventKind::TaskAccepted { task },
            Self::Started { .. } => EventKind::TaskStarted { task, wait: zero },
            Self::Succeeded { .. } => {
                EventKind::TaskFinished { task, outcome: Outcome::Succeeded, run_time: zero, message: None }
            }
        };
        let event = Event { pool: pool.clone(), sequence: 0.into(), time: SystemTime::UNIX_EPOCH, label: None, kind };
        Box::new(Envelope { event, source: Source::Routine(self.slot()) })
    }
}

/// Keeps an event that has been heard, for this thread's next of the same slot.
#[inline]
pub(super) fn keep(slot: usize, envelope: Box<Envelope>) {
    _ = SPARE.try_with(|spare| spare[slot].set(Some(envelope)));
}
