//! The controller of [`Growth::Adaptive`](crate::Growth::Adaptive).
//!
//! It goes straight to the size that the measured work needs, and then checks that throughput followed:
//!
//! ```text
//! Steady ──behind, and threads may help──▶ Grown ──throughput followed, or caught up──▶ Steady
//!    │ ▲                                     └──it did not──▶ TakenBack ──▶ Steady, and no growth for a while,
//!    └─┘ calm, and too large: shrink                          unless throughput fell when the threads went
//! ```
//!
//! While all workers are blocked there is no work to measure, so it tries a thread or two for what is queued.

use std::sync::Arc;
use std::time::Duration;

use super::past::Span;
use super::rules::{change, contention, stall, starvation};
use super::sizing::Need;
use super::thresholds::adaptive::*;
use super::thresholds::change::MATERIAL_SHARE;
use super::thresholds::size::{FULL, LEAST_RETURN};
use super::thresholds::{JUST_NOW, RECENT};
use super::{Evidence, Size, Tick};
use crate::label::ResizeReason;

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
    blockage: Option<Blockage>,
}

/// Workers that were blocked when another was first tried. It lasts for as long as any task is that old.
#[derive(Clone, Copy, Debug)]
struct Blockage {
    since: Duration,
    blocked: usize,
    tried: usize,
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
        let work = |load: &&super::past::Load| f64::from(load.flow.busy) >= MATERIAL_SHARE * f64::from(span.flow.busy);
        let longest = span.loads.iter().filter(work).map(|load| load.run).fold(0.0, f64::max);
        let settling = Duration::from_secs_f64(longest.min(LONGEST_SETTLING));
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
    fn growth_failed(&self, now: Duration) -> bool {
        self.pause.is_some_and(|(until, _)| now < until)
    }

    /// What is left of a measured size, given what has been tried.
    pub(crate) fn correct(&self, measured: Size, now: Duration) -> Size {
        match measured {
            Size::Cure(_) if self.growth_failed(now) => {
                Size::NoCure("more were just tried, and no more tasks finished".into())
            }
            measured => measured,
        }
    }

    /// The next size, if it should change.
    pub(crate) fn step(&mut self, evidence: &Evidence) -> Option<(usize, ResizeReason)> {
        let (pool, now) = (evidence.pool, evidence.past.at());
        if pool.size != self.size {
            *self = Self { size: pool.size, blockage: self.blockage, ..Self::default() };
        }
        self.blockage.take_if(|blockage| pool.oldest_run() < now - blockage.since);
        let step = match std::mem::take(&mut self.phase) {
            Phase::Steady => {
                self.grow(evidence).or_else(|| self.try_another(evidence)).or_else(|| self.shrink(evidence))
            }
            Phase::Grown(trial) => self.check_growth(evidence, trial),
            Phase::TakenBack(trial) => self.check_retreat(evidence, trial),
        };
        let (least, most) = (pool.config.core_threads.max(1), pool.config.max_threads);
        let (size, reason) =
            step.map(|(size, reason)| (size.clamp(least, most), reason)).filter(|step| step.0 != pool.size)?;
        (self.size, self.last_step) = (size, now);
        Some((size, reason))
    }

