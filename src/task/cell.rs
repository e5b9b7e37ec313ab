//! The one allocation that holds a tracked task's closure, and later its result.
//!
//! What is generic over the closure is compiled again for each call of `submit` in a program, so it is kept small.

use std::convert::identity;
use std::sync::Arc;

use super::{Body, Control, Crash, DropReason, JoinError, Panic, TaskHandle, Tracked};
use crate::callback::{Payload, catch};
use crate::raw::Closure;
use crate::sync::LightMutex;

/// A cancelled task's cell stays in the queue for a while, so a closure or a result above this size is boxed apart.
const LARGEST_IN_PLACE: usize = 512;

/// A tracked task as its handle sees it.
pub(super) trait Joinable<T>: Send + Sync {
    fn task(&self) -> &dyn Tracked;
    fn into_task(self: Arc<Self>) -> Arc<dyn Tracked>;
    /// Only after the result is published, and once.
    fn take_result(&self) -> Result<T, JoinError>;
}

/// A task that no pool has yet. Its type no longer names the closure.
pub(crate) struct NewTask<T>(Arc<dyn Joinable<T>>);

impl<T: Send + 'static> NewTask<T> {
    #[inline]
    pub(crate) fn new<F: FnOnce() -> T + Send + 'static>(f: F) -> Self {
        // With `if const`, only the branch that is taken is compiled. A `match` would compile all three.
        if const { size_of::<T>() > LARGEST_IN_PLACE } {
            Self::in_cell(Box::new(|| Box::new(f())), |boxed| *boxed)
        } else if const { size_of::<F>() > LARGEST_IN_PLACE } {
            Self::in_cell(Box::new(f), identity)
        } else {
            Self::in_cell(f, identity)
        }
    }

    /// The closure gives an `S`, which `unpack` turns into the handle's `T`.
    #[inline]
    fn in_cell<S: Send + 'static>(
        f: impl FnOnce() -> S + Send + 'static,
        unpack: impl Fn(S) -> T + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(ResultCell { control: Control::with_handle(), stage: LightMutex::new(Stage::Ready(f)), unpack }))
    }

    #[inline]
    pub(crate) fn split(self) -> (Arc<dyn Tracked>, TaskHandle<T>) {
        (self.0.clone().into_task(), TaskHandle::new(self.0))
    }
}

#[inline]
pub(crate) fn with_handle<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> (Body, TaskHandle<T>) {
    let (task, handle) = NewTask::new(f).split();
    (Body::Tracked(task), handle)
}

struct ResultCell<F, S, U> {
    control: Control,
    stage: LightMutex<Stage<F, S>>,
    unpack: U,
}

enum Stage<F, S> {
    Ready(F),
    Done(Result<S, JoinError>),
    Empty,
}

impl<F, S, U> ResultCell<F, S, U> {
    fn swap(&self, next: Stage<F, S>) -> Stage<F, S> {
        std::mem::replace(&mut self.stage.lock(), next)
    }

    fn swap_closure(&self, next: Stage<F, S>) -> F {
        let Stage::Ready(closure) = self.swap(next) else { unreachable!("a task is claimed once") };
        closure
    }
}

impl<F: FnOnce() -> S + Send + 'static, S: Send + 'static, U: Send + Sync> Tracked for ResultCell<F, S, U> {
    fn control(&self) -> &Control {
        &self.control
    }

    fn run(&self) -> Result<(), Box<Crash>> {
        let (result, verdict) = split_result(catch(self.swap_closure(Stage::Empty)));
        self.swap(Stage::Done(result));
        verdict
    }

    fn drop_result(&self) {
        self.swap(Stage::Empty);
    }

    fn take_closure(&self, why: DropReason) -> Option<Closure> {
        let closure = self.swap_closure(Stage::Done(Err(why.into())));
        Some(Closure::from_fn(|| drop(closure())))
    }

    fn drop_closure(&self, why: DropReason) {
        drop(self.swap_closure(Stage::Done(Err(why.into()))));
    }
}

/// What a run leaves for its handle, and what it tells its worker.
#[inline]
fn split_result<S>(result: Result<S, Payload>) -> (Result<S, JoinError>, Result<(), Box<Crash>>) {
    match result.map_err(Panic::new) {
        Ok(value) => (Ok(value), Ok(())),
        Err(panic) => {
            let crash = Crash::contained(panic.message());
            (Err(JoinError::Panicked(panic)), Err(crash))
        }
    }
}

impl<F, S, T, U> Joinable<T> for ResultCell<F, S, U>
where
    F: FnOnce() -> S + Send + 'static,
    S: Send + 'static,
    U: Fn(S) -> T + Send + Sync + 'static,
{
    fn task(&self) -> &dyn Tracked {
        self
    }

    fn into_task(self: Arc<Self>) -> Arc<dyn Tracked> {
        self
    }

    fn take_result(&self) -> Result<T, JoinError> {
        let Stage::Done(result) = self.swap(Stage::Empty) else {
            panic!("this TaskHandle has already given its result")
        };
        result.map(&self.unpack)
    }
}

/// A task with no handle that the timers must still be able to withdraw.
pub(crate) struct ClosureCell {
    control: Control,
    closure: LightMutex<Option<Closure>>,
}

impl ClosureCell {
    pub(crate) fn new(closure: Closure) -> Self {
        Self { control: Control::default(), closure: LightMutex::new(Some(closure)) }
    }
}

impl Tracked for ClosureCell {
    fn control(&self) -> &Control {
        &self.control
    }

    fn run(&self) -> Result<(), Box<Crash>> {
        let closure = self.closure.lock().take().expect("a task is claimed once");
        catch(|| closure.run()).map_err(Crash::fatal)
    }

    fn take_closure(&self, _: DropReason) -> Option<Closure> {
        self.closure.lock().take()
    }
}
