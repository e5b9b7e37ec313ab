//! A task as the queue holds it.

use std::cmp::Ordering;
use std::panic::Location;
use std::sync::Arc;

use super::{Attachments, ClosureCell, NameId, Position, RunContext, Ticket, Timeouts, Tracked};
use crate::clock::Stamp;
use crate::label::{Label, labelled};
use crate::raw::{Closure, prefetch_for_writing};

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

/// A task's name, priority, permit and one flag, in one word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tag(u64);

impl Tag {
    const PRIORITY_SHIFT: u32 = 8;
    const IN_BATCH: u64 = 1 << 10;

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

    pub(crate) fn renamed(self, name: NameId) -> Self {
        Self(self.0 & !u64::from(u8::MAX) | u64::from(name.0))
    }

    #[inline]
    pub(crate) fn permit(self) -> Permit {
        Permit(self.0 & !(Permit::STEP - 1))
    }

    #[inline]
    pub(crate) fn set_permit(&mut self, permit: Permit) {
        self.0 = permit.0 | self.0 & (Permit::STEP - 1);
    }

    /// Whether it is part of a map or a scope, so that a worker who waits for it must be able to find it.
    #[inline]
    pub(crate) fn is_in_batch(self) -> bool {
        self.0 & Self::IN_BATCH != 0
    }

    pub(crate) fn set_in_batch(&mut self) {
        self.0 |= Self::IN_BATCH;
    }
}

pub(crate) enum Body {
    /// Nobody can reach it while it waits, so it needs no allocation and no state.
    Plain(Closure),
    /// A handle or the timers can withdraw it while it waits.
    Tracked(Arc<dyn Tracked>),
}

impl Body {
    pub(crate) fn into_tracked(self) -> Arc<dyn Tracked> {
        match self {
            Self::Plain(closure) => Arc::new(ClosureCell::new(closure)),
            Self::Tracked(task) => task,
        }
    }
}

pub(crate) struct Entry {
    pub(crate) body: Body,
    pub(crate) site: Site,
    /// When it began to wait.
    pub(crate) stamp: Stamp,
    pub(crate) tag: Tag,
    pub(crate) timeouts: Timeouts,
    /// While a tracked task waits, its [`Control`](super::Control) keeps these, so that withdrawing it frees them.
    pub(crate) attachments: Attachments,
}

/// An entry on its way in, which is lent and not moved. Copying what has only just been written stalls the CPU.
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
        self.0.as_mut().expect("it is taken last")
    }

    #[inline(always)]
    pub(crate) fn take(&mut self) -> Entry {
        self.0.take().expect("it is taken once")
    }
}

impl Entry {
    #[inline]
    pub(crate) fn new(body: Body, site: Site, tag: Tag) -> Self {
        Self { body, site, stamp: Stamp::default(), tag, timeouts: Timeouts::NONE, attachments: Attachments::default() }
    }

    #[inline]
    pub(crate) fn name(&self) -> NameId {
        self.tag.name()
    }

    /// Not while it waits, since its attachments may then be elsewhere.
    #[inline(always)]
    pub(crate) fn ticket(&self) -> Ticket {
        self.attachments.ticket(self.name())
    }

    #[inline]
    pub(crate) fn expires_at(&self) -> Stamp {
        self.timeouts.queue.after(self.stamp, 1)
    }

    /// Halfway to its expiry, when a pool that may still grow must do so.
    #[inline]
    pub(crate) fn first_look(&self) -> Stamp {
        self.timeouts.queue.after(self.stamp, 2)
    }

    /// When the watchdog must next look at it, having done so `now`.
    pub(crate) fn next_look(&self, now: Stamp) -> Stamp {
        if self.first_look() > now { self.first_look() } else { self.expires_at() }
    }

    /// Asks for the start of a tracked task's cell, which its submitter wrote last and a worker is about to.
    #[inline(always)]
    pub(crate) fn prefetch_cell(&self) {
        if let Body::Tracked(task) = &self.body {
            // The reference counts come just before it.
            prefetch_for_writing(Arc::as_ptr(task).cast::<[u8; 192]>().wrapping_byte_sub(2 * size_of::<usize>()));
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

    /// Tells a tracked task that it has moved. False if it has been withdrawn.
    #[inline]
    pub(crate) fn relocate(&self, position: Position) -> bool {
        let Body::Tracked(task) = &self.body else { return true };
        task.control().relocate(|place, _| place.position = position)
    }

    /// Wins the right to end this task unrun, and takes its attachments back. False if someone else was first.
    #[must_use]
    pub(crate) fn claim_unrun(&mut self) -> bool {
        let Body::Tracked(task) = &self.body else { return true };
        let Some((attachments, _)) = task.control().withdraw() else { return false };
        self.attachments.restore(attachments);
        true
    }

    /// Wins the right to run this task, and takes its attachments back. False if it has been withdrawn.
    #[must_use]
    #[inline(always)]
    pub(crate) fn claim_to_run(&mut self, runner: &Arc<RunContext>) -> bool {
        let Body::Tracked(task) = &self.body else { return true };
        task.control().start(runner.interrupter()).map(|attachments| self.attachments.restore(attachments)).is_some()
    }
}
