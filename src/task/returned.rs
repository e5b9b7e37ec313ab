//! A task that has come back to the user.

use std::fmt;
use std::panic::{Location, resume_unwind};
use std::sync::{Arc, Weak};

use super::{
    Attachments, Body, CallerRun, Context, ContextPropagator, DropReason, Ending, Entry, Key, NameId, Names,
    OwnTimeouts,
};
use super::{Owner, RunContext, Runner, Site, Tag, TaskLabel, Turn, drop_unrun, run};
use crate::callback::PanicGuard;
use crate::clock::Stamp;
use crate::label::RejectReason;
use crate::nesting::with_stack_room;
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
    /// As it was in the pool that it came out of.
    tag: Tag,
    label: Option<TaskLabel>,
    timeouts: OwnTimeouts,
    key: Option<Key>,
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
            tag,
            label: attachments.label(),
            timeouts: attachments.own_timeouts(),
            key: attachments.key(),
            context: attachments.into_context().portable(propagators),
            origin: owner,
        }))
    }

    pub(crate) fn into_entry(mut self, names: &Names) -> Entry {
        let parts = &mut *self.0;
        let body = parts.body.take().expect("only consuming a task takes its body");
        let mut entry = Entry::new(body, parts.site, parts.tag.renamed(names.intern(&parts.name)));
        let full_name = (entry.name() == NameId::OTHER).then(|| parts.name.clone());
        entry.attachments.set_options(full_name, parts.label.take(), parts.timeouts, parts.key);
        entry.attachments.set_context(std::mem::take(&mut parts.context));
        entry
    }

    /// Runs the task on this thread, with no timeout and whatever its key or limit. The pool that it came from counts
    /// it among its [caller runs](crate::TaskStats::caller_runs).
    ///
    /// If a handle still waits for it, that gets the result or the panic. Otherwise the result is dropped and a panic
    /// is the caller's. A task that was cancelled meanwhile does not run. Called from another task, it is interrupted
    /// when that one is, unless that had happened before and they belong to different pools.
    pub fn run(self) {
        self.run_with_turn(None);
    }

    /// `turn` has been taken for it, and must be passed on.
    pub(crate) fn run_with_turn(mut self, turn: Option<Turn>) {
        let parts = &mut *self.0;
        let (owner, guard, mut ran) = (parts.origin.upgrade(), PanicGuard::default(), None);
        let task = CallerRun { name: parts.tag.name(), site: parts.site, turn, label: parts.label.take() };
        let run_context = RunContext::nested(owner.as_ref().map(|owner| owner.id()));
        let mut body = parts.body.take().expect("only consuming a task takes its body");
        let mut run_here = |guard: &PanicGuard, count: &mut dyn FnMut(Ending)| {
            if !matches!(&body, Body::Tracked(task) if task.control().start(run_context.interrupter()).is_none()) {
                let (_entered, context) = (run_context.enter(), &mut Attachments::default());
                context.set_context(std::mem::take(&mut parts.context));
                ran = Some(with_stack_room(|| run(&mut body, (context, &[]), &run_context, guard, &mut Caller(count))));
            }
        };
        match owner {
            Some(owner) => owner.account_for(task, &mut run_here),
            None => run_here(&guard, &mut drop),
        }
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
        self.0.label.as_deref()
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
        _ => "it could not start a thread; check the thread factory and the process's limits",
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
