//! A worker running a queued task of its own pool inside the task that waits for it, so that nested waits cannot use up
//! the workers. It is counted like any other run, and its entry stays in the queue as a tombstone.

use std::sync::Arc;
use std::time::Duration;

use super::Worker;
use crate::callback::PoolId;
use crate::clock::{Stamp, saturating_nanos};
use crate::engine::Engine;
use crate::engine::admission::{self, Refused};
use crate::engine::completion::{self, Counters};
use crate::engine::deadlines::watchdog;
use crate::engine::holding::{Turn, turn_taking};
use crate::event::EventKind;
use crate::raw::Closure;
use crate::task::{self, Attachments, Body, Ending, NameId, RunContext, Runner, Site, Tracked};
use crate::task::{Control, Crash, DropReason, Interrupter, Place, Position, Priority, Tag};

struct InlineRun<'a> {
    engine: &'a Engine,
    worker: &'a Worker,
    name: NameId,
    wait: Duration,
    timeout: Option<Arc<dyn Tracked>>,
}

impl Runner for InlineRun<'_> {
    fn starting(&mut self) -> Stamp {
        if self.engine.events.has_listeners() {
            self.engine.emit(EventKind::TaskStarted { task: self.engine.names().label(self.name), wait: self.wait });
        }
        Stamp::now()
    }

    fn returned(&mut self) {
        if let Some(timeout) = self.timeout.take() {
            timeout.control().withdraw();
        }
    }

    fn ended(&mut self, ending: Ending) {
        self.engine.notify(completion::record(self.engine, Counters::Inline(&self.worker.counters), self.name, ending));
    }
}

/// The run timeout of an inline task. The worker's own deadline is taken by the task around it, so the watchdog is given
/// this instead, as a waiting task that expires at that time. It is in no pool, so only the timeout is counted.
struct RunTimeout {
    control: Control,
    engine: Arc<Engine>,
    name: NameId,
    run: Interrupter,
}

impl RunTimeout {
    /// Withdrawing its control calls it off.
    fn start(engine: &Engine, name: NameId, timeout: Duration, context: &Arc<RunContext>) -> Arc<dyn Tracked> {
        let this = Self { control: Control::default(), engine: engine.shared(), name, run: context.interrupter() };
        let place = Place { pool: PoolId::NONE, tag: Tag::new(name, Priority::Normal), position: Position::Queue };
        _ = this.control.attach(place, &mut Attachments::default());
        let this: Arc<dyn Tracked> = Arc::new(this);
        watchdog::expire_at(engine, Stamp::now().plus(timeout), &this);
        this
    }
}

impl Tracked for RunTimeout {
    fn control(&self) -> &Control {
        &self.control
    }

    fn run(&self) -> Result<(), Crash> {
        unreachable!("it is in no queue")
    }

    fn take_closure(&self, _: DropReason) -> Option<Closure> {
        self.engine.counters.count_run_timeout(self.name);
        self.run.interrupt();
        None
    }
}

/// The worker of this pool whose task this thread is running.
fn this_worker(engine: &Engine) -> Option<Arc<Worker>> {
    engine.workers.get(RunContext::current_worker().filter(|id| id.pool == engine.id)?.number)
}

/// False unless this thread is one of the pool's workers and the task could start. The task was submitted at `site` and
/// `queued_at`. It is also interrupted when the task around it is.
pub(in crate::engine) fn run(engine: &Engine, task: &Arc<dyn Tracked>, (site, queued_at): (Site, Stamp)) -> bool {
    let Some(worker) = this_worker(engine) else { return false };
    let context = RunContext::nested();
    let Some((name, attachments, turn)) = turn_taking::start_out_of_order(engine, &**task, &context) else {
        return false;
    };
    let wait = queued_at.elapsed();
    engine.queue.note_tombstone();
    worker.counters.count_taken(name, site);
    engine.capacity.release();
    engine.blocked.offer_room(&engine.guard);
    InlineRun { engine, worker: &worker, name, wait, timeout: None }.run(
        Body::Tracked(task.clone()),
        attachments,
        &context,
        turn,
    );
    engine.queue.sweep_if_crowded(engine.capacity.depth());
    true
}

impl Engine {
    /// Accepts a task that found no room, and runs it at once. It comes back unless this thread is one of the pool's
    /// workers, and its key and the limit on its name let it start.
    pub(crate) fn run_unqueued(&self, refused: Refused) -> Result<(), Refused> {
        let Some(worker) = this_worker(self) else { return Err(refused) };
        let (name, key) = (refused.entry.name(), refused.entry.attachments.key());
        let needs_turn = turn_taking::applies_to(self, &refused.entry, self.limits.sizes());
        if needs_turn && !turn_taking::try_take_for_caller(self, name, key) {
            return Err(refused);
        }
        let (mut entry, context) = (refused.entry, RunContext::nested());
        assert!(entry.claim_to_run(&context), "nobody else has the handle of a task that is still being offered");
        let accepted = admission::record_accepted(self, name, Stamp::now);
        worker.counters.count_taken(name, entry.site);
        self.notify(accepted);
        let run = InlineRun { engine: self, worker: &worker, name, wait: Duration::ZERO, timeout: None };
        run.run(entry.body, entry.attachments, &context, needs_turn.then(|| Turn::started(name, key)));
        Ok(())
    }
}

impl InlineRun<'_> {
    /// Runs a task that has been claimed for `context` and counted as taken.
    fn run(mut self, body: Body, attachments: Attachments, context: &Arc<RunContext>, turn: Option<Turn>) {
        let (engine, counters) = (self.engine, &self.worker.counters);
        counters.record_wait(saturating_nanos(self.wait));
        let timeout = attachments.own_timeouts().run.or_else(|| engine.deadlines.current().run);
        self.timeout = timeout.map(|timeout| RunTimeout::start(engine, self.name, timeout, context));
        let entered = context.enter();
        let ran = task::run(body, (attachments.into_context(), &engine.propagators), context, &engine.guard, &mut self);
        drop(entered);
        if let Some(turn) = turn {
            turn_taking::pass_on(engine, turn);
        }
        if let Some(task) = ran.task {
            task.finish(ran.outcome, &engine.guard);
        }
        engine.guard.discard(ran.panic);
        counters.settle();
    }
}
