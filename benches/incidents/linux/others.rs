//! Pools that waste their time, fail, or hold others up.

use std::cell::Cell;
use std::thread;
use std::time::Duration;

use glasspool::FindingCode::*;
use glasspool::{Queue, Rejection, ThreadPool, current};

use super::kit::*;
use super::trial::{Incident, Threads, incidents};

pub fn all() -> Vec<Incident> {
    incidents![
        abandoned_after_join_timeout: WorkAbandoned { also: &[TasksSlowed], blames: "search" },
        abandoned_by_async_callers: WorkAbandoned { also: &[LoadSurged], says: ["interrupt_on_drop", ""] },
        abandoned_not_when_never_awaited,
        failing_one_in_three: TasksFailing { blames: "upload", says: ["disk full", ""] },
        failing_seldom_run_name: TasksFailing { blames: "renew", says: ["certificate 1 ", ""] },
        failing_not_at_its_usual_rate,
        churn_in_a_cached_pool: ThreadChurn { also: &[TasksSlowed], says: ["keep_alive", ""] },
        churn_in_the_factory: ThreadChurn { also: &[TasksSlowed] },
        churn_not_when_threads_are_cheap,
        callers_held_by_block: CallersHeld { also: &[TasksSlowed], says: ["Block holds up the thread \"feeder\"", ""] },
        callers_held_in_numbers: CallersHeld { also: &[LoadSurged, TasksSlowed], says: ["\"request-", ""] },
        callers_held_not_by_design,
        held_back_by_a_limit: HeldBack { blames: "export", says: ["limit of 2", ""], threads: Threads::Useless },
        held_back_by_a_busy_key: HeldBack { blames: "update", says: ["same key", ""], threads: Threads::Useless },
        held_back_not_for_a_moment,
    ]
}

fn abandoned_after_join_timeout() -> Pool {
    let pool = build(ThreadPool::fixed("staged", 2));
    every(
        || 40.0,
        move || {
            let task = pool.task("search").submit(|| nap(well_or(30.0, 110.0))).unwrap();
            thread::spawn(move || drop(task.join_timeout(Duration::from_millis(500))));
        },
    );
    pool
}

fn abandoned_by_async_callers() -> Pool {
    let pool = build(ThreadPool::fixed("staged", 16));
    let runtime = forever(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap());
    every(
        || well_or(5.0, 1.5),
        move || {
            let task = pool.task("search").submit(|| nap(30.0)).unwrap();
            runtime.spawn(async { tokio::time::timeout(Duration::from_millis(300), task).await });
        },
    );
    pool
}

fn abandoned_not_when_never_awaited() -> Pool {
    let pool = build(sized(4, 100));
    every(|| well_or(50.0, 6.0), move || drop(pool.task("notify").submit(|| nap(20.0))));
    pool
}

fn failing_one_in_three() -> Pool {
    let pool = feed(build(sized(4, 100)), "view", [100.0; 2], || nap(2.0));
    feed(pool, "upload", [200.0; 2], || match fastrand::u8(..100) {
        0 => current::fail("the client left"),
        ..33 if is_faulty() => current::fail("disk full"),
        _ => nap(2.0),
    })
}

fn failing_seldom_run_name() -> Pool {
    let (pool, mut count) = (feed(build(sized(2, 100)), "view", [100.0; 2], || nap(2.0)), 0);
    every(
        || 700.0,
        move || {
            count += u32::from(is_faulty());
            drop(pool.task("renew").submit(move || assert!(count == 0, "certificate {count} has expired")));
        },
    );
    pool
}

fn failing_not_at_its_usual_rate() -> Pool {
    feed(build(sized(4, 100)), "probe", [100.0, 300.0], || {
        if fastrand::u8(..10) < 3 {
            current::fail("no answer")
        }
    })
}

fn churn_in_a_cached_pool() -> Pool {
    thread_local!(static HAS_MODEL: Cell<bool> = const { Cell::new(false) });
    let pool = build(ThreadPool::cached("staged").keep_alive(Duration::from_millis(400)));
    every(
        || well_or(200.0, 1_500.0),
        move || offer(pool, "score", || nap(if HAS_MODEL.replace(true) { 15.0 } else { 180.0 })),
    );
    pool
}

fn churn_in_the_factory() -> Pool {
    let builder = sized(20, 500).core_timeout(true).keep_alive(Duration::from_millis(100));
    let pool = build(builder.on_worker_start(|| (nap(150.0), Ok::<_, String>(())).1));
    every(|| well_or(25.0, 600.0), move || (0..20).for_each(|_| offer(pool, "send", || nap(2.0))));
    pool
}

fn churn_not_when_threads_are_cheap() -> Pool {
    let pool = build(ThreadPool::cached("staged").keep_alive(Duration::from_millis(50)));
    every(|| well_or(20.0, 400.0), move || (0..4).for_each(|_| offer(pool, "send", || nap(10.0))));
    pool
}

fn callers_held_by_block() -> Pool {
    feed(build(sized(2, 4).rejection(Rejection::Block(Duration::MAX))), "store", [50.0; 2], || nap(well_or(10.0, 80.0)))
}

fn callers_held_in_numbers() -> Pool {
    let pool = build(sized(2, 1).queue(Queue::Handoff).rejection(Rejection::CallerRuns));
    for number in 0..12 {
        let serve = move || loop {
            nap(if number == 0 { 100.0 } else { well_or(10.0, 30.0) });
            if number == 0 || is_faulty() {
                offer(pool, "thumbnail", || nap(60.0));
            }
        };
        thread::Builder::new().name(format!("request-{number}")).spawn(serve).unwrap();
    }
    pool
}

fn callers_held_not_by_design() -> Pool {
    let pool = build(sized(3, 6).rejection(Rejection::CallerRuns).expect_backlog(true));
    feed(pool, "import", [10.0, 2_000.0], || nap(15.0))
}

fn held_back_by_a_limit() -> Pool {
    let pool =
        feed(build(sized(6, 200).limit_running("export", 2).limit_queued("export", 50)), "view", [100.0; 2], || {
            nap(5.0)
        });
    feed(pool, "export", [5.0, 60.0], || nap(150.0))
}

fn held_back_by_a_busy_key() -> Pool {
    let pool = build(ThreadPool::fixed("staged", 16));
    let account = || if is_faulty() && fastrand::bool() { 0 } else { fastrand::u32(..) };
    every(|| 4.0, move || _ = pool.task("update").key(account()).execute(|| nap(20.0)));
    pool
}

fn held_back_not_for_a_moment() -> Pool {
    let pool = build(sized(4, 100).limit_running("export", 1));
    every(|| well_or(500.0, 200.0), move || (0..4).for_each(|_| offer(pool, "export", || nap(25.0))));
    pool
}
