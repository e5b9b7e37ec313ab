//! A task that has come back to the user.

use std::fmt;
use std::panic::{Location, resume_unwind};
use std::sync::Arc;

use super::{Body, Context, Crash, Entry, NameId, Names, Priority, Seat, Site, Timeouts, Unrun, abort};
use crate::callback::Shield;
use crate::label::{Outcome, RejectReason};
use crate::raw::{Job, Runnable};

/// A task that was rejected or drained. Run it, [offer it again](crate::ThreadPool::execute_task), or get its data
/// back.
///
/// If a handle still waits for it, dropping it resolves that handle to [`Discarded`](crate::JoinError::Discarded).
pub struct Task(Box<Parts>);

struct Parts {
    body: UnrunBody,
    name: Arc<str>,
    site: Site,
    priority: Priority,
    timeouts: Timeouts,
    context: Option<Context>,
}

/// Leaves no handle hanging.
struct UnrunBody(Option<Body>);

impl UnrunBody {
    fn take(&mut self) -> Body {
        self.0.take().expect("taken only by consuming the task")
    }
}

impl Drop for UnrunBody {
    fn drop(&mut self) {
        if let Some(Body::Tracked(task)) = &self.0 {
            abort(&**task, Unrun::Discarded);
        }
    }
}

impl Task {
    pub(crate) fn from_entry(entry: Entry, names: &Names) -> Self {
        let (id, priority) = (entry.name(), entry.priority());
        let (name, timeouts, context) = match entry.extras {
            Some(extras) => (extras.full_name, extras.own_timeouts, Some(extras.context)),
            None => Default::default(),
        };
        let name = name.unwrap_or_else(|| names.label(id));
        Self(Box::new(Parts { body: UnrunBody(Some(entry.body)), name, site: entry.site, priority, timeouts, context }))
    }

    pub(crate) fn into_entry(self, names: &Names) -> Entry {
        let Parts { mut body, name, site, priority, timeouts, context } = *self.0;
        let mut entry = Entry::new(body.take(), site, names.intern(&name), priority);
        entry.set_own_timeouts(timeouts);
        if entry.name() == NameId::OTHER {
            entry.extras().full_name = Some(name);
        }
        if let Some(context) = context {
            entry.extras().context = context;
        }
        entry
    }

    /// Runs the task on this thread, outside any pool's counts and timeouts.
    ///
    /// If a handle still waits for it, that gets the result or the panic. Otherwise the result is dropped and a panic
    /// is the caller's. A task that was cancelled meanwhile does not run.
    pub fn run(mut self) {
        let shield = Shield::default();
        // Its own seat keeps its interrupts and failures apart from those of a task that calls this.
        let seat = Arc::new(Seat::default());
        let _occupied = seat.occupy();
        seat.begin_run();
        let context = self.0.context.take().map(|context| context.enter(&shield));
        match self.0.body.take() {
            Body::Plain(job) => job.run(),
            Body::Tracked(task) if task.control().start(seat.interrupter()) => {
                let verdict = task.run();
                drop(context);
                task.finish(if verdict.is_ok() { Outcome::Succeeded } else { Outcome::Panicked }, &shield);
                if let Err(Crash::Fatal(payload)) = verdict {
                    resume_unwind(payload);
                }
            }
            Body::Tracked(_) => {}
        }
    }

    /// The name that it was submitted with, or `_unnamed`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Where it was first submitted.
    pub fn call_site(&self) -> &'static Location<'static> {
        self.0.site
    }

    /// Gives back the [`Runnable`] inside, or the task itself if it holds something else.
    pub fn downcast<R: Runnable>(mut self) -> Result<R, Task> {
        let body = match self.0.body.take() {
            Body::Plain(job) => match job.downcast() {
                Ok(runnable) => return Ok(runnable),
                Err(job) => Body::Plain(job),
            },
            tracked => tracked,
        };
        self.0.body.0 = Some(body);
        Err(self)
    }

    fn job(&self) -> Option<&Job> {
        match &self.0.body.0 {
            Some(Body::Plain(job)) => Some(job),
            _ => None,
        }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let site = self.0.site.to_string();
        f.debug_struct("Task").field("name", &self.name()).field("call_site", &site).finish_non_exhaustive()
    }
}

/// A pool refused a task, and here it is.
///
/// ```
/// use glasspool::{RejectReason, ThreadPool};
///
/// let pool = ThreadPool::single("mail").build()?;
/// pool.shutdown();
/// let rejected = pool.execute(|| println!("sent")).unwrap_err();
/// assert_eq!(rejected.reason(), RejectReason::Shutdown);
/// rejected.into_task().run();
/// # anyhow::Ok(())
/// ```
#[derive(Debug, thiserror::Error)]
#[error("pool {pool:?} rejected task {:?}: {}", task.name(), explain(*reason))]
pub struct Rejected {
    pool: Arc<str>,
    reason: RejectReason,
    task: Task,
}

fn explain(reason: RejectReason) -> &'static str {
    match reason {
        RejectReason::Saturated => "it is saturated; retry later, or give it more threads or a larger queue",
        RejectReason::Shutdown => "it has been shut down",
        RejectReason::SpawnFailed => "it could not start a thread; check the thread factory and the process's limits",
    }
}

impl Rejected {
    pub(crate) fn new(pool: Arc<str>, reason: RejectReason, task: Task) -> Self {
        Self { pool, reason, task }
    }

    /// Why the task was refused.
    pub fn reason(&self) -> RejectReason {
        self.reason
    }

    /// The task, to look at its name or call site.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Looks at the task's data, if it is an `R`.
    pub fn downcast_ref<R: Runnable + Sync>(&self) -> Option<&R> {
        self.task.job()?.downcast_ref()
    }

    /// Takes the task out.
    pub fn into_task(self) -> Task {
        self.task
    }
}
