//! A worker's life between tasks: Java's `getTask` and `processWorkerExit`.

use std::sync::Arc;
use std::time::Instant;

use super::Core;
use super::crew::Worker;
use super::idle::Sleeper;
use super::lifecycle::Hold;
use crate::clock::Stamp;
use crate::event::{EventKind, Posted};
use crate::label::{ExitReason, IdleAction, RunState};
use crate::raw::{ThreadProbe, sharpen_this_threads_timers};
use crate::sync::{Deadline, now, spin_until, yield_now};
use crate::task::Entry;

/// What only the worker's own thread knows.
pub(super) struct Shift<'a> {
    pub(super) core: &'a Core,
    pub(super) worker: &'a Arc<Worker>,
    sleeper: Arc<Sleeper>,
    /// Whether the gate counts it as free.
    pub(super) is_free: bool,
    is_searching: bool,
    /// When the last task ended, if nothing has happened since.
    pub(super) fresh_stamp: Option<Stamp>,
    /// When it ran out of work, until it has some again.
    pub(super) idle_since: Option<Stamp>,
    /// Whether work has been coming soon enough to be worth spinning for.
    pub(super) should_spin: bool,
    /// How many tasks it has taken since it last had none.
    pub(super) streak: u64,
    /// When its keep-alive began to run.
    pub(super) timed_since: Option<Instant>,
    pub(super) last_sample: Stamp,
}

impl Core {
    /// The body of a worker's thread. `first` has been claimed for it.
    pub(super) fn work(&self, worker: &Arc<Worker>, first: Option<Entry>) {
        self.id.adopt_this_thread();
        if let Some(probe) = ThreadProbe::of_this_thread() {
            worker.probe.get_or_init(|| probe);
        }
        if self.timer.is_some() {
            sharpen_this_threads_timers();
        }
        let _occupied = worker.seat.occupy();
        let mut shift = Shift {
            core: self,
            worker,
            sleeper: Sleeper::this_thread(),
            is_free: first.is_none(),
            is_searching: false,
            fresh_stamp: None,
            idle_since: None,
            should_spin: true,
            streak: 0,
            timed_since: None,
            last_sample: Stamp::default(),
        };
        if first.is_none_or(|entry| shift.run_first(entry).is_continue()) {
            shift.take_tasks();
        }
        self.reap();
    }

    /// Why a worker should leave now, keep-alive apart.
    pub(super) fn reason_to_exit(&self) -> Option<ExitReason> {
        let ctl = self.ctl.load();
        if ctl.state() >= RunState::Stop || !ctl.is_running() && !self.has_work() {
            Some(ExitReason::Shutdown)
        } else {
            (ctl.workers() > self.limits.load().max()).then_some(ExitReason::Resized)
        }
    }

    fn keep_alive_from(&self, start: Option<Instant>) -> Deadline {
        start.map_or(Deadline::Never, |start| Deadline::from_start(start, self.limits.keep_alive()))
    }
}

