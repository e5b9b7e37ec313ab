//! The tasks of one scope, from their offer until nothing of their closures is left.
//!
//! The scope itself hears of each task's end, so nothing depends on what becomes of a [`ScopedHandle`](super::ScopedHandle).
//!
//! The pool gets each closure as a [`Loan`], which the scope can recall. That is needed when the pool hands it out as a
//! [`Task`](crate::Task), which its receiver may keep for ever. Safety does not depend on it: without the recall the
//! scope would wait for that `Task` (see `raw::lender`).

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::{Arc, OnceLock};
use std::task::Wake;

use super::ScopeError;
use super::backlog::{Backlog, Line};
use crate::callback::catch;
use crate::config::Rejection;
use crate::engine::admission::Refused;
use crate::engine::{Engine, help, refusal, waiting};
use crate::label::RejectReason;
use crate::pool::batch::{self, Offer, TASKS_TRIED};
use crate::pool::submit::NO_CUTOFF;
use crate::pool::{Description, ThreadPool};
use crate::raw::{Loan, Recall};
use crate::sync::{Deadline, Mutex, Signal, Waiter};
use crate::task::{DropReason, with_handle, withdraw};
use crate::task::{Entry, Interrupter, JoinError, Panic, Rejected, RunContext, Site, TaskHandle, Tracked, Whereabouts};

/// A caller that waits for room is woken once for up to this many tasks.
const TASKS_PER_WAKE_UP: usize = 256;
/// A task that has opened a scope waits for some of its tasks once this many have found no room.
const MOST_KEPT_FOR_A_TASK: usize = 1024;

/// Rises with each task of a scope.
pub(super) type TaskId = u64;

pub(super) struct Tasks {
    pool: ThreadPool,
    /// The builder's own policy, which takes the place of waiting for room.
    rejection: Option<Rejection>,
    /// The thread that opened the scope, and the run that it was in.
    opener: (usize, Option<Interrupter>),
    shared: Arc<Shared>,
    backlog: OnceLock<Arc<Backlog>>,
}

#[derive(Default)]
struct Shared {
    ledger: Mutex<Ledger>,
    changed: Signal,
}

#[derive(Default)]
struct Ledger {
    last_id: TaskId,
    unfinished: BTreeMap<TaskId, (TaskHandle<()>, Member)>,
    /// The tasks that went wrong, until they are joined or counted in `Failures`.
    failed: BTreeMap<TaskId, (JoinError, Member)>,
    /// Those of them that have no handle, and so are the scope's to count.
    unheard: Vec<TaskId>,
    /// The opener is woken once no more than this many are unfinished.
    wake_at: usize,
    first_panic: Option<Panic>,
    unrun: Option<ScopeError>,
}

struct Member {
    recall: Recall,
    /// Why the pool refused it, if it did.
    refusal: Option<RejectReason>,
    has_handle: bool,
    is_awaited: bool,
}

/// The waiter of one task.
struct Ended(Arc<Shared>, TaskId);

impl Wake for Ended {
    fn wake(self: Arc<Self>) {
        let (Self(shared, id), ledger) = (&*self, &mut self.0.ledger.lock());
        let (handle, member) = ledger.unfinished.remove(id).expect("a task ends once");
        let mut is_news = member.is_awaited || ledger.unfinished.len() == ledger.wake_at;
        if let Err(error) = handle.join() {
            is_news = true;
            ledger.unheard.extend((!member.has_handle).then_some(*id));
            ledger.failed.insert(*id, (error, member));
        }
        if is_news {
            shared.changed.notify_all();
        }
    }
}

impl Shared {
    fn reject(&self, engine: &Engine, id: TaskId, rejected: Rejected) {
        self.ledger.lock().unfinished.entry(id).and_modify(|(_, member)| member.refusal = Some(rejected.reason()));
        engine.guard.discard(rejected);
    }
}

