//! Ending a pool, and waiting for it.

use std::cell::RefCell;
use std::thread;
use std::time::Duration;

use glasspool::{JoinError, RunState, Task, ThreadPool, WaitError, WeakPool, current};

use crate::rig::*;
use crate::support::{GUARD, Gate, eventually};

thread_local!(static LOCAL: RefCell<Option<OnDrop>> = const { RefCell::new(None) });

fn both_waits(pool: &ThreadPool) -> [Result<(), WaitError>; 2] {
    [pool.wait_idle(GUARD), pool.await_termination(GUARD)]
}

const REFUSED: [Result<(), WaitError>; 2] = [Err(WaitError::WouldDeadlock), Err(WaitError::WouldDeadlock)];

#[test]
fn shutdown_runs_what_is_queued_without_interrupting_it() {
    let (pool, gate) = busy(fixed(1));
    let queued = pool.submit(current::is_interrupted).unwrap();
    assert_eq!((pool.state(), pool.is_shutdown()), (RunState::Running, false));
    pool.shutdown();
    assert_eq!((pool.state(), pool.is_shutdown(), pool.is_terminated()), (RunState::Shutdown, true, false));
    gate.open();
    assert_eq!(finish(&pool).succeeded, 2);
    assert!(pool.is_terminated());
    assert_eq!(resolved(queued), Ok(false));
}

#[test]
fn states_only_move_forward() {
    let (pool, gate) = busy(fixed(1));
    pool.shutdown_now();
    pool.shutdown();
    assert_eq!(pool.state(), RunState::Stop);
    gate.open();
    finish(&pool);
    assert!(pool.shutdown_now().is_empty());
    assert_eq!((pool.state(), pool.stats().state_transitions.total()), (RunState::Terminated, 3));
}

#[test]
fn shutdown_now_interrupts_what_runs_and_hands_back_the_queue_in_order() {
    let (pool, log) = (fixed(1).build().unwrap(), Log::default());
    let running = pool.submit(|| current::sleep(Duration::MAX).is_err()).unwrap();
    pool.task("plain").execute(log.task("plain")).unwrap();
    assert!(pool.submit(|| ()).unwrap().cancel());
    let result = on_drop(log.task("result dropped"));
    let submitted = pool.task("submitted").submit(|| result).unwrap();
    pool.task("letter").queue_timeout(HOUR).execute_runnable(Letter(3)).unwrap();

    let mut tasks = pool.shutdown_now();
    assert_eq!(Vec::from_iter(tasks.iter().map(Task::name)), ["plain", "submitted", "letter"]);
    assert_eq!(resolved(submitted).err(), Some(JoinError::Drained));
    assert_eq!(join(running), Ok(true));
    assert_eq!(tasks.pop().unwrap().downcast::<Letter>().unwrap(), Letter(3));
    assert_eq!(log.len(), 0);
    tasks.into_iter().for_each(Task::run);
    assert_eq!(log.take(), ["plain", "result dropped"]);
    let stats = finish(&pool);
    assert_eq!((stats.interrupted, stats.drained, stats.cancelled), (1, 3, 1));
}

#[test]
fn a_waiter_hears_of_draining_while_the_drained_task_is_still_kept() {
    let (pool, gate) = busy(fixed(1));
    let handle = pool.submit(|| 7).unwrap();
    let waiter = thread::spawn(|| handle.join());
    let mut kept = pool.shutdown_now();
    assert_eq!(join_thread(waiter), Err(JoinError::Drained));
    let successor = fixed(1).build().unwrap();
    successor.execute_task(kept.pop().unwrap()).unwrap();
    assert_eq!(finish(&successor).succeeded, 1);
    gate.open();
}

#[test]
fn dropping_the_last_clone_shuts_down_and_never_waits() {
    let (pool, stuck) = busy(fixed(1));
    let (queued, weak, terminated) = (pool.submit(|| 7).unwrap(), pool.downgrade(), pool.terminated());
    drop(pool.clone());
    assert!(!weak.upgrade().unwrap().is_shutdown());
    drop(pool);
    assert!(weak.upgrade().is_none() && WeakPool::default().upgrade().is_none());
    let terminated = Polled::pending(terminated);
    stuck.open();
    terminated.output();
    assert_eq!(resolved(queued), Ok(7));
}

#[test]
fn a_task_may_hold_the_last_clone_of_its_pool() {
    let (pool, gate) = busy(fixed(1));
    let terminated = Polled::pending(pool.terminated());
    pool.execute(owning(pool.clone())).unwrap();
    drop(pool);
    gate.open();
    terminated.output();
}

#[test]
fn a_task_may_stop_its_own_pool() {
    let (pool, gate) = busy(fixed(1));
    let own = pool.clone();
    let stopper = pool.submit(move || (own.shutdown_now().len(), current::is_interrupted())).unwrap();
    pool.execute(|| ()).unwrap();
    gate.open();
    assert_eq!(join(stopper), Ok((1, true)));
    finish(&pool);
}

