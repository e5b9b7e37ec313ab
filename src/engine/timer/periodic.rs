//! A periodic job: one closure, and a chain of runs of which at most one exists at a time.
//!
//! Each run is a task of its own. The next is filed only when the last has ended, so runs never overlap. Whoever ends
//! the current run, by finishing or withdrawing it, is the one who files the next or closes the job.

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use super::time::{NEVER, Time};
use super::{AfterPanic, Book, Due, Plan, Timed};
use crate::callback::{Shield, catch, panic_message};
use crate::engine::{Core, Refused};
use crate::label::{Outcome, RunState, labelled};
use crate::raw::{Job, Runnable};
use crate::stats::JobHealth;
use crate::sync::Mutex;
use crate::task::{Body, Control, Crash, Entry, NameId, Priority, Site, Timeouts, Tracked, Unrun, abort};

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
    core: Arc<Core>,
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

impl Core {
    /// `describe` gives a task the job's name, call site and timeouts.
    pub(crate) fn schedule_periodic(
        &self,
        work: Box<dyn FnMut() + Send>,
        describe: impl FnOnce(Body) -> Entry,
        first: Duration,
        plan: Plan,
    ) -> Result<Arc<Periodic>, Refused> {
        let timer = self.timer();
        let due = timer.time.resolve(Due::After(first), timer.time.now());
        let mut entry = describe(Body::Plain(Job::new(Work(work))));
        let mut book = match self.admit_timed(&mut entry) {
            Ok(book) => book,
            Err(reason) => return Err(Refused { entry, reason }),
        };
        let (name, site, timeouts) = (entry.name(), entry.site, entry.timeouts());
        let Body::Plain(job) = entry.body else { unreachable!("it was made plain above") };
        let state = Mutex::new(State { work: job.downcast().ok(), ..State::default() });
        let first_due = SystemTime::now().checked_add(first).filter(|_| due != NEVER);
        let id = book.health.open(JobHealth::new(name, site, plan.period, first_due));
        let job = Arc::new(Periodic { core: self.shared(), id, name, site, timeouts, plan, state });
        book.jobs.insert(id, job.clone());
        book.outstanding += 1;
        let wants_watcher = job.file_run(&mut book, &mut job.state.lock(), due);
        drop(book);
        self.follow_up(wants_watcher, first.is_zero());
        Ok(job)
    }

    /// Whether a run that is `due` then may still take place.
    pub(super) fn keeps_periodic(&self, due: Time) -> bool {
        match self.ctl.load().state() {
            RunState::Running => true,
            RunState::Shutdown => self.timer().options.periodic_after_shutdown && due != NEVER,
            _ => false,
        }
    }
}

impl Periodic {
    fn file_run(self: &Arc<Self>, book: &mut Book, state: &mut State, due: Time) -> bool {
        let run = Arc::new(Run { control: Control::default(), job: self.clone() });
        (state.current, state.due) = (Arc::downgrade(&run), due);
        let mut entry = Entry::new(Body::Tracked(run), self.site, self.name, Priority::Normal);
        entry.set_own_timeouts(self.timeouts);
        // Nobody can have cancelled it: the job's lock is held.
        matches!(self.core.file_timed(book, Timed::new(entry, true), due), Ok(true))
    }

    fn after_run(self: &Arc<Self>, outcome: Outcome, shield: &Shield) {
        let (core, timer) = (&self.core, self.core.timer());
        let now = timer.time.now();
        let mut book = timer.book.lock();
        let mut state = self.state.lock();
        let (next, missed) = self.plan.next(state.due, now, timer.options.missed_ticks);
        state.missed_ticks += missed;
        book.health.record_run(self.id, self.name, outcome == Outcome::Succeeded, missed);
        let stops = outcome == Outcome::Panicked
            && self.plan.after_panic.unwrap_or(timer.options.after_panic) == AfterPanic::Stop;
        state.end = state.end.or(stops.then_some(PeriodicEnd::Panicked));
        state.end = state.end.or((!core.keeps_periodic(next)).then_some(PeriodicEnd::Shutdown));
        if state.end.is_some() {
            let work = self.close(&mut book, &mut state);
            drop((state, book));
            return shield.discard(work);
        }
        let wants_watcher = self.file_run(&mut book, &mut state, next);
        drop((state, book));
        core.follow_up(wants_watcher, next <= now);
    }

    fn close(&self, book: &mut Book, state: &mut State) -> Option<Work> {
        book.jobs.remove(&self.id);
        match state.end {
            Some(PeriodicEnd::Panicked) => book.health.stop_by_panic(self.id),
            _ => book.health.close(self.id, self.name),
        }
        book.outstanding -= 1;
        state.work.take()
    }

    /// Ends the job once any run in progress is over. False if it had ended already.
    pub(crate) fn stop(&self, why: PeriodicEnd) -> bool {
        let mut state = self.state.lock();
        let (earlier_end, run) = (state.end, state.current.upgrade());
        state.end = earlier_end.or(Some(why));
        drop(state);
        match earlier_end {
            None => drop(run.map(|run| abort(&*run, Unrun::Cancelled))),
            // Its owner has noticed, so it need not stay on show.
            Some(PeriodicEnd::Panicked) => self.core.timer().book.lock().health.close(self.id, self.name),
            Some(_) => {}
        }
        earlier_end.is_none()
    }

    pub(crate) fn interrupt_run(&self) {
        let run = self.state.lock().current.upgrade();
        run.and_then(|run| run.control.interrupter()).into_iter().for_each(|run| run.interrupt());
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
            due => Duration::from_nanos(due.saturating_sub(self.core.timer().time.now())),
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
            self.job.core.shield.discard(payload);
            Crash::Contained(message)
        });
        let mut state = self.job.state.lock();
        state.work = Some(work);
        state.runs += 1;
        verdict
    }

    fn finish(&self, outcome: Outcome, shield: &Shield) {
        self.job.after_run(outcome, shield);
    }

    fn abandon(&self, _: Unrun, keep: bool, shield: &Shield) -> Option<Job> {
        let mut book = self.job.core.timer().book.lock();
        let mut state = self.job.state.lock();
        state.end.get_or_insert(PeriodicEnd::Shutdown);
        let work = self.job.close(&mut book, &mut state);
        drop((state, book));
        shield.keep_or_discard(keep, work?).map(Job::new)
    }
}
