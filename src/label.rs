//! The enums whose variants are the values of a metric's label.

/// An enum whose variants can be listed, named and used as array indices.
pub(crate) trait Label: Copy + 'static {
    const ALL: &'static [Self];

    fn index(self) -> usize;
    fn label(self) -> &'static str;
}

/// One label, or a pair of them.
#[cfg(feature = "serde")]
pub(crate) trait LabelSet: Copy + PartialEq {
    fn values(self) -> Vec<&'static str>;
}

#[cfg(feature = "serde")]
impl<A: Label + PartialEq, B: Label + PartialEq> LabelSet for (A, B) {
    fn values(self) -> Vec<&'static str> {
        vec![self.0.label(), self.1.label()]
    }
}

/// Declares a public enum together with the text that metrics, events and JSON use for each variant.
macro_rules! labelled {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize))]
        #[cfg_attr(all(test, feature = "serde"), derive(serde::Deserialize))]
        pub enum $name {
            $($(#[$doc])* #[cfg_attr(feature = "serde", serde(rename = $text))] $variant,)+
        }

        impl $name {
            /// The name in lower case, as labels and JSON spell it.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl $crate::label::Label for $name {
            const ALL: &'static [Self] = &[$(Self::$variant),+];

            #[inline]
            fn index(self) -> usize {
                self as usize
            }

            fn label(self) -> &'static str {
                self.as_str()
            }
        }

        #[cfg(feature = "serde")]
        impl $crate::label::LabelSet for $name {
            fn values(self) -> Vec<&'static str> {
                vec![self.as_str()]
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use labelled;

labelled! {
    /// Where a pool is in its life. It only moves forward, in this order.
    #[derive(PartialOrd, Ord)]
    pub enum RunState {
        /// Takes new tasks and runs queued ones.
        Running = "running",
        /// Takes no new tasks, and runs the queued ones.
        Shutdown = "shutdown",
        /// Takes no new tasks, has handed back the queued ones and has interrupted the running ones.
        Stop = "stop",
        /// Has no workers and nothing to run. The terminated hook is running.
        Tidying = "tidying",
        /// Has ended.
        Terminated = "terminated",
    }
}

impl RunState {
    /// Every move that a pool can make.
    pub(crate) const TRANSITIONS: [(Self, Self); 6] = [
        (Self::Running, Self::Shutdown),
        (Self::Running, Self::Stop),
        (Self::Shutdown, Self::Stop),
        (Self::Shutdown, Self::Tidying),
        (Self::Stop, Self::Tidying),
        (Self::Tidying, Self::Terminated),
    ];
}

labelled! {
    /// Why a worker was started.
    #[non_exhaustive]
    pub enum StartReason {
        /// A task arrived while the pool was below its core size.
        Core = "core",
        /// A task arrived that the queue would not take, or that [`Growth`](crate::Growth) sent to a new thread.
        Overflow = "overflow",
        /// Work was waiting with no worker, or with fewer than the settings allow.
        Backlog = "backlog",
        /// A panic ended another worker.
        Replacement = "replacement",
        /// The program asked for it.
        Prestart = "prestart",
    }
}

labelled! {
    /// Why a worker was not started.
    #[non_exhaustive]
    pub enum StartFailure {
        /// The pool is at its maximum.
        Limit = "limit",
        /// The pool has been shut down.
        Shutdown = "shutdown",
        /// The OS or the thread factory did not start the thread, or the OS did not start the one that enforces timeouts.
        Spawn = "spawn",
    }
}

labelled! {
    /// What a worker did when its keep-alive ran out.
    #[non_exhaustive]
    pub enum IdleAction {
        /// It exited.
        Retired = "retired",
        /// It stayed, because the pool still needs it.
        Kept = "kept",
    }
}

labelled! {
    /// Why a worker exited.
    #[non_exhaustive]
    pub enum ExitReason {
        /// Its keep-alive ran out.
        Idle = "idle",
        /// The maximum was lowered.
        Resized = "resized",
        /// The pool was shut down.
        Shutdown = "shutdown",
        /// A task without a handle panicked on it, or its thread ended in the factory's own code after it had been counted.
        Panic = "panic",
    }
}

labelled! {
    /// How an accepted task ended. Each has exactly one outcome.
    #[non_exhaustive]
    pub enum Outcome {
        /// It ran and returned.
        Succeeded = "succeeded",
        /// It ran and called [`current::fail`](crate::current::fail).
        Failed = "failed",
        /// It ran and panicked.
        Panicked = "panicked",
        /// It ran and returned after an interrupt.
        Interrupted = "interrupted",
        /// It was cancelled before it ran.
        Cancelled = "cancelled",
        /// It was dropped to make room for a newer task.
        Evicted = "evicted",
        /// It waited past its queue timeout, or too long for its deadline or for a pool that sheds load.
        Expired = "expired",
        /// It was taken out of a pool that was ending.
        Drained = "drained",
    }
}

impl Outcome {
    /// Those of a task that ran.
    pub(crate) fn of_runs() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|outcome| outcome.ran())
    }

    pub(crate) fn ran(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Panicked | Self::Interrupted)
    }

    /// Whether the flight recorder and the log want it. Cancelling is routine, and must stay cheap.
    #[inline]
    pub(crate) fn is_notable(self) -> bool {
        !matches!(self, Self::Succeeded | Self::Cancelled)
    }
}

