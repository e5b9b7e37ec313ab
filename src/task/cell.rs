//! The one allocation that holds a tracked task's closure, and later its result.

use std::sync::{Arc, Weak};

use super::{Body, Control, Crash, JoinError, Panic, TaskHandle, Tracked, Unrun};
use crate::callback::{Shield, catch};
use crate::raw::Job;
use crate::sync::BriefLock;

/// A tracked task as its handle sees it.
pub(super) trait Joinable<T>: Send + Sync {
    fn task(&self) -> &dyn Tracked;
    fn downgrade(self: Arc<Self>) -> Weak<dyn Tracked>;
    /// Only after the result is published, and once.
    fn take_result(&self) -> Result<T, JoinError>;
}

#[inline]
pub(crate) fn with_handle<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> (Body, TaskHandle<T>) {
    let cell = Arc::new(ResultCell { control: Control::with_handle(), stage: BriefLock::new(Stage::Ready(f)) });
    (Body::Tracked(cell.clone()), TaskHandle::new(cell))
}

struct ResultCell<F, T> {
    control: Control,
    stage: BriefLock<Stage<F, T>>,
}

enum Stage<F, T> {
    Ready(F),
    Done(Result<T, JoinError>),
    Empty,
}

impl<F, T> ResultCell<F, T> {
    fn swap(&self, next: Stage<F, T>) -> Stage<F, T> {
        std::mem::replace(&mut self.stage.lock(), next)
    }

    fn swap_closure(&self, next: Stage<F, T>) -> F {
        let Stage::Ready(closure) = self.swap(next) else { unreachable!("a task is claimed once") };
        closure
    }
}

impl<F: FnOnce() -> T + Send + 'static, T: Send + 'static> Tracked for ResultCell<F, T> {
    fn control(&self) -> &Control {
        &self.control
    }

    fn run(&self) -> Result<(), Crash> {
        let result = catch(self.swap_closure(Stage::Empty)).map_err(Panic::new);
        let verdict = result.as_ref().map(drop).map_err(|panic| Crash::Contained(panic.message().to_owned()));
        self.swap(Stage::Done(result.map_err(JoinError::Panicked)));
        verdict
    }

    fn has_unwanted_result(&self) -> bool {
        // A payload that is text has no destructor of the user's.
        let has_destructor = || match &*self.stage.lock() {
            Stage::Done(Err(JoinError::Panicked(panic))) => !panic.is_text(),
            _ => std::mem::needs_drop::<T>(),
        };
        !self.control.has_handle() && has_destructor()
    }

    fn abandon(&self, why: Unrun, keep: bool, shield: &Shield) -> Option<Job> {
        let closure = self.swap_closure(Stage::Done(Err(why.into())));
        let job = shield.keep_or_discard(keep, closure).map(|closure| Job::from_fn(|| drop(closure())));
        self.control.publish(shield);
        job
    }
}

impl<F: FnOnce() -> T + Send + 'static, T: Send + 'static> Joinable<T> for ResultCell<F, T> {
    fn task(&self) -> &dyn Tracked {
        self
    }

    fn downgrade(self: Arc<Self>) -> Weak<dyn Tracked> {
        Arc::<Self>::downgrade(&self)
    }

    fn take_result(&self) -> Result<T, JoinError> {
        let Stage::Done(result) = self.swap(Stage::Empty) else {
            panic!("this TaskHandle has already given its result")
        };
        result
    }
}

/// A task with no handle that a deadline or the timer must still be able to withdraw.
pub(crate) struct JobCell {
    control: Control,
    job: BriefLock<Option<Job>>,
}

impl JobCell {
    pub(crate) fn new(job: Job) -> Self {
        Self { control: Control::default(), job: BriefLock::new(Some(job)) }
    }

    fn take_job(&self) -> Job {
        self.job.lock().take().expect("a task is claimed once")
    }
}

impl Tracked for JobCell {
    fn control(&self) -> &Control {
        &self.control
    }

    fn run(&self) -> Result<(), Crash> {
        catch(|| self.take_job().run()).map_err(Crash::Fatal)
    }

    fn abandon(&self, _: Unrun, keep: bool, shield: &Shield) -> Option<Job> {
        shield.keep_or_discard(keep, self.take_job())
    }
}
