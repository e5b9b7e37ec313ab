//! Pools that between them show every metric, and every key of `/pools.json` with each type that it can have.

use std::io;
use std::time::Duration;

use glasspool::{Builder, Queue, Registry, Rejection, ScheduledPool, ThreadPool, current};

use crate::support::{GUARD, Gate, eventually};

const HOUR: Duration = Duration::from_secs(3600);

/// Serves the staged pools, and returns the body at `path`.
pub fn fetch(path: &str) -> String {
    let (registry, gate) = (Registry::new(), Gate::default());
    let _pools = (jammed(&registry, &gate), ended(&registry), threadless(&registry), periodic(&registry));
    drop(build(ThreadPool::single("freed"), &registry));

    let server = glasspool::http::serve(&registry, "127.0.0.1:0").unwrap();
    let client = ureq::Agent::config_builder().proxy(None).timeout_global(Some(GUARD)).build().new_agent();
    let mut response = client.get(format!("http://{}{path}", server.local_addr())).call().unwrap();
    let body = response.body_mut().read_to_string().unwrap();
    server.stop();
    gate.open();
    body
}

fn build(builder: Builder, registry: &Registry) -> ThreadPool {
    builder.registry(registry).build().unwrap()
}

/// With a stuck task, a queued one and an incident, after a change of settings and a failure.
pub fn jammed(registry: &Registry, gate: &Gate) -> ThreadPool {
    let pool = build(ThreadPool::fixed("jammed", 1).queue(Queue::Bounded(1)).stuck_after(Duration::ZERO), registry);
    pool.reconfigure(|config| (config.queue_timeout, config.run_timeout) = (Some(HOUR), Some(HOUR))).unwrap();
    pool.task("fail").execute(|| current::fail("staged")).unwrap();
    pool.wait_idle(GUARD).unwrap();
    pool.task("hold").execute(gate.task()).unwrap();
    gate.await_arrivals(1);
    pool.task("wait").execute(|| ()).unwrap();
    pool.task("late").execute(|| ()).unwrap_err();
    pool
}

/// Terminated, after its worker retired. It ran a task whose name cannot be a label.
fn ended(registry: &Registry) -> ThreadPool {
    let builder = ThreadPool::cached("ended").keep_alive(Duration::ZERO).rejection(Rejection::Block(HOUR));
    let pool = build(builder, registry);
    pool.task("").execute(|| ()).unwrap();
    eventually("the worker has retired", || pool.stats().worker_exits.total() == 1);
    pool.shutdown();
    pool.await_termination(GUARD).unwrap();
    pool
}

fn threadless(registry: &Registry) -> ThreadPool {
    let builder = ThreadPool::fixed("threadless", 1).thread_factory(|_| Err(io::Error::other("staged")));
    let pool = build(builder, registry);
    pool.execute(|| ()).unwrap_err();
    pool
}

/// With a job that has succeeded once, and one that was cancelled before it ran.
fn periodic(registry: &Registry) -> impl Sized {
    let pool = ScheduledPool::builder("periodic", 1).registry(registry).build().unwrap();
    pool.task("cancelled").schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap().cancel();
    let job = pool.task("sweep").schedule_at_fixed_rate(Duration::ZERO, HOUR, || ()).unwrap();
    eventually("the job has succeeded", || {
        pool.stats().task("sweep").and_then(|task| task.schedule.as_ref()?.last_success).is_some()
    });
    (pool, job)
}
