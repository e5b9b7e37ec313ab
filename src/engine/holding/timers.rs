//! The delay queue of a scheduled pool: one locked map, in the order that tasks fall due.
//!
//! It has no thread. One sleeping worker *watches* the earliest time, and whoever finds tasks due *promotes* them to the
//! ordinary queue, where they count as accepted. An unwatched timer is work in the sense of `parts::idle`, so a worker
//! that leaves the watch to run a task wakes another to take it over.
//!
//! That wake-up would make each task late, so a second sleeper, if there is one, watches the time after the earliest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::time::{NEVER, Time, TimeSource};
use super::{AfterPanic, MissedTicks, Periodic};
use crate::clock::Clock;
use crate::config::{ConfigError, Fault};
use crate::engine::completion::Origin;
use crate::stats::{JobHealth, JobHealthTable, ScheduleStats};
use crate::sync::{Acquire, AtomicBool, AtomicU64, Deadline, Mutex, MutexGuard, Release};
use crate::task::{Body, Entry, NameId, Priority, Site, Tag, Timeout, Timeouts, TimerKey, Tracked};

/// The most tasks or jobs that are visited under one hold of the lock.
pub(in crate::engine) const BATCH: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TimerOptions {
    pub(crate) max_pending: usize,
    pub(crate) missed_ticks: MissedTicks,
    pub(crate) after_panic: AfterPanic,
    pub(crate) delayed_after_shutdown: bool,
    pub(crate) periodic_after_shutdown: bool,
    #[cfg(test)]
    pub(crate) manual_clock: bool,
}

impl Default for TimerOptions {
    fn default() -> Self {
        Self {
            max_pending: usize::MAX,
            missed_ticks: MissedTicks::default(),
            after_panic: AfterPanic::default(),
            delayed_after_shutdown: true,
            periodic_after_shutdown: false,
            #[cfg(test)]
            manual_clock: false,
        }
    }
}

impl TimerOptions {
    pub(in crate::engine) fn validate(&self) -> Result<(), ConfigError> {
        if self.max_pending == 0 { Err(Fault::ZeroPending.into()) } else { Ok(()) }
    }
}

pub(in crate::engine) struct Timers {
    pub(in crate::engine) options: TimerOptions,
    pub(super) time: TimeSource,
    table: Mutex<Table>,
    /// The first time in the table, to be read without its lock.
    next_due: AtomicU64,
    /// Whether a worker sleeps with no keep-alive on account of the timers, and must be woken when none is left.
    keeps_a_worker: AtomicBool,
}

struct Table {
    entries: BTreeMap<TimerKey, Timed>,
    last_id: u64,
    /// One-shot tasks in `entries`, and periodic jobs that have not ended.
    outstanding: usize,
    /// When each watcher will wake.
    watched: Vec<Time>,
    /// The time that a worker has been woken to watch. It is watched even if its task is cancelled first, or else each
    /// of a stream of timeouts that are set and cancelled would wake a worker.
    asked_for: Time,
    jobs: BTreeMap<u64, Arc<Periodic>>,
    health: JobHealthTable,
}

/// An [`Entry`] less what only the queue needs. At under half the size, a large map misses the cache less often.
pub(in crate::engine) struct Timed {
    pub(in crate::engine) task: Arc<dyn Tracked>,
    pub(in crate::engine) site: Site,
    pub(in crate::engine) name: NameId,
    pub(in crate::engine) run_timeout: Timeout,
    pub(in crate::engine) repeat: Repeat,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum Repeat {
    Once,
    Periodic,
}

impl Timed {
    #[inline(always)]
    pub(in crate::engine) fn into_entry(self) -> Entry {
        let entry = Entry::new(Body::Tracked(self.task), self.site, Tag::new(self.name, Priority::Normal));
        Entry { timeouts: Timeouts { run: self.run_timeout, ..Timeouts::NONE }, ..entry }
    }

    pub(in crate::engine) fn origin(&self) -> Origin {
        match self.repeat {
            Repeat::Once => Origin::Unaccepted,
            Repeat::Periodic => Origin::PeriodicTimer,
        }
    }
}

/// Whether a new timer is earlier than any that a worker watches, so that one must be woken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum Watcher {
    Needed,
    Present,
}

