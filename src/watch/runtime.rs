//! All that a watch asks of tokio. It uses no hook, no timer and no unstable API.
//!
//! Each assumption below was read in the source of tokio 1.45.0, the first in which the counters are stable, and of
//! 1.55.1. `.ci/check-tokio` runs the tests against the oldest and the newest.
//!
//! | Assumption | Under `src/runtime/` |
//! |---|---|
//! | `worker_park_unpark_count` is odd just while a worker is parked, and is published before it sleeps and when it wakes | `park` in `scheduler/multi_thread/worker.rs` and `scheduler/current_thread/mod.rs` |
//! | A worker that does not park publishes `worker_total_busy_duration` every `event_interval` turns, 61 by default | `maintenance` and `block_on`, in the same files |
//! | `block_in_place` hands the worker and its counters to a thread of the blocking pool, where the first workers start too | `block_in_place` and `Launch`, in `worker.rs` |
//! | Nothing is published when a current-thread runtime's `block_on` returns | `CoreGuard::block_on` |
//! | A runtime drops a new task at once if, and only if, it has shut down or panics for want of a thread | `task/list.rs`, `blocking/pool.rs` |
//! | A blocking task holds a paused clock back only until it has run | `blocking/schedule.rs` |

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor, RuntimeMetrics};

use super::pinger::Target;
use crate::monitor::executor::{Executor, Pings, Scheduler, SharedScheduler, Ticket, WorkerCounters};

/// So many of the first pings come with a roll call, unless every worker has answered one.
const ROLL_CALLS: u32 = 5;
const LONGEST_ROLL_CALL: Duration = Duration::from_millis(20);

struct Metrics {
    metrics: RuntimeMetrics,
    /// For a current-thread runtime: whether the watch began in its context.
    began_inside: Option<bool>,
}

impl Scheduler for Metrics {
    fn workers(&self) -> Vec<WorkerCounters> {
        let read = |worker| WorkerCounters {
            parks_and_unparks: self.metrics.worker_park_unpark_count(worker),
            busy: self.metrics.worker_total_busy_duration(worker),
        };
        (0..self.metrics.num_workers()).map(read).collect()
    }

    fn seems_driven(&self) -> Option<bool> {
        // One of them is the ping that it has not answered.
        self.began_inside.map(|is_inside| is_inside && self.metrics.num_alive_tasks() > 1)
    }
}

/// Lets go of the runtime when the watch ends, and on the watch's thread.
struct Release(SharedScheduler);

impl Drop for Release {
    fn drop(&mut self) {
        let scheduler = self.0.lock().take();
        drop(scheduler);
    }
}

fn is_current_thread(handle: &Handle) -> bool {
    handle.runtime_flavor() == RuntimeFlavor::CurrentThread
}

pub(super) fn scheduler(handle: &Handle) -> SharedScheduler {
    let is_inside = Handle::try_current().is_ok_and(|current| is_current_thread(&current));
    let metrics = Metrics { metrics: handle.metrics(), began_inside: is_current_thread(handle).then_some(is_inside) };
    Arc::new(Mutex::new(Some(Box::new(metrics))))
}

pub(super) fn targets(
    handle: &Handle,
    scheduler: SharedScheduler,
    workers: Arc<Executor>,
    blocking: Arc<Executor>,
) -> Vec<Target> {
    if is_current_thread(handle) && Handle::try_current().ok().is_none_or(|current| is_current_thread(&current)) {
        // The caller is likely to drive it, and may block before it has run any ping.
        workers.pings.meet_this_thread();
    }
    let (runtime, pings, release) = (handle.clone(), workers.pings.clone(), Release(scheduler));
    let (count, mut roll_calls) = (handle.metrics().num_workers(), 0..ROLL_CALLS);
    let to_workers = Box::new(move |ticket: Ticket| {
        let _kept = &release;
        runtime.spawn(async move { ticket.answer() });
        if count > 1 && pings.threads_met() < count && roll_calls.next().is_some() {
            (0..2 * count).for_each(|_| drop(runtime.spawn(roll_call(pings.clone(), count))));
        }
    });
    let runtime = handle.clone();
    let to_blocking = Box::new(move |ticket: Ticket| drop(runtime.spawn_blocking(move || ticket.answer())));
    vec![Target { executor: workers, send: to_workers }, Target { executor: blocking, send: to_blocking }]
}

/// Pings all go to the worker that parked last. Tasks that keep waking themselves make tokio wake the others to steal
/// them, and hold up no worker.
fn roll_call(pings: Arc<Pings>, workers: usize) -> impl Future<Output = ()> {
    let end = Instant::now() + LONGEST_ROLL_CALL;
    poll_fn(move |context| {
        pings.meet_this_thread();
        if pings.threads_met() >= workers || Instant::now() >= end {
            return Poll::Ready(());
        }
        // With fewer cores than workers, those that were woken need one.
        std::thread::yield_now();
        context.waker().wake_by_ref();
        Poll::Pending
    })
}
