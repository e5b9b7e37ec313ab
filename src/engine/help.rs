//! A worker running a task of its own pool inside the task that waits for it, so that nested waits cannot use up the
//! workers. It is counted like any other run.
//!
//! It does so at once for the tasks of a map or a scope that it waits for itself. Where a [`circle`] of waits has closed, it
//! also goes over a running limit, or runs a task that it waits for by way of other threads.

use std::sync::Arc;

use super::completion::{self, Counters};
use super::parts::Worker;
use super::{Engine, circle, helper, release};
use crate::clock::Stamp;
use crate::event::Routine;
use crate::label::RunState;
use crate::nesting::with_stack_room;
use crate::queue::{Holder, Needs, Ran, Turn};
use crate::task::{self, Body, Ending, Entry, NameId, Place, Position, RunContext, Runner, SlotId, TaskLabel, Timeout};
use crate::task::{Tracked, Whereabouts, find_pool};

/// For a thread that is about to park until `task`, of this pool, has ended. True if it did something towards that instead.
pub(crate) fn towards(engine: &Engine, task: &dyn Tracked) -> bool {
    let Some(me) = RunContext::current_run().map(|run| run.outermost()) else { return false };
    if me.is_worker_of(engine.id) {
        return run(engine, task, Need::Direct) || run_behind(engine, task);
    }
    let own_pool = || RunContext::current_worker().and_then(|worker| find_pool(worker.pool));
    give_up_places(engine, task, &me) || own_pool().is_some_and(|own| own.help_towards(task))
}

/// Runs a task of this worker's pool that is in a circle of waits with `task`.
pub(super) fn run_behind(engine: &Engine, task: &dyn Tracked) -> bool {
    let Some(me) = RunContext::current_run().map(|run| run.outermost()) else { return false };
    circle::tasks_behind(task, &me).iter().any(|other| run(engine, &**other, Need::ThroughOthers))
}

/// How the worker depends on a task.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Direct,
    ThroughOthers,
}

/// Runs `task`, or the earlier task of its key that must go first. False if neither could start.
fn run(engine: &Engine, task: &dyn Tracked, need: Need) -> bool {
    let worker = RunContext::current_worker().and_then(|id| engine.workers.get(id.number));
    let Some((worker, id)) = worker.zip(slot_of(engine, task)) else { return false };
    let start_if = |is_allowed: &dyn Fn(Needs) -> bool| {
        engine.queue.with_turns(|turns, capacity| match turns.needs(id) {
            Some(needs @ (Needs::Start(first) | Needs::Room(first))) if is_allowed(needs) => {
                let mut turn = None;
                let entry = turns.start(first, Holder::Inside(worker.context.clone()), &mut turn, capacity);
                Ok((entry, turn.expect("it has started")))
            }
            needs => Err(needs),
        })
    };
    if engine.state.word.load().state() >= RunState::Stop {
        return false;
    }
    let in_a_circle = |needs: Option<Needs>| {
        let is_stuck = || {
            circle::in_the_way(engine, Some(id), false)
                .is_some_and(|threads| circle::wait_for(threads, &worker.context))
        };
        let needs = needs.filter(|&needs| needs != Needs::End && is_stuck()).ok_or(None)?;
        start_if(&|now| now == needs)
    };
    start_if(&|needs| need == Need::Direct && matches!(needs, Needs::Start(_)))
        .or_else(in_a_circle)
        .map(|(entry, turn)| with_stack_room(|| run_here(engine, &worker, entry, turn)))
        .is_ok()
}

/// A thread that is no worker of the pool cannot run the task. But if the pool's caller's runs on it fill the task's limit
/// and so close a circle, they can stop counting under it.
fn give_up_places(engine: &Engine, task: &dyn Tracked, me: &Arc<RunContext>) -> bool {
    let Some(id) = slot_of(engine, task) else { return false };
    let runs = engine.queue.with_turns(|turns, _| match turns.needs(id) {
        Some(Needs::Room(_)) => turns.runs_in_the_way(id).unwrap_or_default(),
        _ => Vec::new(),
    });
    let is_mine = |holder: &Holder| matches!(holder, Holder::Inside(thread) if Arc::ptr_eq(thread, me));
    let Some(turn) = runs.into_iter().find_map(|(holder, turn)| turn.filter(|_| is_mine(&holder))) else {
        return false;
    };
    let is_stuck = circle::in_the_way(engine, Some(id), false).is_some_and(|threads| circle::wait_for(threads, me));
    if is_stuck {
        engine.queue.with_turns(|turns, capacity| turns.give_up_place(turn, capacity));
        release::wake_everyone(engine);
    }
    is_stuck
}

fn slot_of(engine: &Engine, task: &dyn Tracked) -> Option<SlotId> {
    match task.control().whereabouts() {
        Whereabouts::Waiting(Place { pool, position: Position::Slot(id), .. }) if pool == engine.id => Some(id),
        _ => None,
    }
}

/// It is also interrupted when the task around it is.
fn run_here(engine: &Engine, worker: &Worker, mut entry: Entry, turn: Turn) {
    let (context, now) = (RunContext::nested(Some(engine.id)), engine.now());
    if entry.expires_at() <= now || !entry.claim_to_run(&context) {
        return release::pass_over(engine, entry, Some(turn));
    }
    let (label, wait_nanos) = (entry.attachments.label().cloned(), now.nanos_since(entry.stamp));
    worker.counters.count_taken(entry.name(), entry.site);
    worker.counters.record_wait(wait_nanos);
    engine.queue.capacity.release();
    completion::announce_release(engine, entry.ticket());
    let runner = &mut InlineRun {
        engine,
        worker,
        context: &context,
        name: entry.name(),
        label,
        wait_nanos,
        timeout: entry.timeouts.run,
        deadline: entry.attachments.deadline(),
        ran: None,
    };
    let (entered, its) = (context.enter(), (Some(&mut entry.attachments), &engine.propagators[..]));
    let (outcome, panic) = task::run(&mut entry.body, its, &context, &engine.guard, runner);
    drop(entered);
    release::pass_on(engine, turn, runner.ran);
    if let Body::Tracked(task) = entry.body {
        task.finish(outcome, &engine.guard);
    }
    engine.guard.discard(panic);
    worker.counters.settle();
}

struct InlineRun<'a> {
    engine: &'a Engine,
    worker: &'a Worker,
    context: &'a RunContext,
    name: NameId,
    label: Option<TaskLabel>,
    wait_nanos: u64,
    timeout: Timeout,
    deadline: Stamp,
    ran: Option<Ran>,
}

impl Runner for InlineRun<'_> {
    fn now(&self) -> Stamp {
        self.engine.now()
    }

    fn starting(&mut self) -> Stamp {
        let Self { engine, name, wait_nanos, .. } = *self;
        if engine.events.has_listeners() {
            let step = Routine::Started { wait_nanos };
            engine.notify([engine.record_routine(step, name, self.label.as_ref(), engine.now())]);
        }
        let start = engine.now();
        helper::begin_run(engine, self.context, (name, &self.label), self.timeout.after(start, 1).min(self.deadline));
        start
    }

    fn ended(&mut self, ending: Ending) {
        self.ran = Some(Ran { at: ending.at, nanos: ending.run_nanos });
        let task = (self.name, self.label.as_ref());
        self.engine.notify(completion::record(self.engine, Counters::Inline(&self.worker.counters), task, ending));
    }
}
