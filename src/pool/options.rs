//! The options of one task, which a pool's and a scope's task builders share.

/// For a builder with the field `description` and the method `engine`.
macro_rules! task_options {
    () => {
        /// Where it goes in the queue. Default: `Normal`.
        ///
        /// ```
        #[doc = $crate::pool::occupy_a_worker!(ThreadPool)]
        /// use glasspool::{Priority, ThreadPool};
        ///
        /// let pool = ThreadPool::single("api").build()?;
        /// let _busy = occupy_a_worker(&pool);
        /// pool.task("report").execute(|| ())?;
        /// pool.task("health").priority(Priority::High).execute(|| ())?;
        /// // Queued tasks come back in the order that they would have run.
        /// assert_eq!(pool.shutdown_now()[0].name(), "health");
        /// # anyhow::Ok(())
        /// ```
        pub fn priority(mut self, priority: $crate::Priority) -> Self {
            self.description.priority = priority;
            self
        }

        /// Runs it after every earlier task of this pool with an equal key has ended, and never beside one. Tasks of other keys
        /// are not held up. The order comes before priorities, and a panic or a cancel passes the turn on.
        ///
        /// Keys are told apart by a seeded 64-bit hash, so give them one type: `1_u32` and `1_u64` differ. A key is never a
        /// label, and nothing is kept for it once its tasks have ended.
        ///
        /// The order is the one in which the pool accepted the tasks, so await one `execute_when_room` before making
        /// the next of its key. [`shutdown_now`](crate::ThreadPool::shutdown_now) hands back the tasks that wait for a
        /// key or a limit last, each key's in order.
        ///
        /// ```
        /// let pool = glasspool::ThreadPool::fixed("ledger", 4).build()?;
        /// let (account, balance) = (42_u64, std::sync::Arc::new(std::sync::Mutex::new(0)));
        /// let shared = balance.clone();
        /// pool.task("deposit").key(account).execute(move || *shared.lock().unwrap() += 100)?;
        /// let seen = pool.task("read").key(account).submit(move || *balance.lock().unwrap())?;
        /// assert_eq!(seen.join()?, 100);
        /// # anyhow::Ok(())
        /// ```
        #[inline]
        pub fn key(mut self, key: impl std::hash::Hash) -> Self {
            self.description.attachments.set_key($crate::task::Key::of(key));
            self
        }

        /// Says whom the task is for. At each priority, the tenant that has had the least of the workers' time goes next, and a
        /// tenant alone gets them all. No tenant may fill more of the queue than it leaves free: one more task meets the
        /// rejection policy, as [`Limited`](crate::RejectReason::Limited). From the pool's first tenant on, the tasks that
        /// have none count as one more.
        ///
        /// Tenants are told apart as [keys](Self::key) are. Findings show the first 63 bytes of the text. It is never a
        /// metric's label, and nothing is kept for a tenant once its tasks have ended.
        ///
        /// A tenant's own tasks keep their order, and a tenant that comes back has neither credit nor debt. The rule
        /// for room also holds for a name's [`limit_queued`](crate::Builder::limit_queued).
        ///
        /// ```
        /// let pool = glasspool::ThreadPool::fixed("reports", 8).limit_running_per_tenant(4).build()?;
        /// assert_eq!(pool.task("render").tenant("acme").submit(|| 6 * 7)?.join()?, 42);
        /// # anyhow::Ok(())
        /// ```
        #[inline]
        pub fn tenant(mut self, id: impl std::hash::Hash + std::fmt::Display) -> Self {
            self.description.attachments.set_tenant($crate::task::Tenant::of(id));
            self
        }

        /// Says when the result stops being of use. Judging by the queue and by recent runs of its name, a task that cannot
        /// end by then meets the rejection policy, as [`Deadline`](crate::RejectReason::Deadline). If that becomes so while
        /// it waits, it is dropped as [`Expired`](crate::JoinError::Expired). If it is running then, it is
        /// [interrupted](crate::current), as by a run timeout, unless it is its caller that runs it.
        ///
        /// A task cannot end in time if it has less than the shortest recent run of its name, or than its expected wait
        /// and a usual run. The pool estimates a name's run time after four runs. It forgets that after 2 s with no
        /// run, and after 2 s of rejecting tasks while a worker is free, so no estimate can shut tasks out for good.
        ///
        /// ```
        /// use std::time::{Duration, Instant};
        ///
        /// let pool = glasspool::ThreadPool::fixed("api", 4).build()?;
        /// pool.task("search").deadline(Instant::now() + Duration::from_secs(30)).submit(|| ())?.join()?;
        /// let too_late = pool.task("search").deadline(Instant::now()).execute(|| ()).unwrap_err();
        /// assert_eq!(too_late.reason(), glasspool::RejectReason::Deadline);
        /// # anyhow::Ok(())
        /// ```
        pub fn deadline(mut self, at: std::time::Instant) -> Self {
            self.description.attachments.options_mut().deadline = Some(self.engine().clock.stamp_of(at));
            self
        }

        /// Says which request this is, as in "order 81". It shows in lists of tasks, findings, events and logs, cut to 120
        /// characters, and is never a metric's label.
        ///
        /// ```
        #[doc = $crate::pool::occupy_a_worker!(ThreadPool)]
        /// let pool = glasspool::ThreadPool::single("payments").build()?;
        /// let _busy = occupy_a_worker(&pool);
        /// pool.task("charge").label(format!("order {}", 81)).execute(|| ())?;
        /// assert_eq!(pool.queued_tasks(10)[0].label.as_deref(), Some("order 81"));
        /// # anyhow::Ok(())
        /// ```
        pub fn label(mut self, text: impl Into<std::borrow::Cow<'static, str>>) -> Self {
            self.description.set_label(&text.into());
            self
        }

        /// Drops it as [`Expired`](crate::JoinError::Expired) once it has been queued this long. Overrides the pool's.
        ///
        /// ```
        #[doc = $crate::pool::occupy_a_worker!(ThreadPool)]
        /// use std::time::Duration;
        /// use glasspool::{JoinError, ThreadPool};
        ///
        /// let pool = ThreadPool::single("api").build()?;
        /// let _busy = occupy_a_worker(&pool);
        /// let search = pool.task("search").queue_timeout(Duration::from_millis(1)).submit(|| ())?;
        /// assert_eq!(search.join(), Err(JoinError::Expired));
        /// # anyhow::Ok(())
        /// ```
        pub fn queue_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.description.attachments.options_mut().timeouts.queue = Some(timeout);
            self
        }

        /// [Interrupts](crate::current) it once it has run this long. Overrides the pool's.
        ///
        /// See [`current`](crate::current) for an example.
        pub fn run_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.description.attachments.options_mut().timeouts.run = Some(timeout);
            self
        }
    };
}
pub(super) use task_options;
