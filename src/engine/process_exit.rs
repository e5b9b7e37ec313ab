//! Keeping the process from exiting while its pools have accepted tasks, within bounds.
//!
//! Dropping a pool cannot wait, since that may happen on an async thread, and a pool in a static is never dropped. The C
//! library's exit handlers reach them all. By then the exiting thread's locals are gone, so this polls and runs no user code.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::{Engine, lifecycle, snapshot};
use crate::callback::PoolId;
use crate::label::RunState;
use crate::raw::{Process, ProcessLock, at_exit};
use crate::task::RunContext;

/// How long a pool that has been dropped or shut down may go without finishing a task.
const WITHOUT_PROGRESS: Duration = Duration::from_secs(10);
/// How long a pool that still takes tasks is waited for in all, and how long one that has none left gets for its hooks.
const BRIEFLY: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(1);
const TASKS_NAMED: usize = 3;

/// The pools that have started a thread. `None` until the handler is installed.
static POOLS: ProcessLock<Option<BTreeMap<PoolId, Weak<Engine>>>> = ProcessLock::new(None);

/// Call as a pool starts a thread.
pub(super) fn note_thread(engine: &Engine) {
    // A model's pools must not outlive its run.
    if engine.threads_in.set(Process::current()).is_ok()
        && !engine.is_daemon
        && !cfg!(any(glasspool_loom, glasspool_shuttle))
    {
        let install = || {
            at_exit(wait_for_pools);
            BTreeMap::new()
        };
        POOLS.lock().get_or_insert_with(install).insert(engine.id, engine.me.clone());
    }
}

pub(super) fn forget(pool: PoolId) {
    POOLS.lock().as_mut().map(|pools| pools.remove(&pool));
}

/// Whether its threads stayed behind in the process that this one was forked from.
#[inline]
pub(super) fn is_left_behind(engine: &Engine) -> bool {
    engine.threads_in.get().is_some_and(|process| !process.is_current())
}

/// What is left of a pool's work. Periodic jobs and the exiting thread's own tasks are not part of it.
struct Left {
    due: usize,
    not_due: usize,
    /// Whether any thread but the exiting one could do it.
    can_go_on: bool,
    /// Whether the pool is about to run its last hooks, and end.
    is_ending: bool,
}

impl Left {
    fn of(engine: &Engine) -> Self {
        let worker = RunContext::current_worker().filter(|worker| worker.pool == engine.id);
        let own = worker.and_then(|id| engine.workers.get(id.number)).map_or(0, |it| it.context.with_inner().count());
        let (not_due, due, periodic_runs) = engine.timers.as_ref().map_or((0, 0, 0), |timers| timers.count_at_exit());
        let settled = lifecycle::settled(engine);
        let unsettled = (engine.counters.accepted() - settled) as usize;
        let status = engine.state.word.load();
        Self {
            due: (unsettled + due).saturating_sub(own + periodic_runs),
            not_due,
            can_go_on: own == 0 || status.workers() > 1,
            is_ending: (RunState::Shutdown..RunState::Terminated).contains(&status.state())
                && unsettled == 0
                && !lifecycle::has_work(engine)
                && !engine.id.depends_on_this_thread(),
        }
    }
}

extern "C" fn wait_for_pools() {
    let (start, mut least_left) = (Instant::now(), BTreeMap::new());
    loop {
        // Taken afresh each time, since a task may give work to a pool that had none.
        let listed = Vec::from_iter(POOLS.lock().iter().flatten().filter_map(|(_, pool)| pool.upgrade()));
        let ours = listed.iter().filter(|engine| !is_left_behind(engine));
        let pools = Vec::from_iter(ours.map(|engine| (engine, Left::of(engine))));
        let mut is_worth_waiting = false;
        for (engine, left) in &pools {
            let (least, since) = least_left.entry(engine.id).or_insert((usize::MAX, Instant::now()));
            if left.due + left.not_due < *least {
                (*least, *since) = (left.due + left.not_due, Instant::now());
            }
            is_worth_waiting |= match (left.due > 0 && left.can_go_on, engine.state.word.load().is_running()) {
                (true, true) => start.elapsed() < BRIEFLY,
                (true, false) => since.elapsed() < WITHOUT_PROGRESS,
                (false, _) => left.is_ending && since.elapsed() < BRIEFLY,
            };
        }
        if !is_worth_waiting {
            pools.iter().for_each(|(engine, left)| report(engine, left));
        }
        // Dropping the last reference would run the destructors of the pool's hooks.
        listed.iter().map(Arc::clone).for_each(std::mem::forget);
        if !is_worth_waiting {
            return;
        }
        std::thread::sleep(POLL);
    }
}

fn report(engine: &Engine, &Left { due, not_due, .. }: &Left) {
    if due + not_due == 0 {
        return;
    }
    let me =
        RunContext::current_worker().filter(|id| id.pool == engine.id).and_then(|id| engine.workers.get(id.number));
    let mut tasks = snapshot::running_tasks(engine);
    tasks.retain(|task| me.as_ref().is_none_or(|me| task.thread.as_deref() != Some(&me.name)));
    tasks.extend(snapshot::queued_tasks_quietly(engine, TASKS_NAMED));
    let mut named = Vec::from_iter(tasks.iter().take(due.min(TASKS_NAMED)).map(ToString::to_string));
    named.extend((due > named.len()).then(|| format!("{} more", due - named.len())));
    let first = engine.timers.as_ref().and_then(|timers| timers.first_one_shot()).filter(|_| not_due > 0);
    named.extend(
        first.map(|(name, site)| format!("{not_due} not yet due, first {:?} from {site}", engine.names().get(name))),
    );
    let (lost, name) = (due + not_due, &engine.name);
    let plural = if lost == 1 { "" } else { "s" };
    _ = writeln!(
        std::io::stderr(),
        "glasspool: the process exits, and pool {name:?} loses {lost} task{plural}: {}",
        named.join("; ")
    );
}
