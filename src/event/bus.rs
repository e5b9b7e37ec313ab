//! Sending a pool's events on, in two steps.
//!
//! *Recording* numbers an event and gives it to the flight recorder and the subscriptions. It runs no user code, so it
//! can happen at the very point of the transition, under a lock. *Notifying* calls the observers and the log, and
//! comes later, outside any lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::recorder::Recorder;
use super::routine::{self, Routine};
use super::sequence::{Counter, Sequence};
use super::subscription::Mailbox;
use super::{Event, EventKind, Events, RecordedEvent};
use crate::callback::{Hook, PanicGuard, PoolId};
use crate::clock::{Clock, Stamp, wall_time_of_recent};
use crate::sync::{CachePadded, Mutex};

pub(crate) type Observer = Box<dyn Fn(&Event) + Send + Sync>;

/// An observer that submits a task causes more events. Past this depth they are dropped, to keep the stack finite.
const OBSERVER_DEPTH_LIMIT: usize = 8;

pub(crate) struct EventBus {
    pool: Arc<str>,
    id: PoolId,
    clock: Clock,
    counter: Counter,
    observers: Vec<Observer>,
    has_listeners: AtomicBool,
    has_subscribers: AtomicBool,
    written: CachePadded<Written>,
}

/// What events write to, away from what every task reads.
#[derive(Default)]
struct Written {
    dropped: AtomicU64,
    subscribers: Mutex<Subscribers>,
    recorder: Mutex<Recorder>,
}

#[derive(Default)]
struct Subscribers {
    mailboxes: Vec<Arc<Mailbox>>,
    ended: bool,
}

/// An event that the observers have yet to hear of. It is one word, since every task's path moves one about.
#[must_use]
pub(crate) struct PendingEvent(Box<Envelope>);

pub(super) struct Envelope {
    pub(super) event: Event,
    pub(super) source: Source,
}

#[derive(Clone, Copy)]
pub(super) enum Source {
    /// A [`Routine`] step, whose envelope goes back to this slot once it has been heard.
    Routine(usize),
    /// The flight recorder took it as something new.
    News,
    Other,
}

impl EventBus {
    pub(crate) fn new(pool: Arc<str>, id: PoolId, observers: Vec<Observer>, clock: Clock) -> Self {
        let has_listeners = AtomicBool::new(!observers.is_empty());
        Self {
            pool,
            id,
            clock,
            counter: Counter::default(),
            observers,
            has_listeners,
            has_subscribers: false.into(),
            written: CachePadded::default(),
        }
    }

    /// Whether anyone wants the routine events of a task's life.
    #[inline]
    pub(crate) fn has_listeners(&self) -> bool {
        self.has_listeners.load(Acquire)
    }

    pub(crate) fn record(&self, kind: EventKind) -> PendingEvent {
        self.record_labelled(kind, None)
    }

    /// For an event about one task.
    pub(crate) fn record_labelled(&self, kind: EventKind, label: Option<Arc<str>>) -> PendingEvent {
        let (pool, time) = (self.pool.clone(), self.clock.wall());
        let event = Event { pool, sequence: Sequence::next(&self.counter), time, label, kind };
        let is_news = Recorder::wants(&event.kind) && self.written.recorder.lock().record(&event, self.clock.now());
        self.deliver(&event);
        PendingEvent(Box::new(Envelope { event, source: if is_news { Source::News } else { Source::Other } }))
    }

    /// `at` was only just read.
    #[inline(always)]
    pub(crate) fn record_routine(
        &self,
        step: Routine,
        task: &Arc<str>,
        label: Option<&Arc<str>>,
        at: Stamp,
    ) -> PendingEvent {
        let mut envelope = step.envelope(&self.pool, task);
        let time = if self.clock.manual().is_some() { self.clock.wall() } else { wall_time_of_recent(at) };
        (envelope.event.time, envelope.event.label) = (time, label.cloned());
        // A worker may start a task before its acceptance has been heard. Its start and its end are heard at once.
        match step {
            Routine::Accepted => envelope.event.sequence = Sequence::next(&self.counter),
            Routine::Started { .. } | Routine::Succeeded { .. } => envelope.event.sequence.defer(&self.counter),
        }
        self.deliver(&envelope.event);
        PendingEvent(envelope)
    }

