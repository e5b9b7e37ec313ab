//! `ScheduledPool` beside the crate `scheduled-thread-pool`.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use glasspool::{Registry, ScheduledPool};
use scheduled_thread_pool::ScheduledThreadPool;

use crate::options::NAME;
use crate::rounds::{Bench, nanos_each, peer, quantile, subject};
use crate::tally;

const HOUR: Duration = Duration::from_secs(3600);
/// Long enough that a task is cancelled before it is due, and short enough to wait for.
const SHORT_DELAY: Duration = Duration::from_millis(200);
const TIMED_TASKS: u32 = 200;
const CANCELS: u64 = 200_000;
const THREADS: usize = 2;

fn glass() -> ScheduledPool {
    let pool = ScheduledPool::builder("bench", THREADS).registry(&Registry::new()).run_delayed_after_shutdown(false);
    let pool = pool.build().unwrap();
    pool.prestart_all_core_threads();
    pool
}

fn bare() -> ScheduledThreadPool {
    let pool = ScheduledThreadPool::builder().num_threads(THREADS);
    pool.on_drop_behavior(scheduled_thread_pool::OnPoolDropBehavior::DiscardPendingScheduled).build()
}

pub fn run(bench: &mut Bench) {
    let pools = vec![
        subject("glasspool", || lateness(glass(), |pool, delay, task| drop(pool.schedule(delay, task).unwrap()))),
        peer("scheduled-thread-pool", || lateness(bare(), |pool, delay, task| drop(pool.execute_after(delay, task)))),
    ];
    bench.compare(["schedule/lateness"], pools);

    let pools = vec![
        subject("glasspool", || {
            let pool = glass();
            let schedule = |id| pool.task(NAME).schedule(HOUR, move || panic!("task {id} ran early")).unwrap();
            time_each(|id| assert!(schedule(id).cancel()))
        }),
        peer("scheduled-thread-pool", || {
            let pool = bare();
            let time = time_each(|id| pool.execute_after(HOUR, move || panic!("task {id} ran early")).cancel());
            await_freed(pool);
            time
        }),
    ];
    bench.compare(["schedule/cancel"], pools);

    let pools = vec![
        subject("glasspool", || {
            cpu_until_freed(
                glass(),
                |pool, held| assert!(pool.task(NAME).schedule(SHORT_DELAY, || held.run()).unwrap().cancel()),
                |pool, last| drop(pool.schedule(SHORT_DELAY, || drop(last)).unwrap()),
            )
        }),
        peer("scheduled-thread-pool", || {
            cpu_until_freed(
                bare(),
                |pool, held| pool.execute_after(SHORT_DELAY, || held.run()).cancel(),
                |pool, last| drop(pool.execute_after(SHORT_DELAY, || drop(last))),
            )
        }),
    ];
    bench.compare(["schedule/cancel-cpu"], pools);
}

pub fn run_scaling(bench: &mut Bench) {
    let anywhere = |id: u64| HOUR + Duration::from_nanos(fastrand::Rng::with_seed(id).u64(..HOUR.as_nanos() as u64));
    let delays: [(_, &dyn Fn(u64) -> Duration); 2] = [("equal", &|_| HOUR), ("random", &anywhere)];
    for (kind, delay) in delays {
        let pools = vec![
            subject("glasspool", move || cancels_among(1_000_000, delay)),
            peer("itself, 100,000 pending", move || cancels_among(100_000, delay)),
        ];
        bench.compare([&format!("self/1M-timers-{kind}")], pools);
    }
}

fn lateness<P>(pool: P, schedule: impl Fn(&P, Duration, Box<dyn FnOnce() + Send>)) -> [f64; 1] {
    // Room for every report, and nobody waiting on it, so that a report wakes no one.
    let (report, reports) = mpsc::channel();
    let last = Duration::from_millis(2) * TIMED_TASKS;
    for delay in (1..=TIMED_TASKS).map(|place| last * place / TIMED_TASKS) {
        let (report, due) = (report.clone(), Instant::now() + delay);
        schedule(&pool, delay, Box::new(move || report.send(Instant::now().checked_duration_since(due)).unwrap()));
    }
    std::thread::sleep(last);
    let late = reports.iter().take(TIMED_TASKS as usize).map(|late| late.expect("a task ran early").as_nanos() as f64);
    [quantile(&mut late.collect::<Vec<_>>(), 0.5)]
}

/// What a cancelled task's closure holds. It is counted as it is freed.
struct Held(u64);

impl Held {
    fn run(self) {
        panic!("task {} ran though it was cancelled", self.0);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        tally::count(self.0);
    }
}

/// The whole process's CPU time for each cancelled task, until a timer that was set after them all has run, and every
/// closure is freed. So work that a pool puts off until a task is due is counted too.
fn cpu_until_freed<P: Sync>(
    pool: P,
    schedule_and_cancel: impl Fn(&P, Held) + Sync,
    schedule_drop: impl Fn(&P, mpsc::Sender<()>),
) -> [f64; 1] {
    let (last, passed) = mpsc::channel();
    tally::reset();
    let cpu = ProcessTime::now();
    // On a new thread, since one that counted before the reset is no longer tallied.
    std::thread::scope(|scope| _ = scope.spawn(|| (0..CANCELS).for_each(|id| schedule_and_cancel(&pool, Held(id)))));
    schedule_drop(&pool, last);
    assert!(passed.recv().is_err());
    tally::await_all(CANCELS);
    [cpu.elapsed().as_nanos() as f64 / CANCELS as f64]
}

/// Each task is cancelled after the next has been scheduled, since the newest is found without a search.
fn cancels_among(pending: u64, delay: impl Fn(u64) -> Duration) -> [f64; 1] {
    let pool = glass();
    let schedule = |id| pool.task(NAME).schedule(delay(id), move || panic!("task {id} ran early")).unwrap();
    (CANCELS..CANCELS + pending).for_each(|id| drop(schedule(id)));
    let mut last = schedule(CANCELS + pending);
    let time = time_each(|id| assert!(std::mem::replace(&mut last, schedule(id)).cancel()));
    assert!(last.cancel());
    assert_eq!(pool.stats().scheduled, Some(pending as usize));
    time
}

/// The peer frees cancelled tasks on its own threads as they exit, which would slow whatever is timed next.
fn await_freed(pool: ScheduledThreadPool) {
    let (last, freed) = mpsc::channel::<()>();
    pool.execute_after(HOUR, move || drop(last));
    drop(pool);
    assert!(freed.recv().is_err());
}

fn time_each(operation: impl FnMut(u64)) -> [f64; 1] {
    let start = Instant::now();
    (0..CANCELS).for_each(operation);
    nanos_each(start, CANCELS)
}
