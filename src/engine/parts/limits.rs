//! A pool's settings as the user gave them, and the sizes that follow from them.
//!
//! The settings are under a lock. What every task needs of them is copied into atomics whenever they change.

use std::time::Duration;

use crate::clock::saturating_nanos;
use crate::config::{Config, ConfigError, Fault, Growth, Queue, Rejection};
use crate::sync::{AtomicU64, AtomicUsize, CachePadded, Mutex, SeqCst};
use crate::task::{NameId, OwnTimeouts, Timeouts};

const SIZE_MASK: u64 = (1 << 16) - 1;
const CORE_TIMEOUT: u64 = 1 << 48;
const HANDOFF: u64 = 1 << 49;
const GROWS_FIRST: u64 = 1 << 50;
const HAS_TIMEOUTS: u64 = 1 << 51;
const HAS_TASK_LIMITS: u64 = 1 << 52;
const IS_MEASURED: u64 = MeasuredFor::Tenants as u64 | MeasuredFor::Deadlines as u64 | MeasuredFor::Shedding as u64;

/// Why all of a pool's tasks take turns: see `engine::overload`.
#[derive(Clone, Copy)]
#[repr(u64)]
pub(crate) enum MeasuredFor {
    Tenants = 1 << 53,
    Deadlines = 1 << 54,
    Shedding = 1 << 55,
}

pub(crate) const UNBOUNDED: usize = usize::MAX;

pub(crate) struct Limits {
    sizes: AtomicU64,
    capacity: AtomicUsize,
    keep_alive_nanos: AtomicU64,
    timeouts: AtomicU64,
    /// The wait target if the pool may shed load, and otherwise zero.
    shed_target_nanos: std::sync::atomic::AtomicU64,
    configured_max: std::sync::atomic::AtomicUsize,
    /// A bit for each name that has a limit.
    limited_names: AtomicU64,
    is_single: bool,
    settings: CachePadded<Mutex<Settings>>,
}

struct Settings {
    config: Config,
    /// The size that an adaptive pool has chosen. `None` for any other.
    effective: Option<usize>,
    measured_for: u64,
}

/// The sizes in force, and the flags that choose a task's path, as they were at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Sizes(u64);

impl Sizes {
    #[inline]
    pub(crate) fn core(self) -> usize {
        (self.0 & SIZE_MASK) as usize
    }

    /// The configured maximum, or an adaptive pool's effective size.
    #[inline]
    pub(crate) fn max(self) -> usize {
        (self.0 >> 16 & SIZE_MASK) as usize
    }

    /// With fewer workers than this, a new task starts one before anything else is tried.
    #[inline]
    pub(crate) fn floor(self) -> usize {
        (self.0 >> 32 & SIZE_MASK) as usize
    }

    /// How many workers stay however long they idle.
    pub(crate) fn permanent(self) -> usize {
        if self.0 & CORE_TIMEOUT == 0 { self.core() } else { 0 }
    }

    /// How many workers the pool may start for tasks that are already queued.
    #[inline]
    pub(crate) fn for_backlog(self) -> usize {
        if self.prefers_free_workers() { self.max() } else { self.floor() }
    }

    pub(crate) fn is_handoff(self) -> bool {
        self.0 & HANDOFF != 0
    }

    /// Whether admission asks if a worker is free, and so whether workers must say as soon as they are.
    #[inline]
    pub(crate) fn prefers_free_workers(self) -> bool {
        self.0 & (HANDOFF | GROWS_FIRST) != 0
    }

    /// Whether it has timeouts or may shed load, and so needs its watchdog.
    #[inline]
    pub(crate) fn has_timeouts(self) -> bool {
        self.0 & HAS_TIMEOUTS != 0
    }

    #[inline]
    pub(crate) fn is_measured(self) -> bool {
        self.0 & IS_MEASURED != 0
    }

    #[inline]
    pub(crate) fn is_measured_for(self, why: MeasuredFor) -> bool {
        self.0 & why as u64 != 0
    }
}

