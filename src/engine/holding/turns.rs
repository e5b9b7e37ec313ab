//! Whose turn it is, among tasks that share a key or a limited name.
//!
//! A task that has a key or a limited name needs a *turn* before it may go to the queue: no other task of its key may
//! have one, and fewer than its name's running limit. It keeps the turn until it ends. Until then it is *held* here: in
//! its key's line, and once at the head of that, in its name's line. (`late_check` can put the question off until the
//! task has passed through the queue.) The rules:
//!
//! 1. A key is in `keys` exactly while one task has its turn or stands for it in a name's line. So a task is held only
//!    while another has a turn, whose end will release it, and a key leaves nothing behind.
//! 2. A limit can be set or lowered while tasks are queued, so it is checked again as each starts. One that is over it
//!    comes back here.
//! 3. Tasks that were running or queued when their name got its limit have no turn. They are counted apart until they
//!    are gone.
//! 4. A pool with no limits does not record starts, which spares a keyed task a visit here. So a keyed task that was
//!    running when the pool got its first limit counts as queued until it ends.

mod table;

use std::collections::hash_map::Entry::Vacant;
use std::sync::Arc;

use table::{KeyState, NameState, Table};

use super::held::{Arrival, HeldTask};
use crate::clock::Stamp;
use crate::config::Config;
use crate::engine::admission::Obstacle;
use crate::engine::workers::Worker;
use crate::queue::LANES;
use crate::sync::{AtomicBool, AtomicU64, BriefGuard, BriefLock, CachePadded, SeqCst};
use crate::task::{Body, Entry, Key, NAME_SLOTS, NameId, Names, Position, Tracked};

/// The most tasks that are visited under one hold of the lock.
const BATCH: usize = 64;
/// Room for this many keys is never given back.
const KEYS_KEPT: usize = 1024;
/// Submitters who find the lock taken at one try in this many are fighting for it, since each then stands back a while.
const CONTENDED_ONE_IN: u16 = 256;

/// The turn that a task has, to be passed on when it ends.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Turn {
    pub(in crate::engine) name: NameId,
    pub(in crate::engine) key: Option<Key>,
    /// Whether its start was recorded. With no limits, nobody needs to know.
    is_started: bool,
}

impl Turn {
    pub(in crate::engine) fn started(name: NameId, key: Option<Key>) -> Self {
        Self { name, key, is_started: true }
    }

    pub(in crate::engine) fn unstarted(name: NameId, key: Option<Key>) -> Self {
        Self { name, key, is_started: false }
    }
}

#[derive(Default)]
pub(in crate::engine) struct Turns {
    /// A bit for each name that has a limit.
    limited_names: AtomicU64,
    /// Whether any name has runs under rule 3.
    has_uncounted_runs: AtomicBool,
    table: CachePadded<BriefLock<Table>>,
}

/// The tasks that a pool is running as it is given new limits.
pub(super) type Existing = Vec<UncountedRun>;

/// A run whose start was not recorded here, and whose end is told by its worker's counters.
#[derive(Clone)]
pub(super) struct UncountedRun {
    name: NameId,
    worker: Arc<Worker>,
    done_before: u64,
}

impl UncountedRun {
    /// `None` if the worker is running nothing.
    pub(super) fn of(worker: Arc<Worker>) -> Option<Self> {
        let done_before = worker.counters.tasks_done();
        Some(Self { name: worker.counters.running()?.name, worker, done_before })
    }

    /// A worker whose thread never came gives its first task back, and so ends the run with none done.
    fn is_going_on(&self) -> bool {
        self.worker.counters.running().is_some() && self.worker.counters.tasks_done() == self.done_before
    }
}

/// What a new task may do.
pub(super) enum Verdict {
    /// It has been given its turn.
    Go,
    /// It must be held, if there is room. If there is none, this is what it waits for.
    Wait(Obstacle),
    OverLimit(Obstacle),
}

impl Turns {
    #[inline]
    pub(in crate::engine) fn is_limited(&self, name: NameId) -> bool {
        self.limited_names.load(SeqCst) >> name.index() & 1 == 1
    }

    #[inline]
    pub(super) fn has_uncounted_runs(&self) -> bool {
        self.has_uncounted_runs.load(SeqCst)
    }