labelled! {
    /// Why a pool rejected a task.
    #[non_exhaustive]
    pub enum RejectReason {
        /// There is no free worker, no room in the queue and no thread left to start.
        Saturated = "saturated",
        /// The pool has been shut down.
        Shutdown = "shutdown",
        /// The task needed a new thread, which did not start.
        SpawnFailed = "spawn_failed",
        /// As many tasks of its name or key are waiting as [`limit_queued`](crate::Config::limit_queued) or
        /// [`limit_queued_per_key`](crate::Config::limit_queued_per_key) allows, or its tenant has its share of the
        /// queue. Or a hand-off pool, which holds nothing, cannot run it yet because of its key or a running limit.
        Limited = "limited",
        /// The pool is shedding load, and the task would have waited past the
        /// [`wait_target`](crate::Config::wait_target).
        Overloaded = "overloaded",
        /// It could not have ended by its deadline.
        Deadline = "deadline",
    }
}

impl RejectReason {
    /// Every pair that can occur. After shutdown, no built-in policy runs or drops a task.
    pub(crate) fn possible_actions() -> impl Iterator<Item = (Self, RejectAction)> {
        let pairs = Self::ALL.iter().flat_map(|&reason| RejectAction::ALL.iter().map(move |&action| (reason, action)));
        pairs.filter(|pair| !matches!(pair, (Self::Shutdown, RejectAction::CallerRan | RejectAction::Discarded)))
    }
}

labelled! {
    /// What became of a rejected task.
    #[non_exhaustive]
    pub enum RejectAction {
        /// The submitter got it back.
        Returned = "returned",
        /// It ran on the submitter's thread.
        CallerRan = "caller_ran",
        /// It was dropped.
        Discarded = "discarded",
        /// A custom handler took it.
        Handled = "handled",
    }
}

labelled! {
    /// Why [`Growth::Adaptive`](crate::Growth::Adaptive) changed a pool's size.
    #[non_exhaustive]
    pub enum ResizeReason {
        /// The pool was behind, and the work that arrives needs more threads.
        Demand = "demand",
        /// More threads did not finish more tasks, so they were taken back.
        NoGain = "no_gain",
        /// The work needs fewer threads than it did.
        Surplus = "surplus",
        /// Every worker is blocked, so another is tried for the work that is queued.
        Blocked = "blocked",
    }
}

