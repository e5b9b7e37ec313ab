//! Admission to the queue, without a length that producers and workers would both write.
//!
//! A producer takes a *ticket* before it pushes. Whoever claims the entry, or withdraws its task, *releases* one. The
//! difference is the number of tasks pending. The rules:
//!
//! 1. No user code runs between taking a ticket and pushing, or between a claim and its release. So it is safe to
//!    wait for a pending task to appear in the queue.
//! 2. Releases share a word with the number of free workers. A free worker that claims a task changes both at once,
//!    so `free - pending`, the credit for a hand-off, never seems larger than it is.
//! 3. A free worker that wants to retire competes for that credit like a producer, by taking a ticket.

use crate::sync::{AtomicU64, CachePadded, Relaxed, SeqCst};
use crate::task::Ticket;

/// Just short of wrapping, so that every test of more than a few tasks crosses the wrap.
const FIRST: u64 = Ticket::STEP.wrapping_mul(100).wrapping_neg();
const FREE_MASK: u64 = Ticket::STEP - 1;

pub(crate) struct Gate {
    producers: CachePadded<Producers>,
    /// Releases, with free workers in the low 16 bits.
    releases: CachePadded<AtomicU64>,
}

struct Producers {
    tickets: AtomicU64,
    /// A recent count of releases. Away from full capacity it spares producers the workers' cache line.
    seen_releases: std::sync::atomic::AtomicU64,
}

impl Default for Gate {
    fn default() -> Self {
        let producers = Producers { tickets: AtomicU64::new(FIRST), seen_releases: FIRST.into() };
        Self { producers: producers.into(), releases: AtomicU64::new(FIRST).into() }
    }
}

impl Gate {
    #[inline]
    pub(crate) fn take_unlimited(&self) -> Ticket {
        Ticket(self.producers.tickets.fetch_add(Ticket::STEP, SeqCst))
    }

    /// Takes a ticket if fewer than `capacity` tasks are pending.
    #[inline(always)]
    pub(crate) fn take(&self, capacity: usize) -> Option<Ticket> {
        let seen = &self.producers.seen_releases;
        self.take_if(|next| {
            // A cache that seems to be ahead reads as a huge number, and is refreshed.
            (next.since(Ticket(seen.load(Relaxed))) as u64) < capacity as u64 || {
                let (released, _) = self.workers_side();
                seen.store(released.0, Relaxed);
                (next.since(released).max(0) as u64) < capacity as u64
            }
        })
    }

    /// Takes a ticket if fewer than `capacity` tasks are pending, beyond one for each free worker.
    pub(crate) fn take_with_credit(&self, capacity: usize) -> Option<Ticket> {
        self.take_if(|next| {
            let (released, free) = self.workers_side();
            i128::from(next.since(released) - free) < capacity as i128
        })
    }

    #[inline(always)]
    fn take_if(&self, has_room: impl Fn(Ticket) -> bool) -> Option<Ticket> {
        let advance = |next| has_room(Ticket(next)).then(|| next.wrapping_add(Ticket::STEP));
        self.producers.tickets.fetch_update(SeqCst, SeqCst, advance).ok().map(Ticket)
    }

    #[inline]
    pub(crate) fn release(&self) {
        self.releases.fetch_add(Ticket::STEP, SeqCst);
    }

    /// Releases a ticket and stops counting one worker as free (rule 2).
    #[inline]
    pub(crate) fn release_by_free_worker(&self) {
        self.releases.fetch_add(Ticket::STEP - 1, SeqCst);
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
        self.take_with_credit(0).inspect(|_| self.release_by_free_worker()).is_some()
    }

    /// Zero only if, at some moment during the call, nothing was pending.
    pub(crate) fn pending(&self) -> usize {
        let (released, _) = self.workers_side();
        self.next_ticket().since(released) as usize
    }

    /// Like `pending`, but errs low: there were at least this many at some moment.
    pub(crate) fn depth(&self) -> usize {
        self.next_ticket().since(self.workers_side().0).max(0) as usize
    }

    /// Whether more tasks are pending than workers are free.
    pub(crate) fn has_unclaimed(&self) -> bool {
        let (released, free) = self.workers_side();
        self.next_ticket().since(released) > free
    }

    pub(crate) fn has_free_worker(&self) -> bool {
        self.workers_side().1 > 0
    }

    fn next_ticket(&self) -> Ticket {
        Ticket(self.producers.tickets.load(SeqCst))
    }

    #[inline]
    fn workers_side(&self) -> (Ticket, i64) {
        let word = self.releases.load(SeqCst);
        (Ticket(word & !FREE_MASK), (word & FREE_MASK) as i64)
    }
}