    #[inline]
    pub(super) fn lock(&self) -> LockedTurns<'_> {
        LockedTurns { table: self.table.lock(), turns: self }
    }

    /// Also says whether submitters have lately found the lock taken again and again.
    #[inline]
    pub(super) fn lock_to_admit(&self) -> (LockedTurns<'_>, bool) {
        let (was_taken, mut turns) = (self.table.is_locked(), self.lock());
        let contention = &mut turns.table.contention;
        *contention =
            if was_taken { contention.saturating_add(CONTENDED_ONE_IN) } else { contention.saturating_sub(1) };
        let is_contended = *contention > 16 * CONTENDED_ONE_IN;
        (turns, is_contended)
    }

    /// Takes on the limits of `config`. `existing` is asked only once the limited names are marked.
    pub(super) fn set_limits(&self, config: &Config, names: &Names, existing: impl FnOnce(&Config) -> Existing) {
        let is_limited = |name: &str| config.limit_running.contains_key(name) || config.limit_queued.contains_key(name);
        let limited =
            names.in_use().filter(|(_, name)| is_limited(name)).fold(0, |bits, (id, _)| bits | 1 << id.index());
        let before = self.limited_names.swap(limited, SeqCst);
        let has_limits = limited != 0 || config.limit_queued_per_key.is_some();
        let runs = if has_limits { existing(config) } else { Vec::new() };
        let mut table = self.table.lock();
        for (id, name) in names.in_use().filter(|(id, _)| (limited | before) >> id.index() & 1 == 1) {
            let state = table.name(id);
            state.running_limit = config.limit_running.get(name).copied();
            state.queued_limit = config.limit_queued.get(name).copied();
            state.uncounted_queued = 0;
            if !is_limited(name) {
                state.uncounted_runs.clear();
            } else if before >> id.index() & 1 == 0 {
                state.uncounted_runs = runs.iter().filter(|run| run.name == id).cloned().collect();
            }
        }
        let queued_per_key_before = std::mem::replace(&mut table.queued_per_key, config.limit_queued_per_key);
        if before == 0 && queued_per_key_before.is_none() {
            table.unrecorded_runs = runs;
        }
        // A worker who ends one of them from here on says so. The caller's `release_all` finds any that ended earlier.
        self.has_uncounted_runs.store(table.names.iter().any(|name| !name.uncounted_runs.is_empty()), SeqCst);
    }

    pub(super) fn is_any_name_limited(&self) -> bool {
        self.limited_names.load(SeqCst) != 0
    }

    /// Adds the tasks with no turn that were found in the queue after `set_limits`, by name. Those that have left since
    /// `set_limits` have been subtracted, found or not, so the count may err low and never high.
    pub(super) fn add_uncounted_queued(&self, found: [isize; NAME_SLOTS]) {
        let mut table = self.table.lock();
        table.names.iter_mut().zip(found).for_each(|(name, found)| name.uncounted_queued += found);
    }

    /// Whether what counts against a limit on queued tasks may be a running task, which cannot be evicted (rule 4).
    pub(in crate::engine) fn may_count_a_run_as_queued(&self) -> bool {
        self.table.lock().unrecorded_runs.iter().any(UncountedRun::is_going_on)
    }

    pub(in crate::engine) fn close(&self) {
        self.table.lock().is_closed = true;
    }

    /// Gives a refused task its turn, to run on its caller, if that overtakes nobody.
    pub(super) fn try_take_for_caller(&self, name: NameId, key: Option<Key>) -> bool {
        let mut turns = self.lock();
        let may_go = turns.table.obstacle_to_turn(name, key).is_none();
        if may_go {
            turns.table.give_turn(name, key);
            turns.record_start(name, key);
        }
        may_go
    }

    /// Takes out the withdrawn `task`, which was held at `index`. False if it has been given its turn instead.
    pub(in crate::engine) fn remove_held(&self, index: u32, task: &dyn Tracked) -> bool {
        let mut turns = self.lock();
        let is_it =
            |held: &HeldTask| matches!(&held.entry.body, Body::Tracked(it) if std::ptr::addr_eq(Arc::as_ptr(it), task));
        turns.table.held.get(index).is_some_and(is_it).then(|| turns.table.remove(index)).is_some()
    }

    /// Since when the oldest held task of this priority that is part of `obstacle` has waited.
    pub(in crate::engine) fn oldest_held(&self, lane: usize, obstacle: Obstacle) -> Option<Stamp> {
        self.table.lock().part_of(obstacle, lane).next().map(|(_, held)| held.entry.stamp)
    }

    /// Takes out and claims the oldest held task that is part of `obstacle`, of one priority or of any.
    pub(in crate::engine) fn claim_oldest_held(&self, lane: Option<usize>, obstacle: Obstacle) -> Option<Entry> {
        let mut table = self.table.lock();
        loop {
            let firsts =
                lane.map_or(0..LANES, |lane| lane..lane + 1).filter_map(|lane| table.part_of(obstacle, lane).next());
            let (index, _) = firsts.min_by_key(|(_, held)| held.rank())?;
            if table.held.get_mut(index).entry.claim_unrun() {
                return Some(table.remove(index));
            }
        }
    }

    /// False if it is sure that no task in the queue itself is part of `obstacle`.
    pub(in crate::engine) fn may_be_in_queue(&self, obstacle: Obstacle) -> bool {
        let mut table = self.table.lock();
        match obstacle {
            Obstacle::Full | Obstacle::SlowStart => true,
            Obstacle::Name(name) => table.name(name).waiting() > table.name(name).held,
            Obstacle::Key(key) => {
                table.keys.get(&key).is_some_and(|state| state.queued > table.held.line(&state.line).count())
            }
        }
    }

    pub(in crate::engine) fn held_by_name(&self) -> Vec<(NameId, usize)> {
        let table = self.table.lock();
        table.names.iter().enumerate().map(|(index, name)| (NameId::from_index(index), name.held)).collect()
    }

    /// Describes up to `limit` held tasks of each priority, oldest first.
    pub(in crate::engine) fn peek<T>(&self, limit: usize, describe: impl Fn(&Entry) -> T) -> Vec<T> {
        let mut described = Vec::new();
        for lane in 0..LANES {
            let (mut left, mut last) = (limit, None);
            while left > 0 {
                let table = self.table.lock();
                // If the last one seen has gone meanwhile, so have most of those before it.
                let from = last.filter(|&(index, rank)| table.held.get(index).is_some_and(|held| held.rank() == rank));
                let unseen = table.held.lane(lane, from.map(|(index, _)| index));
                let batch: Vec<_> = unseen
                    .filter(|(_, held)| last.is_none_or(|(_, seen)| held.rank() > seen))
                    .take(BATCH.min(left))
                    .collect();
                left = if batch.len() < BATCH { 0 } else { left - BATCH };
                last = batch.last().map(|(index, held)| (*index, held.rank()));
                described.extend(batch.into_iter().map(|(_, held)| describe(&held.entry)));
            }
        }
        described
    }
}

