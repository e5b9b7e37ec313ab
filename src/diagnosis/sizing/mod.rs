//! How many threads the work needs, and whether having them would help.

mod bottleneck;
mod need;

use std::borrow::Cow;
use std::time::Duration;

pub(super) use need::{Need, is_computing, lifetime_run};

use super::past::{Load, Span};
use super::rules::change::Slowdown;
use super::rules::pressure::Pressure;
use super::rules::tenants::may_be_flooded;
use super::thresholds::size::{CLEAR_RISE, DRAIN, FULL, HEADROOM, ROUNDING, STILL_RIGHT};
use super::words::{figure, seconds};
use super::{Evidence, Finding};
use crate::config::{Growth, Queue};
use crate::snapshot::{PoolKind, Snapshot};

/// What more threads would do for a pool. All of its findings say the same.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Size {
    /// It has not been in trouble for long enough to tell.
    #[default]
    Unmeasured,
    /// Something has only just changed, and may yet show that more threads would not help.
    Undecided,
    /// It has as many as the arrivals need.
    Enough,
    /// They would not cure it, for this reason.
    NoCure(Cow<'static, str>),
    /// Nor would they, by a sign that what the tasks wait on is at its limit or that one tenant is the cause, which was last seen then.
    Bottleneck {
        sign: String,
        seen: Duration,
    },
    Cure(Cure),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cure {
    threads: usize,
    /// The figures that it rests on, and the way to set it.
    basis: String,
    how: String,
    /// How to tell whether it has helped, where only trying it can show that.
    test: Option<String>,
    /// Whether it is news to the pool, and something that its owner can set.
    can_be_set: bool,
}

impl Size {
    pub(crate) fn threads(&self) -> Option<usize> {
        if let Self::Cure(cure) = self { Some(cure.threads) } else { None }
    }

    pub(crate) fn suggested_threads(&self) -> Option<usize> {
        if let Self::Cure(cure) = self { cure.can_be_set.then_some(cure.threads) } else { None }
    }

    pub(crate) fn is_against_threads(&self) -> bool {
        matches!(self, Self::NoCure(_) | Self::Bottleneck { .. })
    }

    pub(super) fn measure(evidence: &Evidence, span: &Span, slowed: &[Slowdown]) -> Self {
        let Evidence { pool, past, memory, cpu, .. } = *evidence;
        let need = Need::measured(pool, span, cpu.cores);
        // The queue's capacity and not its length, which would make the advice climb for as long as the trouble lasts.
        let backlog = match pool.config.queue {
            // A pool that was well has a backlog to get rid of. One that never was is told what it always needed.
            Queue::Unbounded if span.loads.iter().any(|load| load.usual.is_some()) => f64::INFINITY,
            _ => pool.capacity() as f64 * need.mean_run(),
        };
        let size = Self::of(evidence, span, &need, backlog, "");
        let bottleneck = || bottleneck::find(evidence, span, slowed).map(|sign| (sign, past.at()));
        match size.threads().and_then(|_| bottleneck().or_else(|| memory.bottleneck.clone())) {
            Some((sign, seen)) => Self::Bottleneck { sign, seen },
            None if bottleneck::is_too_early(evidence, span, slowed) => size.withheld(),
            None => size,
        }
    }

    /// From one moment, for an overload that has not been measured.
    pub(crate) fn estimate(evidence: &Evidence) -> Self {
        let estimate = |span: Span| {
            let refusals = Pressure::confirmed(evidence.pool, &span)?.turned_away();
            let need = Need::estimated(evidence.pool, &span, refusals, evidence.cpu.cores);
            // The backlog is what the rate was taken from, so it is counted already.
            let size = Self::of(evidence, &span, &need, 0.0, "at a first guess, ");
            let has_slowed =
                |load: &Load| load.usual.and_then(|usual| usual.run).is_some_and(|run| load.run >= CLEAR_RISE * run);
            Some(if span.loads.iter().any(has_slowed) || may_be_flooded(evidence) { size.withheld() } else { size })
        };
        evidence.watched().and_then(estimate).unwrap_or_default()
    }

    fn withheld(self) -> Self {
        if self.threads().is_some() { Self::Undecided } else { self }
    }

    fn of(
        &Evidence { pool, memory, cpu, .. }: &Evidence,
        span: &Span,
        need: &Need,
        backlog: f64,
        caveat: &str,
    ) -> Self {
        let wanted = Need::size(need.threads, backlog, DRAIN, 0.0);
        let is_still_right =
            |size: &usize| (STILL_RIGHT.0 * wanted..=STILL_RIGHT.1 * wanted + 1.0).contains(&(*size as f64));
        let threads = memory.advised.filter(is_still_right).unwrap_or((wanted - ROUNDING).ceil() as usize);
        if need.is_unknown(pool, 0) {
            Self::NoCure("the tasks that hold the workers are not finishing, or only by timing out".into())
        } else if threads <= pool.threads || need.threads < FULL * pool.threads as f64 {
            Self::Enough
        } else if !need.fits_the_cores || need.useful <= pool.threads {
            Self::NoCure("the tasks that arrive need more CPU than there is".into())
        } else {
            let (rate, run, work) = (figure(need.per_second), seconds(need.mean_run()), figure(need.threads));
            let basis = format!(
                "{caveat}{rate} tasks arrive a second and run for {run} on average, which is work for {work} threads"
            );
            let threads = threads.min(need.useful);
            let (how, can_be_set) = (how_to_grow(pool, threads), can_be_set(pool, threads));
            // The pool sees its own cores, but not how much the thing that its tasks wait on can take.
            let test = (can_be_set && is_computing(pool, span, cpu.cores) != Some(true)).then(|| {
                let served = figure(pool.threads as f64 / need.mean_run());
                format!("That is an experiment: undo it unless clearly more than {served} tasks then finish a second.")
            });
            Self::Cure(Cure { threads, basis, how, test, can_be_set })
        }
    }

    /// Adds the size to `finding`, with its basis and the way to set it.
    pub(super) fn advise(&self, condition: &str, finding: &mut Finding) {
        match self {
            Self::Unmeasured | Self::Enough => {}
            Self::Undecided => finding.evidence.push("it is too early to tell whether more threads would help".into()),
            Self::NoCure(reason) => finding.evidence.push(format!("no size is suggested: {reason}")),
            Self::Bottleneck { sign, .. } => finding.evidence.push(format!("no size is suggested: {sign}")),
            Self::Cure(cure) => {
                finding.evidence.push(cure.basis.clone());
                finding.advice += &format!(" {condition}: {}", cure.how);
                finding.advice.extend(cure.test.iter().flat_map(|test| [" ", test]));
                finding.suggested_threads = self.suggested_threads();
            }
        }
    }
}

fn can_be_set(pool: &Snapshot, size: usize) -> bool {
    pool.kind != PoolKind::Single && !(grows_by_itself(pool) && size <= pool.config.max_threads)
}

fn grows_by_itself(pool: &Snapshot) -> bool {
    pool.config.growth == Growth::Adaptive && pool.config.monitor
}

fn how_to_grow(pool: &Snapshot, size: usize) -> String {
    let config = &pool.config;
    let grows_early =
        config.growth == Growth::BeforeQueueing || config.queue == Queue::Handoff && config.growth != Growth::Adaptive;
    match pool.kind {
        PoolKind::Single => format!("use a pool of {size} threads, unless the tasks must run in order."),
        PoolKind::Scheduled => format!("resize the pool to {size} threads."),
        PoolKind::General if !can_be_set(pool, size) => "let the pool grow, as it does by itself.".to_owned(),
        PoolKind::General if grows_early || grows_by_itself(pool) => format!("raise max_threads to {size}."),
        PoolKind::General if size <= config.max_threads => {
            format!("raise core_threads to {size}, since the pool does not grow past it before the queue is full.")
        }
        PoolKind::General => format!("raise core_threads and max_threads to {size}."),
    }
}

/// The limit on `name` that would leave the other names the workers that they need, if any of them suffer.
pub(super) fn advise_limit(pool: &Snapshot, span: &Span, name: &str, finding: &mut Finding) {
    let others = || span.loads.iter().filter(|load| *load.now.name != *name && load.flow.arrived > 0);
    let run = |load: &Load| load.flow.mean_run().or(lifetime_run(load.now)).unwrap_or(0.0);
    let needed = (others().map(|load| load.per_second * run(load)).sum::<f64>() * HEADROOM).ceil().max(1.0) as usize;
    let limit = pool.threads.saturating_sub(needed);
    let is_news = pool.config.limit_running.get(name).is_none_or(|&set| set > limit);
    let victim = others().max_by_key(|load| load.flow.arrived);
    if let Some(victim) =
        victim.filter(|_| limit > 0 && is_news && pool.kind == PoolKind::General && pool.waiting() > 0)
    {
        finding.evidence.push(format!("{:?} tasks are delayed too: they wait behind {name:?}", victim.now.name));
        finding.advice += &format!(" To keep {name:?} from taking every worker, set limit_running({name:?}, {limit})");
        let has_capacity = matches!(pool.config.queue, Queue::Bounded(_));
        finding.advice += if has_capacity { ", with a limit_queued so that it cannot fill the queue." } else { "." };
    }
}
