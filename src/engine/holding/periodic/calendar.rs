//! Periodic jobs whose times are by the wall clock.
//!
//! The timers are monotonic, so a job keeps the wall time of its next run, and its timer is set from that. If the two clocks
//! move apart, because the wall clock is set or the machine sleeps, [`follow_wall_clock`] sets the timers again.

use std::iter::successors;
use std::time::SystemTime;

use super::{Periodic, PeriodicEnd, State};
use crate::callback::PanicGuard;
use crate::engine::Engine;
use crate::engine::holding::MissedTicks;
use crate::engine::holding::time::{Time, later};
use crate::engine::holding::timers::LockedTimers;
use crate::label::RunState;
use crate::task::Position;

/// The most skipped times that are counted after one run.
const MOST_MISSED: usize = 1000;

/// A rule that gives the time of the run after a given time.
pub(crate) struct Calendar {
    rule: Box<dyn FnMut(SystemTime) -> Option<SystemTime> + Send>,
    /// Whether it may be asked about other times too. A user's rule may count its calls, so it is asked once for each run.
    is_pure: bool,
}

/// The times of a job's next runs, as many as its health needs and its rule can tell. There is at least one.
pub(super) struct Upcoming(Vec<SystemTime>);

impl Calendar {
    pub(crate) fn stateful(rule: impl FnMut(SystemTime) -> Option<SystemTime> + Send + 'static) -> Self {
        Self { rule: Box::new(rule), is_pure: false }
    }

    #[cfg(feature = "cron")]
    pub(crate) fn pure(rule: impl Fn(SystemTime) -> Option<SystemTime> + Send + 'static) -> Self {
        Self { rule: Box::new(rule), is_pure: true }
    }

    pub(super) fn after(&mut self, time: SystemTime) -> Option<Upcoming> {
        let mut times = vec![(self.rule)(time)?];
        while self.is_pure && times.len() < 3 {
            let Some(next) = (self.rule)(times[times.len() - 1]) else { break };
            times.push(next);
        }
        Some(Upcoming(times))
    }

    /// After the run that was `due` has ended at `now`: the next runs, and how many more times were missed.
    fn after_run(&mut self, due: SystemTime, now: SystemTime, policy: MissedTicks) -> (Option<Upcoming>, u64) {
        if policy == MissedTicks::CatchUp {
            let upcoming = self.after(due);
            let is_late = upcoming.as_ref().is_some_and(|upcoming| upcoming.0[0] < now);
            return (upcoming, u64::from(is_late));
        }
        let times = successors(Some(due).filter(|_| self.is_pure), |&time| (self.rule)(time));
        let missed = times.skip(1).take_while(|&time| time <= now).take(MOST_MISSED).count();
        // Never from before `due`, or a clock that has gone back would repeat the run.
        (self.after(now.max(due)), missed as u64)
    }
}

impl Periodic {
    /// Between two runs, and outside every lock: finds the next runs of a calendar job. Gives the number of times missed.
    pub(super) fn ask_calendar(&self, guard: &PanicGuard) -> u64 {
        let mut state = self.state.lock();
        let Some(Upcoming(times)) = state.upcoming.take().filter(|_| state.end.is_none()) else { return 0 };
        let mut work = state.work.take().expect("a job keeps its closure until it is closed");
        drop(state);
        let calendar = work.calendar.as_mut().expect("only a calendar gives upcoming times");
        let timers = self.engine.timers();
        let policy = self.plan.missed_ticks.unwrap_or(timers.options.missed_ticks);
        let answer = guard.call(|| calendar.after_run(times[0], timers.time.clocks().wall, policy));
        let mut state = self.state.lock();
        state.work = Some(work);
        let Some((upcoming, missed)) = answer else {
            state.end.get_or_insert(PeriodicEnd::Panicked);
            return 0;
        };
        state.upcoming = upcoming;
        missed
    }

    /// When the next run is due by the clocks as they are now, which the job's health is told too. `None` if the calendar
    /// has no more.
    pub(super) fn due_by_calendar(&self, timers: &mut LockedTimers<'_>, state: &State) -> Option<Time> {
        let (Upcoming(times), clocks) = (state.upcoming.as_ref()?, self.engine.timers().time.clocks());
        let waits: Vec<_> = times.iter().map(|&time| clocks.until(time)).collect();
        timers.health().expect_runs(self.id, &waits);
        Some(later(clocks.now, waits[0]))
    }

    /// Moves the timer of a calendar job's next run, unless that has been queued or withdrawn.
    fn reset_timer(&self) {
        let mut timers = self.engine.timers().lock();
        // `shutdown_now` sweeps the timers in order, and would miss one that moved behind it.
        if self.engine.state.word.load().state() >= RunState::Stop {
            return;
        }
        let mut state = self.state.lock();
        let Some(run) = state.current.upgrade() else { return };
        _ = run.control.relocate(|place, _| {
            let Position::Timer(key) = &mut place.position else { return };
            let Some(due) = self.due_by_calendar(&mut timers, &state) else { return };
            // One that was due and still is keeps its time, or whoever has just seen it due would not find it.
            let due = if due <= self.engine.timers().time.now() { due.min(key.0) } else { due };
            let timed = timers.remove(*key).expect("it is moved or withdrawn only under the locks that are held");
            (*key, state.due) = (timers.new_key(due), due);
            timers.insert(*key, timed);
        });
    }
}

/// Call before looking for timers that are due, outside their lock. Runs no user code.
#[inline]
pub(in crate::engine::holding) fn follow_wall_clock(engine: &Engine) {
    let time = &engine.timers().time;
    if time.has_calendar_jobs() {
        time.if_wall_clock_moved(|| reset_timers(engine));
    }
}

#[cold]
fn reset_timers(engine: &Engine) {
    let mut next = Some(0);
    while let Some(first) = next {
        let jobs = engine.timers().lock().jobs_from(first);
        next = jobs.last().map(|(id, _)| id + 1);
        jobs.iter().filter(|(_, job)| job.plan.cadence.period().is_none()).for_each(|(_, job)| job.reset_timer());
    }
    // The watchers sleep until times that may be wrong now.
    engine.idle.wake_all();
}
