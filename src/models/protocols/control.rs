//! The rules of `task::control`.

use std::sync::Arc;

use super::{check, race};
use crate::callback::PanicGuard;
use crate::models::support::*;
use crate::task::{Body, DropReason, RunContext, Tracked, with_handle, withdraw};
use crate::{JoinError, Outcome, TaskHandle};

fn tracked(tally: &Tally) -> (Arc<dyn Tracked>, TaskHandle<()>) {
    let (Body::Tracked(task), handle) = with_handle(tally.task()) else { unreachable!("it has a handle") };
    (task, handle)
}

/// What a worker does with a task. False if it came too late.
fn run(task: &Arc<dyn Tracked>) -> bool {
    let has_started = task.control().start(Arc::new(RunContext::default()).interrupter()).is_some();
    if has_started {
        assert!(task.run().is_ok());
        task.finish(Outcome::Succeeded, &PanicGuard::default());
    }
    has_started
}

#[test]
fn one_of_run_cancel_and_evict_wins() {
    check(3, || {
        let tally = Tally::default();
        let (task, handle) = tracked(&tally);
        let wins = race(|| {
            let worker = spawn_with(&task, run);
            let evicter = spawn_with(&task, |task| withdraw(&**task, DropReason::Evicted));
            (handle.cancel(), worker.join(), evicter.join())
        });
        match (wins, handle.join(), tally.runs()) {
            ((true, false, false), Err(JoinError::Cancelled), 0) => {}
            ((false, true, false), Ok(()), 1) => {}
            ((false, false, true), Err(JoinError::Evicted), 0) => {}
            other => panic!("{other:?}"),
        }
    });
}

fn wait_for_a_run(wait: fn(TaskHandle<()>) -> Result<(), JoinError>) {
    let tally = Tally::default();
    let (task, handle) = tracked(&tally);
    race(|| {
        spawn_with(&task, run);
        wait(handle).unwrap();
        assert_eq!(tally.runs(), 1);
    });
}

#[test]
fn a_joiner_sees_the_result_or_is_woken() {
    check(4, || wait_for_a_run(TaskHandle::join));
}

#[test]
fn a_future_sees_the_result_or_is_woken() {
    check(4, || wait_for_a_run(block_on));
}
