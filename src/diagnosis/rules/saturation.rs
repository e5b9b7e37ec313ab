//! `never_grows` and the three kinds of saturation: that a pool cannot keep up, whatever the cause.

use std::time::Duration;

use super::pressure::Pressure;
use crate::config::THREAD_LIMIT;
use crate::diagnosis::evidence::{blame, describe_queue, occupants};
use crate::diagnosis::sizing::{COMPUTING_SHARE, HEADROOM, can_be_set, how_to_grow, lifetime_run};
use crate::diagnosis::words::{figure, percent, time};
use crate::diagnosis::{Culprit, Evidence, Finding, FindingCode, Sample, Size};
use crate::snapshot::Snapshot;

/// Tasks are computing if together they use this much of all cores.
const CORES_FULL: f64 = 0.8;
/// Tasks that sleep, and together use less of one core than this, want a core only to wake up on.
const CORES_UNUSED: f64 = 0.02;
/// Tasks shorter than this are hard to catch running, but have no time to wait for anything.
const SHORTEST_SLEEP: Duration = Duration::from_micros(10);
/// A pool that cannot grow is left alone while its tasks wait less than this.
const BRIEF_WAIT: Duration = Duration::from_millis(20);
/// A run this long, and far longer than others of its name, may never end.
const DOUBTFUL_RUN: Duration = Duration::from_secs(3);

/// Whether watching the workers might show one of these.
pub(crate) fn needs_sample(pool: &Snapshot) -> bool {
    queues_below_maximum(pool) || Pressure::suspected(pool).is_some()
}

pub(in crate::diagnosis) fn queues_below_maximum(pool: &Snapshot) -> bool {
    pool.waiting() > 0 && pool.config.reachable_threads().max(pool.threads) < pool.config.max_threads
}

pub(in crate::diagnosis) fn is_capped(pool: &Snapshot) -> bool {
    queues_below_maximum(pool) && pool.oldest_wait >= BRIEF_WAIT
}

pub(in crate::diagnosis) fn findings(evidence: &Evidence, sample: &Sample, size: &Size) -> Vec<Finding> {
    let pool = evidence.pool;
    let saturation = Pressure::confirmed(pool, sample).map(|pressure| saturated(evidence, sample, &pressure, size));
    if !is_capped(pool) || saturation.is_none() && sample.busy_share() < 0.9 {
        return saturation.into_iter().collect();
    }
    let suggested_threads = saturation.as_ref().and_then(|finding| finding.suggested_threads);
    // Too few threads for tasks that wait is the same fault. That tasks compute is news: growing may not help.
    let computing = saturation.filter(|finding| finding.code == FindingCode::SaturatedCpu);
    [never_grows(pool, suggested_threads, size)].into_iter().chain(computing).collect()
}

fn never_grows(pool: &Snapshot, suggested_threads: Option<usize>, size: &Size) -> Finding {
    let (core, max, reachable) = (pool.config.core_threads, pool.config.max_threads, pool.config.reachable_threads());
    let settings = format!("core_threads is {core} and max_threads is {max}, but the queue is unbounded");
    let basis = if let Size::Cure { basis, .. } = size { Some(basis.clone()) } else { None };
    let to = suggested_threads.map_or_else(String::new, |size| format!(" to {size}"));
    Finding {
        code: FindingCode::NeverGrows,
        summary: format!("Work is queueing, but the pool stays at {reachable} of its {max} threads."),
        evidence: [settings, "a pool grows past its core size only when its queue is full".into()]
            .into_iter()
            .chain(describe_queue(pool))
            .chain(basis)
            .collect(),
        culprits: occupants(pool),
        advice: format!(
            "Set Growth::BeforeQueueing or Growth::Adaptive, or bound the queue, or raise core_threads{to}."
        ),
        suggested_threads,
    }
}

fn classify(sample: &Sample, cores: f64, run_time: Duration) -> FindingCode {
    let used = sample.cores_used();
    let only_waking = sample.asleep > 0 && used < CORES_UNUSED;
    match sample.computing_share() {
        _ if run_time < SHORTEST_SLEEP || used >= CORES_FULL * cores => FindingCode::SaturatedCpu,
        Some(share) if share >= COMPUTING_SHARE && !only_waking => FindingCode::SaturatedCpu,
        Some(_) => FindingCode::SaturatedBlocked,
        None => FindingCode::Saturated,
    }
}