    fn grow(&mut self, evidence: &Evidence) -> Option<(usize, ResizeReason)> {
        let Evidence { pool, past, .. } = *evidence;
        let since_step = (past.at() - self.last_step).min(RECENT / 2);
        let behind: Duration =
            past.ticks_within(since_step).filter(|tick| tick.is_behind).map(|tick| tick.length).sum();
        let span = Span::of(pool, past, since_step, |tick| tick.is_behind)?;
        let is_full = span.busy() >= BUSY_TO_GROW * pool.size as f64 && past.ticks().next()?.is_behind;
        if behind < BEHIND_BEFORE_GROWING
            || !is_full
            || self.growth_failed(past.at())
            || pool.size >= pool.config.max_threads
        {
            return None;
        }
        let slowed = change::slowdowns(evidence, &span, true);
        let is_obstructed = contention::find(past, &span, !slowed.is_empty()).is_some()
            || starvation::find(evidence, &span, &slowed).is_some()
            || span.flow.finished == 0 && stall::silence(pool, past) >= BEHIND_BEFORE_GROWING;
        let (need, blocked) = (Need::measured(pool, &span, evidence.cpu.cores), self.blockage.map_or(0, |b| b.blocked));
        if is_obstructed || need.is_unknown(pool, blocked) {
            return None;
        }
        let size = pool.size as f64;
        let spare = size - need.threads;
        let wanted = if need.threads >= FULL * size {
            let most = (MOST_FOR_A_BACKLOG - 1.0) * need.threads * DRAIN;
            Need::size(need.threads, need.backlog.min(most), DRAIN, 1.0)
        } else if need.backlog > BACKLOG.0 * spare {
            (need.threads + need.backlog / DRAIN).min(2.0 * size)
        } else if need.backlog > BACKLOG.1 * spare
            || span.flow.turned_away() + span.flow.expired == 0 && span.seconds < LUMPS.0
        {
            // It is catching up as it is.
            return None;
        } else {
            // Enough on average, but work comes in lumps.
            LUMPS.1 * size
        };
        // Waiting submitters hide how much they would send, so only a bold step finds out.
        let wanted =
            if pool.blocked_submitters > 0 || span.flow.diverted > 0 { wanted.max(2.0 * size) } else { wanted };
        let wanted = Some((wanted.ceil() as usize).min(need.useful)).filter(|wanted| *wanted > pool.size)?;
        self.too_small = Some((pool.size, need.threads));
        self.phase = Phase::Grown(Trial::before(&span, pool.size));
        Some((wanted, ResizeReason::Demand))
    }

    /// The queued work may have nothing to do with what blocks the workers, or be the very thing that they wait for.
    fn try_another(&mut self, evidence: &Evidence) -> Option<(usize, ResizeReason)> {
        let Evidence { pool, past, .. } = *evidence;
        let long_at_it = pool.tasks().filter(|(_, task)| task.age >= BLOCKED_BEFORE_TRYING).map(|(worker, _)| worker);
        let blocked = long_at_it.clone().count();
        let is_stopped = blocked >= pool.size && past.ticks().next()?.is_behind && pool.size < pool.config.max_threads;
        // Tasks that always take this long are a matter of demand.
        let span = Span::of(pool, past, BLOCKED_BEFORE_TRYING, |_| true).filter(|_| is_stopped)?;
        let is_unknown = Need::measured(pool, &span, evidence.cpu.cores).is_unknown(pool, 0);
        let has_a_core = (pool.size as f64) < evidence.cpu.cores.available();
        if !is_unknown || !has_a_core && evidence.whereabouts(long_at_it).is_computing() {
            return None;
        }
        let blockage = self.blockage.get_or_insert(Blockage { since: past.at(), blocked, tried: 0 });
        blockage.tried += 1;
        (blockage.tried <= MOST_TRIED).then_some((pool.size + 1, ResizeReason::Blocked))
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
        let has_caught_up = !evidence.past.ticks().next()?.is_behind && span.busy() < CAUGHT_UP * self.size as f64;
        if has_caught_up || added.round() < 1.0 || throughput - trial.throughput >= LEAST_RETURN * added {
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
            Some(span) if trial.throughput(&span) < CLEAR_FALL * trial.throughput => self.pause = None,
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
        let work = work(CALM_BEFORE_SHRINKING)?.max(work(JUST_NOW)?);
        self.too_small.take_if(|(_, then)| work < CLEAR_FALL * *then);
        let floor = self.too_small.map_or(0, |(size, _)| size + 1);
        let wanted = (Need::size(work, 0.0, DRAIN, 1.0).ceil() as usize).max(floor).max(pool.config.core_threads);
        let is_worth_it = wanted <= pool.config.core_threads.max(1) || pool.size as f64 > SURPLUS * wanted as f64 + 1.0;
        (wanted < pool.size && is_worth_it).then_some((wanted, ResizeReason::Surplus))
    }
}