impl Shift<'_> {
    /// Returns once the worker has exited.
    fn take_tasks(&mut self) {
        let core = self.core;
        loop {
            let ctl = core.ctl.load();
            if (!ctl.is_running() || ctl.workers() > core.limits.load().max()) && self.exit_if_due() {
                return;
            }
            if core.timer.is_some() {
                self.promote_due();
            }
            let flow = core.queue.pop_in_place(|next| self.claim_and_run(next));
            if flow.map_or_else(|| self.idle_until_timeout() && self.time_out(), |flow| flow.is_break()) {
                return;
            }
        }
    }

    #[cold]
    fn exit_if_due(&mut self) -> bool {
        let core = self.core;
        let Some(reason) = core.reason_to_exit() else { return false };
        let floor = || if reason == ExitReason::Resized { core.limits.load().max() } else { 0 };
        self.try_exit(reason, floor) || {
            // A hand-off has been promised to it, and is about to be pushed.
            yield_now();
            false
        }
    }

    fn promote_due(&mut self) {
        let news = self.core.promote_batch();
        if !news.is_empty() {
            self.stop_searching();
            self.core.announce(news);
        }
    }

    /// False if spinning for work would not pay, or if another worker is at it.
    pub(super) fn begin_search(&mut self) -> bool {
        self.is_searching = self.is_searching || self.should_spin && self.core.idle.try_begin_search();
        self.is_searching && self.should_spin
    }

    /// Comes before any user code (the wake-up protocol's rule 3). True if it went to wake a successor.
    #[inline]
    pub(super) fn stop_searching(&mut self) -> bool {
        let core = self.core;
        let work_remains = || !core.queue.is_empty() || core.timer.as_ref().is_some_and(|timer| timer.is_unwatched());
        std::mem::take(&mut self.is_searching) && core.idle.end_search(work_remains)
    }

    /// False if it was free already. Otherwise `offer_room` must follow.
    pub(super) fn become_free(&mut self) -> bool {
        let was_free = std::mem::replace(&mut self.is_free, true);
        if !was_free {
            self.core.gate.add_free_worker();
        }
        !was_free
    }

    /// True if a submitter was waiting.
    #[inline]
    pub(super) fn offer_room(&mut self) -> bool {
        let is_wanted = self.core.room.is_wanted();
        if is_wanted {
            self.stop_searching();
            self.fresh_stamp = None;
            self.core.room.wake_heads(&self.core.shield);
        }
        is_wanted
    }

    /// Waits until there may be something to do. True if the keep-alive ran out instead.
    #[inline(never)]
    fn idle_until_timeout(&mut self) -> bool {
        let core = self.core;
        let last_end = self.fresh_stamp.take();
        self.idle_since.get_or_insert_with(|| last_end.unwrap_or_else(|| core.clock.now()));
        core.notice_if_at_rest();
        if self.begin_search() && spin_until(|| !core.queue.is_empty()) {
            return false;
        }
        if self.become_free() {
            self.offer_room();
        }
        core.idle.lie_down(&self.sleeper, self.is_searching);
        // From here on, whoever changes what is read below also wakes this worker.
        let timed_out = core.queue.is_empty() && core.reason_to_exit().is_none() && self.sleep();
        core.idle.get_up(&self.sleeper);
        self.is_searching = true;
        timed_out
    }

    fn sleep(&mut self) -> bool {
        let core = self.core;
        let is_timed = core.ctl.load().workers() > core.limits.load().permanent();
        self.timed_since = is_timed.then(|| self.timed_since.unwrap_or_else(now));
        let keep_alive = core.keep_alive_from(self.timed_since);
        let watch = core.timer.as_ref().and_then(|timer| timer.watch());
        let until = watch.as_ref().map_or(keep_alive, |watch| watch.deadline().min(keep_alive));
        until.park_until(|| self.sleeper.is_woken().then_some(())).is_none() && keep_alive.has_passed()
    }

    /// True if the worker has retired.
    fn time_out(&mut self) -> bool {
        let (core, since) = (self.core, self.timed_since.take());
        self.should_spin = false;
        let floor = || match core.keep_alive_from(since).has_passed() {
            true => core.limits.load().permanent(),
            false => core.limits.load().max(),
        };
        self.try_exit(ExitReason::Idle, floor) || {
            core.announce([self.record_timeout(IdleAction::Kept)]);
            false
        }
    }

    fn record_timeout(&self, action: IdleAction) -> Posted {
        self.core.ledger.rare().worker_idle_timeouts.count(action);
        self.core.hub.post(EventKind::WorkerIdleTimeout { thread: self.worker.name.clone(), action })
    }

    /// After a task's panic. False if no replacement could start, and this thread carries on.
    #[cold]
    pub(super) fn exit_after_panic(&mut self) -> bool {
        let core = self.core;
        let is_ending = core.reason_to_exit() == Some(ExitReason::Shutdown);
        let floor = || if is_ending { 0 } else { core.limits.load().max() };
        self.try_exit(ExitReason::Panic, floor) || core.replace_worker(self.worker)
    }

    /// Exits, unless that would leave fewer than `floor` workers, or a task with nobody to run it. The floor is
    /// asked for more than once, since the settings may change at any point on the way out.
    fn try_exit(&mut self, reason: ExitReason, floor: impl Fn() -> usize) -> bool {
        self.stop_searching();
        self.fresh_stamp = None;
        let core = self.core;
        let mut crew = core.crew.lock();
        if core.ctl.load().workers() <= floor() || !self.give_up_place(reason, floor) {
            drop(crew);
            self.offer_room();
            return false;
        }
        let timeout = (reason == ExitReason::Idle).then(|| self.record_timeout(IdleAction::Retired));
        let exit = core.record_exit(&mut crew, self.worker, reason, false);
        drop(crew);
        let _hold = Hold(core);
        core.room.wake_heads(&core.shield);
        core.announce(timeout.into_iter().chain([exit]));
        core.notice_if_at_rest();
        true
    }

    /// Under the crew's lock. On success the worker's place has become a hold.
    fn give_up_place(&self, reason: ExitReason, floor: impl Fn() -> usize) -> bool {
        let (core, limits) = (self.core, self.core.limits.load());
        let may_be_promised = limits.uses_credit() && reason != ExitReason::Shutdown;
        match self.is_free {
            true if may_be_promised && !core.gate.try_remove_free_worker() => return false,
            true if !may_be_promised => core.gate.remove_free_worker(),
            _ => {}
        }
        // Read after the release: whoever adds work or changes the settings reads the count of workers afterwards.
        let is_needed = || match reason {
            ExitReason::Idle => {
                let has_timed_work = core.timer.as_ref().is_some_and(|timer| timer.has_outstanding());
                has_timed_work && !core.gate.has_free_worker() || core.gate.has_unclaimed()
            }
            _ => floor() == 0 && core.ctl.load().state() == RunState::Shutdown && core.has_work(),
        };
        let stays = !core.ctl.release_worker_above(floor())
            || core.ctl.retake_worker(floor())
            || is_needed() && core.ctl.retake_worker(limits.max());
        if stays && self.is_free {
            core.gate.add_free_worker();
        }
        !stays
    }
}
