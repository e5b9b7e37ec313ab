//! Watching threads that are not a pool's: a tokio runtime, rayon, or anything else that can run a closure.
//!
//! ```
//! glasspool::watch::executor("rayon", |ping| rayon::spawn(ping));
//! ```
//!
//! What is watched gets [findings](crate::Finding), [episodes](crate::Episode) and metrics beside the pools of its
//! [`Registry`]. Each watch has a thread that sends a ping a second, and adds nothing to the executor's own tasks.
//!
//! # What a watch does to the host
//!
//! Its thread spawns one empty task a second, and four while the workers look blocked. It never has two waiting. No
//! hook, timer or lasting task is used, so a paused clock stays paused.
//!
//! - At first it spawns tasks that yield for up to 20 ms, to learn which threads are a runtime's workers.
//! - A runtime's blocking pool gets a ping a second too, which keeps one of its threads alive, and after a burst up to
//!   ten.
//! - It lets go of a runtime within a second of its shutdown.
//! - A ping starts rayon's global pool, so call `build_global` first.
//!
//! # Limits
//!
//! | Case | What happens |
//! |---|---|
//! | Computations of under 3 s on one worker of several | Not reported, since tokio's counters show them as they do a run of short polls |
//! | Short waits in a runtime that uses `block_in_place`, while its blocking pool computes or has over 64 threads | May be missed, since any thread that runs could be the worker |
//! | An `event_interval` far above 61 | A worker that never parks shows progress that seldom, so polls that add up to 3 s in one interval count as a computation |
//! | The future of a multi-thread runtime's `block_on`, or a `LocalSet` there | Not watched: it is on no worker |
//! | A current-thread runtime between two calls of `block_on` | Not blocked, which its stack shows. With no stack to read, it counts as driven only if the watch began inside it and it has tasks. |
//! | Such a runtime's main future, under `lto = true` | Missed if all of `block_on` is inlined, since the thread then looks as if it had left. Its spawned tasks are named. |
//! | No stacks | Findings name no function. Short waits on a condition variable or a `parking_lot` lock look like parking, and are missed. |
//! | Not Linux | Only the counters and pings tell, so a worker must be held for 3 s, and short waits are missed |
//! | Two executors whose threads have one name | Threads that no ping has met are found by name and stack, so a finding may list the other's too. It says how many it found that way. |
//! | Another executor that hangs before it has run one ping | Its threads are not known, so the finding has no stacks. Begin the watch before the work. |

mod pinger;
#[cfg(feature = "tokio")]
mod runtime;

use std::io::{self, Write};
use std::sync::Arc;
use std::{fmt, thread};

use self::pinger::Target;
use crate::config::{ConfigError, check_name};
use crate::diagnosis::Finding;
use crate::label::{ExecutorKind, NAME_LIMIT};
use crate::monitor::Episode;
use crate::monitor::executor::{Executor, SharedScheduler, Spec, Ticket};
use crate::registry::Registry;
use crate::sort::Sort;

/// A closure that does next to nothing, and that an executor is to run as it would any task.
pub type Ping = Box<dyn FnOnce() + Send + 'static>;

/// Watches a runtime's workers for [`RuntimeBlocked`](crate::FindingCode::RuntimeBlocked), and its blocking pool for
/// [`ExecutorStalled`](crate::FindingCode::ExecutorStalled), until it shuts down.
///
/// It never fails. If the watch cannot begin, it says why on standard error. [`Builder::tokio`] returns that error.
///
/// ```
/// #[tokio::main]
/// async fn main() {
///     let watch = glasspool::watch::tokio("main", &tokio::runtime::Handle::current());
///     assert!(watch.is_running());
/// }
/// ```
#[cfg(feature = "tokio")]
pub fn tokio(name: impl Into<String>, handle: &::tokio::runtime::Handle) -> Watch {
    or_complain(builder(name).tokio(handle))
}

/// Watches for [`ExecutorStalled`](crate::FindingCode::ExecutorStalled) whatever `spawn` gives its pings to.
///
/// `spawn` is called on the watch's own thread, so it may block. What it returns is dropped. The watch ends if `spawn`
/// panics, or if the executor's threads have ended and it drops its pings. Until then it keeps `spawn`, so give that a weak
/// reference to an executor that must be dropped, or call [`Watch::stop`].
///
/// It never fails. If the watch cannot begin, it says why on standard error. [`Builder::executor`] returns that error.
///
/// ```
/// use std::sync::Arc;
///
/// let pool = Arc::new(rayon::ThreadPoolBuilder::new().build()?);
/// let weak = Arc::downgrade(&pool);
/// glasspool::watch::executor("images", move |ping| weak.upgrade().map(|pool| pool.spawn(ping)));
/// # anyhow::Ok(())
/// ```
pub fn executor<R>(name: impl Into<String>, spawn: impl FnMut(Ping) -> R + Send + 'static) -> Watch {
    or_complain(builder(name).executor(spawn))
}

