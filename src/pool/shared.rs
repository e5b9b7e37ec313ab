//! What [`ThreadPool`](crate::ThreadPool) and [`ScheduledPool`](crate::ScheduledPool) have in common.
//!
//! Macros, not a trait, so that the methods are there without an import.

use std::ops::Deref;
use std::sync::Arc;

use super::Runtime;
use crate::engine::Engine;

/// The users' share in a pool. Workers hold the [`Engine`] directly, so this is dropped with the last user.
pub(crate) struct EngineOwner(pub(crate) Arc<Engine>, pub(crate) Runtime);

impl Deref for EngineOwner {
    type Target = Engine;

    #[inline]
    fn deref(&self) -> &Engine {
        &self.0
    }
}

impl Drop for EngineOwner {
    fn drop(&mut self) {
        crate::engine::shutdown::on_drop(&self.0);
    }
}

/// For a tuple struct around an `Arc<EngineOwner>`, with a method `offer_for_batch`.
macro_rules! pool_methods {
    ($pool:ident) => {
        /// # Running many
        impl $pool {
            /// Runs every task, and gives one result for each, in order.
            ///
            /// When `timeout` has passed, those not finished are [interrupted](crate::TaskHandle::interrupt) and give
            /// [`TimedOut`](crate::InvokeError::TimedOut).
            ///
            /// ```
            #[doc = $crate::pool::example_pool!($pool)]
            /// let results = pool.invoke_all(["ann", "bob"].map(|name| move || name.to_uppercase()), std::time::Duration::MAX);
            /// assert_eq!(results.into_iter().collect::<Result<Vec<_>, _>>()?, ["ANN", "BOB"]);
            /// # anyhow::Ok(())
            /// ```
            #[track_caller]
            pub fn invoke_all<T: Send + 'static>(
                &self,
                tasks: impl IntoIterator<Item = impl FnOnce() -> T + Send + 'static>,
                timeout: std::time::Duration,
            ) -> Vec<Result<T, $crate::InvokeError>> {
                let (site, _driving) = (std::panic::Location::caller(), self.0.begin_wait());
                $crate::pool::invoke_all(tasks, timeout, |body, cutoff| self.offer_for_batch(body, site, cutoff))
            }

            /// Gives the value of the first task to return `Ok`, and [interrupts](crate::TaskHandle::interrupt) the rest.
            ///
            /// If none does within `timeout`, the error says what became of each. A wait for room under `Block` ends at
            /// the first success, and a task that this thread is running under `CallerRuns` is interrupted by it.
            ///
            /// See [`InvokeAnyError`](crate::InvokeAnyError) for an example.
            #[track_caller]
            pub fn invoke_any<T: Send + 'static, E: Send + 'static>(
                &self,
                tasks: impl IntoIterator<Item = impl FnOnce() -> Result<T, E> + Send + 'static>,
                timeout: std::time::Duration,
            ) -> Result<T, $crate::InvokeAnyError<E>> {
                let (site, _driving) = (std::panic::Location::caller(), self.0.begin_wait());
                $crate::pool::invoke_any(tasks, timeout, |body, cutoff| self.offer_for_batch(body, site, cutoff))
            }

            /// Starts one idle core thread. `false` if all have been started, or if it could not be.
            pub fn prestart_core_thread(&self) -> bool {
                $crate::engine::spawn::prestart_core_thread(&self.0)
            }

            /// Starts the missing core threads, and says how many it started.
            ///
            /// ```
            #[doc = $crate::pool::example_pool!($pool)]
            /// assert_eq!(pool.prestart_all_core_threads(), 1);
            /// assert!(!pool.prestart_core_thread());
            /// # anyhow::Ok(())
            /// ```
            pub fn prestart_all_core_threads(&self) -> usize {
                // Bounded, since threads with a short keep-alive can retire as fast as they start.
                (0..self.0.config().core_threads).take_while(|_| self.prestart_core_thread()).count()
            }

            /// Frees the few bytes that each cancelled task leaves in the queue. The pool also does this by itself.
            pub fn purge(&self) {
                $crate::engine::admission::purge(&self.0);
            }
        }

        $crate::pool::inspection_methods!($pool);

        /// # Waiting and stopping
        impl $pool {
            /// Blocks until there has been a moment with no task queued or running. Tasks not yet due do not count.
            ///
            /// ```
            #[doc = $crate::pool::example_pool!($pool)]
            /// (0..10).try_for_each(|n| pool.execute(move || println!("letter {n}")))?;
            /// pool.wait_idle(std::time::Duration::from_secs(60))?;
            /// assert_eq!((pool.stats().succeeded, pool.is_shutdown()), (10, false));
            /// # anyhow::Ok(())
            /// ```
            pub fn wait_idle(&self, timeout: std::time::Duration) -> Result<(), $crate::WaitError> {
                $crate::engine::waits::wait_idle(&self.0, timeout)
            }

            /// Stops taking tasks, and lets those already taken run. It does not wait for them.
            ///
            /// ```
            #[doc = $crate::pool::example_pool!($pool)]
            /// let taken = pool.submit(|| "sent")?;
            /// pool.shutdown();
            /// assert!(pool.is_shutdown() && pool.execute(|| ()).is_err());
            /// assert_eq!(taken.join()?, "sent");
            /// # anyhow::Ok(())
            /// ```
            pub fn shutdown(&self) {
                $crate::engine::shutdown::shutdown(&self.0);
            }

            /// Stops taking tasks, [interrupts](crate::current) the running ones, and gives back those that have not
            /// started, in the order that they would have.
            ///
            /// Their handles resolve to [`Drained`](crate::JoinError::Drained) at once. A task of a
            /// [scope](crate::ThreadPool::scope) does nothing if it is run after that scope has ended.
            ///
            /// ```
            #[doc = $crate::pool::occupy_a_worker!($pool)]
            #[doc = $crate::pool::example_pool!($pool)]
            /// let _busy = occupy_a_worker(&pool);
            /// let queued = pool.task("send").submit(|| ())?;
            /// assert_eq!(pool.shutdown_now()[0].name(), "send");
            /// assert_eq!(queued.join(), Err(glasspool::JoinError::Drained));
            /// # anyhow::Ok(())
            /// ```
            pub fn shutdown_now(&self) -> Vec<$crate::Task> {
                $crate::engine::shutdown::shutdown_now(&self.0)
            }

            /// Blocks until the pool has terminated and its threads have exited, thread-local destructors and all.
            ///
            /// It does not shut the pool down. Once the pool has terminated, the threads get at least 100 ms to exit.
            ///
            /// ```
            #[doc = $crate::pool::example_pool!($pool)]
            /// pool.execute(|| println!("sent"))?;
            /// pool.shutdown();
            /// pool.await_termination(std::time::Duration::from_secs(60))?;
            /// assert!(pool.is_terminated());
            /// # anyhow::Ok(())
            /// ```
            pub fn await_termination(&self, timeout: std::time::Duration) -> Result<(), $crate::WaitError> {
                $crate::engine::waits::await_termination(&self.0, timeout)
            }

            /// Shuts the pool down and waits for it, on any runtime and without blocking it.
            ///
            /// Tasks that are running or queued get `grace` to finish. Then the running ones are
            /// [interrupted](crate::current), and those that have not started are dropped as
            /// [`Drained`](crate::JoinError::Drained). The threads get as long again to exit, but at least 250 ms and at
            /// most 2 s.
            ///
            /// `Ok` means that every task has run, and every thread has exited. Otherwise the error names the tasks that
            /// were dropped, and those that still run or, if none does, those that were running when the grace ended.
            ///
            /// It begins when it is first polled, and from then on goes on even if the future is dropped. One more thread
            /// keeps the time. Only if that cannot be started does the poll block.
            ///
            /// ```
            /// # futures_lite::future::block_on(async {
            #[doc = $crate::pool::example_pool!($pool)]
            /// pool.execute(|| println!("sent"))?;
            /// pool.shutdown_gracefully(std::time::Duration::from_secs(60)).await?;
            /// assert_eq!(pool.stats().succeeded, 1);
            /// # anyhow::Ok(()) }).unwrap();
            /// ```
            pub fn shutdown_gracefully(
                &self,
                grace: std::time::Duration,
            ) -> impl Future<Output = Result<(), $crate::WaitError>> + Send + 'static + use<> {
                $crate::engine::waits::shutdown_gracefully(self.0.0.clone(), grace)
            }

            /// Resolves when the pool has terminated, on any runtime. It does not keep the pool running.
            ///
            /// ```
            /// # futures_lite::future::block_on(async {
            #[doc = $crate::pool::example_pool!($pool)]
            /// pool.shutdown();
            /// pool.terminated().await;
            /// assert_eq!(pool.state(), glasspool::RunState::Terminated);
            /// # anyhow::Ok(()) }).unwrap();
            /// ```
            pub fn terminated(&self) -> impl Future<Output = ()> + Send + 'static + use<> {
                $crate::engine::waits::terminated(self.0.0.clone())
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
