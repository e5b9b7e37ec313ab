//! A first-in, first-out queue with a lock at each end, so that producers and workers seldom meet.
//!
//! Producers fill the *tail* chunk, and put it in a lock-free list when it is full. Workers empty the *head* chunk, and
//! replace it with the oldest full one or, if there is none, with the tail as it stands. A push or a pop thus costs one
//! atomic update, on a cache line that the other end touches once for a whole chunk.
//!
//! Locks also beat a lock-free queue when tasks are tiny. Two workers that take turns at one word wait for its cache line
//! at every task. One that finds the lock taken yields, and the other has the line to itself. The rules:
//!
//! 1. Whoever takes the tail looks at the list again under the tail's lock, since a producer may have just added to it.
//! 2. `has_entries` of the head is set before that of the tail is cleared, so a reader of both, the tail first, cannot
//!    miss entries on their way.

use std::collections::VecDeque;

use crate::raw::{prefetch_for_reading, prefetch_for_writing};
use crate::sync::{Acquire, AtomicBool, BriefLock, CachePadded, Release, SegQueue};
use crate::task::Entry;

/// Small in the models, so that a few entries fill one.
const CHUNK: usize = if cfg!(any(glasspool_loom, glasspool_shuttle)) { 2 } else { 32 };

/// How many emptied chunks are kept for the producers to fill again. A worker that frees one instead takes the lock of
/// the producer's allocator, which stalls a producer that allocates for each task.
const SPARE_CHUNKS: usize = 4;

/// How many entries ahead memory is asked for.
const AHEAD: usize = 3;

type Chunk = VecDeque<Entry>;

pub(super) struct Fifo {
    head: CachePadded<End>,
    full: SegQueue<Chunk>,
    tail: CachePadded<End>,
    spare: CachePadded<BriefLock<Vec<Chunk>>>,
}

impl Default for Fifo {
    fn default() -> Self {
        let (head, tail) = Default::default();
        Self { head, full: SegQueue::default(), tail, spare: BriefLock::new(Vec::with_capacity(SPARE_CHUNKS)).into() }
    }
}

#[derive(Default)]
struct End {
    chunk: BriefLock<Chunk>,
    /// Written under the lock. The tail's also stands for the full chunks, since it is emptied after them.
    has_entries: AtomicBool,
}

impl Fifo {
    /// Asks for the entry last, for the sake of an [`Offered`](crate::task::Offered).
    #[inline(always)]
    pub(super) fn push(&self, make: impl FnOnce() -> Entry) {
        let mut tail = self.tail.chunk.lock();
        // A loop, which shows the compiler that the push cannot grow the chunk.
        while tail.len() == CHUNK || tail.len() == tail.capacity() {
            self.begin_chunk(&mut tail);
        }
        tail.push_back(make());
        self.tail.has_entries.store(true, Release);
        // A worker read these lines last, and the next atomic update would wait for each.
        tail.back().inspect(|&last| prefetch_for_writing(std::ptr::from_ref(last).wrapping_add(AHEAD)));
    }

    #[cold]
    fn begin_chunk(&self, tail: &mut Chunk) {
        let spare = self.spare.lock().pop();
        let full = std::mem::replace(tail, spare.unwrap_or_else(|| Chunk::with_capacity(CHUNK)));
        prefetch_for_writing(tail.as_slices().0.as_ptr().cast::<[Entry; AHEAD]>());
        if !full.is_empty() {
            self.full.push(full);
        }
    }

    #[inline(always)]
    pub(super) fn pop_if(&self, may_take: impl FnOnce(&Entry) -> bool) -> Option<Entry> {
        let mut head = self.head.chunk.lock();
        if head.is_empty() {
            self.refill(&mut head);
        }
        if !head.front().is_some_and(may_take) {
            return None;
        }
        if head.len() == 1 {
            self.head.has_entries.store(false, Release);
        }
        head.get(AHEAD + 1).inspect(|&later| prefetch_for_reading(later));
        head.get(1).inspect(|next| next.prefetch());
        head.pop_front()
    }

    #[inline(never)]
    fn refill(&self, head: &mut Chunk) {
        if !self.tail.has_entries.load(Acquire) {
            return;
        }
        // Rule 2.
        self.head.has_entries.store(true, Release);
        if let Some(full) = self.full.pop() {
            return self.keep_spare(std::mem::replace(head, full));
        }
        let mut tail = self.tail.chunk.lock();
        // Rule 1.
        if let Some(full) = self.full.pop() {
            return self.keep_spare(std::mem::replace(head, full));
        }
        std::mem::swap(head, &mut tail);
        self.tail.has_entries.store(false, Release);
    }

    fn keep_spare(&self, mut emptied: Chunk) {
        // So that it fills from its start again, where `begin_chunk` prefetches.
        emptied.clear();
        let mut spare = self.spare.lock();
        if spare.len() < SPARE_CHUNKS && emptied.capacity() > 0 {
            spare.push(emptied);
        }
    }

    /// Never less than the true number.
    pub(super) fn len(&self) -> usize {
        let (head, tail) = (self.head.chunk.lock(), self.tail.chunk.lock());
        head.len() + self.full.len() * CHUNK + tail.len()
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        let (head, tail) = (&self.head.has_entries, &self.tail.has_entries);
        // The first look spares the producers' cache line. The other two are rule 2.
        !head.load(Acquire) && !tail.load(Acquire) && !head.load(Acquire)
    }
}
