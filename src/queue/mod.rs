//! The queue: lock-free while nobody looks, and still open to peeking, evicting and priorities.
//!
//! Entries pass through a lock-free *inbox*, which can only push and pop. Whoever needs more moves entries from its
//! front to a locked *shelf*, and workers serve the shelf first. Order survives because:
//!
//! 1. A mover sets `shelved` before it pops, and it stays set while the shelf holds anything.
//! 2. A worker checks `shelved` again after each pop. If it is set, an older entry may be on the shelf, so the worker
//!    files its own there, by ticket, and takes the front.
//!
//! Capacity is the [`Gate`]'s business. A withdrawn task gives up its capacity at once, and leaves a dead entry here.

mod gate;
mod shelf;

pub(crate) use gate::Gate;
use shelf::Shelf;

use crate::sync::{AtomicBool, AtomicI64, CachePadded, Mutex, SegQueue, SeqCst};
use crate::task::{Entry, Priority};

#[derive(Default)]
pub(crate) struct TaskQueue {
    inbox: SegQueue<Entry>,
    shelved: CachePadded<AtomicBool>,
    shelf: Mutex<Shelf>,
    /// Briefly negative when a dead entry is removed before its death is reported.
    dead: AtomicI64,
}

/// Entries taken out of the queue. They may own user values, so the caller drops them, outside any lock.
pub(crate) type Husks = Vec<Entry>;

impl TaskQueue {
    #[inline(always)]
    pub(crate) fn push(&self, entry: Entry) {
        if entry.lane() == Priority::Normal as usize {
            self.inbox.push(entry);
        } else {
            self.with_shelf(|shelf| shelf.file(entry));
        }
    }

    /// The next entry, dead or alive. It can miss one while the shelf empties; `is_empty` cannot.
    pub(crate) fn pop(&self) -> Option<Entry> {
        self.pop_in_place(Option::take)
    }

    /// Lends what `pop` would return. Moving an entry that has only just been written stalls the CPU.
    #[inline(always)]
    pub(crate) fn pop_in_place<T>(&self, receive: impl FnOnce(&mut Option<Entry>) -> T) -> T {
        let mut next = if self.shelved.load(SeqCst) { None } else { self.inbox.pop() };
        // Rule 2.
        if self.shelved.load(SeqCst) {
            self.pop_through_shelf(&mut next);
        }
        receive(&mut next)
    }

    #[cold]
    fn pop_through_shelf(&self, next: &mut Option<Entry>) {
        *next = self.with_shelf(|shelf| {
            next.take().into_iter().for_each(|entry| shelf.file(entry));
            self.show_front(shelf);
            shelf.take_next()
        });
    }

    /// The oldest entry of the lowest priority, dead or alive.
    pub(crate) fn pop_victim(&self) -> Option<Entry> {
        self.with_shelf(|shelf| {
            self.show_front(shelf);
            shelf.take_victim()
        })
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        // In the direction that entries move, so that none slips between the two reads.
        self.inbox.is_empty() && !self.shelved.load(SeqCst)
    }

    /// Describes up to `limit` live entries, oldest first.
    pub(crate) fn peek<T>(&self, limit: usize, describe: impl Fn(&Entry) -> T) -> (Vec<T>, Husks) {
        self.with_shelf(|shelf| {
            let mut husks = shelf.trim_dead();
            let mut missing = limit - shelf.live_normal_up_to(limit);
            for entry in self.backlog(missing > 0) {
                missing -= usize::from(Self::sort(entry, shelf, &mut husks));
                if missing == 0 {
                    break;
                }
            }
            self.note_removed(husks.len());
            (shelf.oldest(limit).into_iter().map(describe).collect(), husks)
        })
    }

    /// Takes out every dead entry.
    pub(crate) fn compact(&self) -> Husks {
        self.with_shelf(|shelf| {
            let mut husks = shelf.remove_dead();
            for entry in self.backlog(true) {
                Self::sort(entry, shelf, &mut husks);
            }
            self.note_removed(husks.len());
            husks
        })
    }

    /// Reports that an entry has died in place. True if enough have to be worth compacting.
    pub(crate) fn note_death(&self, live: usize) -> bool {
        const FEW: usize = 64;
        self.dead.fetch_add(1, SeqCst) >= live.max(FEW) as i64
    }

    /// Reports that dead entries have been taken out.
    pub(crate) fn note_removed(&self, husks: usize) {
        self.dead.fetch_sub(husks as i64, SeqCst);
    }

    /// Pops what the inbox holds now, and no more: producers must not keep the lock held.
    fn backlog(&self, wanted: bool) -> impl Iterator<Item = Entry> {
        std::iter::from_fn(|| self.inbox.pop()).take(if wanted { self.inbox.len() } else { 0 })
    }

    fn sort(entry: Entry, shelf: &mut Shelf, husks: &mut Husks) -> bool {
        let live = entry.is_live();
        if live {
            shelf.file(entry)
        } else {
            husks.push(entry)
        }
        live
    }

    fn show_front(&self, shelf: &mut Shelf) {
        if !shelf.has_normal() {
            self.inbox.pop().into_iter().for_each(|entry| shelf.file(entry));
        }
    }

    fn with_shelf<T>(&self, f: impl FnOnce(&mut Shelf) -> T) -> T {
        let mut shelf = self.shelf.lock();
        // Rule 1.
        if shelf.is_empty() {
            self.shelved.swap(true, SeqCst);
        }
        let result = f(&mut shelf);
        if shelf.is_empty() {
            shelf.release_memory();
            self.shelved.store(false, SeqCst);
        }
        result
    }
}
