//! Events that wait to be logged, and the thread that logs them.

use std::collections::VecDeque;
use std::thread::{self, Thread};

use tracing::level_filters::LevelFilter;

use crate::callback::catch;
use crate::raw::{Process, ProcessLock};

/// While a subscriber is blocked, the first events say more than the later ones, which are only counted.
const MOST_WAITING: usize = 1024;

type Event = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Queue {
    /// A forked child has its parent's events, and not its thread.
    process: Option<Process>,
    thread: Option<Thread>,
    events: VecDeque<Event>,
    dropped: u64,
    /// Whether the thread has taken an event, and not yet come back for the next.
    is_emitting: bool,
}

static QUEUE: ProcessLock<Queue> =
    ProcessLock::new(Queue { process: None, thread: None, events: VecDeque::new(), dropped: 0, is_emitting: false });

/// Does nothing if nobody subscribes. If the OS refuses the thread, the next call tries again.
pub(super) fn with_thread(then: impl FnOnce(&mut Queue)) {
    if LevelFilter::current() == LevelFilter::OFF {
        return;
    }
    let (mut queue, process) = (QUEUE.lock(), Some(Process::current()));
    if queue.process != process {
        *queue = Queue { process, ..Queue::default() };
    }
    if queue.thread.is_none() {
        let started = thread::Builder::new().name("glasspool-log".into()).spawn(run);
        queue.thread = started.ok().map(|handle| handle.thread().clone());
    }
    then(&mut queue);
}

pub(super) fn push(event: impl FnOnce() + Send + 'static) {
    with_thread(|queue| {
        if queue.events.len() < MOST_WAITING {
            queue.events.push_back(Box::new(event));
        } else {
            queue.dropped += 1;
        }
        queue.thread.iter().for_each(Thread::unpark);
    });
}

pub(super) fn is_behind() -> bool {
    let queue = QUEUE.lock();
    queue.process == Some(Process::current()) && (queue.is_emitting || !queue.events.is_empty())
}

fn run() {
    loop {
        match next() {
            Some(event) => _ = catch(event),
            None => thread::park(),
        }
    }
}

fn next() -> Option<Event> {
    let mut queue = QUEUE.lock();
    let event = queue.events.pop_front().or_else(|| {
        let dropped = Some(std::mem::take(&mut queue.dropped)).filter(|&dropped| dropped > 0)?;
        Some(Box::new(move || tracing::warn!(target: "glasspool", dropped, "the log was too slow for some events")))
    });
    queue.is_emitting = event.is_some();
    event
}
