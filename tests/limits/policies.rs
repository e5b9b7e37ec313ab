//! What the rejection policies, and futures that wait for room, do with a task that cannot be held.

use std::thread;

use futures_lite::future::{block_on, poll_once};
use glasspool::{Builder, JoinError, Queue, RejectReason, Rejection, ThreadPool};

use crate::rig::{BRIEF, HOUR, Itself, at_rest, fixed, join, join_thread, occupy, resolved, run, self_aware, sized};
use crate::stage::{BOTH, Behind, Order, await_blocked, reason};
use crate::support::{Gate, panic_quietly};

/// One task has the turn, and the one that may wait does.
fn at_the_limit(behind: Behind, builder: Builder, order: &Order) -> (ThreadPool, Gate) {
    let (pool, gate) = behind.stuck(behind.limit_queued(builder, 1));
    behind.task(&pool).execute(order.task(0)).unwrap();
    (pool, gate)
}

fn submit_from_a_thread(
    behind: Behind,
    pool: &ThreadPool,
    task: impl FnOnce() + Send + 'static,
) -> thread::JoinHandle<Result<(), glasspool::Rejected>> {
    let pool = pool.clone();
    thread::spawn(move || behind.task(&pool).execute(task))
}

#[test]
fn a_task_over_a_limit_is_discarded_or_handled_with_a_reason_of_its_own() {
    for behind in BOTH {
        let (pool, gate) = at_the_limit(behind, fixed(2), &Order::default());
        let discarded = behind.task(&pool).rejection(Rejection::Discard).submit(|| ()).unwrap();
        assert!(matches!(resolved(discarded), Err(JoinError::Discarded)));
        let handler = Rejection::custom(|rejected, _| {
            assert_eq!(rejected.reason(), RejectReason::Limited);
            Ok(())
        });
        behind.task(&pool).rejection(handler).execute(|| ()).unwrap();
        let gives_up = behind.task(&pool).rejection(Rejection::Block(BRIEF));
        assert_eq!(reason(gives_up.execute(|| ())), RejectReason::Limited);
        gate.open();
        assert_eq!(at_rest(&pool).rejected, 3);
    }
}

#[test]
fn a_caller_waits_if_it_is_not_the_turn_of_its_task() {
    for (behind, policy) in BOTH.into_iter().flat_map(|b| [(b, Rejection::CallerRuns), (b, Rejection::Block(HOUR))]) {
        let order = Order::default();
        let (pool, gate) = at_the_limit(behind, fixed(2).rejection(policy), &order);
        let submitters = [1, 2].map(|number| {
            let submitter = submit_from_a_thread(behind, &pool, order.task(number));
            await_blocked(&pool, number);
            submitter
        });
        run(&pool, || ());
        assert!(order.get().is_empty());
        gate.open();
        submitters.into_iter().try_for_each(join_thread).unwrap();
        assert_eq!((at_rest(&pool).rejected, order.get()), (0, vec![0, 1, 2]));
    }
}

#[test]
fn a_caller_that_runs_a_task_holds_its_turn() {
    for behind in BOTH {
        let pool = behind.build(sized(1, 1, Queue::Bounded(1)).rejection(Rejection::CallerRuns));
        let (on_worker, on_caller) = (occupy(&pool, 1), Gate::default());
        let filler = pool.submit(|| ()).unwrap();
        let wait = on_caller.task();
        let caller = submit_from_a_thread(behind, &pool, || (wait(), panic_quietly("planned")).1);
        on_caller.await_arrivals(1);
        on_worker.open();
        join(filler).unwrap();
        let next = behind.task(&pool).submit(|| ()).unwrap();
        assert_eq!(pool.stats().held, 1);
        on_caller.open();
        join(next).unwrap();
        caller.join().unwrap_err();
    }
}

#[test]
fn a_task_never_waits_for_the_turn_that_it_holds() {
    for behind in BOTH {
        let pool = behind.build(ThreadPool::cached("p").rejection(Rejection::CallerRuns));
        let inner = pool.clone();
        let parent = behind.task(&pool).submit(move || reason(behind.task(&inner).execute(|| ()))).unwrap();
        assert_eq!(join(parent).unwrap(), RejectReason::Limited);
    }
}

#[test]
fn an_observer_never_waits_for_the_turn_that_its_thread_holds() {
    let (sender, answers) = std::sync::mpsc::channel();
    let observer = |itself: Itself| {
        move |event: &glasspool::Event| {
            if matches!(event.kind(), glasspool::EventKind::TaskFinished { .. }) {
                _ = sender.send(itself.get().map(|pool| reason(Behind::Key.task(&pool).execute(|| ()))));
            }
        }
    };
    let pool = self_aware(|itself| ThreadPool::cached("p").rejection(Rejection::CallerRuns).observer(observer(itself)));
    join(Behind::Key.task(&pool).submit(|| ()).unwrap()).unwrap();
    assert_eq!(answers.try_recv(), Ok(Some(RejectReason::Limited)));
}

#[test]
fn a_blocked_hand_off_goes_when_the_turn_is_free() {
    for behind in BOTH {
        let (pool, gate) = behind.stuck(ThreadPool::cached("p").rejection(Rejection::Block(HOUR)));
        let submitter = submit_from_a_thread(behind, &pool, || ());
        await_blocked(&pool, 1);
        gate.open();
        join_thread(submitter).unwrap();
    }
}

#[test]
fn shutdown_turns_away_a_submitter_who_waits_for_a_limit() {
    for behind in BOTH {
        let (pool, gate) = at_the_limit(behind, fixed(2).rejection(Rejection::CallerRuns), &Order::default());
        let submitter = submit_from_a_thread(behind, &pool, || ());
        await_blocked(&pool, 1);
        pool.shutdown();
        assert_eq!(reason(join_thread(submitter)), RejectReason::Shutdown);
        gate.open();
    }
}

#[test]
fn futures_over_a_limit_wait_in_order_and_hold_up_no_other() {
    for behind in BOTH {
        let order = Order::default();
        let (pool, gate) = at_the_limit(behind, fixed(2), &order);
        let mut futures = [9, 1, 2].map(|number| Box::pin(behind.task(&pool).execute_when_room(order.task(number))));
        futures.iter_mut().for_each(|future| assert!(block_on(poll_once(future)).is_none()));
        block_on(poll_once(pool.task("other").key("other").execute_when_room(|| ()))).unwrap().unwrap();
        let [dropped, first, mut second] = futures;
        drop(dropped);
        gate.open();
        at_rest(&pool);
        assert!(block_on(poll_once(&mut second)).is_none(), "it overtook the future before it");
        block_on(first).and_then(|()| block_on(second)).unwrap();
        at_rest(&pool);
        assert_eq!(order.get(), [0, 1, 2]);
    }
}
