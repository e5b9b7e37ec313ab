//! Tasks that can be found by a number, each in two linked lists. Any of them is added or removed in constant time.
//!
//! Tasks fill small pages in order, and pages fill shelves. Each is freed with its last task, so memory follows what is here
//! now. A number gives a task's shelf, page and slot, and which use of that shelf it is, so an old number finds nothing.

use std::num::NonZeroU64;

use crate::task::{Entry, Key, Offered, Permit, SlotId, Ticket};

const PAGE: usize = 16;
const PAGES_ON_A_SHELF: usize = 32;
const SHELF: usize = PAGE * PAGES_ON_A_SHELF;

#[cfg(test)]
std::thread_local!(pub(in crate::queue) static VISITS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

/// Which of a task's two lists.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// Among all tasks of its name and priority, by when they were accepted.
    Age,
    /// In the line that it waits in, by when it joined that.
    Line,
}

#[derive(Clone, Copy, Default)]
pub(super) struct List {
    pub(super) first: Option<SlotId>,
    last: Option<SlotId>,
}

/// The task before one and the task after it, in each order.
pub(super) type Links = [[Option<SlotId>; 2]; 2];

pub(super) struct Slot {
    pub(super) entry: Entry,
    key: Option<Key>,
    tenant: Option<Key>,
    /// Its place in its line.
    pub(super) since: Permit,
    pub(super) links: Links,
}

impl Slot {
    #[inline(always)]
    pub(super) fn ticket(&self) -> Ticket {
        Ticket { name: self.entry.name(), key: self.key, tenant: self.tenant }
    }

    #[inline]
    fn rank(&self, order: Order) -> Permit {
        match order {
            Order::Age => self.entry.tag.permit(),
            Order::Line => self.since,
        }
    }

    #[inline]
    pub(super) fn next(&self, order: Order) -> Option<SlotId> {
        self.links[order as usize][1]
    }
}

#[derive(Default)]
struct Page {
    used: usize,
    slots: [Option<Slot>; PAGE],
}

#[derive(Default)]
struct Shelf {
    /// The number of its first slot.
    first: u64,
    used: usize,
    pages: [Option<Box<Page>>; PAGES_ON_A_SHELF],
}

#[derive(Default)]
pub(super) struct Slots {
    shelves: Vec<Option<Box<Shelf>>>,
    /// The places in `shelves` that have none.
    vacant: Vec<usize>,
    /// Those that were emptied last.
    spares: (Option<Box<Shelf>>, Option<Box<Page>>),
    /// The next number, while the shelf that is being filled has room.
    open: Option<SlotId>,
    shelves_begun: u32,
}

/// A task's shelf, page and slot.
#[inline(always)]
fn locate(id: SlotId) -> (usize, usize, usize) {
    let place = id.get() as u32 as usize;
    (place / SHELF, place % SHELF / PAGE, place % PAGE)
}

impl Slots {
    /// The number that the next `insert` will use.
    #[inline]
    pub(super) fn next_id(&self) -> SlotId {
        self.open.unwrap_or_else(|| {
            let place = self.vacant.last().copied().unwrap_or(self.shelves.len());
            let first = u32::try_from(place * SHELF).expect("memory runs out first");
            NonZeroU64::new(u64::from(self.shelves_begun | 1 << 31) << 32 | u64::from(first))
                .expect("its top bit is set")
        })
    }

    #[inline(always)]
    pub(super) fn find(&self, id: SlotId) -> Option<&Slot> {
        #[cfg(test)]
        VISITS.set(VISITS.get() + 1);
        let (shelf, page, slot) = locate(id);
        let shelf = self.shelves.get(shelf)?.as_ref().filter(|shelf| shelf.first >> 32 == id.get() >> 32)?;
        shelf.pages[page].as_ref()?.slots[slot].as_ref()
    }

    #[inline(always)]
    pub(super) fn get(&mut self, id: SlotId) -> &mut Slot {
        #[cfg(test)]
        VISITS.set(VISITS.get() + 1);
        let (shelf, page, slot) = locate(id);
        let page = self.shelves[shelf].as_mut().and_then(|shelf| shelf.pages[page].as_mut());
        page.and_then(|page| page.slots[slot].as_mut()).expect("it is in a list")
    }

    #[inline(always)]
    pub(super) fn rank_in_line(&self, id: SlotId) -> Permit {
        self.find(id).expect("it is in a list").since
    }

