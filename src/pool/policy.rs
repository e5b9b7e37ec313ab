//! Carrying out a [`Rejection`] policy.

use std::panic::resume_unwind;

use super::{Cutoff, ThreadPool};
use crate::callback::{Hook, catch};
use crate::config::{Rejection, RejectionHandler};
use crate::engine::admission::Refused;
use crate::engine::{reconfigure, refusal, waiting};
use crate::label::{RejectAction, RejectReason};
use crate::sync::Deadline;
use crate::task::{Rejected, RunContext};

/// `own` is the task's policy, if it has one. `cutoff` cuts short a wait for room.
#[cold]
pub(super) fn apply(
    pool: &ThreadPool,
    refused: Refused,
    own: Option<&Rejection>,
    cutoff: Cutoff<'_>,
) -> Result<(), Rejected> {
    let (engine, _driving) = (&pool.0, pool.0.begin_wait());
    let policy = || own.cloned().unwrap_or_else(|| reconfigure::rejection(engine));
    let refused = match policy() {
        Rejection::Block(limit) if refused.obstacle.is_some() && !limit.is_zero() => {
            let Err(refused) = wait_for_room(pool, refused, policy, cutoff) else { return Ok(()) };
            refused
        }
        _ => {
            refusal::report_missing_worker(engine, refused.reason);
            refused
        }
    };
    if refused.entry.is_tombstone() && cutoff().has_passed() {
        // Its batch has been won meanwhile, so nobody was turned away.
        refusal::forget(engine, refused);
        return Ok(());
    }
    let give_back = |refused| refusal::reject(engine, refused, RejectAction::Returned);

    match policy() {
        Rejection::Custom(handler) if engine.id.depth(Hook::RejectionHandler) == 0 => handle(pool, refused, &handler),
        _ if refused.reason == RejectReason::Shutdown => Err(give_back(refused)),
        // No other task's place would save it. Nor would its caller's thread, unless it is only the queue that is too long.
        Rejection::DiscardOldest if refused.reason == RejectReason::Deadline => Err(give_back(refused)),
        Rejection::CallerRuns if refused.reason == RejectReason::Deadline && refused.obstacle.is_none() => {
            Err(give_back(refused))
        }
        Rejection::CallerRuns => {
            // If it is not this task's turn, the caller waits for room instead. A task or a hook cannot: its thread may
            // hold that very turn.
            let may_hold_turn = RunContext::current_run().is_some() || engine.id.depends_on_this_thread();
            let deadline = || if may_hold_turn { Deadline::now() } else { cutoff() };
            let wait = |refused| waiting::offer_blocking(engine, refused, deadline);
            refusal::run_on_caller(engine, refused).or_else(wait).map_err(give_back)
        }
        Rejection::Discard => {
            refusal::discard(engine, refused);
            Ok(())
        }
        Rejection::DiscardOldest => refusal::evict_for(engine, refused).map_err(give_back),
        _ => Err(give_back(refused)),
    }
}

/// The wait also ends if the pool is given another policy.
fn wait_for_room(
    pool: &ThreadPool,
    refused: Refused,
    policy: impl Fn() -> Rejection,
    cutoff: Cutoff<'_>,
) -> Result<(), Refused> {
    let Err(refused) = waiting::offer_spinning(&pool.0, refused) else { return Ok(()) };
    refusal::report_missing_worker(&pool.0, refused.reason);
    let start = Deadline::clock();
    waiting::offer_blocking(&pool.0, refused, || match policy() {
        Rejection::Block(limit) => Deadline::from_start(start, limit).min(cutoff()),
        _ => Deadline::At(start),
    })
}

fn handle(pool: &ThreadPool, refused: Refused, handler: &RejectionHandler) -> Result<(), Rejected> {
    let (engine, task, reason) = (&pool.0, refusal::identify(&refused.entry), refused.reason);
    let in_handler = engine.id.enter(Hook::RejectionHandler);
    let answer = catch(|| handler.0(refusal::package(engine, refused), pool));
    drop(in_handler);
    let action = if matches!(answer, Ok(Err(_))) { RejectAction::Returned } else { RejectAction::Handled };
    refusal::report(engine, task, reason, action);
    answer.unwrap_or_else(|payload| {
        engine.guard.count_panic();
        resume_unwind(payload)
    })
}
