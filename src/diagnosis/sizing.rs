//! The findings about a pool's size: why it cannot keep up, and whether more threads would help.

use std::time::Duration;

use super::pressure::Pressure;
use super::{Evidence, Finding, FindingCode, PoolKind, Sample};
use crate::config::{Growth, Queue, THREAD_LIMIT};

/// Room for bursts, and for working off the backlog.
const HEADROOM: f64 = 1.25;
/// Tasks are computing if they want a core this much of the time, or if together they use this much of all cores.
const COMPUTING_SHARE: f64 = 0.6;
const CORES_FULL: f64 = 0.8;
/// Tasks that sleep, and together use less of one core than this, want a core only to wake up on.
const CORES_UNUSED: f64 = 0.02;
/// Tasks shorter than this are hard to catch running, but have no time to wait for anything.
const SHORTEST_SLEEP: Duration = Duration::from_micros(10);
/// A pool that cannot grow is left alone while its tasks wait less than this.
const BRIEF_WAIT: Duration = Duration::from_millis(20);

pub(super) fn queues_below_maximum(pool: &Evidence) -> bool {
    let (config, stats) = (&pool.config, &pool.stats);
    stats.queued > 0 && config.reachable_threads().max(stats.threads) < config.max_threads
}

/// `never_grows` and the three kinds of saturation.
pub(super) fn findings(pool: &Evidence, sample: &Sample) -> Vec<Finding> {
    let saturation = Pressure::confirmed(pool, sample).map(|pressure| saturated(pool, sample, &pressure));
    let is_capped = queues_below_maximum(pool) && pool.stats.oldest_queued >= BRIEF_WAIT;
    if !is_capped || saturation.is_none() && sample.busy_share() < 0.9 {
        return saturation.into_iter().collect();
    }
    let suggested_threads = saturation.as_ref().and_then(|finding| finding.suggested_threads);
    // Too few threads for tasks that wait is the same fault. That tasks compute is news: growing may not help.
    let computing = saturation.filter(|finding| finding.code == FindingCode::SaturatedCpu);
    [never_grows(pool, suggested_threads)].into_iter().chain(computing).collect()
}

fn never_grows(pool: &Evidence, suggested_threads: Option<usize>) -> Finding {
    let (core, max, reachable) = (pool.config.core_threads, pool.config.max_threads, pool.config.reachable_threads());
    let settings = format!("core_threads is {core} and max_threads is {max}, but the queue is unbounded");
    Finding {
        code: FindingCode::NeverGrows,
        summary: format!("Work is queueing, but the pool stays at {reachable} of its {max} threads."),
        evidence: [settings, "a pool grows past its core size only when its queue is full".into()]
            .into_iter()
            .chain(pool.describe_queue())
            .collect(),
        culprits: pool.occupants(),
        advice: "Set Growth::BeforeQueueing, or bound the queue, or raise core_threads.".into(),
        suggested_threads,
    }
}

fn classify(sample: &Sample, run_time: Duration) -> FindingCode {
    let used = sample.cores_used();
    let only_waking = sample.asleep > 0 && used < CORES_UNUSED;
    match sample.computing_share() {
        _ if run_time < SHORTEST_SLEEP || used >= CORES_FULL * sample.cores as f64 => FindingCode::SaturatedCpu,
        Some(share) if share >= COMPUTING_SHARE && !only_waking => FindingCode::SaturatedCpu,
        Some(_) => FindingCode::SaturatedBlocked,
        None => FindingCode::Saturated,
    }
}

