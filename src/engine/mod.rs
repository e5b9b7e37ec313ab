//! The executor behind both kinds of pool.
//!
//! [`Core`] is one struct, and each file here gives it one job. A task comes in through `admission`, waits in the queue
//! or the `timer`, and is run by a `worker`; `unrun` has every other way out.
//!
//! No user code runs under a lock. Where two locks nest, the order is: a launch's pad, the crew, the timer, a periodic
//! job, and then the leaves (the shelf, a task's control, the hub, the alarms, the idle stack).

mod admission;
mod crew;
mod ctl;
mod evidence;
mod idle;
mod incident;
mod inspect;
mod launch;
mod lifecycle;
mod limits;
mod refusal;
mod room;
mod run;
mod settings;
mod timer;
mod unrun;
mod wait;
mod watchdog;
mod worker;

use std::sync::{Arc, Weak};

pub(crate) use admission::Refused;
pub use incident::Incident;
pub(crate) use launch::ThreadFactory;
pub use launch::WorkerThread;
pub use timer::{AfterPanic, MissedTicks, PeriodicEnd};
pub(crate) use timer::{Cadence, Due, Periodic, Plan, TimerOptions};
pub use wait::WaitError;

use crate::callback::{PoolId, Shield};
use crate::clock::{Clock, Stamp};
use crate::config::{Config, ConfigError, check_name};
use crate::event::{EventKind, Events, Hub, Observer, Posted};
use crate::queue::{Gate, TaskQueue};
use crate::stats::{Ledger, Peak, Stats};
use crate::sync::{CachePadded, Mutex};
use crate::task::{Carrier, Names};

type TerminatedHook = Box<dyn FnOnce() + Send>;
/// Receives a pool's last numbers as it is freed.
pub(crate) type Farewell = Box<dyn FnOnce(Stats) + Send + Sync>;

/// Everything that a builder collects.
#[derive(Default)]
pub(crate) struct Blueprint {
    pub(crate) name: String,
    pub(crate) config: Config,
    /// One thread for good, and no task overtakes another.
    pub(crate) is_single: bool,
    pub(crate) timer: Option<TimerOptions>,
    pub(crate) task_names: Vec<String>,
    pub(crate) stack_size: Option<usize>,
    pub(crate) thread_factory: Option<ThreadFactory>,
    pub(crate) observers: Vec<Observer>,
    pub(crate) carriers: Vec<Carrier>,
    pub(crate) on_terminated: Vec<TerminatedHook>,
}

impl Blueprint {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        check_name(&self.name)?;
        settings::validate(&self.config, self.is_single)?;
        self.timer.as_ref().map_or(Ok(()), TimerOptions::validate)
    }
}

pub(crate) struct Core {
    me: Weak<Core>,
    id: PoolId,
    name: Arc<str>,
    born: Stamp,
    clock: Clock,
    is_single: bool,
    carriers: Vec<Carrier>,

    ctl: CachePadded<ctl::Ctl>,
    limits: limits::LiveLimits,
    config: CachePadded<Mutex<Config>>,
    lifecycle: CachePadded<lifecycle::Lifecycle>,

    gate: Gate,
    queue: TaskQueue,
    timer: Option<Box<timer::Timer>>,
    room: room::Room,

    launcher: CachePadded<launch::Launcher>,
    crew: CachePadded<Mutex<crew::Crew>>,
    idle: idle::Idle,
    watchdog: watchdog::Watchdog,
    waits: CachePadded<wait::Waits>,

    ledger: Ledger,
    peak: CachePadded<Peak>,
    hub: Hub,
    incidents: CachePadded<incident::Incidents>,
    shield: Shield,
    farewell: Option<Farewell>,
}

impl Core {
    /// `blueprint` has been validated.
    pub(crate) fn new(blueprint: Blueprint, farewell: Farewell) -> Arc<Self> {
        let (id, name, clock) = (PoolId::next(), Arc::<str>::from(blueprint.name), Clock::new());
        let ledger = Ledger::new();
        for task in &blueprint.task_names {
            ledger.names.intern(task);
        }
        Arc::new_cyclic(|me| Self {
            me: me.clone(),
            id,
            hub: Hub::new(name.clone(), id, blueprint.observers),
            name,
            born: clock.now(),
            clock,
            is_single: blueprint.is_single,
            carriers: blueprint.carriers,
            ctl: CachePadded::default(),
            limits: limits::LiveLimits::new(&blueprint.config),
            config: Mutex::new(blueprint.config).into(),
            lifecycle: lifecycle::Lifecycle::new(blueprint.on_terminated).into(),
            gate: Gate::default(),
            queue: TaskQueue::default(),
            timer: blueprint.timer.map(|options| Box::new(timer::Timer::new(options))),
            room: room::Room::default(),
            launcher: launch::Launcher::new(blueprint.thread_factory, blueprint.stack_size).into(),
            crew: CachePadded::default(),
            idle: idle::Idle::default(),
            watchdog: watchdog::Watchdog::default(),
            waits: CachePadded::default(),
            ledger,
            peak: CachePadded::default(),
            incidents: CachePadded::default(),
            shield: Shield::default(),
            farewell: Some(farewell),
        })
    }

    pub(crate) fn id(&self) -> PoolId {
        self.id
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub(crate) fn names(&self) -> &Names {
        &self.ledger.names
    }

    pub(crate) fn shield(&self) -> &Shield {
        &self.shield
    }

    pub(crate) fn subscribe(&self, capacity: usize) -> Events {
        self.hub.subscribe(capacity)
    }

    fn shared(&self) -> Arc<Self> {
        self.me.upgrade().expect("only `drop` runs without an owner, and it starts nothing")
    }

    /// Runs the observers, so no lock may be held.
    fn announce(&self, news: impl IntoIterator<Item = Posted>) {
        news.into_iter().for_each(|posted| self.hub.announce(posted, &self.shield));
    }

    fn emit(&self, kind: EventKind) {
        self.announce([self.hub.post(kind)]);
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        // Before any user code: a snapshot of the registry waits for it.
        if let Some(farewell) = self.farewell.take() {
            farewell(self.read_numbers());
        }
        // This may be a worker's thread, or the middle of a scrape.
        self.hub.take_observers().into_iter().for_each(|observer| self.shield.discard(observer));
        self.carriers.drain(..).for_each(|carrier| self.shield.discard(carrier));
        self.shield.discard(self.launcher.take_factory());
        let rejection = std::mem::take(&mut self.config.lock().rejection);
        self.shield.discard(rejection);
    }
}
