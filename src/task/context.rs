//! Carrying the submitter's thread-local context to the thread that runs its task.

use std::sync::Arc;

use super::Attachments;
use super::span::Span;
use crate::callback::PanicGuard;
use crate::raw::Erased;

/// One kind of context that a pool carries: the two functions given to `Builder::context`.
#[derive(Clone)]
pub(crate) struct ContextPropagator(Arc<dyn Propagate>);

trait Propagate: Send + Sync {
    fn capture(&self) -> Erased;

    /// Calls `inner` once, inside the context. It calls it even if entering the context panics.
    fn within(&self, value: Erased, guard: &PanicGuard, inner: &mut dyn FnMut());
}

impl<C: Send + 'static, G, Capture, Enter> Propagate for (Capture, Enter)
where
    Capture: Fn() -> C + Send + Sync,
    Enter: Fn(C) -> G + Send + Sync,
{
    fn capture(&self) -> Erased {
        Erased::new(self.0())
    }

    fn within(&self, value: Erased, guard: &PanicGuard, inner: &mut dyn FnMut()) {
        let entered = guard.call(|| value.downcast().ok().map(&self.1));
        inner();
        guard.discard(entered);
    }
}

impl ContextPropagator {
    pub(crate) fn new<C: Send + 'static, G: 'static>(
        capture: impl Fn() -> C + Send + Sync + 'static,
        enter: impl Fn(C) -> G + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new((capture, enter)))
    }
}

/// What was captured for one task.
#[derive(Default)]
pub(crate) enum Context {
    #[default]
    None,
    /// A packed span alone. Or else the value of the pool's only propagator, which means nothing outside that pool.
    Sole(Erased),
    /// Anything else. The values are in the order that they are entered.
    Several(Option<Span>, Vec<(ContextPropagator, Erased)>),
}

impl Context {
    /// Whether `capture` could find anything.
    #[inline]
    pub(crate) fn is_wanted(propagators: &[ContextPropagator]) -> bool {
        Span::is_possible() || !propagators.is_empty()
    }

    /// Leaves it in `into`. Returning it would copy words that have only just been written, which stalls the CPU.
    #[inline(never)]
    pub(crate) fn capture(propagators: &[ContextPropagator], guard: &PanicGuard, into: &mut Attachments) {
        let span = Span::is_possible().then(|| guard.call(Span::current).flatten()).flatten();
        let capture = |propagator: &ContextPropagator| guard.call(|| propagator.0.capture());
        match (span, propagators) {
            (None, []) => {}
            (Some(span), []) => match span.pack() {
                Ok(packed) => into.set_context(Self::Sole(packed)),
                Err(span) => into.set_context(Self::of_span(span)),
            },
            (None, [only]) => capture(only).into_iter().for_each(|value| into.set_context(Self::Sole(value))),
            (span, all) => {
                let values = all.iter().filter_map(|each| capture(each).map(|value| (each.clone(), value)));
                into.set_context(Self::Several(span, values.collect()));
            }
        }
    }

    fn of_span(span: Span) -> Self {
        Self::Several(Some(span), Vec::new())
    }

    /// After this, `Sole` is a propagator's value.
    #[inline]
    fn unpacked(self) -> Self {
        match self {
            Self::Sole(value) => Span::unpack(value).map_or_else(Self::Sole, Self::of_span),
            other => other,
        }
    }

    /// Makes it usable outside the pool that has these `propagators`.
    pub(super) fn portable(self, propagators: &[ContextPropagator]) -> Self {
        match self.unpacked() {
            Self::Sole(value) => Self::Several(None, vec![(propagators[0].clone(), value)]),
            portable => portable,
        }
    }

    /// Calls `inner` once, inside the context, and then frees the context.
    #[inline]
    pub(super) fn within(self, propagators: &[ContextPropagator], guard: &PanicGuard, mut inner: impl FnMut()) {
        fn nest(values: &mut std::vec::IntoIter<(ContextPropagator, Erased)>, guard: &PanicGuard, f: &mut dyn FnMut()) {
            let Some((propagator, value)) = values.next() else { return f() };
            propagator.0.within(value, guard, &mut || nest(values, guard, f));
            // It may have come from a pool that is gone.
            guard.discard(propagator);
        }
        match self {
            Self::None => inner(),
            Self::Sole(value) => match Span::unpack(value) {
                Ok(span) => Span::within(Some(span), guard, inner),
                Err(value) => propagators[0].0.within(value, guard, &mut inner),
            },
            Self::Several(span, values) => {
                Span::within(span, guard, || nest(&mut values.into_iter(), guard, &mut inner));
            }
        }
    }

    /// Frees the context of a task that never ran, after `first`. Both happen inside the span: a span that is closed
    /// where its subscriber is not the default leaves its parent open for ever.
    pub(crate) fn discard_after(self, guard: &PanicGuard, first: impl FnOnce()) {
        let (span, rest) = match self.unpacked() {
            Self::Several(span, values) => (span, Self::Several(None, values)),
            other => (None, other),
        };
        Span::within(span, guard, || {
            first();
            match rest {
                Self::None => {}
                Self::Sole(value) => guard.discard(value),
                Self::Several(_, values) => values.into_iter().rev().for_each(|value| guard.discard(value)),
            }
        });
    }
}
