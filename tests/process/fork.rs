//! A forked child's pools are as good as its parent's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{panic, thread};

use glasspool::{Registry, ThreadPool};

use crate::isolation::alone;
use crate::support::{GUARD, Gate, eventually};
use crate::{await_an_episode, monitor_threads};

#[track_caller]
fn in_a_child(body: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child never returns to the harness, and the alarm ends it if it hangs.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(2 * GUARD.as_secs() as u32);
            libc::_exit(panic::catch_unwind(panic::AssertUnwindSafe(body)).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "the child failed or hung");
}

fn used_pool(name: &str) -> ThreadPool {
    let pool = ThreadPool::single(name).build().unwrap();
    pool.submit(|| ()).unwrap().join().unwrap();
    pool
}

#[test]
fn a_child_and_a_grandchild_have_monitors_of_their_own() {
    alone(|| {
        let parents = used_pool("parent");
        in_a_child(|| {
            await_an_episode(&used_pool("child"));
            assert_eq!(monitor_threads().len(), 1);
            in_a_child(|| await_an_episode(&used_pool("grandchild")));
        });
        await_an_episode(&parents);
    });
}

#[test]
fn a_pool_whose_workers_stayed_in_the_parent_gives_the_childs_tasks_back() {
    alone(|| {
        let pool = used_pool("parent");
        in_a_child(|| assert_eq!(pool.execute(|| ()).unwrap_err().reason(), glasspool::RejectReason::SpawnFailed));
    });
}

#[test]
fn a_caller_in_the_child_runs_its_task_whatever_the_parent_was_running() {
    alone(|| {
        let pool = ThreadPool::single("parent").rejection(glasspool::Rejection::CallerRuns).build().unwrap();
        let gate = Gate::default();
        pool.task("write").key(1).execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        in_a_child(|| assert_eq!(pool.task("write").key(1).submit(|| 7).unwrap().join(), Ok(7)));
        gate.open();
    });
}

#[test]
fn a_pool_that_was_built_and_not_used_works_in_the_child() {
    alone(|| {
        let (_other, pool) = (used_pool("other"), ThreadPool::single("daemon").build().unwrap());
        in_a_child(|| {
            await_an_episode(&pool);
            let gate = Gate::default();
            pool.execute(gate.task()).unwrap();
            assert!(pool.submit(|| ()).unwrap().cancel());
            let shown = Registry::global().snapshot().into_iter().find(|stats| stats.name == "daemon").unwrap();
            assert_eq!((shown.accepted, shown.cancelled), (3, 1));
        });
    });
}

#[test]
fn a_childs_metrics_leave_out_the_threads_that_stayed_in_the_parent() {
    alone(|| {
        let (gate, pool) = (Gate::default(), ThreadPool::single("work").build().unwrap());
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        in_a_child(|| {
            let own = used_pool("work");
            own.wait_idle(GUARD).unwrap();
            let shown = &Registry::global().snapshot()[0];
            assert_eq!((shown.threads, shown.active_threads, shown.accepted), (1, 0, 1));
        });
        gate.open();
    });
}

#[test]
fn no_lock_that_another_thread_held_at_the_fork_stops_the_child() {
    alone(|| {
        // Between them these take every lock that pools share.
        let use_everything = || {
            let pool = used_pool("any");
            pool.submit(|| ()).unwrap().cancel();
            _ = (Registry::global().snapshot(), pool.episodes(), pool.stats());
        };
        use_everything();
        eventually("the monitor has started", || !monitor_threads().is_empty());
        let is_done = Arc::new(AtomicBool::new(false));
        let is_seen_done = is_done.clone();
        let _idle = Vec::from_iter((0..50).map(|n| ThreadPool::single(format!("idle-{n}")).build().unwrap()));
        let scraper = thread::spawn(move || {
            while !is_seen_done.load(Relaxed) {
                _ = format!("{:?}", Registry::global());
            }
        });
        (0..50).for_each(|_| in_a_child(use_everything));
        is_done.store(true, Relaxed);
        scraper.join().unwrap();
    });
}
