//! Where accepted tasks wait for a worker.
//!
//! A plain task goes through the [`Lane`] for its priority, which is fast, and can find nothing in its middle. A task that
//! must be found again waits in the [`Turns`]. Both kinds are numbered by their permits, and leave in that order
//! unless the pool has tenants.
//!
//! A task that is withdrawn from a lane gives up its capacity at once, and leaves a *tombstone*, which is dropped when a
//! worker or a walk comes to it. No lock is held for more than a chunk of entries.

mod capacity;
mod fairness;
mod lane;
mod taker;
#[cfg(all(test, not(any(glasspool_loom, glasspool_shuttle))))]
mod tests;
mod turns;
mod walk;

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub(crate) use capacity::Capacity;
use fairness::PassedOver;
use lane::Lane;
pub(crate) use taker::Taker;
pub(crate) use turns::{Holder, Lengths, Needs, Ran, Standing, Turn, Turns};
pub(crate) use walk::Walk;

use crate::sync::{
    Acquire, AtomicBool, AtomicI64, AtomicU64, BriefGuard, BriefLock, CachePadded, Mutex, Release, SeqCst,
};
use crate::task::{Entry, Key, NameId, Offered, Permit, Position, Priority, Ticket};

const LANES: usize = 3;
const NORMAL: usize = Priority::Normal as usize;

/// What keeps a task out of a running pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    /// There is no free worker, no room in the queue and no thread left to start.
    Full,
    /// The limit on its name.
    Name(NameId),
    /// The limit on its key.
    Key(Key),
    /// The other tasks of its tenant, or those with none. With the task's own name and priority.
    Tenant(Option<Key>, NameId, usize),
}

#[derive(Default)]
pub(crate) struct TaskQueue {
    pub(crate) capacity: Capacity,
    /// Highest priority first.
    lanes: [Lane; LANES],
    turns: CachePadded<BriefLock<Turns>>,
    /// For each priority, the rank of the first ready task in `turns` plus one, or zero.
    first_ready: CachePadded<[AtomicU64; LANES]>,
    /// Set for good by the first entry that is not `Normal`. Until then the other lanes are never read.
    uses_priorities: CachePadded<AtomicBool>,
    /// A [`PassedOver`]. Workers that choose at the same moment may count as one.
    passed_over: CachePadded<AtomicU32>,
    /// Briefly negative when a tombstone is removed before it is reported.
    tombstones: AtomicI64,
    /// How far the sweep for tombstones has got.
    sweep: Mutex<Walk>,
}

/// Shows the workers what goes next, as it is dropped.
pub(crate) struct LockedTurns<'a> {
    turns: BriefGuard<'a, Turns>,
    queue: &'a TaskQueue,
}

impl Deref for LockedTurns<'_> {
    type Target = Turns;

    #[inline(always)]
    fn deref(&self) -> &Turns {
        &self.turns
    }
}

impl DerefMut for LockedTurns<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Turns {
        &mut self.turns
    }
}

impl Drop for LockedTurns<'_> {
    #[inline]
    fn drop(&mut self) {
        self.turns.refresh_next(|lane, rank| {
            rank.inspect(|_| self.queue.note_lane(lane));
            self.queue.first_ready[lane].store(rank.map_or(0, |rank| rank.0 + 1), Release);
        });
    }
}

impl TaskQueue {
    #[inline(always)]
    pub(crate) fn push(&self, offered: &mut Offered) {
        let lane = offered.entry().tag.lane();
        self.note_lane(lane);
        self.lanes[lane].push(offered);
    }

    #[inline(always)]
    fn note_lane(&self, lane: usize) {
        if lane != NORMAL && !self.uses_priorities.load(SeqCst) {
            self.uses_priorities.store(true, SeqCst);
        }
    }

