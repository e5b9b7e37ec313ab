//! `tasks_slowed` and `load_surged`: what has changed since the pool was well.
//!
//! The two can end at the same figures. Only the baseline tells which of rate and run time has moved.

use crate::diagnosis::evidence::{LISTED, blame, describe_queue};
use crate::diagnosis::past::{Load, MANY_TIMES, Span, Usual};
use crate::diagnosis::sizing::advise_limit;
use crate::diagnosis::words::{figure, main_place, percent, seconds};
use crate::diagnosis::{Cause, Evidence, Finding, FindingCode, Size};
use crate::raw::Activity;

/// Shorter runs are timed mostly by chance: one loss of the core makes them many times longer.
const SHORTEST_TELLING_RUN: f64 = 100e-6;
/// A change matters if it accounts for this share of the workers' time.
const MATERIAL_SHARE: f64 = 0.2;
/// A rise by half must be seen through the noise of a few seconds' count.
const LEAST_SURGE: f64 = 1.3;
/// Beside another change, one counts if it is at least this power of the other.
const LEAST_POWER: f64 = 0.3;

pub(in crate::diagnosis) struct Slowdown<'a> {
    pub(super) load: &'a Load<'a>,
    usual_run: f64,
    pub(in crate::diagnosis) ratio: f64,
    /// How many workers the added time holds.
    pub(super) extra: f64,
    pub(in crate::diagnosis) spent: Spent,
}

/// Where the added time goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::diagnosis) enum Spent {
    Computing,
    WaitingForACore,
    Waiting,
    Unknown,
}

/// The names that have slowed enough to matter, those that cost the most first.
///
/// If no task waits for it, a slowdown must be a cost in itself.
pub(in crate::diagnosis) fn slowdowns<'a>(evidence: &Evidence, span: &'a Span, is_harmed: bool) -> Vec<Slowdown<'a>> {
    let slowdown = |load: &'a Load| {
        let (usual, usual_run) = load.usual.and_then(|usual| Some((usual, usual.run?.max(1e-9))))?;
        let (ratio, runs) = (load.run / usual_run, f64::from(load.flow.finished) + load.now.running as f64);
        let extra = f64::from(load.flow.busy) / span.seconds * (1.0 - 1.0 / ratio);
        // Means of a few runs differ by chance.
        let is_real = ratio >= 1.2 + 3.0 / runs.min(usual.runs).max(1.0).sqrt() && load.run >= SHORTEST_TELLING_RUN;
        let is_long = load.run - usual_run >= evidence.pool.config.wait_target.as_secs_f64();
        let costs = is_harmed || ratio >= MANY_TIMES && is_long && runs >= 3.0 && usual.runs >= 10.0;
        (is_real && costs && extra >= MATERIAL_SHARE * span.busy()).then(|| Slowdown {
            load,
            usual_run,
            ratio,
            extra,
            spent: spent(span, load, &usual, load.run - usual_run),
        })
    };
    let mut slowed: Vec<_> = span.loads.iter().filter_map(slowdown).collect();
    slowed.sort_by(|a, b| b.extra.total_cmp(&a.extra));
    slowed
}

fn spent(span: &Span, load: &Load, usual: &Usual, added: f64) -> Spent {
    let Some(cores_used) = span.cpu else { return Spent::Unknown };
    let runnable = span.runnable_share(|look| look.task == load.now.name);
    let cpu = load.run * (cores_used / span.busy()).min(runnable.unwrap_or(1.0));
    if cpu >= 1.75 * usual.cpu && cpu - usual.cpu >= 0.1 * added && runnable.unwrap_or(cpu / load.run) >= 0.4 {
        return Spent::Computing;
    }
    match runnable {
        Some(share) if share * load.run - cpu >= 0.5 * added => Spent::WaitingForACore,
        Some(_) => Spent::Waiting,
        None => Spent::Unknown,
    }
}

