//! A task that ends off the usual path is counted, reported and freed like any other.

use std::time::Duration;

use glasspool::{EventKind, JoinError, Outcome, Queue, Rejection, ScheduledPool, ThreadPool, current};

use crate::rig::*;
use crate::support::{GUARD, Gate, assert_ledger_balances, panic_quietly};

fn failures_on_callers(pool: &ThreadPool) -> Vec<(Outcome, String)> {
    let describe = |recorded: glasspool::RecordedEvent| match recorded.event.kind() {
        EventKind::CallerRunFailed { outcome, message, .. } => Some((*outcome, message.clone()?)),
        _ => None,
    };
    pool.recent_events().into_iter().filter_map(describe).collect()
}

#[test]
fn what_goes_wrong_on_a_caller_is_counted_and_recorded_whoever_runs_it() {
    let by_handler = Rejection::custom(|rejected, _| {
        rejected.into_task().run();
        Ok(())
    });
    for policy in [Rejection::CallerRuns, by_handler] {
        let (pool, gate, _) = saturated(policy);
        drop(pool.task("t").submit(|| panic_quietly("boom")).unwrap());
        pool.task("t").execute(|| current::fail("no luck")).unwrap();
        pool.task("t").execute(|| ()).unwrap();
        let panic = std::panic::catch_unwind(|| pool.task("t").execute(|| panic_quietly("boom")));
        assert!(panic.is_err(), "with no handle, the panic is the caller's");

        let runs = pool.stats().task("t").unwrap().caller_runs.clone();
        assert_eq!(
            [Outcome::Succeeded, Outcome::Failed, Outcome::Panicked].map(|outcome| runs.get(outcome)),
            [1, 1, 2]
        );
        assert_eq!(
            failures_on_callers(&pool),
            [(Outcome::Panicked, "boom".into()), (Outcome::Failed, "no luck".into())]
        );
        gate.open();
        assert_ledger_balances(&finish(&pool));
    }
}

#[test]
fn every_kind_of_interrupt_reaches_a_task_that_runs_inside_the_interrupted_one() {
    for way in ["handle", "timeout", "shutdown_now"] {
        let ((full, full_gate, _), inside) = (saturated(Rejection::CallerRuns), Gate::default());
        let (outer, arrive) = (fixed(1).build().unwrap(), inside.task());
        inside.open();
        // A timeout that came before the nested run began would make that a clean-up, so the same pool is used for it.
        let same_pool =
            sized(1, 1, Queue::Handoff).rejection(Rejection::CallerRuns).run_timeout(BRIEF).build().unwrap();
        let (outer, inner) = if way == "timeout" { (same_pool.clone(), same_pool) } else { (outer, full) };
        let handle = outer.submit(move || run(&inner, || (arrive(), current::sleep(Duration::MAX)).1)).unwrap();
        inside.await_arrivals(1);
        match way {
            "handle" => handle.interrupt(),
            "shutdown_now" => drop(outer.shutdown_now()),
            _ => {}
        }
        assert!(join(handle).unwrap().is_err(), "{way}");
        full_gate.open();
    }
}

#[test]
fn the_context_is_freed_before_the_handle_resolves_however_a_task_fails_to_run() {
    for expected in [JoinError::Cancelled, JoinError::Expired, JoinError::Evicted, JoinError::Discarded] {
        let (drops, policy) = (Log::default(), Rejection::DiscardOldest);
        let captured = drops.clone();
        let builder =
            sized(1, 1, Queue::Bounded(1)).rejection(policy).context(move || on_drop(captured.task(())), |c| c);
        let (pool, gate) = busy(builder);
        let handle = match expected {
            JoinError::Cancelled => pool.submit(|| ()).inspect(|handle| assert!(handle.cancel())),
            JoinError::Expired => pool.task("t").queue_timeout(BRIEF).submit(|| ()),
            JoinError::Evicted => pool.submit(|| ()).inspect(|_| pool.execute(|| ()).unwrap()),
            _ => pool.execute(|| ()).and_then(|()| pool.task("t").rejection(Rejection::Discard).submit(|| ())),
        };
        assert_eq!((join(handle.unwrap()).unwrap_err(), drops.len()), (expected, 1));
        gate.open();
    }
}

#[test]
fn a_scheduled_task_frees_its_context_when_it_is_cancelled_due_or_not() {
    for delay in [Duration::ZERO, HOUR] {
        let (drops, gate) = (Log::default(), Gate::default());
        let captured = drops.clone();
        let pool = ScheduledPool::builder("p", 1).context(move || on_drop(captured.task(())), |c| c).build().unwrap();
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        assert!(pool.schedule(delay, || ()).unwrap().cancel());
        assert_eq!(drops.len(), 1);
        gate.open();
    }
}

#[test]
fn an_unwanted_result_is_dropped_inside_the_context() {
    let log = Log::default();
    let inside = log.clone();
    let (pool, gate) = busy(fixed(1).context(|| (), move |()| on_drop(inside.task("left"))));
    let result = on_drop(log.task("result"));
    drop(pool.submit(move || result).unwrap());
    gate.open();
    pool.wait_idle(GUARD).unwrap();
    assert_eq!(log.take(), ["left", "result", "left"]);
}

#[test]
fn an_interrupt_is_not_lost_with_a_worker_that_fails_to_start_after_taking_the_task() {
    let gate = Gate::default();
    let hook = gate.clone();
    let pool = fixed(1).on_worker_start(move || (hook.pass(), Err("no connection")).1).build().unwrap();
    let handle = pool.submit(|| ()).unwrap();
    handle.interrupt();
    gate.open();
    assert_eq!(join(handle), Err(JoinError::Cancelled));
}
