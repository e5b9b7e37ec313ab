//! A manual pool's workers come and go as real ones do, and leave nothing behind.

use std::sync::Arc;

use glasspool::{JoinError, Priority, Queue, Registry, Rejection, ScheduledPool, ThreadPool, WaitError, current};

use crate::rig::Log;
use crate::support::{assert_ledger_balances, panic_quietly};
use crate::{HOUR, SECOND};

#[test]
fn it_takes_as_many_tasks_as_a_real_pool_and_retires_its_extra_workers() {
    let builder = ThreadPool::builder("p").core_threads(1).max_threads(3).queue(Queue::Bounded(2)).keep_alive(HOUR);
    let (pool, driver) = builder.build_manual().unwrap();
    for _ in 0..2 {
        assert_eq!((0..).take_while(|_| pool.execute(|| ()).is_ok()).count(), 5);
        assert_eq!((pool.stats().active_threads, pool.stats().queued, driver.run_until_idle()), (3, 2, 5));
    }
    driver.advance(HOUR - SECOND);
    assert_eq!(pool.stats().threads, 3);
    driver.advance(SECOND);
    assert_eq!(pool.stats().threads, 1);
}

#[test]
fn until_they_are_run_tasks_can_be_overtaken_and_cancelled() {
    for builder in [ThreadPool::fixed("p", 2), ThreadPool::cached("p")] {
        let ((pool, driver), order) = (builder.build_manual().unwrap(), Log::default());
        let submit = |priority| pool.task("t").priority(priority).submit(order.task(priority)).unwrap();
        let [cancelled, ..] = [Priority::Normal, Priority::Low, Priority::Normal, Priority::High].map(submit);
        assert!(cancelled.cancel());
        driver.run_until_idle();
        assert_eq!(order.take(), [Priority::High, Priority::Normal, Priority::Low]);
    }
}

#[test]
fn hooks_run_around_a_workers_tasks_and_a_panic_replaces_it() {
    let heard = Log::default();
    let (start, stop) = (heard.clone(), heard.clone());
    let builder =
        ThreadPool::fixed("p", 1).thread_factory(|_| unreachable!()).on_worker_stop(move || stop.push("stop"));
    let builder = builder.on_worker_start(move || Ok::<_, String>(()).inspect(|()| start.push("start")));
    let (pool, driver) = builder.build_manual().unwrap();
    pool.execute(|| panic_quietly("planned")).unwrap();
    pool.execute(heard.task("task")).unwrap();
    pool.shutdown();
    driver.run_until_idle();
    assert_eq!(heard.take(), ["start", "stop", "start", "task", "stop"]);
    assert_ledger_balances(&pool.stats());
}

#[test]
fn its_own_task_cannot_wait_for_it_and_a_callers_run_sleeps_by_its_clock() {
    let builder = ThreadPool::fixed("p", 1).queue(Queue::Handoff).rejection(Rejection::CallerRuns);
    let (pool, driver) = builder.build_manual().unwrap();
    let own = pool.clone();
    let inside = pool.submit(move || own.wait_idle(SECOND)).unwrap();
    pool.execute(|| current::sleep(HOUR).unwrap()).unwrap();
    assert_eq!((inside.join(), pool.wait_idle(SECOND)), (Ok(Err(WaitError::WouldDeadlock)), Ok(())));
    assert_eq!(driver.elapsed(), HOUR);
}

#[test]
fn it_is_in_no_registry_unless_it_is_given_one_and_starts_no_thread() {
    let registry = Registry::new();
    let (hidden, _driver) = ThreadPool::fixed("by-hand", 2).run_timeout(HOUR).build_manual().unwrap();
    let (shown, _driver) = ScheduledPool::builder("by-hand", 2).registry(&registry).build_manual().unwrap();
    assert_eq!((hidden.submit(|| 1).unwrap().join(), shown.submit(|| 2).unwrap().join()), (Ok(1), Ok(2)));
    assert!(Registry::global().snapshot().iter().all(|pool| pool.name != "by-hand"));
    assert_eq!(registry.snapshot()[0].succeeded, 1);
    #[cfg(target_os = "linux")]
    assert_eq!(crate::rig::os_threads("by-hand"), []);
}

#[test]
fn what_is_left_runs_while_either_the_pool_or_the_driver_is_there_and_is_dropped_with_the_last() {
    let (ended, owned) = (Log::default(), Arc::new(()));
    let (pool, driver) = ThreadPool::fixed("p", 1).on_terminated(ended.task(())).build_manual().unwrap();
    let handles = [(); 3].map(|()| owned.clone()).map(|owned| pool.submit(move || drop(owned)).unwrap());
    drop(pool);
    assert!(driver.run_one());
    driver.occupy_workers();
    drop(driver);
    assert_eq!(handles.map(|handle| handle.join()), [Ok(()), Err(JoinError::Drained), Err(JoinError::Drained)]);
    assert_eq!((Arc::strong_count(&owned), ended.len()), (1, 1));

    let (pool, _) = ThreadPool::fixed("p", 1).build_manual().unwrap();
    assert_eq!(pool.submit(|| 7).unwrap().join(), Ok(7));
}
