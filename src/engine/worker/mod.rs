//! A worker's life between tasks: Java's `getTask`. `run` is Java's `runWorker`, and `exit` its `processWorkerExit`.

mod exit;
mod run;
pub(super) mod steps;

use std::sync::Arc;
use std::time::{Duration, Instant};

use exit::Exited;

use super::holding::{periodic::calendar, promote};
use super::parts::{Sleeper, Worker};
use super::{Engine, FirstTask, lifecycle, spawn};
use crate::clock::Stamp;
use crate::label::StartReason;
use crate::raw::PreciseTimers;
use crate::sync::{Pace, nap, note_long_run, now, spin_at};
use crate::task::Permit;

/// If the pool starts this many tasks between two of a worker's waits, a time slice that the first gave away was not lost.
const LONG_RUN: i64 = 256;
const SHORT_NAP: Duration = Duration::from_micros(200);
/// With only short naps, many workers would keep the producer that they wait for off its core.
const LONG_NAP: Duration = Duration::from_millis(10);

/// `Some` once the worker has left the pool.
type Exit<'a> = Option<Exited<'a>>;

/// What only the worker's own thread knows.
struct WorkerLoop<'a> {
    engine: &'a Engine,
    worker: &'a Arc<Worker>,
    sleeper: Arc<Sleeper>,
    /// Whether the capacity counts it as free.
    is_free: bool,
    /// Whether the control word still counts it as starting. After a start that ran user code, it does so until the worker
    /// has looked for the task that it was started for.
    is_starting: bool,
    /// Whether `IdleWorkers` counts it as a searcher.
    is_searching: bool,
    /// Whether it has outlived its keep-alive only to watch the timers.
    is_kept_for_timers: bool,
    /// When the last task ended, if nothing has happened since. It spares the next task a reading of the clock.
    last_end: Option<Stamp>,
    /// When it ran out of work, until it has some again.
    idle_since: Option<Stamp>,
    /// Whether work has been coming soon enough to be worth spinning for.
    should_spin: bool,
    /// How many tasks it has taken since it last had none.
    streak: u64,
    /// How many tasks had left the queue when it last had none.
    released_when_idle: Permit,
    /// Whether publishing a result has had to wake someone, or run other user code, since it last slept.
    has_woken_callers: bool,
    /// When its keep-alive began to run.
    timed_since: Option<Instant>,
    /// When it last looked at the queue's depth.
    last_sample: Stamp,
}

/// The body of a worker's thread. `first` has been claimed for it.
pub(super) fn work(engine: &Engine, worker: &Arc<Worker>, first: Option<FirstTask>) {
    let is_starting = engine.spawner.runs_user_code();
    let _entered = worker.context.enter();
    let mut this = WorkerLoop { is_starting, ..WorkerLoop::new(engine, worker, first.is_none() && !is_starting) };
    let exited = match first {
        Some(first) => this.run_first(first),
        None => is_starting.then(|| this.look_first()).flatten(),
    };
    let exited = exited.unwrap_or_else(|| this.take_tasks());
    engine.spawner.run_stop_hooks(&engine.guard);
    drop(exited);
    engine.workers.join_finished(&engine.guard);
}

impl<'a> WorkerLoop<'a> {
    fn new(engine: &'a Engine, worker: &'a Arc<Worker>, is_free: bool) -> Self {
        Self {
            engine,
            worker,
            sleeper: Sleeper::this_thread(),
            is_free,
            is_starting: false,
            is_searching: false,
            is_kept_for_timers: false,
            last_end: None,
            idle_since: None,
            should_spin: true,
            streak: 0,
            released_when_idle: engine.queue.capacity.released(),
            has_woken_callers: false,
            timed_since: None,
            last_sample: Stamp::default(),
        }
    }

