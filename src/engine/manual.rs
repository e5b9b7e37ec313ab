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
use crate::sync::{Driven, Progress, drive};
use crate::task::{Body, DropReason};

/// A wait with no timeout gives up after this many timers, since a periodic job would keep it going for ever.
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
        exit = task.take().and_then(|task| steps::run_task(engine, &worker, task));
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
    let task = steps::take_task(engine, &seat.worker);
    let has_task = task.is_some();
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
    keep_alive.into_iter().chain(timer).fold(engine.alarm.next_look(), Stamp::min)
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
        } else if wait.steps_seen == Some(desk.steps.load(SeqCst)) && (wait.is_sleep || !run_one(self)) {
            self.occupy_workers();
            let until = until.map_or(Stamp::NEVER, |until| time(self).stamp_of(until));
            let (next, is_endless) = (next_event(self).min(until), wait.clock_moves == MOST_CLOCK_MOVES);
            if next == Stamp::NEVER || is_endless && !wait.is_sleep {
                give_up(self, is_endless);
            }
            // A task that waits for a batch looks again at short intervals, so a timeout does not show that a wait will end.
            wait.clock_moves += usize::from(until == Stamp::NEVER || next == until);
            move_clock(self, next);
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
        for (_, (entry, _)) in taken {
            if let Body::Tracked(task) = &entry.body {
                self.guard.call(|| task.drop_closure(DropReason::Drained));
                task.control().publish(&self.guard);
            }
            self.guard.discard(entry);
        }
        catch_up(self);
    }
}

fn give_up(engine: &Engine, is_endless: bool) -> ! {
    let why = match is_endless {
        true => format!("it is not over after {MOST_CLOCK_MOVES} moves of the clock"),
        false => "no task can start, and no timer is set".to_owned(),
    };
    let tasks = snapshot::running_tasks(engine).into_iter().chain(snapshot::queued_tasks(engine, TASKS_NAMED));
    let tasks = String::from_iter(tasks.map(|task| format!("\n  {task}")));
    let hint = "A task that is running is further up this thread's stack, and cannot go on until this wait ends.";
    let hint = if snapshot::running_tasks(engine).is_empty() { "" } else { hint };
    panic!("this wait for manual pool {:?} can never end: {why}. {hint}{tasks}", engine.name)
}
