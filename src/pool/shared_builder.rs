//! The settings and hooks that both kinds of builder have.

/// For a struct with the fields `spec`, `registry` and `runtime`.
macro_rules! builder_methods {
    ($builder:ident for $pool:ident) => {
        /// # Threads, hooks and metrics
        impl $builder {
            /// Interrupts each task that runs this long. The time is kept by one more thread, started on first use.
            ///
            /// ```
            /// use std::time::Duration;
            ///
            #[doc = $crate::pool::example_pool!($pool, ".run_timeout(Duration::from_millis(1))")]
            /// assert!(pool.submit(|| glasspool::current::sleep(Duration::MAX))?.join()?.is_err());
            /// assert_eq!(pool.stats().interrupted, 1);
            /// # anyhow::Ok(())
            /// ```
            pub fn run_timeout(mut self, timeout: std::time::Duration) -> Self {
                self.spec.config.run_timeout = Some(timeout);
                self
            }

            /// How long a task may run before the diagnosis calls it stuck. Default: 60 s.
            ///
            /// See [`ThreadPool::diagnose`](crate::ThreadPool::diagnose) for an example.
            pub fn stuck_after(mut self, limit: std::time::Duration) -> Self {
                self.spec.config.stuck_after = limit;
                self
            }

            /// A task that waits longer than this to start is trouble, for the diagnosis and the alerts. Default: 250 ms.
            pub fn wait_target(mut self, target: std::time::Duration) -> Self {
                self.spec.config.wait_target = target;
                self
            }

            /// Says that long waits, blocked submitters and evictions are by design, as in a batch. Stalls, deadlocks and
            /// failures are still reported. Default: no.
            pub fn expect_backlog(mut self, yes: bool) -> Self {
                self.spec.config.expect_backlog = yes;
                self
            }

            /// Whether the process's monitor thread watches this pool, to keep its history and episodes and to tell what
            /// has changed when it is in trouble. Default: yes.
            ///
            /// Without it the pool has no episodes, history, finding events or finding metrics. `diagnose` still gives
            /// what one moment shows: the symptoms, deadlocks, `stalled`, `shutdown_held`, and `contended` behind a
            /// backlog of 3 s.
            pub fn monitor(mut self, on: bool) -> Self {
                self.spec.config.monitor = on;
                self
            }

            /// Whether the monitor may also read the stacks of workers that are computing, which takes a signal handler. Those
            /// of waiting workers are read either way. Default: no.
            ///
            /// It reads up to 16 workers at a time. The signal comes from a timer on the thread's own CPU clock, so it
            /// interrupts no system call. That needs Linux 5.10. It is the highest real-time signal that has no
            /// handler, taken at the first sample. If you then install a handler for it, the next is taken. A thread
            /// that blocks the signal is not sampled.
            pub fn sample_computing(mut self, yes: bool) -> Self {
                self.spec.config.sample_computing = yes;
                self
            }

            /// Lets the process exit at once, and in silence, whatever tasks the pool has. Default: no.
            ///
            /// Otherwise the process waits for a pool that has been dropped or shut down, until 10 s pass in which no task
            /// finishes, and for 2 s for one that is still open. It then names the tasks that are lost, on standard error.
            /// Timers that are not due and periodic jobs are not waited for.
            pub fn daemon(mut self, yes: bool) -> Self {
                self.spec.is_daemon = yes;
                self
            }

            /// The size of the stack of each of the pool's threads. Default: that of [`std::thread`].
            pub fn stack_size(mut self, bytes: usize) -> Self {
                self.spec.threads.stack_size = Some(bytes);
                self
            }

            /// Exports the series of these task names from the start, so that the first increase is not missed.
            ///
            /// ```
            #[doc = $crate::pool::example_pool!($pool, r#".task_names(["send", "bounce"])"#)]
            /// assert_eq!(pool.stats().task("bounce").unwrap().accepted, 0);
            /// # anyhow::Ok(())
            /// ```
            pub fn task_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
                self.spec.task_names.extend(names.into_iter().map(Into::into));
                self
            }

            /// Starts the workers' threads, to set each up or tear it down:
            /// `|worker| worker.builder().spawn(|| { set_up(); worker.run() })`.
            ///
            /// An error, a panic or dropping the worker unrun counts as a failed start. The submitter waits for `f`, and not
            /// for the new thread: its task is queued, and goes to whichever worker is ready first.
            ///
            /// The queue has up to two more places for each thread that the pool can have. If a start fails and leaves no
            /// worker, the pool retries, at intervals that grow to a second. Queued tasks end as
            /// [`Drained`](crate::JoinError::Drained) only if the thread that retries cannot start either, or if starts
            /// still fail after shutdown. The same holds with a [start hook](Self::on_worker_start).
            ///
            /// ```
            /// let rename = |worker: glasspool::WorkerThread| {
            ///     worker.builder().name(format!("shop-{}", worker.name())).spawn(|| worker.run())
            /// };
            #[doc = $crate::pool::example_pool!($pool, ".thread_factory(rename)")]
            /// assert_eq!(pool.submit(std::thread::current)?.join()?.name(), Some("shop-mail-1"));
            /// # anyhow::Ok(())
            /// ```
            pub fn thread_factory(
                mut self,
                f: impl Fn($crate::WorkerThread) -> std::io::Result<$crate::sync::JoinHandle<()>> + Send + Sync + 'static,
            ) -> Self {
                self.spec.threads.factory = Some(Box::new(f));
                self
            }

            /// Adds a function that runs on each new worker before its first task: to open a connection, say.
            ///
            /// Nobody waits for it: the task is queued, and goes to whichever worker is ready first. An error or a panic counts
            /// as a failed start, and the pool leaves the hook alone for a time that doubles from 10 ms to 1 s.
            ///
            /// ```
            /// thread_local!(static PORT: std::cell::Cell<u16> = 0.into());
            ///
            #[doc = $crate::pool::example_pool!($pool, r#".on_worker_start(|| "25".parse().map(|port| PORT.set(port)))"#)]
            /// assert_eq!(pool.submit(|| PORT.get())?.join()?, 25);
            /// # anyhow::Ok(())
            /// ```
            pub fn on_worker_start<E: std::fmt::Display>(
                mut self,
                f: impl Fn() -> Result<(), E> + Send + Sync + 'static,
            ) -> Self {
                self.spec.threads.on_start.push(Box::new(move || f().map_err(|error| format!("{error:#}"))));
                self
            }

            /// Adds a function that runs on each worker after its last task, if all its start hooks succeeded. The last
            /// added runs first, and all have run by the time that the pool has terminated.
            ///
            /// ```
            /// let (sender, log) = std::sync::mpsc::channel();
            #[doc = $crate::pool::example_pool!($pool, r#".on_worker_stop(move || _ = sender.send("disconnected"))"#)]
            /// pool.submit(|| ())?.join()?;
            /// pool.shutdown();
            /// assert_eq!(log.recv()?, "disconnected");
            /// # anyhow::Ok(())
            /// ```
            pub fn on_worker_stop(mut self, f: impl Fn() + Send + Sync + 'static) -> Self {
                self.spec.threads.on_stop.push(Box::new(f));
                self
            }

            /// Runs the tasks and the worker hooks in the context of this tokio runtime, as `spawn_blocking` does, so that
            /// they can call `tokio::spawn` and `Handle::current`. A task that its caller runs, under
            /// [`CallerRuns`](crate::Rejection::CallerRuns), is in that context too.
            ///
            /// ```
            /// let runtime = tokio::runtime::Builder::new_current_thread().build()?;
            #[doc = $crate::pool::example_pool!($pool, ".tokio_handle(runtime.handle().clone())")]
            /// let spawned = pool.submit(|| tokio::spawn(async { 42 }))?.join()?;
            /// assert_eq!(runtime.block_on(spawned)?, 42);
            /// # anyhow::Ok(())
            /// ```
            #[cfg(feature = "tokio")]
            pub fn tokio_handle(mut self, handle: tokio::runtime::Handle) -> Self {
                self.runtime.handle = Some(handle);
                self
            }

            /// Adds a function that hears every event, on the thread where it happens.
            ///
            /// It delays that thread, so keep it short. It may call the pool. Its panics are counted and go no further.
            /// Events that it causes reach the observers too, up to 8 calls deep. Deeper ones count as dropped.
            ///
            /// See [`Event`](crate::Event) for an example.
            pub fn observer(mut self, f: impl Fn(&$crate::Event) + Send + Sync + 'static) -> Self {
                self.spec.observers.push(Box::new(f));
                self
            }

            /// Adds a context that follows each task from its submitter, such as a thread-local request id.
            ///
            /// `capture` runs on the submitter. `enter` gets its value on the thread that runs the task, and what it
            /// returns is dropped when the task has ended. Periodic jobs carry no context.
            ///
            /// Entering it counts as run time, and a task that never runs does not enter it.
            ///
            /// ```
            /// thread_local!(static REQUEST: std::cell::Cell<u64> = 0.into());
            ///
            /// struct Leave(u64);
            ///
            /// impl Drop for Leave {
            ///     fn drop(&mut self) { REQUEST.set(self.0) }
            /// }
            ///
            #[doc = $crate::pool::example_pool!($pool, ".context(|| REQUEST.get(), |id| Leave(REQUEST.replace(id)))")]
            /// REQUEST.set(81);
            /// assert_eq!(pool.submit(|| REQUEST.get())?.join()?, 81);
            /// # anyhow::Ok(())
            /// ```
            pub fn context<C: Send + 'static, G: 'static>(
                mut self,
                capture: impl Fn() -> C + Send + Sync + 'static,
                enter: impl Fn(C) -> G + Send + Sync + 'static,
            ) -> Self {
                self.spec.propagators.push($crate::task::ContextPropagator::new(capture, enter));
                self
            }

            /// Adds a function that runs once, in the state [`Tidying`](crate::RunState::Tidying).
            ///
            /// ```
            /// let (sender, log) = std::sync::mpsc::channel();
            #[doc = $crate::pool::example_pool!($pool, r#".on_terminated(move || _ = sender.send("flushed"))"#)]
            /// pool.shutdown();
            /// assert_eq!(log.recv()?, "flushed");
            /// # anyhow::Ok(())
            /// ```
            pub fn on_terminated(mut self, f: impl FnOnce() + Send + 'static) -> Self {
                self.spec.on_terminated.push(Box::new(f));
                self
            }

            /// The registry that exports the pool. Default: [`Registry::global`](crate::Registry::global).
            ///
            /// See [`Registry`](crate::Registry) for an example.
            pub fn registry(mut self, registry: &$crate::Registry) -> Self {
                self.registry = Some(registry.clone());
                self
            }

            /// Like [`build`](Self::build), for a test: the pool has no threads, and a clock of its own. The
            /// [`Driver`](crate::Driver) runs its tasks and moves that clock.
            ///
            /// It is in no registry unless it was given one, the monitor does not watch it, and the process does not wait for
            /// it. A thread factory is not called. The other hooks run on the thread that drives.
            ///
            /// See [`Driver`](crate::Driver) for an example.
            #[cfg(feature = "testing")]
            pub fn build_manual(mut self) -> Result<($pool, $crate::Driver), $crate::ConfigError> {
                let runtime = self.runtime.clone();
                self.spec.manual = Some(Box::new(move |f| runtime.within(f)));
                self.spec.clock = $crate::clock::Clock::stopped_at(std::time::SystemTime::now());
                (self.spec.is_daemon, self.spec.config.monitor) = (true, false);
                self.registry.get_or_insert_with($crate::Registry::new);
                let pool = self.build()?;
                let driver = $crate::Driver::new(&pool.0);
                Ok((pool, driver))
            }

            fn build_owned(mut self) -> Result<std::sync::Arc<$crate::pool::EngineOwner>, $crate::ConfigError> {
                self.runtime.install(&mut self.spec);
                let registry = self.registry.as_ref().unwrap_or_else(|| $crate::Registry::global());
                Ok(std::sync::Arc::new($crate::pool::EngineOwner(registry.build(self.spec)?, self.runtime)))
            }
        }

        impl std::fmt::Debug for $builder {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($builder)).field("name", &self.spec.name).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use builder_methods;
