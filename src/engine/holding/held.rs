//! The tasks that wait for a turn, each in two orders at once: among all of its priority, and in the line for its key or
//! its name. Any of them can be added or removed in constant time.
//!
//! The lists are linked by index, through slots that are allocated a page at a time, so growing never copies them.

use crate::queue::LANES;
use crate::task::{Entry, Key};

const NONE: u32 = u32::MAX;
const PAGE: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct List {
    first: u32,
    last: u32,
    /// The tasks up to this one have all [returned](Arrival::Returned), and none after it has.
    last_returned: u32,
}

impl Default for List {
    fn default() -> Self {
        Self { first: NONE, last: NONE, last_returned: NONE }
    }
}

impl List {
    #[inline]
    pub(super) fn first(&self) -> Option<u32> {
        (self.first != NONE).then_some(self.first)
    }
}

/// Where a task comes from. Those that a limit has sent back are the older, and stand first in every list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Arrival {
    /// From the queue, because its name's limit was set or lowered.
    Returned,
    New,
}

/// Which of a task's two lists.
#[derive(Clone, Copy)]
enum Order {
    Lane,
    Line,
}

#[derive(Clone, Copy)]
struct Links {
    previous: u32,
    next: u32,
}

pub(super) struct HeldTask {
    pub(super) entry: Entry,
    pub(super) key: Option<Key>,
    /// Whether it stands in its key's line. If not, it has its key's turn, or no key, and stands in its name's line.
    pub(super) waits_for_key: bool,
    arrival: Arrival,
    /// Rises with each task that is held.
    number: u64,
    links: [Links; 2],
}

impl HeldTask {
    /// No two tasks have the same, and the oldest has the least.
    pub(super) fn rank(&self) -> (Arrival, u64) {
        (self.arrival, self.number)
    }
}

enum Slot {
    Used(HeldTask),
    /// With the index of the next free slot.
    Free(u32),
}

pub(super) struct HeldTasks {
    pages: Vec<Vec<Slot>>,
    first_free: u32,
    len: usize,
    last_number: u64,
    lanes: [List; LANES],
}

impl Default for HeldTasks {
    fn default() -> Self {
        Self { pages: Vec::new(), first_free: NONE, len: 0, last_number: 0, lanes: Default::default() }
    }
}

impl HeldTasks {
    #[inline]
    fn slot(&mut self, index: u32) -> &mut Slot {
        &mut self.pages[index as usize / PAGE][index as usize % PAGE]
    }

    #[inline]
    pub(super) fn get(&self, index: u32) -> Option<&HeldTask> {
        match self.pages.get(index as usize / PAGE)?.get(index as usize % PAGE)? {
            Slot::Used(task) => Some(task),
            Slot::Free(_) => None,
        }
    }

    #[inline]
    pub(super) fn get_mut(&mut self, index: u32) -> &mut HeldTask {
        let Slot::Used(task) = self.slot(index) else { unreachable!("a list links only used slots") };
        task
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The index that the next `insert` will use.
    #[inline]
    pub(super) fn next_index(&self) -> u32 {
        if self.first_free == NONE { self.len as u32 } else { self.first_free }
    }

    /// It is in no line until `join_line`.
    #[inline]
    pub(super) fn insert(&mut self, entry: Entry, key: Option<Key>, arrival: Arrival) -> u32 {
        let (index, lane) = (self.next_index(), entry.tag.lane());
        self.last_number += 1;
        let links = [Links { previous: NONE, next: NONE }; 2];
        let used = Slot::Used(HeldTask { entry, key, waits_for_key: false, arrival, number: self.last_number, links });
        if self.first_free == NONE {
            if self.pages.len() * PAGE == self.len {
                self.pages.push(Vec::with_capacity(PAGE));
            }
            self.pages[self.len / PAGE].push(used);
        } else if let Slot::Free(next) = std::mem::replace(self.slot(index), used) {
            self.first_free = next;
        }
        self.len += 1;
        let mut list = self.lanes[lane];
        self.link(&mut list, index, Order::Lane);
        self.lanes[lane] = list;
        index
    }

    /// It must have left its line.
    #[inline]
    pub(super) fn remove(&mut self, index: u32) -> HeldTask {
        let lane = self.get_mut(index).entry.tag.lane();
        let mut list = self.lanes[lane];
        self.unlink(&mut list, index, Order::Lane);
        self.lanes[lane] = list;
        let free = Slot::Free(std::mem::replace(&mut self.first_free, index));
        let Slot::Used(task) = std::mem::replace(self.slot(index), free) else { unreachable!("it was used") };
        self.len -= 1;
        task
    }

    /// Once nothing is held, gives up the pages of a backlog, for the caller to drop outside the lock.
    #[inline]
    pub(super) fn take_spare_pages(&mut self) -> Option<impl Sized + use<>> {
        (self.len == 0 && self.pages.len() > 1).then(|| {
            self.first_free = NONE;
            std::mem::take(&mut self.pages)
        })
    }

    #[inline]
    pub(super) fn join_line(&mut self, line: &mut List, index: u32) {
        self.link(line, index, Order::Line);
    }

    #[inline]
    pub(super) fn leave_line(&mut self, line: &mut List, index: u32) {
        self.unlink(line, index, Order::Line);
    }

    /// The tasks of one priority, oldest first, from the index `from` on.
    pub(super) fn lane(&self, lane: usize, from: Option<u32>) -> impl Iterator<Item = (u32, &HeldTask)> {
        self.walk(from.unwrap_or(self.lanes[lane].first), Order::Lane)
    }

    pub(super) fn line(&self, line: &List) -> impl Iterator<Item = (u32, &HeldTask)> + use<'_> {
        self.walk(line.first, Order::Line)
    }

    fn walk(&self, first: u32, order: Order) -> impl Iterator<Item = (u32, &HeldTask)> {
        let at = |index| Some((index, self.get(index)?));
        std::iter::successors(at(first), move |(_, task)| at(task.links[order as usize].next))
    }

    #[inline]
    fn link(&mut self, list: &mut List, index: u32, order: Order) {
        let previous = match self.get_mut(index).arrival {
            Arrival::Returned => std::mem::replace(&mut list.last_returned, index),
            Arrival::New => list.last,
        };
        let next = match previous {
            NONE => std::mem::replace(&mut list.first, index),
            _ => std::mem::replace(&mut self.get_mut(previous).links[order as usize].next, index),
        };
        match next {
            NONE => list.last = index,
            _ => self.get_mut(next).links[order as usize].previous = index,
        }
        self.get_mut(index).links[order as usize] = Links { previous, next };
    }

    #[inline]
    fn unlink(&mut self, list: &mut List, index: u32, order: Order) {
        let Links { previous, next } = self.get_mut(index).links[order as usize];
        if list.last_returned == index {
            list.last_returned = previous;
        }
        match previous {
            NONE => list.first = next,
            _ => self.get_mut(previous).links[order as usize].next = next,
        }
        match next {
            NONE => list.last = previous,
            _ => self.get_mut(next).links[order as usize].previous = previous,
        }
    }
}
