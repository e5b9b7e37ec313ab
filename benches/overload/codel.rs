//! CoDel with newest-first, as servers use it: a queue that stands gets a short timeout, and is served from its back.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::WORKERS;
use crate::clients::Job;

/// A queue stands once no worker has found it empty for this long. It is also the timeout until then.
const INTERVAL: Duration = Duration::from_millis(100);
/// The timeout of a job that joins a queue that stands.
const TARGET: Duration = Duration::from_millis(5);

struct Queue {
    /// Each with the time at which it expires.
    jobs: VecDeque<(Job, Instant)>,
    idle: usize,
    last_empty: Instant,
    is_closed: bool,
}

impl Queue {
    fn stands(&self) -> bool {
        self.idle == 0 && self.last_empty.elapsed() > INTERVAL
    }
}

pub struct Codel(Arc<(Mutex<Queue>, Condvar)>);

impl Codel {
    pub fn start() -> Self {
        let queue = Queue { jobs: VecDeque::new(), idle: 0, last_empty: Instant::now(), is_closed: false };
        let shared = Arc::new((Mutex::new(queue), Condvar::new()));
        for shared in std::iter::repeat_n(shared.clone(), WORKERS) {
            std::thread::spawn(move || std::iter::from_fn(|| take(&shared.0, &shared.1)).for_each(Job::run));
        }
        Self(shared)
    }

    pub fn submit(&self, job: Job) {
        let mut queue = self.0.0.lock();
        let expiry = Instant::now() + if queue.stands() { TARGET } else { INTERVAL };
        queue.jobs.push_back((job, expiry));
        self.0.1.notify_one();
    }
}

impl Drop for Codel {
    fn drop(&mut self) {
        self.0.0.lock().is_closed = true;
        self.0.1.notify_all();
    }
}

fn take(queue: &Mutex<Queue>, has_work: &Condvar) -> Option<Job> {
    let mut queue = queue.lock();
    while !queue.is_closed {
        let now = Instant::now();
        queue.jobs.retain(|(_, expiry)| now < *expiry);
        if let Some((job, _)) = if queue.stands() { queue.jobs.pop_back() } else { queue.jobs.pop_front() } {
            return Some(job);
        }
        queue.idle += 1;
        has_work.wait(&mut queue);
        (queue.idle, queue.last_empty) = (queue.idle - 1, Instant::now());
    }
    None
}
