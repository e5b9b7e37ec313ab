//! What most tasks do without: a context, a key, timeouts of their own.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::Context;
use super::expiry::Expiry;
use crate::raw::Erased;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Timeouts {
    pub(crate) queue: Option<Duration>,
    pub(crate) run: Option<Duration>,
}

impl Timeouts {
    #[inline]
    pub(crate) fn or(self, fallback: Self) -> Self {
        Self { queue: self.queue.or(fallback.queue), run: self.run.or(fallback.run) }
    }

    #[inline]
    pub(crate) fn is_none(self) -> bool {
        self.queue.is_none() && self.run.is_none()
    }
}

/// The hash of a user's key. It is seeded at random, so that nobody can choose keys that collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(u64);

impl Key {
    #[inline]
    pub(crate) fn of(key: impl Hash) -> Self {
        static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(SEED.hash_one(key))
    }
}

/// Holds nothing, a [`Key`], the value of the pool's only context, or [`Extras`]. Only the last is an allocation.
#[derive(Default)]
pub(crate) struct Attachments(Option<Erased>);

#[derive(Default)]
pub(crate) struct Extras {
    /// The real name of a task that counts as `_other`.
    pub(crate) full_name: Option<Arc<str>>,
    /// The task's own timeouts, which follow it if it is offered to another pool.
    pub(crate) own_timeouts: Timeouts,
    /// The pool's timeouts when it was accepted, for a task whose permit no longer tells when that was.
    pub(crate) pool_timeouts: Option<Timeouts>,
    pub(crate) expiry: Option<Expiry>,
    key: Option<Key>,
    context: Context,
}

impl Attachments {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub(crate) fn extras(&self) -> Option<&Extras> {
        self.0.as_ref()?.downcast_ref()
    }

    pub(crate) fn extras_mut(&mut self) -> &mut Extras {
        if self.extras().is_none() {
            let (key, context) = (self.key(), std::mem::take(self).into_context());
            self.0 = Some(Erased::new(Extras { key, context, ..Extras::default() }));
        }
        self.0.as_mut().and_then(Erased::downcast_mut).expect("it holds extras now")
    }

    #[inline]
    pub(crate) fn own_timeouts(&self) -> Timeouts {
        self.extras().map_or_else(Timeouts::default, |extras| extras.own_timeouts)
    }

    #[inline]
    pub(crate) fn set_own_timeouts(&mut self, timeouts: Timeouts) {
        if !timeouts.is_none() {
            self.extras_mut().own_timeouts = timeouts;
        }
    }

    #[inline]
    pub(crate) fn key(&self) -> Option<Key> {
        self.0.as_ref()?.as_word().map(Key).or_else(|| self.extras()?.key)
    }

    #[inline]
    pub(crate) fn set_key(&mut self, key: Key) {
        if self.is_empty() { self.0 = Some(Erased::word(key.0)) } else { self.extras_mut().key = Some(key) }
    }

    #[inline]
    pub(crate) fn set_context(&mut self, context: Context) {
        match context {
            Context::None => {}
            Context::Sole(value) if self.is_empty() => self.0 = Some(value),
            context => self.extras_mut().context = context,
        }
    }

    /// Drops the key, if it is all that there is.
    #[inline]
    pub(crate) fn forget_lone_key(&mut self) {
        std::mem::forget(self.0.take_if(|value| value.as_word().is_some()));
    }

    /// Drops the rest, which runs no user code.
    #[inline]
    pub(crate) fn into_context(self) -> Context {
        match self.0.filter(|value| value.as_word().is_none()).map(Erased::downcast::<Extras>) {
            Some(Ok(extras)) => extras.context,
            Some(Err(value)) => Context::Sole(value),
            None => Context::None,
        }
    }

    /// Takes back what a task's `Control` kept while it waited. A task that never waited still has its own.
    #[inline]
    pub(super) fn restore(&mut self, kept: Self) {
        if !kept.is_empty() {
            *self = kept;
        }
    }
}
