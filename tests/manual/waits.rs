//! A wait for a manual pool runs what it needs, or says why it never could end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_lite::future::block_on;
use glasspool::{InvokeError, JoinError, Queue, RejectReason, Rejection, RunState, ScheduledPool, ThreadPool, current};

use crate::rig::{Log, Polled};
use crate::{HOUR, SECOND};

#[track_caller]
fn panic_of<T>(wait: impl FnOnce() -> T) -> String {
    *catch_unwind(AssertUnwindSafe(wait)).err().expect("the wait ended").downcast().unwrap()
}

#[test]
fn joining_or_awaiting_runs_tasks_on_this_thread_until_that_one_is_done() {
    let ((pool, _driver), me) = (ThreadPool::fixed("p", 4).build_manual().unwrap(), std::thread::current().id());
    let [first, second, third] = [(); 3].map(|()| pool.submit(|| std::thread::current().id()).unwrap());
    assert_eq!((block_on(second), first.is_finished(), third.is_finished()), (Ok(me), true, false));
    assert_eq!(third.join(), Ok(me));
}

#[test]
fn a_delayed_task_moves_the_clock_and_a_timeout_stops_it() {
    let (pool, driver) = ScheduledPool::builder("jobs", 1).build_manual().unwrap();
    let handle = pool.schedule(HOUR, || current::sleep(HOUR).is_ok()).unwrap();
    let handle = handle.join_timeout(SECOND).unwrap_err();
    assert_eq!(driver.elapsed(), SECOND);
    // It starts within this time, and ends after it.
    assert_eq!(handle.join_timeout(HOUR).unwrap_err().join(), Ok(true));
    assert_eq!(driver.elapsed(), 2 * HOUR);
}

#[test]
fn maps_scopes_and_batches_run_on_every_queue_and_nest() {
    for queue in [Queue::Unbounded, Queue::Bounded(1), Queue::Handoff] {
        let (pool, driver) = ThreadPool::fixed("p", 2).queue(queue).build_manual().unwrap();
        let own = pool.clone();
        assert_eq!(pool.map(0..20, move |n| own.map(0..n, |_| ()).count()).flatten().sum::<usize>(), 190);
        let mut parts = [0; 50];
        pool.scope(|s| parts.iter_mut().for_each(|part| s.execute(move || *part = 1))).unwrap();
        assert_eq!((parts, driver.elapsed()), ([1; 50], Duration::ZERO));
    }
    let (pool, _driver) = ThreadPool::fixed("p", 1).build_manual().unwrap();
    let results = pool.invoke_all([SECOND, HOUR, SECOND].map(|time| move || current::sleep(time)), 2 * SECOND);
    assert!(matches!(results[..], [Ok(_), Err(InvokeError::TimedOut), Err(InvokeError::TimedOut)]), "{results:?}");
    assert_eq!(pool.invoke_any(["x", "7"].map(|text| || text.parse::<u8>()), HOUR).unwrap(), 7);
}

#[test]
fn a_wait_for_room_runs_tasks_and_ends_at_its_limit() {
    let builder = ThreadPool::fixed("p", 1).queue(Queue::Bounded(1)).rejection(Rejection::Block(SECOND));
    let (pool, _driver) = builder.build_manual().unwrap();
    (0..5).for_each(|_| pool.execute(|| ()).unwrap());
    block_on(pool.execute_when_room(|| current::sleep(HOUR).unwrap())).unwrap();
    pool.execute(|| ()).unwrap();
    assert_eq!(pool.execute(|| ()).unwrap_err().reason(), RejectReason::Saturated);
}

#[test]
fn every_way_to_wait_for_the_end_gets_there() {
    for way in 0..3 {
        let ((pool, _driver), ran) = (ThreadPool::fixed("p", 2).build_manual().unwrap(), Log::default());
        let terminated = Polled::pending(pool.terminated());
        (0..5).for_each(|number| pool.execute(ran.task(number)).unwrap());
        pool.shutdown();
        match way {
            0 => pool.await_termination(SECOND).unwrap(),
            1 => block_on(pool.shutdown_gracefully(SECOND)).unwrap(),
            _ => terminated.output(),
        }
        assert_eq!((ran.len(), pool.state()), (5, RunState::Terminated));
    }
}

