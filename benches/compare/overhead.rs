//! glasspool against itself: what exporters cost, and how it scales.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use glasspool::{Publisher, Queue, Registry};

use crate::burst::{TASKS, burst, empty_tasks};
use crate::glass::Glass;
use crate::machine::{Shape, cores};
use crate::options::{self, NAME, Named, service};
use crate::pools::{Pool, recorder};
use crate::rounds::{Bench, nanos_each, peer, subject};
use crate::tally;

const SHAPE: Shape = (1, 2);
/// Long enough for several scrapes.
const LONG_RUN: u64 = 8 * TASKS;
const BACKLOG: u64 = 10_000_000;
const SCRAPE_GAP: Duration = Duration::from_millis(100);

pub fn run(bench: &mut Bench) {
    let plain = || Glass::new(2, Queue::Unbounded);
    let mut versus = |workload, baseline, with: &dyn Fn() -> [f64; 1], without: &dyn Fn() -> [f64; 1]| {
        bench.compare([workload], vec![subject("glasspool", with), peer(baseline, without)]);
    };
    let unscraped = || burst(plain(), SHAPE, LONG_RUN, |_| ());
    let scraped = || exported_by(|registry| move || _ = black_box(glasspool::prometheus::render(&registry)));
    versus("self/scraped", "itself, unscraped", &scraped, &unscraped);
    versus("self/published", "itself, unscraped", &|| exported_by(publisher), &unscraped);

    let named = || burst(Named::new(service()), (1, cores()), options::TASKS, |_| ());
    for (workload, keys) in [("self/keyed-64", 64), ("self/keyed-distinct", u64::MAX)] {
        let keyed = || burst(Spread::<false>(Glass::from(service()), keys), (1, cores()), options::TASKS, |_| ());
        versus(workload, "itself, with no key", &keyed, &named);
    }
    for (workload, tenants) in [("self/tenants-10", 10), ("self/tenants-1M", u64::MAX)] {
        let shared = || burst(Spread::<true>(Glass::from(service()), tenants), (1, cores()), TASKS, |_| ());
        versus(workload, "itself, with no tenant", &shared, &|| {
            burst(Named::new(service()), (1, cores()), TASKS, |_| ())
        });
    }
    let may_shed = || burst(Named::new(service().shed_load(true)), (1, cores()), options::TASKS, |_| ());
    versus("self/shed_load", "itself, without", &may_shed, &named);

    versus("self/10M-queued", "itself, 100,000 queued", &|| backlog(1), &|| backlog(100));
    let with_workers = |workers| empty_tasks(Glass::new(workers, Queue::Unbounded), (1, workers));
    versus("self/1000-workers", "itself, 64 workers", &|| with_workers(1_000), &|| with_workers(64));
    versus("self/render-after-10M", "itself, after 1,000", &|| render(1, 10_000_000), &|| render(1, 1_000));
    versus("self/render-100-pools", "itself, 10 pools", &|| render(100, 1_000), &|| render(10, 1_000));
}

/// Gives named tasks this many keys or tenants, in turn.
struct Spread<const OVER_TENANTS: bool>(Glass, u64);

impl<const OVER_TENANTS: bool> Pool for Spread<OVER_TENANTS> {
    #[inline]
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        thread_local!(static COUNT: Cell<u64> = const { Cell::new(0) });
        let (id, builder) = (COUNT.replace(COUNT.get() + 1) % self.1, self.0.0.task(NAME));
        if OVER_TENANTS { builder.tenant(id) } else { builder.key(id) }.execute(task).unwrap();
    }
}

/// Into the Prometheus exporter, with the upkeep that it needs.
fn publisher(registry: Registry) -> impl FnMut() + Send {
    let (mut publisher, recorder) = (Publisher::new(&registry), recorder());
    move || {
        metrics::with_local_recorder(&recorder, || publisher.publish());
        recorder.handle().run_upkeep();
    }
}

fn exported_by<E: FnMut() + Send>(exporter: impl FnOnce(Registry) -> E) -> [f64; 1] {
    let registry = Registry::new();
    let (pool, mut export) = (Glass::from(Glass::builder(2).registry(&registry)), exporter(registry));
    std::thread::scope(|scope| {
        let (_running, stopped) = mpsc::channel::<()>();
        scope.spawn(move || {
            while stopped.recv_timeout(SCRAPE_GAP) == Err(RecvTimeoutError::Timeout) {
                export();
            }
        });
        burst(pool, SHAPE, LONG_RUN, |_| ())
    })
}

/// Time per task to queue `BACKLOG` tasks behind held workers, shared among `pools`, and then to run each pool's in turn.
/// The total is the same for every depth, or this would measure the OS's cost of fresh memory.
fn backlog(pools: u64) -> [f64; 1] {
    let held_pool = |_| {
        let (pool, gate) = (Glass::new(1, Queue::Unbounded).warmed(1), Arc::new(Barrier::new(2)));
        let held = gate.clone();
        pool.execute(move || _ = held.wait());
        (pool, gate)
    };
    let (pools, depth): (Vec<_>, _) = ((0..pools).map(held_pool).collect(), BACKLOG / pools);
    let start = Instant::now();
    for (pool, _) in &pools {
        (0..depth).for_each(|id| pool.execute(move || tally::count(id)));
    }
    for (_, gate) in &pools {
        tally::reset();
        gate.wait();
        tally::await_all(depth);
    }
    nanos_each(start, BACKLOG)
}

/// Time per pool.
fn render(pools: u32, tasks_each: u64) -> [f64; 1] {
    let registry = Registry::new();
    let used_pool = |number| {
        let pool = glasspool::ThreadPool::fixed(format!("pool {number:03}"), 2).registry(&registry).build().unwrap();
        (0..tasks_each).for_each(|_| pool.execute(|| ()).unwrap());
        pool.wait_idle(Duration::MAX).unwrap();
        Glass(pool)
    };
    let _alive: Vec<_> = (0..pools).map(used_pool).collect();
    let (start, pages) = (Instant::now(), 1_000 / pools);
    (0..pages).for_each(|_| _ = black_box(glasspool::prometheus::render(&registry)));
    nanos_each(start, u64::from(pages * pools))
}
