//! The controller of [`Growth::Adaptive`](crate::Growth::Adaptive).
//!
//! It goes straight to the size that the measured work needs, and then checks that throughput followed:
//!
//! ```text
//! Steady ──behind, and threads may help──▶ Grown ──throughput followed, or caught up──▶ Steady
//!    │ ▲                                     └──it did not──▶ TakenBack ──▶ Steady, and no growth for a while,
//!    └─┘ calm, and too large: shrink                          unless throughput fell when the threads went
//! ```

use std::sync::Arc;
use std::time::Duration;

use super::past::{RECENT, Span};
use super::rules::{change, contention, stall, starvation};
use super::sizing::{HEADROOM, Need};
use super::{Evidence, Tick};
use crate::label::ResizeReason;

/// Long enough to measure, and to see a lock.
const BEHIND_BEFORE_GROWING: Duration = Duration::from_millis(700);
const CALM_BEFORE_SHRINKING: Duration = Duration::from_secs(3);
/// A backlog is given threads to be gone in about this many seconds.
const DRAIN: f64 = 2.0;
/// A step has paid if throughput rose by this share of the rise in busy threads.
const LEAST_RETURN: f64 = 0.25;
/// After a step that did not pay, doubling each time that it happens again.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(160);

#[derive(Debug, Default)]
pub(crate) struct Controller {
    phase: Phase,
    last_step: Duration,
    /// The size that it last set. Any other is the doing of new settings.
    size: usize,
    /// No growth until then, and for how long that was.
    pause: Option<(Duration, Duration)>,
    /// A size that fell behind, and the work that there was. It is not gone back to until there is clearly less.
    too_small: Option<(usize, f64)>,
}

#[derive(Debug, Default)]
enum Phase {
    #[default]
    Steady,
    Grown(Trial),
    TakenBack(Trial),
}

/// How things stood before a step.
#[derive(Debug)]
struct Trial {
    size: usize,
    busy: f64,
    throughput: f64,
    /// What a task of each name counts for, so that many short ones do not hide a few long ones.
    weights: Vec<(Arc<str>, f64)>,
    /// How long the new size needs to show.
    settling: Duration,
}

impl Trial {
    fn before(span: &Span, size: usize) -> Self {
        let weights: Vec<_> = span.loads.iter().map(|load| (load.now.name.clone(), load.run)).collect();
        let work = |load: &&super::past::Load| f64::from(load.flow.busy) >= 0.2 * f64::from(span.flow.busy);
        let longest = span.loads.iter().filter(work).map(|load| load.run).fold(0.0, f64::max);
        let settling = Duration::from_secs_f64(longest.min(30.0));
        // Each busy thread did a thread's worth of work at the run times that were measured.
        Self { size, busy: span.busy(), throughput: span.busy(), weights, settling }
    }

    /// In threads' worth of work, at the run times from before the step.
    fn throughput(&self, span: &Span) -> f64 {
        let weight = |name| self.weights.iter().find(|(known, _)| known == name).map(|(_, run)| *run);
        let work =
            span.loads.iter().map(|load| f64::from(load.flow.finished) * weight(&load.now.name).unwrap_or(load.run));
        work.sum::<f64>() / span.seconds
    }
}

impl Controller {
    /// Whether a step has lately been taken back, which shows that threads do not help.
    pub(crate) fn growth_failed(&self, now: Duration) -> bool {
        self.pause.is_some_and(|(until, _)| now < until)
    }

    /// The next size, if it should change. `is_stopped` says that the pool is deadlocked or stalled.
    pub(crate) fn step(&mut self, evidence: &Evidence, is_stopped: bool) -> Option<(usize, ResizeReason)> {
        let (pool, now) = (evidence.pool, evidence.past.at());
        if pool.size != self.size {
            *self = Self { size: pool.size, ..Self::default() };
        }
        let step = match std::mem::take(&mut self.phase) {
            Phase::Steady => self.grow(evidence, is_stopped).or_else(|| self.shrink(evidence)),
            Phase::Grown(trial) => self.check_growth(evidence, trial),
            Phase::TakenBack(trial) => self.check_retreat(evidence, trial),
        };
        let (least, most) = (pool.config.core_threads.max(1), pool.config.max_threads);
        let (size, reason) =
            step.map(|(size, reason)| (size.clamp(least, most), reason)).filter(|step| step.0 != pool.size)?;
        (self.size, self.last_step) = (size, now);
        Some((size, reason))
    }

