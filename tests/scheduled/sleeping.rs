//! That waiting costs nothing, by the kernel's own account of each thread.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use crate::support::eventually;
use crate::{HOUR, pool, value};

/// For each worker of the pool, how often it has gone to sleep. `None` while one is awake.
fn sleeps(pool: &str) -> Option<BTreeMap<String, u64>> {
    let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    let statuses = threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok());
    let read = |status: String| {
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
        let sleeps = field("State:").starts_with('S').then(|| field("voluntary_ctxt_switches:").parse().unwrap());
        field("Name:").starts_with(pool).then(|| Some((field("Name:").to_owned(), sleeps?)))
    };
    statuses.filter_map(read).collect()
}

/// Waits for a stretch in which all the workers sleep and none wakes. A pool that spins or polls never has one.
fn await_stillness(pool: &str, workers: usize) -> BTreeMap<String, u64> {
    let mut seen = None;
    eventually("every worker sleeps undisturbed", || {
        let before = sleeps(pool).filter(|sleeps| sleeps.len() == workers);
        std::thread::sleep(Duration::from_millis(250));
        seen = sleeps(pool);
        before.is_some() && before == seen
    });
    seen.unwrap()
}

#[test]
fn nothing_wakes_while_nothing_is_due() {
    let pool = pool("still", 4);
    let handles = [HOUR, 2 * HOUR, Duration::MAX].map(|delay| pool.schedule(delay, || ()).unwrap());
    pool.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
    await_stillness("still", 4);
    // The state in which workers stay only for the delayed tasks.
    pool.shutdown();
    await_stillness("still", 4);
    handles.iter().for_each(|handle| _ = handle.cancel());
}

#[test]
fn one_thread_sleeps_until_a_task_is_due() {
    const DELAY: Duration = Duration::from_secs(1);
    let pool = pool("lone", 4);
    pool.prestart_all_core_threads();
    let before = await_stillness("lone", 4);
    value(pool.schedule(DELAY, || ()).unwrap());
    let after = await_stillness("lone", 4);

    let woken = Vec::from_iter(after.iter().map(|(worker, sleeps)| sleeps - before[worker]).filter(|&wakes| wakes > 0));
    // Once to take the watch and once for the task, and the kernel also counts a wait for a lock or a page.
    assert!(matches!(woken[..], [1..=8]), "{before:?}, then {after:?}");
}