impl Slowdown<'_> {
    /// Whether the latest runs, and those in progress, are of the usual length again.
    pub(in crate::diagnosis) fn is_over(&self) -> bool {
        let latest = self.load.past.flows().find_map(|flow| flow.mean_run()).unwrap_or(f64::INFINITY);
        latest.max(self.load.now.oldest_running.as_secs_f64() / 2.0) < self.usual_run * self.ratio.sqrt().min(3.0)
    }

    pub(in crate::diagnosis) fn is_beside_the_point(&self, surged: &[Surge]) -> bool {
        surged.first().is_some_and(|surge| self.ratio < surge.ratio.min(100.0).powf(LEAST_POWER))
    }
}

pub(super) fn describe_slowdown(slowed: &Slowdown) -> String {
    let (name, now, usual) = (&slowed.load.now.name, seconds(slowed.load.run), seconds(slowed.usual_run));
    match slowed.load.flow.finished {
        0 => format!("{name:?} tasks have run for {now} without finishing, where they usually take {usual}"),
        _ => format!("{name:?} tasks run for {now}, {} times their usual {usual}", figure(slowed.ratio)),
    }
}

pub(in crate::diagnosis) fn tasks_slowed(
    evidence: &Evidence,
    span: &Span,
    slowed: &[Slowdown],
    size: &Size,
) -> Option<Cause> {
    let (pool, worst) = (evidence.pool, slowed.first()?);
    let (name, load) = (&worst.load.now.name, worst.load);
    let asleep = span.looks().filter(|look| look.task == *name && look.activity != Some(Activity::Runnable));
    let (spent, remedy, condition) = match (worst.spent, main_place(asleep)) {
        (Spent::Computing, _) => (
            ": they compute more".to_owned(),
            "Find what made them dearer: their input or their code.",
            "If the cores are free",
        ),
        (Spent::Waiting, Some((place, _))) => (
            format!(": they wait {}", place.words),
            "Find why what they wait on is slower.",
            "If it can take more at once",
        ),
        (Spent::Waiting, None) => {
            (": they wait, and use no more CPU".to_owned(), "Find what they wait on.", "If it can take more at once")
        }
        _ => (
            String::new(),
            "Find what they spend the time on.",
            "If they wait for something that can take more at once",
        ),
    };
    let held = format!("they hold {} of {} workers", figure(f64::from(load.flow.busy) / span.seconds), pool.size);
    let cpu = span
        .cpu
        .filter(|_| worst.spent == Spent::Computing)
        .map(|cpu| format!("the workers use {} of {} cores", figure(cpu), figure(evidence.cores.available())));
    let others = slowed.iter().take(LISTED).skip(1).map(describe_slowdown);
    let mut finding = Finding {
        code: FindingCode::TasksSlowed,
        summary: format!("{}{spent}.", describe_slowdown(worst)),
        evidence: [describe_rate(load), held]
            .into_iter()
            .chain(cpu)
            .chain(others)
            .chain(describe_queue(pool))
            .collect(),
        culprits: blame(pool, slowed.iter().map(|slowed| &*slowed.load.now.name)),
        advice: remedy.to_owned(),
        suggested_threads: None,
    };
    size.advise(pool, condition, &mut finding);
    advise_limit(pool, span, name, &mut finding);
    // A version that knows where the time goes, and how long the runs take in the end, is worth more.
    let known = 1.0 + f64::from(worst.spent != Spent::Unknown) + f64::from(load.flow.finished > 0);
    Some(Cause { finding, weight: worst.extra * known })
}

fn describe_rate(load: &Load) -> String {
    let usual = load.usual.map_or(0.0, |usual| usual.per_second);
    format!("{} of them arrive a second, and usually {}", figure(load.per_second), figure(usual))
}

pub(in crate::diagnosis) struct Surge<'a> {
    load: &'a Load<'a>,
    usual_rate: f64,
    /// Infinite for a name that is new.
    ratio: f64,
    /// How many workers the added arrivals need.
    extra: f64,
}

