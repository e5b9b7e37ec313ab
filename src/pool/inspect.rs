//! The methods that look inside a pool.

use super::ThreadPool;
use crate::diagnosis::Finding;

/// For a tuple struct around an `Arc<EngineOwner>`.
macro_rules! inspection_methods {
    ($pool:ident) => {
        /// # Looking inside
        impl $pool {
            /// The name that labels its metrics and threads.
            pub fn name(&self) -> &str {
                &self.0.name
            }

            /// Where it is in its life.
            pub fn state(&self) -> $crate::RunState {
                $crate::engine::lifecycle::state(&self.0)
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
            ///
            /// ```
            #[doc = $crate::pool::example_pool!($pool)]
            /// pool.submit(|| ())?.join()?;
            /// let stats = pool.stats();
            /// assert_eq!((stats.accepted, stats.succeeded, stats.queued), (1, 1, 0));
            /// # anyhow::Ok(())
            /// ```
            pub fn stats(&self) -> $crate::Stats {
                $crate::engine::snapshot::stats(&self.0)
            }

            /// Up to `limit` of the tasks that wait to start, oldest first.
            ///
            /// ```
            #[doc = $crate::pool::occupy_a_worker!($pool)]
            #[doc = $crate::pool::example_pool!($pool)]
            /// let _busy = occupy_a_worker(&pool);
            /// pool.task("send").execute(|| ())?;
            /// let oldest = &pool.queued_tasks(10)[0];
            /// println!("from {}, queued for {:?}", oldest.call_site, oldest.age);
            /// assert_eq!(oldest.name, "send");
            /// # anyhow::Ok(())
            /// ```
            pub fn queued_tasks(&self, limit: usize) -> Vec<$crate::TaskInfo> {
                $crate::engine::snapshot::queued_tasks(&self.0, limit)
            }

            /// The running tasks, oldest first.
            ///
            /// ```
            #[doc = $crate::pool::example_pool!($pool)]
            /// let same_pool = pool.clone();
            /// let running = pool.task("inspect").submit(move || same_pool.running_tasks())?.join()?;
            /// assert_eq!((&*running[0].name, running[0].thread.as_deref()), ("inspect", Some("mail-1")));
            /// # anyhow::Ok(())
            /// ```
            pub fn running_tasks(&self) -> Vec<$crate::TaskInfo> {
                $crate::engine::snapshot::running_tasks(&self.0)
            }

            /// Where the busy workers are in their code: like stacks grouped, the commonest first.
            ///
            /// It sends no signal, so a worker that is computing is left out unless
            /// [`sample_computing`](crate::Config::sample_computing) is on. It is empty without the feature `stacks`, and
            /// outside Linux on x86-64. Naming the frames reads the program's file, so it **blocks** for some milliseconds,
            /// and longer for a large program.
            ///
            /// See [`Stack`](crate::Stack) for an example.
            pub fn stacks(&self) -> Vec<$crate::Stack> {
                $crate::monitor::worker_stacks(&self.0)
            }

            /// Subscribes to every event from now on. Up to `capacity` wait to be read; more are dropped and counted.
            ///
            /// See [`Events`](crate::Events) for an example.
            pub fn subscribe(&self, capacity: usize) -> $crate::Events {
                self.0.events.subscribe(capacity)
            }

            /// The flight recorder: the last 64 lifecycle events, oldest first, with repeats folded.
            ///
            /// It is always on. Of a task's own events it has only the bad endings.
            ///
            /// A repeat within 5 s is folded into the earlier event, so a storm leaves what led up to it in place.
            /// Nothing is folded across a change of state or settings, or past 12 other events.
            ///
            /// ```
            #[doc = $crate::pool::example_pool!($pool)]
            /// pool.shutdown();
            /// assert_eq!(pool.recent_events()[0].event.to_string(), "[mail #0] state running -> shutdown");
            /// # anyhow::Ok(())
            /// ```
            pub fn recent_events(&self) -> Vec<$crate::RecordedEvent> {
                self.0.events.recent()
            }

            /// The stretches in which the pool had a finding or lost work: the last sixteen, oldest first, with the open one.
            ///
            /// The monitor keeps them with nobody looking. The call only reads.
            ///
            /// ```
            #[doc = $crate::pool::example_pool!($pool)]
            /// let rejected: u64 = pool.episodes().iter().flat_map(|episode| &episode.lost).map(|lost| lost.rejected).sum();
            /// assert_eq!(rejected, 0);
            /// # anyhow::Ok(())
            /// ```
            pub fn episodes(&self) -> Vec<$crate::Episode> {
                $crate::monitor::episodes(&self.0)
            }

            /// The pool as it was each time it began to turn work away: the last eight times, oldest first.
            ///
            /// See [`Incident`](crate::Incident) for an example.
            pub fn incidents(&self) -> Vec<$crate::Incident> {
                self.0.incidents.list()
            }
        }
    };
}
pub(crate) use inspection_methods;

/// # Diagnosis
impl ThreadPool {
    /// What is wrong with the pool now, causes first. Empty if it is healthy.
    ///
    /// It needs no set-up and no earlier call. If the pool looks overloaded, it **blocks** to watch
    /// the workers: for 25 to 100 ms, and up to about a second on a busy machine. With a finding it may also read
    /// their stacks. In async code, call it where blocking is allowed.
    ///
    /// ```
    /// use std::time::Duration;
    /// use glasspool::{FindingCode, ThreadPool, current};
    ///
    /// let pool = ThreadPool::fixed("mail", 2).stuck_after(Duration::from_millis(1)).build()?;
    /// assert!(pool.diagnose().is_empty());
    ///
    /// pool.task("send").execute(|| _ = current::sleep(Duration::MAX))?;
    /// # let began = std::time::Instant::now();
    /// let stuck = loop {
    ///     if let Some(finding) = pool.diagnose().into_iter().find(|finding| finding.code == FindingCode::StuckTask) {
    ///         break finding;
    ///     }
    /// #   assert!(began.elapsed().as_secs() < 120);
    /// };
    /// println!("{stuck}");
    /// assert_eq!(stuck.culprits[0].name, "send");
    /// # pool.shutdown_now();
    /// # anyhow::Ok(())
    /// ```
    pub fn diagnose(&self) -> Vec<Finding> {
        crate::monitor::diagnose(&self.0)
    }
}
