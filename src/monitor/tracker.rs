//! All that the monitor keeps for one pool. It is fed snapshots and reads no clock, so tests can play a pool through it.

use std::time::Duration;

use super::active::ActiveFindings;
use super::episode::Episodes;
use super::history::History;
use crate::config::Growth;
use crate::diagnosis::{self, Cause, Controller, Evidence, Finding, Past, Sample, Size};
use crate::event::EventKind;
use crate::label::{FindingCode, Label, ResizeReason, RunState};
use crate::raw::Cores;
use crate::snapshot::{News, Snapshot};
use crate::stats::FindingStats;

/// Saturation is judged on this much of the past.
const SAMPLED: Duration = Duration::from_millis(1_100);
/// The runs that a stall held up stay among the recent ones for this long.
const STALL_ECHO: Duration = Duration::from_secs(6);

#[derive(Debug)]
pub(super) struct Tracker {
    pub(super) past: Past,
    pub(super) history: History,
    pub(super) episodes: Episodes,
    pub(super) active: ActiveFindings,
    /// What the last verdict said of more threads.
    pub(super) size: Size,
    /// How long each code has held, in all.
    pub(super) time_by_code: [Duration; FindingCode::ALL.len()],
    advised: Option<usize>,
    last_stall: Option<Duration>,
    controller: Controller,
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
            episodes: Episodes::default(),
            active: ActiveFindings::default(),
            size: Size::Unmeasured,
            time_by_code: [Duration::ZERO; FindingCode::ALL.len()],
            advised: None,
            last_stall: None,
            controller: Controller::default(),
        }
    }

    /// The first half of a tick, which needs no detail.
    pub(super) fn record(&mut self, pool: &Snapshot, news: News) {
        let tick = self.past.record(pool, news);
        self.history.record(&tick, pool);
        self.active.findings().for_each(|finding| self.time_by_code[finding.code.index()] += tick.length);
    }

    pub(super) fn needs_detail(&self, pool: &Snapshot) -> bool {
        !self.active.is_empty() || diagnosis::needs_judging(pool, &self.past)
    }

    /// The second half. `pool` has its detail if it needs it.
    pub(super) fn judge(&mut self, pool: &Snapshot, others: &[Snapshot], cores: Cores) -> Actions {
        let (now, is_judged) = (self.past.at(), self.needs_detail(pool));
        let evidence = Evidence {
            pool,
            past: &self.past,
            others,
            cores,
            advised: self.advised,
            growth_failed: self.controller.growth_failed(now),
            has_stalled: self.last_stall.is_some_and(|last| now - last < STALL_ECHO),
        };
        let (seen, size) = if is_judged { verdict(&evidence) } else { Default::default() };
        let has = |code| seen.iter().any(|cause: &Cause| cause.finding.code == code);
        let is_stopped =
            [FindingCode::Stalled, FindingCode::SelfDeadlock, FindingCode::PoolDeadlock].into_iter().any(has);
        let adapts = pool.config.growth == Growth::Adaptive && pool.state <= RunState::Shutdown;
        let resize = adapts.then(|| self.controller.step(&evidence, is_stopped)).flatten();
        self.last_stall = is_stopped.then_some(now).or(self.last_stall);

        let events = self.active.update(seen, now);
        self.advised = size.threads().or(self.advised).filter(|_| !self.active.is_empty());
        let (advised, is_useless) = (self.advised, matches!(size, Size::NoCure(_) | Size::Obstructed(_)));
        self.active.withdraw_sizes(|size| Some(size) == advised && size > pool.threads && !is_useless);
        self.size = size;
        self.episodes.record(&self.past, self.active.seen_at(now), pool.config.expect_backlog);
        Actions { events, resize }
    }

    pub(super) fn stats(&self) -> FindingStats {
        let culprit =
            |finding: &Finding| finding.culprits.first().map(|culprit| culprit.name.clone()).unwrap_or_default();
        FindingStats {
            active: self.active.findings().map(|finding| (finding.code, culprit(finding))).collect(),
            time_by_code: self.time_by_code,
            suggested_threads: self.active.findings().find_map(|finding| finding.suggested_threads),
        }
    }

    /// Ends whatever is open, and returns the events of that.
    pub(super) fn stop(&mut self) -> Vec<EventKind> {
        self.episodes.close();
        self.active.end_all()
    }

    /// Whether nothing would be missed if the pool were left alone until its next task.
    pub(super) fn is_at_rest(&self, pool: &Snapshot) -> bool {
        let was_idle = self.past.ticks().next().is_some_and(|tick| tick.flow.arrived == 0 && tick.flow.finished == 0);
        let has_surplus = pool.config.growth == Growth::Adaptive && pool.size > pool.config.core_threads.max(1);
        let is_open = !self.active.is_empty() || self.episodes.is_open();
        pool.is_idle() && was_idle && !is_open && !has_surplus && pool.state == RunState::Running
    }
}

fn verdict(evidence: &Evidence) -> (Vec<Cause>, Size) {
    let deadlock = diagnosis::deadlock(evidence);
    let verdict = diagnosis::causes(evidence, deadlock.is_some());
    let sample = Sample::of(evidence.past, SAMPLED).filter(|_| !evidence.pool.is_idle());
    // The monitor can afford to wait for a measured size, and a guess would drift.
    let size = match &verdict.size {
        Size::Unmeasured => &Size::NoCure("the trouble is too new, or too brief, to measure"),
        measured => measured,
    };
    let symptoms = diagnosis::symptoms(evidence, sample.as_ref(), size, deadlock.is_some());
    let oldest_run = evidence.pool.tasks().next().map(|(_, task)| task.age).unwrap_or_default();
    let weight = evidence.pool.oldest_wait.max(oldest_run).as_secs_f64();
    let at_one_moment = deadlock.into_iter().chain(symptoms).map(|finding| Cause { finding, weight });
    (at_one_moment.chain(verdict.causes).collect(), verdict.size)
}
