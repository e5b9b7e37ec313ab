//! How many threads the work needs, and whether having them would help.

use super::past::{Load, Span};
use super::words::{figure, seconds};
use super::{Evidence, Finding};
use crate::config::{Growth, Queue, THREAD_LIMIT};
use crate::raw::{Activity, Cores, Timeout};
use crate::snapshot::{NameSnapshot, PoolKind, Snapshot};

/// Room for bursts, and for working off the backlog.
pub(super) const HEADROOM: f64 = 1.25;
/// A size has room to work off a full queue in this many seconds, but is at most doubled for that.
const DRAIN: f64 = 3.5;
/// Tasks are computing if they want a core this much of the time.
pub(super) const COMPUTING_SHARE: f64 = 0.6;

/// What more threads would do for a pool. Every finding of one verdict says the same.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Size {
    /// It has not been in trouble for long enough to tell.
    #[default]
    Unmeasured,
    /// They would not cure it, for this reason.
    NoCure(&'static str),
    /// They would not, because of a cause that has a finding of its own.
    Obstructed(&'static str),
    /// This many would, by the figures in `basis`.
    Cure { threads: usize, basis: String },
}

impl Size {
    pub(crate) fn threads(&self) -> Option<usize> {
        if let Self::Cure { threads, .. } = self { Some(*threads) } else { None }
    }

    pub(super) fn measure(evidence: &Evidence, span: &Span) -> Self {
        let Some(need) = Need::of(evidence.pool, span, evidence.cores) else {
            return Self::NoCure("the tasks that hold the workers are not finishing, or only by timing out");
        };
        // The queue's capacity and not its length, which would make the advice climb for as long as the trouble lasts.
        let capacity = match evidence.pool.config.queue {
            Queue::Bounded(capacity) => capacity as f64,
            // A pool that was well has a backlog to get rid of. One that never was is told what it always needed.
            Queue::Unbounded if span.loads.iter().any(|load| load.usual.is_some()) => f64::MAX,
            _ => 0.0,
        };
        let to_drain = (capacity * need.mean_run() / DRAIN).min(need.threads);
        let wanted = (need.threads * HEADROOM).max(need.threads + to_drain);
        // Figures wobble, and advice that wobbles with them cannot be followed.
        let is_still_right = |size: &usize| (0.9 * wanted..=1.05 * wanted + 1.0).contains(&(*size as f64));
        let threads = evidence
            .advised
            .filter(is_still_right)
            .unwrap_or((wanted - 0.05).ceil() as usize)
            .min(need.useful)
            .min(THREAD_LIMIT);
        if evidence.growth_failed {
            Self::NoCure("more were just tried, and no more tasks finished")
        } else if !need.fits_the_cores {
            Self::NoCure("the tasks that arrive need more CPU than there is")
        } else if threads <= evidence.pool.threads || need.threads < 0.85 * evidence.pool.threads as f64 {
            Self::NoCure("the very latest arrivals need no more threads than it has")
        } else {
            let (rate, work) = (figure(need.per_second), figure(need.threads));
            let run = seconds(need.mean_run());
            let basis =
                format!("{rate} tasks arrive a second and run for {run} on average, which is work for {work} threads");
            Self::Cure { threads, basis }
        }
    }

    /// Adds the size to `finding`, with its basis and the way to set it.
    pub(super) fn advise(&self, pool: &Snapshot, condition: &str, finding: &mut Finding) {
        match self {
            Self::Unmeasured => {}
            Self::NoCure(reason) | Self::Obstructed(reason) => {
                finding.evidence.push(format!("no size is suggested: {reason}"))
            }
            Self::Cure { threads, basis } => {
                finding.evidence.push(basis.clone());
                finding.advice += &format!(" {condition}: {}", how_to_grow(pool, *threads));
                finding.suggested_threads = can_be_set(pool, *threads).then_some(*threads);
            }
        }
    }
}

/// The work that is offered to a pool, by Little's law.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Need {
    per_second: f64,
    /// The sum over names of arrivals times run time.
    work: f64,
    /// The same, with a thread for each blocked submitter and each task that is not finishing.
    pub(crate) threads: f64,
    /// The seconds of work that are queued.
    pub(crate) backlog: f64,
    /// At this size the cores would be full.
    pub(crate) useful: usize,
    fits_the_cores: bool,
}

impl Need {
    fn mean_run(&self) -> f64 {
        self.work / self.per_second.max(f64::MIN_POSITIVE)
    }

