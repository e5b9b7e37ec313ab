//! A bounded stream of a pool's events.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::Event;
use crate::sync::{Deadline, Mutex, Signal};

#[derive(Debug)]
pub(super) struct Mailbox {
    capacity: usize,
    contents: Mutex<Contents>,
    arrival: Signal,
}

#[derive(Debug, Default)]
struct Contents {
    events: VecDeque<Event>,
    dropped: u64,
    ended: bool,
    abandoned: bool,
}

impl Mailbox {
    pub(super) fn new(capacity: usize, ended: bool) -> Self {
        Self { capacity, contents: Mutex::new(Contents { ended, ..Contents::default() }), arrival: Signal::default() }
    }

    /// False if it was full.
    pub(super) fn deliver(&self, event: &Event) -> bool {
        let mut contents = self.contents.lock();
        if contents.events.len() >= self.capacity {
            contents.dropped += 1;
            return false;
        }
        if !contents.abandoned {
            contents.events.push_back(event.clone());
        }
        drop(contents);
        self.arrival.notify_all();
        true
    }

    pub(super) fn end(&self) {
        self.contents.lock().ended = true;
        self.arrival.notify_all();
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.contents.lock().abandoned
    }
}

/// A subscription to a pool's events. When it is full, new events are dropped and counted; the pool never waits.
///
/// As an iterator it blocks for each event, and ends once the pool has terminated.
///
/// ```
/// let pool = glasspool::ThreadPool::single("mail").build()?;
/// let events = pool.subscribe(1024);
/// pool.shutdown();
/// let lines: Vec<String> = events.map(|event| event.to_string()).collect();
/// assert_eq!(lines[0], "[mail #0] state running -> shutdown");
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
pub struct Events(Arc<Mailbox>);

impl Events {
    pub(super) fn new(mailbox: Arc<Mailbox>) -> Self {
        Self(mailbox)
    }

    /// The next event, if there is one now.
    pub fn try_recv(&self) -> Option<Event> {
        self.0.contents.lock().events.pop_front()
    }

    /// Blocks for the next event. `None` once the pool has terminated and every event has been read.
    pub fn recv(&self) -> Option<Event> {
        self.recv_timeout(Duration::MAX)
    }

    /// Like [`recv`](Self::recv), but also gives `None` after `timeout`.
    pub fn recv_timeout(&self, timeout: Duration) -> Option<Event> {
        let next_or_end = || {
            let mut contents = self.0.contents.lock();
            let next = contents.events.pop_front();
            (next.is_some() || contents.ended).then_some(next)
        };
        let _by_real_time = crate::sync::drive(None);
        next_or_end().or_else(|| self.0.arrival.wait_for(Deadline::after(timeout), next_or_end)).flatten()
    }

    /// Whether the pool has terminated and every event has been read. It tells the end from a timeout or a lull.
    pub fn is_ended(&self) -> bool {
        let contents = self.0.contents.lock();
        contents.ended && contents.events.is_empty()
    }

    /// How many events this subscription has missed because it was full.
    pub fn dropped(&self) -> u64 {
        self.0.contents.lock().dropped
    }
}

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.recv()
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        let mut contents = self.0.contents.lock();
        contents.abandoned = true;
        // They may hold the last reference to a rejection handler, which must not be dropped under a lock.
        let unread = std::mem::take(&mut contents.events);
        drop(contents);
        drop(unread);
    }
}
