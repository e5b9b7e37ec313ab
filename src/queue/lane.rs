//! The plain tasks of one priority, first in and first out, with a lock at each end.
//!
//! Producers fill the *tail* chunk, and put it in a lock-free list when it is full. Workers empty the first chunk at the
//! *head*, and replace it with the next or, if there is none, with the tail as it stands. So the two ends meet once for a
//! whole chunk.
//!
//! Whoever needs more than a pop *loads* chunks into the head, where they can be found by number or by their earliest
//! deadline, and edits one chunk under one hold of the lock. The rules:
//!
//! 1. Chunks are numbered in order. Whoever takes the tail looks at the list again under the tail's lock, since a
//!    producer may have just added to it.
//! 2. `has_entries` of the head is set before that of the tail is cleared, so a reader of both, the tail first, cannot
//!    miss entries on their way.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::clock::Stamp;
use crate::raw::{prefetch_for_reading, prefetch_for_writing};
use crate::sync::{Acquire, AtomicBool, AtomicU64, BriefLock, CachePadded, Release, SegQueue};
use crate::task::{Body, Entry, Offered};

/// Small in the models, so that a few entries fill one.
const CHUNK: usize = if cfg!(any(glasspool_loom, glasspool_shuttle)) { 2 } else { 32 };
/// How many emptied chunks are kept for the producers to fill again. A worker that frees one instead takes the lock of
/// the producer's allocator, which stalls a producer that allocates for each task.
const SPARE_CHUNKS: usize = 4;
/// The most chunks that are loaded under one hold of the lock.
const LOADED_AT_ONCE: usize = 64;

/// How many entries ahead memory is asked for. A producer looks further, since a long queue's new chunks are in no cache.
const READ_AHEAD: usize = 4;
const WRITE_AHEAD: usize = 10;

pub(super) type Entries = VecDeque<Entry>;

#[derive(Default)]
pub(super) struct Lane {
    head: CachePadded<End<Head>>,
    full: SegQueue<Chunk>,
    /// How many chunks are wholly in `full`. A pop that met a push in progress would spin until that thread ran again.
    full_count: AtomicU64,
    tail: CachePadded<End<Chunk<Vec<Entry>>>>,
    spare: CachePadded<BriefLock<[Vec<Entry>; SPARE_CHUNKS]>>,
}

#[derive(Default)]
struct End<T> {
    state: BriefLock<T>,
    /// Written under the lock. The tail's also stands for the full chunks, since it is emptied after them.
    has_entries: AtomicBool,
}

struct Chunk<E = Entries> {
    entries: E,
    number: u64,
    /// No later than the next [`Entry::next_look`] of any of them.
    look_at: Stamp,
}

impl<E: Default> Default for Chunk<E> {
    fn default() -> Self {
        Self { entries: E::default(), number: 0, look_at: Stamp::NEVER }
    }
}

#[derive(Default)]
struct Head {
    first: Chunk,
    /// The loaded chunks after `first`, by number. None is empty.
    later: BTreeMap<u64, Chunk>,
    /// The same chunks, by when the watchdog must look at them.
    by_look: BTreeSet<(Stamp, u64)>,
}

impl Head {
    fn file(&mut self, chunk: Chunk) {
        if !chunk.entries.is_empty() {
            self.by_look.insert((chunk.look_at, chunk.number));
            self.later.insert(chunk.number, chunk);
        }
    }

    /// The first loaded chunk from the number `from` on.
    fn unfile(&mut self, from: u64) -> Option<Chunk> {
        let number = *self.later.range(from..).next()?.0;
        self.later.remove(&number).inspect(|chunk| _ = self.by_look.remove(&(chunk.look_at, number)))
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.first.entries.is_empty() && self.later.is_empty()
    }
}

impl Lane {
    #[inline(always)]
    pub(super) fn push(&self, offered: &mut Offered) {
        let look_at = offered.entry().first_look();
        let mut tail = self.tail.state.lock_promptly();
        if tail.entries.len() == tail.entries.capacity() {
            self.begin_chunk(&mut tail);
        }
        let len = tail.entries.len();
        // Unlike `push`, this makes room before it takes the entry, and so copies it only once.
        tail.entries.extend(std::iter::once_with(|| offered.take()));
        tail.look_at = tail.look_at.min(look_at);
        self.tail.has_entries.store(true, Release);
        if len + WRITE_AHEAD < CHUNK {
            // A worker read these lines last, and the next atomic update would wait for each.
            prefetch_for_writing(tail.entries.as_ptr().wrapping_add(len + WRITE_AHEAD));
        }
    }

    #[cold]
    fn begin_chunk(&self, tail: &mut Chunk<Vec<Entry>>) {
        let spare = self.spare.lock().iter_mut().map(std::mem::take).find(|spare| spare.capacity() > 0);
        let full = replace_tail(tail, spare.unwrap_or_else(|| Vec::with_capacity(CHUNK)));
        prefetch_for_writing(tail.entries.as_ptr().cast::<[Entry; WRITE_AHEAD]>());
        if !full.entries.is_empty() {
            self.full.push(full);
            self.full_count.fetch_add(1, Release);
        }
    }

