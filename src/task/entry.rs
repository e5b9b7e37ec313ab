//! A task as the queue holds it.

use std::cmp::Ordering;
use std::panic::Location;
use std::sync::Arc;

use super::cell::prefetch_cell;
use super::{Attachments, ClosureCell, NameId, Position, RunContext, Tracked};
use crate::clock::Stamp;
use crate::label::{Label, labelled};
use crate::raw::Closure;

/// Where in the user's program a task was submitted.
pub(crate) type Site = &'static Location<'static>;

labelled! {
    /// Which queued tasks go first. Each level is first in, first out.
    ///
    /// No level starves: one that has been passed over 16 times in a row goes next, or second if a higher one has too.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Priority {
        /// Ahead of the others.
        High = "high",
        /// The default.
        #[default]
        Normal = "normal",
        /// Behind the others, and the first to be evicted.
        Low = "low",
    }
}

/// The right to put one task in the queue. Permits are numbered, which gives the queue's order.
///
/// The number is in the top 48 bits and wraps, so permits are compared by their difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Permit(pub(crate) u64);

impl Permit {
    pub(crate) const STEP: u64 = 1 << 16;

    /// How many permits after `earlier` this one is.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> i64 {
        self.0.wrapping_sub(earlier.0) as i64 >> 16
    }

    pub(crate) fn next(self) -> Self {
        Self(self.0.wrapping_add(Self::STEP))
    }
}

impl Ord for Permit {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.since(*other).cmp(&0)
    }
}

impl PartialOrd for Permit {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A task's name, priority, three flags and its permit, in one word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag(u64);

impl Tag {
    const PRIORITY_SHIFT: u32 = 8;
    const OWN_EXPIRY: u64 = 1 << 10;
    const TURN: u64 = 1 << 11;
    const UNCHECKED: u64 = 1 << 12;

    #[inline]
    pub(crate) fn new(name: NameId, priority: Priority) -> Self {
        Self((priority.index() as u64) << Self::PRIORITY_SHIFT | u64::from(name.0))
    }

    #[inline]
    pub(crate) fn name(self) -> NameId {
        NameId(self.0 as u8)
    }

    /// The priority as an index, highest first.
    #[inline]
    pub(crate) fn lane(self) -> usize {
        (self.0 >> Self::PRIORITY_SHIFT & 0b11) as usize
    }

    pub(crate) fn priority(self) -> Priority {
        Priority::ALL[self.lane()]
    }

    #[inline]
    pub(crate) fn permit(self) -> Permit {
        Permit(self.0 & !(Permit::STEP - 1))
    }

    #[inline]
    pub(crate) fn set_permit(&mut self, permit: Permit) {
        self.0 = permit.0 | self.0 & (Permit::STEP - 1);
    }

    /// Whether it has a deadline of its own in the queue, so that the pool's queue timeout does not apply.
    #[inline]
    pub(crate) fn has_own_expiry(self) -> bool {
        self.0 & Self::OWN_EXPIRY != 0
    }

    pub(crate) fn set_own_expiry(&mut self) {
        self.0 |= Self::OWN_EXPIRY;
    }

    /// Whether it holds the turn of its key or its limited name, which it must pass on when it ends.
    #[inline]
    pub(crate) fn has_turn(self) -> bool {
        self.0 & Self::TURN != 0
    }

    #[inline]
    pub(crate) fn set_turn(&mut self, has_turn: bool) {
        self.0 = self.0 & !Self::TURN | if has_turn { Self::TURN } else { 0 };
    }

    /// Whether it has a key, and was queued without a look at whose turn it is.
    #[inline]
    pub(crate) fn is_unchecked(self) -> bool {
        self.0 & Self::UNCHECKED != 0
    }

