//! A task that has come back to the user.

use std::fmt;
use std::panic::{Location, resume_unwind};
use std::sync::{Arc, Weak};

use super::{Attachments, Body, CallerRun, Context, ContextPropagator, DropReason, Ending, Entry, Key, NameId, Names};
use super::{Owner, Priority, RunContext, Runner, Site, Timeouts, drop_unrun, run};
use crate::callback::PanicGuard;
use crate::clock::Stamp;
use crate::label::RejectReason;
use crate::raw::{Closure, Runnable};

/// A task that was rejected or drained. Run it, [offer it again](crate::ThreadPool::execute_task), or get its data
/// back.
///
/// If a handle still waits for it, dropping it resolves that handle to [`Discarded`](crate::JoinError::Discarded).
pub struct Task(Box<Parts>);

struct Parts {
    /// `None` once it has been run or offered again.
    body: Option<Body>,
    name: Arc<str>,
    site: Site,
    priority: Priority,
    timeouts: Timeouts,
    key: Option<Key>,
    context: Context,
    /// The pool that it came out of, and its name there.
    origin: (Weak<dyn Owner>, NameId),
}

/// Leaves no handle hanging. A closure with no handle is the user's own value, so its destructor's panic is theirs.
impl Drop for Parts {
    fn drop(&mut self) {
        let (context, guard) = (std::mem::take(&mut self.context), PanicGuard::default());
        match self.body.take() {
            Some(Body::Tracked(task)) if task.control().withdraw().is_some() => {
                drop_unrun(&*task, context, DropReason::Discarded, &guard);
            }
            body => context.discard_after(&guard, || drop(body)),
        }
    }
}

/// A caller has nothing to do around a run but to pass its ending on.
struct Caller<'a>(&'a mut dyn FnMut(Ending));

impl Runner for Caller<'_> {
    fn starting(&mut self) -> Stamp {
        Stamp::now()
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
        let full_name = attachments.extras().and_then(|extras| extras.full_name.clone());
        Self(Box::new(Parts {
            body: Some(body),
            name: full_name.unwrap_or_else(|| names.label(tag.name())),
            site,
            priority: tag.priority(),
            timeouts: attachments.own_timeouts(),
            key: attachments.key(),
            context: attachments.into_context().portable(propagators),
            origin: (owner, tag.name()),
        }))
    }

    pub(crate) fn into_entry(mut self, names: &Names) -> Entry {
        let parts = &mut *self.0;
        let body = parts.body.take().expect("only consuming a task takes its body");
        let mut entry = Entry::new(body, parts.site, names.intern(&parts.name), parts.priority);
        let mut attachments = Attachments::default();
        attachments.set_own_timeouts(parts.timeouts);
        attachments.set_context(std::mem::take(&mut parts.context));
        if let Some(key) = parts.key {
            attachments.set_key(key);
        }
        if entry.name() == NameId::OTHER {
            attachments.extras_mut().full_name = Some(parts.name.clone());
        }
        entry.attachments = attachments;
        entry
    }

    /// Runs the task on this thread, with no timeout and whatever its key or limit. The pool that it came from counts
    /// it among its [caller runs](crate::TaskStats::caller_runs).
    ///
    /// If a handle still waits for it, that gets the result or the panic. Otherwise the result is dropped and a panic
    /// is the caller's. A task that was cancelled meanwhile does not run. Called from another task, it is interrupted
    /// when that one is, unless that had happened before and they belong to different pools.
    pub fn run(self) {
        self.run_with_turn(false);
    }

    /// `has_turn` if the turn of its key or its limited name has been taken for it, and must be passed on.
    pub(crate) fn run_with_turn(mut self, has_turn: bool) {
        let parts = &mut *self.0;
        let (owner, name) = (parts.origin.0.upgrade(), parts.origin.1);
        let task = CallerRun { name, site: parts.site, turn: has_turn.then_some(parts.key) };
        let (run_context, mut ran) = (RunContext::nested_for(owner.as_ref().map(|owner| owner.id())), None);
        let mut run_here = |guard: &PanicGuard, count: &mut dyn FnMut(Ending)| {
            let is_cancelled = |body: &mut Body| matches!(body, Body::Tracked(task) if task.control().start(run_context.interrupter()).is_none());
            if let Some(body) = parts.body.take_if(|body| !is_cancelled(body)) {
                let (_entered, context) = (run_context.enter(), std::mem::take(&mut parts.context));
                ran = Some(run(body, (context, &[]), &run_context, guard, &mut Caller(count)));
            }
        };
        let guard = PanicGuard::default();
        match owner {
            Some(owner) => owner.account_for(task, &mut run_here),
            None => run_here(&guard, &mut drop),
        }
        let Some(ran) = ran else { return };
        if let Some(task) = ran.task {
            task.finish(ran.outcome, &guard);
        }
        if let Some(payload) = ran.panic {
            resume_unwind(payload);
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
        RejectReason::Limited => "too many tasks of its name or key are waiting; retry later, or raise that limit",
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
        self.task.closure()?.downcast_ref()
    }

    /// Takes the task out.
    pub fn into_task(self) -> Task {
        self.task
    }
}
