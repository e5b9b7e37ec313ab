//! Counting the queue's capacity, without a length that producers and workers would both write.
//!
//! A producer takes a [`Permit`] before it pushes. Whoever claims the entry, or withdraws its task, *releases* one. The
//! difference is the number of tasks queued. Those that are not *held*, behind a key or a limit, are *pending*. A worker is *free* if it has no task and will look for one. The rules:
//!
//! 1. No user code runs between taking a permit and pushing, or between a claim and its release. So it is safe to wait
//!    for a pending task to appear in the queue.
//! 2. Releases share a word with the number of free workers. A free worker that claims a task changes both at once, so
//!    `free - pending`, the number of workers that a hand-off can count on, never seems larger than it is.
//! 3. A free worker that wants to retire competes with the hand-offs like a producer, by taking a permit.
//! 4. A task is held only between its permit and its release, and the counts are read in the order releases, held, permits.
//!    So no task takes away from the number that seems to be pending.
//! 5. When a held task becomes pending, the word of the permits changes too. A producer that was counting on the same free
//!    worker then counts again.

use crate::sync::{Acquire, AtomicU64, AtomicUsize, CachePadded, Release, SeqCst};
use crate::task::Permit;

/// Just short of wrapping, so that every test of more than a few tasks crosses the wrap.
const FIRST: u64 = Permit::STEP.wrapping_mul(100).wrapping_neg();
const LOW_BITS: u64 = Permit::STEP - 1;

pub(crate) struct Capacity {
    producers: CachePadded<Producers>,
    /// Releases, with free workers in the low 16 bits.
    releases: CachePadded<AtomicU64>,
}

struct Producers {
    /// With a count of rule 5's changes in the low 16 bits.
    permits: AtomicU64,
    /// A recent count of releases. Away from full capacity it spares producers the workers' cache line.
    seen_releases: std::sync::atomic::AtomicU64,
    held: AtomicUsize,
}

impl Default for Capacity {
    fn default() -> Self {
        let producers =
            Producers { permits: AtomicU64::new(FIRST), seen_releases: FIRST.into(), held: AtomicUsize::new(0) };
        Self { producers: producers.into(), releases: AtomicU64::new(FIRST).into() }
    }
}

impl Capacity {
    #[inline]
    pub(crate) fn take_unlimited(&self) -> Permit {
        Permit(self.producers.permits.fetch_add(Permit::STEP, SeqCst) & !LOW_BITS)
    }

    /// Takes a permit if fewer than `capacity` tasks are queued.
    #[inline(always)]
    pub(crate) fn take(&self, capacity: usize) -> Option<Permit> {
        let seen = &self.producers.seen_releases;
        let has_room = |queued: i64| (queued as u64) < capacity as u64;
        self.take_if(|next| {
            // A cache that seems to be ahead reads as a huge number, and is refreshed.
            has_room(next.since(Permit(seen.load(Acquire)))) || {
                let released = self.released();
                seen.store(released.0, Release);
                has_room(next.since(released).max(0))
            }
        })
    }

    /// Takes a permit if a free worker has no task coming, or else if fewer than `capacity` tasks have no worker.
    pub(crate) fn take_counting_free_workers(&self, capacity: usize) -> Option<Permit> {
        self.take_if(|next| {
            let (released, free) = self.workers_side();
            let unclaimed = next.since(released) - free;
            unclaimed < self.held() as i64 || (unclaimed as u64) < capacity as u64
        })
    }

    #[inline(always)]
    fn take_if(&self, has_room: impl Fn(Permit) -> bool) -> Option<Permit> {
        let permits = &self.producers.permits;
        let mut next = permits.load(SeqCst);
        while has_room(Permit(next & !LOW_BITS)) {
            match permits.compare_exchange(next, next.wrapping_add(Permit::STEP), SeqCst, SeqCst) {
                Ok(_) => return Some(Permit(next & !LOW_BITS)),
                Err(seen) => next = seen,
            }
        }
        None
    }

    #[inline]
    pub(crate) fn release(&self) {
        self.releases.fetch_add(Permit::STEP, SeqCst);
    }

    /// Releases a permit and stops counting one worker as free (rule 2).
    #[inline]
    pub(crate) fn release_by_free_worker(&self) {
        self.releases.fetch_add(Permit::STEP - 1, SeqCst);
    }

    pub(crate) fn add_free_worker(&self) {
        self.releases.fetch_add(1, SeqCst);
    }

    /// Stops counting one worker as free, whatever has been promised to it.
    pub(crate) fn remove_free_worker(&self) {
        self.releases.fetch_sub(1, SeqCst);
    }

    /// Stops counting one worker as free, unless every free worker has a task coming (rule 3).
    pub(crate) fn try_remove_free_worker(&self) -> bool {
        self.take_counting_free_workers(0).inspect(|_| self.release_by_free_worker()).is_some()
    }

    /// Only one thread at a time may call it.
    #[inline]
    pub(crate) fn change_held(&self, before: usize, held: usize) {
        if held > before {
            return self.producers.held.store(held, Release);
        }
        // `SeqCst`, since this announces work, as a permit does.
        self.producers.held.store(held, SeqCst);
        let changed = |word: u64| Some(word & !LOW_BITS | word.wrapping_add(1) & LOW_BITS);
        _ = self.producers.permits.fetch_update(SeqCst, SeqCst, changed);
    }

    #[inline]
    pub(crate) fn held(&self) -> usize {
        self.producers.held.load(SeqCst)
    }

    /// Zero only if, at some moment during the call, nothing was pending.
    pub(crate) fn pending(&self) -> usize {
        self.pending_and_free().0 as usize
    }

    /// Rule 4.
    fn pending_and_free(&self) -> (i64, i64) {
        let ((released, free), held) = (self.workers_side(), self.held());
        (self.next_permit().since(released) - held as i64, free)
    }

    /// True only if, at some moment during the call, nothing was queued.
    pub(crate) fn is_empty(&self) -> bool {
        self.released() == self.next_permit()
    }

    /// How many tasks are queued. It errs low: there were at least this many at some moment.
    pub(crate) fn depth(&self) -> usize {
        self.next_permit().since(self.released()).max(0) as usize
    }

    /// How many more tasks are pending than workers are free.
    pub(crate) fn unclaimed(&self) -> usize {
        let (pending, free) = self.pending_and_free();
        (pending - free).max(0) as usize
    }

    pub(crate) fn has_free_worker(&self) -> bool {
        self.workers_side().1 > 0
    }

    /// The count of releases so far, as a permit.
    #[inline]
    pub(crate) fn released(&self) -> Permit {
        self.workers_side().0
    }

    pub(crate) fn next_permit(&self) -> Permit {
        Permit(self.producers.permits.load(SeqCst) & !LOW_BITS)
    }

    #[inline]
    fn workers_side(&self) -> (Permit, i64) {
        let word = self.releases.load(SeqCst);
        (Permit(word & !LOW_BITS), (word & LOW_BITS) as i64)
    }
}
