//! Whose turn it is, among tasks that share a key or a limited name.
//!
//! A task that has a key or a limited name needs a *turn* before it may go to the queue: no other task of its key may
//! have one, and fewer than its name's running limit. It keeps the turn until it ends. Until then it is *held* here: in
//! its key's line, and once at the head of that, in its name's line. The rules:
//!
//! 1. A key is in `keys` exactly while one task has its turn or stands for it in a name's line. So a task is held only
//!    while another has a turn, whose end will release it, and a key leaves nothing behind.
//! 2. A limit can be set or lowered while tasks are queued, so it is checked again as each starts. One that is over it
//!    comes back here.
//! 3. Tasks that were running or queued when their name got its limit have no turn. They are counted apart until they
//!    are gone.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

use super::held::{HeldTask, HeldTasks, List};
use crate::clock::Stamp;
use crate::config::Config;
use crate::engine::admission::Obstacle;
use crate::engine::workers::Worker;
use crate::queue::{LANES, PassedOver};
use crate::sync::{AtomicBool, AtomicU64, BriefGuard, BriefLock, CachePadded, SeqCst};
use crate::task::{Body, Entry, Key, NAME_SLOTS, NameId, Names, Tracked};

const NO_LIMIT: usize = usize::MAX;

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

#[derive(Default)]
struct Table {
    held: HeldTasks,
    keys: HashMap<Key, KeyState, BuildHasherDefault<KeyHasher>>,
    /// As long as the highest name that has needed one.
    names: Vec<NameState>,
    queued_per_key: Option<usize>,
    /// Set by `shutdown_now`. No held task is released any more.
    is_closed: bool,
}

#[derive(Default)]
struct KeyState {
    line: List,
    /// Its tasks that have not started: those in the line, and perhaps the one that has the turn.
    queued: usize,
}

struct NameState {
    running_limit: usize,
    queued_limit: usize,
    with_turn: usize,
    /// Those of them that have started.
    running: usize,
    /// Held, or with a turn and not started.
    queued: usize,
    held: usize,
    lines: [List; LANES],
    passed_over: PassedOver,
    existing: Existing,
}

/// The tasks that a name had when it got its limit (rule 3).
#[derive(Default)]
pub(super) struct Existing {
    /// Each run's worker, and how many tasks that had run before.
    pub(super) runs: Vec<(Arc<Worker>, u64)>,
    pub(super) queued: usize,
}

impl Default for NameState {
    fn default() -> Self {
        let (with_turn, running, queued, held, lines, passed_over, existing) = Default::default();
        Self {
            running_limit: NO_LIMIT,
            queued_limit: NO_LIMIT,
            with_turn,
            running,
            queued,
            held,
            lines,
            passed_over,
            existing,
        }
    }
}

impl NameState {
    #[inline]
    fn has_room_for_a_turn(&self) -> bool {
        self.with_turn + self.existing.runs.len() < self.running_limit
    }

    #[inline]
    fn has_line(&self) -> bool {
        self.lines.iter().any(|line| line.first().is_some())
    }
}

