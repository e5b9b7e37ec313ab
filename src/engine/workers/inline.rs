//! A worker running a queued task of its own pool inside the task that waits for it, so that nested waits cannot use up
//! the workers. It is counted like any other run, and its entry stays in the queue as a tombstone.

use std::sync::Arc;
use std::time::Duration;

use super::Worker;
use crate::clock::Stamp;
use crate::engine::Engine;
use crate::engine::completion::{self, Counters};
use crate::engine::holding::turn_taking;
use crate::event::EventKind;
use crate::task::{self, Body, Ending, NameId, RunContext, Runner, Site, Tracked};

struct InlineRun<'a> {
    engine: &'a Engine,
    worker: &'a Worker,
    name: NameId,
    wait: Duration,
}

impl Runner for InlineRun<'_> {
    fn starting(&mut self) -> Stamp {
        if self.engine.events.has_listeners() {
            self.engine.emit(EventKind::TaskStarted { task: self.engine.names().label(self.name), wait: self.wait });
        }
        Stamp::now()
    }

    fn ended(&mut self, ending: Ending) {
        self.engine.notify(completion::record(self.engine, Counters::Inline(&self.worker.counters), self.name, ending));
    }
}

/// False unless this thread is one of the pool's workers and the task could start. The task was submitted at `site` and
/// `queued_at`. It has no run timeout of its own, and is interrupted when the task around it is.
pub(in crate::engine) fn run(engine: &Engine, task: &Arc<dyn Tracked>, (site, queued_at): (Site, Stamp)) -> bool {
    let id = RunContext::current_worker().filter(|id| id.pool == engine.id);
    let Some(worker) = id.and_then(|id| engine.workers.get(id.number)) else { return false };
    let context = RunContext::nested();
    let Some((name, attachments, turn)) = turn_taking::start_out_of_order(engine, &**task, &context) else {
        return false;
    };
    let wait_nanos = Stamp::now().nanos_since(queued_at);
    engine.queue.note_tombstone();
    worker.counters.count_taken(name, site);
    worker.counters.record_wait(wait_nanos);
    engine.capacity.release();
    engine.blocked.offer_room(&engine.guard);

    let entered = context.enter();
    let runner = &mut InlineRun { engine, worker: &worker, name, wait: Duration::from_nanos(wait_nanos) };
    let propagated = (attachments.into_context(), &engine.propagators[..]);
    let ran = task::run(Body::Tracked(task.clone()), propagated, &context, &engine.guard, runner);
    drop(entered);
    if let Some(turn) = turn {
        turn_taking::pass_on(engine, turn);
    }
    task.finish(ran.outcome, &engine.guard);
    engine.guard.discard(ran.panic);
    worker.counters.settle();
    engine.queue.sweep_if_crowded(engine.capacity.depth());
    true
}
