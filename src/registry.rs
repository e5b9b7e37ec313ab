//! The set of pools that an exporter reads.

mod health;
mod shutdown;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

pub use self::shutdown::ShutdownError;
use crate::clock::Stamp;
use crate::config::ConfigError;
use crate::engine::{Engine, PoolSpec, snapshot};
use crate::health::Board;
use crate::label::RunState;
use crate::log;
use crate::monitor::{self, executor::Executors};
use crate::raw::{Process, ProcessLock};
use crate::stats::Stats;
use crate::sync::yield_now;
use crate::task::OTHER;

/// How many names with no pool keep their counters.
const DEAD_NAME_LIMIT: usize = 1_000;
/// Each pool brings task names of its own, so their sum needs a limit too.
const TASK_NAME_LIMIT: usize = 256;

/// The pools that an exporter shows. Clones share them, and none is kept alive.
///
/// Pools of one name add up, and their counters outlive them, so a pool that is rebuilt carries on its series. Past
/// 1,000 names with no pool left, the one that has had none for longest is forgotten.
///
/// Where pools add up, ages and settings that are durations take the maximum, and a terminated pool's gauges are left
/// out while another of its name has not terminated. Together they keep the first 256 task names, and count the rest as
/// `_other`.
///
/// ```
/// use glasspool::{Registry, ThreadPool};
///
/// let registry = Registry::new();
/// for _ in 0..2 {
///     ThreadPool::single("mail").registry(&registry).build()?.submit(|| ())?.join()?;
/// }
/// assert_eq!(registry.snapshot()[0].succeeded, 2);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct Registry {
    directory: Arc<ProcessLock<Directory>>,
    board: Arc<Board>,
    executors: Arc<Executors>,
}

impl Default for Registry {
    fn default() -> Self {
        Self::new()
    }
}

#[derive(Default)]
struct Directory {
    entries: BTreeMap<String, Entry>,
    /// The names with no pool, by when they lost the last.
    dead: BTreeMap<u64, String>,
    last_id: u64,
}

struct Entry {
    id: GroupId,
    members: BTreeMap<u64, Member>,
    /// The counters of the pools that have been freed.
    retired: Stats,
    task_names: TaskNames,
    dead_since: Option<u64>,
}

struct Member {
    pool: Weak<Engine>,
    built_in: Process,
    first_worked_in: Arc<OnceLock<Process>>,
}

impl Member {
    /// False in a forked child for a pool whose threads were left in the parent, where they may have held its locks, and
    /// for one that the parent was freeing.
    fn is_in_this_process(&self) -> bool {
        match self.first_worked_in.get() {
            Some(&process) => process.is_current(),
            None => self.built_in.is_current() || self.pool.strong_count() > 0,
        }
    }
}

/// The task names that have series of their own under one pool name. Clones share them.
///
/// A name never loses its place, and one that came too late never gains one. If a count could move between a name's
/// series and `_other`, one of them would go back.
#[derive(Clone, Default)]
struct TaskNames(Arc<ProcessLock<BTreeSet<String>>>);

impl TaskNames {
    /// Gives each of the pool's task names a place, or else renames it to `_other`.
    fn admit(&self, mut pool: Stats) -> Stats {
        let mut known = self.0.lock();
        for task in &mut pool.tasks {
            if known.contains(&task.name) {
                continue;
            }
            if known.len() < TASK_NAME_LIMIT {
                known.insert(task.name.clone());
            } else {
                task.name = OTHER.to_owned();
            }
        }
        pool
    }
}

impl Directory {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn retire(&mut self, member: u64, last: Stats) {
        let now = self.next_id();
        let Some(entry) = self.entries.get_mut(&last.name) else { return };
        entry.members.remove(&member);
        let last = entry.task_names.admit(last);
        entry.retired.add_counters(&last);
        if entry.members.is_empty() {
            entry.dead_since = Some(now);
            self.dead.insert(now, last.name);
        }
        if self.dead.len() > DEAD_NAME_LIMIT {
            self.dead.pop_first().map(|(_, name)| self.entries.remove(&name));
        }
    }
}

