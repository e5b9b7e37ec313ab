//! The pool's helper thread. It enforces timeouts, retries a failed spawn, and runs user code on behalf of the monitor,
//! which must never run any. A pool that needs none of that never starts it.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use crate::clock::Stamp;
use crate::engine::Engine;
use crate::engine::completion::{self, Disposal};
use crate::engine::limits::Sizes;
use crate::engine::workers::{Role, recovery, spawn};
use crate::event::{EventKind, PendingEvent};
use crate::label::StartFailure;
use crate::queue::Visit;
use crate::sync::{Acquire, AtomicBool, Deadline, Mutex, Release, Thread, thread};
use crate::task::{DropReason, Entry, Permit, Tracked, withdraw};

/// If an observer blocks the watchdog, events past this many are dropped.
const MOST_CHORES: usize = 1024;
/// After this many expiries in a row, the other deadlines get a look.
const EXPIRIES_AT_ONCE: usize = 64;

/// Something that the watchdog does for a thread that must not run user code.
pub(in crate::engine) enum Chore {
    Notify(PendingEvent),
    /// The pool may have more workers than it had.
    Grow,
}

#[derive(Default)]
pub(in crate::engine) struct Watchdog {
    is_started: AtomicBool,
    starting: Mutex<()>,
    inbox: Mutex<Inbox>,
}

#[derive(Default)]
struct Inbox {
    /// Set once it runs.
    thread: Option<Thread>,
    chores: VecDeque<Chore>,
    is_closed: bool,
}

enum Next {
    Do(Chore),
    Watch,
    Exit,
}

impl Watchdog {
    #[inline]
    pub(in crate::engine) fn is_started(&self) -> bool {
        self.is_started.load(Acquire)
    }

    fn ensure_started(&self, start: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        if !self.is_started() {
            let _starting = self.starting.lock();
            if !self.is_started() && !self.inbox.lock().is_closed {
                start()?;
                self.is_started.store(true, Release);
            }
        }
        Ok(())
    }

    fn change_and_wake<T>(&self, change: impl FnOnce(&mut Inbox) -> T) -> T {
        let mut inbox = self.inbox.lock();
        let result = change(&mut inbox);
        if let Some(thread) = &inbox.thread {
            thread.unpark();
        }
        result
    }

    fn next(&self) -> Next {
        let mut inbox = self.inbox.lock();
        inbox.thread.get_or_insert_with(thread::current);
        inbox.chores.pop_front().map_or(if inbox.is_closed { Next::Exit } else { Next::Watch }, Next::Do)
    }

    /// Has the thread exit once its chores are done.
    pub(in crate::engine) fn close(&self) {
        self.change_and_wake(|inbox| inbox.is_closed = true);
    }
}

pub(in crate::engine) fn ensure_started(engine: &Engine) -> io::Result<()> {
    engine.watchdog.ensure_started(|| {
        let shared = engine.shared();
        spawn::start_helper(engine, Role::Watchdog, move || run(&shared))
    })
}

/// False if the task has a timeout, and there is no thread to enforce it.
#[inline]
pub(in crate::engine) fn can_enforce_timeouts(engine: &Engine, entry: &Entry, sizes: Sizes) -> bool {
    let may_have_some = sizes.has_timeouts() || !entry.attachments.own_timeouts().is_none();
    !may_have_some || engine.watchdog.is_started() || start_for(engine, entry)
}

#[cold]
fn start_for(engine: &Engine, entry: &Entry) -> bool {
    let has_none = entry.attachments.own_timeouts().or(engine.deadlines.current()).is_none();
    let report = |error| spawn::report_failure(engine, StartFailure::Spawn, Some(format!("the watchdog: {error}")));
    has_none || !engine.state.word.load().is_running() || ensure_started(engine).map_err(report).is_ok()
}

/// Has the watchdog look no later than `deadline`, which has been published (rule 2). Runs no user code.
#[inline]
pub(in crate::engine) fn look_by(engine: &Engine, deadline: Stamp) {
    if engine.deadlines.lower_next_look(deadline) {
        wake(engine);
    }
}

#[cold]
fn wake(engine: &Engine) {
    // Admission has started it, unless a timeout was set during that very offer. If it fails now, the next offer tries.
    ensure_started(engine).ok();
    engine.watchdog.change_and_wake(|_| ());
}

/// Gives a waiting task a deadline of its own.
#[cold]
pub(in crate::engine) fn expire_at(engine: &Engine, at: Stamp, task: &Arc<dyn Tracked>) {
    let mut expiry = Some(engine.deadlines.own.add(at, task));
    // Kept with the task, so that it goes when the task starts or is withdrawn.
    if task.control().relocate(|_, attachments| attachments.extras_mut().expiry = expiry.take()) {
        look_by(engine, at);
    }
}