    /// No user code may run while they are locked.
    #[inline(always)]
    pub(crate) fn lock_turns(&self) -> LockedTurns<'_> {
        LockedTurns { turns: self.turns.lock(), queue: self }
    }

    #[inline]
    pub(crate) fn with_turns<T>(&self, change: impl FnOnce(&mut Turns, &Capacity) -> T) -> T {
        change(&mut self.lock_turns(), &self.capacity)
    }

    #[inline(always)]
    fn first_ready(&self, lane: usize) -> Option<Permit> {
        self.first_ready[lane].load(Acquire).checked_sub(1).map(Permit)
    }

    /// The next entry, tombstone or not, for this worker. If it comes with a turn, that is left in `turn`.
    /// It can miss one that is contested; `is_empty` cannot.
    #[inline(always)]
    pub(crate) fn pop(&self, worker: Option<&Taker>, turn: &mut Option<Turn>) -> Option<Entry> {
        let lane = if self.uses_priorities.load(SeqCst) { self.choose_lane() } else { NORMAL };
        // Each side is looked at again once the other's entry has been seen, or a task could overtake one just before it.
        let seen = self.first_ready(lane);
        let is_next = |entry: &Entry| self.first_ready(lane).is_none_or(|first| entry.tag.permit() < first);
        let pop_plain = || self.lanes[lane].pop_if(|entry| is_next(entry).then(|| show(worker, entry)).is_some());
        match seen {
            None => pop_plain(),
            Some(seen) => {
                let plain = if self.lanes[lane].is_empty() { None } else { pop_plain() };
                plain.or_else(|| self.pop_with_turn(lane, seen, worker, turn))
            }
        }
    }

    #[inline(never)]
    fn pop_with_turn(
        &self,
        lane: usize,
        seen: Permit,
        worker: Option<&Taker>,
        turn: &mut Option<Turn>,
    ) -> Option<Entry> {
        let mut turns = self.lock_turns();
        let (_, id) = turns.next[lane].filter(|(rank, _)| *rank <= seen || self.lanes[lane].is_empty())?;
        if !turns.needs_turn(id) {
            return turns.remove(id, &self.capacity).inspect(|entry| show(worker, entry));
        }
        turns.note_next(lane, id);
        Some(turns.start(
            id,
            worker.map_or(Holder::Unknown, |worker| Holder::Worker(worker.number)),
            turn,
            &self.capacity,
        ))
    }

    /// Afterwards every worker that has taken a plain task shows it: see `taker`.
    pub(crate) fn await_pops(&self) {
        self.lanes.iter().for_each(Lane::await_pop);
    }

    /// The priority that is due. Another worker may empty it first.
    #[inline(never)]
    fn choose_lane(&self) -> usize {
        let before = PassedOver(self.passed_over.load(Relaxed));
        let mut after = before;
        let chosen = after.next(std::array::from_fn(|lane| !self.is_lane_empty(lane))).unwrap_or(NORMAL);
        if after != before {
            self.passed_over.store(after.0, Relaxed);
        }
        chosen
    }

    #[inline]
    fn is_lane_empty(&self, lane: usize) -> bool {
        self.lanes[lane].is_empty() && self.first_ready(lane).is_none()
    }

    /// Whether a worker would find nothing.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.lanes_in_use().all(|lane| self.is_lane_empty(lane))
    }

    #[inline]
    fn lanes_in_use(&self) -> std::ops::Range<usize> {
        if self.uses_priorities.load(SeqCst) { 0..LANES } else { NORMAL..NORMAL + 1 }
    }

    /// Takes out the oldest entry of the lowest priority among those that are part of `obstacle`.
    pub(crate) fn evict(&self, turns: &mut Turns, obstacle: Obstacle) -> Option<Entry> {
        (0..LANES).rev().find_map(|lane| {
            let oldest = turns.oldest(lane, obstacle);
            let is_older = |entry: &Entry| oldest.is_none_or(|(permit, _)| entry.tag.permit() < permit);
            let plain = (obstacle == Obstacle::Full).then(|| self.lanes[lane].pop_if(is_older)).flatten();
            plain.or_else(|| turns.remove(oldest?.1, &self.capacity))
        })
    }

    /// Takes out the oldest entry that is not in a lane, of any priority.
    pub(crate) fn remove_oldest_held(&self) -> Option<Entry> {
        self.with_turns(|turns, capacity| {
            let (_, id) = (0..LANES).filter_map(|lane| turns.oldest(lane, Obstacle::Full)).min()?;
            turns.remove(id, capacity)
        })
    }

    /// Moves an entry that has left a lane into the turns, since tasks of its name now need a turn.
    pub(crate) fn adopt(&self, turns: &mut Turns, entry: Entry) {
        let ticket = Ticket { name: entry.name(), key: None, tenant: None };
        match entry.relocate(Position::Slot(turns.next_id())) {
            true => turns.insert(&mut entry.into(), ticket, true, &self.capacity),
            false => self.count_tombstones(-1),
        }
    }

    /// Does that for the entries of one more chunk that are `wanted`. False at the end of the walk.
    pub(crate) fn adopt_next(&self, walk: &mut Walk, wanted: impl FnMut(&Entry) -> bool) -> bool {
        self.with_turns(|turns, capacity| {
            // This rank is before any entry's, so no worker pops a later one while these are on their way.
            let earliest = capacity.next_permit().0.wrapping_sub(1 << 62) + 1;
            self.lanes_in_use().for_each(|lane| self.first_ready[lane].store(earliest, Release));
            turns.touch();
            self.walk_on(walk, wanted)
                .map(|taken| taken.into_iter().for_each(|entry| self.adopt(turns, entry)))
                .is_some()
        })
    }

    /// Reports that entries have become tombstones, or that tombstones have left.
    pub(crate) fn count_tombstones(&self, change: i64) {
        self.tombstones.fetch_add(change, SeqCst);
    }
}

/// For an entry that leaves with no turn, under the lock that it is taken under: see `taker`.
#[inline(always)]
fn show(worker: Option<&Taker>, entry: &Entry) {
    if let Some(worker) = worker {
        worker.show(Some(entry.name()));
    }
}