    /// `None` if most workers hold tasks that do not finish, whose run time nobody knows.
    pub(crate) fn of(pool: &Snapshot, span: &Span, cores: Cores) -> Option<Self> {
        let (mut need, mut unfinished) = (Self::default(), 0);
        for load in &span.loads {
            let (run, overdue) = settled_run(pool, span, load);
            let per_second = runnable_rate(span, load);
            let limit = pool.config.limit_running.get(&*load.now.name).map_or(f64::INFINITY, |&limit| limit as f64);
            need.per_second += per_second;
            need.work += (per_second * run).min(limit);
            need.backlog += load.now.waiting as f64 * run;
            unfinished += overdue;
        }
        need.threads = need.work + (unfinished + pool.blocked_submitters) as f64;
        let (cpu, busy, cores) = (span.cpu.unwrap_or(0.0), span.busy().max(1e-9), cores.available());
        let is_computing = span.runnable_share(|_| true).is_some_and(|share| share >= COMPUTING_SHARE) && cpu > 0.02;
        need.useful = (if is_computing { cores } else { cores.max(busy * cores / cpu.max(1e-9)) }).ceil() as usize;
        need.fits_the_cores = cpu * need.work / busy <= 0.95 * cores;
        (2 * unfinished < pool.running().max(1)).then_some(need)
    }
}

/// The rate of arrivals that lack only a worker. A batch that came all at once is no rate.
fn runnable_rate(span: &Span, load: &Load) -> f64 {
    let later_half = load.past.flows().take(span.ticks.div_ceil(2)).map(|flow| f64::from(flow.runnable)).sum::<f64>();
    let all = f64::from(load.flow.runnable);
    (if all >= 20.0 && span.seconds >= 1.0 && later_half < 0.05 * all { 2.0 * later_half } else { all }) / span.seconds
}

/// How long the runs of a name take that do end, and how many workers hold runs that do not.
fn settled_run(pool: &Snapshot, span: &Span, load: &Load) -> (f64, usize) {
    let latest = load.past.flows().find_map(|flow| flow.mean_run());
    let known = load.flow.mean_run().or(latest).or(lifetime_run(load.now));
    let limit = known.map_or(0.0, |run| (4.0 * run).max(0.5).min(4.0 * run + span.seconds / 2.0));
    let overdue = pool.tasks().filter(|(_, task)| task.name == load.now.name && task.age.as_secs_f64() > limit).count();
    match known {
        Some(run) if times_out(pool, span, load, run) => (0.0, load.now.running),
        Some(_) if overdue == 0 && load.flow.finished > 0 => (load.run, 0),
        _ => (known.unwrap_or(0.0), overdue),
    }
}

pub(super) fn lifetime_run(name: &NameSnapshot) -> Option<f64> {
    (name.totals.finished > 0).then(|| name.totals.run_time.as_secs_f64() / name.totals.finished as f64)
}

/// Whether the runs end only because they give up. More threads would give up faster.
fn times_out(pool: &Snapshot, span: &Span, load: &Load, run: f64) -> bool {
    let mut looks = span.looks().filter(|look| look.task == load.now.name);
    let socket = looks.find_map(|look| match &look.activity {
        Some(Activity::Io(io)) => {
            if let Timeout::After(limit) = io.timeout {
                Some(limit)
            } else {
                None
            }
        }
        _ => None,
    });
    let is_slowed = load.usual.and_then(|usual| usual.run).is_some_and(|usual| run > 2.0 * usual);
    let is_at_limit =
        [socket, pool.config.run_timeout].into_iter().flatten().any(|limit| run >= 0.9 * limit.as_secs_f64());
    is_slowed && (is_at_limit || load.flow.failed > load.flow.finished / 2)
}

/// Whether `size` is news to the pool, and something that its owner can set.
pub(super) fn can_be_set(pool: &Snapshot, size: usize) -> bool {
    pool.kind != PoolKind::Single && !(grows_by_itself(pool) && size <= pool.config.max_threads)
}

fn grows_by_itself(pool: &Snapshot) -> bool {
    pool.config.growth == Growth::Adaptive && pool.config.monitor
}

pub(super) fn how_to_grow(pool: &Snapshot, size: usize) -> String {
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
        finding.evidence.push(format!("{:?} tasks suffer from it: they wait behind {name:?}", victim.now.name));
        finding.advice += &format!(" To keep {name:?} from taking every worker, set limit_running({name:?}, {limit})");
        let has_capacity = matches!(pool.config.queue, Queue::Bounded(_));
        finding.advice += if has_capacity { ", with a limit_queued so that it cannot fill the queue." } else { "." };
    }
}
