//! A task that has come back to the user.

use std::fmt;
use std::panic::{Location, resume_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Attachments, Body, CallerRun, Context, ContextPropagator, DropReason, Ending, Entry, NameId, Names};
use super::{Owner, RunContext, Runner, Site, Tag, drop_unrun, run};
use crate::callback::PanicGuard;
use crate::clock::{Clock, Stamp};
use crate::label::RejectReason;
use crate::nesting::with_stack_room;
use crate::raw::{Closure, Runnable};

/// A task that was rejected or drained. Run it, [offer it again](crate::ThreadPool::execute_task), or get its data
/// back.
///
/// If a handle still waits for it, dropping it resolves that handle to [`Discarded`](crate::JoinError::Discarded).
///
/// ```
/// let pool = glasspool::ThreadPool::single("mail").build()?;
/// pool.shutdown();
/// let (outbox, sent) = std::sync::mpsc::channel();
/// let task = pool.task("send").execute(move || outbox.send("hello").unwrap()).unwrap_err().into_task();
/// assert_eq!(task.name(), "send");
/// task.run();
/// assert_eq!(sent.try_recv()?, "hello");
/// # anyhow::Ok(())
/// ```
pub struct Task(Box<Parts>);

struct Parts {
    /// `None` once it has been run or offered again.
    body: Option<Body>,
    name: Arc<str>,
    site: Site,
    /// As it was in the pool that it came out of.
    tag: Tag,
    /// All but the context.
    attachments: Attachments,
    context: Context,
    origin: Weak<dyn Owner>,
}

/// Leaves no handle hanging. A closure with no handle is the user's own value, so its destructor's panic is theirs.
impl Drop for Parts {
    fn drop(&mut self) {
        let (context, guard) = (std::mem::take(&mut self.context), PanicGuard::default());
        match self.body.take() {
            Some(Body::Tracked(task)) if task.control().withdraw().is_some() => {
                drop_unrun(&*task, context, DropReason::Discarded, &guard, || ());
            }
            body => context.discard_after(&guard, || drop(body)),
        }
    }
}

/// A caller has nothing to do around a run but to pass its ending on.
struct Caller<'a>(&'a mut dyn FnMut(Ending), &'a Clock);

impl Runner for Caller<'_> {
    fn now(&self) -> Stamp {
        self.1.now()
    }

    fn starting(&mut self) -> Stamp {
        self.now()
    }

    fn ended(&mut self, ending: Ending) {
        self.0(ending);
    }
}

impl Task {
    /// `names` and `propagators` are those of `owner`, the pool that it comes out of.
    pub(crate) fn from_entry(
        entry: Entry,
        owner: Weak<dyn Owner>,
        names: &Names,
        propagators: &[ContextPropagator],
    ) -> Self {
        let Entry { body, site, tag, attachments, .. } = entry;
        let full_name = attachments.options().and_then(|options| options.full_name.clone());
        Self(Box::new(Parts {
            body: Some(body),
            name: full_name.unwrap_or_else(|| names.label(tag.name())),
            site,
            tag,
            attachments: attachments.without_context(),
            context: attachments.into_context().portable(propagators),
            origin: owner,
        }))
    }

    pub(crate) fn into_entry(mut self, names: &Names) -> Entry {
        let parts = &mut *self.0;
        let body = parts.body.take().expect("only consuming a task takes its body");
        let mut entry = Entry::new(body, parts.site, parts.tag.renamed(names.intern(&parts.name)));
        entry.attachments = std::mem::take(&mut parts.attachments);
        if entry.name() == NameId::OTHER {
            entry.attachments.options_mut().full_name = Some(parts.name.clone());
        }
        entry.attachments.set_context(std::mem::take(&mut parts.context));
        entry
    }

    /// Runs the task on this thread, with no timeout or deadline, and whatever its key or limit. The pool that it came from counts
    /// it among its [caller runs](crate::TaskStats::caller_runs).
    ///
    /// If a handle still waits for it, that gets the result or the panic. Otherwise the result is dropped and a panic
    /// is the caller's. A task that was cancelled meanwhile does not run. Called from another task, it is interrupted
    /// when that one is, unless that had happened before and they belong to different pools.
    pub fn run(self) {
        self.run_between(|_| (), |_| ());
    }

