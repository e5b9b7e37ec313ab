//! What becomes of accepted tasks when the process exits. Each scene is this test program, run again for one test.

use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use glasspool::{Builder, RunState, ScheduledPool, ThreadPool};

use crate::support::Gate;

const HOUR: Duration = Duration::from_secs(3600);

/// Plays `scene` in a new process, which then exits. Gives how often it printed "wrote", and its standard error.
fn after_exit(scene: impl FnOnce()) -> (usize, String) {
    if std::env::var_os("GLASSPOOL_SCENE").is_some() {
        scene();
        std::process::exit(0);
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output = again.args([&test, "--exact", "--nocapture"]).env("GLASSPOOL_SCENE", "1").output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    (String::from_utf8(output.stdout).unwrap().matches("wrote").count(), said)
}

/// Tasks that cannot end until the process has begun to exit. Handlers run last first, so this one precedes the wait.
fn give_writes(builder: Builder, writes: usize) -> ThreadPool {
    static EXITING: std::sync::LazyLock<Gate> = std::sync::LazyLock::new(Gate::default);
    extern "C" fn open() {
        EXITING.open();
    }
    let pool = builder.build().unwrap();
    (0..writes).for_each(|_| pool.task("write").execute(|| (EXITING.pass(), println!("wrote")).1).unwrap());
    // SAFETY: it only stores the pointer.
    unsafe { libc::atexit(open) };
    pool
}

#[test]
fn the_tasks_and_the_stop_hooks_of_a_dropped_pool_finish() {
    let builder = || ThreadPool::fixed("writes", 2).on_worker_stop(|| println!("wrote the rest"));
    assert_eq!(after_exit(|| drop(give_writes(builder(), 50))), (52, String::new()));
}

#[test]
fn the_tasks_of_a_pool_that_is_still_open_finish() {
    assert_eq!(after_exit(|| std::mem::forget(give_writes(ThreadPool::fixed("writes", 2), 10))), (10, String::new()));
}

#[cfg(feature = "testing")]
#[test]
fn a_manual_pool_is_neither_waited_for_nor_named() {
    let scene = || {
        let (pool, driver) = ThreadPool::fixed("writes", 2).build_manual().unwrap();
        pool.execute(|| println!("wrote")).unwrap();
        std::mem::forget((pool, driver));
    };
    assert_eq!(after_exit(scene), (0, String::new()));
}

#[test]
fn what_an_open_pool_cannot_finish_is_named() {
    let (_, said) = after_exit(|| {
        let pool = ThreadPool::single("mail").build().unwrap();
        (0..5)
            .for_each(|n| pool.task("send").label(format!("letter {n}")).execute(|| std::thread::sleep(HOUR)).unwrap());
        std::mem::forget(pool);
    });
    let expected = [r#"pool "mail" loses 5 tasks"#, r#""send" ("letter 0") from tests/process/exit.rs"#, "; 2 more"];
    assert!(expected.iter().all(|part| said.contains(part)), "{said}");
}

#[test]
fn a_daemon_pool_is_not_waited_for() {
    let hang =
        || ThreadPool::single("cache").daemon(true).build().unwrap().execute(|| std::thread::sleep(HOUR)).unwrap();
    assert_eq!(after_exit(hang), (0, String::new()));
}

#[test]
fn periodic_jobs_are_not_waited_for_and_a_timer_that_is_not_due_is_named() {
    let (_, said) = after_exit(|| {
        let (pool, (started, running)) =
            (ScheduledPool::builder("jobs", 2).run_periodic_after_shutdown(true).build().unwrap(), mpsc::channel());
        pool.schedule_at_fixed_rate(Duration::ZERO, HOUR, move || (started.send(()), std::thread::sleep(HOUR)).1)
            .unwrap();
        pool.schedule_at_fixed_rate(HOUR, HOUR, || ()).unwrap();
        pool.task("remind").schedule(2 * HOUR, || ()).unwrap();
        running.recv().unwrap();
        pool.shutdown();
        assert_eq!(pool.state(), RunState::Shutdown);
    });
    assert!(said.contains(r#"loses 1 task: 1 not yet due, first "remind""#), "{said}");
}

#[test]
fn a_task_that_exits_the_process_does_not_wait_for_itself() {
    let (_, said) = after_exit(|| {
        let (pool, gate) = (ThreadPool::single("quit").build().unwrap(), Gate::default());
        let wait = gate.task();
        pool.execute(|| {
            wait();
            std::process::exit(0)
        })
        .unwrap();
        pool.task("behind").execute(|| ()).unwrap();
        gate.open();
        std::thread::sleep(HOUR);
    });
    assert!(said.contains(r#"loses 1 task: "behind""#), "{said}");
}
