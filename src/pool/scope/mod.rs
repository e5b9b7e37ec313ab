//! Tasks that borrow from their caller's stack.

mod backlog;
mod tasks;

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{Location, resume_unwind};
use std::sync::Arc;

use super::options::task_options;
use super::{Description, TaskBuilder, ThreadPool, Verdict};
use crate::callback::catch;
use crate::label::RejectReason;
use crate::nesting::with_stack_room;
use crate::raw::Lender;
use crate::sync::Mutex;
use crate::task::JoinError;
use tasks::{TaskId, Tasks};

/// # Borrowing
impl ThreadPool {
    /// Calls `body`, whose tasks may borrow from the stack, and blocks until every one of them has ended.
    ///
    /// No rejection policy applies. `body` waits for room in a full queue, and the scope keeps what its tasks start until
    /// there is room. Inside one of the pool's own tasks, it runs its tasks on that worker while it waits, so scopes nest
    /// to any depth, even on one thread. Inside any task, it puts one task at a time over a full queue's capacity.
    /// A task must not wait for a later one of its own key.
    ///
    /// ```
    /// let pool = glasspool::ThreadPool::fixed("render", 4).build()?;
    /// let mut image = [[0_u8; 640]; 4];
    /// pool.scope(|s| {
    ///     for row in &mut image {
    ///         s.execute(|| row.fill(255));
    ///     }
    /// })?;
    /// assert_eq!(image[3][639], 255);
    /// # anyhow::Ok(())
    /// ```
    ///
    /// A task cannot borrow what ends before the scope does:
    ///
    /// ```compile_fail,E0373
    /// let pool = glasspool::ThreadPool::single("render").build().unwrap();
    /// pool.scope(|s| {
    ///     let short_lived = 1;
    ///     s.execute(|| println!("{short_lived}"));
    /// });
    /// ```
    ///
    /// # Errors
    ///
    /// If a task never ran, because it was rejected, evicted, expired or drained, and no handle was joined to hear so.
    /// Its closure has been dropped.
    ///
    /// # Panics
    ///
    /// Once every task has ended, it resumes the panic of `body`, or else that of a task whose handle was not joined.
    pub fn scope<'env, T>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
    ) -> Result<T, ScopeError> {
        self.describe(Description::default()).scope(body)
    }
}

impl<R> TaskBuilder<'_, R> {
    /// As [`ThreadPool::scope`]. Each task has this name and these options, unless it is given others. A
    /// [`rejection`](Self::rejection) policy that is given here applies in place of the wait for room.
    pub fn scope<'env, T>(
        self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env, R>) -> T,
    ) -> Result<T, ScopeError> {
        let scope = Scope {
            lender: Lender::default(),
            tasks: Tasks::new(self.pool, self.rejection),
            description: self.description,
            env: PhantomData,
            returns: PhantomData,
        };
        let value = scope.lender.open(|| {
            let value = catch(|| body(&scope));
            scope.tasks.finish();
            value
        });
        let value = value.unwrap_or_else(|payload| resume_unwind(payload));
        scope.tasks.outcome().map(|()| value)
    }
}

/// Starts tasks that may borrow whatever outlives `'scope`, this included. Made by [`ThreadPool::scope`].
///
/// The lifetimes are those of [`std::thread::Scope`].
///
/// ```
/// let pool = glasspool::ThreadPool::fixed("maths", 2).build()?;
/// let numbers = vec![1, 2, 3, 4];
/// let (left, right) = numbers.split_at(2);
/// let sum = pool.scope(|s| {
///     let left_sum = s.task("sum").submit(|| left.iter().sum::<u32>());
///     right.iter().sum::<u32>() + left_sum.join().unwrap()
/// })?;
/// assert_eq!(sum, 10);
/// # anyhow::Ok(())
/// ```
pub struct Scope<'scope, 'env: 'scope, R = ()> {
    lender: Lender<'scope>,
    tasks: Tasks,
    description: Description,
    env: PhantomData<&'env mut &'env ()>,
    returns: PhantomData<fn() -> R>,
}