    /// Looks for the task that it was started for.
    fn look_first(&mut self) -> Exit<'a> {
        let (engine, mut turn) = (self.engine, None);
        let is_wanted = exit::reason(engine).is_none();
        let mut popped = is_wanted.then(|| engine.queue.pop(Some(&self.worker.taker), &mut turn)).flatten();
        let exit = self.run_popped(&mut popped, turn);
        drop(popped);
        if self.streak > 0 && !matches!(self.worker.reason, StartReason::Prestart | StartReason::Replacement) {
            engine.counters.count_first_run(self.worker.since.elapsed());
        }
        if self.is_starting {
            self.become_free();
            self.finish_starting();
            self.offer_room();
        }
        exit
    }

    /// Until now, other tasks may have counted on this worker too.
    #[inline]
    fn finish_starting(&mut self) {
        if std::mem::take(&mut self.is_starting) {
            spawn::confirm(self.engine);
            spawn::start_for_backlog(self.engine, 0);
        }
    }

    fn take_tasks(&mut self) -> Exited<'a> {
        let engine = self.engine;
        let has_timers = engine.timers.is_some();
        loop {
            let status = engine.state.word.load();
            let may_be_unwanted = !status.is_running() || status.workers() > engine.limits.sizes().max();
            if let Some(exited) = may_be_unwanted.then(|| self.exit_if_unwanted()).flatten() {
                return exited;
            }
            if has_timers {
                self.promote_due();
            }
            let mut turn = None;
            let mut popped = engine.queue.pop(Some(&self.worker.taker), &mut turn);
            let exit = match popped {
                Some(_) => self.run_popped(&mut popped, turn),
                None if self.idle_until_keep_alive() => self.exit_unless_needed(),
                None => None,
            };
            if let Some(exited) = exit {
                return exited;
            }
        }
    }

    fn promote_due(&mut self) {
        let events = promote::some_due(self.engine);
        if !events.is_empty() {
            self.stop_searching();
            self.engine.notify(events);
        }
        calendar::ask_stale_rules(self.engine, || self.prepare_for_user_code());
    }

    /// Becomes a searcher if spinning for work would pay, and others are not at it. True if it should spin.
    fn begin_search(&mut self) -> bool {
        (self.should_spin || self.streak > 1) && self.search()
    }

    /// Becomes a searcher, unless there are enough. While there is one, new work wakes nobody.
    fn search(&mut self) -> bool {
        // Callers who have just been woken come back in a crowd, which would wake a second worker anyway.
        let enough = if self.has_woken_callers { 2 } else { 1 };
        self.is_searching = self.is_searching || self.engine.idle.try_begin_search(enough);
        self.is_searching
    }

    /// Comes before any user code (rule 3 in `parts::idle`). True if it had to wake a successor.
    #[inline]
    fn stop_searching(&mut self) -> bool {
        let engine = self.engine;
        let work_remains = || {
            engine.queue.capacity.pending() > 0 || engine.timers.as_ref().is_some_and(|timers| timers.is_unwatched())
        };
        std::mem::take(&mut self.is_searching) && engine.idle.end_search(work_remains)
    }

    /// Call before user code that is no task. The next task's run must not be timed from before it.
    fn prepare_for_user_code(&mut self) {
        self.stop_searching();
        self.last_end = None;
    }

    /// `offer_room` must follow.
    #[inline]
    fn become_free(&mut self) {
        if !std::mem::replace(&mut self.is_free, true) {
            self.engine.queue.capacity.add_free_worker();
        }
    }

    /// True if a submitter was waiting for room.
    #[inline]
    fn offer_room(&mut self) -> bool {
        let is_wanted = self.engine.blocked.wants_room();
        if is_wanted {
            self.prepare_for_user_code();
            self.engine.blocked.offer_room(&self.engine.guard);
        }
        is_wanted
    }

    /// Waits until there may be something to do. True if the keep-alive ran out instead.
    #[inline(never)]
    fn idle_until_keep_alive(&mut self) -> bool {
        let engine = self.engine;
        let last_end = self.last_end.take();
        self.idle_since.get_or_insert_with(|| last_end.unwrap_or_else(Stamp::now));
        lifecycle::notify_if_idle(engine);
        engine.blocked.end_nap();
        let released = engine.queue.capacity.released();
        if released.since(std::mem::replace(&mut self.released_when_idle, released)) >= LONG_RUN {
            note_long_run();
        }
        let pace = match last_end {
            _ if self.has_woken_callers => Pace::Yielding,
            // It is known only after a task for which nobody was parked.
            Some(_) if self.streak > 1 => Pace::Patient,
            _ => Pace::Eager,
        };
        if self.begin_search() && spin_at(pace, || !engine.queue.is_empty()) {
            return false;
        }
        if !self.is_free {
            self.become_free();
            self.offer_room();
        }
        engine.idle.prepare_to_sleep(&self.sleeper, self.is_searching);
        // From here on, whoever changes what is read below also wakes this worker.
        let has_timed_out = match engine.queue.capacity.pending() {
            0 => exit::reason(engine).is_none() && self.sleep(),
            _ if engine.queue.is_empty() => {
                self.await_push();
                false
            }
            _ => false,
        };
        engine.idle.stop_sleeping(&self.sleeper);
        (self.is_searching, self.has_woken_callers) = (true, false);
        has_timed_out
    }

    /// Whoever has the permit is about to push or to release, unless it has lost its core. A push that comes later wakes this
    /// worker. One that is not yet visible may not, so the first nap is short.
    fn await_push(&self) {
        nap(SHORT_NAP);
        // A worker that naps does not watch the timers.
        if !self.sleeper.is_woken() && self.engine.queue.is_empty() && self.engine.timers.is_none() {
            nap(LONG_NAP);
        }
    }

    /// True if the keep-alive ran out.
    fn sleep(&mut self) -> bool {
        let (engine, timers) = (self.engine, self.engine.timers.as_deref());
        self.is_kept_for_timers = self.is_kept_for_timers && timers.is_some_and(|timers| timers.keep_a_worker());
        let is_timed =
            engine.state.word.load().workers() > engine.limits.sizes().permanent() && !self.is_kept_for_timers;
        self.timed_since = is_timed.then(|| self.timed_since.unwrap_or_else(now));
        let keep_alive = exit::keep_alive_from(engine, self.timed_since);
        let watch = timers.and_then(|timers| timers.watch());
        let _precise = watch.is_some().then(PreciseTimers::begin);
        let until = watch.as_ref().map_or(keep_alive, |watch| watch.deadline().min(keep_alive));
        until.park_until(|| self.sleeper.is_woken().then_some(())).is_none() && keep_alive.has_passed()
    }
}
