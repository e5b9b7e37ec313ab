//! How a pool's threads are made, and how that has been going.

use std::io;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::budget;
use super::spawn::WorkerThread;
use crate::callback::{PanicGuard, catch, panic_message};
use crate::clock::Stamp;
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
    /// An error is the hook's message.
    pub(crate) on_start: Vec<Box<dyn Fn() -> Result<(), String> + Send + Sync>>,
    pub(crate) on_stop: Vec<Box<dyn Fn() + Send + Sync>>,
}

pub(in crate::engine) struct Spawner {
    options: ThreadOptions,
    last_number: AtomicU64,
    /// Notified when a spawn is committed or abandoned.
    pub(super) decided: Signal,
    failures: Mutex<Failures>,
}

#[derive(Default)]
struct Failures {
    /// How many spawns in a row have failed, and the last error.
    in_a_row: Option<(u64, String)>,
    /// When the watchdog is to try again for tasks that have no worker, and how long it last waited.
    retry_at: Option<Stamp>,
    retry_delay: Duration,
    /// Until when a pool that has other workers leaves a failing start hook alone, and for how long it last did.
    pause_until: Stamp,
    pause: Duration,
}

/// The job of a pool's thread that is no worker.
#[derive(Clone, Copy)]
pub(in crate::engine) enum Role {
    Watchdog,
    /// Starts a worker in place of a future.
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

/// What to do about tasks that have no worker, after a failed spawn.
pub(super) enum Retry {
    At(Stamp),
    GiveUp,
}

fn doubled(delay: Duration) -> Duration {
    (delay * 2).clamp(FIRST_RETRY_DELAY, LAST_RETRY_DELAY)
}

impl Spawner {
    pub(in crate::engine) fn new(options: ThreadOptions) -> Self {
        Self { options, last_number: AtomicU64::new(0), decided: Signal::default(), failures: Mutex::default() }
    }

    /// Whether starting a worker can take any length of time, and fail after its thread exists.
    pub(in crate::engine) fn runs_user_code(&self) -> bool {
        self.options.factory.is_some() || !self.options.on_start.is_empty()
    }

    pub(super) fn factory(&self) -> Option<&ThreadFactory> {
        self.options.factory.as_ref()
    }

    pub(super) fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Relaxed) + 1
    }

    pub(in crate::engine) fn builder(&self, name: String) -> thread::Builder {
        self.options.stack_size.into_iter().fold(thread::Builder::new().name(name), thread::Builder::stack_size)
    }

    /// Starts the thread `{pool}-{role}`. It may drop tasks, so it gets the workers' stack size.
    pub(in crate::engine) fn spawn_helper(
        &self,
        pool: &str,
        role: Role,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        budget::take_one_thread()?;
        let (long, short) = role.names();
        let name = format!("{pool}-{long}");
        let os_name = short_name(&name, short);
        self.builder(name).spawn(move || {
            os_name.inspect(|name| set_thread_name(name));
            body();
        })
    }

    /// Runs the start hooks on a new worker's thread, until one fails.
    pub(super) fn run_start_hooks(&self, guard: &PanicGuard) -> Result<(), String> {
        let run = |hook: &dyn Fn() -> Result<(), String>| match catch(hook) {
            Ok(result) => result.map_err(|error| format!("the start hook failed: {error}")),
            Err(payload) => {
                let error = format!("the start hook panicked: {}", panic_message(&payload));
                guard.absorb(payload);
                Err(error)
            }
        };
        let result = self.options.on_start.iter().try_for_each(|hook| run(hook));
        if !self.options.on_start.is_empty() {
            let mut failures = self.failures.lock();
            failures.pause = if result.is_ok() { Duration::ZERO } else { doubled(failures.pause) };
            failures.pause_until = Stamp::now().plus(failures.pause);
        }
        result
    }

    /// In the reverse of the order that they were added in.
    pub(super) fn run_stop_hooks(&self, guard: &PanicGuard) {
        self.options.on_stop.iter().rev().for_each(|hook| _ = guard.call(hook));
    }

    /// Whether a start hook has failed so lately that trying it for every task would hammer whatever it connects to.
    pub(super) fn is_pausing(&self) -> bool {
        !self.options.on_start.is_empty() && Stamp::now() < self.failures.lock().pause_until
    }

    pub(super) fn record_failure(&self, error: &str) {
        let in_a_row = &mut self.failures.lock().in_a_row;
        *in_a_row = Some((in_a_row.as_ref().map_or(0, |(count, _)| *count) + 1, error.to_owned()));
    }

    pub(super) fn forget_failures(&self) {
        self.failures.lock().in_a_row = None;
    }

    /// How many spawns in a row have failed, and the last error.
    pub(in crate::engine) fn failures(&self) -> Option<(u64, String)> {
        self.failures.lock().in_a_row.clone()
    }

    /// A running pool tries for ever, at growing intervals. One that has been shut down must end.
    pub(super) fn plan_retry(&self, is_running: bool) -> Retry {
        let failures = &mut *self.failures.lock();
        if failures.retry_at.is_none() && (is_running || failures.retry_delay < LAST_RETRY_DELAY) {
            failures.retry_delay = doubled(failures.retry_delay);
            failures.retry_at = Some(Stamp::now().plus(failures.retry_delay));
        }
        failures.retry_at.map_or(Retry::GiveUp, Retry::At)
    }

    /// `Ok` if a planned retry is due, and otherwise when one will be.
    pub(super) fn take_due_retry(&self, now: Stamp) -> Result<(), Stamp> {
        let retry_at = &mut self.failures.lock().retry_at;
        retry_at.take_if(|at| *at <= now).map(drop).ok_or(retry_at.unwrap_or(Stamp::NEVER))
    }

    pub(super) fn reset_retry_delay(&self) {
        self.failures.lock().retry_delay = Duration::ZERO;
    }

    pub(in crate::engine) fn discard_user_code(&mut self, guard: &PanicGuard) {
        let ThreadOptions { factory, on_start, on_stop, .. } = std::mem::take(&mut self.options);
        guard.discard(factory);
        on_start.into_iter().for_each(|hook| guard.discard(hook));
        on_stop.into_iter().for_each(|hook| guard.discard(hook));
    }
}

/// If the OS would cut `name` short, a name for it that is cut in the pool's part instead, and ends in `-{suffix}`.
pub(super) fn short_name(name: &str, suffix: &str) -> Option<String> {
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
