//! The work that is offered to a pool, by Little's law, and the one formula that makes a size of it.

use std::time::Duration;

use crate::config::THREAD_LIMIT;
use crate::diagnosis::evidence::Streak;
use crate::diagnosis::past::{Load, Span};
use crate::diagnosis::thresholds::size::*;
use crate::diagnosis::thresholds::threads::{self, COMPUTING_SHARE, CORES_UNUSED, SHORTEST_SLEEP};
use crate::diagnosis::thresholds::{JUST_NOW, stall};
use crate::raw::{Activity, Cores, Timeout};
use crate::snapshot::{NameSnapshot, Snapshot};

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::diagnosis) struct Need {
    pub(super) per_second: f64,
    /// The sum over names of arrivals times run time.
    pub(super) work: f64,
    /// The same, with a thread for each blocked submitter and each task that is not finishing.
    pub(in crate::diagnosis) threads: f64,
    /// Tasks that are not finishing, whose run time nobody knows.
    pub(in crate::diagnosis) unfinished: usize,
    /// The seconds of work that are queued.
    pub(in crate::diagnosis) backlog: f64,
    /// At this size the cores would be full.
    pub(in crate::diagnosis) useful: usize,
    pub(super) fits_the_cores: bool,
}

impl Need {
    /// From the arrivals and runs of each name in `span`.
    pub(in crate::diagnosis) fn measured(pool: &Snapshot, span: &Span, cores: Cores) -> Self {
        let mut need = Self::default();
        for load in &span.loads {
            let (run, unfinished) = settled_run(pool, span, load);
            let per_second = runnable_rate(span, load);
            let limit = pool.config.limit_running.get(&*load.now.name).map_or(f64::INFINITY, |&limit| limit as f64);
            need.per_second += per_second;
            need.work += (per_second * run).min(limit);
            need.backlog += load.now.waiting as f64 * run;
            need.unfinished += unfinished;
        }
        need.complete(pool, span, span.busy(), cores)
    }

    /// From what a pool that is known to be overloaded shows in a moment, which is too short to count arrivals in.
    pub(super) fn estimated(pool: &Snapshot, span: &Span, refusals: Option<Streak>, cores: Cores) -> Self {
        let run = present_run(pool);
        // A burst that is shorter than one run needs a thread for each of its tasks, and no more.
        let rate = |count: u64, over: Duration| count as f64 / over.as_secs_f64().max(run);
        // All that is queued arrived since the oldest did. If the queue is short, the workers set the pace.
        let accepted = rate(pool.waiting() as u64, pool.oldest_wait).max(pool.threads as f64 / run);
        let per_second = accepted + refusals.map_or(0.0, |streak| rate(streak.count, streak.began));
        let doubtful = pool.tasks().filter(|(_, task)| {
            let usual = pool.named(&task.name).and_then(lifetime_run).unwrap_or(0.0);
            task.age >= stall::SHORTEST && task.age.as_secs_f64() >= stall::TIMES_USUAL * usual
        });
        let need = Self { per_second, work: per_second * run, unfinished: doubtful.count(), ..Self::default() };
        need.complete(pool, span, pool.threads as f64 * span.occupancy().busy_share(), cores)
    }

    fn complete(mut self, pool: &Snapshot, span: &Span, busy: f64, cores: Cores) -> Self {
        self.threads = self.work + (self.unfinished + pool.blocked_submitters) as f64;
        let (used, busy, all) = (span.cpu.unwrap_or(0.0).max(1e-9), busy.max(1e-9), cores.available());
        let computes = is_computing(pool, span, cores) == Some(true);
        self.useful = (if computes { all } else { all.max(busy * all / used) }).ceil() as usize;
        // A task that mostly waits uses its CPU in a few spurts, so a span shorter than one run may have seen them all.
        let seen = if computes { 1.0 } else { (span.seconds / self.mean_run()).min(1.0) };
        self.fits_the_cores = used * seen * self.work / busy <= CORES_FULL * all;
        self
    }

    /// Whether tasks that are not finishing hold most of the workers, leaving out `excused` of them.
    pub(in crate::diagnosis) fn is_unknown(&self, pool: &Snapshot, excused: usize) -> bool {
        2 * self.unfinished.saturating_sub(excused) >= pool.running().saturating_sub(excused).max(1)
    }

    pub(super) fn mean_run(&self) -> f64 {
        self.work / self.per_second.max(f64::MIN_POSITIVE)
    }

