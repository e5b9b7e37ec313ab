//! How a pool's threads are made, and how that has been going.

use std::io;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::budget;
use crate::callback::{PanicGuard, catch, panic_message};
use crate::clock::Stamp;
use crate::engine::WorkerThread;
use crate::nesting::note_stack_size;
use crate::raw::set_thread_name;
use crate::sync::{JoinHandle, Mutex, Relaxed, Signal, thread};

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(10);
const LAST_RETRY_DELAY: Duration = Duration::from_secs(1);
/// How much of a thread's name Linux keeps.
const OS_NAME_BYTES: usize = 15;

pub(crate) type ThreadFactory = Box<dyn Fn(WorkerThread) -> io::Result<JoinHandle<()>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct ThreadOptions {
    pub(crate) stack_size: Option<usize>,
    pub(crate) factory: Option<ThreadFactory>,
    /// The pool's own set-up, which is quick and cannot fail.
    pub(crate) prepare: Option<Box<dyn Fn() + Send + Sync>>,
    /// An error is the hook's message.
    pub(crate) on_start: Vec<Box<dyn Fn() -> Result<(), String> + Send + Sync>>,
    pub(crate) on_stop: Vec<Box<dyn Fn() + Send + Sync>>,
}

pub(crate) struct Spawner {
    options: ThreadOptions,
    /// A manual pool starts no thread. Its driver runs the hooks.
    is_manual: bool,
    last_number: AtomicU64,
    /// Notified when a start has succeeded or failed.
    pub(crate) decided: Signal,
    failures: Mutex<Failures>,
}

#[derive(Default)]
struct Failures {
    /// How many spawns in a row have failed, and the last error.
    in_a_row: Option<(u64, String)>,
    /// When the watchdog is to try again for tasks that have no worker, and how long the last such wait was.
    retry_at: Stamp,
    retry_delay: Duration,
    /// Whether the last start to run its hooks failed in one.
    is_hook_failing: bool,
}

/// The job of a pool's thread that is no worker.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    Watchdog,
    /// Calls a thread factory in place of a thread that must not block.
    Starter,
    /// Joins the other threads in place of a caller who has a timeout.
    Joiner,
}

impl Role {
    /// For the thread's name, in full and where the OS would cut that short.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Watchdog => ("watchdog", "wd"),
            Self::Starter => ("starter", "st"),
            Self::Joiner => ("joiner", "jn"),
        }
    }
}

impl Spawner {
    pub(crate) fn new(mut options: ThreadOptions, is_manual: bool) -> Self {
        options.factory.take_if(|_| is_manual);
        Self {
            options,
            is_manual,
            last_number: AtomicU64::new(0),
            decided: Signal::default(),
            failures: Mutex::default(),
        }
    }

    /// Whether starting a worker can take any length of time, and fail after its thread exists.
    #[inline]
    pub(crate) fn runs_user_code(&self) -> bool {
        self.options.factory.is_some() || !self.options.on_start.is_empty() && !self.is_manual
    }

    pub(crate) fn factory(&self) -> Option<&ThreadFactory> {
        self.options.factory.as_ref()
    }

