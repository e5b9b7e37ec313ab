//! Functions for the running task. Outside a task they are harmless.
//!
//! Interruption is cooperative. [`TaskHandle::interrupt`](crate::TaskHandle::interrupt), a run timeout and
//! [`shutdown_now`](crate::ThreadPool::shutdown_now) ask a task to stop, and the task looks:
//!
//! ```
//! use std::time::Duration;
//! use glasspool::{ThreadPool, current};
//!
//! let pool = ThreadPool::single("poller").build()?;
//! let poller = pool.task("poll").run_timeout(Duration::from_millis(20)).submit(|| {
//!     while current::sleep(Duration::from_secs(5)).is_ok() {
//!         // poll
//!     }
//! })?;
//! poller.join()?;
//! assert_eq!(pool.stats().interrupted, 1);
//! # anyhow::Ok(())
//! ```

use std::fmt::Display;
use std::time::Duration;

use super::directory::find_manual;
use super::{Interrupted, RunContext};
use crate::sync::{Deadline, drive_asleep};

/// Whether the running task has been asked to stop. Once true, it stays true for the rest of the task.
///
/// See [`TaskHandle::interrupt`](crate::TaskHandle::interrupt) for an example.
pub fn is_interrupted() -> bool {
    RunContext::with_current(|run| run.is_interrupted()).unwrap_or(false)
}

/// Sleeps for `duration`, or until the running task is interrupted. In a manual pool it moves the clock instead.
pub fn sleep(duration: Duration) -> Result<(), Interrupted> {
    let _driving = drive_asleep(find_manual(|| RunContext::with_current(|run| run.pool)?));
    Deadline::after(duration).park_until(|| is_interrupted().then_some(Interrupted)).map_or(Ok(()), Err)
}

/// Counts this run as [failed](crate::Outcome::Failed), with `error` as the message of its event. It is written
/// with `{:#}`, which is how `anyhow` and `eyre` give an error's causes.
///
/// The task goes on, and its handle still gets its value. If it is called twice, the first message stands.
///
/// ```
/// use glasspool::{ThreadPool, current};
///
/// let pool = ThreadPool::single("parser").build()?;
/// let parsed = pool.submit(|| "x".parse::<u8>().inspect_err(|error| current::fail(error)))?.join()?;
/// assert!(parsed.is_err());
/// assert_eq!(pool.stats().failed, 1);
/// # anyhow::Ok(())
/// ```
pub fn fail(error: impl Display) {
    let message = format!("{error:#}");
    RunContext::with_current(|run| run.fail(message));
}