impl Registry {
    /// The registry that pools join unless they are given another.
    ///
    /// ```
    /// use glasspool::{Registry, ThreadPool};
    ///
    /// let _pool = ThreadPool::single("mail").build()?;
    /// assert!(Registry::global().snapshot().iter().any(|stats| stats.name == "mail"));
    /// # anyhow::Ok(())
    /// ```
    pub fn global() -> &'static Registry {
        static GLOBAL: LazyLock<Registry> = LazyLock::new(Registry::new);
        &GLOBAL
    }

    /// An empty registry, for tests or for pools that are exported apart.
    pub fn new() -> Registry {
        // This fixes the start time, long before anyone asks for it.
        #[cfg(feature = "serde")]
        crate::record::this_process();
        Self { directory: Arc::default(), board: Arc::default(), executors: Arc::default() }
    }

    /// The statistics of each pool name, in the order of the names.
    ///
    /// See [`Registry`] for an example.
    pub fn snapshot(&self) -> Vec<Stats> {
        // Without what only the exporters show, so that a lone pool's equals its own `stats`.
        self.groups().iter().map(|group| Stats { findings: Default::default(), ..group.stats() }).collect()
    }

    /// Whether `other` is this registry or a clone of it.
    #[cfg(feature = "metrics-exporter-prometheus")]
    pub(crate) fn is(&self, other: &Registry) -> bool {
        Arc::ptr_eq(&self.directory, &other.directory)
    }

    pub(crate) fn executors(&self) -> &Executors {
        &self.executors
    }

    pub(crate) fn board(&self) -> &Arc<Board> {
        &self.board
    }

    #[cfg(feature = "http")]
    pub(crate) fn group(&self, name: &str) -> Option<Group> {
        self.groups().into_iter().find(|group| group.retired.name == name)
    }

    /// The pools of each name, in the order of the names.
    pub(crate) fn groups(&self) -> Vec<Group> {
        loop {
            let directory = self.directory.lock();
            let upgrade = |entry: &Entry| {
                let (retired, task_names) = (entry.retired.clone(), entry.task_names.clone());
                let members = entry.members.values().filter(|member| member.is_in_this_process());
                let pools: Vec<_> = members.map(|member| member.pool.upgrade()).collect();
                (Group { id: entry.id, pools: Vec::new(), retired, task_names }, pools)
            };
            let groups: Vec<_> = directory.entries.values().map(upgrade).collect();
            // Dropping a pool takes this lock.
            drop(directory);
            let whole = groups
                .into_iter()
                .map(|(group, pools)| Some(Group { pools: pools.into_iter().collect::<Option<_>>()?, ..group }));
            match whole.collect() {
                Some(groups) => return groups,
                // A pool is being freed, and its counters are about to arrive. Leaving them out would make them go back.
                None => yield_now(),
            }
        }
    }

    pub(crate) fn build(&self, mut spec: PoolSpec) -> Result<Arc<Engine>, ConfigError> {
        spec.validate()?;
        let (member, home) = (self.directory.lock().next_id(), Arc::downgrade(&self.directory));
        let id = Arc::new(OnceLock::new());
        let own_id = id.clone();
        let on_drop = move |mut last: Stats| {
            last.findings = own_id.get().copied().map(monitor::forget).unwrap_or_default();
            if let Some(directory) = home.upgrade() {
                directory.lock().retire(member, last);
            }
        };
        let first_worked_in = Arc::new(OnceLock::new());
        // The models have their own clock, and no monitor, whose thread would outlive each run.
        if !cfg!(any(glasspool_loom, glasspool_shuttle)) {
            // The first reading in a process calibrates the clock, which can take 200 ms. No submitter must wait for that.
            Stamp::now();
            let first_worked_in = first_worked_in.clone();
            let listener = self.board().listener(&spec.name, "pool");
            spec.on_activity = Some(Box::new(move |engine| {
                first_worked_in.get_or_init(Process::current);
                let is_watched = monitor::on_activity(engine, &listener);
                log::prepare();
                is_watched
            }));
        }
        let engine = Engine::new(spec, Box::new(on_drop));
        id.get_or_init(|| engine.id);
        let directory = &mut *self.directory.lock();
        let entry = directory.entries.entry(engine.name.to_string()).or_insert_with(|| Entry {
            id: GroupId(member),
            members: BTreeMap::new(),
            retired: Stats::empty(&engine.name, RunState::Terminated),
            task_names: TaskNames::default(),
            dead_since: None,
        });
        let (pool, built_in) = (Arc::downgrade(&engine), Process::current());
        entry.members.insert(member, Member { pool, built_in, first_worked_in });
        entry.dead_since.take().map(|since| directory.dead.remove(&since));
        Ok(engine)
    }
}

/// Tells a name from the same name used again after it was forgotten.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct GroupId(u64);

/// The pools that share a name.
pub(crate) struct Group {
    pub(crate) id: GroupId,
    /// Those that have not been freed, oldest first.
    pub(crate) pools: Vec<Arc<Engine>>,
    retired: Stats,
    task_names: TaskNames,
}

impl Group {
    #[cfg(feature = "http")]
    pub(crate) fn running(&self) -> impl Iterator<Item = &Arc<Engine>> {
        self.pools.iter().filter(|pool| crate::engine::lifecycle::state(pool) == RunState::Running)
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut total = self.retired.clone();
        let read = |pool: &Arc<Engine>| Stats { findings: monitor::finding_stats(pool), ..snapshot::stats(pool) };
        let all: Vec<Stats> = self.pools.iter().map(|pool| self.task_names.admit(read(pool))).collect();
        all.iter().for_each(|stats| total.add_counters(stats));
        // A terminated pool's sizes would only dilute those of its successor.
        let mut shown: Vec<_> = all.iter().filter(|stats| stats.state != RunState::Terminated).collect();
        if shown.is_empty() {
            shown.extend(all.last());
        }
        if !shown.is_empty() {
            total.clear_pools();
        }
        shown.into_iter().for_each(|stats| total.add_gauges(stats));
        total
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<String> = self.directory.lock().entries.keys().cloned().collect();
        f.debug_tuple("Registry").field(&names).finish()
    }
}
