//! What a map and a scope have in common: offering tasks without losing any, and waiting for them.
//!
//! A worker that waits for a batch of its own pool may be the only one that could run it. So it runs the batch's queued
//! tasks itself, and those that find no room. It runs no others, since any of them could take long, or need a lock that
//! the waiting task holds.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::submit::NO_CUTOFF;
use super::{Cutoff, ThreadPool};
use crate::clock::Stamp;
use crate::config::Rejection;
use crate::engine::Engine;
use crate::engine::admission::{self, Refused, refusal, waiting};
use crate::label::RejectAction;
use crate::sync::{Deadline, Mutex, Waiter};
use crate::task::{Entry, Owner, Rejected, RunContext, Site, TaskHandle, Tracked, Wait, Whereabouts};

/// How often a waiting worker looks for tasks of its batch that were added, or given their turn, by another thread.
const LOOK_AGAIN: Duration = Duration::from_millis(10);
/// The longest that a caller sleeps on when it could go on, so as to be woken once for many short tasks.
const LONGEST_NAP: Duration = Duration::from_millis(2);

pub(super) struct Batch {
    pool: ThreadPool,
    /// The builder's own policy, which takes the place of waiting for room.
    rejection: Option<Rejection>,
    /// The tasks that workers have offered, and that may not have started.
    unstarted: Mutex<VecDeque<Unstarted>>,
}

struct Unstarted {
    task: Arc<dyn Tracked>,
    submitted: (Site, Stamp),
}

/// One task of a batch. Only its owner waits for it, since a task wakes one waiter.
pub(super) struct Member<T> {
    pub(super) handle: TaskHandle<T>,
    submitted: (Site, Stamp),
}

impl<T> Member<T> {
    pub(super) fn new(handle: TaskHandle<T>, site: Site) -> Self {
        Self { handle, submitted: (site, Stamp::now()) }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.handle.control().is_published()
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.handle.control().whereabouts(), Whereabouts::Waiting { .. })
    }

    /// Has the task's end unpark this thread.
    pub(super) fn listen(&self) {
        self.handle.control().set_waiter(Some(Waiter::this_thread()));
    }

    /// Sleeps until the task has ended, for a moment at most.
    pub(super) fn nap(&self) {
        self.listen();
        Deadline::after(LONGEST_NAP).park_until(|| self.has_ended().then_some(()));
    }
}

/// What became of an offer.
pub(super) enum Offer {
    Taken,
    /// Nothing has been counted, and it can be offered again.
    NoRoom(Refused),
    Rejected(Rejected),
}

/// Which queued tasks of its batch a waiting worker runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Help {
    All,
    /// The one that it waits for, and others only while that is held behind them. Another might wait for the waiter.
    AsNeeded,
}

impl Batch {
    pub(super) fn new(pool: &ThreadPool, rejection: Option<Rejection>) -> Self {
        Self { pool: pool.clone(), rejection, unstarted: Mutex::default() }
    }

    pub(super) fn engine(&self) -> &Engine {
        &self.pool.0
    }

    pub(super) fn has_own_policy(&self) -> bool {
        self.rejection.is_some()
    }

    pub(super) fn is_on_worker(&self) -> bool {
        RunContext::current_worker().is_some_and(|worker| worker.pool == self.engine().id)
    }

    /// Offers the entry of `member` once.
    pub(super) fn offer<T>(&self, member: &Member<T>, entry: Entry) -> Offer {
        let engine = self.engine();
        let offer = match &self.rejection {
            Some(policy) => self
                .pool
                .offer(&mut entry.into(), Some(policy), NO_CUTOFF)
                .map_or_else(Offer::Rejected, |()| Offer::Taken),
            None => self.judge(admission::offer(engine, entry).or_else(|refused| match refused.obstacle {
                Some(_) => engine.run_unqueued(refused),
                None => Err(refused),
            })),
        };
        if matches!(offer, Offer::Taken) && self.is_on_worker() {
            self.note_unstarted(member);
        }
        offer
    }