/// A key is a hash already.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("a key is one u64");
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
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

    /// Takes on the limits of `config`. `existing` is asked about each name that had none, once it is marked as limited.
    pub(super) fn set_limits(&self, config: &Config, names: &Names, existing: impl Fn(NameId) -> Existing) {
        let is_limited = |name: &str| config.limit_running.contains_key(name) || config.limit_queued.contains_key(name);
        let limited =
            names.in_use().filter(|(_, name)| is_limited(name)).fold(0, |bits, (id, _)| bits | 1 << id.index());
        let before = self.limited_names.swap(limited, SeqCst);
        if limited & !before != 0 {
            // Before the runs are looked at, so that a worker who ends one afterwards knows to say so.
            self.has_uncounted_runs.store(true, SeqCst);
        }
        let mut existing: Vec<_> = (0..NAME_SLOTS)
            .map(|id| ((limited & !before) >> id & 1 == 1).then(|| existing(NameId::from_index(id))))
            .collect();
        let mut table = self.table.lock();
        table.queued_per_key = config.limit_queued_per_key;
        for (id, name) in names.in_use().filter(|(id, _)| (limited | before) >> id.index() & 1 == 1) {
            let state = table.name(id);
            state.running_limit = config.limit_running.get(name).copied().unwrap_or(NO_LIMIT);
            state.queued_limit = config.limit_queued.get(name).copied().unwrap_or(NO_LIMIT);
            match existing[id.index()].take() {
                Some(found) => state.existing = Existing { queued: found.queued.saturating_sub(state.queued), ..found },
                None if !is_limited(name) => state.existing = Existing::default(),
                None => {}
            }
        }
        self.has_uncounted_runs.store(table.names.iter().any(|name| !name.existing.runs.is_empty()), SeqCst);
    }

    pub(in crate::engine) fn close(&self) {
        self.table.lock().is_closed = true;
    }

    /// Gives a refused task its turn, to run on its caller, if that overtakes nobody.
    pub(in crate::engine) fn try_take_for_caller(&self, name: NameId, key: Option<Key>) -> bool {
        let mut turns = self.lock();
        let may_go = turns.table.obstacle_to_turn(name, key).is_none();
        if may_go {
            turns.table.count_queued(name, key);
            turns.table.name(name).with_turn += 1;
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
            let (index, _) = firsts.min_by_key(|(_, held)| held.number)?;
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
            Obstacle::Name(name) => {
                Some(table.name(name)).is_some_and(|name| name.queued + name.existing.queued > name.held)
            }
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
        const BATCH: usize = 64;
        let mut described = Vec::new();
        for lane in 0..LANES {
            let (mut left, mut last) = (limit, None::<(u32, u64)>);
            while left > 0 {
                let table = self.table.lock();
                // If the last one seen has gone meanwhile, so have most of those before it.
                let from =
                    last.filter(|&(index, number)| table.held.get(index).is_some_and(|held| held.number == number));
                let unseen = table.held.lane(lane, from.map(|(index, _)| index));
                let batch: Vec<_> = unseen
                    .filter(|(_, held)| last.is_none_or(|(_, seen)| held.number > seen))
                    .take(BATCH.min(left))
                    .collect();
                left = if batch.len() < BATCH { 0 } else { left - BATCH };
                last = batch.last().map(|(index, held)| (*index, held.number));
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
    /// `queue_is_empty` clears a count under rule 3 that a race has left too high.
    #[inline]
    pub(super) fn judge(&mut self, name: NameId, key: Option<Key>, queue_is_empty: impl FnOnce() -> bool) -> Verdict {
        let table = &mut *self.table;
        let state = table.name(name);
        if state.existing.queued > 0 && queue_is_empty() {
            state.existing.queued = 0;
        }
        if state.queued + state.existing.queued >= state.queued_limit {
            return Verdict::OverLimit(Obstacle::Name(name));
        }
        let is_full = |&(key, limit): &(Key, usize)| table.keys.get(&key).is_some_and(|state| state.queued >= limit);
        if let Some((key, _)) = key.zip(table.queued_per_key).filter(is_full) {
            return Verdict::OverLimit(Obstacle::Key(key));
        }
        table.obstacle_to_turn(name, key).map_or_else(
            || {
                table.count_queued(name, key);
                table.name(name).with_turn += 1;
                Verdict::Go
            },
            Verdict::Wait,
        )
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
        let (name, is_key_taken) = (entry.name(), key.is_some_and(|key| table.keys.contains_key(&key)));
        table.count_queued(name, key);
        table.name(name).held += 1;
        let index = table.held.insert(entry, key);
        match key.filter(|_| is_key_taken).and_then(|key| table.keys.get_mut(&key)) {
            Some(state) => {
                table.held.get_mut(index).waits_for_key = true;
                table.held.join_line(&mut state.line, index);
            }
            None => table.join_name_line(index),
        }
    }

    /// Whether a task that was popped from the queue may start (rule 2).
    pub(super) fn may_start(&mut self, name: NameId, has_turn: bool) -> bool {
        let state = self.table.name(name);
        match has_turn {
            true => state.running + state.existing.runs.len() < state.running_limit,
            false => state.has_room_for_a_turn(),
        }
    }

    /// Counts a task that was queued before its name had a limit as if it had been admitted with a turn.
    pub(super) fn adopt(&mut self, name: NameId) {
        self.forget_uncounted(name);
        self.table.count_queued(name, None);
        self.table.name(name).with_turn += 1;
    }

    /// For a task that was queued before its name had a limit, and has left.
    pub(super) fn forget_uncounted(&mut self, name: NameId) {
        let existing = &mut self.table.name(name).existing;
        existing.queued = existing.queued.saturating_sub(1);
    }

    pub(super) fn record_start(&mut self, name: NameId, key: Option<Key>) -> Turn {
        self.table.uncount_queued(name, key);
        self.table.name(name).running += 1;
        Turn::started(name, key)
    }

    /// Takes the turn from a task that may not start, and holds it. It still stands for its key.
    pub(super) fn hold_again(&mut self, entry: Entry, key: Option<Key>) {
        let state = self.table.name(entry.name());
        (state.with_turn, state.held) = (state.with_turn - 1, state.held + 1);
        let index = self.table.held.insert(entry, key);
        self.table.join_name_line(index);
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

    /// Forgets the runs under rule 3 that have ended, and releases up to a batch of tasks that may go. True if there may
    /// be more.
    pub(super) fn release_all(&mut self, release: &mut impl FnMut(Entry)) -> bool {
        let table = &mut *self.table;
        let is_going_on = |(worker, done_before): &(Arc<Worker>, u64)| worker.counters.tasks_done() == *done_before;
        table.names.iter_mut().for_each(|name| name.existing.runs.retain(is_going_on));
        if self.turns.has_uncounted_runs() && table.names.iter().all(|name| name.existing.runs.is_empty()) {
            self.turns.has_uncounted_runs.store(false, SeqCst);
        }
        let mut left = 64;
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
        if keys.capacity() > 1024 && keys.len() < keys.capacity() / 16 {
            keys.shrink_to(keys.len() * 2);
        }
        drop(self);
        drop(pages);
    }
}

impl Table {
    #[inline]
    fn name(&mut self, name: NameId) -> &mut NameState {
        if self.names.len() <= name.index() {
            self.names.resize_with(name.index() + 1, NameState::default);
        }
        &mut self.names[name.index()]
    }

    #[inline]
    fn obstacle_to_turn(&mut self, name: NameId, key: Option<Key>) -> Option<Obstacle> {
        let taken_key = key.filter(|key| self.keys.contains_key(key)).map(Obstacle::Key);
        let state = self.name(name);
        taken_key.or_else(|| (!state.has_room_for_a_turn() || state.has_line()).then_some(Obstacle::Name(name)))
    }

    #[inline]
    fn count_queued(&mut self, name: NameId, key: Option<Key>) {
        self.name(name).queued += 1;
        if let Some(key) = key {
            self.keys.entry(key).or_default().queued += 1;
        }
    }

    #[inline]
    fn uncount_queued(&mut self, name: NameId, key: Option<Key>) {
        self.name(name).queued -= 1;
        if let Some(state) = key.and_then(|key| self.keys.get_mut(&key)) {
            state.queued -= 1;
        }
    }

    #[inline]
    fn join_name_line(&mut self, index: u32) {
        let task = self.held.get_mut(index);
        task.waits_for_key = false;
        let (name, lane) = (task.entry.name(), task.entry.tag.lane());
        self.held.join_line(&mut self.names[name.index()].lines[lane], index);
    }

    /// Moves the head of the key's line to its name's line, and gives that name. With no line, forgets the key (rule 1).
    #[inline]
    fn pass_key_on(&mut self, key: Key) -> Option<NameId> {
        let std::collections::hash_map::Entry::Occupied(mut state) = self.keys.entry(key) else { return None };
        let Some(index) = state.get().line.first() else {
            state.remove();
            return None;
        };
        self.held.leave_line(&mut state.get_mut().line, index);
        self.join_name_line(index);
        Some(self.held.get_mut(index).entry.name())
    }

    /// Gives a turn to the next task in the name's line. False if there is no such task, or no turn to give.
    #[inline]
    fn release_one(&mut self, name: NameId, release: &mut impl FnMut(Entry)) -> bool {
        let state = &mut self.names[name.index()];
        if self.is_closed || !state.has_room_for_a_turn() || !state.has_line() {
            return false;
        }
        let (lines, mut chosen) = (state.lines, None);
        let take = |lane: usize| lines[lane].first().map(|index| chosen = Some((lane, index))).is_some();
        state.passed_over.choose(take, |lane| lines[lane].first().is_some());
        let Some((lane, index)) = chosen else { return false };
        self.held.leave_line(&mut state.lines[lane], index);
        (state.with_turn, state.held) = (state.with_turn + 1, state.held - 1);
        let mut entry = self.held.remove(index).entry;
        entry.tag.set_turn(true);
        release(entry);
        true
    }

    /// Takes out a task that will not run. If it stood for its key, the next of that key moves to its name's line, where
    /// `release_all` must follow.
    fn remove(&mut self, index: u32) -> Entry {
        let task = self.held.get_mut(index);
        let (name, lane, key, waits_for_key) = (task.entry.name(), task.entry.tag.lane(), task.key, task.waits_for_key);
        match key.filter(|_| waits_for_key).and_then(|key| self.keys.get_mut(&key)) {
            Some(state) => self.held.leave_line(&mut state.line, index),
            None => self.held.leave_line(&mut self.names[name.index()].lines[lane], index),
        }
        self.uncount_queued(name, key);
        self.name(name).held -= 1;
        key.filter(|_| !waits_for_key).and_then(|key| self.pass_key_on(key));
        self.held.remove(index).entry
    }

    /// The live held tasks of one priority that are part of `obstacle`, oldest first.
    fn part_of(&self, obstacle: Obstacle, lane: usize) -> impl Iterator<Item = (u32, &HeldTask)> {
        // The line for the name or the key is the short way, and the whole lane the sure one.
        let line = match obstacle {
            Obstacle::Name(name) => self.names.get(name.index()).map(|state| state.lines[lane]),
            Obstacle::Key(key) => self.keys.get(&key).map(|state| state.line),
            Obstacle::Full | Obstacle::SlowStart => None,
        };
        let is_part = move |held: &HeldTask| match obstacle {
            Obstacle::Name(name) => held.entry.name() == name,
            Obstacle::Key(key) => held.key == Some(key),
            Obstacle::Full | Obstacle::SlowStart => true,
        };
        let candidates = self.held.line(&line.unwrap_or_default()).chain(self.held.lane(lane, None));
        candidates.filter(move |(_, held)| is_part(held) && held.entry.tag.lane() == lane && !held.entry.is_tombstone())
    }
}
