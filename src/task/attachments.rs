//! What most tasks do without: a context, a key, a tenant, a label, timeouts of their own.

use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZeroU64;
use std::sync::{Arc, LazyLock};

use super::{Context, NameId, OwnTimeouts, Tenant};
use crate::clock::Stamp;
use crate::raw::Erased;

/// The user's words for one task, such as "order 81".
pub(crate) type TaskLabel = Arc<str>;

/// What decides whose turn a task must wait for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) name: NameId,
    pub(crate) key: Option<Key>,
    pub(crate) tenant: Option<Key>,
}

/// The hash of a user's key or tenant. It is seeded at random, so that nobody can choose keys that collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(pub(crate) NonZeroU64);

impl Key {
    #[inline]
    pub(crate) fn of(key: impl Hash) -> Self {
        static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(NonZeroU64::new(SEED.hash_one(key)).unwrap_or(NonZeroU64::MIN))
    }
}

/// Holds nothing, a [`Key`], the value of the pool's only context, a [`Tenant`], or [`Extras`]. The last two are allocations.
#[derive(Default)]
pub(crate) struct Attachments(Option<Erased>);

#[derive(Default)]
struct Extras {
    options: Options,
    key: Option<Key>,
    tenant: Option<Tenant>,
    context: Context,
}

/// The options that do not fit in an entry.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// The real name of a task that counts as `_other`.
    pub(crate) full_name: Option<Arc<str>>,
    pub(crate) label: Option<TaskLabel>,
    pub(crate) timeouts: OwnTimeouts,
    pub(crate) deadline: Option<Stamp>,
}

#[inline(always)]
fn is_key_or_tenant(value: &Erased) -> bool {
    value.as_word().is_some() || value.downcast_ref::<Tenant>().is_some()
}

impl Attachments {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    fn extras(&self) -> Option<&Extras> {
        self.0.as_ref()?.downcast_ref()
    }

    fn extras_mut(&mut self) -> &mut Extras {
        if self.extras().is_none() {
            let (key, tenant, context) = (self.key(), self.tenant().copied(), std::mem::take(self).into_context());
            self.0 = Some(Erased::new(Extras { key, tenant, context, ..Extras::default() }));
        }
        self.0.as_mut().and_then(Erased::downcast_mut).expect("it holds extras now")
    }

    #[inline]
    pub(crate) fn options(&self) -> Option<&Options> {
        Some(&self.extras()?.options)
    }

    pub(crate) fn options_mut(&mut self) -> &mut Options {
        &mut self.extras_mut().options
    }

    #[inline]
    pub(crate) fn label(&self) -> Option<&TaskLabel> {
        self.options()?.label.as_ref()
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Stamp {
        self.options().and_then(|options| options.deadline).unwrap_or(Stamp::NEVER)
    }

    #[inline]
    pub(crate) fn tenant(&self) -> Option<&Tenant> {
        self.0.as_ref()?.downcast_ref().or_else(|| self.extras()?.tenant.as_ref())
    }

    #[inline]
    pub(crate) fn set_tenant(&mut self, tenant: Tenant) {
        match self.0 {
            None => self.0 = Some(Erased::new(tenant)),
            Some(_) => self.extras_mut().tenant = Some(tenant),
        }
    }

    #[inline]
    pub(crate) fn key(&self) -> Option<Key> {
        self.0.as_ref()?.as_word().and_then(NonZeroU64::new).map(Key).or_else(|| self.extras()?.key)
    }

    #[inline]
    pub(crate) fn set_key(&mut self, key: Key) {
        match self.0 {
            None => self.0 = Some(Erased::word(key.0.get())),
            Some(_) => self.extras_mut().key = Some(key),
        }
    }

    /// For a task of this name.
    #[inline(always)]
    pub(crate) fn ticket(&self, name: NameId) -> Ticket {
        match self.0.as_ref().and_then(Erased::as_word) {
            Some(word) => Ticket { name, key: NonZeroU64::new(word).map(Key), tenant: None },
            None => Ticket { name, key: self.key(), tenant: self.tenant().map(|tenant| tenant.key) },
        }
    }

    /// A copy, but for the context.
    pub(crate) fn without_context(&self) -> Self {
        let mut copy = Self::default();
        self.options().inspect(|&options| copy.options_mut().clone_from(options));
        self.key().inspect(|&key| copy.set_key(key));
        self.tenant().inspect(|&&tenant| copy.set_tenant(tenant));
        copy
    }

    #[inline(always)]
    pub(crate) fn set_context(&mut self, context: Context) {
        match context {
            Context::None => {}
            Context::Sole(value) if self.is_empty() => self.0 = Some(value),
            context => self.extras_mut().context = context,
        }
    }

    #[inline(always)]
    pub(crate) fn has_context(&self) -> bool {
        let is_bare = |extras: &Extras| matches!(extras.context, Context::None);
        self.0.as_ref().is_some_and(|value| !is_key_or_tenant(value) && !value.downcast_ref().is_some_and(is_bare))
    }

    /// Drops the rest, which runs no user code.
    #[inline(always)]
    pub(crate) fn into_context(self) -> Context {
        match self.0.filter(|value| !is_key_or_tenant(value)).map(Erased::downcast::<Extras>) {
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