    #[inline]
    fn deliver(&self, event: &Event) {
        if self.has_subscribers.load(Acquire) {
            self.deliver_to_subscribers(event);
        }
    }

    fn deliver_to_subscribers(&self, event: &Event) {
        // It takes its number even if no subscription has room, so that a gap shows where events were dropped.
        event.sequence();
        let mut subscribers = self.written.subscribers.lock();
        subscribers.mailboxes.retain(|mailbox| !mailbox.is_abandoned());
        let missed = subscribers.mailboxes.iter().filter(|mailbox| !mailbox.deliver(event)).count();
        self.written.dropped.fetch_add(missed as u64, Relaxed);
        if subscribers.mailboxes.is_empty() {
            self.has_subscribers.store(false, Release);
            self.has_listeners.store(!self.observers.is_empty(), Release);
        }
    }

    pub(crate) fn notify(&self, PendingEvent(envelope): PendingEvent, guard: &PanicGuard) {
        if let Source::Routine(slot) = envelope.source {
            self.call_observers(&envelope.event, guard);
            return routine::keep(slot, envelope);
        }
        self.log_and_notify(&envelope, guard);
    }

    #[inline(never)]
    fn log_and_notify(&self, envelope: &Envelope, guard: &PanicGuard) {
        #[cfg(feature = "tracing")]
        guard.call(|| super::log::log(&envelope.event, matches!(envelope.source, Source::News)));
        self.call_observers(&envelope.event, guard);
    }

    #[inline(always)]
    fn call_observers(&self, event: &Event, guard: &PanicGuard) {
        if self.observers.is_empty() {
            return;
        }
        if self.id.depth(Hook::Observer) >= OBSERVER_DEPTH_LIMIT {
            return self.count_dropped();
        }
        let _in_observer = self.id.enter(Hook::Observer);
        for observer in &self.observers {
            guard.call(|| observer(event));
        }
    }

    pub(crate) fn warn_of_dropped_job(&self, _job: &str, _guard: &PanicGuard) {
        #[cfg(feature = "tracing")]
        _guard.call(|| super::log::warn_of_dropped_job(&self.pool, _job));
    }

    /// Whether `notify` could have anyone to tell.
    pub(crate) fn has_audience(&self) -> bool {
        #[cfg(feature = "tracing")]
        if tracing::level_filters::LevelFilter::current() != tracing::level_filters::LevelFilter::OFF {
            return true;
        }
        !self.observers.is_empty()
    }

    pub(crate) fn count_dropped(&self) {
        self.written.dropped.fetch_add(1, Relaxed);
    }

    pub(crate) fn subscribe(&self, capacity: usize) -> Events {
        let mut subscribers = self.written.subscribers.lock();
        let mailbox = Arc::new(Mailbox::new(capacity, subscribers.ended));
        subscribers.mailboxes.retain(|mailbox| !mailbox.is_abandoned());
        subscribers.mailboxes.push(mailbox.clone());
        self.has_subscribers.store(true, Release);
        self.has_listeners.store(true, Release);
        Events::new(mailbox)
    }

    /// Tells the subscriptions not to wait for more.
    pub(crate) fn end(&self) {
        let mut subscribers = self.written.subscribers.lock();
        subscribers.ended = true;
        subscribers.mailboxes.iter().for_each(|mailbox| mailbox.end());
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.written.dropped.load(Relaxed)
    }

    pub(crate) fn recent(&self) -> Vec<RecordedEvent> {
        self.written.recorder.lock().events()
    }

    pub(crate) fn take_observers(&mut self) -> Vec<Observer> {
        std::mem::take(&mut self.observers)
    }
}