/// Call after the pool's timeouts may have changed.
pub(in crate::engine) fn review_timeouts(engine: &Engine) {
    if engine.deadlines.periods().len() == 1 {
        return;
    }
    // A task that has a permit and is not yet pushed races the change, so either period is right for it.
    let next = engine.capacity.next_permit();
    let oldest = engine.queue.peek(1, |entry| entry.tag.permit()).into_iter().min();
    engine.deadlines.forget_periods_before(oldest.unwrap_or(next));
    if oldest.is_some() && engine.watchdog.is_started() {
        look_by(engine, Stamp::now());
    }
}

/// Records an event now, and leaves it to the watchdog to tell the observers and the log. Runs no user code.
pub(crate) fn emit_later(engine: &Engine, kind: EventKind) {
    notify_later(engine, engine.events.record(kind));
}

pub(in crate::engine) fn notify_later(engine: &Engine, event: PendingEvent) {
    if engine.events.has_audience() && !delegate(engine, Chore::Notify(event)) {
        engine.events.count_dropped();
    }
}

/// False if the watchdog cannot start, or is too far behind. A pool that has ended ignores chores.
pub(in crate::engine) fn delegate(engine: &Engine, chore: Chore) -> bool {
    let add = |inbox: &mut Inbox| {
        let has_room = inbox.chores.len() < MOST_CHORES;
        inbox.chores.extend((has_room && !inbox.is_closed).then_some(chore));
        has_room
    };
    ensure_started(engine).is_ok() && engine.watchdog.change_and_wake(add)
}

fn run(engine: &Engine) {
    loop {
        match engine.watchdog.next() {
            Next::Do(Chore::Notify(event)) => engine.notify([event]),
            Next::Do(Chore::Grow) => {
                engine.blocked.wake_all(&engine.guard);
                spawn::start_for_backlog(engine, 0);
            }
            Next::Watch => match (engine.deadlines.next_look(), Stamp::now()) {
                (Stamp::NEVER, _) => Deadline::Never.park(),
                (at, now) if at > now => Deadline::after(at.since(now)).park(),
                (_, now) => engine.deadlines.look_with(|| enforce_all(engine, now)),
            },
            Next::Exit => return,
        }
    }
}

/// Acts on what is due, and gives the earliest deadline that is left.
fn enforce_all(engine: &Engine, now: Stamp) -> Stamp {
    // The runs first: that needs no user code, which could block.
    let runs = interrupt_overdue_runs(engine, now);
    [
        runs,
        expire_by_own_timeouts(engine, now),
        expire_by_pool_timeouts(engine, now),
        recovery::retry_if_due(engine, now),
    ]
    .into_iter()
    .fold(Stamp::NEVER, Stamp::min)
}

fn interrupt_overdue_runs(engine: &Engine, now: Stamp) -> Stamp {
    let deadlines = engine.workers.list().into_iter().map(|worker| {
        worker.run_deadline.enforce(now, || {
            if let Some(task) = worker.counters.running() {
                engine.counters.count_run_timeout(task.name);
            }
            worker.context.interrupter().interrupt();
        })
    });
    deadlines.fold(Stamp::NEVER, Stamp::min)
}

fn expire_by_own_timeouts(engine: &Engine, now: Stamp) -> Stamp {
    for _ in 0..EXPIRIES_AT_ONCE {
        match engine.deadlines.own.pop_due(now) {
            Ok(task) => _ = task.upgrade().map(|task| withdraw(&*task, DropReason::Expired)),
            Err(next) => return next,
        }
    }
    now
}

/// Within one lane and one period, tasks expire in the order that they are queued in, so only the first is looked at.
fn expire_by_pool_timeouts(engine: &Engine, now: Stamp) -> Stamp {
    let (periods, mut earliest) = (engine.deadlines.periods(), Stamp::NEVER);
    let ends = periods.iter().skip(1).map(|later| later.first).chain([None]);
    for (period, end) in periods.iter().zip(ends) {
        let Some(timeout) = period.timeouts.queue else { continue };
        for lane in engine.queue.lanes() {
            let deadline = |entry: &Entry| entry.stamp.plus(timeout);
            earliest = earliest.min(expire_in_lane(engine, lane, (period.first, end), deadline, now));
        }
    }
    earliest
}

fn expire_in_lane(
    engine: &Engine,
    lane: usize,
    (first, end): (Option<Permit>, Option<Permit>),
    deadline: impl Fn(&Entry) -> Stamp,
    now: Stamp,
) -> Stamp {
    for _ in 0..EXPIRIES_AT_ONCE {
        let mut next = Stamp::NEVER;
        let overdue = engine.queue.scan(lane, first, |entry| match deadline(entry) {
            _ if end.is_some_and(|end| entry.tag.permit() >= end) => Visit::Stop,
            _ if entry.tag.has_own_expiry() => Visit::Continue,
            at if at <= now => Visit::Remove,
            at => {
                next = at;
                Visit::Stop
            }
        });
        let Some(entry) = overdue else { return next };
        if let Some(expired) = completion::remove_from_queue(engine, entry, DropReason::Expired) {
            expired.finish(engine, Disposal::Drop);
        }
    }
    now
}