#[test]
fn a_wait_that_can_never_end_panics_with_the_reason() {
    let (pool, _driver) = ThreadPool::fixed("db", 1).build_manual().unwrap();
    let own = pool.clone();
    let outer = pool.task("outer").submit(move || own.task("inner").submit(|| ()).unwrap().join());
    let Err(JoinError::Panicked(panic)) = outer.unwrap().join() else { panic!("it ended") };
    assert!(
        ["\"db\" can never end", "\"outer\"", "\"inner\""].iter().all(|it| panic.message().contains(it)),
        "{panic:?}"
    );

    let own = pool.clone();
    let scope = move || own.task("same key").key(1).scope(|s| s.execute(|| ()));
    assert!(matches!(pool.task("outer").key(1).submit(scope).unwrap().join(), Err(JoinError::Panicked(_))));

    let (pool, _driver) = ScheduledPool::builder("jobs", 1).build_manual().unwrap();
    let never = || pool.schedule(Duration::MAX, || ()).unwrap();
    assert!(panic_of(|| block_on(never())).contains("no timer is set"));
    let _job = pool.schedule_at_fixed_rate(SECOND, SECOND, || ()).unwrap();
    assert!(panic_of(|| never().join()).contains("moves of the clock"));
}

#[test]
fn several_threads_can_wait_for_one_pool() {
    let (pool, _driver) = ThreadPool::fixed("p", 2).build_manual().unwrap();
    let caller = || (0..500).for_each(|number| assert_eq!(pool.submit(move || number).unwrap().join(), Ok(number)));
    std::thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(caller)));
    assert_eq!(pool.stats().succeeded, 2_000);
}

#[tokio::test(start_paused = true)]
async fn tokios_paused_clock_does_not_run_ahead() {
    let ((pool, _driver), start) = (ThreadPool::fixed("p", 1).build_manual().unwrap(), tokio::time::Instant::now());
    let answer = tokio::time::timeout(30 * SECOND, pool.submit(|| 7).unwrap()).await;
    assert_eq!((answer, start.elapsed()), (Ok(Ok(7)), Duration::ZERO));
}

#[test]
fn a_graceful_shutdown_interrupts_a_poller_and_nothing_else_lets_it_go_on_for_ever() {
    let poller = || while current::sleep(5 * SECOND).is_ok() {};
    let (pool, driver) =
        ThreadPool::fixed("p", 1).run_timeout(Duration::MAX).queue_timeout(HOUR).build_manual().unwrap();
    pool.execute(poller).unwrap();
    block_on(pool.shutdown_gracefully(SECOND)).unwrap();
    assert_eq!((pool.stats().interrupted, driver.elapsed()), (1, SECOND));
    // The watchdog had a look planned.
    driver.advance(2 * HOUR);

    let (pool, _driver) = ThreadPool::fixed("p", 1).build_manual().unwrap();
    assert!(matches!(pool.submit(poller).unwrap().join(), Err(JoinError::Panicked(_))));
}

#[test]
fn a_task_that_joins_another_does_not_run_a_bystander_on_top_of_itself() {
    let ((pool, _driver), lock) = (ThreadPool::fixed("p", 3).build_manual().unwrap(), Arc::new(Mutex::new(())));
    let (own, held) = (pool.clone(), lock.clone());
    let outer = pool.submit(move || held.lock().map(|_held| own.submit(|| 7).unwrap().join()).unwrap()).unwrap();
    let bystander = pool.submit(move || lock.try_lock().is_ok()).unwrap();
    assert_eq!((outer.join(), bystander.join()), (Ok(Ok(7)), Ok(true)));
}