impl<'scope, R: Verdict<R>> Scope<'scope, '_, R> {
    /// Runs `f` on the pool, once there is room for it.
    #[track_caller]
    pub fn execute(&'scope self, f: impl FnOnce() -> R + Send + 'scope) {
        self.options().execute(f);
    }

    /// Like [`execute`](Self::execute), and gives a handle to its result or its panic.
    #[track_caller]
    pub fn submit<T: Send + 'scope>(&'scope self, f: impl FnOnce() -> T + Send + 'scope) -> ScopedHandle<'scope, T>
    where
        R: Verdict<T>,
    {
        self.options().submit(f)
    }

    /// Starts a task with a name and options, as [`ThreadPool::task`] does.
    pub fn task(&'scope self, name: impl Into<Cow<'static, str>>) -> ScopedTaskBuilder<'scope, R> {
        let mut task = self.options();
        task.description.name = Some(name.into());
        task
    }

    fn options(&'scope self) -> ScopedTaskBuilder<'scope, R> {
        let Self { lender, tasks, description, .. } = self;
        ScopedTaskBuilder { lender, tasks, description: description.clone(), returns: PhantomData }
    }
}

impl<R> fmt::Debug for Scope<'_, '_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("description", &self.description).finish_non_exhaustive()
    }
}

/// A named task of a scope, with options. Made by [`Scope::task`].
///
/// See [`Scope`] for an example.
#[must_use = "a task does nothing until it is given a closure"]
pub struct ScopedTaskBuilder<'scope, R = ()> {
    lender: &'scope Lender<'scope>,
    tasks: &'scope Tasks,
    description: Description,
    returns: PhantomData<fn() -> R>,
}

impl<'scope> ScopedTaskBuilder<'scope> {
    /// As [`TaskBuilder::fallible`]. An `Err` is no error of the scope: to get it, [`submit`](Self::submit) the task.
    pub fn fallible<T, E: fmt::Display>(self) -> ScopedTaskBuilder<'scope, Result<T, E>> {
        let Self { lender, tasks, description, .. } = self;
        ScopedTaskBuilder { lender, tasks, description, returns: PhantomData }
    }
}

impl<'scope, R: Verdict<R>> ScopedTaskBuilder<'scope, R> {
    task_options!();

    fn engine(&self) -> &crate::engine::Engine {
        self.tasks.engine()
    }

    /// As [`Scope::execute`].
    #[track_caller]
    pub fn execute(self, f: impl FnOnce() -> R + Send + 'scope) {
        let loan = self.lender.lend(|| drop(R::record(f())));
        self.tasks.start(loan, self.description, Location::caller(), false);
    }

    /// As [`Scope::submit`].
    #[track_caller]
    pub fn submit<T: Send + 'scope>(self, f: impl FnOnce() -> T + Send + 'scope) -> ScopedHandle<'scope, T>
    where
        R: Verdict<T>,
    {
        let value = Arc::new(Mutex::new(None));
        let shared = value.clone();
        let loan = self.lender.lend(move || *shared.lock() = Some(<R as Verdict<T>>::record(f())));
        let task = self.tasks.start(loan, self.description, Location::caller(), true);
        ScopedHandle { tasks: self.tasks, task, value: Some(value) }
    }
}

impl<R> fmt::Debug for ScopedTaskBuilder<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedTaskBuilder").field("description", &self.description).finish_non_exhaustive()
    }
}

/// The result of a task of a scope. Dropping it leaves the task, and any failure of it, to the scope's end.
///
/// See [`Scope`] for an example.
pub struct ScopedHandle<'scope, T> {
    tasks: &'scope Tasks,
    task: TaskId,
    /// `None` once it has been joined.
    value: Option<Arc<Mutex<Option<T>>>>,
}

impl<T> ScopedHandle<'_, T> {
    /// Blocks until the task has ended. A worker of the same pool runs it, if it has not started.
    pub fn join(mut self) -> Result<T, JoinError> {
        let value = self.value.take().expect("joining consumes the handle");
        self.tasks.join(self.task).map(|()| value.lock().take().expect("a task that returned has left its value"))
    }
}

impl<T> Drop for ScopedHandle<'_, T> {
    fn drop(&mut self) {
        if let Some(value) = self.value.take() {
            self.tasks.detach(self.task);
            // The value may own the handle of another task, and so on.
            with_stack_room(|| drop(value));
        }
    }
}

impl<T> fmt::Debug for ScopedHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedHandle").finish_non_exhaustive()
    }
}

/// Some tasks of a [scope](ThreadPool::scope) never ran.
#[derive(Debug, thiserror::Error)]
#[error(
    "{unrun} of the scope's tasks never ran; the first: {first}{}",
    refusal.map(|reason| format!(" ({reason})")).unwrap_or_default()
)]
#[non_exhaustive]
pub struct ScopeError {
    /// How many.
    pub unrun: usize,
    /// What became of the first that was noticed.
    pub first: JoinError,
    /// Why the pool rejected that one, if it did.
    pub refusal: Option<RejectReason>,
}
