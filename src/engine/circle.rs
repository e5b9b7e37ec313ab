//! Finding the circles of waits that a pool itself has closed, by having only so many workers or places under a limit.
//!
//! A thread is named by its outermost run. It waits for some tasks, of any pool, and can go on when one of them ends. Each of
//! those waits for other threads: the one that runs it, those that hold its key or fill its limit, or its pool's workers.

use std::collections::HashSet;
use std::sync::Arc;

use super::Engine;
use crate::queue::Holder;
use crate::task::{Manner, Place, Position, RunContext, SlotId, Tracked, Whereabouts, find_pool};

/// The most tasks that are followed from one thread's wait in search of one to run.
const FOLLOWED: usize = 16;

pub(super) type Threads = Vec<Arc<RunContext>>;

/// The threads of which one must get on before the task in this slot, or else in a lane, can start. `None` if it may start
/// without them. `has_helper` if one of this pool's workers waits for it and would run it, so that it needs no other.
pub(super) fn in_the_way(engine: &Engine, slot: Option<SlotId>, has_helper: bool) -> Option<Threads> {
    let runs = slot.map_or(Some(Vec::new()), |id| engine.queue.with_turns(|turns, _| turns.runs_in_the_way(id)))?;
    if runs.is_empty() {
        let workers = engine.workers.list();
        let is_stuck = !has_helper && workers.len() >= engine.state.word.load().workers();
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

/// The tasks that a thread waits for, and whether it would run them. `None` if it may go on without them.
fn awaited_by(thread: &RunContext) -> Option<(Vec<Arc<dyn Tracked>>, bool)> {
    let (tasks, manner) = thread.awaited().filter(|(_, manner)| *manner != Manner::Briefly)?;
    Some((tasks, manner == Manner::Helping))
}

/// `helper` is the thread that waits for it, if that would run it.
fn awaited_through(task: &dyn Tracked, helper: Option<&RunContext>) -> Option<Threads> {
    let Whereabouts::Waiting(Place { pool, position, .. }) = task.control().whereabouts() else {
        return task.control().runner().map(|thread| vec![thread]);
    };
    match position {
        Position::Slot(id) => find_pool(pool)?.in_the_way(Some(id), helper.is_some_and(|it| it.is_worker_of(pool))),
        Position::Lane => find_pool(pool)?.in_the_way(None, false),
        Position::Timer(_) => None,
    }
}

/// Whether these threads can get on only once `me` does.
pub(super) fn wait_for(mut threads: Threads, me: &Arc<RunContext>) -> bool {
    let mut seen = HashSet::new();
    while let Some(thread) = threads.pop() {
        if seen.insert(Arc::as_ptr(&thread)) && !Arc::ptr_eq(&thread, me) {
            let Some((tasks, helps)) = awaited_by(&thread) else { return false };
            for task in tasks {
                let Some(others) = awaited_through(&*task, helps.then_some(&thread)) else { return false };
                threads.extend(others);
            }
        }
    }
    seen.contains(&Arc::as_ptr(me))
}

/// The tasks that other threads wait for, among the threads that `task` waits for, directly or not.
pub(super) fn tasks_behind(task: &dyn Tracked, me: &Arc<RunContext>) -> Vec<Arc<dyn Tracked>> {
    let (mut threads, mut found) = (awaited_through(task, Some(me)).unwrap_or_default(), Vec::new());
    let mut seen = HashSet::from([Arc::as_ptr(me)]);
    while let Some(thread) = threads.pop() {
        if seen.insert(Arc::as_ptr(&thread)) {
            let Some((tasks, helps)) = awaited_by(&thread) else { return Vec::new() };
            for task in tasks.into_iter().take(FOLLOWED) {
                threads.extend(awaited_through(&*task, helps.then_some(&thread)).into_iter().flatten());
                found.push(task);
            }
        }
    }
    found
}