    pub(crate) fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Relaxed) + 1
    }

    pub(crate) fn builder(&self, name: String) -> thread::Builder {
        self.options.stack_size.into_iter().fold(thread::Builder::new().name(name), thread::Builder::stack_size)
    }

    /// Starts the thread `{pool}-{role}`. It may drop tasks, so it gets the workers' stack size.
    pub(crate) fn spawn_helper(
        &self,
        pool: &str,
        role: Role,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        if self.is_manual {
            return Err(io::ErrorKind::Unsupported.into());
        }
        budget::take_one_thread()?;
        let (long, short) = role.names();
        let name = format!("{pool}-{long}");
        let (os_name, stack_size) = (short_name(&name, short), self.options.stack_size);
        self.builder(name).spawn(move || {
            os_name.inspect(|name| set_thread_name(name));
            note_stack_size(stack_size);
            body();
        })
    }

    /// For a new worker's thread.
    pub(crate) fn prepare_this_thread(&self) {
        note_stack_size(self.options.stack_size);
        self.options.prepare.iter().for_each(|prepare| prepare());
    }

    /// Runs the start hooks on a new worker's thread, until one fails.
    pub(crate) fn run_start_hooks(&self, guard: &PanicGuard) -> Result<(), String> {
        let run = |hook: &dyn Fn() -> Result<(), String>| match catch(hook) {
            Ok(result) => result.map_err(|error| format!("the start hook failed: {error}")),
            Err(payload) => {
                let error = format!("the start hook panicked: {}", panic_message(&payload));
                guard.absorb(payload);
                Err(error)
            }
        };
        let result = self.options.on_start.iter().try_for_each(|hook| run(hook));
        self.failures.lock().is_hook_failing = result.is_err();
        result
    }

    /// In the reverse of the order that they were added in.
    pub(crate) fn run_stop_hooks(&self, guard: &PanicGuard) {
        self.options.on_stop.iter().rev().for_each(|hook| _ = guard.call(hook));
    }

    /// Whether a start hook has failed so lately that trying it for every task would hammer whatever it connects to.
    pub(crate) fn is_pausing(&self) -> bool {
        let is_too_soon = |failures: &Failures| failures.is_hook_failing && Stamp::now() < failures.retry_at;
        !self.options.on_start.is_empty() && is_too_soon(&self.failures.lock())
    }

    pub(crate) fn record_failure(&self, error: &str) {
        let (failures, now) = (&mut *self.failures.lock(), Stamp::now());
        failures.in_a_row = Some((failures.in_a_row.as_ref().map_or(0, |(count, _)| *count) + 1, error.to_owned()));
        // Starts that fail together count as one.
        if now >= failures.retry_at {
            failures.retry_delay = (failures.retry_delay * 2).clamp(FIRST_RETRY_DELAY, LAST_RETRY_DELAY);
            failures.retry_at = now.plus(failures.retry_delay);
        }
    }

    pub(crate) fn forget_failures(&self) {
        *self.failures.lock() = Failures::default();
    }

    /// How many spawns in a row have failed, and the last error.
    pub(crate) fn failures(&self) -> Option<(u64, String)> {
        self.failures.lock().in_a_row.clone()
    }

    /// A running pool tries for ever, at growing intervals. One that has been shut down must end.
    pub(crate) fn retry_time(&self, is_running: bool) -> Option<Stamp> {
        let failures = self.failures.lock();
        (is_running || failures.retry_delay < LAST_RETRY_DELAY).then_some(failures.retry_at)
    }

    pub(crate) fn discard_user_code(&mut self, guard: &PanicGuard) {
        let ThreadOptions { factory, on_start, on_stop, .. } = std::mem::take(&mut self.options);
        guard.discard(factory);
        on_start.into_iter().for_each(|hook| guard.discard(hook));
        on_stop.into_iter().for_each(|hook| guard.discard(hook));
    }
}

/// If the OS would cut `name` short, a name for it that is cut in the pool's part instead, and ends in `-{suffix}`.
pub(crate) fn short_name(name: &str, suffix: &str) -> Option<String> {
    let room = OS_NAME_BYTES.saturating_sub(suffix.len() + 1).min(name.rfind('-')?);
    let end = (0..=room).rfind(|&end| name.is_char_boundary(end))?;
    (name.len() > OS_NAME_BYTES).then(|| format!("{}-{suffix}", &name[..end]))
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn a_long_name_keeps_its_suffix_and_whole_characters() {
        assert_eq!(short_name("thumbnails-1234", "1234"), None);
        assert_eq!(short_name("image-thumbnails-12", "12").unwrap(), "image-thumbn-12");
        assert_eq!(short_name("éééééééé-7", "7").unwrap(), "éééééé-7");
        assert_eq!(short_name("database-watchdog", "wd").unwrap(), "database-wd");
    }
}
