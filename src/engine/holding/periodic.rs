//! A periodic job: one closure, and a chain of runs of which at most one exists at a time.
//!
//! Each run is a task of its own. The next is scheduled only when the last has ended, so runs never overlap. Whoever ends
//! the current run, by finishing or withdrawing it, is the one who schedules the next or closes the job.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::time::{NEVER, Time};
use super::timers::{LockedTimers, Watcher};
use super::{AfterPanic, Due, Plan, schedule};
use crate::callback::{PanicGuard, catch, panic_message};
use crate::clock::Stamp;
use crate::engine::Engine;
use crate::engine::admission::Refused;
use crate::label::{Outcome, RunState, labelled};
use crate::raw::{Closure, Runnable};
use crate::stats::JobHealth;
use crate::sync::Mutex;
use crate::task::{Body, Control, Crash, DropReason, Entry, NameId, Priority, Site, Timeouts, Tracked, withdraw};

labelled! {
    /// Why a periodic job ended.
    #[non_exhaustive]
    pub enum PeriodicEnd {
        /// It was cancelled through its handle.
        Cancelled = "cancelled",
        /// A run panicked, under [`AfterPanic::Stop`].
        Panicked = "panicked",
        /// Its pool was shut down, or had no thread left to run it.
        Shutdown = "shutdown",
    }
}

/// The closure of a job. Handed back in a [`Task`](crate::Task), it runs once.
struct Work(Box<dyn FnMut() + Send>);

impl Runnable for Work {
    fn run(mut self) {
        self.0()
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
    runs: u64,
    missed_ticks: u64,
    end: Option<PeriodicEnd>,
}

struct Run {
    control: Control,
    job: Arc<Periodic>,
}

/// `describe` gives a task the job's name, call site and timeouts.
pub(crate) fn schedule(
    engine: &Engine,
    work: Box<dyn FnMut() + Send>,
    describe: impl FnOnce(Body) -> Entry,
    first: Duration,
    plan: Plan,
) -> Result<Arc<Periodic>, Refused> {
    let time = &engine.timers().time;
    let due = time.resolve(Due::After(first), time.now());
    let entry = describe(Body::Plain(Closure::new(Work(work))));
    let mut timers = match schedule::admit(engine, &entry) {
        Ok(timers) => timers,
        Err(reason) => return Err(Refused::new(entry, reason)),
    };
    let (name, site, timeouts) = (entry.name(), entry.site, entry.attachments.own_timeouts());
    let Body::Plain(closure) = entry.body else { unreachable!("it was made plain above") };
    let state = Mutex::new(State { work: closure.downcast().ok(), ..State::default() });
    let health = JobHealth::new(name, site, plan.period, Stamp::now().plus(first));
    let job = timers.add_job(health, |id| Periodic { engine: engine.shared(), id, name, site, timeouts, plan, state });
    let watcher = job.insert_run(&mut timers, &mut job.state.lock(), due);
    drop(timers);
    schedule::after_insert(engine, watcher, first.is_zero());
    Ok(job)
}

/// Whether a run that is `due` then may still take place.
pub(super) fn may_run(engine: &Engine, due: Time) -> bool {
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
        let mut entry = Entry::new(Body::Tracked(run), self.site, self.name, Priority::Normal);
        entry.attachments.set_own_timeouts(self.timeouts);
        let inserted = schedule::insert(&self.engine, timers, entry, due, true);
        inserted.unwrap_or_else(|_| unreachable!("cancelling a run takes the job's lock, which is held"))
    }

    fn after_run(self: &Arc<Self>, outcome: Outcome, guard: &PanicGuard) {
        let (engine, options) = (&*self.engine, &self.engine.timers().options);
        let now = engine.timers().time.now();
        let mut timers = engine.timers().lock();
        let mut state = self.state.lock();
        let (next, missed) = self.plan.next(state.due, now, options.missed_ticks);
        state.missed_ticks += missed;
        timers.health().record_run(self.id, outcome == Outcome::Succeeded, missed);
        let stops =
            outcome == Outcome::Panicked && self.plan.after_panic.unwrap_or(options.after_panic) == AfterPanic::Stop;
        state.end = state.end.or(stops.then_some(PeriodicEnd::Panicked));
        state.end = state.end.or((!may_run(engine, next)).then_some(PeriodicEnd::Shutdown));
        if state.end.is_some() {
            let work = self.close(&mut timers, &mut state);
            drop((state, timers));
            schedule::release_last_worker(engine);
            return guard.discard(work);
        }
        let watcher = self.insert_run(&mut timers, &mut state, next);
        drop((state, timers));
        schedule::after_insert(engine, watcher, next <= now);
    }

    fn close(&self, timers: &mut LockedTimers<'_>, state: &mut State) -> Option<Work> {
        timers.remove_job(self.id);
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

    pub(super) fn due(&self) -> Time {
        self.state.lock().due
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

    fn run(&self) -> Result<(), Crash> {
        let mut work = self.job.state.lock().work.take().expect("a job keeps its closure while it has a run");
        let verdict = catch(&mut work.0).map_err(|payload| {
            let message = panic_message(&payload).to_owned();
            self.job.engine.guard.discard(payload);
            Crash::Contained(message)
        });
        let mut state = self.job.state.lock();
        state.work = Some(work);
        state.runs += 1;
        verdict
    }

    fn finish(&self, outcome: Outcome, guard: &PanicGuard) {
        self.job.after_run(outcome, guard);
    }

    fn take_closure(&self, _: DropReason) -> Option<Closure> {
        let mut timers = self.job.engine.timers().lock();
        let mut state = self.job.state.lock();
        state.end.get_or_insert(PeriodicEnd::Shutdown);
        self.job.close(&mut timers, &mut state).map(Closure::new)
    }
}
