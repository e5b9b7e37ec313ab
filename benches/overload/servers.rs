//! The ways to meet an overload that are compared. Each has the same workers.

use std::sync::Arc;
use std::time::Duration;

use glasspool::{Builder, Queue, ThreadPool};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::WORKERS;
use crate::clients::Job;
use crate::codel::Codel;

/// A running server. To drop it is to stop it.
pub type Submit = Box<dyn Fn(Job)>;

pub struct Server {
    pub name: &'static str,
    pub start: fn() -> Submit,
}

/// The first [`OURS`] are glasspool's own remedies, with nothing tuned.
pub const SERVERS: [Server; 8] = [
    Server { name: "glasspool, shed_load", start: || pool(|pool| pool.shed_load(true), false) },
    Server { name: "glasspool, deadline", start: || pool(|pool| pool, true) },
    Server { name: "queue of 1,000", start: || pool(|pool| pool.queue(Queue::Bounded(1_000)), false) },
    // It holds a quarter of a second's work, as someone who knew the run time would have set it.
    Server { name: "queue of 100", start: || pool(|pool| pool.queue(Queue::Bounded(100)), false) },
    Server {
        name: "queue timeout of 250 ms",
        start: || pool(|pool| pool.queue_timeout(Duration::from_millis(250)), false),
    },
    Server { name: "CoDel, newest first", start: codel },
    Server { name: "semaphore, waiting", start: waiting_semaphore },
    Server { name: "semaphore, refusing", start: refusing_semaphore },
];
pub const OURS: usize = 2;

/// Drops its backlog with it, which would otherwise run on into the next load.
struct Pool(ThreadPool);

impl Drop for Pool {
    fn drop(&mut self) {
        self.0.shutdown_now();
    }
}

fn pool(configure: fn(Builder) -> Builder, has_deadlines: bool) -> Submit {
    let pool = Pool(configure(ThreadPool::fixed("overload", WORKERS)).build().expect("the settings are valid"));
    Box::new(move |job| {
        let task = pool.0.task("request");
        _ = if has_deadlines { task.deadline(job.deadline) } else { task }.execute(|| job.run());
    })
}

fn codel() -> Submit {
    let codel = Codel::start();
    Box::new(move |job| codel.submit(job))
}

fn runtime_and_permits() -> (tokio::runtime::Runtime, Arc<Semaphore>) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build();
    (runtime.expect("a runtime can be started"), Arc::new(Semaphore::new(WORKERS)))
}

fn run_with(permit: OwnedSemaphorePermit, job: Job) -> impl FnOnce() {
    move || {
        job.run();
        drop(permit);
    }
}

/// A request waits for a permit until its client hangs up.
fn waiting_semaphore() -> Submit {
    let (runtime, permits) = runtime_and_permits();
    Box::new(move |job| {
        let permit = permits.clone().acquire_owned();
        runtime.spawn(async move {
            if let Ok(Ok(permit)) = tokio::time::timeout_at(job.deadline.into(), permit).await {
                tokio::task::spawn_blocking(run_with(permit, job));
            }
        });
    })
}

fn refusing_semaphore() -> Submit {
    let (runtime, permits) = runtime_and_permits();
    Box::new(move |job| {
        if let Ok(permit) = permits.clone().try_acquire_owned() {
            runtime.spawn_blocking(run_with(permit, job));
        }
    })
}
