//! Putting tasks into the timer, and taking them out.

use std::time::Duration;

use super::time::{NEVER, Time};
use super::{Book, Due, PeriodicEnd, Timed, Timer};
use crate::engine::unrun::Removed;
use crate::engine::{Core, Refused};
use crate::event::Posted;
use crate::label::{RejectReason, StartFailure, StartReason};
use crate::stats::Stats;
use crate::sync::{Acquire, MutexGuard};
use crate::task::{Entry, TimerKey, Unrun};

/// The most tasks promoted under one hold of the lock.
const BATCH: usize = 64;

impl Core {
    pub(super) fn timer(&self) -> &Timer {
        self.timer.as_ref().expect("only a scheduled pool schedules")
    }

    pub(crate) fn schedule(&self, mut entry: Entry, due: Due) -> Result<(), Refused> {
        let timer = self.timer();
        let now = timer.time.now();
        let due = timer.time.resolve(due, now);
        let mut book = match self.admit_timed(&mut entry) {
            Ok(book) => book,
            Err(reason) => return Err(Refused { entry, reason }),
        };
        match self.file_timed(&mut book, Timed::new(entry, false), due) {
            Ok(wants_watcher) => {
                book.outstanding += 1;
                drop(book);
                self.follow_up(wants_watcher, due <= now);
            }
            Err(husk) => {
                drop(book);
                self.announce(self.record_accepted(husk.name()));
                let posted = self.record_unrun(husk.name(), Unrun::Cancelled);
                self.write_off((husk, posted));
            }
        }
        Ok(())
    }

