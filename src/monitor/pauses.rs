//! Noticing that the whole process has stood still: under a debugger, in a frozen container, after `SIGSTOP`.
//!
//! The monotonic clock runs on meanwhile, so every task seems to have been slow. The monitor's own sleep gives it away.

use std::time::Duration;

use super::now;
use crate::diagnosis::thresholds::pause::SHORTEST;
use crate::raw::ProcessLock;
use crate::snapshot::Pause;

static LATEST: ProcessLock<Option<Pause>> = ProcessLock::new(None);

/// Sleeps on the monitor's thread.
pub(super) fn sleep(time: Duration) {
    let due = now() + time;
    std::thread::sleep(time);
    let end = now();
    if end >= due + SHORTEST {
        *LATEST.lock() = Some(Pause { end, length: end - due });
    }
}

pub(super) fn latest() -> Option<Pause> {
    *LATEST.lock()
}

/// Without the last pause.
pub(super) fn time_between(start: Duration, end: Duration) -> Duration {
    let overlap = |pause: Pause| pause.end.min(end).saturating_sub(pause.end.saturating_sub(pause.length).max(start));
    end.saturating_sub(start).saturating_sub(latest().map(overlap).unwrap_or_default())
}
