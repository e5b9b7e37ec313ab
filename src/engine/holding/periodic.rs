//! A periodic job: one closure, and a chain of runs of which at most one exists at a time.
//!
//! Each run is a task of its own. The next is scheduled only when the last has ended, so runs never overlap. Whoever ends
//! the current run, by finishing or withdrawing it, is the one who schedules the next or closes the job.

pub(crate) mod calendar;

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::time::{NEVER, Time, later};
use super::timers::{LockedTimers, Repeat, Watcher};
use super::{AfterPanic, Plan, promote, schedule};
use crate::callback::{PanicGuard, catch, panic_message};
use crate::engine::Engine;
use crate::engine::admission::Refused;
use crate::label::{Outcome, RunState, labelled};
use crate::raw::{Closure, Runnable};
use crate::stats::JobHealth;
use crate::sync::{Mutex, MutexGuard};
use crate::task::{
    Body, Control, Crash, DropReason, Entry, NameId, Priority, Site, Tag, Timeouts, Took, Tracked, withdraw,
};
use calendar::{Calendar, Upcoming};

labelled! {
    /// Why a periodic job ended.
    #[non_exhaustive]
    pub enum PeriodicEnd {
        /// It was cancelled through its handle.
        Cancelled = "cancelled",
        /// A run panicked, under [`AfterPanic::Stop`], or its calendar's rule did.
        Panicked = "panicked",
        /// Its pool was shut down, or had no thread left to run it.
        Shutdown = "shutdown",
        /// Its calendar has no further time.
        Finished = "finished",
    }
}

/// The user's code in a job. Handed back in a [`Task`](crate::Task), it runs once.
struct Work {
    closure: Box<dyn FnMut() + Send>,
    calendar: Option<Calendar>,
}

impl Runnable for Work {
    fn run(mut self) {
        (self.closure)()
    }
}

pub(crate) struct Periodic {
    engine: Arc<Engine>,
    id: u64,
    name: NameId,
    site: Site,
    timeouts: Timeouts,
    plan: Plan,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Out during a run, and gone once the job is closed.
    work: Option<Work>,
    current: Weak<Run>,
    due: Time,
    /// For a calendar job, the times that `due` and its health were worked out from.
    upcoming: Option<Upcoming>,
    runs: u64,
    missed_ticks: u64,
    end: Option<PeriodicEnd>,
}

struct Run {
    control: Control,
    job: Arc<Periodic>,
}

/// When a job first runs.
pub(crate) enum First {
    After(Duration),
    ByCalendar(Calendar),
}

/// `describe` gives a task the job's name, call site and timeouts. A panic of the calendar's rule is the caller's.
pub(crate) fn schedule(
    engine: &Engine,
    closure: Box<dyn FnMut() + Send>,
    describe: impl FnOnce(Body) -> Entry,
    first: First,
    plan: Plan,
) -> Result<Arc<Periodic>, Refused> {
    let time = &engine.timers().time;
    let (delay, upcoming, calendar) = match first {
        First::After(delay) => (Some(delay), None, None),
        First::ByCalendar(calendar) => (None, calendar.after(time.clocks()), Some(calendar)),
    };
    let (now, is_calendar) = (time.now(), calendar.is_some());
    let mut entry = describe(Body::Plain(Closure::new(Work { closure, calendar })));
    let mut timers = match schedule::admit(engine, &mut entry) {
        Ok(timers) => timers,
        Err(reason) => return Err(Refused { entry, reason, obstacle: None }),
    };
    let (name, site, timeouts) = (entry.name(), entry.site, entry.timeouts);
    let Body::Plain(closure) = entry.body else { unreachable!("it was made plain above") };
    let state = Mutex::new(State { work: closure.downcast().ok(), upcoming, ..State::default() });
    let health = JobHealth::new(name, site, plan.cadence.period(), engine.now().plus(delay.unwrap_or_default()));
    let job = timers.add_job(health, |id| Periodic { engine: engine.shared(), id, name, site, timeouts, plan, state });
    if is_calendar {
        time.add_calendar_job();
    }
    let state = job.state.lock();
    let due = delay.map(|delay| later(now, delay)).or_else(|| job.due_by_calendar(&mut timers, &state));
    job.go_on(timers, state, due, now, &engine.guard);
    if is_calendar {
        // One that already watches a distant time must now wake in between, to look at the wall clock.
        engine.idle.wake_all();
    }
    Ok(job)
}

/// Ends the jobs that the pool's options do not keep after `shutdown`, and gives their names.
pub(in crate::engine) fn stop_at_shutdown(engine: &Engine) -> BTreeSet<NameId> {
    let (mut next, mut stopped) = (Some(0), BTreeSet::new());
    while let Some(first) = next {
        let jobs = engine.timers().lock().jobs_from(first);
        next = jobs.last().map(|(id, _)| id + 1);
        let doomed = jobs.iter().filter(|(_, job)| !may_run(engine, job.state.lock().due));
        stopped.extend(doomed.filter(|(_, job)| job.stop(PeriodicEnd::Shutdown)).map(|(_, job)| job.name));
    }
    engine.timers().forget_stopped_jobs();
    stopped
}

/// Whether a run that is `due` then may still take place.
fn may_run(engine: &Engine, due: Time) -> bool {
    match engine.state.word.load().state() {
        RunState::Running => true,
        RunState::Shutdown => engine.timers().options.periodic_after_shutdown && due != NEVER,
        _ => false,
    }
}