impl Table {
    fn watched_until(&self) -> Time {
        self.watched.iter().copied().min().unwrap_or(NEVER)
    }

    #[inline(always)]
    fn earliest(&self) -> Time {
        self.entries.first_key_value().map_or(NEVER, |((due, _), _)| *due)
    }
}

impl Timers {
    pub(in crate::engine) fn new(options: TimerOptions, clock: Clock) -> Self {
        let table = Table {
            entries: BTreeMap::new(),
            last_id: 0,
            outstanding: 0,
            watched: Vec::new(),
            asked_for: NEVER,
            jobs: BTreeMap::new(),
            health: JobHealthTable::new(clock.clone()),
        };
        // The engine's own tests stop this clock alone, under real workers.
        #[cfg(test)]
        let clock = if options.manual_clock { Clock::stopped_at(std::time::SystemTime::UNIX_EPOCH) } else { clock };
        let (time, next_due) = (TimeSource::new(clock), AtomicU64::new(NEVER));
        Self { time, options, table: Mutex::new(table), next_due, keeps_a_worker: AtomicBool::new(false) }
    }

    #[inline]
    pub(in crate::engine) fn lock(&self) -> LockedTimers<'_> {
        LockedTimers { table: self.table.lock(), next_due: &self.next_due }
    }

    pub(in crate::engine) fn next_due(&self) -> Time {
        self.next_due.load(Acquire)
    }

    /// `None` if no task will ever fall due.
    pub(in crate::engine) fn until_next(&self) -> Option<Duration> {
        Some(self.next_due())
            .filter(|&due| due != NEVER)
            .map(|due| Duration::from_nanos(due.saturating_sub(self.time.now())))
    }

    /// How many tasks are not yet due.
    pub(in crate::engine) fn len(&self) -> usize {
        self.lock().len()
    }

    pub(in crate::engine) fn has_outstanding(&self) -> bool {
        self.table.lock().outstanding > 0
    }

    /// How many one-shot tasks are not yet due, how many are due and still here, and how many periodic jobs have a run that
    /// has left.
    pub(in crate::engine) fn count_at_exit(&self) -> (usize, usize, usize) {
        let (now, table) = (self.time.now(), self.table.lock());
        let due = table.entries.range(..=(now, u64::MAX)).filter(|(_, timed)| timed.repeat == Repeat::Once).count();
        (table.outstanding - table.jobs.len() - due, due, table.outstanding - table.entries.len())
    }

    pub(in crate::engine) fn first_one_shot(&self) -> Option<(NameId, Site)> {
        self.table.lock().entries.values().find(|timed| timed.repeat == Repeat::Once).map(|it| (it.name, it.site))
    }

    pub(in crate::engine) fn is_unwatched(&self) -> bool {
        let table = self.table.lock();
        table.earliest() < table.watched_until()
    }

    /// Makes the calling worker, which is about to sleep, a watcher if one is needed.
    pub(in crate::engine) fn watch(&self) -> Option<Watch<'_>> {
        let mut table = self.table.lock();
        let asked_for =
            Some(std::mem::replace(&mut table.asked_for, NEVER)).filter(|&at| at != NEVER && at > self.time.now());
        let (earliest, watched_until) = (table.earliest().min(asked_for.unwrap_or(NEVER)), table.watched_until());
        let after_the_watched = || table.entries.range((watched_until + 1, 0)..).next().map(|((due, _), _)| *due);
        let until = match table.watched.len() {
            _ if earliest < watched_until => earliest,
            1 => after_the_watched().filter(|&due| due != NEVER)?,
            _ => return None,
        };
        table.watched.push(until);
        Some(Watch { timers: self, until })
    }

    /// For a worker whose keep-alive has run out. True if it must stay, and may sleep until `no_longer_keeps_a_worker`.
    pub(in crate::engine) fn keep_a_worker(&self) -> bool {
        let table = self.table.lock();
        if table.outstanding > 0 {
            self.keeps_a_worker.store(true, Release);
        }
        table.outstanding > 0
    }

    /// Call after a task or a job has left. True if the kept worker must be woken, to start its keep-alive again.
    #[inline]
    pub(in crate::engine) fn no_longer_keeps_a_worker(&self) -> bool {
        self.keeps_a_worker.load(Acquire) && {
            let table = self.table.lock();
            table.outstanding == 0 && self.keeps_a_worker.swap(false, Release)
        }
    }

    pub(in crate::engine) fn forget_stopped_jobs(&self) {
        self.table.lock().health.forget_stopped();
    }

    pub(in crate::engine) fn health_by_name(&self) -> Vec<(NameId, ScheduleStats)> {
        self.table.lock().health.by_name().collect()
    }

    /// Up to `limit` jobs whose last run did not succeed, the worst first.
    pub(in crate::engine) fn troubled_jobs(&self, limit: usize) -> Vec<JobHealth> {
        self.table.lock().health.troubled().take(limit).cloned().collect()
    }

    /// Up to `limit` tasks, the earliest first: each one's name, call site and the time until it is due.
    pub(in crate::engine) fn upcoming(&self, limit: usize) -> Vec<(NameId, Site, Duration)> {
        let (now, table) = (self.time.now(), self.table.lock());
        let describe = |((due, _), timed): (&TimerKey, &Timed)| {
            (timed.name, timed.site, Duration::from_nanos(due.saturating_sub(now)))
        };
        table.entries.iter().take(limit).map(describe).collect()
    }
}

