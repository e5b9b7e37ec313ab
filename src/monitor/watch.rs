//! The monitor's hold on one pool.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::cpu::CpuLimits;
use super::listener::{Listener, Notice};
use super::stacks::{self, StackSampler};
use super::thread::{LONGEST_ROUND, Source};
use super::tracker::Tracker;
use super::{executor, now, sampler};
use crate::diagnosis::{Past, needs_samples};
use crate::engine::helper::emit_later;
use crate::engine::reconfigure::set_effective_threads;
use crate::engine::{Engine, evidence, watch};
use crate::event::EventKind;
use crate::label::RunState;
use crate::snapshot::{Sample, WorkerSamples};
use crate::stacks::StackReader;
use crate::stats::FindingStats;

pub(super) struct Watch {
    engine: Weak<Engine>,
    listener: Arc<dyn Listener>,
    state: Mutex<State>,
    /// `None` until the first tick, and once the pool is freed.
    tracker: Mutex<Option<Box<Tracker>>>,
    /// `None` unless a finding needs stacks.
    stacks: Mutex<Option<StackSampler>>,
    wants_more_samples: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Idle, so the thread does not have it.
    Resting,
    /// It got work at this time, and has had no tick since.
    Woken(Duration),
    Watched,
    /// Its settings say not to watch it.
    Off,
    /// They have just changed. What it did meanwhile is unknown, so its past begins afresh.
    SwitchedOn,
}

impl Watch {
    pub(super) fn new(engine: &Arc<Engine>, listener: Arc<dyn Listener>) -> Self {
        let state = if evidence::is_monitored(engine) { State::Resting } else { State::Off };
        Self {
            engine: Arc::downgrade(engine),
            listener,
            state: Mutex::new(state),
            tracker: Mutex::new(None),
            stacks: Mutex::new(None),
            wants_more_samples: false.into(),
        }
    }

    pub(super) fn engine(&self) -> Option<Borrowed> {
        self.engine.upgrade().map(|engine| Borrowed(Some(engine)))
    }

    /// True if the thread does not have it, and must now be given it.
    pub(super) fn wake(&self) -> bool {
        let mut state = self.state.lock();
        match *state {
            State::Resting => *state = State::Woken(now()),
            State::Off => *state = State::SwitchedOn,
            State::Woken(_) | State::SwitchedOn | State::Watched => return false,
        }
        true
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Tracker) -> T) -> Option<T> {
        self.tracker.lock().as_deref().map(read)
    }

    /// Reads only if the last tick was a moment ago.
    pub(super) fn read_fresh<T>(&self, read: impl FnOnce(&Tracker) -> T) -> Option<T> {
        let is_fresh = |tracker: &&Tracker| now().saturating_sub(tracker.past.at()) < 2 * LONGEST_ROUND;
        self.tracker.lock().as_deref().filter(is_fresh).map(read)
    }

    pub(super) fn history(&self, engine: &Engine) -> Option<Vec<super::Point>> {
        let (state, threads) = (*self.state.lock(), evidence::threads(engine));
        self.read(|tracker| match state {
            State::Resting => tracker.history.points(now(), threads),
            State::Woken(at) => tracker.history.points(at, threads),
            _ => tracker.history.points(tracker.past.at(), threads),
        })
    }

    pub(super) fn free(&self) -> FindingStats {
        let Some(mut tracker) = self.tracker.lock().take() else { return FindingStats::default() };
        tracker.stop();
        if let Some(notice) = Notice::if_due(&mut tracker) {
            notice.send(&*self.listener, &|| tracker.points());
        }
        tracker.stats()
    }

    fn tell_listener(&self) {
        let notice = self.tracker.lock().as_deref_mut().and_then(Notice::if_due);
        if let Some(notice) = notice {
            notice.send(&*self.listener, &|| self.read(Tracker::points).unwrap_or_default());
        }
    }

    fn add_samples(&self, round: WorkerSamples) {
        if let Some(tracker) = self.tracker.lock().as_mut() {
            tracker.add_samples(round);
        }
    }

    pub(super) fn stack_reader(&self) -> Option<Arc<Mutex<StackReader>>> {
        self.stacks.lock().as_ref().map(StackSampler::reader)
    }

    /// True if the thread is to let go. The hook may be called at any point in this, and then hands the pool over anew.
    fn try_rest(&self, engine: &Engine) -> bool {
        *self.state.lock() = State::Resting;
        watch::try_unwatch(engine) || !self.wake()
    }

    /// Ends what is open. True if it has been switched on again meanwhile.
    fn switch_off(&self, engine: &Engine) -> bool {
        let events = self.tracker.lock().as_mut().map(|tracker| tracker.stop());
        self.tell_listener();
        events.into_iter().flatten().for_each(|event| emit_later(engine, event));
        (*self.state.lock(), *self.stacks.lock()) = (State::Off, None);
        evidence::is_monitored(engine) && self.wake()
    }
}

