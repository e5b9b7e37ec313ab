//! Offering a task again and again until there is room for it: from a thread, or from a future.

use std::sync::Arc;
use std::time::Duration;

use super::blocked::{Kind, Moved};
use super::{Caller, Obstacle, Refused, offer, offer_in_place, refusal};
use crate::engine::Engine;
use crate::engine::workers::{Role, spawn};
use crate::label::{RejectReason, StartFailure};
use crate::stats::HeldBy;
use crate::sync::{Deadline, Mutex, Waiter, nap, spin_until, until_woken};
use crate::task::{Entry, RunContext, Wait};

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
        refused = refused.take().and_then(|refused| offer(engine, refused.entry).err());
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
    let mut submitter = engine.blocked.join(obstacle, Kind::Thread, &engine.guard);
    let _held =
        engine.counters.rare().callers.hold_this_thread(HeldBy::Block, refused.entry.name(), refused.entry.site);
    let _wait = RunContext::begin_wait(|| Wait::Room(engine.id));
    if engine.limits.capacity() >= SHORTEST_QUEUE_TO_NAP_FOR && submitter.prepare_to_nap() && !engine.queue.is_empty() {
        nap(deadline().remaining().min(NAP));
        // Without `listen`, whose flag would cut the next nap short.
        let Err(again) = offer(engine, refused.entry) else { return Ok(()) };
        refused = again;
    }
    loop {
        if submitter.listen(Waiter::this_thread()) || !engine.state.word.load().is_running() {
            let Err(again) = offer(engine, refused.entry) else { return Ok(()) };
            refused = again;
            let Some(obstacle) = refused.obstacle else { return Err(refused) };
            if submitter.wait_behind(obstacle) == Moved::Yes {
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
    }
}

/// Waits for room without ever blocking the thread that polls it.
pub(crate) async fn offer_when_room(engine: &Engine, mut entry: Entry) -> Result<(), Refused> {
    let lines = [Some(Obstacle::Full), entry.attachments.key().map(Obstacle::Key), Some(Obstacle::Name(entry.name()))];
    let mut candidates = lines.into_iter().flatten().take(if engine.blocked.is_any_over_a_limit() { 3 } else { 1 });
    let obstacle = match candidates.find(|&obstacle| engine.blocked.has_futures_behind(obstacle)) {
        Some(obstacle) => obstacle,
        None => match offer_without_blocking(engine, entry) {
            Err(Refused { entry: back, obstacle: Some(obstacle), .. }) => {
                entry = back;
                obstacle
            }
            answer => return answer,
        },
    };
    let mut submitter = engine.blocked.join(obstacle, Kind::Future, &engine.guard);
    if obstacle == Obstacle::Full && engine.state.word.load().workers() >= engine.limits.sizes().max() {
        refusal::report_missing_worker(engine, RejectReason::Saturated);
    }
    loop {
        if submitter.listen(Waiter::this_future().await) || !engine.state.word.load().is_running() {
            let (answer, may_have_missed_wake_up) = match offer_without_blocking(engine, entry) {
                Err(refused) if refused.obstacle == Some(Obstacle::SlowStart) => {
                    (offer_from_helper(engine, refused.entry).await, true)
                }
                answer => (answer, false),
            };
            let Err(Refused { entry: back, obstacle: Some(obstacle), .. }) = answer else { return answer };
            entry = back;
            if submitter.wait_behind(obstacle) == Moved::Yes || may_have_missed_wake_up {
                continue;
            }
        }
        until_woken().await;
    }
}

fn offer_without_blocking(engine: &Engine, entry: Entry) -> Result<(), Refused> {
    offer_in_place(engine, &mut entry.into(), Caller::MustNotBlock)
}

/// An offer that a helper thread makes on behalf of a future.
#[derive(Default)]
struct Errand {
    entry: Option<Entry>,
    answer: Option<Result<(), Refused>>,
    waiter: Option<Waiter>,
}

/// Takes the task back if the future is dropped before the helper has begun.
struct Recall(Arc<Mutex<Errand>>);

impl Drop for Recall {
    fn drop(&mut self) {
        let left = std::mem::take(&mut *self.0.lock());
        drop(left);
    }
}

/// A thread factory or a start hook may take any time, so a short-lived thread waits for it in the future's place.
async fn offer_from_helper(engine: &Engine, entry: Entry) -> Result<(), Refused> {
    let recall = Recall(Arc::new(Mutex::new(Errand { entry: Some(entry), ..Errand::default() })));
    let (shared, errand) = (engine.shared(), recall.0.clone());
    if let Err(error) = spawn::start_helper(engine, Role::Starter, move || run_errand(&shared, errand)) {
        spawn::report_failure(engine, StartFailure::Spawn, Some(error.to_string()));
        let entry = recall.0.lock().entry.take().expect("the helper never ran");
        return Err(Refused::new(entry, RejectReason::SpawnFailed));
    }
    loop {
        let waiter = Waiter::this_future().await;
        let (_replaced, answer) = {
            let mut errand = recall.0.lock();
            (errand.waiter.replace(waiter), errand.answer.take())
        };
        if let Some(answer) = answer {
            return answer;
        }
        until_woken().await;
    }
}

fn run_errand(engine: &Engine, errand: Arc<Mutex<Errand>>) {
    let entry = errand.lock().entry.take();
    let answer = entry.map(|entry| offer(engine, entry));
    let waiter = {
        let mut errand = errand.lock();
        errand.answer = answer;
        errand.waiter.take()
    };
    engine.guard.call(|| waiter.map(Waiter::wake));
    // If the future is gone, this holds the task that was refused.
    engine.guard.discard(errand);
    engine.workers.join_finished(&engine.guard);
}
