//! What [`ThreadPool`](crate::ThreadPool) and [`ScheduledPool`](crate::ScheduledPool) have in common.
//!
//! Macros, not a trait, so that the methods are there without an import.

use std::ops::Deref;
use std::sync::Arc;

use crate::engine::Core;

/// The users' share in a pool. Workers hold the [`Core`] directly, so this is dropped with the last user.
pub(crate) struct Owned(pub(crate) Arc<Core>);

impl Deref for Owned {
    type Target = Core;

    #[inline]
    fn deref(&self) -> &Core {
        &self.0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.shutdown();
    }
}

/// For a tuple struct around an `Arc<Owned>`, with a method `submit_by`.
macro_rules! pool_methods {
    ($pool:ident) => {
        /// # Running many
        impl $pool {
            /// Runs every task, and gives one result for each, in order.
            ///
            /// When `timeout` has passed, those not finished are [interrupted](crate::TaskHandle::interrupt) and give
            /// [`TimedOut`](crate::InvokeError::TimedOut).
            #[track_caller]
            pub fn invoke_all<T: Send + 'static>(
                &self,
                tasks: impl IntoIterator<Item = impl FnOnce() -> T + Send + 'static>,
                timeout: std::time::Duration,
            ) -> Vec<Result<T, $crate::InvokeError>> {
                let site = std::panic::Location::caller();
                $crate::pool::invoke_all(tasks, timeout, |task, deadline| self.submit_by(task, site, deadline))
            }

            /// Gives the value of the first task to return `Ok`, and [interrupts](crate::TaskHandle::interrupt) the rest.
            ///
            /// If none does within `timeout`, the error says what became of each.
            #[track_caller]
            pub fn invoke_any<T: Send + 'static, E: Send + 'static>(
                &self,
                tasks: impl IntoIterator<Item = impl FnOnce() -> Result<T, E> + Send + 'static>,
                timeout: std::time::Duration,
            ) -> Result<T, $crate::InvokeAnyError<E>> {
                let site = std::panic::Location::caller();
                $crate::pool::invoke_any(tasks, timeout, |task, deadline| self.submit_by(task, site, deadline))
            }

            /// Starts one idle core thread. `false` if all have been started, or if it could not be.
            pub fn prestart_core_thread(&self) -> bool {
                self.0.prestart_core_thread()
            }

            /// Starts the missing core threads, and says how many it started.
            pub fn prestart_all_core_threads(&self) -> usize {
                // Bounded, since threads with a short keep-alive can retire as fast as they start.
                (0..self.0.config().core_threads).take_while(|_| self.prestart_core_thread()).count()
            }

            /// Frees the few bytes that each cancelled task leaves in the queue. The pool also does this by itself.
            pub fn purge(&self) {
                self.0.purge();
            }
        }

        /// # Looking inside
        impl $pool {
            /// The name that labels its metrics and threads.
            pub fn name(&self) -> &str {
                self.0.name()
            }

            /// Where it is in its life.
            pub fn state(&self) -> $crate::RunState {
                self.0.state()
            }

            /// Whether it has stopped taking tasks.
            pub fn is_shutdown(&self) -> bool {
                self.state() != $crate::RunState::Running
            }

            /// Whether it has ended.
            pub fn is_terminated(&self) -> bool {
                self.state() == $crate::RunState::Terminated
            }

            /// The metrics of this pool alone, whatever shares its name.
            pub fn stats(&self) -> $crate::Stats {
                self.0.stats()
            }

            /// Up to `limit` of the tasks that wait for a worker, oldest first.
            pub fn queued_tasks(&self, limit: usize) -> Vec<$crate::TaskInfo> {
                self.0.queued_tasks(limit)
            }

            /// The running tasks, oldest first.
            pub fn running_tasks(&self) -> Vec<$crate::TaskInfo> {
                self.0.running_tasks()
            }

            /// Subscribes to every event from now on. Up to `capacity` wait to be read; more are dropped and counted.
            pub fn subscribe(&self, capacity: usize) -> $crate::Events {
                self.0.subscribe(capacity)
            }

            /// The flight recorder: the last 64 lifecycle events, oldest first, with repeats folded.
            ///
            /// It is always on. Of a task's own events it has only the bad endings.
            pub fn recent_events(&self) -> Vec<$crate::RecordedEvent> {
                self.0.recent_events()
            }

            /// The pool as it was each time it began to turn work away: the last eight times, oldest first.
            pub fn incidents(&self) -> Vec<$crate::Incident> {
                self.0.incidents()
            }
        }

        /// # Waiting and stopping
        impl $pool {
            /// Blocks until there has been a moment with no task queued or running. Tasks not yet due do not count.
            pub fn wait_idle(&self, timeout: std::time::Duration) -> Result<(), $crate::WaitError> {
                self.0.wait_idle(timeout)
            }

            /// Stops taking tasks, and lets those already taken run. It does not wait for them.
            pub fn shutdown(&self) {
                self.0.shutdown();
            }

            /// Stops taking tasks, [interrupts](crate::current) the running ones, and gives back those that have not
            /// started, in the order that they would have.
            ///
            /// Their handles resolve to [`Drained`](crate::JoinError::Drained) at once.
            pub fn shutdown_now(&self) -> Vec<$crate::Task> {
                self.0.shutdown_now()
            }

            /// Blocks until the pool has terminated and its threads have exited, thread-local destructors and all.
            ///
            /// It does not shut the pool down. Once the pool has terminated, the threads get at least 100 ms to exit.
            pub fn await_termination(&self, timeout: std::time::Duration) -> Result<(), $crate::WaitError> {
                self.0.await_termination(timeout)
            }

            /// Resolves when the pool has terminated, on any runtime. It does not keep the pool running.
            pub fn terminated(&self) -> impl Future<Output = ()> + Send + 'static + use<> {
                self.0.0.clone().terminated()
            }
        }

        impl std::fmt::Debug for $pool {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut pool = f.debug_struct(stringify!($pool));
                pool.field("name", &self.name()).field("state", &self.state()).finish_non_exhaustive()
            }
        }

        // A panic cannot leave a pool half-updated: no user code runs while it is.
        impl std::panic::UnwindSafe for $pool {}
        impl std::panic::RefUnwindSafe for $pool {}
    };
}
pub(crate) use pool_methods;