impl Periodic {
    fn insert_run(self: &Arc<Self>, timers: &mut LockedTimers<'_>, state: &mut State, due: Time) -> Watcher {
        let run = Arc::new(Run { control: Control::default(), job: self.clone() });
        (state.current, state.due) = (Arc::downgrade(&run), due);
        let entry = Entry::new(Body::Tracked(run), self.site, Tag::new(self.name, Priority::Normal));
        let entry = Entry { timeouts: self.timeouts, ..entry };
        let inserted = schedule::insert(&self.engine, timers, entry, due, Repeat::Periodic);
        inserted.unwrap_or_else(|_| unreachable!("cancelling a run takes the job's lock, which is held"))
    }

    fn after_run(self: &Arc<Self>, outcome: Outcome, guard: &PanicGuard) {
        let (engine, options) = (&*self.engine, &self.engine.timers().options);
        if outcome == Outcome::Panicked && self.plan.after_panic.unwrap_or(options.after_panic) == AfterPanic::Stop {
            self.state.lock().end.get_or_insert(PeriodicEnd::Panicked);
        }
        let missed_by_calendar = self.ask_calendar(guard);
        let now = engine.timers().time.now();
        let mut timers = engine.timers().lock();
        let mut state = self.state.lock();
        let tick = self.plan.next(state.due, now, options.missed_ticks);
        let missed = tick.map_or(missed_by_calendar, |(_, missed)| missed);
        state.missed_ticks += missed;
        timers.health().record_run(self.id, outcome == Outcome::Succeeded, missed);
        let next = tick.map(|(next, _)| next).or_else(|| self.due_by_calendar(&mut timers, &state));
        if !may_run(engine, next.unwrap_or(now)) {
            state.end.get_or_insert(PeriodicEnd::Shutdown);
        }
        self.go_on(timers, state, next, now, guard);
    }

    /// Schedules the run that is `due`, or closes a job that has ended or has no more. It releases both locks.
    fn go_on(
        self: &Arc<Self>,
        mut timers: LockedTimers<'_>,
        mut state: MutexGuard<'_, State>,
        due: Option<Time>,
        now: Time,
        guard: &PanicGuard,
    ) {
        let Some(due) = due.filter(|_| state.end.is_none()) else {
            state.end.get_or_insert(PeriodicEnd::Finished);
            let work = self.close(&mut timers, &mut state);
            drop((state, timers));
            promote::release_last_worker(&self.engine);
            return guard.discard(work);
        };
        let watcher = self.insert_run(&mut timers, &mut state, due);
        drop((state, timers));
        schedule::after_insert(&self.engine, watcher, due <= now);
    }

    fn close(&self, timers: &mut LockedTimers<'_>, state: &mut State) -> Option<Work> {
        timers.remove_job(self.id);
        if self.plan.cadence.period().is_none() {
            self.engine.timers().time.remove_calendar_job();
        }
        match state.end {
            Some(PeriodicEnd::Panicked) => timers.health().stop_by_panic(self.id),
            _ => timers.health().close(self.id, self.name),
        }
        state.work.take()
    }

    /// Ends the job once any run in progress is over. False if it had ended already.
    pub(crate) fn stop(&self, why: PeriodicEnd) -> bool {
        let mut state = self.state.lock();
        let (earlier_end, run) = (state.end, state.current.upgrade());
        state.end = earlier_end.or(Some(why));
        drop(state);
        match earlier_end {
            None => drop(run.map(|run| withdraw(&*run, DropReason::Cancelled))),
            // Its owner has noticed, so it need not stay on show.
            Some(PeriodicEnd::Panicked) => self.engine.timers().lock().health().close(self.id, self.name),
            Some(_) => {}
        }
        earlier_end.is_none()
    }

    pub(crate) fn interrupt_run(&self) {
        let run = self.state.lock().current.upgrade();
        run.inspect(|run| run.control.interrupt_run());
    }

    pub(crate) fn runs(&self) -> u64 {
        self.state.lock().runs
    }

    pub(crate) fn missed_ticks(&self) -> u64 {
        self.state.lock().missed_ticks
    }

    pub(crate) fn end(&self) -> Option<PeriodicEnd> {
        self.state.lock().end
    }

    pub(crate) fn next_run_in(&self) -> Option<Duration> {
        let state = self.state.lock();
        state.end.is_none().then(|| match state.due {
            NEVER => Duration::MAX,
            due => Duration::from_nanos(due.saturating_sub(self.engine.timers().time.now())),
        })
    }
}

impl Tracked for Run {
    fn control(&self) -> &Control {
        &self.control
    }

    fn run(&self) -> Result<(), Box<Crash>> {
        let mut work = self.job.state.lock().work.take().expect("a job keeps its closure while it has a run");
        let verdict = catch(&mut work.closure).map_err(|payload| {
            let crash = Crash::contained(panic_message(&payload));
            self.job.engine.guard.discard(payload);
            crash
        });
        let mut state = self.job.state.lock();
        state.work = Some(work);
        state.runs += 1;
        verdict
    }

    fn finish(&self, outcome: Outcome, guard: &PanicGuard) -> Took {
        self.job.after_run(outcome, guard);
        Took::AnyTime
    }

    fn take_closure(&self, _: DropReason) -> Option<Closure> {
        let mut timers = self.job.engine.timers().lock();
        let mut state = self.job.state.lock();
        state.end.get_or_insert(PeriodicEnd::Shutdown);
        self.job.close(&mut timers, &mut state).map(Closure::new)
    }
}