    /// Offers a task that found no room until it is taken or rejected, or the cutoff has passed.
    pub(super) fn wait_for_room<T>(&self, member: &Member<T>, mut refused: Refused, cutoff: Cutoff<'_>) -> Offer {
        if !self.is_on_worker() {
            return self.judge(waiting::offer_blocking(self.engine(), refused, cutoff));
        }
        // It is not this task's turn, and the turn may be with an earlier one of the batch.
        while !cutoff().has_passed() {
            if !self.run_any() {
                Deadline::after(LOOK_AGAIN).park();
            }
            match self.offer(member, refused.entry) {
                Offer::NoRoom(again) => refused = again,
                settled => return settled,
            }
        }
        Offer::NoRoom(refused)
    }

    fn judge(&self, answer: Result<(), Refused>) -> Offer {
        match answer {
            Ok(()) => Offer::Taken,
            Err(refused) if refused.obstacle.is_some() => Offer::NoRoom(refused),
            Err(refused) => {
                refusal::report_missing_worker(self.engine(), refused.reason);
                Offer::Rejected(refusal::reject(self.engine(), refused, RejectAction::Returned))
            }
        }
    }

    /// Blocks until one of `members` has ended. There is at least one.
    pub(super) fn wait_for_any<'a, T: 'a>(&self, members: impl Iterator<Item = &'a Member<T>> + Clone, help: Help) {
        let has_ended = || members.clone().any(Member::has_ended);
        let is_on_worker = self.is_on_worker();
        let may_run_others = || help == Help::All || members.clone().any(Member::is_waiting);
        let run = |member: &Member<T>| self.run(&member.handle.task(), member.submitted);
        while !has_ended() {
            if is_on_worker && (members.clone().any(run) || may_run_others() && self.run_any()) {
                continue;
            }
            members.clone().for_each(Member::listen);
            let awaited = || members.clone().map(|member| Arc::downgrade(&member.handle.task())).collect();
            let _wait = RunContext::begin_wait(|| Wait::Tasks(awaited()));
            let can_help = || {
                members.clone().any(|member| self.is_queued(&*member.handle.task()))
                    || may_run_others() && self.unstarted.lock().iter().any(|other| self.is_queued(&*other.task))
            };
            while !has_ended() {
                if is_on_worker { Deadline::after(LOOK_AGAIN) } else { Deadline::Never }.park();
                if is_on_worker && can_help() {
                    break;
                }
            }
        }
    }

    fn note_unstarted<T>(&self, member: &Member<T>) {
        let mut unstarted = self.unstarted.lock();
        while unstarted.front().is_some_and(|first| !self.is_waiting(&*first.task)) {
            unstarted.pop_front();
        }
        unstarted.push_back(Unstarted { task: member.handle.task(), submitted: member.submitted });
    }

    /// Whether it waits in this pool. A rejection handler may have given it to another.
    fn is_waiting(&self, task: &dyn Tracked) -> bool {
        matches!(task.control().whereabouts(), Whereabouts::Waiting { pool, .. } if pool == self.engine().id)
    }

    fn is_queued(&self, task: &dyn Tracked) -> bool {
        self.is_waiting(task) && task.control().tag_in_queue().is_some()
    }

    fn run(&self, task: &Arc<dyn Tracked>, submitted: (Site, Stamp)) -> bool {
        self.is_waiting(&**task) && self.engine().run_inline(task, submitted)
    }

    /// Runs one of the batch's queued tasks on this worker. False if none could start.
    pub(super) fn run_any(&self) -> bool {
        let listed = self.unstarted.lock().len();
        for next in std::iter::from_fn(|| self.unstarted.lock().pop_front()).take(listed) {
            if self.run(&next.task, next.submitted) {
                return true;
            }
            if self.is_waiting(&*next.task) {
                self.unstarted.lock().push_back(next);
            }
        }
        false
    }
}