/// Tells this thread from every other that is alive.
fn this_thread() -> usize {
    crate::sync::per_thread! {
        static MARK: u8 = 0;
    }
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl Tasks {
    pub(super) fn new(pool: &ThreadPool, rejection: Option<Rejection>) -> Self {
        let opener = (this_thread(), RunContext::current_run());
        Self { pool: pool.clone(), rejection, opener, shared: Arc::default(), backlog: OnceLock::new() }
    }

    pub(super) fn engine(&self) -> &Engine {
        &self.pool.0
    }

    pub(super) fn start(&self, loan: Loan, description: Description, site: Site, has_handle: bool) -> TaskId {
        let member = Member { recall: loan.recall(), refusal: None, has_handle, is_awaited: false };
        let (body, handle) = with_handle(move || loan.run());
        let (task, mut ledger) = (handle.task(), self.shared.ledger.lock());
        ledger.last_id += 1;
        let (id, has_unheard) = (ledger.last_id, !ledger.unheard.is_empty());
        ledger.unfinished.insert(id, (handle, member));
        drop(ledger);
        task.control().set_waiter(Some(Waiter::Future(Arc::new(Ended(self.shared.clone(), id)).into())));
        self.place(id, batch::entry(&self.pool.0, description, body, site));
        // A rejection handler has kept it, and may never run it.
        if self.rejection.is_some() && task.control().whereabouts() == Whereabouts::Elsewhere {
            withdraw(&*task, DropReason::Cancelled);
        }
        if has_unheard {
            self.count_failures(|ledger| std::mem::take(&mut ledger.unheard));
        }
        id
    }

    /// Only the opener ever waits here, since the scope's tasks may be all that could make room.
    fn place(&self, id: TaskId, entry: Entry) {
        let (engine, kept) = (&*self.pool.0, || self.backlog.get().map_or(0, |backlog| backlog.len()));
        let is_opener = || self.opener == (this_thread(), RunContext::current_run());
        let may_block = || is_opener() && !batch::is_in_task();
        let line = Line::of(&entry);
        let is_behind = || self.backlog.get().is_some_and(|backlog| backlog.has(line));
        if kept() > 0 && is_opener() {
            self.wait(
                Deadline::Never,
                None,
                || if may_block() { !is_behind() } else { kept() <= MOST_KEPT_FOR_A_TASK },
            );
        }
        if is_behind() && !may_block() {
            return self.backlog().push(id, entry);
        }
        let offer = match batch::offer(&self.pool, entry, self.rejection.as_ref()) {
            Offer::NoRoom(refused) if may_block() => self.wait_for_room(refused),
            offer => offer,
        };
        match offer {
            Offer::Taken => {}
            Offer::NoRoom(refused) => self.backlog().push(id, refused.entry),
            Offer::Rejected(rejected) => self.shared.reject(engine, id, rejected),
        }
    }

    /// First naps while the workers have plenty of this scope's tasks ahead of them, so as not to be woken for each place.
    fn wait_for_room(&self, refused: Refused) -> Offer {
        let _driving = self.pool.0.begin_wait();
        let (engine, mut ledger) = (&*self.pool.0, self.shared.ledger.lock());
        let ahead = ledger.unfinished.len().saturating_sub(1 + engine.most_threads());
        ledger.wake_at = ledger.unfinished.len() - (ahead / 2).min(TASKS_PER_WAKE_UP);
        let wake_at = ledger.wake_at;
        drop(ledger);
        self.wait(Deadline::after(batch::LONGEST_NAP), None, || self.shared.ledger.lock().unfinished.len() <= wake_at);
        self.shared.ledger.lock().wake_at = 0;
        match batch::offer(&self.pool, refused.entry, None) {
            Offer::NoRoom(refused) => batch::judge(engine, waiting::offer_blocking(engine, refused, NO_CUTOFF)),
            offer => offer,
        }
    }

    fn backlog(&self) -> &Arc<Backlog> {
        self.backlog.get_or_init(|| {
            let (engine, shared) = (self.pool.0.0.clone(), self.shared.clone());
            Backlog::new(engine.clone(), move |id, refused: Option<Refused>| {
                refused
                    .into_iter()
                    .for_each(|refused| shared.reject(&engine, id, refusal::give_back(&engine, refused)));
                shared.changed.notify_all();
            })
        })
    }

    /// Blocks until `is_done`. A worker meanwhile runs the task `only`, or else any: it could not go on without them.
    fn wait(&self, deadline: Deadline, only: Option<TaskId>, is_done: impl Fn() -> bool) {
        let _driving = self.pool.0.begin_wait();
        let tasks = |most: usize, wanted: fn(&dyn Tracked) -> bool| -> Vec<_> {
            let ledger = self.shared.ledger.lock();
            let all = ledger.unfinished.range(only.unwrap_or(0)..=only.unwrap_or(TaskId::MAX));
            all.map(|(id, (handle, _))| (*id, handle.task())).filter(|(_, task)| wanted(&**task)).take(most).collect()
        };
        let oldest = || Vec::from_iter(tasks(1, |_| true).into_iter().map(|(_, task)| task));
        let help = || {
            let (mut is_any_queued, is_unstarted) = (false, |task: &dyn Tracked| !task.control().has_started());
            tasks(TASKS_TRIED, is_unstarted).into_iter().any(|(id, task)| {
                // One at a time, so that the queue never grows far past its capacity.
                let has_moved = !is_any_queued && self.backlog.get().is_some_and(|backlog| backlog.insist_on(id));
                is_any_queued |= matches!(task.control().whereabouts(), Whereabouts::Waiting(_));
                help::towards(&self.pool.0, &*task) || has_moved
            }) || oldest().iter().any(|task| help::towards(&self.pool.0, &**task))
        };
        batch::wait(deadline, is_done, help, || (self.shared.changed.listen(Waiter::this_thread()), oldest()));
    }

    pub(super) fn join(&self, id: TaskId) -> Result<(), JoinError> {
        self.shared.ledger.lock().unfinished.entry(id).and_modify(|(_, member)| member.is_awaited = true);
        self.wait(Deadline::Never, Some(id), || !self.shared.ledger.lock().unfinished.contains_key(&id));
        let Some((error, member)) = self.shared.ledger.lock().failed.remove(&id) else { return Ok(()) };
        self.pool.0.guard.call(|| member.recall.drop_closure());
        Err(error)
    }

    /// Leaves the task, and any failure of it, to the scope.
    pub(super) fn detach(&self, id: TaskId) {
        let ledger = &mut *self.shared.ledger.lock();
        ledger.unfinished.entry(id).and_modify(|(_, member)| member.has_handle = false);
        if ledger.failed.contains_key(&id) {
            ledger.unheard.push(id);
            self.shared.changed.notify_all();
        }
    }

    /// Keeps the failures of the chosen tasks for the scope's end, and frees what is left of them.
    fn count_failures(&self, choose: impl FnOnce(&mut Ledger) -> Vec<TaskId>) {
        let chosen = choose(&mut self.shared.ledger.lock());
        for id in chosen {
            let mut ledger = self.shared.ledger.lock();
            let Some((error, Member { recall, refusal, .. })) = ledger.failed.remove(&id) else { continue };
            let mut later_panic = None;
            match error {
                JoinError::Panicked(panic) if ledger.first_panic.is_some() => later_panic = Some(panic),
                JoinError::Panicked(panic) => ledger.first_panic = Some(panic),
                first => ledger.unrun.get_or_insert(ScopeError { unrun: 0, first, refusal }).unrun += 1,
            }
            drop(ledger);
            self.pool.0.guard.discard(later_panic);
            self.pool.0.guard.call(|| recall.drop_closure());
        }
    }

    /// Blocks until every task has ended, with those that they start meanwhile.
    pub(super) fn finish(&self) {
        // Only a manual pool's wait panics. The tasks must still end, since they borrow from what is about to unwind.
        if let Err(payload) = catch(|| self.wait_for_all()) {
            let tasks = Vec::from_iter(self.shared.ledger.lock().unfinished.values().map(|(handle, _)| handle.task()));
            tasks.iter().for_each(|task| _ = withdraw(&**task, DropReason::Cancelled));
            resume_unwind(payload);
        }
    }

    fn wait_for_all(&self) {
        let state =
            |ledger: &Ledger| (ledger.unfinished.is_empty(), ledger.unheard.is_empty(), ledger.failed.is_empty());
        loop {
            // Failures first: a task that is running may wait for what the closure of one that never will holds.
            self.wait(Deadline::Never, None, || !matches!(state(&self.shared.ledger.lock()), (false, true, _)));
            let now = state(&self.shared.ledger.lock());
            match now {
                (_, false, _) | (false, ..) => self.count_failures(|ledger| std::mem::take(&mut ledger.unheard)),
                // Their handles were forgotten, or are owned by closures that never ran.
                (true, true, false) => self.count_failures(|ledger| ledger.failed.keys().copied().collect()),
                (true, true, true) => return,
            }
        }
    }

    /// After `finish`. Resumes the first panic, if there was one.
    pub(super) fn outcome(&self) -> Result<(), ScopeError> {
        let Ledger { first_panic, unrun, .. } = std::mem::take(&mut *self.shared.ledger.lock());
        if let Some(panic) = first_panic {
            resume_unwind(panic.into_payload());
        }
        unrun.map_or(Ok(()), Err)
    }
}
