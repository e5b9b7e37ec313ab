//! Making an engine, and taking it apart.

use std::sync::{Arc, Weak};

use super::holding::{TimerOptions, Timers};
use super::parts::{self, Limits, Spawner, State, TerminatedHook, ThreadOptions};
use super::{Engine, process_exit, reconfigure, snapshot, watch, watchdog, worker};
use crate::callback::{PanicGuard, PoolId};
use crate::clock::Clock;
use crate::config::{Config, ConfigError, check_name};
use crate::event::{EventBus, Observer};
use crate::stats::{PoolCounters, Stats};
use crate::task::{ContextPropagator, Listing};

/// Receives a pool's last numbers as it is freed.
pub(crate) type OnDrop = Box<dyn FnOnce(Stats) + Send + Sync>;

/// Everything that a builder collects.
#[derive(Default)]
pub(crate) struct PoolSpec {
    pub(crate) name: String,
    pub(crate) config: Config,
    /// One thread for good, and no task overtakes another.
    pub(crate) is_single: bool,
    pub(crate) is_daemon: bool,
    pub(crate) timer: Option<TimerOptions>,
    pub(crate) task_names: Vec<String>,
    pub(crate) threads: ThreadOptions,
    pub(crate) observers: Vec<Observer>,
    pub(crate) propagators: Vec<ContextPropagator>,
    pub(crate) on_terminated: Vec<TerminatedHook>,
    pub(crate) on_activity: Option<watch::OnActivity>,
    pub(crate) clock: Clock,
    /// Set for a manual pool.
    pub(crate) manual: Option<parts::InContext>,
}

impl PoolSpec {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        check_name(&self.name)?;
        parts::validate(&self.config, self.is_single)?;
        self.timer.as_ref().map_or(Ok(()), TimerOptions::validate)
    }
}

impl Engine {
    /// `spec` has been validated.
    pub(crate) fn new(spec: PoolSpec, on_drop: OnDrop) -> Arc<Self> {
        let (id, name, counters) = (PoolId::next(), Arc::<str>::from(spec.name), PoolCounters::new());
        // The limited names first, since a limit needs a name of its own and `validate` has seen that they fit.
        let limited = spec.config.limit_running.keys().chain(spec.config.limit_queued.keys());
        limited.chain(&spec.task_names).for_each(|task| _ = counters.names.intern(task));
        let engine = Arc::new_cyclic(|me: &Weak<Self>| Self {
            me: me.clone(),
            _listing: Listing::new(id, me.clone(), spec.manual.is_some()),
            id,
            events: EventBus::new(name.clone(), id, spec.observers, spec.clock.clone()),
            name,
            propagators: spec.propagators,
            is_daemon: spec.is_daemon,
            threads_in: Default::default(),
            worker_body: worker::work,
            watchdog_body: watchdog::run,
            state: State::new(spec.on_terminated),
            limits: Limits::new(spec.config, spec.is_single),
            progress: Default::default(),
            queue: Default::default(),
            timers: spec.timer.map(|options| Box::new(Timers::new(options, spec.clock.clone()))),
            blocked: parts::BlockedSubmitters::new(spec.clock.clone()),
            shedding: Default::default(),
            spawner: Spawner::new(spec.threads, spec.manual.is_some()).into(),
            workers: Default::default(),
            idle: Default::default(),
            alarm: Default::default(),
            counters,
            peak: Default::default(),
            incidents: Default::default(),
            watch: watch::Watch::new(spec.on_activity.filter(|_| spec.manual.is_none())),
            desk: spec.manual.map(|in_context| Box::new(parts::Desk::new(in_context))),
            clock: spec.clock,
            guard: PanicGuard::default(),
            on_drop: Some(on_drop),
        });
        engine.limits.read(|config| reconfigure::set_task_limits(&engine, config));
        engine
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // Before any user code: a snapshot of the registry waits for it.
        if let Some(on_drop) = self.on_drop.take() {
            on_drop(snapshot::read_counters(self));
        }
        process_exit::forget(self.id);
        // This may be a worker's thread, or the middle of a scrape, so no destructor's panic may escape.
        let guard = &self.guard;
        self.events.take_observers().into_iter().for_each(|observer| guard.discard(observer));
        self.propagators.drain(..).for_each(|propagator| guard.discard(propagator));
        self.spawner.discard_user_code(guard);
        guard.discard(self.limits.take_rejection());
    }
}
