//! The rejection policies, and the tasks that come back.

use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use glasspool::{JoinError, Queue, RejectReason, Rejected, Rejection, Task, ThreadPool};

use crate::rig::*;
use crate::support::panic_quietly;

fn keeping(kept: &Log<Task>) -> Rejection {
    let kept = kept.clone();
    Rejection::custom(move |rejected, _| {
        kept.push(rejected.into_task());
        Ok(())
    })
}

#[test]
fn abort_gives_the_task_back_to_run_or_to_offer_again() {
    let ((pool, gate, _), log) = (saturated(Rejection::Abort), Log::default());
    let [here, again] = ["here", "again"].map(|name| pool.task(name).execute(log.task(name)).unwrap_err());
    assert_eq!(here.reason(), RejectReason::Saturated);
    assert!(here.to_string().starts_with(r#"pool "p" rejected task "here": it is saturated"#), "{here}");
    here.into_task().run();
    gate.open();
    at_rest(&pool);
    pool.execute_task(again.into_task()).unwrap();
    assert_eq!(finish(&pool).task("again").unwrap().accepted, 1);
    assert_eq!(log.take(), ["here", "again"]);
}

#[test]
fn a_runnable_can_be_got_back_as_its_own_type_and_no_other() {
    #[derive(Debug, PartialEq)]
    struct Parcel([u64; 32]);
    impl glasspool::Runnable for Parcel {
        fn run(self) {}
    }
    let (pool, gate, _) = saturated(Rejection::Abort);
    let letter = pool.execute_runnable(Letter(7)).unwrap_err();
    assert_eq!((letter.downcast_ref(), letter.downcast_ref::<Parcel>()), (Some(&Letter(7)), None));
    let letter = letter.into_task().downcast::<Parcel>().unwrap_err();
    assert_eq!(pool.execute_task(letter).unwrap_err().into_task().downcast::<Letter>().unwrap(), Letter(7));

    let parcel = pool.task("big").execute_runnable(Parcel([9; 32])).unwrap_err();
    assert_eq!(parcel.into_task().downcast::<Parcel>().unwrap(), Parcel([9; 32]));
    assert!(pool.submit(|| Letter(1)).unwrap_err().into_task().downcast::<Letter>().is_err());
    gate.open();
}

#[test]
fn caller_runs_runs_on_the_submitter_and_a_panic_is_the_submitters_or_its_handles() {
    let (pool, gate, _) = saturated(Rejection::CallerRuns);
    assert_eq!(resolved(pool.submit(thread_name).unwrap()), Ok(thread_name()));
    assert!(matches!(resolved(pool.submit(|| panic_quietly("boom")).unwrap()), Err(JoinError::Panicked(_))));
    let payload = catch_unwind(|| pool.execute(|| panic_quietly("boom"))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"boom"));
    gate.open();
    let stats = finish(&pool);
    assert_eq!((stats.rejected, stats.accepted, stats.panicked), (3, 2, 0));
}

#[test]
fn discard_drops_the_closure_and_resolves_its_handle_at_once() {
    let ((pool, gate, _), drops) = (saturated(Rejection::Discard), Log::default());
    let handle = pool.submit(owning(on_drop(drops.task(())))).unwrap();
    assert_eq!(drops.len(), 1);
    assert_eq!(resolved(handle), Err(JoinError::Discarded));
    gate.open();
    let stats = finish(&pool);
    assert_eq!((stats.rejected, stats.accepted), (1, 2));
}

#[test]
fn discard_oldest_evicts_one_live_task_and_resolves_its_handle_at_once() {
    let (pool, gate) = busy(sized(1, 1, Queue::Bounded(2)).rejection(Rejection::DiscardOldest));
    let log = Log::default();
    assert!(pool.submit(|| ()).unwrap().cancel());
    let oldest = pool.submit(owning(on_drop(log.task("dropped")))).unwrap();
    ["second", "third"].into_iter().for_each(|name| pool.execute(log.task(name)).unwrap());
    assert_eq!(log.take(), ["dropped"]);
    assert_eq!(resolved(oldest), Err(JoinError::Evicted));
    gate.open();
    let stats = finish(&pool);
    assert_eq!(log.take(), ["second", "third"]);
    assert_eq!((stats.evicted, stats.cancelled, stats.rejected), (1, 1, 0));
}

#[test]
fn block_waits_for_room_and_the_wait_is_measured() {
    let (pool, gate, _) = saturated(Rejection::Block(Duration::MAX));
    let submitters = [(); 3].map(|()| blocked_submitter(&pool));
    assert_eq!(pool.stats().blocked_submitters, 3);
    gate.open();
    submitters.into_iter().for_each(|submitter| join_thread(submitter).unwrap());
    let stats = finish(&pool);
    assert_eq!((stats.succeeded, stats.rejected), (5, 0));
    assert!(stats.submit_blocked > Duration::ZERO);
}

#[test]
fn block_waits_for_a_free_worker_on_a_handoff_queue() {
    let (pool, gate) = busy(sized(0, 1, Queue::Handoff).rejection(Rejection::Block(HOUR)));
    let submitter = blocked_submitter(&pool);
    gate.open();
    join_thread(submitter).unwrap();
    assert_eq!(finish(&pool).succeeded, 2);
}

#[test]
fn block_gives_up_at_its_limit() {
    for limit in [Duration::ZERO, BRIEF] {
        let ((pool, gate, _), start) = (saturated(Rejection::Block(limit)), Instant::now());
        assert_eq!(pool.execute(|| ()).unwrap_err().reason(), RejectReason::Saturated);
        assert!(start.elapsed() >= limit);
        gate.open();
        assert_eq!(finish(&pool).rejected, 1);
    }
}

#[test]
fn either_shutdown_wakes_every_blocked_submitter() {
    for shut_down in [ThreadPool::shutdown, |pool: &ThreadPool| drop(pool.shutdown_now())] {
        let (pool, gate, _) = saturated(Rejection::Block(Duration::MAX));
        let submitters = [(); 3].map(|()| blocked_submitter(&pool));
        shut_down(&pool);
        assert_eq!(submitters.map(|thread| join_thread(thread).unwrap_err().reason()), [RejectReason::Shutdown; 3]);
        gate.open();
    }
}

#[test]
fn after_shutdown_every_built_in_policy_returns_the_task() {
    use Rejection::*;
    for policy in [Abort, CallerRuns, Discard, DiscardOldest, Block(HOUR)] {
        let (pool, gate, queued) = saturated(policy);
        pool.shutdown();
        let rejected = pool.execute_runnable(Letter(1)).unwrap_err();
        assert_eq!((rejected.reason(), rejected.downcast_ref()), (RejectReason::Shutdown, Some(&Letter(1))));
        gate.open();
        assert_eq!(join(queued), Ok(()));
    }
}

#[test]
fn a_handler_hears_the_reason_and_its_error_reaches_the_submitter() {
    let heard = Log::default();
    let log = heard.clone();
    let (pool, gate, _) = saturated(Rejection::custom(move |rejected, pool| {
        log.push((rejected.reason(), pool.stats().queued));
        Err(rejected)
    }));
    assert_eq!(pool.execute_runnable(Letter(1)).unwrap_err().downcast_ref(), Some(&Letter(1)));
    pool.shutdown();
    assert!(pool.execute(|| ()).is_err());
    assert_eq!(heard.take(), [(RejectReason::Saturated, 1), (RejectReason::Shutdown, 1)]);
    gate.open();
}

#[test]
fn a_task_that_a_handler_keeps_has_a_pending_handle_until_it_is_run_or_dropped() {
    let kept = Log::default();
    let (pool, gate, _) = saturated(keeping(&kept));
    let handles = [1, 2, 3, 4].map(|number| pool.submit(move || number).unwrap());
    assert!(handles.iter().all(|handle| !handle.is_finished()));
    gate.open();
    at_rest(&pool);

    let [run_here, offered_again, dropped, cancelled] = kept.take().try_into().unwrap();
    run_here.run();
    offer_and_wait(&pool, offered_again);
    drop(dropped);
    assert!(handles[3].cancel());
    offer_and_wait(&pool, cancelled);
    assert_eq!(handles.map(resolved), [Ok(1), Ok(2), Err(JoinError::Discarded), Err(JoinError::Cancelled)]);
}

fn offer_and_wait(pool: &ThreadPool, task: Task) {
    pool.execute_task(task).unwrap();
    at_rest(pool);
}

#[test]
fn a_rejection_inside_the_handler_is_returned_and_not_handled_again() {
    let calls = Log::default();
    let log = calls.clone();
    let (pool, gate, _) = saturated(Rejection::custom(move |rejected, pool| {
        log.push(());
        pool.execute_task(rejected.into_task())
    }));
    for offers in 1..=2 {
        assert_eq!(pool.execute(|| ()).unwrap_err().reason(), RejectReason::Saturated);
        assert_eq!(calls.len(), offers);
    }
    gate.open();
}

#[test]
fn a_handler_may_grow_its_pool_and_offer_the_task_again() {
    let (pool, gate, _) = saturated(Rejection::custom(|rejected, pool| {
        pool.reconfigure(|config| config.max_threads += 1).unwrap();
        pool.execute_task(rejected.into_task())
    }));
    assert_eq!(run(&pool, thread_name), "p-2");
    gate.open();
}

#[test]
fn a_handlers_panic_is_the_submitters_and_the_handler_is_called_again_next_time() {
    let (pool, gate, _) = saturated(Rejection::custom(|_: Rejected, _| {
        panic_quietly("boom");
        Ok(())
    }));
    (0..2).for_each(|_| assert!(catch_unwind(|| pool.submit(|| ())).is_err()));
    gate.open();
    let stats = finish(&pool);
    assert_eq!((stats.rejected, stats.callback_panics, stats.succeeded), (2, 2, 2));
}
