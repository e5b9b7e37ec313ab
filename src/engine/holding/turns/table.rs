//! The counts and the lines of each key and each name, which the turns' lock protects.

use std::collections::HashMap;
use std::collections::hash_map::Entry::Occupied;
use std::hash::{BuildHasherDefault, Hasher};

use super::UncountedRun;
use crate::engine::admission::Obstacle;
use crate::engine::holding::held::{HeldTask, HeldTasks, List};
use crate::queue::{LANES, PassedOver};
use crate::task::{Entry, Key, NameId};

#[derive(Default)]
pub(super) struct Table {
    pub(super) held: HeldTasks,
    pub(super) keys: HashMap<Key, KeyState, BuildHasherDefault<KeyHasher>>,
    /// As long as the highest name that has needed one.
    pub(super) names: Vec<NameState>,
    pub(super) queued_per_key: Option<usize>,
    /// What was running when the pool got its first limit (rule 4).
    pub(super) unrecorded_runs: Vec<UncountedRun>,
    /// Set by `shutdown_now`. No held task is released any more.
    pub(super) is_closed: bool,
    /// Rises when a submitter finds the lock taken, and falls when one does not.
    pub(super) contention: u16,
}

#[derive(Default)]
pub(super) struct KeyState {
    pub(super) line: List,
    /// Its tasks that have not started: those in the line, and perhaps the one that has the turn.
    pub(super) queued: usize,
}

#[derive(Default)]
pub(super) struct NameState {
    pub(super) running_limit: Option<usize>,
    pub(super) queued_limit: Option<usize>,
    pub(super) with_turn: usize,
    /// Those of them that have started.
    pub(super) running: usize,
    /// Held, or with a turn and not started.
    pub(super) queued: usize,
    pub(super) held: usize,
    /// The runs that began before it had a limit (rule 3).
    pub(super) uncounted_runs: Vec<UncountedRun>,
    /// Its tasks in the queue that have no turn (rule 3). Negative if more have left than have been found.
    pub(super) uncounted_queued: isize,
    lines: [List; LANES],
    passed_over: PassedOver,
}

impl NameState {
    #[inline]
    fn has_room_beside(&self, tasks: usize) -> bool {
        self.running_limit.is_none_or(|limit| tasks + self.uncounted_runs.len() < limit)
    }

    #[inline]
    pub(super) fn has_room_for_a_turn(&self) -> bool {
        self.has_room_beside(self.with_turn)
    }

    #[inline]
    pub(super) fn has_room_for_a_run(&self) -> bool {
        self.has_room_beside(self.running)
    }

    /// All of its tasks that wait to start.
    #[inline]
    pub(super) fn waiting(&self) -> usize {
        self.queued + self.uncounted_queued.max(0) as usize
    }

    #[inline]
    fn has_line(&self) -> bool {
        self.lines.iter().any(|line| line.first().is_some())
    }
}

/// A key is a hash already.
#[derive(Default)]
pub(super) struct KeyHasher(u64);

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

impl Table {
    #[inline]
    pub(super) fn name(&mut self, name: NameId) -> &mut NameState {
        if self.names.len() <= name.index() {
            self.names.resize_with(name.index() + 1, NameState::default);
        }
        &mut self.names[name.index()]
    }

    #[inline]
    pub(super) fn obstacle_to_turn(&mut self, name: NameId, key: Option<Key>) -> Option<Obstacle> {
        let taken_key = key.filter(|key| self.keys.contains_key(key)).map(Obstacle::Key);
        let state = self.name(name);
        taken_key.or_else(|| (!state.has_room_for_a_turn() || state.has_line()).then_some(Obstacle::Name(name)))
    }

    /// Counts a task that is not held as queued, with its turn.
    #[inline]
    pub(super) fn give_turn(&mut self, name: NameId, key: Option<Key>) {
        let state = self.name(name);
        (state.queued, state.with_turn) = (state.queued + 1, state.with_turn + 1);
        if let Some(key) = key {
            self.keys.entry(key).or_default().queued += 1;
        }
    }

    #[inline]
    pub(super) fn uncount_queued(&mut self, name: NameId, key: Option<Key>) {
        self.name(name).queued -= 1;
        if let Some(state) = key.and_then(|key| self.keys.get_mut(&key)) {
            state.queued -= 1;
        }
    }

    #[inline]
    pub(super) fn join_name_line(&mut self, index: u32) {
        let task = self.held.get_mut(index);
        task.waits_for_key = false;
        let (name, lane) = (task.entry.name(), task.entry.tag.lane());
        self.held.join_line(&mut self.names[name.index()].lines[lane], index);
    }

    /// Moves the head of the key's line to its name's line, and gives that name. With no line, forgets the key (rule 1).
    #[inline]
    pub(super) fn pass_key_on(&mut self, key: Key) -> Option<NameId> {
        let Occupied(mut state) = self.keys.entry(key) else { return None };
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
    pub(super) fn release_one(&mut self, name: NameId, release: &mut impl FnMut(Entry)) -> bool {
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
    pub(super) fn remove(&mut self, index: u32) -> Entry {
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
    pub(super) fn part_of(&self, obstacle: Obstacle, lane: usize) -> impl Iterator<Item = (u32, &HeldTask)> {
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
