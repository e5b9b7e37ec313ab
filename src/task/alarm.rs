//! The deadlines that a pool's watchdog thread enforces.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::{Interrupter, NameId, Tracked};
use crate::sync::{Deadline, Mutex, Thread, thread};

pub(crate) enum Alarm {
    Expire(Weak<dyn Tracked>),
    Interrupt(Interrupter, NameId),
    /// Try again to start a worker for stranded tasks.
    Rescue,
}

type Key = (Deadline, u64);

#[derive(Default)]
pub(crate) struct Alarms(Mutex<Book>);

#[derive(Default)]
struct Book {
    set: BTreeMap<Key, Alarm>,
    last_id: u64,
    /// The watchdog and when it will wake, while it sleeps.
    sleeper: Option<(Thread, Deadline)>,
    closed: bool,
}

impl Alarms {
    pub(crate) fn set(&self, at: Deadline, alarm: Alarm) -> Key {
        let mut book = self.0.lock();
        book.last_id += 1;
        let key = (at, book.last_id);
        book.set.insert(key, alarm);
        if let Some((watchdog, _)) = book.sleeper.take_if(|(_, until)| at < *until) {
            watchdog.unpark();
        }
        key
    }

    /// Sets an alarm that is taken back when the guard is dropped.
    pub(crate) fn guard(self: &Arc<Self>, at: Deadline, alarm: Alarm) -> AlarmGuard {
        AlarmGuard { key: self.set(at, alarm), alarms: self.clone() }
    }

    /// Blocks until an alarm is due, or gives `None` once closed. `ring` is called on it under the lock, so that
    /// dropping its guard either comes first or waits.
    pub(crate) fn next(&self, ring: impl FnOnce(&Alarm)) -> Option<Alarm> {
        loop {
            let mut book = self.0.lock();
            book.sleeper = None;
            if book.closed {
                return None;
            }
            let earliest = book.set.first_key_value().map_or(Deadline::Never, |((at, _), _)| *at);
            if earliest.has_passed() {
                return book.set.pop_first().map(|(_, alarm)| alarm).inspect(ring);
            }
            book.sleeper = Some((thread::current(), earliest));
            drop(book);
            earliest.park();
        }
    }

    pub(crate) fn close(&self) {
        let mut book = self.0.lock();
        book.closed = true;
        if let Some((watchdog, _)) = book.sleeper.take() {
            watchdog.unpark();
        }
    }
}

pub(crate) struct AlarmGuard {
    alarms: Arc<Alarms>,
    key: Key,
}

impl Drop for AlarmGuard {
    fn drop(&mut self) {
        self.alarms.0.lock().set.remove(&self.key);
    }
}
