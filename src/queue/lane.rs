//! The entries of one priority: fast while nobody looks, and still open to peeking and removing.
//!
//! Entries pass through a *fifo*, which can only push and pop. Whoever needs more moves entries from its head
//! to the *front*, and workers serve the front first. Order survives because:
//!
//! 1. A mover sets `uses_front` before it pops, and it stays set while the front holds anything.
//! 2. A worker checks `uses_front` again after each pop. If it is set, an older entry may be in the front, so the worker
//!    inserts its own there, by permit, and takes the first.
//!
//! The lock is held for one chunk of entries at a time, so a long queue never stops the workers for longer than a
//! short one.

use super::fifo::Fifo;
use super::front::{CHUNK, Front};
use crate::sync::{AtomicBool, CachePadded, Mutex, SeqCst};
use crate::task::{Entry, Permit};

#[derive(Default)]
pub(crate) struct Lane {
    fifo: Fifo,
    uses_front: CachePadded<AtomicBool>,
    front: Mutex<Front>,
}

/// What to do with an entry that a scan has come to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Visit {
    Continue,
    Stop,
    /// Take it out, and stop.
    Remove,
}

/// How far a scan has got.
#[derive(Default)]
pub(super) struct Cursor {
    /// Entries before this are left out.
    first: Option<Permit>,
    /// Where to go on in the front.
    next: Option<Permit>,
    /// How many more to take from the fifo. Without a limit, producers could keep a scan going for ever.
    fifo_left: usize,
}

/// The result of one step of a scan.
#[derive(Default)]
pub(super) struct Step {
    pub(super) is_last: bool,
    pub(super) removed: Option<Entry>,
    /// Taken out, to be dropped outside the lock.
    pub(super) tombstones: Vec<Entry>,
}

impl Lane {
    #[inline(always)]
    pub(crate) fn push(&self, make: impl FnOnce() -> Entry) {
        self.fifo.push(make);
    }

    /// For an entry whose permit is older than those in the fifo.
    pub(super) fn put_back(&self, entry: Entry) {
        self.with_front(|front| front.insert(entry));
    }

    /// The first half of a pop. `confirm_pop` must follow.
    #[inline(always)]
    pub(super) fn begin_pop(&self, may_take: impl Fn(&Entry) -> bool) -> Option<Entry> {
        if self.uses_front.load(SeqCst) { None } else { self.fifo.pop_if(may_take) }
    }

    /// Leaves the next entry, tombstone or not, in `next`. It can miss one while the front empties; `is_empty` cannot.
    #[inline(always)]
    pub(super) fn confirm_pop(&self, next: &mut Option<Entry>, may_take: impl Fn(&Entry) -> bool) {
        // Rule 2.
        if self.uses_front.load(SeqCst) {
            self.pop_through_front(next, may_take);
        }
    }

    #[cold]
    fn pop_through_front(&self, next: &mut Option<Entry>, may_take: impl Fn(&Entry) -> bool) {
        *next = self.with_front(|front| {
            if let Some(entry) = next.take() {
                front.insert(entry);
            }
            if front.is_empty() { self.fifo.pop_if(may_take) } else { front.pop_first_if(may_take) }
        });
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        // In the direction that entries move, so that none slips between the two reads.
        self.fifo.is_empty() && !self.uses_front.load(SeqCst)
    }

    pub(super) fn begin_scan(&self, first: Option<Permit>) -> Cursor {
        Cursor { first, next: first, fifo_left: self.fifo.len() }
    }

    /// Visits up to a chunk of live entries, oldest first, and takes out the tombstones among them.
    pub(super) fn step(&self, cursor: &mut Cursor, visit: &mut impl FnMut(&Entry) -> Visit) -> Step {
        let mut step = Step::default();
        self.with_front(|front| {
            let in_front = front.edit_from(cursor.next, |chunk, mut index| {
                while let Some(entry) = chunk.get(index).filter(|_| !step.is_last) {
                    match step.judge(entry, cursor, visit) {
                        Some(Visit::Continue | Visit::Stop) => index += 1,
                        Some(Visit::Remove) => step.removed = chunk.remove(index),
                        None => step.tombstones.extend(chunk.remove(index)),
                    }
                }
            });
            for _ in 0..if in_front.is_some() { 0 } else { CHUNK } {
                let Some(entry) = (cursor.fifo_left > 0).then(|| self.fifo.pop_if(|_| true)).flatten() else {
                    step.is_last = true;
                    break;
                };
                cursor.fifo_left -= 1;
                match step.judge(&entry, cursor, visit) {
                    Some(Visit::Continue | Visit::Stop) => front.insert(entry),
                    Some(Visit::Remove) => step.removed = Some(entry),
                    None => step.tombstones.push(entry),
                }
                if step.is_last {
                    break;
                }
            }
        });
        step
    }

    fn with_front<T>(&self, f: impl FnOnce(&mut Front) -> T) -> T {
        let mut front = self.front.lock();
        // Rule 1.
        if front.is_empty() {
            self.uses_front.swap(true, SeqCst);
        }
        let result = f(&mut front);
        if front.is_empty() {
            self.uses_front.store(false, SeqCst);
        }
        result
    }
}

impl Step {
    /// `None` for a tombstone.
    fn judge(&mut self, entry: &Entry, cursor: &mut Cursor, visit: &mut impl FnMut(&Entry) -> Visit) -> Option<Visit> {
        let permit = entry.tag.permit();
        cursor.next = cursor.next.max(Some(permit.next()));
        if entry.is_tombstone() {
            return None;
        }
        let verdict = if Some(permit) < cursor.first { Visit::Continue } else { visit(entry) };
        self.is_last = verdict != Visit::Continue;
        Some(verdict)
    }
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use super::*;
    use crate::raw::Closure;
    use crate::task::{Body, NameId, Priority};

    #[test]
    fn a_scan_holds_the_lock_for_one_chunk_however_long_the_lane_and_keeps_the_order() {
        let (lane, permits) = (Lane::default(), || (0..5_000).map(|number| Permit(number * Permit::STEP)));
        for permit in permits() {
            let body = Body::Plain(Closure::from_fn(|| ()));
            let mut entry = Entry::new(body, Location::caller(), NameId::UNNAMED, Priority::Normal);
            entry.tag.set_permit(permit);
            lane.push(|| entry);
        }
        // The first scan finds them in the fifo, and the second in the front.
        for _ in 0..2 {
            let (mut cursor, mut seen) = (lane.begin_scan(None), Vec::new());
            loop {
                let before = seen.len();
                let step = lane.step(&mut cursor, &mut |entry| {
                    seen.push(entry.tag.permit());
                    Visit::Continue
                });
                assert!(seen.len() - before <= CHUNK);
                if step.is_last {
                    break;
                }
            }
            assert!(seen.into_iter().eq(permits()));
        }
        let pop = || {
            let mut next = lane.begin_pop(|_| true);
            lane.confirm_pop(&mut next, |_| true);
            Some(next?.tag.permit())
        };
        assert!(std::iter::from_fn(pop).eq(permits()) && lane.is_empty());
    }
}
