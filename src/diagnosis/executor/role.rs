//! Telling from a stack what its thread is to an executor.
//!
//! Tokio's workers and its blocking threads are the same threads under the same name, and `block_in_place` turns the one
//! into the other. The paths here are those of tokio 1.45 to 1.55. A stack in which they are missing has no role.

use crate::host_thread::PoolCall;
use crate::stacks::{Frame, Origin, Stack};

const RUNTIME: &str = "tokio::runtime::";
const TASK: &str = "tokio::runtime::task::";
const WORKER: &str = "multi_thread::worker";
const IN_PLACE: [&str; 2] = ["block_in_place", "exit_runtime"];
const DRIVING: [&str; 2] = ["block_on", "scheduler::current_thread"];
/// What tokio sleeps in when it has nothing to do.
const PARKING: [&str; 3] = ["mio::", "parking_lot", "tokio::loom::"];
/// A thread that runs a future is in one of these, wherever the compiler has put that future's own code.
const POLLING: [&str; 5] = [TASK, "block_on", "::context::", "Context::enter", "CoreGuard"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// In a task on a worker of a multi-thread runtime.
    Poll,
    /// In a future or a task under a `block_on`, which is how a current-thread runtime is driven.
    BlockOn,
    /// In a job of the blocking pool.
    Job,
    /// In `block_in_place`, so another thread has taken over its worker.
    InPlace,
    /// Waiting in tokio for something to do.
    Idle,
    /// Not in tokio at all.
    Outside,
}

impl Role {
    pub(crate) fn of(stack: &Stack) -> Option<Self> {
        let has = |sign| stack.frames.iter().any(|frame| name(frame).contains(sign));
        let Some(innermost) = stack.frames.iter().position(|frame| name(frame).contains(RUNTIME)) else {
            let is_plain = stack.is_whole && stack.frames.iter().all(|frame| frame.origin != Origin::Unknown);
            return is_plain.then_some(Self::Outside);
        };
        let is_work = |frame: &Frame| {
            frame.origin != Origin::Std
                && (!frame.is_inlined || name(frame).contains("::"))
                && !PARKING.iter().any(|part| name(frame).contains(part))
        };
        let is_working = stack.frames[..innermost].iter().any(is_work)
            || POLLING.iter().any(|sign| name(&stack.frames[innermost]).contains(sign));
        Some(if IN_PLACE.into_iter().any(has) {
            Self::InPlace
        } else if has(WORKER) && is_working {
            Self::Poll
        } else if is_working && (!starts_in_tokio(stack) || DRIVING.into_iter().any(has)) {
            Self::BlockOn
        } else if is_working || !has(WORKER) && has(TASK) {
            // The second is a job that waits in a runtime of its own.
            Self::Job
        } else {
            Self::Idle
        })
        // These two rest on what is not among the outer frames.
        .filter(|role| stack.is_whole || !matches!(role, Self::Job | Self::BlockOn))
    }
}

fn name(frame: &Frame) -> &str {
    frame.function.as_deref().unwrap_or_default()
}

/// For a thread that blocked before it had run a ping, and so cannot say it itself. The outermost call counts.
pub(super) fn pool_call_in(stack: &Stack) -> Option<PoolCall> {
    const SIGNS: [(&str, PoolCall); 4] = [
        ("TaskHandle::join", PoolCall::Join),
        ("TaskHandle::wait_until", PoolCall::Join),
        ("waiting::offer_blocking", PoolCall::Block),
        ("::account_for", PoolCall::CallerRuns),
    ];
    let ours = stack.frames.iter().rev().map(name).filter(|name| name.contains("glasspool::"));
    ours.filter_map(|name| SIGNS.iter().find(|(sign, _)| name.contains(sign))).map(|(_, call)| *call).next()
}

/// Whether `other` is of a thread that began as `member`'s did, and is at work too.
pub(crate) fn is_like_a_member(other: &Stack, member: &Stack) -> bool {
    fn start(stack: &Stack) -> Option<Result<&str, u64>> {
        let frame = stack.frames.iter().rfind(|frame| frame.origin != Origin::Std).filter(|_| stack.is_whole)?;
        Some(frame.function.as_deref().ok_or(frame.offset))
    }
    let is_at_work = other.headline == member.headline || other.own_function().is_some();
    is_at_work && start(other).is_some() && start(other) == start(member)
}

/// Whether tokio started its thread, as opposed to one of the program's that has called `block_on`.
pub(crate) fn starts_in_tokio(stack: &Stack) -> bool {
    stack.frames.iter().rfind(|frame| frame.origin != Origin::Std).is_some_and(|frame| name(frame).contains("tokio::"))
}
