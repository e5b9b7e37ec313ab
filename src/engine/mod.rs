//! The executor behind both kinds of pool. `docs/architecture.md` follows a task through it.
//!
//! [`Engine`] only holds the components together. A *component* is a type that owns its fields and its lock, knows
//! nothing of the engine, and answers with a value that says what to do next. The *procedures*, which are the free
//! functions in these modules, take the engine, ask the components, and carry out what they say.
//!
//! No user code runs under a lock. Where locks nest, the order is: the settings, a pending spawn, the worker set, the timers or the
//! turns, a periodic job, the tombstone sweep, a lane's front, its head, its tail, a task's control, and then all others.

pub(crate) mod admission;
mod completion;
pub(crate) mod deadlines;
pub(crate) mod evidence;
pub(crate) mod holding;
mod incident;
mod limits;
pub(crate) mod reconfigure;
pub(crate) mod snapshot;
pub(crate) mod state;
pub(crate) mod watch;
pub(crate) mod workers;

use std::sync::{Arc, Weak};

pub use holding::{AfterPanic, MissedTicks, PeriodicEnd};
pub use incident::Incident;
pub use state::waits::WaitError;
pub use workers::spawn::WorkerThread;

use crate::callback::{PanicGuard, PoolId};
use crate::clock::Stamp;
use crate::config::{Config, ConfigError, check_name};
use crate::event::{EventBus, EventKind, Observer, PendingEvent, Routine};
use crate::queue::TaskQueue;
use crate::stats::{Peak, PoolCounters, Stats};
use crate::sync::CachePadded;
use crate::task::{ContextPropagator, Entry, Listing, NameId, Names, Task};

/// Receives a pool's last numbers as it is freed.
pub(crate) type OnDrop = Box<dyn FnOnce(Stats) + Send + Sync>;

/// Everything that a builder collects.
#[derive(Default)]
pub(crate) struct PoolSpec {
    pub(crate) name: String,
    pub(crate) config: Config,
    /// One thread for good, and no task overtakes another.
    pub(crate) is_single: bool,
    pub(crate) timer: Option<holding::TimerOptions>,
    pub(crate) task_names: Vec<String>,
    pub(crate) threads: workers::ThreadOptions,
    pub(crate) observers: Vec<Observer>,
    pub(crate) propagators: Vec<ContextPropagator>,
    pub(crate) on_terminated: Vec<state::TerminatedHook>,
    pub(crate) on_activity: Option<watch::OnActivity>,
}

impl PoolSpec {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        check_name(&self.name)?;
        limits::validate(&self.config, self.is_single)?;
        self.timer.as_ref().map_or(Ok(()), holding::TimerOptions::validate)
    }
}

pub(crate) struct Engine {
    me: Weak<Engine>,
    /// Lets a task that is withdrawn find this pool by its id.
    _listing: Listing,
    pub(crate) id: PoolId,
    pub(crate) name: Arc<str>,
    propagators: Vec<ContextPropagator>,

    state: state::State,
    limits: limits::Limits,
    waits: CachePadded<state::waits::Waits>,

    capacity: admission::Capacity,
    blocked: admission::BlockedSubmitters,
    holding: holding::Holding,
    queue: TaskQueue,

    spawner: CachePadded<workers::Spawner>,
    workers: CachePadded<workers::WorkerSet>,
    idle: workers::IdleWorkers,
    deadlines: deadlines::Deadlines,
    watchdog: deadlines::Watchdog,

    counters: PoolCounters,
    peak: CachePadded<Peak>,
    pub(crate) events: EventBus,
    pub(crate) incidents: CachePadded<incident::Incidents>,
    watch: watch::Watch,
    pub(crate) guard: PanicGuard,
    on_drop: Option<OnDrop>,
}

impl Engine {
    /// `spec` has been validated.
    pub(crate) fn new(spec: PoolSpec, on_drop: OnDrop) -> Arc<Self> {
        let (id, name, counters) = (PoolId::next(), Arc::<str>::from(spec.name), PoolCounters::new());
        // The limited names first, since a limit needs a name of its own and `validate` has seen that they fit.
        let limited = spec.config.limit_running.keys().chain(spec.config.limit_queued.keys());
        limited.chain(&spec.task_names).for_each(|task| _ = counters.names.intern(task));
        Arc::new_cyclic(|me: &Weak<Self>| Self {
            me: me.clone(),
            _listing: Listing::new(id, me.clone()),
            id,
            events: EventBus::new(name.clone(), id, spec.observers),
            name,
            propagators: spec.propagators,
            state: state::State::new(spec.on_terminated),
            waits: CachePadded::default(),
            capacity: admission::Capacity::default(),
            blocked: admission::BlockedSubmitters::default(),
            holding: holding::Holding::new(spec.timer, &spec.config, &counters.names),
            queue: TaskQueue::default(),
            spawner: workers::Spawner::new(spec.threads).into(),
            workers: CachePadded::default(),
            idle: workers::IdleWorkers::default(),
            deadlines: deadlines::Deadlines::new(&spec.config),
            watchdog: deadlines::Watchdog::default(),
            limits: limits::Limits::new(spec.config, spec.is_single),
            counters,
            peak: CachePadded::default(),
            incidents: CachePadded::default(),
            watch: watch::Watch::new(spec.on_activity),
            guard: PanicGuard::default(),
            on_drop: Some(on_drop),
        })
    }

    #[inline]
    pub(crate) fn names(&self) -> &Names {
        &self.counters.names
    }

    pub(crate) fn config(&self) -> Config {
        self.limits.config()
    }

    fn shared(&self) -> Arc<Self> {
        self.me.upgrade().expect("only `drop` runs without an owner, and it starts nothing")
    }

    fn timers(&self) -> &holding::Timers {
        self.holding.timers().expect("only a scheduled pool schedules")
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
    #[inline(always)]
    fn record_routine(&self, step: Routine, name: NameId, at: Stamp) -> PendingEvent {
        self.events.record_routine(step, self.names().get(name), at)
    }

    /// Records an event and runs the observers, so no lock may be held.
    fn emit(&self, kind: EventKind) {
        self.notify([self.events.record(kind)]);
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Before any user code: a snapshot of the registry waits for it.
        if let Some(on_drop) = self.on_drop.take() {
            on_drop(snapshot::read_counters(self));
        }
        // This may be a worker's thread, or the middle of a scrape, so no destructor's panic may escape.
        let guard = &self.guard;
        self.events.take_observers().into_iter().for_each(|observer| guard.discard(observer));
        self.propagators.drain(..).for_each(|propagator| guard.discard(propagator));
        self.spawner.discard_user_code(guard);
        guard.discard(self.limits.take_rejection());
    }
}