/// For a watch with settings. `name` follows the rules for a pool's, and becomes the metrics' label `pool`.
pub fn builder(name: impl Into<String>) -> Builder {
    Builder { name: name.into(), registry: Registry::global().clone(), sample_computing: false }
}

fn or_complain(watch: io::Result<Watch>) -> Watch {
    watch.unwrap_or_else(|error| {
        _ = writeln!(io::stderr(), "glasspool: {error}");
        Watch { executors: Vec::new(), pinger: None }
    })
}

/// The settings of a watch.
///
/// ```
/// let registry = glasspool::Registry::new();
/// let watch = glasspool::watch::builder("rayon").registry(&registry).sample_computing(true).executor(rayon::spawn)?;
/// assert!(watch.diagnose().is_empty());
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is watched until `tokio` or `executor` is called"]
pub struct Builder {
    name: String,
    registry: Registry,
    sample_computing: bool,
}

impl Builder {
    /// The registry that shows it, in place of the [global](Registry::global) one.
    pub fn registry(self, registry: &Registry) -> Self {
        Self { registry: registry.clone(), ..self }
    }

    /// Whether to read the stacks of threads that compute, which takes a signal handler. It is off by default, as
    /// [for a pool](crate::Builder::sample_computing).
    pub fn sample_computing(self, yes: bool) -> Self {
        Self { sample_computing: yes, ..self }
    }

    /// As [`tokio()`].
    ///
    /// # Errors
    ///
    /// If the name is not valid, or the watch's thread does not start.
    #[cfg(feature = "tokio")]
    pub fn tokio(self, handle: &::tokio::runtime::Handle) -> io::Result<Watch> {
        self.check()?;
        let scheduler = runtime::scheduler(handle);
        let workers = self.add(ExecutorKind::Tokio, Some(scheduler.clone()));
        self.start(runtime::targets(handle, scheduler, workers, self.add(ExecutorKind::TokioBlocking, None)))
    }

    /// As [`executor()`].
    ///
    /// # Errors
    ///
    /// If the name is not valid, or the watch's thread does not start.
    pub fn executor<R>(self, mut spawn: impl FnMut(Ping) -> R + Send + 'static) -> io::Result<Watch> {
        self.check()?;
        let send = Box::new(move |ticket: Ticket| drop(spawn(Box::new(|| ticket.answer()))));
        self.start(vec![Target { executor: self.add(ExecutorKind::Other, None), send }])
    }

    fn check(&self) -> io::Result<()> {
        let invalid = |fault| io::Error::new(io::ErrorKind::InvalidInput, ConfigError::from(fault));
        check_name(&self.name).map_err(|fault| self.explain(&invalid(fault)))
    }

    fn explain(&self, error: &io::Error) -> io::Error {
        let name = String::from_iter(self.name.chars().take(NAME_LIMIT));
        io::Error::new(error.kind(), format!("cannot watch {name:?}: {error}"))
    }

    fn add(&self, kind: ExecutorKind, scheduler: Option<SharedScheduler>) -> Arc<Executor> {
        let (name, listener) = (self.name.as_str().into(), self.registry.board().listener(&self.name, kind.as_str()));
        self.registry.executors().add(Spec {
            name,
            kind,
            scheduler,
            samples_computing: self.sample_computing,
            listener,
        })
    }

    fn start(&self, targets: Vec<Target>) -> io::Result<Watch> {
        let executors = targets.iter().map(|target| target.executor.clone()).collect();
        Ok(Watch { executors, pinger: Some(pinger::start(targets).map_err(|error| self.explain(&error))?) })
    }
}

/// A watch that has begun. Dropping this leaves it running, and keeping it keeps no executor alive.
///
/// ```
/// let watch = glasspool::watch::executor("rayon", rayon::spawn);
/// assert!(watch.is_running());
/// watch.stop();
/// assert!(!watch.is_running());
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct Watch {
    executors: Vec<Arc<Executor>>,
    pinger: Option<thread::Thread>,
}

impl Watch {
    /// What is wrong now, as of the monitor's last look. It never blocks.
    pub fn diagnose(&self) -> Vec<Finding> {
        self.executors.iter().flat_map(|executor| executor.findings()).collect()
    }

    /// The last 16 stretches in which it had a finding, oldest first. A runtime's blocking pool has 16 of its own.
    pub fn episodes(&self) -> Vec<Episode> {
        let mut episodes: Vec<_> = self.executors.iter().flat_map(|executor| executor.episodes()).collect();
        episodes.order_by_key(|episode| episode.start);
        episodes
    }

    /// False once it has been stopped, or has ended with its executor.
    pub fn is_running(&self) -> bool {
        self.executors.iter().any(|executor| !executor.has_ended())
    }

    /// Ends the watch. Its thread then drops what it holds of the executor, which this does not wait for.
    pub fn stop(&self) {
        self.executors.iter().for_each(|executor| executor.end());
        self.pinger.iter().for_each(thread::Thread::unpark);
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("is_running", &self.is_running()).finish_non_exhaustive()
    }
}