    /// `before` is given the run's context. `after` is given its end and its length if it ran, before its handle is resolved.
    pub(crate) fn run_between(
        mut self,
        before: impl FnOnce(&Arc<RunContext>),
        after: impl FnOnce(Option<(Stamp, u64)>),
    ) {
        let parts = &mut *self.0;
        let (owner, guard, mut ran) = (parts.origin.upgrade(), PanicGuard::default(), None);
        let task = CallerRun { name: parts.tag.name(), site: parts.site, label: parts.attachments.label().cloned() };
        let run_context = RunContext::nested(owner.as_ref().map(|owner| owner.id()));
        let mut body = parts.body.take().expect("only consuming a task takes its body");
        let (clock, mut time) = (owner.as_ref().map(|owner| owner.clock().clone()).unwrap_or_default(), None);
        let mut run_here = |guard: &PanicGuard, count: &mut dyn FnMut(Ending)| {
            let count = &mut |ending: Ending| {
                time = Some((ending.at, ending.run_nanos));
                count(ending);
            };
            if !matches!(&body, Body::Tracked(task) if task.control().start(run_context.interrupter()).is_none()) {
                let (_entered, context) = (run_context.enter(), &mut Attachments::default());
                context.set_context(std::mem::take(&mut parts.context));
                ran = Some(with_stack_room(|| {
                    run(&mut body, (Some(context), &[]), &run_context, guard, &mut Caller(count, &clock))
                }));
            }
        };
        before(&run_context);
        match owner {
            Some(owner) => owner.account_for(task, &mut run_here),
            None => run_here(&guard, &mut drop),
        }
        after(time);
        match (ran, body) {
            (Some((outcome, _)), Body::Tracked(task)) => _ = task.finish(outcome, &guard),
            (Some((_, Some(panic))), _) => resume_unwind(panic),
            _ => {}
        }
    }

    /// The name that it was submitted with, or `_unnamed`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The [label](crate::TaskBuilder::label) that it was submitted with.
    pub fn label(&self) -> Option<&str> {
        self.0.attachments.options()?.label.as_deref()
    }

    /// Where it was first submitted.
    pub fn call_site(&self) -> &'static Location<'static> {
        self.0.site
    }

    /// Gives back the [`Runnable`] inside, or the task itself if it holds something else.
    ///
    /// See [`Runnable`] for an example.
    pub fn downcast<R: Runnable>(mut self) -> Result<R, Task> {
        self.0.body = match self.0.body.take() {
            Some(Body::Plain(closure)) => match closure.downcast() {
                Ok(runnable) => return Ok(runnable),
                Err(closure) => Some(Body::Plain(closure)),
            },
            tracked => tracked,
        };
        Err(self)
    }

    fn closure(&self) -> Option<&Closure> {
        match &self.0.body {
            Some(Body::Plain(closure)) => Some(closure),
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

/// A pool rejected a task, and here it is.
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
    retry_after: Option<Duration>,
    task: Task,
}

fn explain(reason: RejectReason) -> &'static str {
    match reason {
        RejectReason::Saturated => "it is saturated; retry later, or give it more threads or a larger queue",
        RejectReason::Limited => {
            "too many tasks of its name, key or tenant are waiting; retry later, or raise the limit"
        }
        RejectReason::Overloaded => "it is shedding load, and the task would have waited too long; retry later",
        RejectReason::Deadline => "the task could not have ended by its deadline",
        RejectReason::Shutdown => "it has been shut down",
        RejectReason::SpawnFailed => "it could not start a thread; check the thread factory and the process's limits",
    }
}

impl Rejected {
    pub(crate) fn new(pool: Arc<str>, reason: RejectReason, retry_after: Option<Duration>, task: Task) -> Self {
        Self { pool, reason, retry_after, task }
    }

    /// Why the task was rejected.
    pub fn reason(&self) -> RejectReason {
        self.reason
    }

    /// About how long the tasks that were in its way will take to start, judging by recent runs. Before any run has ended it
    /// is the [`wait_target`](crate::Config::wait_target). `None` if waiting cannot help, as after a shutdown or for a
    /// deadline that is shorter than a run.
    ///
    /// ```
    /// # use glasspool::{Queue, ThreadPool};
    /// let pool = ThreadPool::fixed("api", 1).queue(Queue::Handoff).build()?;
    /// let (release, gate) = std::sync::mpsc::channel::<()>();
    /// pool.execute(move || _ = gate.recv())?;
    /// let wait = pool.execute(|| ()).unwrap_err().retry_after().unwrap();
    /// assert_eq!(format!("Retry-After: {}", wait.as_secs() + 1), "Retry-After: 1");
    /// # drop(release);
    /// # anyhow::Ok(())
    /// ```
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The task, to look at its name or call site.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Looks at the task's data, if it is an `R`.
    pub fn downcast_ref<R: Runnable + Sync>(&self) -> Option<&R> {
        self.task.closure()?.downcast_ref()
    }

    /// Takes the task out.
    pub fn into_task(self) -> Task {
        self.task
    }
}
