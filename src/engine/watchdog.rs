//! The helper thread that enforces timeouts and retries a failed spawn. A pool that needs neither never starts it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::Core;
use crate::label::{RunState, StartReason};
use crate::sync::{Acquire, AtomicBool, Deadline, Mutex, Release, thread};
use crate::task::{Alarm, Alarms, Unrun, abort};

const FIRST_RESCUE_DELAY: Duration = Duration::from_millis(10);
const LAST_RESCUE_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Watchdog {
    pub(super) alarms: Arc<Alarms>,
    is_started: AtomicBool,
    starting: Mutex<()>,
    rescue: Mutex<Rescue>,
}

#[derive(Default)]
struct Rescue {
    is_planned: bool,
    delay: Duration,
}

impl Core {
    pub(super) fn ensure_watchdog(&self) -> io::Result<()> {
        if self.watchdog.is_started.load(Acquire) { Ok(()) } else { self.start_watchdog() }
    }

    #[cold]
    fn start_watchdog(&self) -> io::Result<()> {
        let _starting = self.watchdog.starting.lock();
        if !self.watchdog.is_started.load(Acquire) {
            let core = self.shared();
            let builder = thread::Builder::new().name(format!("{}-watchdog", self.name));
            let thread = builder.spawn(move || core.watch())?;
            self.crew.lock().unjoined.push(Arc::new(Mutex::new(Some(thread))));
            self.watchdog.is_started.store(true, Release);
        }
        Ok(())
    }

    fn watch(&self) {
        self.id.adopt_this_thread();
        // Under the alarms' lock, so that a task is either interrupted and counted before it ends, or neither.
        let interrupt = |alarm: &Alarm| {
            if let Alarm::Interrupt(run, name) = alarm {
                self.ledger.count_run_timeout(*name);
                run.interrupt();
            }
        };
        while let Some(alarm) = self.watchdog.alarms.next(interrupt) {
            match alarm {
                Alarm::Expire(task) => {
                    self.shield.call(|| task.upgrade().map(|task| abort(&*task, Unrun::Expired)));
                }
                Alarm::Interrupt(..) => {}
                Alarm::Rescue => {
                    self.watchdog.rescue.lock().is_planned = false;
                    self.rescue();
                }
            }
        }
    }

    /// Whether accepted work has no worker to count on.
    fn is_stranded(&self) -> bool {
        let (workers, limits) = (self.ctl.load().workers(), self.limits.load());
        workers == 0 && self.has_work() || limits.is_handoff() && workers < limits.max() && self.gate.has_unclaimed()
    }

    /// Starts a worker for stranded work. A failure plans the next try.
    pub(super) fn rescue(&self) {
        if !self.is_stranded() || self.add_worker(StartReason::Backlog, self.limits.load().max(), &mut None).is_ok() {
            self.watchdog.rescue.lock().delay = Duration::ZERO;
        }
    }

    /// After a failed spawn. Where no retry is possible, stranded tasks are drained, so that no handle hangs.
    pub(super) fn plan_rescue(&self) {
        let state = self.ctl.load().state();
        if state >= RunState::Stop {
            self.drain_while(|| true, false);
        } else if self.is_stranded() && !self.retry_later(state) && self.ctl.load().workers() == 0 {
            self.drain_while(|| self.ctl.load().workers() == 0, false);
        }
    }

    fn retry_later(&self, state: RunState) -> bool {
        if self.ensure_watchdog().is_err() {
            return false;
        }
        let mut rescue = self.watchdog.rescue.lock();
        if !rescue.is_planned {
            // A running pool tries for ever. One that has been shut down must end.
            if state != RunState::Running && rescue.delay == LAST_RESCUE_DELAY {
                return false;
            }
            *rescue =
                Rescue { is_planned: true, delay: (rescue.delay * 2).clamp(FIRST_RESCUE_DELAY, LAST_RESCUE_DELAY) };
            self.watchdog.alarms.set(Deadline::after(rescue.delay), Alarm::Rescue);
        }
        true
    }
}
