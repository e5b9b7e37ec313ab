//! Moving a pool through the states that [`ctl`](super::ctl) draws.
//!
//! Nobody waits to end a pool. Instead, whoever takes away a reason for it to go on (a worker, a hold, a pending task)
//! calls [`Core::try_terminate`] afterwards, and the last of them ends it.

use super::{Core, TerminatedHook};
use crate::callback::Hook;
use crate::event::{EventKind, Posted};
use crate::label::RunState;
use crate::sync::Mutex;
use crate::task::Task;

pub(super) struct Lifecycle {
    /// Makes a change of state, its count and its event's number one step.
    changing: Mutex<()>,
    on_terminated: Mutex<Vec<TerminatedHook>>,
}

impl Lifecycle {
    pub(super) fn new(on_terminated: Vec<TerminatedHook>) -> Self {
        Self { changing: Mutex::new(()), on_terminated: Mutex::new(on_terminated) }
    }
}

/// Owns one of the control word's holds. Drop it outside any lock.
pub(super) struct Hold<'a>(pub(super) &'a Core);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.ctl.remove_hold();
        self.0.try_terminate();
    }
}

impl Core {
    /// The state, once the move to it has been counted.
    pub(crate) fn state(&self) -> RunState {
        let _changing = self.lifecycle.changing.lock();
        self.ctl.load().state()
    }

    pub(super) fn hold(&self) -> Hold<'_> {
        self.ctl.add_hold();
        Hold(self)
    }

    fn advance(&self, to: RunState) -> Option<Posted> {
        let _changing = self.lifecycle.changing.lock();
        let from = self.ctl.advance(to)?;
        self.ledger.count_transition(from, to);
        Some(self.hub.post(EventKind::StateChanged { from, to }))
    }

    pub(crate) fn shutdown(&self) {
        let _hold = self.hold();
        let Some(posted) = self.advance(RunState::Shutdown) else { return };
        self.idle.wake_all();
        self.room.wake_all(&self.shield);
        self.announce([posted]);
        self.cancel_timed_work_at_shutdown();
    }

    pub(crate) fn shutdown_now(&self) -> Vec<Task> {
        let _hold = self.hold();
        let posted = self.advance(RunState::Stop);
        self.crew.lock().workers().for_each(|worker| worker.seat.interrupt_for_good());
        self.idle.wake_all();
        self.room.wake_all(&self.shield);
        self.announce(posted);
        self.drain_while(|| true, true)
    }

    /// Whether anything is still to be run.
    pub(super) fn has_work(&self) -> bool {
        // In the direction that tasks move, so that none slips between the two reads.
        self.timer.as_ref().is_some_and(|timer| timer.has_outstanding()) || self.gate.pending() > 0
    }

    #[inline]
    pub(super) fn try_terminate(&self) {
        if !self.ctl.load().is_running() {
            self.terminate_if_done();
        }
    }

    fn terminate_if_done(&self) {
        let workers = self.ctl.load().workers();
        if self.has_work() {
            return;
        }
        if workers > 0 {
            // They may have parked while there was still work on its way.
            return self.idle.wake_all();
        }
        let Some(posted) = self.advance(RunState::Tidying) else { return };
        let _in_hook = self.id.enter(Hook::Terminated);
        self.announce([posted]);
        self.purge();
        self.forget_stopped_jobs();
        let hooks = std::mem::take(&mut *self.lifecycle.on_terminated.lock());
        for hook in hooks {
            self.shield.call(hook);
        }
        self.announce(self.advance(RunState::Terminated));
        self.hub.end();
        self.watchdog.alarms.close();
        self.waits.declare_ended(&self.shield);
    }
}