    /// The oldest entry, tombstone or not, if `may_take` it.
    #[inline(always)]
    pub(super) fn pop_if(&self, may_take: impl FnOnce(&Entry) -> bool) -> Option<Entry> {
        let mut head = self.head.state.lock();
        if head.first.entries.is_empty() {
            self.refill(&mut head);
        }
        let first = head.first.entries.front().filter(|first| may_take(first))?;
        prefetch_for_reading(std::ptr::from_ref(first).wrapping_add(READ_AHEAD));
        if matches!(first.body, Body::Tracked(_)) {
            head.first.entries.get(1).inspect(|next| next.prefetch_cell());
        }
        if head.first.entries.len() == 1 && head.later.is_empty() {
            self.head.has_entries.store(false, Release);
        }
        head.first.entries.pop_front()
    }

    pub(super) fn await_pop(&self) {
        drop(self.head.state.lock());
    }

    #[inline(never)]
    fn refill(&self, head: &mut Head) {
        let emptied = &mut Vec::from(std::mem::take(&mut head.first.entries));
        match head.unfile(0).or_else(|| self.take_next(emptied)) {
            Some(next) => head.first = next,
            None => return head.first.entries = std::mem::take(emptied).into(),
        }
        let mut spares = (emptied.capacity() >= CHUNK).then(|| self.spare.lock());
        if let Some(place) = spares.iter_mut().flat_map(|spares| spares.iter_mut()).find(|spare| spare.capacity() == 0)
        {
            std::mem::swap(place, emptied);
        }
    }

    /// Under the head's lock: the oldest chunk that has not been loaded. If that is the tail, `empty` takes its place.
    fn take_next(&self, empty: &mut Vec<Entry>) -> Option<Chunk> {
        if !self.tail.has_entries.load(Acquire) {
            return None;
        }
        // Rule 2.
        self.head.has_entries.store(true, Release);
        self.take_full().or_else(|| {
            let mut tail = self.tail.state.lock_promptly();
            // Rule 1.
            self.take_full().or_else(|| {
                self.tail.has_entries.store(false, Release);
                Some(replace_tail(&mut tail, std::mem::take(empty)))
            })
        })
    }

    /// Under the head's lock.
    fn take_full(&self) -> Option<Chunk> {
        (self.full_count.load(Acquire) > 0).then(|| {
            self.full_count.fetch_sub(1, Release);
            self.full.pop().expect("it was counted after its push")
        })
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        let (head, tail) = (&self.head.has_entries, &self.tail.has_entries);
        // The first look spares the producers' cache line. The other two are rule 2.
        !head.load(Acquire) && !tail.load(Acquire) && !head.load(Acquire)
    }

    /// The numbers of the chunks that may hold the entries that are here now.
    pub(super) fn chunks(&self) -> std::ops::Range<u64> {
        0..self.tail.state.lock().number + 1
    }

    /// Lends `edit` the first of `chunks` that is still here, and moves the range past it. False if there was none.
    pub(super) fn edit_next(&self, chunks: &mut std::ops::Range<u64>, edit: impl FnOnce(&mut Entries)) -> bool {
        let edit = |chunk: &mut Chunk| edit(&mut chunk.entries);
        let edited = (chunks.start < chunks.end).then(|| self.edit(&mut self.head.state.lock(), chunks.start, edit));
        chunks.start = edited.flatten().map_or(chunks.end, |number| number + 1);
        edited.flatten().is_some()
    }

    /// Gives the number of the chunk, which is the first from `from` on.
    fn edit(&self, head: &mut Head, from: u64, edit: impl FnOnce(&mut Chunk)) -> Option<u64> {
        let number = if head.first.number >= from && !head.first.entries.is_empty() {
            edit(&mut head.first);
            head.first.number
        } else {
            let mut chunk = head.unfile(from).or_else(|| self.take_next(&mut Vec::new()))?;
            edit(&mut chunk);
            if chunk.entries.len() * 4 <= chunk.entries.capacity() {
                chunk.entries.shrink_to_fit();
            }
            let number = chunk.number;
            head.file(chunk);
            number
        };
        self.head.has_entries.store(!head.is_empty(), Release);
        Some(number)
    }

    /// Lends `edit` one chunk that is due for a look, if there is one. Gives a time to call again by.
    ///
    /// It takes the lock that pushes take, so it sees a push or the pusher sees what was written before this call.
    pub(super) fn look(&self, now: Stamp, edit: impl FnOnce(&mut Entries)) -> Stamp {
        let mut head = self.head.state.lock();
        let (tail_look, tail_number) = {
            let tail = self.tail.state.lock();
            (tail.look_at, tail.number)
        };
        for chunk in std::iter::from_fn(|| self.take_full()).take(LOADED_AT_ONCE) {
            self.head.has_entries.store(true, Release);
            head.file(chunk);
        }
        let first = Some((head.first.look_at, head.first.number)).filter(|_| !head.first.entries.is_empty());
        let looks = first.into_iter().chain(head.by_look.first().copied());
        let (at, number) = looks.fold((tail_look, tail_number), Ord::min);
        if at > now {
            return if self.full_count.load(Acquire) > 0 { now } else { at };
        }
        self.edit(&mut head, number, |chunk| {
            edit(&mut chunk.entries);
            chunk.look_at = chunk.entries.iter().map(|entry| entry.next_look(now)).fold(Stamp::NEVER, Stamp::min);
        });
        now
    }
}

fn replace_tail(tail: &mut Chunk<Vec<Entry>>, entries: Vec<Entry>) -> Chunk {
    let Chunk { entries, number, look_at } =
        std::mem::replace(tail, Chunk { entries, number: tail.number + 1, look_at: Stamp::NEVER });
    Chunk { entries: entries.into(), number, look_at }
}
