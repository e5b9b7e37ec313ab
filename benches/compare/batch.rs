//! `map` and `scope` on items of about 10 µs, beside rayon's parallel iterator and its scope.

use std::hint::black_box;
use std::time::Instant;

use glasspool::{Queue, ThreadPool};
use rayon::prelude::*;

use crate::burst::SMALL;
use crate::glass::Glass;
use crate::machine::cores;
use crate::options::NAME;
use crate::pools::{Pool, rayon};
use crate::rounds::{Bench, nanos_each, peer, subject};

const ITEMS: u64 = 40_000;
const ITEM_NANOS: f64 = 10_000.0;

pub fn run(bench: &mut Bench) {
    let steps = steps_per_item();
    let work = move |id| churn(id, steps);
    // The queue of a default pool, which a scope fills.
    let glass = |batch: &dyn Fn(&ThreadPool) -> Vec<u64>| {
        let pool = Glass::new(cores(), Queue::Bounded(SMALL)).warmed(cores());
        time(|| batch(&pool.0))
    };
    let bare = |batch: &(dyn Fn() -> Vec<u64> + Sync)| {
        let pool = rayon(cores()).warmed(cores());
        time(|| pool.install(batch))
    };

    let map = || glass(&|pool| pool.task(NAME).map(0..ITEMS, work).map(Result::unwrap).collect());
    let par_iter = || bare(&|| (0..ITEMS).into_par_iter().map(work).collect());
    bench.compare(["batch/map"], vec![subject("glasspool", map), peer("rayon", par_iter)]);

    let on_glass = |pool: &ThreadPool| {
        let mut results = vec![0; ITEMS as usize];
        let slots = results.iter_mut().zip(0..);
        pool.scope(|s| slots.for_each(|(slot, id)| s.task(NAME).execute(move || *slot = work(id)))).unwrap();
        results
    };
    let on_rayon = || {
        let mut results = vec![0; ITEMS as usize];
        let slots = results.iter_mut().zip(0..);
        rayon::scope(|s| slots.for_each(|(slot, id)| s.spawn(move |_| *slot = work(id))));
        results
    };
    bench.compare(["batch/scope"], vec![subject("glasspool", || glass(&on_glass)), peer("rayon", || bare(&on_rayon))]);
}

/// Nanoseconds per item. Each gives its id.
fn time(batch: impl FnOnce() -> Vec<u64>) -> [f64; 1] {
    let start = Instant::now();
    let results = batch();
    let nanos = nanos_each(start, ITEMS);
    assert!(results.into_iter().eq(0..ITEMS), "an item was lost or misplaced");
    nanos
}

/// A fixed amount of arithmetic. A wait by the clock would go on while its thread had no core, and hide that cost.
#[inline(never)]
fn churn(id: u64, steps: u64) -> u64 {
    black_box((0..steps).fold(id, |state, step| (state ^ step).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)));
    id
}

fn steps_per_item() -> u64 {
    const STEPS: u64 = 100_000;
    let nanos_per_step = |id| {
        let start = Instant::now();
        churn(id, black_box(STEPS));
        nanos_each(start, STEPS)[0]
    };
    (ITEM_NANOS / (0..50).map(nanos_per_step).fold(f64::MAX, f64::min)) as u64
}
