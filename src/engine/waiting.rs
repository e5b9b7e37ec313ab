//! Offering a task again and again until there is room for it: from a thread, or from a future.

use std::time::Duration;

use super::admission::{Refused, offer};
use super::parts::{Kind, Role, Submitter};
use super::spawn::{self, Caller};
use super::{Engine, helper, refusal};
use crate::clock::Stamp;
use crate::host_thread::PoolCall;
use crate::label::{RejectReason, StartFailure, StartReason};
use crate::queue::Obstacle;
use crate::stats::HeldBy;
use crate::sync::{Deadline, Waiter, nap, spin_until, until_woken};
use crate::task::{Budget, Entry, Manner, RunContext, Wait};

/// The longest that a blocked thread waits for the queue to run empty, before it asks for the first free place.
///
/// It is longer than the kernel's usual tick of 4 ms. An earlier timeout has the hardware's timer set at each nap, which
/// on a virtual machine costs more than the nap saves.
const NAP: Duration = Duration::from_millis(5);
/// A shorter queue is empty almost as soon as it has room.
const SHORTEST_QUEUE_TO_NAP_FOR: usize = 4;

/// Offers a task again for a few microseconds, which is less than parking costs.
pub(crate) fn offer_spinning(engine: &Engine, refused: Refused) -> Result<(), Refused> {
    let mut refused = Some(refused);
    spin_until(|| {
        refused = refused.take().and_then(|refused| offer(engine, refused.entry, Caller::MayBlock).err());
        refused.as_ref().is_none_or(|refused| refused.obstacle.is_none())
    });
    refused.map_or(Ok(()), Err)
}

/// Blocks until the task is taken, waiting cannot help, or the deadline passes. That is asked for after each wake-up.
pub(crate) fn offer_blocking(
    engine: &Engine,
    mut refused: Refused,
    deadline: impl Fn() -> Deadline,
) -> Result<(), Refused> {
    let Some(obstacle) = refused.obstacle else { return Err(refused) };
    let _driving = engine.begin_wait();
    let mut submitter =
        engine.blocked.join((obstacle, Kind::Thread), refused.entry.attachments.deadline(), &engine.guard);
    let _held =
        engine.counters.rare().callers.hold_this_thread(HeldBy::Block, refused.entry.name(), refused.entry.site);
    let _call = PoolCall::Block.enter();
    let _wait = RunContext::begin_wait(Manner::Idly, || Wait::Room(engine.id));
    if engine.limits.capacity() >= SHORTEST_QUEUE_TO_NAP_FOR && submitter.prepare_to_nap() && !engine.queue.is_empty() {
        nap(deadline().remaining().min(NAP));
        // Without `listen`, whose flag would cut the next nap short.
        let Err(again) = offer(engine, refused.entry, Caller::MayBlock) else { return Ok(()) };
        refused = again;
    }
    loop {
        if listen(engine, &submitter, Waiter::this_thread()) {
            let Err(again) = offer(engine, refused.entry, Caller::MayBlock) else { return Ok(()) };
            refused = again;
            let Some(obstacle) = refused.obstacle else { return Err(refused) };
            if submitter.move_behind(obstacle) {
                continue;
            }
        }
        let deadline = deadline();
        if deadline.has_passed() {
            return Err(refused);
        }
        // The offer may have parked too, and used up the wake-up.
        if submitter.is_listening() {
            deadline.park();
        }
        if deadline.is_overrun() {
            return Err(refused);
        }
    }
}

/// Has `waiter` woken when it is worth trying again. True if it should try now: it is first, or will be refused for good.
fn listen(engine: &Engine, submitter: &Submitter<'_>, waiter: Waiter) -> bool {
    let (is_first, look_at) = (submitter.listen(waiter), submitter.next_look());
    if look_at != Stamp::NEVER && helper::start_watchdog(engine).is_ok() {
        helper::look_by(engine, look_at);
    }
    is_first || submitter.is_overdue() || !engine.state.word.load().is_running()
}

/// Waits for room without ever blocking the thread that polls it.
pub(crate) async fn offer_when_room(engine: &Engine, entry: Entry) -> Result<(), Refused> {
    Budget::default().spend().await;
    if engine.is_manual() {
        let wait = |refused| offer_blocking(engine, refused, || Deadline::Never);
        return offer(engine, entry, Caller::MayBlock).or_else(wait);
    }
    // A pool with no worker asks its factory for one first, so that a future hears of a refusal as any submitter would.
    let needs_first_thread = engine.spawner.factory().is_some() && engine.state.word.load().workers() == 0;
    let in_the_way = engine
        .blocked
        .line_with(Kind::Future, Some((entry.ticket(), entry.tag.lane())))
        .or(needs_first_thread.then_some(Obstacle::Full));
    let (deadline, mut entry) = (entry.attachments.deadline(), Some(entry));
    let attempt = |entry: &mut Option<_>| match offer(engine, entry.take().expect("it came back"), Caller::MustNotBlock)
    {
        Err(Refused { entry: back, obstacle: Some(obstacle), .. }) => {
            *entry = Some(back);
            Err(obstacle)
        }
        answer => Ok(answer),
    };
    let obstacle = match in_the_way.map_or_else(|| attempt(&mut entry), Err) {
        Ok(answer) => return answer,
        Err(obstacle) => obstacle,
    };
    let submitter = engine.blocked.join((obstacle, Kind::Future), deadline, &engine.guard);
    if needs_first_thread && is_first_thread_refused(engine).await {
        return Err(Refused { entry: entry.expect("it came back"), reason: RejectReason::SpawnFailed, obstacle: None });
    } else if !needs_first_thread
        && obstacle == Obstacle::Full
        && engine.state.word.load().workers() >= engine.most_threads()
    {
        refusal::report_missing_worker(engine, RejectReason::Saturated);
    }
    retry(engine, submitter, || attempt(&mut entry)).await
}

async fn is_first_thread_refused(engine: &Engine) -> bool {
    let start = |engine: &Engine| spawn::add_worker(engine, (StartReason::Core, 1), &mut None, Caller::MayBlock);
    let Ok(started) = helper::unblock(engine, Role::Starter, start) else { return false };
    started.await == Err(StartFailure::Spawn) && engine.state.word.load().workers() == 0 && !engine.spawner.is_pausing()
}

/// Calls `attempt` until it meets no obstacle, after any feeders that are waiting for room already.
pub(crate) async fn when_room<T>(engine: &Engine, mut attempt: impl FnMut() -> Result<T, Obstacle>) -> T {
    match engine.blocked.line_with(Kind::Feeder, None).map_or_else(&mut attempt, Err) {
        Ok(answer) => answer,
        Err(obstacle) => {
            retry(engine, engine.blocked.join((obstacle, Kind::Feeder), Stamp::NEVER, &engine.guard), attempt).await
        }
    }
}

async fn retry<T>(
    engine: &Engine,
    mut submitter: Submitter<'_>,
    mut attempt: impl FnMut() -> Result<T, Obstacle>,
) -> T {
    loop {
        if listen(engine, &submitter, Waiter::this_future().await) {
            match attempt() {
                Ok(answer) => return answer,
                Err(obstacle) if submitter.move_behind(obstacle) => continue,
                Err(_) => {}
            }
        }
        // The attempt may have parked, and used up the wake-up of an executor that parks this thread too.
        if submitter.is_listening() {
            until_woken().await;
        }
    }
}