    /// Sees to a worker, and locks the book if it may take one more. Shutdown sweeps the book after it has changed the
    /// state, so it finds whatever is filed under this lock.
    pub(super) fn admit_timed(&self, entry: &mut Entry) -> Result<MutexGuard<'_, Book>, RejectReason> {
        let needs_watchdog = self.limits.load().has_timeouts() || entry.extras.is_some();
        if needs_watchdog && !self.prepare_timeouts(entry) || !self.ensure_worker() {
            return Err(RejectReason::SpawnFailed);
        }
        let (book, cap) = (self.timer().book.lock(), self.timer().options.max_pending);
        if !self.ctl.load().is_running() {
            Err(RejectReason::Shutdown)
        } else if cap != usize::MAX && book.entries.len() + self.gate.depth() >= cap {
            Err(RejectReason::Saturated)
        } else {
            Ok(book)
        }
    }

    /// Java's `ensurePrestart`. False if the pool is running, has no worker and cannot start one.
    fn ensure_worker(&self) -> bool {
        loop {
            let core = self.limits.load().core();
            let is_short = self.ctl.load().is_running() && self.ctl.load().workers() < core;
            let failed = is_short && self.add_worker(StartReason::Core, core, &mut None) == Err(StartFailure::Spawn);
            let ctl = self.ctl.load();
            // Until the task is filed, nothing stops a worker from retiring. `follow_up` covers that.
            if ctl.has_live_worker() || !ctl.is_running() || ctl.workers() == 0 || !self.await_launch() {
                return !failed || ctl.has_live_worker() || !ctl.is_running();
            }
        }
    }

    /// Called by a worker that is about to run a task. If threads have retired and this was the last free one, starts
    /// another to mind what is left. True if it tried.
    pub(in crate::engine) fn relieve_last_free_worker(&self) -> bool {
        let core = self.limits.load().core();
        let is_needed = self.ctl.load().workers() < core
            && !self.gate.has_free_worker()
            && (self.scheduled() > Some(0) || self.gate.pending() > 0);
        // A failure has been reported, and this worker is still there.
        is_needed.then(|| self.add_worker(StartReason::Backlog, core, &mut None)).is_some()
    }

    /// True if a worker must be woken to watch for it. Gives the entry back if its task has been cancelled.
    #[inline(always)]
    pub(super) fn file_timed(&self, book: &mut Book, timed: Timed, due: Time) -> Result<bool, Entry> {
        book.last_id += 1;
        let key = (due, book.last_id);
        if !self.attach(&*timed.task, timed.name, Some(key)) {
            return Err(timed.into_entry());
        }
        book.entries.insert(key, timed);
        self.timer().note_change(book);
        let wants_watcher = due < book.watched_until();
        if wants_watcher {
            book.asked_for = book.asked_for.min(due);
        }
        Ok(wants_watcher)
    }

    /// What must follow filing, once the lock is released.
    pub(super) fn follow_up(&self, wants_watcher: bool, is_due: bool) {
        if is_due {
            self.promote_all_due();
        } else if wants_watcher {
            self.idle.notify();
        }
        if self.ctl.load().workers() == 0 {
            self.rescue();
        }
    }

    /// Moves some due tasks to the queue. Runs no user code.
    pub(in crate::engine) fn promote_batch(&self) -> Vec<Posted> {
        let timer = self.timer();
        if timer.next_due.load(Acquire) == NEVER { Vec::new() } else { self.promote_until(timer.time.now()) }
    }

    pub(in crate::engine) fn promote_all_due(&self) {
        let Some(timer) = &self.timer else { return };
        let now = timer.time.now();
        while timer.next_due.load(Acquire) <= now {
            self.announce(self.promote_until(now));
        }
    }

    fn promote_until(&self, now: Time) -> Vec<Posted> {
        let (timer, mut news) = (self.timer(), Vec::new());
        if timer.next_due.load(Acquire) > now {
            return news;
        }
        let mut book = timer.book.lock();
        for _ in 0..BATCH {
            let Some(first) = book.entries.first_entry().filter(|first| first.key().0 <= now) else { break };
            // One that is being cancelled moves too: its canceller will miss it here, and treat it as queued.
            let ((due, _), timed) = first.remove_entry();
            let (is_periodic, mut entry) = (timed.is_periodic, timed.into_entry());
            entry.stamp = self.clock.ago(Duration::from_nanos(now - due));
            entry.set_ticket(self.gate.take_unlimited());
            news.extend(self.record_accepted(entry.name()));
            self.queue.push(entry);
            if !is_periodic {
                book.outstanding -= 1;
            }
        }
        timer.note_change(&book);
        drop(book);
        self.idle.notify();
        news
    }

    /// Ends a withdrawn task. False if it is no longer in the book.
    ///
    /// Most timeouts end here, so it does without a [`Removed`], which is slow to copy.
    pub(in crate::engine) fn unschedule(&self, key: TimerKey, why: Unrun) -> bool {
        let mut news = Vec::new();
        let Some(timed) = self.take_timed(&mut self.timer().book.lock(), key, why, &mut news) else { return false };
        let was_counted = !timed.is_periodic;
        self.announce(news);
        timed.task.abandon(why, false, &self.shield);
        self.shield.discard(timed);
        if was_counted {
            self.settle_elsewhere();
        }
        self.try_terminate();
        true
    }

    #[inline(always)]
    fn take_timed(&self, book: &mut Book, key: TimerKey, why: Unrun, news: &mut Vec<Posted>) -> Option<Timed> {
        let timed = book.entries.remove(&key)?;
        self.timer().note_change(book);
        if !timed.is_periodic {
            // It will never fall due, so it is accepted now, to have its outcome.
            news.extend(self.record_accepted(timed.name));
            news.extend(self.record_unrun(timed.name, why));
            book.outstanding -= 1;
        }
        Some(timed)
    }

    /// Withdraws the tasks for which `doomed`, given the due time and whether it is periodic, is true.
    pub(in crate::engine) fn sweep_timer(&self, why: Unrun, doomed: impl Fn((Time, bool)) -> bool) -> Vec<Removed> {
        let Some(timer) = &self.timer else { return Vec::new() };
        let mut book = timer.book.lock();
        let is_doomed = |(key, timed): &(&TimerKey, &Timed)| doomed((key.0, timed.is_periodic));
        let won = book.entries.iter().filter(is_doomed).filter(|(_, timed)| timed.task.control().withdraw().is_some());
        let keys: Vec<_> = won.map(|(key, _)| *key).collect();
        let remove = |key| {
            let mut news = Vec::new();
            let timed = self.take_timed(&mut book, key, why, &mut news)?;
            Some(Removed { was_counted: !timed.is_periodic, entry: timed.into_entry(), why, news })
        };
        keys.into_iter().filter_map(remove).collect()
    }

    pub(in crate::engine) fn cancel_timed_work_at_shutdown(&self) {
        let Some(timer) = &self.timer else { return };
        let jobs: Vec<_> = timer.book.lock().jobs.values().cloned().collect();
        for job in jobs.iter().filter(|job| !self.keeps_periodic(job.due())) {
            job.stop(PeriodicEnd::Shutdown);
        }
        self.forget_stopped_jobs();
        let last_kept = if timer.options.delayed_after_shutdown { NEVER - 1 } else { timer.time.now() };
        for removed in self.sweep_timer(Unrun::Cancelled, |(due, is_periodic)| !is_periodic && due > last_kept) {
            self.conclude(removed, false);
        }
    }

    pub(in crate::engine) fn forget_stopped_jobs(&self) {
        if let Some(timer) = &self.timer {
            timer.book.lock().health.forget_stopped();
        }
    }

    /// How many tasks are in the timer, if there is one.
    pub(in crate::engine) fn scheduled(&self) -> Option<usize> {
        self.timer.as_ref().map(|timer| timer.book.lock().entries.len())
    }

    pub(in crate::engine) fn read_schedules(&self, stats: &mut Stats) {
        let Some(timer) = &self.timer else { return };
        let book = timer.book.lock();
        stats.scheduled = Some(book.entries.len());
        for (name, schedule) in book.health.by_name() {
            let label = self.names().label(name);
            if let Some(task) = stats.tasks.iter_mut().find(|task| *task.name == *label) {
                task.schedule = Some(schedule);
            }
        }
    }
}
