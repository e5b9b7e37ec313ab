//! The queue of runnable tasks: a [`Lane`] for each priority.
//!
//! It has no capacity of its own; admission counts that. A task that is withdrawn while it is here gives up its capacity
//! at once, and leaves a *tombstone*, which is dropped when a worker or a scan comes to it.

mod fairness;
mod fifo;
mod front;
mod lane;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub(crate) use fairness::PassedOver;
pub(crate) use lane::Visit;
use lane::{Cursor, Lane, Step};

use crate::sync::{AtomicBool, AtomicI64, CachePadded, Mutex, SeqCst};
use crate::task::{Entry, Permit, Priority, Tag};

pub(crate) const LANES: usize = 3;
pub(crate) const NORMAL: usize = Priority::Normal as usize;
/// So few tombstones are not worth a sweep.
const FEW_TOMBSTONES: usize = 64;

#[derive(Default)]
pub(crate) struct TaskQueue {
    /// Highest priority first.
    lanes: [Lane; LANES],
    /// Set for good by the first entry that is not `Normal`. Until then the other lanes are never read.
    uses_priorities: CachePadded<AtomicBool>,
    /// A [`PassedOver`]. Workers that choose at the same moment may count as one.
    passed_over: CachePadded<AtomicU32>,
    /// Briefly negative when a tombstone is removed before it is reported.
    tombstones: AtomicI64,
    /// The lane and the place at which the sweep for tombstones goes on.
    sweep: Mutex<(usize, Cursor)>,
}

impl TaskQueue {
    #[inline(always)]
    pub(crate) fn push(&self, entry: Entry) {
        self.lane_for(entry.tag).push(|| entry);
    }

    /// Puts an entry with an old permit ahead of later ones. A scan that is under way may miss it.
    pub(crate) fn put_back(&self, entry: Entry) {
        self.lane_for(entry.tag).put_back(entry);
    }

    /// The lane to push such an entry on, for a caller who gives the entry up last.
    #[inline(always)]
    pub(crate) fn lane_for(&self, tag: Tag) -> &Lane {
        if tag.lane() != NORMAL && !self.uses_priorities.load(SeqCst) {
            self.uses_priorities.store(true, SeqCst);
        }
        &self.lanes[tag.lane()]
    }

    /// The next entry, tombstone or not. It can miss one that is being moved or contested; `is_empty` cannot.
    pub(crate) fn pop(&self) -> Option<Entry> {
        self.pop_in_place(|_| true, Option::take)
    }

    /// Lends what `pop` would return, since moving an entry that has only just been written stalls the CPU. The
    /// next entry stays, and hides the others, unless `may_take` it.
    #[inline(always)]
    pub(crate) fn pop_in_place<T>(
        &self,
        may_take: impl Fn(&Entry) -> bool + Copy,
        receive: impl FnOnce(&mut Option<Entry>) -> T,
    ) -> T {
        let uses_priorities = self.uses_priorities.load(SeqCst);
        let lane = if uses_priorities { self.choose_lane() } else { &self.lanes[NORMAL] };
        let mut next = lane.begin_pop(may_take);
        lane.confirm_pop(&mut next, may_take);
        receive(&mut next)
    }

    /// The lane whose turn it is. Another worker may empty it first.
    #[inline(never)]
    fn choose_lane(&self) -> &Lane {
        let (is_waiting, mut chosen) = (|lane: usize| !self.lanes[lane].is_empty(), NORMAL);
        let take = |lane| is_waiting(lane).then(|| chosen = lane).is_some();
        self.update_passed_over(|counts| _ = counts.choose(take, is_waiting));
        &self.lanes[chosen]
    }

