//! The delay queue of a scheduled pool: one locked map, in the order that tasks fall due.
//!
//! It has no thread. One sleeping worker *watches* the earliest time, and whoever finds tasks due *promotes* them to the
//! ordinary queue, where they count as accepted. An unwatched timer is work in the sense of [`idle`](super::idle), so
//! a worker that leaves the watch to run a task wakes another to take it over.
//!
//! That wake-up would make each task late, so a second sleeper, if there is one, watches the time after the earliest.

mod health;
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
use crate::sync::{AtomicU64, Deadline, Mutex, Release};
use crate::task::{Body, Entry, Extras, NameId, Priority, Site, TimerKey, Tracked};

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
}

struct Book {
    entries: BTreeMap<TimerKey, Timed>,
    last_id: u64,
    /// One-shot tasks in `entries`, and periodic jobs that have not ended.
    outstanding: usize,
    /// When each watcher will wake.
    watched: Vec<Time>,
    /// The time that a worker has been woken to watch. It is watched even if its task is cancelled first, or else each
    /// of a stream of timeouts that are set and cancelled would wake a worker.
    asked_for: Time,
    jobs: BTreeMap<u64, Arc<Periodic>>,
    health: ScheduleBook,
}

/// An [`Entry`] less what only the queue needs. At half the size, a large map misses the cache less often.
pub(super) struct Timed {
    task: Arc<dyn Tracked>,
    site: Site,
    extras: Option<Box<Extras>>,
    name: NameId,
    is_periodic: bool,
}

impl Timed {
    #[inline(always)]
    fn new(entry: Entry, is_periodic: bool) -> Self {
        Self {
            name: entry.name(),
            task: entry.body.into_tracked(),
            site: entry.site,
            extras: entry.extras,
            is_periodic,
        }
    }

    #[inline(always)]
    fn into_entry(self) -> Entry {
        let mut entry = Entry::new(Body::Tracked(self.task), self.site, self.name, Priority::Normal);
        entry.extras = self.extras;
        entry
    }
}

impl Book {
    fn watched_until(&self) -> Time {
        self.watched.iter().copied().min().unwrap_or(NEVER)
    }

    fn earliest(&self) -> Time {
        self.entries.first_key_value().map_or(NEVER, |((due, _), _)| *due)
    }
}

impl Timer {
    pub(super) fn new(options: TimerOptions) -> Self {
        let book = Book {
            entries: BTreeMap::new(),
            last_id: 0,
            outstanding: 0,
            watched: Vec::new(),
            asked_for: NEVER,
            jobs: BTreeMap::new(),
            health: ScheduleBook::default(),
        };
        Self { time: TimeSource::new(&options), options, book: Mutex::new(book), next_due: AtomicU64::new(NEVER) }
    }

    pub(super) fn has_outstanding(&self) -> bool {
        self.book.lock().outstanding > 0
    }

    pub(super) fn is_unwatched(&self) -> bool {
        let book = self.book.lock();
        book.earliest() < book.watched_until()
    }

    /// Makes the calling worker, which has lain down, the watcher if one is needed.
    pub(super) fn watch(&self) -> Option<Watch<'_>> {
        let mut book = self.book.lock();
        let asked_for =
            Some(std::mem::replace(&mut book.asked_for, NEVER)).filter(|&at| at != NEVER && at > self.time.now());
        let (earliest, watched_until) = (book.earliest().min(asked_for.unwrap_or(NEVER)), book.watched_until());
        let until = match book.watched.len() {
            _ if earliest < watched_until => earliest,
            1 => book
                .entries
                .range((watched_until + 1, 0)..)
                .next()
                .map(|((due, _), _)| *due)
                .filter(|&due| due != NEVER)?,
            _ => return None,
        };
        book.watched.push(until);
        Some(Watch { timer: self, until })
    }

    fn note_change(&self, book: &Book) {
        self.next_due.store(book.earliest(), Release);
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
        if let Some(place) = book.watched.iter().position(|&until| until == self.until) {
            book.watched.swap_remove(place);
        }
    }
}
