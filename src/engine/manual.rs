//! Driving a manual pool: doing what its workers and its watchdog would do, on the caller's thread and by its own clock.
//!
//! Its workers are slow to wake. A task stays queued until it is run, unless the queue has no room for a new one, or a running
//! task sleeps. The free workers then take tasks, as those of a real pool would have by then.
#![cfg_attr(not(feature = "testing"), allow(dead_code, reason = "only that feature builds a manual pool"))]

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use super::holding::{periodic::calendar, promote};
use super::lifecycle::TerminationGuard;
use super::parts::{Desk, Seat};
use super::worker::steps;
use super::{Engine, shutdown, snapshot, watchdog};
use crate::clock::{ManualTime, Stamp};
use crate::label::RunState;
use crate::nesting::with_stack_room;
use crate::raw::Closure;
use crate::sync::{Driven, Progress, drive};
use crate::task::{Body, DropReason, RunContext, Whereabouts};

/// A wait, or a task that keeps sleeping, is given up on after so many moves of the clock. A periodic job or a polling loop
/// would keep it going for ever.
const MOST_CLOCK_MOVES: usize = 100_000;
const TASKS_NAMED: usize = 3;

fn desk(engine: &Engine) -> &Desk {
    engine.desk.as_ref().expect("it is a manual pool")
}

fn time(engine: &Engine) -> &ManualTime {
    engine.clock.manual().expect("it is a manual pool")
}

/// False if there was no task that could start.
pub(crate) fn run_one(engine: &Engine) -> bool {
    let (desk, _driver) = (desk(engine), desk(engine).driver.lock());
    catch_up(engine);
    if desk.seats.lock().busy.is_empty() {
        occupy_one(engine);
    }
    let Some((mut seat, task)) = desk.seats.lock().busy.pop_front() else { return false };
    let (worker, mut task, mut exit) = (seat.worker.clone(), Some(task), None);
    as_worker(engine, || {
        if !std::mem::replace(&mut seat.has_run_start_hooks, true) {
            let started = engine.spawner.run_start_hooks(&engine.guard);
            started.unwrap_or_else(|error| panic!("manual pool {:?} cannot run a task: {error}", engine.name));
        }
        desk.sleeps.store(0, SeqCst);
        exit = task.take().and_then(|task| with_stack_room(|| steps::run_task(engine, &worker, task)));
    });
    match exit {
        Some(exited) => leave(engine, &seat, exited),
        None => desk.seat(Seat { idle_since: Some(engine.instant()), ..seat }, None),
    }
    desk.steps.fetch_add(1, SeqCst);
    catch_up(engine);
    true
}

/// Runs the timers as they fall due. A pool that has none leaves its tasks waiting.
pub(crate) fn advance(engine: &Engine, by: Duration) {
    let _driver = desk(engine).driver.lock();
    let end = engine.now().plus(by).min(Stamp(Stamp::NEVER.0 - 1));
    loop {
        catch_up(engine);
        // A job that sleeps for longer than its period is always due.
        while engine.timers.is_some() && engine.now() <= end && run_one(engine) {}
        if engine.now() >= end {
            return;
        }
        move_clock(engine, next_event(engine).min(end));
    }
}

pub(crate) fn occupy_workers(engine: &Engine) {
    let _driver = desk(engine).driver.lock();
    catch_up(engine);
    engine.occupy_workers();
}

pub(crate) fn set_wall_clock(engine: &Engine, to: SystemTime) {
    let _driver = desk(engine).driver.lock();
    time(engine).set_wall(to);
    catch_up(engine);
}

pub(crate) fn elapsed(engine: &Engine) -> Duration {
    time(engine).elapsed()
}

fn move_clock(engine: &Engine, to: Stamp) {
    time(engine).advance(to.since(engine.now()));
    desk(engine).steps.fetch_add(1, SeqCst);
    catch_up(engine);
}

/// User code that runs in `f` sees this thread as one of the pool's.
fn as_worker(engine: &Engine, mut f: impl FnMut()) {
    let _own = engine.id.borrow_this_thread();
    (desk(engine).in_context)(&mut f);
}

fn leave(engine: &Engine, seat: &Seat, _exited: TerminationGuard<'_>) {
    if seat.has_run_start_hooks {
        as_worker(engine, || engine.spawner.run_stop_hooks(&engine.guard));
    }
    engine.workers.join_finished(&engine.guard);
}

/// Has the worker that went idle last take a task.
fn occupy_one(engine: &Engine) -> bool {
    let Some(seat) = desk(engine).seats.lock().idle.pop() else { return false };
    let (was_empty, task) = (engine.queue.is_empty(), steps::take_task(engine, &seat.worker));
    let has_task = task.is_some();
    // It may have passed over a task that had expired.
    desk(engine).steps.fetch_add(u64::from(!was_empty && !has_task), SeqCst);
    desk(engine).seat(seat, task);
    has_task
}

/// Does all that is due and is no task.
fn catch_up(engine: &Engine) {
    if engine.timers.is_some() {
        engine.notify(promote::some_due(engine));
        calendar::ask_stale_rules(engine, || ());
        promote::all_due(engine);
    }
    while watchdog::work(engine) == Some(true) {}
    if desk(engine).grace_ends.lock().take_if(|end| *end <= engine.instant()).is_some() {
        engine.workers.list().iter().for_each(|worker| worker.context.interrupt_for_good());
    }
    let workers = desk(engine).seats.lock().idle.len();
    // Each goes to the back in turn, which keeps their order.
    for _ in 0..workers {
        let mut seats = desk(engine).seats.lock();
        let Some(mut seat) = (!seats.idle.is_empty()).then(|| seats.idle.remove(0)) else { break };
        drop(seats);
        let has_timed_out = keep_alive_end(engine, &seat) <= engine.now();
        let (timed_since, _by_own_clock) = (seat.idle_since.take_if(|_| has_timed_out), drive(engine.driven()));
        let worker = seat.worker.clone();
        match steps::try_exit(engine, &worker, timed_since) {
            Some(exited) => leave(engine, &seat, exited),
            None => desk(engine).seat(seat, None),
        }
    }
}

