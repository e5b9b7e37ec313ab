//! The submitter's `tracing` span. Without that feature there is none.

pub(crate) use imp::Span;

use crate::callback::PanicGuard;

impl Span {
    /// Calls `inner` once, inside the span if there is one, and then closes the span.
    #[inline]
    pub(crate) fn within(span: Option<Self>, guard: &PanicGuard, inner: impl FnOnce()) {
        let entered = span.and_then(|span| guard.call(|| span.enter()));
        inner();
        guard.discard(entered);
    }
}

#[cfg(feature = "tracing")]
mod imp {
    use std::ptr;
    use std::sync::OnceLock;

    use tracing::dispatcher::DefaultGuard;
    use tracing::level_filters::LevelFilter;
    use tracing::span::EnteredSpan;
    use tracing::subscriber::NoSubscriber;
    use tracing::{Dispatch, Id, dispatcher};

    use crate::raw::Erased;

    pub(crate) enum Span {
        /// Its id is enough, and fits in a queued task. An allocation for it would cost more than the rest of the task.
        Global(GlobalSpan),
        /// Of any subscriber. The box keeps the other kind small enough to pass in registers.
        Any(Box<tracing::Span>),
    }

    impl Span {
        #[inline]
        pub(crate) fn is_possible() -> bool {
            LevelFilter::current() != LevelFilter::OFF
        }

        #[inline]
        pub(crate) fn current() -> Option<Self> {
            let of_global = dispatcher::get_default(|default| {
                is_global(default).then(|| default.current_span().id().map(|id| GlobalSpan(default.clone_span(id))))
            });
            match of_global {
                Some(span) => span.map(Self::Global),
                None => Some(tracing::Span::current()).filter(|span| !span.is_disabled()).map(Box::new).map(Self::Any),
            }
        }

        /// As one word, if it fits in one.
        #[inline]
        pub(crate) fn pack(self) -> Result<Erased, Self> {
            if let Self::Global(span) = self { Ok(Erased::new(span)) } else { Err(self) }
        }

        /// Gives the value back unless `pack` made it.
        #[inline]
        pub(crate) fn unpack(value: Erased) -> Result<Self, Erased> {
            value.downcast().map(Self::Global)
        }

        /// The span is left and closed when the result is dropped.
        ///
        /// A span means nothing to another subscriber, so the span's own must be this thread's default. But while any
        /// thread has set a default, every thread in the process leaves `tracing`'s fast path, so it is set only if needed.
        #[inline]
        pub(super) fn enter(self) -> impl Sized {
            match self {
                Self::Global(span) => {
                    let default = (!dispatcher::get_default(is_global)).then(use_global);
                    global().enter(&span.0);
                    (Some(EnteredGlobal(span)), default)
                }
                Self::Any(span) => (None, Some(enter_any(*span))),
            }
        }
    }

    /// What to undo on leaving a span whose subscriber may not be the thread's default, in that order.
    type Guards = Box<(Option<EnteredSpan>, Option<DefaultGuard>)>;

    #[cold]
    fn use_global() -> Guards {
        Box::new((None, Some(dispatcher::set_default(global()))))
    }

    fn enter_any(span: tracing::Span) -> Guards {
        let span = span.entered();
        let set_default = || span.with_subscriber(|(_, own)| dispatcher::set_default(own));
        let default = (!is_current_in_default(&span)).then(set_default).flatten();
        Box::new((Some(span), default))
    }

    /// Subscribers cannot be compared, so this asks the thread's default whether it has just seen the span entered.
    fn is_current_in_default(span: &tracing::Span) -> bool {
        dispatcher::get_default(|default| {
            let current = default.current_span();
            current.id() == span.id().as_ref()
                && current.metadata().map(|known| known.callsite()) == span.metadata().map(|own| own.callsite())
        })
    }

    /// Once it has been seen: the address at which `tracing` keeps the global subscriber, and a copy.
    static GLOBAL: OnceLock<(usize, Dispatch)> = OnceLock::new();

    /// For the subscriber that `get_default` is lending. It may say no of the global one, and never says yes of another.
    #[inline]
    fn is_global(default: &Dispatch) -> bool {
        let address = ptr::from_ref(default).addr();
        // A thread's own default is lent only once at a time, so one that a nested call gets too is the global one.
        let is_lent_twice =
            || !default.is::<NoSubscriber>() && dispatcher::get_default(|again| ptr::eq(default, again));
        let global =
            GLOBAL.get().or_else(|| is_lent_twice().then(|| GLOBAL.get_or_init(|| (address, default.clone()))));
        global.is_some_and(|global| global.0 == address)
    }

    #[inline]
    fn global() -> &'static Dispatch {
        &GLOBAL.get().expect("one of its spans was captured").1
    }

    /// Keeps a span of the global subscriber open.
    pub(crate) struct GlobalSpan(Id);

    impl Drop for GlobalSpan {
        fn drop(&mut self) {
            global().try_close(self.0.clone());
        }
    }

    struct EnteredGlobal(GlobalSpan);

    impl Drop for EnteredGlobal {
        fn drop(&mut self) {
            global().exit(&self.0.0);
        }
    }
}

#[cfg(not(feature = "tracing"))]
mod imp {
    use crate::raw::Erased;

    pub(crate) enum Span {}

    impl Span {
        pub(crate) fn is_possible() -> bool {
            false
        }

        pub(crate) fn current() -> Option<Self> {
            None
        }

        pub(crate) fn pack(self) -> Result<Erased, Self> {
            Err(self)
        }

        pub(crate) fn unpack(value: Erased) -> Result<Self, Erased> {
            Err(value)
        }

        pub(super) fn enter(self) -> impl Sized {
            self
        }
    }
}