labelled! {
    /// The kind of a [`Finding`](crate::Finding). In a list of findings, causes come before their symptoms.
    #[non_exhaustive]
    pub enum FindingCode {
        /// Every worker waits for a task that needs a worker of the same pool, or for room in its queue.
        SelfDeadlock = "self_deadlock",
        /// The OS or the thread factory does not start the threads that the pool asks for, or a start hook hangs.
        SpawnFailing = "spawn_failing",
        /// A task has run for longer than [`stuck_after`](crate::Config::stuck_after), past its run timeout, or
        /// far longer than the others of its name.
        StuckTask = "stuck_task",
        /// Work queues up while the maximum cannot be reached.
        NeverGrows = "never_grows",
        /// The pool cannot keep up, and its tasks are computing.
        SaturatedCpu = "saturated_cpu",
        /// The pool cannot keep up, and its tasks are waiting.
        SaturatedBlocked = "saturated_blocked",
        /// The pool cannot keep up, and the OS does not tell whether its tasks compute or wait.
        Saturated = "saturated",
        /// A periodic job has failed twice or more in a row, or a panic has stopped it.
        ScheduleFailing = "schedule_failing",
        /// Workers of two or more pools wait for each other in a cycle.
        PoolDeadlock = "pool_deadlock",
        /// The pool has been shut down, and has come no nearer its end for three seconds.
        ShutdownHeld = "shutdown_held",
        /// Workers are busy and nothing finishes, for far longer than is usual. It lasts while most of those
        /// tasks still hang.
        Stalled = "stalled",
        /// The workers take turns at one lock or scarce resource.
        Contended = "contended",
        /// Tasks cost the CPU that they did, and wait for a core or are throttled.
        CpuStarved = "cpu_starved",
        /// Threads retire and start again and again, and tasks pay for it.
        ThreadChurn = "thread_churn",
        /// The tasks of a name run for longer than is usual.
        TasksSlowed = "tasks_slowed",
        /// The tasks of a name arrive faster than is usual, and than the pool can serve.
        LoadSurged = "load_surged",
        /// The queue overflows in bursts, and is near empty between them.
        Bursts = "bursts",
        /// The tasks of a name fail or panic far more than is usual.
        TasksFailing = "tasks_failing",
        /// Tasks run for callers who waited, and then dropped the handle.
        WorkAbandoned = "work_abandoned",
        /// Tasks wait or are rejected at a limit or a key, and not for want of a worker.
        HeldBack = "held_back",
        /// [`CallerRuns`](crate::Rejection::CallerRuns) or [`Block`](crate::Rejection::Block) holds submitters up.
        CallersHeld = "callers_held",
        /// Workers of a [watched](crate::watch) tokio runtime wait or compute in a task, for long or again and again.
        RuntimeBlocked = "runtime_blocked",
        /// New work does not start on a [watched](crate::watch) executor, or on a watched runtime's blocking pool.
        ExecutorStalled = "executor_stalled",
    }
}

/// What is watched, of the threads that are not ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(not(feature = "tokio"), allow(dead_code))]
pub(crate) enum ExecutorKind {
    /// A runtime's workers.
    Tokio,
    TokioBlocking,
    Other,
}

impl ExecutorKind {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Tokio => "tokio",
            Self::TokioBlocking => "tokio_blocking",
            Self::Other => "executor",
        }
    }
}

/// The longest name, in bytes, that a pool or a task can have.
pub(crate) const NAME_LIMIT: usize = 128;

/// Why a name cannot be a label's value.
pub(crate) enum BadName {
    Empty,
    TooLong,
    /// Backslashes are refused because the Prometheus exporter mangles them.
    Holds(char),
}

pub(crate) fn check_label_value(name: &str) -> Result<(), BadName> {
    match name.len() {
        0 => Err(BadName::Empty),
        length if length > NAME_LIMIT => Err(BadName::TooLong),
        _ => name.chars().find(|&c| c.is_control() || c == '\\').map_or(Ok(()), |c| Err(BadName::Holds(c))),
    }
}