    fn grow(&mut self, evidence: &Evidence, is_stopped: bool) -> Option<(usize, ResizeReason)> {
        let Evidence { pool, past, .. } = *evidence;
        let since_step = (past.at() - self.last_step).min(RECENT / 2);
        let behind: Duration =
            past.ticks_within(since_step).filter(|tick| tick.is_behind).map(|tick| tick.length).sum();
        let span = Span::of(pool, past, since_step, |tick| tick.is_behind)?;
        let is_full = span.busy() >= 0.6 * pool.size as f64 && past.ticks().next()?.is_behind;
        if behind < BEHIND_BEFORE_GROWING
            || !is_full
            || is_stopped
            || self.growth_failed(past.at())
            || pool.size >= pool.config.max_threads
        {
            return None;
        }
        let slowed = change::slowdowns(evidence, &span, true);
        let is_obstructed = contention::find(&span, !slowed.is_empty()).is_some()
            || starvation::find(evidence, &span, &slowed).is_some()
            || span.flow.finished == 0 && stall::silence(pool, past) >= BEHIND_BEFORE_GROWING;
        let need = Need::of(pool, &span, evidence.cores).filter(|_| !is_obstructed)?;
        let (size, enough) = (pool.size as f64, with_headroom(need.threads));
        let wanted = if need.threads >= 0.85 * size {
            enough.max((need.threads + need.backlog / DRAIN).min(1.8 * need.threads))
        } else if need.backlog > 1.5 * DRAIN * (size - need.threads) {
            (need.threads + need.backlog / DRAIN).min(2.0 * size)
        } else if need.backlog > DRAIN / 4.0 * (size - need.threads)
            || span.flow.overflow() + span.flow.expired == 0 && span.seconds < 1.5
        {
            // It is catching up as it is.
            return None;
        } else {
            // Enough on average, but work comes in lumps.
            1.5 * size
        };
        // Waiting submitters hide how much they would send, so only a bold step finds out.
        let wanted =
            if pool.blocked_submitters > 0 || span.flow.diverted > 0 { wanted.max(2.0 * size) } else { wanted };
        let wanted = Some((wanted.ceil() as usize).min(need.useful)).filter(|wanted| *wanted > pool.size)?;
        self.too_small = Some((pool.size, need.threads));
        self.phase = Phase::Grown(Trial::before(&span, pool.size));
        Some((wanted, ResizeReason::Demand))
    }

    /// The ticks since the runs that began at the last step have ended, once there are enough of them.
    fn since_settled<'a>(&self, &Evidence { pool, past, .. }: &Evidence<'a>, trial: &Trial) -> Option<Span<'a>> {
        let settled = (past.at() - self.last_step).checked_sub(trial.settling)?;
        Span::of(pool, past, settled, |_| true)
            .filter(|_| settled >= trial.settling.clamp(BEHIND_BEFORE_GROWING, RECENT))
    }

    fn check_growth(&mut self, evidence: &Evidence, trial: Trial) -> Option<(usize, ResizeReason)> {
        let Some(span) = self.since_settled(evidence, &trial) else {
            self.phase = Phase::Grown(trial);
            return None;
        };
        let (throughput, added) = (trial.throughput(&span), span.busy() - trial.busy);
        // If the new threads are mostly idle, the pool has caught up and nothing is in their way.
        let has_caught_up = !evidence.past.ticks().next()?.is_behind && span.busy() < 0.9 * self.size as f64;
        if has_caught_up || added < 0.5 || throughput - trial.throughput >= LEAST_RETURN * added {
            self.pause = None;
            return None;
        }
        let pause = self.pause.map_or(FIRST_PAUSE, |(_, last)| (2 * last).min(LONGEST_PAUSE));
        self.pause = Some((evidence.past.at() + pause, pause));
        self.too_small = None;
        let of_use = (trial.size as f64 * throughput / trial.throughput).round() as usize;
        let size = of_use.clamp(trial.size, self.size);
        self.phase = Phase::TakenBack(Trial { size: self.size, throughput, ..trial });
        Some((size, ResizeReason::NoGain))
    }

    /// Tasks that went on slowing during the trial make a good step look bad. Then taking it back costs throughput.
    fn check_retreat(&mut self, evidence: &Evidence, trial: Trial) -> Option<(usize, ResizeReason)> {
        match self.since_settled(evidence, &trial).filter(|_| evidence.pool.threads <= self.size) {
            None if self.growth_failed(evidence.past.at()) => self.phase = Phase::TakenBack(trial),
            Some(span) if trial.throughput(&span) < 0.7 * trial.throughput => self.pause = None,
            _ => {}
        }
        None
    }

    fn shrink(&mut self, evidence: &Evidence) -> Option<(usize, ResizeReason)> {
        let Evidence { pool, past, .. } = *evidence;
        let is_behind = |tick: &Tick| tick.is_behind;
        if past.at() - self.last_step < CALM_BEFORE_SHRINKING || past.ticks_within(CALM_BEFORE_SHRINKING).any(is_behind)
        {
            return None;
        }
        // The busier of the last moment and the last few seconds, so that a load that is rising is not cut short.
        let work = |time| Span::of(pool, past, time, |_| true).map(|span| span.busy());
        let work = work(CALM_BEFORE_SHRINKING)?.max(work(Duration::from_secs(1))?);
        self.too_small.take_if(|(_, then)| work < 0.7 * *then);
        let floor = self.too_small.map_or(0, |(size, _)| size + 1);
        let wanted = (with_headroom(work).ceil() as usize).max(floor).max(pool.config.core_threads);
        let is_worth_it = wanted <= pool.config.core_threads.max(1) || pool.size as f64 > 1.2 * wanted as f64 + 1.0;
        (wanted < pool.size && is_worth_it).then_some((wanted, ResizeReason::Surplus))
    }
}

/// Chance arrivals stray from their mean by its square root, which in a small pool is more than a share of it.
fn with_headroom(threads: f64) -> f64 {
    (threads * HEADROOM).max(threads + threads.sqrt())
}
