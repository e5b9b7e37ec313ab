//! The delay queue of a scheduled pool: one locked map, in the order that tasks fall due.
//!
//! It has no thread. One sleeping worker *watches* the earliest time, and whoever finds tasks due *promotes* them to the
//! ordinary queue, where they count as accepted. An unwatched timer is work in the sense of [`idle`](super::idle), so
//! a worker that leaves the watch to run a task wakes another to take it over.

mod periodic;
mod plan;
mod schedule;
mod time;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use periodic::Periodic;
pub use periodic::PeriodicEnd;
pub use plan::{AfterPanic, MissedTicks};
pub(crate) use plan::{Cadence, Plan};
pub(crate) use time::Due;
use time::{NEVER, Time, TimeSource};

use crate::config::{ConfigError, Fault};
use crate::stats::ScheduleBook;
use crate::sync::{AtomicU64, AtomicUsize, Deadline, Mutex, SeqCst};
use crate::task::{Entry, TimerKey};

#[derive(Clone, Copy, Debug)]
pub(crate) struct TimerOptions {
    pub(crate) max_pending: usize,
    pub(crate) missed_ticks: MissedTicks,
    pub(crate) after_panic: AfterPanic,
    pub(crate) delayed_after_shutdown: bool,
    pub(crate) periodic_after_shutdown: bool,
    #[cfg(test)]
    pub(crate) manual_clock: bool,
}

impl Default for TimerOptions {
    fn default() -> Self {
        Self {
            max_pending: usize::MAX,
            missed_ticks: MissedTicks::default(),
            after_panic: AfterPanic::default(),
            delayed_after_shutdown: true,
            periodic_after_shutdown: false,
            #[cfg(test)]
            manual_clock: false,
        }
    }
}

impl TimerOptions {
    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        if self.max_pending == 0 { Err(Fault::ZeroPending.into()) } else { Ok(()) }
    }
}

pub(super) struct Timer {
    options: TimerOptions,
    time: TimeSource,
    book: Mutex<Book>,
    /// The first time in the book, to be read without its lock.
    next_due: AtomicU64,
    /// One-shot tasks in the book, and periodic jobs that have not ended. Written under the book's lock.
    outstanding: AtomicUsize,
}

struct Book {
    entries: BTreeMap<TimerKey, Timed>,
    last_id: u64,
    /// When the watcher will wake.
    watched_until: Time,
    /// The time that a worker has been woken to watch. It is watched even if its task is cancelled first, or else each
    /// of a stream of timeouts that are set and cancelled would wake a worker.
    asked_for: Time,
    jobs: BTreeMap<u64, Arc<Periodic>>,
    health: ScheduleBook,
}

pub(super) struct Timed {
    entry: Entry,
    is_periodic: bool,
}

impl Book {
    fn earliest(&self) -> Time {
        self.entries.first_key_value().map_or(NEVER, |((due, _), _)| *due)
    }
}

impl Timer {
    pub(super) fn new(options: TimerOptions) -> Self {
        let book = Book {
            entries: BTreeMap::new(),
            last_id: 0,
            watched_until: NEVER,
            asked_for: NEVER,
            jobs: BTreeMap::new(),
            health: ScheduleBook::default(),
        };
        let (next_due, outstanding) = (AtomicU64::new(NEVER), AtomicUsize::new(0));
        Self { time: TimeSource::new(&options), options, book: Mutex::new(book), next_due, outstanding }
    }

    pub(super) fn has_outstanding(&self) -> bool {
        self.outstanding.load(SeqCst) > 0
    }

    pub(super) fn is_unwatched(&self) -> bool {
        let book = self.book.lock();
        book.earliest() < book.watched_until
    }

    /// Makes the calling worker, which has lain down, the watcher if one is needed.
    pub(super) fn watch(&self) -> Option<Watch<'_>> {
        let mut book = self.book.lock();
        let asked_for =
            Some(std::mem::replace(&mut book.asked_for, NEVER)).filter(|&at| at != NEVER && at > self.time.now());
        let until = book.earliest().min(asked_for.unwrap_or(NEVER));
        (until < book.watched_until).then(|| {
            book.watched_until = until;
            Watch { timer: self, until }
        })
    }

    fn note_change(&self, book: &Book) {
        let earliest = book.earliest();
        if self.next_due.load(SeqCst) != earliest {
            self.next_due.store(earliest, SeqCst);
        }
    }
}

pub(super) struct Watch<'a> {
    timer: &'a Timer,
    until: Time,
}

impl Watch<'_> {
    pub(super) fn deadline(&self) -> Deadline {
        self.timer.time.deadline(self.until)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut book = self.timer.book.lock();
        // Otherwise another worker has taken over, for an earlier time.
        if book.watched_until == self.until {
            book.watched_until = NEVER;
        }
    }
}
