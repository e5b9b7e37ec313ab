//! Carrying the submitter's thread-local context to the thread that runs its task.

use std::any::Any;
use std::sync::Arc;

use crate::callback::Shield;

type Guard = Box<dyn Any>;
type Captured = Box<dyn FnOnce() -> Guard + Send>;

/// One kind of context that a pool carries.
pub(crate) struct Carrier(Box<dyn Fn() -> Captured + Send + Sync>);

impl Carrier {
    pub(crate) fn new<C: Send + 'static, G: 'static>(
        capture: impl Fn() -> C + Send + Sync + 'static,
        enter: impl Fn(C) -> G + Send + Sync + 'static,
    ) -> Self {
        let enter = Arc::new(enter);
        Self(Box::new(move || {
            let (context, enter) = (capture(), enter.clone());
            Box::new(move || Box::new(enter(context)))
        }))
    }
}

/// What was captured for one task. The lock only makes it `Sync`.
#[derive(Default)]
pub(crate) struct Context(parking_lot::Mutex<Vec<Captured>>);

impl Context {
    /// Whether `capture` could find anything.
    #[inline]
    pub(crate) fn is_wanted(carriers: &[Carrier]) -> bool {
        span::is_possible() || !carriers.is_empty()
    }

    pub(crate) fn capture(carriers: &[Carrier], shield: &Shield) -> Option<Self> {
        let span = shield.call(span::capture).flatten();
        let captured: Vec<_> = span.into_iter().chain(carriers.iter().filter_map(|c| shield.call(&c.0))).collect();
        (!captured.is_empty()).then(|| Self(captured.into()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(crate) fn enter(self, shield: &Shield) -> Entered<'_> {
        Entered { guards: self.0.into_inner().into_iter().filter_map(|enter| shield.call(enter)).collect(), shield }
    }
}

pub(crate) struct Entered<'a> {
    guards: Vec<Guard>,
    shield: &'a Shield,
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.guards.drain(..).rev().for_each(|guard| self.shield.discard(guard));
    }
}

#[cfg(feature = "tracing")]
mod span {
    use tracing::level_filters::LevelFilter;

    #[inline]
    pub(super) fn is_possible() -> bool {
        LevelFilter::current() != LevelFilter::OFF
    }

    pub(super) fn capture() -> Option<super::Captured> {
        let span = tracing::Span::current();
        // The span means nothing to another subscriber, and the submitter's may not be the global one.
        let subscriber = span.with_subscriber(|(_, subscriber)| subscriber.clone())?;
        Some(Box::new(move || {
            let default = tracing::dispatcher::set_default(&subscriber);
            Box::new((span.entered(), default))
        }))
    }
}

#[cfg(not(feature = "tracing"))]
mod span {
    pub(super) fn is_possible() -> bool {
        false
    }

    pub(super) fn capture() -> Option<super::Captured> {
        None
    }
}
