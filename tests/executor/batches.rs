//! `invoke_all` and `invoke_any`.

use std::time::Duration;

use glasspool::{InvokeError, JoinError, RejectReason, Rejection, current};

use crate::rig::*;
use crate::support::{GUARD, Gate, panic_quietly};

type Attempt = Box<dyn FnOnce() -> Result<u32, &'static str> + Send>;

fn endless() -> Attempt {
    Box::new(|| current::sleep(Duration::MAX).map(|()| 0).or(Err("interrupted")))
}

fn panicking() -> Attempt {
    Box::new(|| Ok((panic_quietly("boom"), 0).1))
}

#[test]
fn invoke_all_gives_one_result_per_input_in_order() {
    let pool = fixed(3).build().unwrap();
    let results = pool.invoke_all((0..50).map(|n| move || ((n == 7).then(|| panic_quietly("boom")), n).1), GUARD);
    assert!(matches!(results[7], Err(InvokeError::Join(JoinError::Panicked(_)))));
    let values: Vec<_> = results.into_iter().map(Result::ok).collect();
    assert_eq!(values, Vec::from_iter((0..50).map(|n| (n != 7).then_some(n))));
    assert!(pool.invoke_all(Vec::<Attempt>::new(), Duration::MAX).is_empty());
}

#[test]
fn a_batch_that_times_out_interrupts_what_runs_and_cancels_what_waits() {
    let pool = fixed(1).build().unwrap();
    let results = pool.invoke_all([endless(), endless(), endless()], BRIEF * 4);
    assert!(matches!(
        results[..],
        [Err(InvokeError::TimedOut), Err(InvokeError::TimedOut), Err(InvokeError::TimedOut)]
    ));
    let errors = pool.invoke_any([endless(), endless()], BRIEF * 4).unwrap_err().errors;
    assert!(matches!(errors[..], [InvokeError::TimedOut, InvokeError::TimedOut]));
    let stats = at_rest(&pool);
    assert!(stats.interrupted <= 2, "a queued task was started: {stats:#?}");
    assert_eq!(stats.interrupted + stats.cancelled, stats.accepted);
}

#[test]
fn a_batch_gives_back_the_tasks_that_the_pool_refused() {
    let (pool, gate, _) = saturated(Rejection::Abort);
    let Some(Err(InvokeError::Rejected(rejected))) = pool.invoke_all([|| 1], GUARD).pop() else { panic!() };
    assert_eq!((rejected.reason(), rejected.task().call_site().file()), (RejectReason::Saturated, file!()));
    assert!(matches!(pool.invoke_any([endless()], GUARD).unwrap_err().errors[..], [InvokeError::Rejected(_)]));
    gate.open();
}

#[test]
fn a_batchs_timeout_cuts_short_a_wait_for_room() {
    let (pool, gate, _) = saturated(Rejection::Block(Duration::MAX));
    let results = join_thread(std::thread::spawn(move || pool.invoke_all([endless(), endless()], BRIEF)));
    assert!(matches!(results[..], [Err(_), Err(InvokeError::TimedOut)]), "{results:?}");
    gate.open();
}

#[test]
fn invoke_any_gives_the_first_success_and_interrupts_the_rest() {
    let (pool, gate) = (fixed(4).build().unwrap(), Gate::default());
    let (wait, open) = (gate.task(), gate.clone());
    let tasks: [Attempt; 4] = [
        Box::new(move || (open.open(), endless()()).1),
        Box::new(|| Err("no")),
        panicking(),
        Box::new(|| (wait(), Ok(7)).1),
    ];
    assert_eq!(pool.invoke_any(tasks, GUARD).unwrap(), 7);
    assert!(at_rest(&pool).interrupted >= 1);
}

#[test]
fn invoke_any_with_no_winner_says_what_became_of_each() {
    let pool = fixed(2).build().unwrap();
    let error = pool.invoke_any([Box::new(|| Err("no")), panicking()], Duration::MAX).unwrap_err();
    assert!(matches!(error.errors[..], [InvokeError::Failed("no"), InvokeError::Join(JoinError::Panicked(_))]));
    assert_eq!(error.to_string(), "none of 2 tasks succeeded; the first: no");
    assert!(pool.invoke_any(Vec::<Attempt>::new(), Duration::MAX).unwrap_err().errors.is_empty());
}

#[test]
fn an_iterator_that_panics_leaves_none_of_its_tasks_running() {
    let pool = fixed(1).build().unwrap();
    let tasks = || (0..3).map(|n| ((n == 2).then(|| panic_quietly("boom")), endless()).1);
    assert!(std::panic::catch_unwind(|| pool.invoke_all(tasks(), HOUR)).is_err());
    assert!(std::panic::catch_unwind(|| pool.invoke_any(tasks(), HOUR)).is_err());
    let stats = at_rest(&pool);
    assert_eq!(stats.interrupted + stats.cancelled, 4);
}