/// For a struct with the fields `blueprint` and `registry`.
macro_rules! builder_methods {
    ($builder:ident) => {
        /// # Threads, hooks and metrics
        impl $builder {
            /// Interrupts each task that runs this long. The time is kept by one more thread, started on first use.
            pub fn run_timeout(mut self, timeout: std::time::Duration) -> Self {
                self.blueprint.config.run_timeout = Some(timeout);
                self
            }

            /// How long a task may run before the diagnosis calls it stuck. Default: 60 s.
            pub fn stuck_after(mut self, limit: std::time::Duration) -> Self {
                self.blueprint.config.stuck_after = limit;
                self
            }

            /// The size of each worker's stack. Default: that of [`std::thread`].
            pub fn stack_size(mut self, bytes: usize) -> Self {
                self.blueprint.stack_size = Some(bytes);
                self
            }

            /// Exports the series of these task names from the start, so that the first increase is not missed.
            pub fn task_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
                self.blueprint.task_names.extend(names.into_iter().map(Into::into));
                self
            }

            /// Starts the workers' threads, to set each up or tear it down:
            /// `|worker| worker.builder().spawn(|| { set_up(); worker.run() })`.
            ///
            /// An error, a panic or dropping the worker unrun counts as a failed start. To hear of the last, the
            /// submitter waits up to 250 ms for the new thread to call [`run`](crate::WorkerThread::run).
            pub fn thread_factory(
                mut self,
                f: impl Fn($crate::WorkerThread) -> std::io::Result<$crate::sync::JoinHandle<()>> + Send + Sync + 'static,
            ) -> Self {
                self.blueprint.thread_factory = Some(Box::new(f));
                self
            }

            /// Adds a function that hears every event, on the thread where it happens.
            ///
            /// It delays that thread, so keep it short. It may call the pool. Its panics are counted and go no further.
            /// Events that it causes reach the observers too, up to 8 calls deep. Deeper ones count as dropped.
            pub fn observer(mut self, f: impl Fn(&$crate::Event) + Send + Sync + 'static) -> Self {
                self.blueprint.observers.push(Box::new(f));
                self
            }

            /// Adds a context that follows each task from its submitter, such as a thread-local request id.
            ///
            /// `capture` runs on the submitter. `enter` gets its value on the thread that runs the task, and what it
            /// returns is dropped when the task has ended. Periodic jobs carry no context.
            pub fn context<C: Send + 'static, G: 'static>(
                mut self,
                capture: impl Fn() -> C + Send + Sync + 'static,
                enter: impl Fn(C) -> G + Send + Sync + 'static,
            ) -> Self {
                self.blueprint.carriers.push($crate::task::Carrier::new(capture, enter));
                self
            }

            /// Adds a function that runs once, in the state [`Tidying`](crate::RunState::Tidying).
            pub fn on_terminated(mut self, f: impl FnOnce() + Send + 'static) -> Self {
                self.blueprint.on_terminated.push(Box::new(f));
                self
            }

            /// The registry that exports the pool. Default: [`Registry::global`](crate::Registry::global).
            pub fn registry(mut self, registry: &$crate::Registry) -> Self {
                self.registry = Some(registry.clone());
                self
            }

            fn build_owned(self) -> Result<std::sync::Arc<$crate::pool::Owned>, $crate::ConfigError> {
                let registry = self.registry.as_ref().unwrap_or_else(|| $crate::Registry::global());
                Ok(std::sync::Arc::new($crate::pool::Owned(registry.build(self.blueprint)?)))
            }
        }

        impl std::fmt::Debug for $builder {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($builder)).field("name", &self.blueprint.name).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use builder_methods;
