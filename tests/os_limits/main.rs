//! The OS refuses to start threads.
//!
//! Each test runs in a child process and lowers its own soft limit on address space, so that no stack fits. Unlike the
//! limit on processes, that binds root too, and anyone may raise it again.
#![cfg(target_os = "linux")]

#[path = "../memory/isolation.rs"]
mod isolation;
#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use glasspool::{EventKind, Growth, Queue, RejectReason, Rejected, ScheduledPool, StartFailure, ThreadPool};
use support::{GUARD, Gate, assert_ledger_balances, panic_quietly};

const STACK: usize = 1 << 30;

/// Every thread of the child has a large stack, the pool's helpers included.
fn alone(body: impl FnOnce()) {
    isolation::alone_with(&[("RUST_MIN_STACK", &STACK.to_string())], body);
}

/// While it lives, there is room for the heap to grow and none for a stack.
struct Shortage(libc::rlimit);

impl Shortage {
    fn begin() -> Self {
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
        let pages: libc::rlim_t = statm.split(' ').next().unwrap().parse().unwrap();
        let mut before = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `getrlimit` writes to a live `rlimit`, and `sysconf` takes no pointer.
        let (status, page) =
            unsafe { (libc::getrlimit(libc::RLIMIT_AS, &mut before), libc::sysconf(libc::_SC_PAGESIZE)) };
        assert_eq!(status, 0);
        set_limit(libc::rlimit { rlim_cur: pages * page as libc::rlim_t + STACK as libc::rlim_t / 2, ..before });
        Self(before)
    }
}

impl Drop for Shortage {
    fn drop(&mut self) {
        set_limit(self.0);
    }
}

fn set_limit(limit: libc::rlimit) {
    // SAFETY: it only reads a live `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

fn end(pool: &ThreadPool) {
    pool.shutdown();
    pool.await_termination(GUARD).unwrap();
}

#[track_caller]
fn assert_names_the_cause(rejected: &Rejected) {
    assert_eq!(rejected.reason(), RejectReason::SpawnFailed);
    assert!(rejected.to_string().contains("could not start a thread"), "{rejected}");
}

#[test]
fn with_no_worker_the_task_comes_back_and_runs_once_the_limit_is_lifted() {
    alone(|| {
        let builders = [ThreadPool::fixed("fixed", 2), ThreadPool::single("single"), ThreadPool::cached("cached")];
        // Each pool outlives the loop, or its stacks would make room for the next.
        for pool in &builders.map(|builder| builder.build().unwrap()) {
            let gate = Gate::default();
            let events = pool.subscribe(8);
            let shortage = Shortage::begin();
            let rejected = pool.execute(gate.task()).unwrap_err();
            assert_names_the_cause(&rejected);
            let stats = pool.stats();
            assert_eq!((stats.threads, stats.accepted, stats.rejected), (0, 0, 1));
            assert_eq!(stats.worker_start_failures.get(StartFailure::Spawn), 1);
            let event = events.try_recv().unwrap();
            assert!(
                matches!(event.kind(), EventKind::WorkerStartFailed { error: Some(why), .. } if why.contains("os error"))
            );

            drop(shortage);
            pool.execute_task(rejected.into_task()).unwrap();
            gate.await_arrivals(1);
            gate.open();
        }
    });
}

#[test]
fn a_pool_that_cannot_grow_queues_for_the_workers_it_has_and_grows_later() {
    alone(|| {
        let pools = [(4, Growth::WhenQueueFull), (1, Growth::BeforeQueueing)].map(|(core, growth)| {
            let builder = ThreadPool::builder("stunted").core_threads(core).max_threads(4).growth(growth);
            builder.queue(Queue::Bounded(10)).build().unwrap()
        });
        for pool in &pools {
            let gate = Gate::default();
            pool.execute(gate.task()).unwrap();
            let shortage = Shortage::begin();
            let handles = Vec::from_iter((0..10).map(|n| pool.submit(move || n).unwrap()));
            assert_names_the_cause(&pool.execute(|| ()).unwrap_err());
            assert_eq!((pool.stats().threads, pool.stats().queued), (1, 10));

            drop(shortage);
            pool.execute(gate.task()).unwrap();
            gate.await_arrivals(2);
            gate.open();
            assert!(handles.into_iter().map(|handle| handle.join_timeout(GUARD).unwrap().unwrap()).eq(0..10));
            pool.wait_idle(GUARD).unwrap();
            assert_eq!((pool.stats().threads, pool.stats().succeeded), (2, 12));
            assert_ledger_balances(&pool.stats());
        }
    });
}

#[test]
fn a_worker_that_cannot_be_replaced_carries_on_and_the_pool_still_terminates() {
    alone(|| {
        let pool = ThreadPool::single("irreplaceable").build().unwrap();
        assert!(pool.prestart_core_thread());
        let _shortage = Shortage::begin();
        pool.execute(|| panic_quietly("planned")).unwrap();
        let after = pool.submit(|| std::thread::current().name().map(str::to_owned)).unwrap();
        assert_eq!(after.join_timeout(GUARD).unwrap().unwrap().unwrap(), "irreplaceable-1");
        end(&pool);
        let stats = pool.stats();
        assert_eq!((stats.panicked, stats.succeeded, stats.worker_start_failures.get(StartFailure::Spawn)), (1, 1, 1));
    });
}

#[test]
fn when_not_even_a_helper_thread_can_start_a_timeout_is_refused_and_waiting_still_works() {
    alone(|| {
        let pool = ThreadPool::single("unaided").build().unwrap();
        assert!(pool.prestart_core_thread());
        let _shortage = Shortage::begin();
        assert_names_the_cause(&pool.task("timed").run_timeout(GUARD).execute(|| ()).unwrap_err());
        assert_eq!(pool.stats().worker_start_failures.get(StartFailure::Spawn), 1);
        let finding = pool.diagnose().remove(0).to_string();
        assert!(finding.contains("cannot start one") && finding.contains("the watchdog: "), "{finding}");
        pool.execute(|| ()).unwrap();
        end(&pool);
        assert_eq!((pool.stats().succeeded, pool.stats().rejected), (1, 1));
    });
}

#[test]
fn a_scheduled_pool_refuses_with_no_worker_and_makes_do_with_one() {
    alone(|| {
        let pool = ScheduledPool::builder("jobs", 2).build().unwrap();
        let schedule = || pool.schedule(Duration::from_millis(1), || 7);
        let shortage = Shortage::begin();
        assert_names_the_cause(&schedule().unwrap_err());
        drop(shortage);
        let first = schedule().unwrap();
        let _shortage = Shortage::begin();
        let second = schedule().unwrap();
        assert_eq!([first, second].map(|handle| handle.join_timeout(GUARD).unwrap()), [Ok(7), Ok(7)]);
        assert_eq!((pool.stats().threads, pool.stats().rejected), (1, 1));
    });
}