/// The names that arrive so much faster that the pool cannot serve them, those that cost the most first.
pub(in crate::diagnosis) fn surges<'a>(evidence: &Evidence, span: &'a Span, slowed: &[Slowdown]) -> Vec<Surge<'a>> {
    let usual_run = |load: &Load| load.usual.and_then(|usual| usual.run);
    let run = |load: &Load| if load.run > 0.0 { load.run } else { usual_run(load).unwrap_or(0.0) };
    let runnable = |load: &Load| f64::from(load.flow.runnable) / span.seconds;
    let demand = |run: &dyn Fn(&Load) -> f64| span.loads.iter().map(|load| runnable(load) * run(load)).sum::<f64>();
    let (work, capacity) = (demand(&run), 0.85 * evidence.pool.threads as f64);
    let overloads_alone = demand(&|load| usual_run(load).unwrap_or(load.run).min(run(load))) >= capacity;
    let surge = |load: &'a Load| {
        let usual_rate = load.usual?.per_second;
        let (ratio, expected) = (load.per_second / usual_rate, usual_rate * span.seconds);
        let is_real =
            ratio >= LEAST_SURGE && f64::from(load.flow.arrived) - expected >= (2.0 * expected.sqrt()).max(3.0);
        let extra = (runnable(load) - usual_rate) * run(load);
        let matters = overloads_alone || slowed.first().is_none_or(|slowed| ratio >= slowed.ratio.powf(LEAST_POWER));
        (is_real && matters && work >= capacity && extra >= MATERIAL_SHARE * work).then_some(Surge {
            load,
            usual_rate,
            ratio,
            extra,
        })
    };
    let mut surged: Vec<_> = span.loads.iter().filter_map(surge).collect();
    surged.sort_by(|a, b| b.extra.total_cmp(&a.extra));
    surged
}

fn describe_surge(surge: &Surge) -> String {
    let (name, rate) = (&surge.load.now.name, figure(surge.load.per_second));
    match surge.ratio {
        ..1_000.0 => {
            format!(
                "{rate} {name:?} tasks arrive a second, {} times the usual {}",
                figure(surge.ratio),
                figure(surge.usual_rate)
            )
        }
        _ => format!("{rate} {name:?} tasks arrive a second, where usually next to none do"),
    }
}

pub(in crate::diagnosis) fn load_surged(
    evidence: &Evidence,
    span: &Span,
    surged: &[Surge],
    size: &Size,
) -> Option<Cause> {
    let (pool, worst) = (evidence.pool, surged.first()?);
    let (name, load) = (&worst.load.now.name, worst.load);
    let runs = load.flow.mean_run().map(|run| match load.usual.and_then(|usual| usual.run) {
        Some(usual) => format!("they run for {}, and usually for {}", seconds(run), seconds(usual)),
        None => format!("they run for {}", seconds(run)),
    });
    let served = f64::from(span.flow.finished) / span.seconds;
    let served = format!(
        "the pool finishes {} tasks a second, {} of what arrives",
        figure(served),
        percent(f64::from(span.flow.finished) / f64::from(span.flow.arrived))
    );
    let others = surged.iter().take(LISTED).skip(1).map(describe_surge);
    let mut finding = Finding {
        code: FindingCode::LoadSurged,
        summary: format!("{}, and the pool cannot serve that many.", describe_surge(worst)),
        evidence: runs.into_iter().chain([served]).chain(others).chain(describe_queue(pool)).collect(),
        culprits: blame(pool, surged.iter().map(|surge| &*surge.load.now.name)),
        advice: "Find who sends them, and whether they are retries.".into(),
        suggested_threads: None,
    };
    size.advise(pool, "If the load is wanted", &mut finding);
    advise_limit(pool, span, name, &mut finding);
    Some(Cause { finding, weight: worst.extra })
}
