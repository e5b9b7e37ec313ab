//! The executor behind both kinds of pool. `docs/architecture.md` follows a task through it.
//!
//! [`Engine`] only holds the components together: those in [`parts`], the queue and the timers. The other files drive
//! them, with free functions that take the engine. Calls go one way, from the top of this list down:
//!
//! | drivers | job |
//! |---|---|
//! | `manual` | What a test does for a pool that has no threads |
//! | `build`, `waits`, `shutdown`, `reconfigure`, `owner` | What the pool's users and a task's handle ask for |
//! | `worker`, `watchdog`, `help`, `circle` | The pool's threads, and a worker that waits for a task |
//! | `waiting`, `refusal`, `admission`, `overload`, `holding::schedule` | Taking a task in |
//! | `release`, `spawn`, `drain` | Finding workers for what may run |
//! | `completion`, `lifecycle` | The end of a task, and of the pool |
//! | `evidence`, `incident`, `process_exit`, `snapshot`, `watch`, `helper`, `holding::promote` | Reading the pool, and telling other threads |
//!
//! No user code runs under a lock. Where locks nest, the order is: the settings, the timers or the turns, a start's hand-over,
//! the worker set, a periodic job, the tombstone sweep, a lane's head, its tail, a task's control, and then all others.

pub(crate) mod admission;
mod build;
mod circle;
mod completion;
mod drain;
pub(crate) mod evidence;
pub(crate) mod help;
pub(crate) mod helper;
pub(crate) mod holding;
mod incident;
pub(crate) mod lifecycle;
pub(crate) mod manual;
mod overload;
mod owner;
mod parts;
mod process_exit;
pub(crate) mod reconfigure;
pub(crate) mod refusal;
mod release;
pub(crate) mod shutdown;
pub(crate) mod snapshot;
pub(crate) mod spawn;
pub(crate) mod waiting;
pub(crate) mod waits;
pub(crate) mod watch;
mod watchdog;
mod worker;

use std::sync::{Arc, OnceLock, Weak};

pub(crate) use build::PoolSpec;
pub use holding::{AfterPanic, MissedTicks, PeriodicEnd};
pub use incident::Incident;
pub use spawn::WorkerThread;
pub use waits::WaitError;

use crate::callback::{PanicGuard, PoolId};
use crate::clock::{Clock, Stamp};
use crate::config::Config;
use crate::event::{EventBus, EventKind, PendingEvent, Routine};
use crate::queue::{TaskQueue, Turn};
use crate::raw::Process;
use crate::stats::{Peak, PoolCounters};
use crate::sync::{CAN_BE_MANUAL, CachePadded, Driven, Driving, drive};
use crate::task::{Attachments, ContextPropagator, Entry, Listing, NameId, Names, Task, TaskLabel};

/// A task that a new thread is to run first, which has been claimed for it.
type FirstTask = (Entry, Option<Turn>);

pub(crate) struct Engine {
    me: Weak<Engine>,
    /// Lets a task that is withdrawn find this pool by its id.
    _listing: Listing,
    pub(crate) id: PoolId,
    pub(crate) name: Arc<str>,
    propagators: Vec<ContextPropagator>,
    is_daemon: bool,
    pub(crate) clock: Clock,
    /// Only a manual pool has one.
    desk: Option<Box<parts::Desk>>,
    /// Set when it starts its first worker.
    threads_in: OnceLock<Process>,
    /// What new threads run. Those who start a thread lie below these, and cannot call them by name.
    worker_body: fn(&Engine, &Arc<parts::Worker>, Option<FirstTask>),
    watchdog_body: fn(&Engine),

    state: parts::State,
    limits: parts::Limits,
    progress: CachePadded<parts::Progress>,

    queue: TaskQueue,
    /// Only a scheduled pool has them.
    timers: Option<Box<holding::Timers>>,
    blocked: parts::BlockedSubmitters,
    shedding: CachePadded<parts::Shedding>,

    spawner: CachePadded<parts::Spawner>,
    workers: CachePadded<parts::WorkerSet>,
    idle: parts::IdleWorkers,
    alarm: parts::Alarm,

    counters: PoolCounters,
    peak: CachePadded<Peak>,
    pub(crate) events: EventBus,
    pub(crate) incidents: CachePadded<incident::Incidents>,
    watch: watch::Watch,
    pub(crate) guard: PanicGuard,
    on_drop: Option<build::OnDrop>,
}

impl Engine {
    #[inline]
    pub(crate) fn names(&self) -> &Names {
        &self.counters.names
    }

    #[inline(always)]
    pub(crate) fn now(&self) -> Stamp {
        self.clock.now()
    }

    /// Whether it has no threads, and is run by a test.
    #[inline(always)]
    fn is_manual(&self) -> bool {
        CAN_BE_MANUAL && self.desk.is_some()
    }

    #[inline(always)]
    fn driven(&self) -> Option<Arc<dyn Driven>> {
        self.is_manual().then(|| self.shared() as _)
    }

    /// Begins a call that may block on this pool.
    #[inline(always)]
    pub(crate) fn begin_wait(&self) -> Driving {
        drive(self.driven())
    }

    pub(crate) fn config(&self) -> Config {
        self.limits.read(Config::clone)
    }

    /// As things stand.
    pub(crate) fn most_threads(&self) -> usize {
        self.limits.sizes().max()
    }

    fn shared(&self) -> Arc<Self> {
        self.me.upgrade().expect("only `drop` runs without an owner, and it starts nothing")
    }

    fn timers(&self) -> &holding::Timers {
        self.timers.as_ref().expect("only a scheduled pool schedules")
    }

    /// How many tasks are not yet due.
    fn not_yet_due(&self) -> usize {
        self.timers.as_ref().map_or(0, |timers| timers.len())
    }

    /// Turns an entry into a task for the user.
    fn hand_back(&self, entry: Entry) -> Task {
        Task::from_entry(entry, self.me.clone(), self.names(), &self.propagators)
    }

    /// Runs the observers, so no lock may be held.
    #[inline(always)]
    fn notify(&self, events: impl IntoIterator<Item = PendingEvent>) {
        for event in events {
            self.events.notify(event, &self.guard);
        }
    }

    /// Records a routine event, which happened `at` a moment ago. Runs no user code.
    #[inline(never)]
    fn record_routine(&self, step: Routine, name: NameId, label: Option<&TaskLabel>, at: Stamp) -> PendingEvent {
        self.events.record_routine(step, self.names().get(name), label, at)
    }

    /// Counts a task as taken, at the time that `now` gives. Runs no user code.
    #[inline(always)]
    fn record_accepted(&self, name: NameId, its: &Attachments, now: impl FnOnce() -> Stamp) -> Option<PendingEvent> {
        self.counters.count_accepted(name);
        self.events.has_listeners().then(|| self.record_routine(Routine::Accepted, name, its.label(), now()))
    }

    /// Records an event and runs the observers, so no lock may be held.
    fn emit(&self, kind: EventKind) {
        self.notify([self.events.record(kind)]);
    }
}
