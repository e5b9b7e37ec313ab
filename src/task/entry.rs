//! A task as the queue holds it.

use std::borrow::Cow;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::{AlarmGuard, Context, JobCell, NameId, Names, Tracked};
use crate::clock::Stamp;
use crate::label::{Label, labelled};
use crate::raw::Job;
use crate::sync::Deadline;

pub(crate) type Site = &'static Location<'static>;

labelled! {
    /// Which queued tasks go first. Each level is first in, first out.
    ///
    /// No level starves: one that has been passed over 16 times in a row goes next.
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

/// A place in the queue's order. It counts in the top 48 bits and wraps, so only differences have meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket(pub(crate) u64);

impl Ticket {
    pub(crate) const STEP: u64 = 1 << 16;

    /// How many tickets after `earlier` this one is.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> i64 {
        self.0.wrapping_sub(earlier.0) as i64 >> 16
    }
}

pub(crate) enum Body {
    /// Nobody can reach it while it waits, so it needs no allocation and no state.
    Plain(Job),
    /// A handle, a deadline or the timer can withdraw it.
    Tracked(Arc<dyn Tracked>),
}

impl Body {
    #[inline]
    pub(crate) fn into_tracked(self) -> Arc<dyn Tracked> {
        match self {
            Self::Plain(job) => Arc::new(JobCell::new(job)),
            Self::Tracked(task) => task,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Timeouts {
    pub(crate) queue: Option<Duration>,
    pub(crate) run: Option<Duration>,
}

impl Timeouts {
    pub(crate) fn or(self, fallback: Self) -> Self {
        Self { queue: self.queue.or(fallback.queue), run: self.run.or(fallback.run) }
    }
}

/// What most tasks do without, boxed to keep an [`Entry`] small.
#[derive(Default)]
pub(crate) struct Extras {
    /// The real name of a task that counts as `_other`.
    pub(crate) full_name: Option<Arc<str>>,
    /// The task's own timeouts, which follow it if it is offered again.
    pub(crate) own_timeouts: Timeouts,
    /// Those, with the pool's filling the gaps.
    pub(crate) timeouts: Timeouts,
    pub(crate) expiry: Option<(Deadline, AlarmGuard)>,
    pub(crate) context: Context,
}

pub(crate) struct Entry {
    pub(crate) body: Body,
    pub(crate) site: Site,
    /// When it began to wait.
    pub(crate) stamp: Stamp,
    /// The ticket, with the priority and the name in its low two bytes.
    tag: u64,
    pub(crate) extras: Option<Box<Extras>>,
}

impl Entry {
    #[inline]
    pub(crate) fn new(body: Body, site: Site, name: NameId, priority: Priority) -> Self {
        let tag = (priority.index() as u64) << 8 | u64::from(name.0);
        Self { body, site, stamp: Stamp::default(), tag, extras: None }
    }

    #[inline]
    pub(crate) fn named(body: Body, site: Site, name: Cow<'static, str>, priority: Priority, names: &Names) -> Self {
        let id = names.intern_hinted(&name);
        let mut entry = Self::new(body, site, id, priority);
        if id == NameId::OTHER {
            entry.extras().full_name = Some(name.into());
        }
        entry
    }

    #[inline]
    pub(crate) fn name(&self) -> NameId {
        NameId(self.tag as u8)
    }

    #[inline]
    pub(crate) fn lane(&self) -> usize {
        ((self.tag >> 8) as u8).into()
    }

    pub(crate) fn priority(&self) -> Priority {
        Priority::ALL[self.lane()]
    }

    pub(crate) fn ticket(&self) -> Ticket {
        Ticket(self.tag & !(Ticket::STEP - 1))
    }

    #[inline]
    pub(crate) fn set_ticket(&mut self, ticket: Ticket) {
        self.tag = ticket.0 | self.tag & (Ticket::STEP - 1);
    }

    pub(crate) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    pub(crate) fn set_own_timeouts(&mut self, timeouts: Timeouts) {
        if timeouts != Timeouts::default() {
            let extras = self.extras();
            (extras.own_timeouts, extras.timeouts) = (timeouts, timeouts);
        }
    }

    #[inline]
    pub(crate) fn timeouts(&self) -> Timeouts {
        self.extras.as_ref().map_or_else(Timeouts::default, |extras| extras.timeouts)
    }

    /// False once it has been withdrawn, and only its husk is left in the queue.
    pub(crate) fn is_live(&self) -> bool {
        !matches!(&self.body, Body::Tracked(task) if task.control().is_withdrawn())
    }

    /// Makes the task one that can be withdrawn.
    pub(crate) fn into_tracked(self) -> (Self, Arc<dyn Tracked>) {
        let task = self.body.into_tracked();
        (Self { body: Body::Tracked(task.clone()), ..self }, task)
    }
}