pub(crate) fn validate(config: &Config, is_single: bool) -> Result<(), ConfigError> {
    match (config.core_threads, config.max_threads) {
        (core, _) if is_single && core != 1 => Err(Fault::SingleResized("core_threads").into()),
        (_, max) if is_single && max != 1 => Err(Fault::SingleResized("max_threads").into()),
        _ => config.validate(),
    }
}

impl Settings {
    /// Takes `config` on. If it is adaptive, the effective size is the nearest to `wanted` that it allows.
    fn adopt(&mut self, config: Config, wanted: usize) -> Config {
        let is_adaptive = config.growth == Growth::Adaptive && config.monitor;
        self.effective = is_adaptive.then(|| wanted.clamp(config.core_threads.max(1), config.max_threads));
        std::mem::replace(&mut self.config, config)
    }

    fn sizes(&self) -> Sizes {
        let config = &self.config;
        let has_task_limits = !config.limit_running.is_empty() || !config.limit_queued.is_empty();
        let flag = |on: bool, bit: u64| if on { bit } else { 0 };
        let flags = flag(config.core_timeout, CORE_TIMEOUT)
            | flag(config.queue == Queue::Handoff, HANDOFF)
            | flag(config.growth == Growth::BeforeQueueing, GROWS_FIRST)
            | flag(config.queue_timeout.or(config.run_timeout).is_some() || config.shed_load, HAS_TIMEOUTS)
            | flag(has_task_limits, HAS_TASK_LIMITS)
            | self.measured_for;
        let floor = match Sizes(flags).prefers_free_workers() {
            true => config.core_threads,
            // A queue needs one worker even if the core size is zero.
            false => self.effective.unwrap_or(config.core_threads.max(1)),
        };
        let max = self.effective.unwrap_or(config.max_threads);
        Sizes(config.core_threads as u64 | (max as u64) << 16 | (floor as u64) << 32 | flags)
    }
}

impl Limits {
    pub(crate) fn new(config: Config, is_single: bool) -> Self {
        let mut settings = Settings { config: config.clone(), effective: None, measured_for: 0 };
        settings.adopt(config, 0);
        let (sizes, capacity, keep_alive_nanos, timeouts, limited_names, shed_target_nanos, configured_max) =
            Default::default();
        let limits = Self {
            sizes,
            capacity,
            keep_alive_nanos,
            timeouts,
            limited_names,
            shed_target_nanos,
            configured_max,
            is_single,
            settings: Mutex::new(settings).into(),
        };
        limits.publish(&limits.settings.lock());
        limits
    }

    fn publish(&self, settings: &Settings) {
        let capacity = match settings.config.queue {
            Queue::Bounded(capacity) => capacity,
            Queue::Unbounded => UNBOUNDED,
            Queue::Handoff => 0,
        };
        self.capacity.store(capacity, SeqCst);
        self.keep_alive_nanos.store(saturating_nanos(settings.config.keep_alive), SeqCst);
        let timeouts = OwnTimeouts { queue: settings.config.queue_timeout, run: settings.config.run_timeout };
        self.timeouts.store(Timeouts::NONE.overridden_by(timeouts).to_bits(), SeqCst);
        let Config { shed_load, wait_target, max_threads, .. } = settings.config;
        self.shed_target_nanos.store(if shed_load { saturating_nanos(wait_target) } else { 0 }, SeqCst);
        self.configured_max.store(max_threads, SeqCst);
        self.sizes.store(settings.sizes().0, SeqCst);
    }

    #[inline]
    pub(crate) fn sizes(&self) -> Sizes {
        Sizes(self.sizes.load(SeqCst))
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.capacity.load(SeqCst)
    }

    #[inline]
    pub(crate) fn timeouts(&self) -> Timeouts {
        Timeouts::from_bits(self.timeouts.load(SeqCst))
    }

