//! Callers that want their tasks' results, and tasks that start tasks.

use std::sync::Arc;
use std::time::Instant;

use glasspool::ThreadPool;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::machine::cores;
use crate::options::{NAME, Named, TASKS, channels, service, with_timeouts};
use crate::pools::{Channel, Pool, micropool, rayon};
use crate::rounds::{Bench, nanos_each, peer, subject};
use crate::tally;

/// How many tokio tasks await at once, for each core.
const CLIENTS_PER_CORE: u64 = 32;

pub fn run(bench: &mut Bench) {
    let glass = || {
        let pool = Named::new(service()).warmed(cores());
        join_all(|id| pool.0.0.task(NAME).submit(move || id).unwrap(), |handle| handle.join().unwrap())
    };
    let mut pools = vec![subject("glasspool", glass)];
    pools.extend(channels(|pool| {
        let pool = pool.warmed(cores());
        join_all(|id| with_oneshot(&pool, id), |receiver| receiver.blocking_recv().unwrap())
    }));
    pools.push(peer("micropool", || {
        let pool = micropool(cores()).warmed(cores());
        join_all(|id| pool.spawn_owned(move || id), micropool::OwnedTask::join)
    }));
    bench.compare(["join/all"], pools);

    for (workload, builder) in [("await/plain", service as fn() -> _), ("await/timeouts", with_timeouts)] {
        let glass = move || {
            let pool = Named::new(builder()).warmed(cores());
            await_each(&runtime(), move |id| pool.0.0.task(NAME).submit(move || id).unwrap())
        };
        let mut pools = vec![
            subject("glasspool", glass),
            peer("rayon", || await_oneshots(rayon(cores()))),
            peer("micropool", || await_oneshots(micropool(cores()))),
            peer("tokio", || await_each(&runtime().warmed(cores()), |id| tokio::task::spawn_blocking(move || id))),
        ];
        pools.extend(channels(await_oneshots::<Channel>));
        bench.compare([workload], pools);
    }

    let glass = || {
        let pool = Named::new(service()).warmed(cores());
        // Leaked, so that glasspool is not charged for a reference count that rayon's tasks do without.
        let own: &'static ThreadPool = Box::leak(Box::new(pool.0.0.clone()));
        tree(|| branch_on_glass(own, 0))
    };
    let on_rayon = || {
        let pool = rayon(cores()).warmed(cores());
        tree(|| pool.spawn_fifo(|| branch_on_rayon(0)))
    };
    let on_micropool = || {
        let pool = micropool(cores()).warmed(cores());
        tree(|| pool.execute(|| branch_on_micropool(0)))
    };
    let pools = vec![subject("glasspool", glass), peer("rayon", on_rayon), peer("micropool", on_micropool)];
    bench.compare(["nested/two-each"], pools);
}

/// Submits every task, and then joins each in order.
fn join_all<H>(submit: impl Fn(u64) -> H, join: impl Fn(H) -> u64) -> [f64; 1] {
    let start = Instant::now();
    let handles = Vec::from_iter((0..TASKS).map(submit));
    handles.into_iter().zip(0..).for_each(|(handle, id)| assert_eq!(join(handle), id));
    nanos_each(start, TASKS)
}

fn with_oneshot(pool: &impl Pool, id: u64) -> oneshot::Receiver<u64> {
    let (sender, receiver) = oneshot::channel();
    pool.execute(move || sender.send(id).unwrap());
    receiver
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(cores()).max_blocking_threads(cores()).build().unwrap()
}

fn await_oneshots<P: Pool + Send + 'static>(pool: P) -> [f64; 1] {
    let pool = pool.warmed(cores());
    await_each(&runtime(), move |id| with_oneshot(&pool, id))
}

/// Each client awaits one task after another.
fn await_each<F, E>(runtime: &Runtime, submit: impl Fn(u64) -> F + Send + Sync + 'static) -> [f64; 1]
where
    F: Future<Output = Result<u64, E>> + Send,
    E: std::fmt::Debug,
{
    let clients = CLIENTS_PER_CORE * cores() as u64;
    let (submit, start) = (Arc::new(submit), Instant::now());
    let client = |_| {
        let submit = submit.clone();
        runtime.spawn(async move {
            for id in 0..TASKS / clients {
                assert_eq!(submit(id).await.unwrap(), id);
            }
        })
    };
    for client in Vec::from_iter((0..clients).map(client)) {
        runtime.block_on(client).unwrap();
    }
    nanos_each(start, TASKS / clients * clients)
}

/// Times a binary tree of `TASKS` tasks, which are numbered level by level.
fn tree(start_root: impl FnOnce()) -> [f64; 1] {
    tally::reset();
    let start = Instant::now();
    start_root();
    tally::await_all(TASKS);
    nanos_each(start, TASKS)
}

fn children(id: u64) -> std::ops::Range<u64> {
    2 * id + 1..TASKS.min(2 * id + 3)
}

fn branch_on_glass(pool: &'static ThreadPool, id: u64) {
    let task = move || {
        children(id).for_each(|child| branch_on_glass(pool, child));
        tally::count(id);
    };
    pool.task(NAME).execute(task).unwrap();
}

fn branch_on_rayon(id: u64) {
    children(id).for_each(|child| rayon::spawn_fifo(move || branch_on_rayon(child)));
    tally::count(id);
}

fn branch_on_micropool(id: u64) {
    children(id).for_each(|child| _ = micropool::spawn_owned(move || branch_on_micropool(child)));
    tally::count(id);
}
