//! The monitor's thread, and the table of the pools that it knows.
//!
//! The thread starts with the first task or watch in the process, and parks while nothing needs watching. If the OS refuses it,
//! the pools' work goes on, and their workers and whoever reads their findings try again. A forked child starts its own.

mod batch;
mod rounds;

use std::collections::BTreeMap;
use std::sync::{Arc, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use self::rounds::Rounds;
pub(super) use self::rounds::{LONGEST_ROUND, Source};
use super::Listener;
use super::watch::Watch;
use crate::engine::{Engine, evidence};
use crate::raw::{self, Process, ProcessLock};
use crate::snapshot::PoolId;
use crate::stats::FindingStats;

/// It runs no user code.
const STACK: usize = 256 << 10;
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(100);

/// The longest round, and as long again for its work.
const OVERDUE_AFTER: Duration = LONGEST_ROUND.saturating_mul(2);

/// Since when a round has been owed. It is apart from the table, whose lock is held while a thread starts.
static OWED_SINCE: ProcessLock<Option<(Process, Instant)>> = ProcessLock::new(None);

type Sources = BTreeMap<PoolId, Arc<dyn Source>>;

#[derive(Default)]
struct Table {
    /// The process that all of this is about.
    process: Option<Process>,
    /// Every pool that has had work and has not been freed.
    pools: BTreeMap<PoolId, Arc<Watch>>,
    /// Those that the thread is yet to take up.
    woken: Sources,
    monitor: Option<Monitor>,
    /// When the OS last refused the thread.
    refused_at: Option<Instant>,
}

struct Monitor {
    thread: Thread,
    /// Its [`raw::priority_shortfall`]. A thread may not raise its own priority without a privilege, so one that was started
    /// from a background thread stays low until a thread with a higher priority replaces it.
    shortfall: u32,
}

fn table() -> MutexGuard<'static, Table> {
    static TABLE: ProcessLock<Table> = ProcessLock::new(Table {
        process: None,
        pools: BTreeMap::new(),
        woken: Sources::new(),
        monitor: None,
        refused_at: None,
    });
    let (mut table, process) = (TABLE.lock(), Some(Process::current()));
    if table.process != process {
        // The parent's monitor may have been changing any of these at the fork, so they cannot even be dropped.
        std::mem::forget(std::mem::replace(&mut *table, Table { process, ..Table::default() }));
    }
    table
}

impl Table {
    /// Starts the thread if pools are waiting for one, or if the caller can give it a higher priority.
    fn start_if_needed(&mut self) {
        let is_needed = match &self.monitor {
            Some(monitor) => monitor.shortfall > 0 && raw::priority_shortfall() < monitor.shortfall,
            None => !self.woken.is_empty(),
        };
        if !is_needed || self.refused_at.is_some_and(|at| at.elapsed() < PAUSE_AFTER_REFUSAL) {
            return;
        }
        let Ok(handle) = thread::Builder::new().name("glasspool-watch".into()).stack_size(STACK).spawn(run) else {
            self.refused_at = Some(Instant::now());
            if self.monitor.is_none() && owed_for().is_none() {
                owe_a_round(true);
            }
            return;
        };
        raw::restore_affinity(&handle);
        let monitor = Monitor { thread: handle.thread().clone(), shortfall: raw::priority_shortfall() };
        if let Some(replaced) = self.monitor.replace(monitor) {
            replaced.thread.unpark();
        }
    }

    fn wake_if_needed(&self) {
        if let Some(monitor) = self.monitor.as_ref().filter(|_| !self.woken.is_empty()) {
            monitor.thread.unpark();
        }
    }

    /// `None` for a monitor's thread that has been replaced.
    fn this_thread(&mut self) -> Option<&mut Monitor> {
        self.monitor.as_mut().filter(|monitor| monitor.thread.id() == thread::current().id())
    }
}

pub(super) fn find(pool: PoolId) -> Option<Arc<Watch>> {
    let mut table = table();
    // The workers of a stalled pool cannot try again.
    table.start_if_needed();
    table.pools.get(&pool).cloned()
}

/// The engine's hook, for a pool that nobody watches and that has got work or new settings. False if there is no thread
/// to watch it, so that the hook must be called again.
pub(crate) fn on_activity(engine: &Arc<Engine>, listener: &Arc<dyn Listener>) -> bool {
    let is_wanted = evidence::is_monitored(engine);
    let mut table = table();
    // A pool that is not to be watched is listed too, since it may be part of another's deadlock.
    let watch = table.pools.entry(engine.id).or_insert_with(|| Arc::new(Watch::new(engine, listener.clone()))).clone();
    if is_wanted && watch.wake() {
        table.woken.insert(engine.id, watch);
    }
    table.start_if_needed();
    table.wake_if_needed();
    !is_wanted || table.monitor.is_some()
}

/// Has the thread tick `source` until that asks to be let go.
pub(super) fn take_up(id: PoolId, source: Arc<dyn Source>) {
    table().woken.insert(id, source);
    start_if_refused();
}

/// Tries again to start the thread, if a source waits for one.
pub(super) fn start_if_refused() {
    let mut table = table();
    table.start_if_needed();
    table.wake_if_needed();
}

/// For a pool that is being freed. It returns the counters that outlive it.
pub(crate) fn forget(pool: PoolId) -> FindingStats {
    let mut table = table();
    table.woken.remove(&pool);
    let watch = table.pools.remove(&pool);
    drop(table);
    watch.map(|watch| watch.free()).unwrap_or_default()
}

/// How long ago the last whole round was, if something needs watching and that is too long: the thread is held up or
/// refused, or stacks are still being read.
pub(crate) fn overdue() -> Option<Duration> {
    owed_for().filter(|&time| time > OVERDUE_AFTER)
}

fn owed_for() -> Option<Duration> {
    OWED_SINCE.lock().filter(|(process, _)| process.is_current()).map(|(_, since)| since.elapsed())
}

fn owe_a_round(is_owed: bool) {
    *OWED_SINCE.lock() = is_owed.then(|| (Process::current(), Instant::now()));
}

fn run() {
    raw::restore_priority();
    if let Some(monitor) = table().this_thread() {
        monitor.shortfall = raw::priority_shortfall();
    }
    let (mut rounds, mut is_whole) = (Rounds::new(), true);
    loop {
        let mut locked = table();
        if locked.this_thread().is_none() {
            locked.woken.extend(rounds.into_sources());
            return locked.wake_if_needed();
        }
        let is_idle = rounds.is_empty() && locked.woken.is_empty();
        drop(locked);
        if is_idle || is_whole {
            owe_a_round(!is_idle);
        }
        if is_idle {
            thread::park();
            is_whole = true;
        } else {
            rounds.wait();
            let woken = std::mem::take(&mut table().woken);
            rounds.tick(woken);
            is_whole = rounds.read_stacks();
        }
    }
}