    /// Threads for the work, with headroom, and enough to work off `backlog` seconds of it within `drain` seconds.
    ///
    /// Chance arrivals stray from their mean by its square root, which for a small pool that has no queue to spare is
    /// more than the headroom. `spread` is how many times that it leaves room for.
    pub(in crate::diagnosis) fn size(work: f64, backlog: f64, drain: f64, spread: f64) -> f64 {
        let extra = ((HEADROOM - 1.0) * work).max(spread * work.sqrt()).max((backlog / drain).min(work));
        (work + extra).min(THREAD_LIMIT as f64)
    }
}

/// Whether the tasks compute, as opposed to waiting. `None` if the OS tells nothing.
pub(in crate::diagnosis) fn is_computing(pool: &Snapshot, span: &Span, cores: Cores) -> Option<bool> {
    let (occupancy, used) = (span.occupancy(), span.cpu.unwrap_or(0.0));
    if present_run(pool) < SHORTEST_SLEEP || used >= threads::CORES_FULL * cores.available() {
        return Some(true);
    }
    let is_only_waking = occupancy.asleep > 0 && used < CORES_UNUSED;
    occupancy.computing_share().map(|share| share >= COMPUTING_SHARE && !is_only_waking)
}

/// In seconds. Tasks that have just turned slow show in their ages before they show in any average.
fn present_run(pool: &Snapshot) -> f64 {
    let mean_age = pool.tasks().map(|(_, task)| task.age).sum::<Duration>() / pool.tasks().count().max(1) as u32;
    pool.detail.recent_run_time.unwrap_or_default().max(mean_age).as_secs_f64().max(1e-9)
}

/// The rate of arrivals that lack only a worker. A batch that came all at once is no rate.
fn runnable_rate(span: &Span, load: &Load) -> f64 {
    let later_half = load.past.flows().take(span.ticks.div_ceil(2)).map(|flow| f64::from(flow.runnable)).sum::<f64>();
    let all = f64::from(load.flow.runnable);
    let was_a_batch = all >= BATCH.0 && span.seconds >= JUST_NOW.as_secs_f64() && later_half < BATCH.1 * all;
    (if was_a_batch { 2.0 * later_half } else { all }) / span.seconds
}

/// How long the runs of a name take that do end, and how many workers hold runs that do not.
fn settled_run(pool: &Snapshot, span: &Span, load: &Load) -> (f64, usize) {
    let latest = load.past.flows().find_map(|flow| flow.mean_run());
    let known = load.flow.mean_run().or(latest).or(lifetime_run(load.now));
    let limit =
        known.map_or(0.0, |run| UNFINISHED.0 * run).max(known.map_or(0.0, |_| UNFINISHED.1.min(span.seconds / 2.0)));
    let overdue = pool.tasks().filter(|(_, task)| task.name == load.now.name && task.age.as_secs_f64() > limit).count();
    match known {
        Some(run) if times_out(pool, span, load, run) => (0.0, load.now.running),
        Some(_) if overdue == 0 && load.flow.finished > 0 => (load.run, 0),
        _ => (known.unwrap_or(0.0), overdue),
    }
}

/// In seconds.
pub(in crate::diagnosis) fn lifetime_run(name: &NameSnapshot) -> Option<f64> {
    (name.totals.finished > 0).then(|| name.totals.run_time.as_secs_f64() / name.totals.finished as f64)
}

/// Whether the runs end only because they give up. More threads would give up faster.
fn times_out(pool: &Snapshot, span: &Span, load: &Load, run: f64) -> bool {
    let own = span.samples().filter(|sample| sample.task == load.now.name);
    let timeouts = own.filter_map(|sample| match &sample.activity {
        Some(Activity::Io(io)) => Some(io.timeout),
        _ => None,
    });
    let longest =
        timeouts.filter_map(|timeout| if let Timeout::After(limit) = timeout { Some(limit) } else { None }).max();
    let is_slowed = load.usual.and_then(|usual| usual.run).is_some_and(|usual| run > TIMING_OUT.0 * usual);
    let is_at_limit =
        [longest, pool.config.run_timeout].into_iter().flatten().any(|limit| run >= TIMING_OUT.1 * limit.as_secs_f64());
    let is_between_waves = load.flow.finished == 0 && load.past.series.is_some();
    is_slowed && (is_at_limit || is_between_waves || load.flow.failed > load.flow.finished / 2)
}