    pub(super) fn older(&self, one: SlotId, other: SlotId) -> SlotId {
        std::cmp::min_by_key(one, other, |&id| self.find(id).map(|slot| slot.rank(Order::Age)))
    }

    /// It is in no list yet.
    #[inline(always)]
    pub(super) fn insert(&mut self, offered: &mut Offered, Ticket { key, tenant, .. }: Ticket) -> SlotId {
        let (id, since) = (self.next_id(), offered.entry().tag.permit());
        let (place, page, slot) = locate(id);
        if self.open.is_none() {
            if self.vacant.pop().is_none() {
                self.shelves.push(None);
            }
            self.shelves[place].insert(self.spares.0.take().unwrap_or_default()).first = id.get();
            self.shelves_begun = self.shelves_begun.wrapping_add(1);
        }
        let shelf = self.shelves[place].as_mut().expect("it is being filled");
        let page = shelf.pages[page].get_or_insert_with(|| self.spares.1.take().unwrap_or_default());
        // It holds nothing, and saying so lets the entry be copied straight into it.
        std::mem::forget(page.slots[slot].replace(Slot {
            entry: offered.take(),
            key,
            tenant,
            since,
            links: Default::default(),
        }));
        (page.used, shelf.used) = (page.used + 1, shelf.used + 1);
        self.open = id.checked_add(1).filter(|next| next.get() % SHELF as u64 != 0);
        id
    }

    /// It must have left its lists.
    #[inline(always)]
    pub(super) fn remove(&mut self, id: SlotId) -> Entry {
        let (place, number, slot) = locate(id);
        let shelf = self.shelves[place].as_mut().expect("it was found");
        let page = shelf.pages[number].as_mut().expect("it was found");
        (page.used, shelf.used) = (page.used - 1, shelf.used - 1);
        let entry = page.slots[slot].take().expect("it was found").entry;
        if page.used == 0 {
            self.spares.1 = shelf.pages[number].take();
        }
        if shelf.used == 0 {
            self.spares.0 = self.shelves[place].take();
            self.open = self.open.filter(|&open| locate(open).0 != place);
            self.vacant.push(place);
        }
        entry
    }

    /// Adds a task by its rank, which is nearly always the last. If it is not, the search goes forward from `hint`, or with
    /// none, back from the end.
    #[inline(always)]
    pub(super) fn link(&mut self, list: &mut List, id: SlotId, (order, rank): (Order, Permit), hint: Option<SlotId>) {
        match list.last.map(|last| self.get(last)) {
            Some(last) if last.rank(order) > rank => return self.link_earlier(list, id, (order, rank), hint),
            Some(last) => last.links[order as usize][1] = Some(id),
            None => list.first = Some(id),
        }
        self.get(id).links[order as usize] = [list.last.replace(id), None];
    }

    #[cold]
    fn link_earlier(&mut self, list: &mut List, id: SlotId, (order, rank): (Order, Permit), hint: Option<SlotId>) {
        let is_earlier = |other: &SlotId| self.find(*other).is_some_and(|other| other.rank(order) <= rank);
        let mut previous = list.last;
        if hint.is_some() {
            let next = |id: &SlotId| self.find(*id)?.next(order);
            previous =
                std::iter::successors(hint.filter(is_earlier).or(list.first), next).take_while(is_earlier).last();
        }
        while let Some(later) = previous.filter(|id| !is_earlier(id)) {
            previous = self.find(later).and_then(|later| later.links[order as usize][0]);
        }
        let next = self.link_after(previous, list, order).replace(id);
        *self.link_before(next, list, order) = Some(id);
        self.get(id).links[order as usize] = [previous, next];
    }

    /// For the task that has these links.
    #[inline(always)]
    pub(super) fn unlink(&mut self, list: &mut List, links: Links, order: Order) {
        let [previous, next] = links[order as usize];
        *self.link_after(previous, list, order) = next;
        *self.link_before(next, list, order) = previous;
    }

    #[inline(always)]
    fn link_after<'a>(&'a mut self, id: Option<SlotId>, list: &'a mut List, order: Order) -> &'a mut Option<SlotId> {
        id.map_or(&mut list.first, |id| &mut self.get(id).links[order as usize][1])
    }

    #[inline(always)]
    fn link_before<'a>(&'a mut self, id: Option<SlotId>, list: &'a mut List, order: Order) -> &'a mut Option<SlotId> {
        id.map_or(&mut list.last, |id| &mut self.get(id).links[order as usize][0])
    }
}