pub(in crate::engine) struct LockedTimers<'a> {
    table: MutexGuard<'a, Table>,
    next_due: &'a AtomicU64,
}

impl LockedTimers<'_> {
    pub(in crate::engine) fn len(&self) -> usize {
        self.table.entries.len()
    }

    /// The key for a task that is about to be inserted.
    #[inline]
    pub(in crate::engine) fn new_key(&mut self, due: Time) -> TimerKey {
        self.table.last_id += 1;
        (due, self.table.last_id)
    }

    #[inline(always)]
    pub(in crate::engine) fn insert(&mut self, key @ (due, _): TimerKey, timed: Timed) -> Watcher {
        let table = &mut *self.table;
        table.outstanding += usize::from(timed.repeat == Repeat::Once);
        table.entries.insert(key, timed);
        self.next_due.store(table.earliest(), Release);
        if due >= table.watched_until() {
            return Watcher::Present;
        }
        table.asked_for = table.asked_for.min(due);
        Watcher::Needed
    }

    #[inline(always)]
    pub(in crate::engine) fn remove(&mut self, key: TimerKey) -> Option<Timed> {
        let table = &mut *self.table;
        let timed = table.entries.remove(&key)?;
        table.outstanding -= usize::from(timed.repeat == Repeat::Once);
        self.next_due.store(table.earliest(), Release);
        Some(timed)
    }

    /// Up to a batch of the keys from `first` on.
    pub(in crate::engine) fn keys_from(&self, first: TimerKey) -> impl Iterator<Item = (TimerKey, &Timed)> {
        self.table.entries.range(first..).take(BATCH).map(|(key, timed)| (*key, timed))
    }

    /// Up to a batch of the jobs from the id `first` on.
    pub(in crate::engine) fn jobs_from(&self, first: u64) -> Vec<(u64, Arc<Periodic>)> {
        self.table.jobs.range(first..).take(BATCH).map(|(id, job)| (*id, job.clone())).collect()
    }

    /// `make` is given the new job's id.
    pub(in crate::engine) fn add_job(
        &mut self,
        health: JobHealth,
        make: impl FnOnce(u64) -> Periodic,
    ) -> Arc<Periodic> {
        let id = self.table.health.open(health);
        let job = Arc::new(make(id));
        self.table.jobs.insert(id, job.clone());
        self.table.outstanding += 1;
        job
    }

    /// Its health stays on record until that is closed too.
    pub(in crate::engine) fn remove_job(&mut self, id: u64) {
        self.table.jobs.remove(&id);
        self.table.outstanding -= 1;
    }

    pub(in crate::engine) fn health(&mut self) -> &mut JobHealthTable {
        &mut self.table.health
    }
}

/// A worker's promise to wake at a time. Dropping it takes that back.
pub(in crate::engine) struct Watch<'a> {
    timers: &'a Timers,
    until: Time,
}

impl Watch<'_> {
    pub(in crate::engine) fn deadline(&self) -> Deadline {
        self.timers.time.deadline(self.until)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut table = self.timers.table.lock();
        if let Some(place) = table.watched.iter().position(|&until| until == self.until) {
            table.watched.swap_remove(place);
        }
    }
}