    #[inline]
    pub(crate) fn set_unchecked(&mut self, is_unchecked: bool) {
        self.0 = self.0 & !Self::UNCHECKED | if is_unchecked { Self::UNCHECKED } else { 0 };
    }
}

pub(crate) enum Body {
    /// Nobody can reach it while it waits, so it needs no allocation and no state.
    Plain(Closure),
    /// A handle or a deadline can withdraw it while it waits.
    Tracked(Arc<dyn Tracked>),
}

impl Body {
    /// Leaves a closure that does nothing in the place of a tracked task. A plain body stays as it is.
    #[inline(always)]
    pub(crate) fn take_tracked(&mut self) -> Option<Arc<dyn Tracked>> {
        let Self::Tracked(_) = self else { return None };
        match std::mem::replace(self, Self::Plain(Closure::from_fn(|| ()))) {
            Self::Tracked(task) => Some(task),
            // Never reached. Code to drop it would have the body copied through the stack, which stalls the CPU.
            Self::Plain(closure) => {
                std::mem::forget(closure);
                None
            }
        }
    }

    #[inline]
    pub(crate) fn make_tracked(&mut self) {
        if let Self::Plain(closure) = self {
            *self = Self::Tracked(Arc::new(ClosureCell::new(std::mem::replace(closure, Closure::from_fn(|| ())))));
        }
    }
}

pub(crate) struct Entry {
    pub(crate) body: Body,
    pub(crate) site: Site,
    /// When it began to wait.
    pub(crate) stamp: Stamp,
    pub(crate) tag: Tag,
    /// While a tracked task waits, its [`Control`](super::Control) keeps these, so that withdrawing it frees them.
    pub(crate) attachments: Attachments,
}

impl Entry {
    #[inline]
    pub(crate) fn new(body: Body, site: Site, name: NameId, priority: Priority) -> Self {
        Self { body, site, stamp: Stamp::default(), tag: Tag::new(name, priority), attachments: Attachments::default() }
    }

    #[inline]
    pub(crate) fn name(&self) -> NameId {
        self.tag.name()
    }

    /// Asks for the start of a tracked task's cell, which its submitter wrote last and a worker is about to.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        if let Body::Tracked(task) = &self.body {
            prefetch_cell(task);
        }
    }

    /// Whether its task has been withdrawn. Such an entry owns nothing of the user's, and may be dropped anywhere.
    pub(crate) fn is_tombstone(&self) -> bool {
        matches!(&self.body, Body::Tracked(task) if task.control().is_withdrawn())
    }

    /// Reads the attachments of a task that is waiting, wherever they are kept. `read` must be brief.
    #[inline]
    pub(crate) fn with_attachments<T>(&self, read: impl FnOnce(&Attachments) -> T) -> T {
        match &self.body {
            Body::Tracked(task) if self.attachments.is_empty() => task.control().with_attachments(|kept| read(kept)),
            _ => read(&self.attachments),
        }
    }

    /// Tells a tracked task that it has moved, with the tag that it has now. False if it has been withdrawn.
    #[inline]
    pub(crate) fn relocate(&self, position: Position) -> bool {
        let Body::Tracked(task) = &self.body else { return true };
        task.control().relocate(|place, _| (place.tag, place.position) = (self.tag, position))
    }

    /// Wins the right to end this task unrun, and takes its attachments back. False if someone else was first.
    #[must_use]
    pub(crate) fn claim_unrun(&mut self) -> bool {
        let Body::Tracked(task) = &self.body else { return true };
        let Some(attachments) = task.control().withdraw() else { return false };
        self.attachments.restore(attachments);
        true
    }

    /// Wins the right to run this task, and takes its attachments back. False if it has been withdrawn.
    #[must_use]
    #[inline]
    pub(crate) fn claim_to_run(&mut self, runner: &Arc<RunContext>) -> bool {
        let Body::Tracked(task) = &self.body else { return true };
        let Some(attachments) = task.control().start(runner.interrupter()) else { return false };
        self.attachments.restore(attachments);
        true
    }
}

/// An entry on its way into a pool. It is lent from step to step and moved at most once, into its place: moving a value
/// that has only just been written stalls the CPU.
pub(crate) struct Offered(Option<Entry>);

impl From<Entry> for Offered {
    #[inline(always)]
    fn from(entry: Entry) -> Self {
        Self(Some(entry))
    }
}

impl Offered {
    #[inline(always)]
    pub(crate) fn entry(&mut self) -> &mut Entry {
        self.0.as_mut().expect("the entry is taken last")
    }

    #[inline(always)]
    pub(crate) fn take(&mut self) -> Entry {
        self.0.take().expect("the entry is taken once")
    }
}