fn saturated(pool: &Evidence, sample: &Sample, pressure: &Pressure) -> Finding {
    let (threads, cores, demand) = (pool.stats.threads, sample.cores, Demand::of(pool, sample, pressure));
    let code = classify(sample, demand.run_time);
    let useful = match code {
        FindingCode::SaturatedCpu => cores,
        // At this size, the part of each task that does compute would fill the cores.
        _ => ((threads as f64 * cores as f64 / sample.cores_used()) as usize).max(threads + 1),
    };
    let size = demand.threads().max(threads + 1).min(useful).min(THREAD_LIMIT);
    let grow = how_to_grow(pool, size);
    let (cause, advice) = match code {
        FindingCode::SaturatedCpu if size <= threads => (
            ", and its tasks are computing: more threads will not help",
            "Make the tasks cheaper, send fewer of them, or give the process more cores.".to_owned(),
        ),
        FindingCode::SaturatedCpu => (
            ", and its tasks are computing: threads help only up to the number of cores",
            format!("If the other cores are free: {grow} Beyond that, make the tasks cheaper or send fewer."),
        ),
        FindingCode::SaturatedBlocked => (
            ", and its tasks are waiting, not computing",
            format!(
                "If what they wait for can take more at once: {grow} If it is a lock or a service at its limit, mend that."
            ),
        ),
        _ => ("", format!("If the tasks mostly wait: {grow} If they compute, threads past {cores} will not help.")),
    };
    Finding {
        code,
        summary: format!("The pool cannot keep up{cause}."),
        evidence: pressure.describe(pool).chain(describe_workers(pool, sample)).chain([demand.describe()]).collect(),
        culprits: pool.occupants(),
        advice,
        suggested_threads: (size > threads && pool.kind != PoolKind::Single).then_some(size),
    }
}

fn describe_workers(pool: &Evidence, sample: &Sample) -> impl Iterator<Item = String> {
    let (threads, busy, length) = (pool.stats.threads, 100.0 * sample.busy_share(), sample.length);
    let states = sample.computing_share().map(|share| {
        let (share, used, cores) = (100.0 * share, sample.cores_used(), sample.cores);
        format!("tasks were on a core or waiting for one {share:.0}% of the time, and used {used:.1} of {cores} cores")
    });
    [format!("workers: {threads}, busy {busy:.0}% of a {length:.0?} sample")].into_iter().chain(states)
}

fn how_to_grow(pool: &Evidence, size: usize) -> String {
    let config = &pool.config;
    let grows_late = config.growth == Growth::WhenQueueFull && config.queue != Queue::Handoff;
    match pool.kind {
        PoolKind::Single => format!("use a pool of {size} threads, unless the tasks must run in order."),
        PoolKind::Scheduled => format!("resize the pool to {size} threads."),
        PoolKind::General if !grows_late => format!("raise max_threads to {size}."),
        PoolKind::General if size <= config.max_threads => {
            format!("raise core_threads to {size}, since the pool grows past it only when the queue is full.")
        }
        PoolKind::General => format!("raise core_threads and max_threads to {size}."),
    }
}

/// The work that is offered to a pool.
struct Demand {
    per_second: f64,
    run_time: Duration,
    blocked_submitters: usize,
}

impl Demand {
    fn of(pool: &Evidence, sample: &Sample, pressure: &Pressure) -> Self {
        let stats = &pool.stats;
        // Tasks that have just turned slow show in their ages before they show in any average.
        let mean_age = pool.running.iter().map(|task| task.age).sum::<Duration>() / pool.running.len().max(1) as u32;
        let run_time = pool.recent_run_time.unwrap_or_default().max(mean_age).max(Duration::from_nanos(1));
        // A burst that is shorter than one run needs a thread for each of its tasks, and no more.
        let rate = |count: f64, over: Duration| count / over.max(run_time).as_secs_f64();
        // All that is queued arrived since the oldest did. If the queue is short, the workers set the pace.
        let busy_threads = stats.threads as f64 * sample.busy_share();
        let accepted = rate(stats.queued as f64, stats.oldest_queued).max(rate(busy_threads, run_time));
        let refused = pressure.refusals.map_or(0.0, |streak| rate(streak.count as f64, streak.began));
        Self { per_second: accepted + refused, run_time, blocked_submitters: stats.blocked_submitters }
    }

    /// Little's law.
    fn threads(&self) -> usize {
        ((self.per_second * self.run_time.as_secs_f64() + self.blocked_submitters as f64) * HEADROOM).ceil() as usize
    }

    fn describe(&self) -> String {
        format!("about {:.1} tasks arrive a second, and each runs for about {:.1?}", self.per_second, self.run_time)
    }
}
