//! A worker's life: its start, its keep-alive, its panics and its sleep.

use std::time::{Duration, Instant};

use glasspool::{ExitReason, Growth, JoinError, Queue, StartReason, ThreadPool};

use crate::rig::*;
use crate::support::{Gate, eventually, panic_quietly};

type Step = fn(&ThreadPool);

fn panics_after(gate: &Gate) -> impl FnOnce() + Send + 'static {
    let pass = gate.task();
    || _ = (pass(), panic_quietly("boom"))
}

#[test]
fn surplus_workers_retire_after_the_keep_alive_and_core_ones_stay() {
    let keep_alive = Duration::from_millis(30);
    let pool = sized(2, 4, Queue::Handoff).keep_alive(keep_alive).build().unwrap();
    let (gate, idle_from) = (occupy(&pool, 4), Instant::now());
    gate.open();
    eventually("one retires", || pool.stats().threads < 4);
    assert!(idle_from.elapsed() >= keep_alive);
    await_threads(&pool, 2);
    let exits = finish(&pool).worker_exits;
    assert_eq!((exits.get(ExitReason::Idle), exits.get(ExitReason::Shutdown)), (2, 2));
}

#[test]
fn core_workers_retire_if_they_may_time_out_and_come_back_for_work() {
    let pool = fixed(2).keep_alive(BRIEF).core_timeout(true).build().unwrap();
    occupy(&pool, 2).open();
    await_threads(&pool, 0);
    assert_eq!(run(&pool, thread_name), "p-3");
}

#[test]
fn a_trickle_of_tasks_does_not_keep_surplus_workers_alive() {
    let pool = sized(1, 8, Queue::Unbounded).growth(Growth::BeforeQueueing).keep_alive(BRIEF * 20).build().unwrap();
    occupy(&pool, 8).open();
    eventually("the surplus retires", || {
        run(&pool, || ());
        pool.stats().threads == 1
    });
    assert_eq!(pool.stats().largest_threads, 8);
}

#[test]
fn a_panic_in_execute_replaces_its_worker_even_above_the_core_size() {
    let (pool, gate) = busy(sized(1, 2, Queue::Handoff));
    pool.execute(|| panic_quietly("boom")).unwrap();
    eventually("it is replaced", || pool.stats().worker_starts.get(StartReason::Replacement) == 1);
    assert_eq!(run(&pool, thread_name), "p-3");
    gate.open();
    let stats = finish(&pool);
    assert_eq!((stats.panicked, stats.largest_threads), (1, 2));
}

#[test]
fn a_worker_that_panics_is_replaced_only_if_the_pool_still_needs_it() {
    let cases: [(&str, Step, u64); 4] = [
        ("shut down with a backlog", |pool| _ = (pool.execute(|| ()), pool.shutdown()), 1),
        ("shut down and empty", |pool| pool.shutdown(), 0),
        ("stopped", |pool| _ = (pool.execute(|| ()), pool.shutdown_now()), 0),
        ("above its maximum", |pool| pool.reconfigure(|c| (c.core_threads, c.max_threads) = (1, 1)).unwrap(), 0),
    ];
    for (case, prepare, replacements) in cases {
        let ((pool, other), doomed) = (busy(fixed(2)), Gate::default());
        pool.execute(panics_after(&doomed)).unwrap();
        doomed.await_arrivals(1);
        prepare(&pool);
        doomed.open();
        eventually(case, || pool.stats().worker_exits.get(ExitReason::Panic) == 1);
        other.open();
        assert_eq!(finish(&pool).worker_starts.get(StartReason::Replacement), replacements, "{case}");
    }
}

#[test]
fn a_panic_in_submit_goes_to_its_handle_and_spares_the_worker() {
    let pool = fixed(1).build().unwrap();
    let Err(JoinError::Panicked(panic)) = join(pool.submit(|| panic_quietly("boom")).unwrap()) else { panic!() };
    assert_eq!(panic.message(), "boom");
    assert_eq!(panic.into_payload().downcast_ref(), Some(&"boom"));
    assert_eq!(run(&pool, thread_name), "p-1");
    assert_eq!(pool.stats().panicked, 1);
}

#[test]
fn a_panic_whose_handle_was_dropped_is_reported_and_costs_no_capacity() {
    let (pool, gate) = (fixed(3).build().unwrap(), Gate::default());
    drop(pool.submit(panics_after(&gate)));
    gate.open();
    assert_eq!(at_rest(&pool).panicked, 1);
    assert!(pool.recent_events().iter().any(|event| event.to_string().contains("boom")));
    occupy(&pool, 3).open();
}

#[test]
fn prestarting_fills_the_core_and_no_more() {
    let pool = sized(3, 5, Queue::Handoff).build().unwrap();
    assert!(pool.prestart_core_thread());
    assert_eq!(pool.prestart_all_core_threads(), 2);
    assert!(!pool.prestart_core_thread());
    occupy(&pool, 3).open();
    assert_eq!(finish(&pool).largest_threads, 3, "prestarted workers take hand-offs at once");
    assert_eq!(pool.prestart_all_core_threads(), 0);
}

#[test]
fn workers_get_the_stack_size_asked_for() {
    const MEGABYTE: usize = 1 << 20;
    let pool = fixed(1).stack_size(64 * MEGABYTE).build().unwrap();
    assert_eq!(run(&pool, || std::hint::black_box(&[std::hint::black_box(1u8); 8 * MEGABYTE]).len()), 8 * MEGABYTE);
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_pool_makes_no_wake_ups() {
    let builder = ThreadPool::cached("sleepy").core_threads(2).keep_alive(Duration::MAX);
    let pool = builder.observer(|_| ()).build().unwrap();
    occupy(&pool, 4).open();
    assert_threads_sleep("sleepy-", 4);
}

#[test]
fn workers_do_not_keep_the_process_alive() {
    const IS_CHILD: &str = "GLASSPOOL_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        let pool = fixed(1).build().unwrap();
        pool.execute(|| std::thread::sleep(HOUR)).unwrap();
        return std::mem::forget(pool);
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "workers::workers_do_not_keep_the_process_alive"]).env(IS_CHILD, "1");
    let output = join_thread(std::thread::spawn(move || command.output().unwrap()));
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}
