//! Counting a task's `Err` as a failure.

use std::fmt::Display;

use crate::task::current;

/// How a task builder reads the `T` that a closure returns. It is the bound on the builder's last type parameter.
///
/// That parameter is `()` by default, and then any value is a success. After
/// [`fallible`](crate::TaskBuilder::fallible) it is the closure's `Result`, and an `Err` is a failure. No other type can
/// implement this, and these two cannot be given another `T`:
///
/// ```compile_fail,E0277
/// struct Mine;
/// impl glasspool::Verdict<Mine> for Result<(), String> {
///     fn record(value: Mine) -> Mine { value }
/// }
/// ```
#[diagnostic::on_unimplemented(message = "a fallible task must return a `Result` whose error is `Display`, not `{T}`")]
pub trait Verdict<T>: sealed::Sealed<T> {
    /// Called by the task, on its value.
    #[doc(hidden)]
    fn record(value: T) -> T;
}

impl<T> Verdict<T> for () {
    #[inline(always)]
    fn record(value: T) -> T {
        value
    }
}

impl<T, E: Display> Verdict<Result<T, E>> for Result<T, E> {
    #[inline]
    fn record(value: Self) -> Self {
        value.inspect_err(|error| current::fail(error))
    }
}

mod sealed {
    #[allow(unnameable_types, reason = "that is what seals it")]
    pub trait Sealed<T> {}

    impl<T> Sealed<T> for () {}
    impl<T, E: super::Display> Sealed<Self> for Result<T, E> {}
}