fn saturated(evidence: &Evidence, sample: &Sample, pressure: &Pressure, size: &Size) -> Finding {
    let (pool, cores) = (evidence.pool, evidence.cores.available());
    let code = classify(sample, cores, run_time(pool));
    let has_a_cause = matches!(size, Size::Obstructed(_));
    let (size, note) = match size {
        Size::Unmeasured => first_guess(pool, sample, pressure, code, cores).unzip(),
        Size::NoCure(reason) | Size::Obstructed(reason) => (None, Some(format!("no size is suggested: {reason}"))),
        Size::Cure { threads, basis } => (Some(*threads), Some(basis.clone())),
    };
    let size = size.filter(|size| *size > pool.threads);
    let (cause, advice) = match (code, size.map(|size| how_to_grow(pool, size))) {
        (FindingCode::SaturatedCpu, None) => (
            if (pool.threads as f64) < cores { ", and its tasks are computing" } else { ", and its tasks are computing: more threads will not help" },
            "Make the tasks cheaper, send fewer of them, or give the process more cores.".to_owned(),
        ),
        (FindingCode::SaturatedCpu, Some(grow)) => (
            ", and its tasks are computing: threads help only up to the number of cores",
            format!("If the other cores are free: {grow} Beyond that, make the tasks cheaper or send fewer."),
        ),
        (FindingCode::SaturatedBlocked, grow) => (
            ", and its tasks are waiting, not computing",
            grow.map_or_else(
                || "Find what they wait for, or send fewer.".to_owned(),
                |grow| format!("If what they wait for can take more at once: {grow} If it is a lock or a service at its limit, mend that."),
            ),
        ),
        (_, Some(grow)) => {
            ("", format!("If the tasks mostly wait: {grow} If they compute, threads past {} will not help.", cores.ceil()))
        }
        (_, None) => ("", "Find what the tasks spend their time on, or send fewer.".to_owned()),
    };
    Finding {
        code,
        summary: format!("The pool cannot keep up{cause}."),
        evidence: pressure.describe(pool).chain(describe_workers(pool, sample, cores)).chain(note).collect(),
        culprits: occupants_or_last_seen(evidence),
        advice: if has_a_cause {
            "This follows from the cause that is named before it. Mend that.".into()
        } else {
            advice
        },
        suggested_threads: size.filter(|size| can_be_set(pool, *size)),
    }
}

/// A pool with no queue may be caught between two tasks.
fn occupants_or_last_seen(evidence: &Evidence) -> Vec<Culprit> {
    let last_seen = || evidence.past.glances_since(Duration::ZERO).rev().find_map(|glance| glance.looks.first());
    Some(occupants(evidence.pool))
        .filter(|occupants| !occupants.is_empty())
        .unwrap_or_else(|| blame(evidence.pool, last_seen().map(|look| &*look.task)))
}

fn describe_workers(pool: &Snapshot, sample: &Sample, cores: f64) -> impl Iterator<Item = String> {
    let (threads, busy, length) = (pool.threads, percent(sample.busy_share()), time(sample.length));
    let states = sample.computing_share().map(|share| {
        let (share, used, cores) = (percent(share), figure(sample.cores_used()), figure(cores));
        format!("tasks were on a core or waiting for one {share} of the time, and used {used} of {cores} cores")
    });
    [format!("workers: {threads}, busy {busy} of a {length} sample")].into_iter().chain(states)
}

/// Tasks that have just turned slow show in their ages before they show in any average.
fn run_time(pool: &Snapshot) -> Duration {
    let mean_age = pool.tasks().map(|(_, task)| task.age).sum::<Duration>() / pool.tasks().count().max(1) as u32;
    pool.detail.recent_run_time.unwrap_or_default().max(mean_age).max(Duration::from_nanos(1))
}

/// A size from one moment, for a pool whose trouble the monitor has not measured, and the figures that it rests on.
fn first_guess(
    pool: &Snapshot,
    sample: &Sample,
    pressure: &Pressure,
    code: FindingCode,
    cores: f64,
) -> Option<(usize, String)> {
    let doubtful = pool.tasks().filter(|(_, task)| {
        let usual = pool.named(&task.name).and_then(lifetime_run).unwrap_or(0.0);
        task.age >= DOUBTFUL_RUN && task.age.as_secs_f64() >= 5.0 * usual
    });
    if 2 * doubtful.count() >= pool.running().max(1) {
        return None;
    }
    let (threads, run_time) = (pool.threads, run_time(pool));
    // A burst that is shorter than one run needs a thread for each of its tasks, and no more.
    let rate = |count: f64, over: Duration| count / over.max(run_time).as_secs_f64();
    // All that is queued arrived since the oldest did. If the queue is short, the workers set the pace.
    let accepted =
        rate(pool.waiting() as f64, pool.oldest_wait).max(rate(threads as f64 * sample.busy_share(), run_time));
    let per_second = accepted + pressure.refusals.map_or(0.0, |streak| rate(streak.count as f64, streak.began));
    let needed = ((per_second * run_time.as_secs_f64() + pool.blocked_submitters as f64) * HEADROOM).ceil() as usize;
    let useful = match code {
        FindingCode::SaturatedCpu => cores.ceil() as usize,
        // At this size, the part of each task that does compute would fill the cores.
        _ => ((threads as f64 * cores / sample.cores_used()) as usize).max(threads + 1),
    };
    let basis =
        format!("at a first guess, {} tasks arrive a second and run for {}", figure(per_second), time(run_time));
    Some((needed.max(threads + 1).min(useful).min(THREAD_LIMIT), basis))
}
