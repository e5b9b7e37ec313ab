//! One task at a time: a round trip, and waking a pool that sleeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use glasspool::Queue;

use crate::glass::Glass;
use crate::pools::{Channel, Pool, unbounded_peers};
use crate::rounds::{Bench, nanos_each, peer, quantile, subject};
use crate::tally;

const ROUND_TRIPS: u64 = 20_000;
const TRICKLE_TASKS: u64 = 2_000;
const TRICKLE_WORKERS: usize = 64;
const TRICKLE_GAP: Duration = Duration::from_micros(200);

pub fn run(bench: &mut Bench) {
    let mut pools = vec![subject("glasspool", || round_trips(Glass::new(2, Queue::Unbounded)))];
    pools.extend(unbounded_peers!(2, |pool| round_trips(pool)));
    bench.compare(["join/one"], pools);

    let pools = vec![
        subject("glasspool", || trickle(Glass::new(TRICKLE_WORKERS, Queue::Unbounded))),
        peer("crossbeam-channel", || trickle(Channel::new(TRICKLE_WORKERS, None))),
    ];
    bench.compare(["trickle/wake-up", "trickle/cpu"], pools);
}

fn round_trips(pool: impl Pool) -> [f64; 1] {
    let pool = pool.warmed(2);
    let start = Instant::now();
    (0..ROUND_TRIPS).for_each(|id| assert_eq!(pool.call(move || id + 1), id + 1));
    nanos_each(start, ROUND_TRIPS)
}

/// The CPU time is the whole process's, so it includes the producer's sleeps.
fn trickle(pool: impl Pool) -> [f64; 2] {
    let pool = pool.warmed(TRICKLE_WORKERS);
    let waits: Arc<[AtomicU64]> = (0..TRICKLE_TASKS).map(|_| AtomicU64::new(0)).collect();
    tally::reset();
    let (cpu, start) = (ProcessTime::now(), Instant::now());
    for id in 0..TRICKLE_TASKS {
        std::thread::sleep((start + TRICKLE_GAP * (id as u32 + 1)).saturating_duration_since(Instant::now()));
        let (waits, submitted) = (waits.clone(), Instant::now());
        pool.execute(move || {
            waits[id as usize].store(submitted.elapsed().as_nanos() as u64, Relaxed);
            tally::count(id);
        });
    }
    tally::await_all(TRICKLE_TASKS);
    let cpu_per_task = cpu.elapsed().as_nanos() as f64 / TRICKLE_TASKS as f64;
    [quantile(&mut waits.iter().map(|wait| wait.load(Relaxed) as f64).collect::<Vec<_>>(), 0.5), cpu_per_task]
}