/// The turns, locked. Tasks move between here and the queue under this lock.
pub(super) struct LockedTurns<'a> {
    table: BriefGuard<'a, Table>,
    turns: &'a Turns,
}

impl LockedTurns<'_> {
    #[inline]
    pub(super) fn judge(&mut self, name: NameId, key: Option<Key>) -> Verdict {
        let table = &mut *self.table;
        let state = table.name(name);
        if state.queued_limit.is_some_and(|limit| state.waiting() >= limit) {
            return Verdict::OverLimit(Obstacle::Name(name));
        }
        let is_full = |&(key, limit): &(Key, usize)| table.keys.get(&key).is_some_and(|state| state.queued >= limit);
        if let Some((key, _)) = key.zip(table.queued_per_key).filter(is_full) {
            return Verdict::OverLimit(Obstacle::Key(key));
        }
        if let Some(obstacle) = table.obstacle_to_turn(name, key) {
            return Verdict::Wait(obstacle);
        }
        table.give_turn(name, key);
        Verdict::Go
    }

    /// The index at which the next task will be held.
    #[inline]
    pub(super) fn next_index(&self) -> u32 {
        self.table.held.next_index()
    }

    /// Holds a new task that was told to `Wait`.
    #[inline]
    pub(super) fn hold_new(&mut self, entry: Entry, key: Option<Key>) {
        let table = &mut *self.table;
        let state = table.name(entry.name());
        (state.queued, state.held) = (state.queued + 1, state.held + 1);
        let index = table.held.insert(entry, key, Arrival::New);
        if let Some(state) = key.and_then(|key| table.keys.get_mut(&key)) {
            state.queued += 1;
            table.held.get_mut(index).waits_for_key = true;
            return table.held.join_line(&mut state.line, index);
        }
        table.keys.extend(key.map(|key| (key, KeyState { queued: 1, ..KeyState::default() })));
        table.join_name_line(index);
    }

    /// Gives an unchecked task its turn, unless it has been withdrawn. Its name's limit is checked as it starts. False if it
    /// must be held: its key is taken, or an earlier task of that key may have been handed back.
    #[inline]
    pub(super) fn try_take_key(&mut self, entry: &mut Entry, key: Key) -> bool {
        let (false, Vacant(place)) = (self.table.is_closed, self.table.keys.entry(key)) else { return false };
        entry.tag.set_unchecked(false);
        entry.tag.set_turn(true);
        if entry.relocate(Position::Queue) {
            place.insert(KeyState { queued: 1, ..KeyState::default() });
            self.table.give_turn(entry.name(), None);
            self.forget_if_uncounted(entry.name());
        }
        true
    }

    /// For a task with no turn that has left the queue, and may have been counted under rule 3.
    #[inline]
    pub(super) fn forget_if_uncounted(&mut self, name: NameId) {
        if self.turns.is_limited(name) {
            self.forget_uncounted(name);
        }
    }

    /// Whether a task that was popped from the queue may start (rule 2).
    pub(super) fn may_start(&mut self, name: NameId, has_turn: bool) -> bool {
        let state = self.table.name(name);
        if has_turn { state.has_room_for_a_run() } else { state.has_room_for_a_turn() }
    }

    /// Counts a task that was queued before its name had a limit as if it had been admitted with a turn.
    pub(super) fn adopt(&mut self, name: NameId) {
        self.forget_uncounted(name);
        self.table.give_turn(name, None);
    }

    /// For a task that was queued before its name had a limit, and has left.
    pub(super) fn forget_uncounted(&mut self, name: NameId) {
        self.table.name(name).uncounted_queued -= 1;
    }

    pub(super) fn record_start(&mut self, name: NameId, key: Option<Key>) -> Turn {
        self.table.uncount_queued(name, key);
        self.table.name(name).running += 1;
        Turn::started(name, key)
    }

    /// Takes the turn from a task that may not start, and holds it, ahead of those that have never been in the queue. It
    /// still stands for its key.
    pub(super) fn hold_again(&mut self, entry: Entry, key: Option<Key>) {
        let state = self.table.name(entry.name());
        (state.with_turn, state.held) = (state.with_turn - 1, state.held + 1);
        let index = self.table.held.insert(entry, key, Arrival::Returned);
        self.table.join_name_line(index);
    }

    /// Does what `finish` would for a keyed task that nobody waits behind, at half the cost. False, with nothing done, for
    /// any other.
    #[inline(always)]
    pub(super) fn try_finish_alone(&mut self, Turn { name, key, is_started }: Turn) -> bool {
        let Table { keys, names, held, .. } = &mut *self.table;
        let is_alone = held.is_empty() && !is_started && keys.capacity() <= KEYS_KEPT;
        if !is_alone || key.and_then(|key| keys.remove(&key)).is_none() {
            return false;
        }
        let state = &mut names[name.index()];
        (state.queued, state.with_turn) = (state.queued - 1, state.with_turn - 1);
        true
    }

    /// Ends a turn, and releases the tasks that get one as a result.
    #[inline]
    pub(super) fn finish(&mut self, Turn { name, key, is_started }: Turn, release: &mut impl FnMut(Entry)) {
        let table = &mut *self.table;
        if is_started {
            table.name(name).running -= 1;
        } else {
            table.uncount_queued(name, key);
        }
        table.name(name).with_turn -= 1;
        let successor = key.and_then(|key| table.pass_key_on(key));
        table.release_one(name, release);
        if let Some(other) = successor.filter(|&other| other != name) {
            table.release_one(other, release);
        }
    }

    /// Forgets the runs under rule 3 that have ended. True if there were any.
    pub(super) fn forget_ended_runs(&mut self) -> bool {
        let names = &mut self.table.names;
        let count = |names: &[NameState]| names.iter().map(|name| name.uncounted_runs.len()).sum::<usize>();
        let before = count(names);
        names.iter_mut().for_each(|name| name.uncounted_runs.retain(UncountedRun::is_going_on));
        let after = count(names);
        if after == 0 && before > 0 {
            self.turns.has_uncounted_runs.store(false, SeqCst);
        }
        after < before
    }

    /// Releases up to a batch of tasks that may go. True if there may be more.
    pub(super) fn release_all(&mut self, release: &mut impl FnMut(Entry)) -> bool {
        let table = &mut *self.table;
        let mut left = BATCH;
        for name in (0..table.names.len()).map(NameId::from_index) {
            while left > 0 && table.release_one(name, release) {
                left -= 1;
            }
        }
        left == 0
    }

    /// Unlocks, and then frees the memory that a backlog took.
    #[inline]
    pub(super) fn unlock(mut self) {
        let pages = self.table.held.take_spare_pages();
        let keys = &mut self.table.keys;
        if keys.capacity() > KEYS_KEPT && keys.len() < keys.capacity() / 16 {
            keys.shrink_to(keys.len() * 2);
        }
        drop(self);
        drop(pages);
    }
}
