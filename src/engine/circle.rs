//! Finding the circles of waits that a pool itself has closed, by having only so many workers or places under a limit.
//!
//! A thread is named by its outermost run. It waits for some tasks, of any pool, and can go on when one of them ends. Each of
//! those waits for other threads: the one that runs it, those that hold its key or fill its limit, or its pool's workers.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Engine;
use crate::queue::Holder;
use crate::task::{Place, Position, RunContext, SlotId, Tracked, Wait, Whereabouts, find_pool};

/// The most tasks that are followed from one thread's wait in search of one to run.
const FOLLOWED: usize = 16;

pub(super) type Threads = Vec<Arc<RunContext>>;

/// The threads of which one must get on before this task can start. `None` if it may start without them, as it may
/// if it lacks only a worker and `is_awaited_by_one`.
pub(super) fn in_the_way(engine: &Engine, id: SlotId, is_awaited_by_one: bool) -> Option<Threads> {
    let runs = engine.queue.with_turns(|turns, _| turns.runs_in_the_way(id))?;
    if runs.is_empty() {
        let workers = engine.workers.list();
        let is_stuck = !is_awaited_by_one && workers.len() >= engine.state.word.load().workers();
        return is_stuck.then(|| workers.iter().map(|worker| worker.context.clone()).collect());
    }
    runs.into_iter().map(|(holder, _)| thread_of(engine, holder)).collect()
}

fn thread_of(engine: &Engine, holder: Holder) -> Option<Arc<RunContext>> {
    match holder {
        Holder::Worker(number) => Some(engine.workers.get(number)?.context.clone()),
        Holder::Inside(outermost) => Some(outermost),
        Holder::Unknown => None,
    }
}

/// `None` if the thread is not parked for any task.
fn awaited_by(thread: &RunContext) -> Option<Vec<Arc<dyn Tracked>>> {
    let Wait::Tasks(tasks) = thread.waits(1).pop()? else { return None };
    tasks.iter().map(|task| task.upgrade()).collect()
}

fn awaited_through(task: &dyn Tracked, waiter: &RunContext) -> Option<Threads> {
    match task.control().whereabouts() {
        Whereabouts::Waiting(Place { pool, position: Position::Slot(id), .. }) => {
            find_pool(pool)?.in_the_way(id, waiter.is_worker_of(pool))
        }
        _ => task.control().runner().map(|thread| vec![thread]),
    }
}

/// Whether these threads can get on only once `me` does.
pub(super) fn wait_for(mut threads: Threads, me: &Arc<RunContext>) -> bool {
    let mut seen = BTreeSet::new();
    while let Some(thread) = threads.pop() {
        if seen.insert(Arc::as_ptr(&thread)) && !Arc::ptr_eq(&thread, me) {
            let behind = |task: Arc<dyn Tracked>| awaited_through(&*task, &thread).map(|others| threads.extend(others));
            if awaited_by(&thread).and_then(|tasks| tasks.into_iter().try_for_each(behind)).is_none() {
                return false;
            }
        }
    }
    seen.contains(&Arc::as_ptr(me))
}

/// The tasks that other threads wait for, among the threads that `task` waits for, directly or not.
pub(super) fn tasks_behind(task: &dyn Tracked, me: &Arc<RunContext>) -> Vec<Arc<dyn Tracked>> {
    let (mut threads, mut found) = (awaited_through(task, me).unwrap_or_default(), Vec::new());
    let mut seen = BTreeSet::from([Arc::as_ptr(me)]);
    while let Some(thread) = threads.pop() {
        if seen.insert(Arc::as_ptr(&thread)) {
            let Some(tasks) = awaited_by(&thread) else { return Vec::new() };
            for task in tasks.into_iter().take(FOLLOWED) {
                threads.extend(awaited_through(&*task, &thread).into_iter().flatten());
                found.push(task);
            }
        }
    }
    found
}
