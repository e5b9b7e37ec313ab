//! The ways out of a pool other than running: cancelled, evicted, expired and drained.
//!
//! Each has two halves. The first counts the task and frees its place, and runs no user code. The second tells the
//! observers, drops the closure and resolves the handle.

use super::Core;
use crate::event::{EventKind, Posted};
use crate::queue::Husks;
use crate::sync::yield_now;
use crate::task::{Body, Claim, Entry, NameId, Owner, Task, Tracked, Unrun};

/// A task between the two halves.
pub(super) struct Removed {
    pub(super) entry: Entry,
    pub(super) why: Unrun,
    pub(super) news: Vec<Posted>,
    /// False for a periodic job between runs, which is no task yet.
    pub(super) was_counted: bool,
}

impl Core {
    pub(super) fn record_unrun(&self, name: NameId, why: Unrun) -> Option<Posted> {
        let outcome = why.outcome();
        self.ledger.count_unrun(name, outcome);
        (outcome.is_notable() || self.hub.has_listeners()).then(|| {
            let task = self.names().label(name);
            self.hub.post(EventKind::TaskFinished { task, outcome, run_time: Default::default(), message: None })
        })
    }

    /// The first half, for a task that holds a ticket.
    pub(super) fn vacate(&self, name: NameId, why: Unrun) -> Option<Posted> {
        let posted = self.record_unrun(name, why);
        self.gate.release();
        posted
    }

    /// The first half, for an entry popped from the queue. Gives it back if its task was withdrawn already.
    pub(super) fn remove(&self, entry: Entry, why: Unrun) -> Result<Removed, Entry> {
        if matches!(&entry.body, Body::Tracked(task) if task.control().withdraw().is_none()) {
            self.queue.note_removed(1);
            return Err(entry);
        }
        let news = self.vacate(entry.name(), why).into_iter().collect();
        Ok(Removed { entry, why, news, was_counted: true })
    }

    /// The second half. Gives the task back if `keep`.
    pub(super) fn conclude(&self, removed: Removed, keep: bool) -> Option<Task> {
        let Removed { mut entry, why, news, was_counted } = removed;
        self.room.wake_heads(&self.shield);
        self.announce(news);
        if let Body::Tracked(task) = &entry.body {
            if let Some(job) = task.abandon(why, keep, &self.shield) {
                entry.body = Body::Plain(job);
            }
        }
        let kept = self.shield.keep_or_discard(keep, entry).map(|entry| Task::from_entry(entry, self.names()));
        if was_counted {
            self.settle_elsewhere();
        }
        self.try_terminate();
        kept
    }

    /// The second half, for a task whose handle was resolved before it got here.
    pub(super) fn write_off(&self, (husk, posted): (Entry, Option<Posted>)) {
        self.room.wake_heads(&self.shield);
        self.announce(posted);
        self.shield.discard(husk);
        self.settle_elsewhere();
        self.try_terminate();
    }

    /// Takes out everything that waits, for as long as `wanted`. If `keep`, gives it back in the order it would have run.
    pub(super) fn drain_while(&self, wanted: impl Fn() -> bool, keep: bool) -> Vec<Task> {
        // First, so that nothing falls due behind the loop's back.
        let not_yet_due = self.sweep_timer(Unrun::Drained, |_| true);
        let mut tasks = Vec::new();
        while wanted() && self.gate.pending() > 0 {
            match self.queue.pop().map(|entry| self.remove(entry, Unrun::Drained)) {
                Some(Ok(removed)) => tasks.extend(self.conclude(removed, keep)),
                Some(Err(husk)) => self.shield.discard(husk),
                // The gate's rule 1: the holder of a ticket is about to push or to release.
                None => yield_now(),
            }
        }
        tasks.extend(not_yet_due.into_iter().filter_map(|removed| self.conclude(removed, keep)));
        tasks
    }

    pub(crate) fn purge(&self) {
        self.discard_husks(self.queue.compact());
    }

    pub(super) fn discard_husks(&self, husks: Husks) {
        husks.into_iter().for_each(|husk| self.shield.discard(husk));
    }
}

impl Owner for Core {
    fn let_go(&self, task: &dyn Tracked, claim: &Claim, why: Unrun) {
        if claim.timer_key.is_some_and(|key| self.unschedule(key, why)) {
            return;
        }
        let posted = self.vacate(claim.name, why);
        let is_crowded = self.queue.note_death(self.gate.depth());
        self.room.wake_heads(&self.shield);
        self.announce(posted);
        task.abandon(why, false, &self.shield);
        if is_crowded {
            self.purge();
        }
        self.settle_elsewhere();
        self.try_terminate();
    }
}
