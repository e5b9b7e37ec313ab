//! The deadline of the task that one worker is running.
//!
//! The worker clears the word and the watchdog marks it, each in one atomic step, so exactly one of them is first. If the
//! watchdog is, the worker waits for it. A task is therefore interrupted and counted before it ends, or neither.

use crate::clock::Stamp;
use crate::sync::{AtomicU64, Mutex, SeqCst};

const CLEAR: u64 = Stamp::NEVER.0;
const PASSED: u64 = 0;

pub(in crate::engine) struct RunDeadline {
    at: AtomicU64,
    interrupting: Mutex<()>,
}

impl Default for RunDeadline {
    fn default() -> Self {
        Self { at: AtomicU64::new(CLEAR), interrupting: Mutex::new(()) }
    }
}

impl RunDeadline {
    #[inline]
    pub(in crate::engine) fn set(&self, at: Stamp) {
        self.at.store(at.0, SeqCst);
    }

    #[inline]
    pub(in crate::engine) fn clear(&self) {
        if self.at.swap(CLEAR, SeqCst) == PASSED {
            drop(self.interrupting.lock());
        }
    }

    /// Calls `interrupt` if the deadline has passed, once for each run. Gives the deadline if it is still ahead.
    pub(super) fn enforce(&self, now: Stamp, interrupt: impl FnOnce()) -> Stamp {
        match self.at.load(SeqCst) {
            PASSED => {}
            at if at > now.0 => return Stamp(at),
            at => {
                let _interrupting = self.interrupting.lock();
                if self.at.compare_exchange(at, PASSED, SeqCst, SeqCst).is_ok() {
                    interrupt();
                }
            }
        }
        Stamp::NEVER
    }
}