    /// The wait target, if the pool may shed load.
    #[inline]
    pub(crate) fn shed_target(&self) -> Option<Duration> {
        Some(self.shed_target_nanos.load(SeqCst)).filter(|&nanos| nanos > 0).map(Duration::from_nanos)
    }

    /// Whatever size an adaptive pool has chosen.
    pub(crate) fn configured_max(&self) -> usize {
        self.configured_max.load(SeqCst)
    }

    /// Whether every task of this name needs a turn.
    #[inline(always)]
    pub(crate) fn takes_turns(&self, sizes: Sizes, name: NameId) -> bool {
        sizes.0 & (HAS_TASK_LIMITS | IS_MEASURED) != 0 && (sizes.is_measured() || self.is_limited(name))
    }

    /// Gives whether the pool was measured before, for any reason.
    pub(crate) fn set_measured(&self, why: MeasuredFor, is_on: bool) -> bool {
        let mut settings = self.settings.lock();
        let before = settings.measured_for;
        settings.measured_for = if is_on { before | why as u64 } else { before & !(why as u64) };
        self.publish(&settings);
        before != 0
    }

    #[inline]
    fn is_limited(&self, name: NameId) -> bool {
        self.limited_names.load(SeqCst) >> name.index() & 1 == 1
    }

    /// Call under the lock. Gives whether it was.
    pub(crate) fn set_limited(&self, name: NameId, is_limited: bool) -> bool {
        let was_limited = self.is_limited(name);
        if was_limited != is_limited {
            self.limited_names.fetch_xor(1 << name.index(), SeqCst);
        }
        was_limited
    }

    pub(crate) fn keep_alive(&self) -> Duration {
        match self.keep_alive_nanos.load(SeqCst) {
            u64::MAX => Duration::MAX,
            nanos => Duration::from_nanos(nanos),
        }
    }

    pub(crate) fn is_single(&self) -> bool {
        self.is_single
    }

    /// `read` is called under the lock.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Config) -> T) -> T {
        read(&self.settings.lock().config)
    }

    /// Applies what differs between `before` and `after`, and leaves the rest as it is now, so that two callers who change
    /// different settings do not undo each other. A pool that becomes adaptive starts from its `workers`.
    ///
    /// `check` may refuse the result. `applied` is given the old and the new settings. Both are called under the lock,
    /// which puts changes in one order. `Ok(None)` means that nothing differed.
    pub(crate) fn change<T>(
        &self,
        (before, after): (&Config, &Config),
        workers: usize,
        check: impl FnOnce(&Config) -> Result<(), ConfigError>,
        applied: impl FnOnce(Config, &Config) -> T,
    ) -> Result<Option<T>, ConfigError> {
        let mut settings = self.settings.lock();
        let mut new = settings.config.clone();
        new.merge_changes(before, after);
        if (new.queue == Queue::Handoff) != (settings.config.queue == Queue::Handoff) {
            return Err(Fault::HandoffSwitched.into());
        }
        validate(&new, self.is_single)?;
        if new == settings.config {
            return Ok(None);
        }
        check(&new)?;
        let wanted = settings.effective.unwrap_or(workers);
        let old = settings.adopt(new, wanted);
        self.publish(&settings);
        Ok(Some(applied(old, &settings.config)))
    }

    pub(crate) fn effective_threads(&self) -> Option<usize> {
        self.settings.lock().effective
    }

    /// Moves an adaptive pool's size as near to what is `wanted` of it as its settings allow. Gives the old and the new, if they differ.
    pub(crate) fn set_effective_threads(&self, wanted: impl FnOnce(usize) -> usize) -> Option<(usize, usize)> {
        let mut settings = self.settings.lock();
        let old = settings.effective?;
        let new = wanted(old).clamp(settings.config.core_threads.max(1), settings.config.max_threads);
        settings.effective = Some(new);
        self.publish(&settings);
        (new != old).then_some((old, new))
    }

    pub(crate) fn take_rejection(&self) -> Rejection {
        std::mem::take(&mut self.settings.lock().config.rejection)
    }
}
