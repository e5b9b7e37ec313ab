//! A pool must not take its process down.

use std::cell::RefCell;

use glasspool::{JoinError, Outcome, Rejection, ThreadPool, current};

use crate::isolation::alone;
use crate::rig::*;

/// Runs `last` in a thread-local's destructor, on a thread where `first` has used the pool's own thread-locals.
fn at_thread_exit(first: impl FnOnce() + Send + 'static, last: impl FnOnce() + Send + 'static) {
    thread_local!(static LAST: RefCell<Option<OnDrop>> = const { RefCell::new(None) });
    // Destructors run in reverse, so this one comes after any that `first` registers.
    join_thread(std::thread::spawn(|| (LAST.set(Some(on_drop(last))), first())));
}

#[test]
fn a_handler_that_offers_again_does_not_recurse_while_its_thread_exits() {
    alone(|| {
        let (pool, gate, _) = saturated(Rejection::custom(|rejected, pool| pool.execute_task(rejected.into_task())));
        let refusals = Log::default();
        let offer = || {
            let (pool, refusals) = (pool.clone(), refusals.clone());
            move || refusals.push(pool.execute(|| ()).is_err())
        };
        at_thread_exit(offer(), offer());
        assert_eq!(refusals.take(), [true, true]);
        gate.open();
    });
}

#[test]
fn an_observer_that_submits_is_cut_off_while_its_thread_exits() {
    alone(|| {
        let pool = self_aware(|itself| fixed(1).observer(move |_| _ = itself.get().map(|pool| pool.execute(|| ()))));
        pool.shutdown();
        let before = pool.stats().events_dropped;
        let [first, last] = [pool.clone(), pool.clone()].map(|pool| move || _ = pool.execute(|| ()));
        at_thread_exit(first, last);
        assert!(pool.stats().events_dropped > before);
    });
}

#[test]
fn a_task_that_its_exiting_caller_runs_can_still_fail() {
    let (pool, gate, _) = saturated(Rejection::CallerRuns);
    let [first, last] =
        [(); 2].map(|()| pool.clone()).map(|pool| move || pool.execute(|| current::fail("no")).unwrap());
    at_thread_exit(first, last);
    assert_eq!(pool.stats().task("_unnamed").unwrap().caller_runs.get(Outcome::Failed), 2);
    gate.open();
}

#[test]
fn a_cancel_reaches_the_tasks_own_pool_even_while_its_thread_exits() {
    let pools = [(); 2].map(|()| busy(fixed(1)));
    let cancel_in_turn = || {
        let handles = [0, 0, 1, 0].map(|index| pools[index].0.submit(|| ()).unwrap());
        move || handles.iter().for_each(|handle| _ = handle.cancel())
    };
    at_thread_exit(cancel_in_turn(), cancel_in_turn());
    for ((pool, gate), cancelled) in pools.iter().zip([6, 2]) {
        let stats = pool.stats();
        assert_eq!((stats.queued, stats.task("_unnamed").unwrap().finished.get(Outcome::Cancelled)), (0, cancelled));
        gate.open();
    }
}

#[test]
fn the_watchdog_has_the_pools_stack_and_survives_a_destructor_that_panics() {
    alone(|| {
        let (pool, gate) = busy(fixed(1).stack_size(64 << 20).queue_timeout(BRIEF));
        let deep = on_drop(|| _ = std::hint::black_box(&mut [0_u8; 8 << 20]));
        for capture in [on_drop(|| crate::support::panic_quietly("in drop")), deep] {
            assert_eq!(join(pool.submit(owning(capture)).unwrap()), Err(JoinError::Expired));
        }
        assert_eq!(pool.stats().callback_panics, 1);
        gate.open();
    });
}

#[cfg(target_os = "linux")]
mod linux {
    use glasspool::{RejectReason, ScheduledPool};

    use super::*;
    use crate::support::eventually;

    #[test]
    fn the_names_that_linux_keeps_tell_the_threads_apart() {
        let pool = ThreadPool::fixed("customer-exports", 11).run_timeout(HOUR).build().unwrap();
        let gate = occupy(&pool, 11);
        for name in ["customer-expo-1", "customer-expo-9", "customer-exp-11", "customer-exp-wd"] {
            eventually(name, || os_threads(name).len() == 1);
        }
        gate.open();
        assert!(run(&pool, thread_name).starts_with("customer-exports-"), "Rust's own name stays whole");
    }

    #[test]
    fn a_thread_that_a_scheduled_task_starts_has_the_usual_timer_slack() {
        // SAFETY: this option takes no argument and touches no memory.
        let slack = || unsafe { libc::prctl(libc::PR_GET_TIMERSLACK) };
        let pool = ScheduledPool::builder("p", 1).build().unwrap();
        let inherited = pool.schedule(BRIEF, move || (slack(), std::thread::spawn(slack).join().unwrap())).unwrap();
        assert_eq!(join(inherited), Ok((slack(), slack())));
    }

    /// Uses up all but about `left` of the process's memory maps, with pages that are never touched.
    fn use_up_memory_maps(limit: usize, left: usize) {
        let pages = limit - std::fs::read_to_string("/proc/self/maps").unwrap().lines().count() - left;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the mapping is new, and only its own pages are changed. Neighbours that differ are separate maps.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let start = libc::mmap(std::ptr::null_mut(), pages * page, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            for odd in (1..pages).step_by(2) {
                assert_eq!(libc::mprotect(start.byte_add(odd * page), page, libc::PROT_READ), 0);
            }
        }
    }

    #[test]
    fn threads_are_refused_before_the_process_runs_out_of_memory_maps() {
        alone(|| {
            let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap();
            if limit > 1 << 21 {
                return println!("vm.max_map_count is {limit}, which is too high to reach here");
            }
            use_up_memory_maps(limit, 3_000);
            let pool = ThreadPool::cached("many").stack_size(64 << 10).build().unwrap();
            // Capped: 750 threads would take every map that is left.
            let refusal = (0..1_000).find_map(|_| pool.execute(|| _ = current::sleep(HOUR)).err());
            assert_eq!(refusal.unwrap().reason(), RejectReason::SpawnFailed);
            assert!(pool.stats().threads > 100);
            assert!(pool.recent_events().iter().any(|event| event.to_string().contains("vm.max_map_count")));
            pool.shutdown_now();
        });
    }
}
