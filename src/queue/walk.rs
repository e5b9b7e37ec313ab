//! Looking through the queue a chunk at a time: to list tasks, to free tombstones, and to find what has expired.

use std::ops::Range;
use std::time::Duration;

use super::lane::Entries;
use super::{LANES, TaskQueue};
use crate::clock::Stamp;
use crate::sync::SeqCst;
use crate::task::Entry;

/// So few tombstones are not worth a sweep.
const FEW_TOMBSTONES: usize = 64;
/// The most tasks that are visited under one hold of the turns' lock.
const BATCH: usize = 64;

/// The chunks of each lane that are still to be visited. Entries that come later are left out, or producers could keep a
/// walk going for ever.
#[derive(Default)]
pub(crate) struct Walk([Range<u64>; LANES]);

/// What one look for deadlines has found.
pub(crate) struct Overdue {
    pub(crate) expired: Vec<Entry>,
    /// Whether a task that lacks only a worker has used up half of its queue timeout.
    pub(crate) is_any_urgent: bool,
    pub(crate) next_look: Stamp,
}

impl TaskQueue {
    pub(crate) fn begin_walk(&self) -> Walk {
        Walk(std::array::from_fn(|lane| self.lanes[lane].chunks()))
    }

    /// Visits one more chunk, and takes out the live entries that are `wanted`. `None` at the end of the walk.
    pub(crate) fn walk_on(&self, walk: &mut Walk, mut wanted: impl FnMut(&Entry) -> bool) -> Option<Vec<Entry>> {
        let mut taken = Vec::new();
        let mut step = |lane: usize| self.lanes[lane].edit_next(&mut walk.0[lane], self.sift(&mut taken, &mut wanted));
        (0..LANES).any(&mut step).then_some(taken)
    }

    /// An edit that drops a chunk's tombstones, which own nothing of the user's, and moves what is `wanted` to `taken`.
    fn sift(&self, taken: &mut Vec<Entry>, mut wanted: impl FnMut(&Entry) -> bool) -> impl FnOnce(&mut Entries) {
        move |entries| {
            let before = entries.len();
            entries.retain(|entry| !entry.is_tombstone());
            self.count_tombstones(entries.len() as i64 - before as i64);
            let mut index = 0;
            while let Some(entry) = entries.get(index) {
                if wanted(entry) { taken.extend(entries.remove(index)) } else { index += 1 }
            }
        }
    }

    /// Shows `visit` at least the `limit` oldest waiting tasks, if there are so many, and whether each is held.
    pub(crate) fn peek(&self, limit: usize, mut visit: impl FnMut(&Entry, bool)) {
        for lane in self.lanes_in_use().map(|lane| &self.lanes[lane]).filter(|lane| !lane.is_empty()) {
            let (mut chunks, mut seen) = (lane.chunks(), 0);
            while seen < limit {
                let show = |entry: &Entry| {
                    visit(entry, false);
                    seen += 1;
                    false
                };
                if !lane.edit_next(&mut chunks, self.sift(&mut Vec::new(), show)) {
                    break;
                }
            }
        }
        let firsts = self.turns.lock().oldest_of_each();
        for first in firsts {
            let (mut next, mut left) = (Some(first), limit);
            // If the next one has gone meanwhile, the list is cut short there.
            while next.is_some() && left > 0 {
                let turns = self.turns.lock();
                for _ in 0..BATCH.min(left) {
                    let Some((entry, is_held, after)) = next.take().and_then(|id| turns.describe(id)) else { break };
                    visit(entry, is_held);
                    (next, left) = (after, left - 1);
                }
            }
        }
    }

    /// When the oldest task that lacks only a worker was accepted, and when the oldest of all was.
    pub(crate) fn oldest(&self) -> (Stamp, Stamp) {
        let mut ready = self.turns.lock().oldest_ready().unwrap_or(Stamp::NEVER);
        let mut any = ready;
        self.peek(1, |entry, is_held| {
            (ready, any) = (if is_held { ready } else { ready.min(entry.stamp) }, any.min(entry.stamp));
        });
        (ready, any)
    }

    /// Takes out some of the tasks that have expired.
    pub(crate) fn find_overdue(&self, now: Stamp) -> Overdue {
        let (mut is_any_urgent, mut expired) = (false, Vec::new());
        let mut has_expired = |entry: &Entry, is_held: bool| {
            is_any_urgent |= !is_held && entry.first_look() <= now;
            entry.expires_at() <= now
        };
        let looks = self.lanes.iter().map(|lane| lane.look(now, self.sift(&mut expired, |it| has_expired(it, false))));
        let next = looks.fold(Stamp::NEVER, Stamp::min);
        let in_turns = self.with_turns(|turns, capacity| {
            for _ in 0..BATCH {
                let id = turns.next_due(now)?;
                if turns.describe(id).is_some_and(|(entry, is_held, _)| has_expired(entry, is_held)) {
                    expired.extend(turns.remove(id, capacity));
                }
            }
            Ok(())
        });
        Overdue { expired, is_any_urgent, next_look: next.min(in_turns.err().unwrap_or(now)) }
    }

    /// Takes out some of the tasks in the turns that have waited longer than `patience` and one run. That is the pool's
    /// `usual_run`, or their name's if it is longer. Those of maps and scopes stay: their submitters wait however long it takes.
    pub(crate) fn take_stale(&self, now: Stamp, patience: Duration, usual_run: Duration) -> Vec<Entry> {
        let (firsts, mut stale) = (self.turns.lock().oldest_of_each(), Vec::new());
        for first in firsts {
            let (mut turns, mut next) = (self.lock_turns(), Some(first));
            for _ in 0..BATCH {
                let Some((id, (entry, _, after))) = next.and_then(|id| Some((id, turns.describe(id)?))) else { break };
                let run = usual_run.max(Duration::from_nanos(turns.mean_run_nanos(entry.name())));
                let is_stale = now.since(entry.stamp) > patience.saturating_add(run);
                next = after.filter(|_| is_stale);
                if is_stale && !entry.tag.is_in_batch() {
                    stale.extend(turns.remove(id, &self.capacity));
                }
            }
        }
        stale
    }

    /// Takes out every tombstone.
    pub(crate) fn purge(&self) {
        let mut walk = self.begin_walk();
        while self.tombstones.load(SeqCst) > 0 && self.walk_on(&mut walk, |_| false).is_some() {}
    }

    /// If tombstones outnumber the live entries, sweeps a little further. Called for each new tombstone, that removes
    /// them faster than they come, and no call takes long.
    pub(crate) fn sweep_if_crowded(&self) {
        if self.tombstones.load(SeqCst) > self.capacity.depth().max(FEW_TOMBSTONES) as i64 {
            let mut walk = self.sweep.lock();
            if self.walk_on(&mut walk, |_| false).is_none() {
                *walk = self.begin_walk();
            }
        }
    }
}
