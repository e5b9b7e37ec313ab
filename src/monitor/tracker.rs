//! All that the monitor keeps for one source: a pool, or a watched executor. It is fed samples and reads no clock, so tests can play a pool through it.

use std::time::Duration;

use super::active::ActiveFindings;
use super::episode::Episodes;
use super::history::{History, Point};
use super::listener::Heard;
use crate::config::Growth;
use crate::diagnosis::executor::{ExecutorEvidence, ExecutorSample, TroubledExecutor, point_to_executors};
use crate::diagnosis::thresholds::saturation::SAMPLED;
use crate::diagnosis::{self, Cause, Controller, Diagnosis, Evidence, Finding, Memory, Past, Size, Tick};
use crate::event::EventKind;
use crate::label::{FindingCode, Label, ResizeReason, RunState};
use crate::snapshot::{Sample, Snapshot, WorkerSamples};
use crate::stats::FindingStats;

#[derive(Debug)]
pub(super) struct Tracker {
    pub(super) past: Past,
    pub(super) memory: Memory,
    pub(super) history: History,
    pub(super) episodes: Episodes,
    pub(super) active: ActiveFindings,
    /// What the findings that hold say of more threads.
    pub(super) size: Size,
    /// How long each code has held, in all.
    pub(super) time_by_code: [Duration; FindingCode::ALL.len()],
    pub(super) heard: Heard,
    /// Those that its threads may be waiting for, as of this tick.
    pub(super) troubled_executors: Vec<TroubledExecutor>,
    /// No other finding that shows stacks begins, since they can change what it says. `None` holds none back.
    pub(super) stacks_read_for: Option<Vec<FindingCode>>,
    controller: Controller,
    #[cfg(test)]
    tap: super::tests::tap::Tap,
}

/// What the monitor is to do for a pool.
#[derive(Debug, Default)]
pub(super) struct Actions {
    pub(super) events: Vec<EventKind>,
    pub(super) resize: Option<(usize, ResizeReason)>,
}

impl Tracker {
    pub(super) fn new(past: Past) -> Self {
        Self {
            history: History::new(past.at()),
            past,
            memory: Memory::default(),
            episodes: Episodes::default(),
            active: ActiveFindings::default(),
            size: Size::Unmeasured,
            time_by_code: [Duration::ZERO; FindingCode::ALL.len()],
            troubled_executors: Vec::new(),
            stacks_read_for: None,
            heard: Heard::default(),
            controller: Controller::default(),
            #[cfg(test)]
            tap: Default::default(),
        }
    }

    /// The first half of a tick, which needs no detail.
    pub(super) fn record(&mut self, sample: &Sample) {
        let tick = self.past.record(&sample.pool, &sample.since_last_tick);
        self.history.record(&tick, &sample.pool);
        self.count_time(&tick);
    }

    fn count_time(&mut self, tick: &Tick) {
        self.active.begun().for_each(|cause| self.time_by_code[cause.code().index()] += tick.length);
    }

    pub(super) fn needs_detail(&self, pool: &Snapshot) -> bool {
        !self.active.is_empty() || diagnosis::needs_judging(pool, &self.past)
    }

    pub(super) fn add_samples(&mut self, round: WorkerSamples) {
        #[cfg(test)]
        self.tap.add_samples(&round);
        self.past.add_samples(round);
    }

    /// The second half. The pool has its detail if it needs it.
    pub(super) fn judge(&mut self, sample: &Sample) -> Actions {
        #[cfg(test)]
        self.tap.add_tick(sample);
        let (pool, now) = (&sample.pool, self.past.at());
        let evidence = Evidence::new(sample, &self.past, &self.memory, SAMPLED);
        let mut diagnosis = if self.needs_detail(pool) { diagnosis::judge(&evidence) } else { Diagnosis::default() };
        point_to_executors(&mut diagnosis.causes, &self.past, &self.troubled_executors);
        let adapts = pool.config.growth == Growth::Adaptive && pool.state <= RunState::Shutdown;
        let resize = adapts.then(|| self.controller.step(&evidence)).flatten();
        self.memory = Memory::after(&evidence, &diagnosis);

        let may_begin = |code: FindingCode| {
            !code.row().has_stacks || self.stacks_read_for.as_ref().is_none_or(|read| read.contains(&code))
        };
        let events = self.active.update(diagnosis.causes, now, may_begin);
        let measured = match diagnosis.size {
            // Findings that linger keep their size, until the pool has been given it.
            Size::Unmeasured if !self.active.is_empty() && self.size.threads() > Some(pool.threads) => {
                self.size.clone()
            }
            measured => self.controller.correct(measured, now),
        };
        self.size = diagnosis::size_beside(self.active.all().map(Cause::code), measured);
        self.episodes.record(&self.past, self.active.seen_at(now), &self.size, pool.config.expect_backlog);
        if self.needing_stacks().is_empty() {
            self.past.forget_stacks();
        }
        Actions { events, resize }
    }

    /// A whole tick of a watched executor.
    pub(super) fn follow_executor(&mut self, sample: &ExecutorSample, mut tick: Tick) {
        // A runtime that nobody drives looks blocked too, so only what a rule has borne out is shown.
        if !self.active.is_empty() {
            tick.flow.busy = (sample.blocked_since(tick.start()) * tick.length.as_secs_f64()) as f32;
        }
        self.past.add_tick(tick);
        self.history.record_executor(&tick, sample.workers);
        self.count_time(&tick);
        let mut causes = diagnosis::judge_executor(&ExecutorEvidence { sample, past: &self.past });
        point_to_executors(&mut causes, &self.past, &self.troubled_executors);
        self.active.update(causes, sample.at, |_| true);
        self.episodes.record(&self.past, self.active.seen_at(sample.at), &self.size, false);
    }

    /// Those that have begun.
    pub(super) fn findings(&self) -> Vec<Finding> {
        diagnosis::publish(self.active.begun().map(|cause| (cause, &self.size)))
    }

    /// Stacks are read for a finding in the tick before it is due, so that it begins on time. A healthy pool has none.
    pub(super) fn needing_stacks(&self) -> Vec<FindingCode> {
        let tick = self.past.ticks().next().map(|tick| tick.length).unwrap_or_default();
        self.active.needing_stacks(self.past.at() + tick)
    }

    /// Up to the last tick.
    pub(super) fn points(&self) -> Vec<Point> {
        self.history.points(self.past.at(), usize::MAX)
    }

    pub(super) fn stats(&self) -> FindingStats {
        let active = self.active.begun();
        FindingStats {
            suggested_threads: self.size.suggested_threads().filter(|_| active.clone().any(Cause::takes_a_size)),
            active: active.map(|cause| (cause.code(), cause.task().unwrap_or_default().to_owned())).collect(),
            time_by_code: self.time_by_code,
        }
    }

    /// Ends whatever is open, and returns the events of that.
    pub(super) fn stop(&mut self) -> Vec<EventKind> {
        self.episodes.close();
        self.past.forget_stacks();
        self.active.end_all()
    }

    /// Whether nothing would be missed if the pool were left alone until its next task.
    pub(super) fn is_at_rest(&self, pool: &Snapshot) -> bool {
        let was_idle = self.past.ticks().next().is_some_and(|tick| tick.flow.arrived == 0 && tick.flow.finished == 0);
        let has_surplus = pool.config.growth == Growth::Adaptive && pool.size > pool.config.core_threads.max(1);
        let is_open = !self.active.is_empty() || self.episodes.is_open() || !pool.starting.is_empty();
        pool.is_idle() && was_idle && !is_open && !has_surplus && pool.state == RunState::Running
    }
}
