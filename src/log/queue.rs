//! Events that wait to be logged, and the thread that runs while there are any.

use std::collections::VecDeque;
use std::thread;

use tracing::level_filters::LevelFilter;

use crate::callback::catch;
use crate::raw::{Process, ProcessLock};

/// While a subscriber is blocked, the first events say more than the later ones, which are only counted.
const MOST_WAITING: usize = 1024;

#[derive(Default)]
struct Queue {
    /// A forked child has its parent's events, and not its thread.
    process: Option<Process>,
    events: VecDeque<Box<dyn FnOnce() + Send>>,
    dropped: u64,
    has_thread: bool,
}

static QUEUE: ProcessLock<Queue> =
    ProcessLock::new(Queue { process: None, events: VecDeque::new(), dropped: 0, has_thread: false });

pub(super) fn push(event: impl FnOnce() + Send + 'static) {
    if LevelFilter::current() == LevelFilter::OFF {
        return;
    }
    let (mut queue, process) = (QUEUE.lock(), Some(Process::current()));
    if queue.process != process {
        *queue = Queue { process, ..Queue::default() };
    }
    if queue.events.len() < MOST_WAITING {
        queue.events.push_back(Box::new(event));
    } else {
        queue.dropped += 1;
    }
    // If the OS refuses the thread, the next event tries again.
    queue.has_thread = queue.has_thread || thread::Builder::new().name("glasspool-log".into()).spawn(run).is_ok();
}

fn run() {
    while let Some(event) = next() {
        _ = catch(event);
    }
}

fn next() -> Option<Box<dyn FnOnce() + Send>> {
    let mut queue = QUEUE.lock();
    if queue.events.is_empty() && queue.dropped > 0 {
        let dropped = std::mem::take(&mut queue.dropped);
        return Some(Box::new(
            move || tracing::warn!(target: "glasspool", dropped, "the log was too slow for some events"),
        ));
    }
    queue.has_thread = !queue.events.is_empty();
    queue.events.pop_front()
}