#[test]
fn a_pools_own_threads_and_hooks_cannot_wait_for_it() {
    let answers = Log::default();
    let asker = |itself: &Itself| {
        let (itself, answers) = (itself.clone(), answers.clone());
        move || answers.push(both_waits(&itself.get().unwrap()))
    };
    let pool = self_aware(|itself| {
        let (in_observer, in_factory) = (asker(&itself), asker(&itself));
        fixed(1).on_terminated(asker(&itself)).observer(move |_| in_observer()).thread_factory(move |worker| {
            in_factory();
            worker.builder().spawn(|| worker.run())
        })
    });
    let own = pool.clone();
    assert_eq!(run(&pool, move || both_waits(&own)), REFUSED);
    finish(&pool);
    let answers = answers.take();
    assert!(answers.len() > 3 && answers.iter().all(|answer| *answer == REFUSED), "{answers:?}");
}

#[test]
fn another_pools_task_can_wait_for_it() {
    let (ended, other) = (fixed(1).build().unwrap(), fixed(1).build().unwrap());
    ended.shutdown();
    assert_eq!(run(&other, move || both_waits(&ended)), [Ok(()), Ok(())]);
}

#[test]
fn termination_is_awaited_until_thread_local_destructors_have_run() {
    for timeout in [GUARD, Duration::MAX] {
        let (pool, gate, log) = (fixed(1).build().unwrap(), Gate::default(), Log::default());
        let (pass, write) = (gate.task(), log.task("destroyed"));
        run(&pool, || LOCAL.set(Some(on_drop(|| _ = (pass(), write())))));
        pool.shutdown();
        gate.await_arrivals(1);
        assert!(matches!(pool.await_termination(Duration::ZERO), Err(WaitError::TimedOut { .. })));
        gate.open();
        pool.await_termination(timeout).unwrap();
        assert_eq!(log.take(), ["destroyed"]);
    }
}

#[test]
fn termination_also_awaits_a_worker_that_retired_earlier() {
    let (pool, gate) = (fixed(1).keep_alive(BRIEF).core_timeout(true).build().unwrap(), Gate::default());
    let pass = gate.task();
    run(&pool, || LOCAL.set(Some(on_drop(pass))));
    gate.await_arrivals(1);
    run(&pool, || ());
    pool.shutdown();
    eventually("it terminates", || pool.is_terminated());
    assert!(pool.await_termination(BRIEF).is_err());
    gate.open();
    finish(&pool);
}

#[test]
fn the_terminated_hook_runs_once_in_tidying_with_no_workers_left() {
    for workers in [0, 3] {
        let seen = Log::default();
        let log = seen.clone();
        let look = move |pool: ThreadPool| log.push((pool.state(), pool.stats().threads));
        let pool = self_aware(|itself| fixed(3).on_terminated(move || look(itself.get().unwrap())));
        occupy(&pool, workers).open();
        finish(&pool);
        pool.shutdown_now();
        assert_eq!(seen.take(), [(RunState::Tidying, 0)]);
    }
}

#[test]
fn a_wait_that_times_out_names_the_tasks_that_hold_it_up() {
    let (pool, gate) = (fixed(1).build().unwrap(), Gate::default());
    ["slow", "next"].into_iter().for_each(|name| pool.task(name).execute(gate.task()).unwrap());
    gate.await_arrivals(1);
    for error in [pool.wait_idle(Duration::ZERO), pool.await_termination(BRIEF)].map(Result::unwrap_err) {
        let WaitError::TimedOut { running, queued, .. } = &error else { panic!("{error}") };
        assert_eq!([&running[0].name, &queued[0].name], ["slow", "next"]);
        assert!(error.to_string().contains(&format!(r#""slow" from {}"#, file!())), "{error}");
    }
    assert!(!pool.is_shutdown());
    gate.open();
    pool.wait_idle(Duration::MAX).unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn every_idle_waiter_returns_though_the_first_to_wake_submits_again() {
    let ((pool, gate), refill) = (busy(fixed(1)), Gate::default());
    let waiters = [(); 4].map(|()| {
        let (pool, task) = (pool.clone(), refill.task());
        let wait = move || pool.wait_idle(HOUR).map(|()| pool.execute(task).unwrap());
        thread::Builder::new().name("idle-waiter".into()).spawn(wait).unwrap()
    });
    assert_threads_sleep("idle-waiter", 4);
    gate.open();
    waiters.into_iter().for_each(|waiter| join_thread(waiter).unwrap());
    refill.open();
}

#[test]
fn every_terminated_future_resolves_even_one_made_afterwards() {
    let pool = fixed(1).build().unwrap();
    let [first, dropped, second] = [(); 3].map(|()| Polled::pending(pool.terminated()));
    drop(dropped);
    pool.shutdown();
    first.output();
    second.output();
    assert_eq!(futures_lite::future::block_on(futures_lite::future::poll_once(pool.terminated())), Some(()));
}