impl Source for Watch {
    fn wants_more_samples(&self) -> bool {
        self.wants_more_samples.load(Relaxed)
    }

    fn sample_workers(&self) -> usize {
        let Some(engine) = self.engine() else { return 0 };
        let round = sampler::workers(&engine);
        let count = round.workers;
        self.add_samples(round);
        count
    }

    fn are_stacks_due(&self) -> bool {
        let codes = self.read(Tracker::needing_stacks).unwrap_or_default();
        !codes.is_empty() && self.stacks.lock().get_or_insert_with(StackSampler::new).is_due(codes)
    }

    fn read_stacks(&self) {
        let (Some(reader), Some(engine), start) = (self.stack_reader(), self.engine(), now()) else { return };
        // A reading that panics is counted too, or its finding would never begin.
        let round = catch_unwind(AssertUnwindSafe(move || {
            let mut reader = reader.lock();
            let (mut round, threads) = stacks::read(&engine, &mut reader, sampler::WORKERS_AT_ONCE);
            stacks::look_for_holders(&mut reader, &mut round, &threads);
            round
        }));
        // If the findings have ended meanwhile, so has the sampler, and these stacks say nothing of the next ones.
        if let Some(sampler) = &mut *self.stacks.lock() {
            sampler.count_reading(start);
            self.add_samples(round.unwrap_or_else(|panic| resume_unwind(panic)));
        }
    }

    fn tick(&self, limits: &mut CpuLimits) -> bool {
        let Some(engine) = self.engine() else { return false };
        let stacks_read_for = self.stacks.lock().as_ref().map(StackSampler::read_for).unwrap_or_default();
        let mut sample = Sample { since_last_tick: evidence::take_news(&engine), ..sampler::pool(&engine) };
        let pool = &sample.pool;
        if !pool.config.monitor {
            return self.switch_off(&engine);
        }
        let state = std::mem::replace(&mut *self.state.lock(), State::Watched);
        let mut guard = self.tracker.lock();
        let start = if let State::Woken(at) = state { at } else { pool.at };
        let tracker = guard.get_or_insert_with(|| Box::new(Tracker::new(Past::new(start))));
        match state {
            State::Woken(at) => tracker.past.rest_until(at),
            State::SwitchedOn => tracker.past = Past::beginning_with(pool),
            _ => {}
        }
        tracker.stacks_read_for = Some(stacks_read_for);
        tracker.record(&sample);
        let (needs_detail, needs_samples) = (tracker.needs_detail(pool), needs_samples(pool, &tracker.past));
        let is_behind = tracker.past.ticks().take(2).any(|tick| tick.is_behind || tick.is_slow);
        // The OS is asked with the lock let go, so that a scrape does not wait for it.
        drop(guard);
        if needs_detail {
            sampler::add_detail(&engine, &mut sample);
        }
        if needs_samples {
            self.add_samples(sampler::workers(&engine));
        }
        sample.cpu = limits.of(&sample.pool);
        self.wants_more_samples.store(needs_samples && is_behind, Relaxed);

        let mut guard = self.tracker.lock();
        let Some(tracker) = guard.as_mut() else { return false };
        tracker.troubled_executors = if needs_detail { executor::troubled(None) } else { Vec::new() };
        let (pool, mut actions) = (&sample.pool, tracker.judge(&sample));
        if pool.state == RunState::Terminated {
            // The pool's last event has been sent, and stands for the end of every finding.
            (actions.events, _) = (Vec::new(), tracker.stop());
        }
        let may_rest = pool.state == RunState::Terminated || tracker.is_at_rest(pool);
        let needs_stacks = !tracker.needing_stacks().is_empty();
        drop(guard);
        self.tell_listener();
        self.stacks.lock().take_if(|_| !needs_stacks);
        if let Some((wanted, reason)) = actions.resize {
            let resized = set_effective_threads(&engine, wanted);
            actions.events.extend(resized.map(|(from, to)| EventKind::Resized { from, to, reason }));
        }
        actions.events.into_iter().for_each(|event| emit_later(&engine, event));
        !(may_rest && self.try_rest(&engine))
    }
}

/// A pool that the monitor is looking at, and does not own.
///
/// If its owners let go meanwhile, freeing it falls to the monitor. That runs the destructors of its observers, which may
/// block, so it is done on a thread of its own.
pub(super) struct Borrowed(Option<Arc<Engine>>);

impl Deref for Borrowed {
    type Target = Arc<Engine>;

    fn deref(&self) -> &Arc<Engine> {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Some(last) = self.0.take().and_then(Arc::into_inner).map(Box::new) {
            // With no thread to be had, it is freed here after all.
            _ = evidence::thread_to_free(&last).spawn(move || drop(last));
        }
    }
}
