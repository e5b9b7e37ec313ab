//! What the monitor costs, and what `Growth::Adaptive` makes of a load that shifts.
//!
//! Only the first of these is a time for each task. The others print lines of their own.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use glasspool::{Builder, Growth, Queue, Registry, ThreadPool};
use parking_lot::Mutex;

use crate::burst::{TASKS, burst};
use crate::glass::Glass;
use crate::rounds::{Bench, peer, subject};
use crate::watching;

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const POOLS: usize = 100;

/// True if any that prints lines of its own has run.
pub fn run(bench: &mut Bench, filter: &str) -> bool {
    // Long enough for one of the monitor's rounds.
    let bursts = |is_on| move || burst(Glass::from(Glass::builder(2).monitor(is_on)), (1, 2), 3 * TASKS, |_| ());
    bench.compare(
        ["self/monitor, bursts"],
        vec![subject("glasspool", bursts(true)), peer("itself, with it off", bursts(false))],
    );
    let reports: &[(&str, fn())] = &[
        ("self/monitor, 100 pools", many_pools),
        ("self/monitor, one large pool", large_pool),
        #[cfg(target_env = "gnu")]
        ("self/monitor, memory", memory),
        ("self/adaptive, shifting load", shifting_load),
    ];
    let wanted: Vec<_> = reports.iter().filter(|(name, _)| name.contains(filter)).collect();
    for (name, report) in &wanted {
        println!("\n{name}");
        report();
    }
    !wanted.is_empty()
}

fn build(builder: Builder) -> ThreadPool {
    builder.registry(&Registry::new()).build().unwrap()
}

/// How often the monitor's thread has been given a core.
fn wake_ups() -> u64 {
    let mut threads = fs::read_dir("/proc/self/task").unwrap().map(|thread| thread.unwrap().path());
    let monitor =
        threads.find(|path| fs::read_to_string(path.join("comm")).is_ok_and(|name| name == "glasspool-watch\n"));
    let figures = fs::read_to_string(monitor.expect("the monitor is running").join("schedstat")).unwrap();
    figures.split_whitespace().nth(2).unwrap().parse().unwrap()
}

fn many_pools() {
    let pools = Vec::from_iter((0..POOLS).map(|_| build(ThreadPool::fixed("pool", 4).queue(Queue::Bounded(20)))));
    // Each pool gets 20 tasks a second.
    let feed = |time: Duration, run: Duration| {
        for name in ["read", "write"].into_iter().cycle().take((time.as_millis() / 50) as usize) {
            pools.iter().for_each(|pool| _ = pool.task(name).execute(move || sleep(run)));
            sleep(50 * MS);
        }
    };
    for (state, run) in [("busy and well", 150 * MS), ("all in trouble", 400 * MS)] {
        feed(5 * SECOND, run);
        let (start, before) = (Instant::now(), watching::cpu_time());
        feed(10 * SECOND, run);
        let share = 100.0 * (watching::cpu_time() - before).div_duration_f64(start.elapsed());
        let named = pools.iter().filter(|pool| !pool.episodes().is_empty()).count();
        println!("  {state:<28}{share:.2}% of a core; {named} have an episode");
    }
    // Until the queues have drained and the episodes are over.
    sleep(12 * SECOND);
    let before = wake_ups();
    sleep(5 * SECOND);
    println!("  {:<28}{} wake-ups in 5 s", "idle", wake_ups() - before);
}

/// The most that is sampled of one pool, stacks included: first slowed, and then stalled at a lock that this thread holds.
fn large_pool() {
    let (pool, lock) =
        (build(ThreadPool::fixed("pool", 64).queue(Queue::Bounded(100))), Arc::new(std::sync::Mutex::new(())));
    let feed = |time: Duration, run: Duration| {
        for lock in std::iter::repeat_n(lock.clone(), (time.as_millis() / 5) as usize) {
            _ = pool.execute(move || (drop(lock.lock()), sleep(run)).1);
            sleep(5 * MS);
        }
    };
    feed(5 * SECOND, 50 * MS);
    for (state, is_locked) in [("slowed", false), ("stalled", true)] {
        let (_held, start, before) = (is_locked.then(|| lock.lock()), Instant::now(), watching::cpu_time());
        feed(15 * SECOND, 500 * MS);
        let share = 100.0 * (watching::cpu_time() - before).div_duration_f64(start.elapsed());
        let first = pool.diagnose().remove(0);
        println!("  {state:<28}{share:.2}% of a core; {}, with {} stacks", first.code, first.stacks.len());
    }
    pool.shutdown_now();
}

