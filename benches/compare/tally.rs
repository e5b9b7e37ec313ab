//! Proof that every task ran once, at no shared write per task.

use std::cell::OnceCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use std::time::{Duration, Instant};

#[derive(Default)]
#[repr(align(128))]
struct Tally {
    tasks: AtomicU64,
    sum_of_ids: AtomicU64,
}

/// One for each thread that has run a task since the last `reset`.
static TALLIES: Mutex<Vec<&'static Tally>> = Mutex::new(Vec::new());

thread_local!(static MINE: OnceCell<&'static Tally> = const { OnceCell::new() });

/// Call before starting a new pool's threads.
pub fn reset() {
    TALLIES.lock().unwrap().clear();
}

#[inline]
pub fn count(id: u64) {
    let enrol = || {
        let tally: &Tally = Box::leak(Box::default());
        TALLIES.lock().unwrap().push(tally);
        tally
    };
    let tally = MINE.with(|mine| *mine.get_or_init(enrol));
    tally.sum_of_ids.store(tally.sum_of_ids.load(Relaxed) + id, Relaxed);
    tally.tasks.store(tally.tasks.load(Relaxed) + 1, Release);
}

/// Waits until the tasks with the ids `0..tasks` have all been counted.
pub fn await_all(tasks: u64) {
    let total =
        |read: fn(&Tally) -> &AtomicU64| TALLIES.lock().unwrap().iter().map(|t| read(t).load(Acquire)).sum::<u64>();
    let start = Instant::now();
    while total(|tally| &tally.tasks) < tasks {
        assert!(start.elapsed() < Duration::from_secs(120), "the pool lost a task");
        // A spin would take one of very few cores from the workers.
        std::thread::sleep(Duration::from_micros(200));
    }
    assert_eq!((total(|tally| &tally.tasks), total(|tally| &tally.sum_of_ids)), (tasks, tasks * (tasks - 1) / 2));
}