    #[inline(always)]
    fn update_passed_over(&self, change: impl FnOnce(&mut PassedOver)) {
        let before = PassedOver::from_bits(self.passed_over.load(Relaxed));
        let mut after = before;
        change(&mut after);
        if after != before {
            self.passed_over.store(after.to_bits(), Relaxed);
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.lanes[NORMAL].is_empty() && (!self.uses_priorities.load(SeqCst) || self.lanes.iter().all(Lane::is_empty))
    }

    /// The lanes that may hold anything, highest priority first.
    pub(crate) fn lanes(&self) -> std::ops::Range<usize> {
        if self.uses_priorities.load(SeqCst) { 0..LANES } else { NORMAL..NORMAL + 1 }
    }

    /// Visits the live entries of one lane from the permit `first` on, oldest first, and gives the one that `visit` had
    /// removed. `visit` is called under the lane's lock.
    pub(crate) fn scan(&self, lane: usize, first: Option<Permit>, visit: impl FnMut(&Entry) -> Visit) -> Option<Entry> {
        if self.lanes[lane].is_empty() { None } else { self.scan_all(lane, first, visit) }
    }

    /// Has later scans meet the entries that are here now strictly in the order of their permits, which racing pushes
    /// may have upset. It takes the lock that pushes take.
    pub(crate) fn sort_by_permit(&self, lane: usize) {
        self.scan_all(lane, None, |_| Visit::Continue);
    }

    fn scan_all(&self, lane: usize, first: Option<Permit>, mut visit: impl FnMut(&Entry) -> Visit) -> Option<Entry> {
        let mut cursor = self.lanes[lane].begin_scan(first);
        loop {
            let Step { is_last, removed, tombstones } = self.lanes[lane].step(&mut cursor, &mut visit);
            self.after_removals(lane, tombstones.len(), removed.is_some());
            if is_last {
                return removed;
            }
        }
    }

    /// Describes up to `limit` live entries of each lane, oldest first.
    pub(crate) fn peek<T>(&self, limit: usize, describe: impl Fn(&Entry) -> T) -> Vec<T> {
        let mut described = Vec::new();
        for lane in self.lanes().filter(|_| limit > 0) {
            let mut left = limit;
            self.scan(lane, None, |entry| {
                described.push(describe(entry));
                left -= 1;
                if left > 0 { Visit::Continue } else { Visit::Stop }
            });
        }
        described
    }

    /// Takes out every tombstone.
    pub(crate) fn purge(&self) {
        let any_left = || self.tombstones.load(SeqCst) > 0;
        for lane in self.lanes().take_while(|_| any_left()) {
            self.scan(lane, None, |_| if any_left() { Visit::Continue } else { Visit::Stop });
        }
    }

    /// Reports that an entry has become a tombstone.
    pub(crate) fn note_tombstone(&self) {
        self.tombstones.fetch_add(1, SeqCst);
    }

    /// Reports that a tombstone has been popped.
    pub(crate) fn note_tombstone_removed(&self) {
        self.tombstones.fetch_sub(1, SeqCst);
    }

    /// If tombstones outnumber the `live` entries, sweeps a little further. Called for each new tombstone, that removes
    /// them faster than they come, and no call takes long.
    pub(crate) fn sweep_if_crowded(&self, live: usize) {
        if self.tombstones.load(SeqCst) <= live.max(FEW_TOMBSTONES) as i64 {
            return;
        }
        let (lane, cursor) = &mut *self.sweep.lock();
        let step = self.lanes[*lane].step(cursor, &mut |_| Visit::Continue);
        self.after_removals(*lane, step.tombstones.len(), false);
        if step.is_last {
            *lane = self.lanes().find(|later| later > lane).unwrap_or(self.lanes().start);
            *cursor = self.lanes[*lane].begin_scan(None);
        }
    }

    fn after_removals(&self, lane: usize, tombstones: usize, took_a_task: bool) {
        if tombstones > 0 {
            self.tombstones.fetch_sub(tombstones as i64, SeqCst);
        }
        if (tombstones > 0 || took_a_task) && self.lanes[lane].is_empty() {
            self.update_passed_over(|counts| counts.forget(lane));
        }
    }
}