/// The heap that the monitor adds to a pool. It takes the room for the whole history at once.
#[cfg(target_env = "gnu")]
fn memory() {
    // SAFETY: it takes no argument, and is thread-safe.
    let in_use = || unsafe { libc::mallinfo2() }.uordblks as f64;
    let cost = |names: usize, is_on| {
        let before = in_use();
        let pools = Vec::from_iter((0..POOLS).map(|_| build(ThreadPool::fixed("pool", 1).monitor(is_on))));
        for name in (0..names).map(|number| format!("task {number}")) {
            pools.iter().for_each(|pool| pool.task(name.clone()).execute(|| ()).unwrap());
        }
        sleep(2 * SECOND);
        let cost = (in_use() - before) / POOLS as f64;
        drop(pools);
        sleep(2 * SECOND);
        cost
    };
    // What earlier workloads have left is freed meanwhile.
    cost(1, true);
    for names in [1, 32] {
        println!(
            "  {:<28}{:.0} kB a pool",
            format!("with {names} task names"),
            (cost(names, true) - cost(names, false)) / 1e3
        );
    }
}

/// Each phase's seconds, tasks a second, milliseconds a task, and whether those are spent under one lock.
const PHASES: [(u32, u32, u32, bool); 7] = [
    (5, 100, 10, false),
    (10, 100, 150, false),
    (5, 100, 10, false),
    (10, 600, 40, false),
    (5, 100, 10, false),
    (10, 100, 20, true),
    (5, 100, 10, false),
];
const IN_TIME: Duration = Duration::from_millis(500);

/// The three pools run side by side, since their tasks only sleep.
fn shifting_load() {
    let pool = |max_threads, growth| {
        let builder = ThreadPool::builder("shifting").core_threads(4).max_threads(max_threads).growth(growth);
        builder.queue(Queue::Bounded(100)).keep_alive(5 * SECOND)
    };
    let contestants = [
        ("fixed, 4", pool(4, Growth::WhenQueueFull)),
        ("eager, 4 to 256", pool(256, Growth::BeforeQueueing)),
        ("adaptive, 4 to 256", pool(256, Growth::Adaptive)),
    ];
    std::thread::scope(|scope| {
        for (name, run) in contestants.map(|(name, builder)| (name, scope.spawn(|| play(&build(builder))))) {
            let (share, thread_seconds, most) = run.join().unwrap();
            println!(
                "  {name:<28}{share:.0}% served in time; {thread_seconds:.0} thread-seconds; at most {most} threads"
            );
        }
    });
}

fn play(pool: &ThreadPool) -> (f64, f64, usize) {
    let shared = Arc::new((AtomicU64::new(0), Mutex::new(())));
    let (mut due, mut offered, mut thread_seconds) = (Instant::now(), 0, 0.0);
    for (seconds, rate, millis, is_locked) in PHASES {
        for _ in 0..seconds * rate {
            let (shared, since) = (shared.clone(), due);
            _ = pool.execute(move || {
                let _held = is_locked.then(|| shared.1.lock());
                sleep(millis * MS);
                shared.0.fetch_add((since.elapsed() <= IN_TIME).into(), Relaxed);
            });
            (offered, due) = (offered + 1, due + SECOND / rate);
            thread_seconds += pool.stats().threads as f64 / f64::from(rate);
            sleep(due.saturating_duration_since(Instant::now()));
        }
    }
    pool.wait_idle(Duration::MAX).unwrap();
    (100.0 * shared.0.load(Relaxed) as f64 / f64::from(offered), thread_seconds, pool.stats().largest_threads)
}