fn keep_alive_end(engine: &Engine, seat: &Seat) -> Stamp {
    let is_timed = engine.state.word.load().workers() > engine.limits.sizes().permanent();
    let since = seat.idle_since.filter(|_| is_timed);
    since.map_or(Stamp::NEVER, |since| time(engine).stamp_of(since).plus(engine.limits.keep_alive()))
}

fn next_event(engine: &Engine) -> Stamp {
    let keep_alive = desk(engine).seats.lock().idle.iter().map(|seat| keep_alive_end(engine, seat)).min();
    let timer = engine.timers.as_ref().and_then(|timers| timers.until_next()).map(|wait| engine.now().plus(wait));
    let grace = desk(engine).grace_ends.lock().map(|end| time(engine).stamp_of(end));
    // The watchdog of a pool that has ended looks no more.
    let look = (engine.state.word.load().state() < RunState::Terminated).then(|| engine.alarm.next_look());
    [keep_alive, timer, grace, look].into_iter().flatten().min().unwrap_or(Stamp::NEVER)
}

impl Driven for Engine {
    fn instant(&self) -> Instant {
        time(self).instant()
    }

    fn stand_in(&self, until: Option<Instant>, wait: &mut Progress) {
        let (desk, _driver) = (desk(self), desk(self).driver.lock());
        // The waiter must have looked since anything was last done, or it could be given up on when it is in fact over.
        if wait.steps_seen.is_none() {
            catch_up(self);
        } else if wait.steps_seen == Some(desk.steps.load(SeqCst)) {
            let before = self.now();
            if wait.is_sleep || !run_for_waiter(self) {
                self.occupy_workers();
                let until = until.map_or(Stamp::NEVER, |until| time(self).stamp_of(until));
                match next_event(self).min(until) {
                    _ if wait.steps_seen != Some(desk.steps.load(SeqCst)) => {}
                    Stamp::NEVER => give_up(self, "no task can start, and no timer is set"),
                    next => move_clock(self, next),
                }
            }
            // A wait with a timeout ends by itself. One that goes on after it, as a scope's does inside a task, has none.
            let is_open_ended = until.is_none_or(|until| until <= self.instant());
            let has_moved = usize::from(is_open_ended && self.now() > before);
            wait.clock_moves += has_moved;
            if wait.clock_moves.max(if wait.is_sleep { desk.sleeps.fetch_add(has_moved, SeqCst) } else { 0 })
                > MOST_CLOCK_MOVES
            {
                give_up(self, &format!("it is not over after {MOST_CLOCK_MOVES} moves of the clock"));
            }
        }
        wait.steps_seen = Some(desk.steps.load(SeqCst));
    }

    fn occupy_workers(&self) -> bool {
        std::iter::from_fn(|| occupy_one(self).then_some(())).count() > 0
    }

    /// With both gone, nobody could run what is left. Its handles must not hang, and its closures must be dropped.
    fn let_go(&self) {
        if !desk(self).is_half_dropped.swap(true, SeqCst) {
            return;
        }
        shutdown::shutdown_now(self).into_iter().for_each(|task| self.guard.discard(task));
        let taken = std::mem::take(&mut desk(self).seats.lock().busy);
        for (seat, (mut entry, turn)) in taken {
            // Its worker runs an empty task instead, and so can exit as any other.
            let body = std::mem::replace(&mut entry.body, Body::Plain(Closure::from_fn(|| ())));
            if let Body::Tracked(task) = &body {
                self.guard.call(|| task.drop_closure(DropReason::Drained));
                task.control().publish(&self.guard);
            }
            self.guard.discard(body);
            drop(steps::run_task(self, &seat.worker, (entry, turn)));
            desk(self).seat(seat, None);
        }
        catch_up(self);
    }
}

/// Inside a task, the one that it waits for goes first if a worker would have it by now. Any other would run on top of the
/// waiter, and might need it to go on.
fn run_for_waiter(engine: &Engine) -> bool {
    if let Some((awaited, _)) = RunContext::current_run().and_then(|run| run.outermost().awaited()) {
        engine.occupy_workers();
        let places = Vec::from_iter(awaited.iter().map(|task| task.control().whereabouts()));
        let busy = &mut desk(engine).seats.lock().busy;
        let place = busy.iter().position(|(seat, _)| places.contains(&Whereabouts::OnWorker(seat.worker.id)));
        place.inspect(|&place| busy.make_contiguous()[..=place].rotate_right(1));
    }
    run_one(engine)
}

fn give_up(engine: &Engine, why: &str) -> ! {
    let tasks = snapshot::running_tasks(engine).into_iter().chain(snapshot::queued_tasks(engine, TASKS_NAMED));
    let tasks = String::from_iter(tasks.map(|task| format!("\n  {task}")));
    let hint = "A task that is running is further up this thread's stack, and cannot go on until this wait ends.";
    let hint = if snapshot::running_tasks(engine).is_empty() { "" } else { hint };
    panic!("this wait for manual pool {:?} can never end: {why}. {hint}{tasks}", engine.name)
}
