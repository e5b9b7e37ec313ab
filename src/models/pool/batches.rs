//! `invoke_any`, whose caller may be anywhere in an offer when a task wins.

use super::check;
use crate::models::support::*;
use crate::{Queue, Rejection, current};

/// Succeeds if `wins`, and otherwise fails once it is interrupted.
fn entrant(wins: bool) -> impl FnOnce() -> Result<(), ()> + Send {
    move || if wins { Ok(()) } else { current::sleep(FOR_EVER).or(Err(())) }
}

#[test]
fn a_winner_frees_a_caller_who_waits_for_room() {
    check(|| {
        let (pool, latch) = (warm(pool(2, 2, Queue::Handoff).rejection(Rejection::Block(FOR_EVER))), Latch::new(1));
        pool.execute(latch.waiter()).unwrap();
        let tasks = [true, false].map(|wins| {
            let pool = pool.clone();
            move || {
                // The winner's worker then leaves, so no room ever comes.
                pool.reconfigure(|config| (config.core_threads, config.max_threads) = (1, 1)).unwrap();
                entrant(wins)()
            }
        });
        pool.invoke_any(tasks, FOR_EVER).unwrap();
        latch.arrive();
        wind_up(&pool);
    });
}

#[test]
fn a_winner_interrupts_a_loser_that_its_caller_runs() {
    check(|| {
        let pool = warm(pool(1, 1, Queue::Handoff).rejection(Rejection::CallerRuns));
        pool.invoke_any([true, false].map(entrant), FOR_EVER).unwrap();
        wind_up(&pool);
    });
}

#[test]
fn a_batch_with_no_winner_hears_of_every_failure() {
    check(|| {
        let pool = warm(pool(2, 2, Queue::Bounded(1)).rejection(Rejection::DiscardOldest));
        let errors = pool.invoke_any([|| Err::<(), ()>(()); 3], FOR_EVER).unwrap_err().errors;
        assert!(errors.len() == 3 && !errors.iter().any(|error| matches!(error, crate::InvokeError::TimedOut)));
    });
}
