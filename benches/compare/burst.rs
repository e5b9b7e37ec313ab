//! Throughput: producers submit as fast as they can, and the clock stops when the last task has run.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use glasspool::Queue;

use crate::glass::Glass;
use crate::machine::{Shape, cores, shapes};
use crate::pools::{Channel, Pool, micropool, rayon, suits_micropool, unbounded_peers};
use crate::rounds::{Bench, aside, nanos_each, peer, quantile, subject};
use crate::tally;

pub const TASKS: u64 = 1_000_000;
/// The capacity of a queue that never fills.
pub const LARGE: usize = 1 << 20;
/// The capacity of a queue that blocks its producers.
pub const SMALL: usize = 1024;
const WORK_TASKS: u64 = 100_000;

pub fn name(queue: &str, (producers, workers): Shape) -> String {
    format!("burst/{queue}/{producers}x{workers}")
}

pub fn run(bench: &mut Bench) {
    for shape @ (_, workers) in shapes() {
        let mut pools = vec![subject("glasspool", move || empty_tasks(Glass::new(workers, Queue::Unbounded), shape))];
        pools.extend(unbounded_peers!(workers, |pool| empty_tasks(pool, shape)));
        bench.compare([&name("unbounded", shape)], pools);
    }
    for (queue, capacity) in [("large", LARGE), ("block", SMALL)] {
        for shape @ (_, workers) in shapes() {
            let mut pools = vec![
                subject("glasspool", move || empty_tasks(Glass::new(workers, Queue::Bounded(capacity)), shape)),
                peer("bounded crossbeam-channel", move || empty_tasks(Channel::new(workers, Some(capacity)), shape)),
            ];
            // A queue that never fills may as well be unbounded.
            if capacity == LARGE {
                pools.push(peer("crossbeam-channel", move || empty_tasks(Channel::new(workers, None), shape)));
                pools.push(peer("rayon", move || empty_tasks(rayon(workers), shape)));
                let on_micropool = move || empty_tasks(micropool(workers), shape);
                pools.extend(suits_micropool(workers).then(|| peer("micropool", on_micropool)));
            }
            bench.compare([&name(queue, shape)], pools);
        }
    }
    tasks_of_three_microseconds(bench);
}

pub fn empty_tasks(pool: impl Pool, shape: Shape) -> [f64; 1] {
    burst(pool, shape, TASKS, |_| ())
}

/// Nanoseconds per task. Each closure captures its id, as a real one captures its input.
pub fn burst(pool: impl Pool, shape: Shape, tasks: u64, work: impl Fn(u64) + Copy + Send + Sync + 'static) -> [f64; 1] {
    burst_within(|| (), pool, shape, tasks, work)
}

/// A burst in which each producer holds what `enter` returns while it submits.
pub fn burst_within<G>(
    enter: impl Fn() -> G + Sync,
    pool: impl Pool,
    shape: Shape,
    tasks: u64,
    work: impl Fn(u64) + Copy + Send + Sync + 'static,
) -> [f64; 1] {
    let ((producers, _), pool) = (shape, pool.warmed(shape.1));
    let ready = Barrier::new(producers as usize);
    tally::reset();
    let produce = |producer| {
        let _entered = enter();
        ready.wait();
        let start = Instant::now();
        for id in producer * tasks / producers..(producer + 1) * tasks / producers {
            pool.execute(move || {
                work(id);
                tally::count(id);
            });
        }
        start
    };
    let start = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..producers).map(|producer| scope.spawn(move || produce(producer))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).min().unwrap()
    });
    tally::await_all(tasks);
    nanos_each(start, tasks)
}

#[inline(never)]
fn compute(steps: u64, seed: u64) {
    black_box((0..steps).fold(seed, |state, _| (state ^ state >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15)));
}

fn tasks_of_three_microseconds(bench: &mut Bench) {
    let time_a_step = |_| {
        let start = Instant::now();
        compute(black_box(100_000), 1);
        start.elapsed().as_secs_f64() / 100_000.0
    };
    let step = quantile(&mut (0..21).map(time_a_step).collect::<Vec<_>>(), 0.5);
    let steps = (Duration::from_micros(3).as_secs_f64() / step) as u64;
    let cores = cores();
    let (shape, work) = ((1, cores), move |id| compute(steps, id));

    let mut pools =
        vec![subject("glasspool", move || burst(Glass::new(cores, Queue::Unbounded), shape, WORK_TASKS, work))];
    pools.extend(unbounded_peers!(cores, |pool| burst(pool, shape, WORK_TASKS, work)));
    pools.push(aside("work ÷ cores, with no pool", move || {
        let start = Instant::now();
        std::thread::scope(|scope| {
            (0..cores).for_each(|_| _ = scope.spawn(|| (0..WORK_TASKS / cores as u64).for_each(work)))
        });
        nanos_each(start, WORK_TASKS)
    }));
    bench.compare(["burst/3us"], pools);
}
