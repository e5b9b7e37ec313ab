//! `tasks_slowed` and `load_surged`: what has changed since the pool was well.
//!
//! The two can end at the same figures. Only the baseline tells which of rate and run time has moved.

use std::time::Duration;

use super::bursts;
use super::stuck::stuck_tasks;
use super::tenants::advise_tenant_limit;
use crate::diagnosis::evidence::{blame, describe_failure, describe_queue};
use crate::diagnosis::past::{Load, Span, Usual};
use crate::diagnosis::sizing::{advise_limit, lifetime_run};
use crate::diagnosis::threads::{main_place, main_stack, stacks_of};
use crate::diagnosis::thresholds::LISTED;
use crate::diagnosis::thresholds::baseline::{FEWEST_RUNS, MANY_TIMES};
use crate::diagnosis::thresholds::change::*;
use crate::diagnosis::thresholds::size::FULL;
use crate::diagnosis::words::{figure, percent, seconds};
use crate::diagnosis::{Cause, Evidence, Finding, Size};
use crate::label::FindingCode;
use crate::raw::Activity;
use crate::snapshot::{PoolKind, WorkerSample};
use crate::sort::Sort;

pub(in crate::diagnosis) struct Slowdown<'a> {
    pub(in crate::diagnosis) load: Load<'a>,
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
pub(in crate::diagnosis) fn slowdowns<'a>(evidence: &Evidence, span: &Span<'a>, is_harmed: bool) -> Vec<Slowdown<'a>> {
    let slowdown = |load: &Load<'a>| {
        let (usual, usual_run) = load.usual.and_then(|usual| Some((usual, usual.run?.max(1e-9))))?;
        let (ratio, runs) = (load.run / usual_run, f64::from(load.flow.finished) + load.now.running as f64);
        let extra = f64::from(load.flow.busy) / span.seconds * (1.0 - 1.0 / ratio);
        // Means of a few runs differ by chance.
        let is_real = ratio >= LEAST_SLOWDOWN + SLOWDOWN_ERRORS / runs.min(usual.runs).max(1.0).sqrt()
            && load.run >= SHORTEST_TELLING_RUN;
        let is_long = load.run - usual_run >= evidence.pool.config.wait_target.as_secs_f64();
        let costs = is_harmed || ratio >= MANY_TIMES && is_long && runs >= FEWEST_TASKS && usual.runs >= FEWEST_RUNS;
        (is_real && costs && extra >= MATERIAL_SHARE * span.busy()).then(|| Slowdown {
            load: *load,
            usual_run,
            ratio,
            extra,
            spent: spent(span, load, &usual, load.run - usual_run),
        })
    };
    let mut slowed: Vec<_> = span.loads.iter().filter_map(slowdown).collect();
    slowed.order_by(|a, b| b.extra.total_cmp(&a.extra));
    slowed
}

fn spent(span: &Span, load: &Load, usual: &Usual, added: f64) -> Spent {
    let Some(cores_used) = span.cpu else { return Spent::Unknown };
    let runnable = span.runnable_share(|sample| sample.task == load.now.name);
    let cpu = load.run * (cores_used / span.busy()).min(runnable.unwrap_or(1.0));
    if cpu >= MORE_CPU * usual.cpu
        && cpu - usual.cpu >= CPU_SHARE_OF_ADDED * added
        && runnable.unwrap_or(cpu / load.run) >= RUNNABLE_SHARE
    {
        return Spent::Computing;
    }
    match runnable {
        Some(share) if share * load.run - cpu >= MOST_OF_ADDED * added => Spent::WaitingForACore,
        Some(_) => Spent::Waiting,
        None => Spent::Unknown,
    }
}

impl Slowdown<'_> {
    /// Whether the latest runs, and those in progress, are of the usual length again.
    fn is_over(&self) -> bool {
        let latest = self.load.past.flows().find_map(|flow| flow.mean_run()).unwrap_or(f64::INFINITY);
        latest.max(self.load.now.oldest_running.as_secs_f64() / 2.0) < self.usual_run * self.ratio.sqrt().min(GROSS)
    }

    pub(in crate::diagnosis) fn is_beside_the_point(&self, surged: &[Surge]) -> bool {
        surged.first().is_some_and(|surge| self.ratio < surge.ratio.min(LARGEST_RATIO).powf(LEAST_POWER))
    }
}

pub(super) fn describe_slowdown(slowed: &Slowdown) -> String {
    let (name, now, usual) = (&slowed.load.now.name, seconds(slowed.load.run), seconds(slowed.usual_run));
    match slowed.load.flow.finished {
        0 => format!("{name:?} tasks have run for {now} without finishing, where they usually take {usual}"),
        _ => format!("{name:?} tasks run for {now}, {} times their usual {usual}", figure(slowed.ratio)),
    }
}

pub(in crate::diagnosis) fn tasks_slowed(evidence: &Evidence) -> Option<Cause> {
    let (Evidence { pool, past, memory, .. }, trouble) = (*evidence, evidence.trouble.filter(|t| !t.is_silent)?);
    let (span, stuck) = (&trouble.span, stuck_tasks(evidence));
    let is_news = |slowed: &&Slowdown| {
        let has_hung =
            slowed.load.flow.finished == 0 && stuck.iter().any(|(_, task)| task.name == slowed.load.now.name);
        // Runs that wait for a core that their own pool has taken are a symptom.
        let is_a_symptom = slowed.spent == Spent::WaitingForACore || slowed.is_beside_the_point(&trouble.surged);
        // The runs that a stall held up all end at once, and look like a slowdown that is already over.
        let is_an_echo = memory.has_just_stopped(past.at()) && slowed.is_over();
        !(has_hung || is_a_symptom || is_an_echo) && (slowed.ratio >= GROSS || bursts::bursts(evidence).is_none())
    };
    let slowed: Vec<_> = trouble.slowed.iter().filter(is_news).collect();
    let (worst, load) = (slowed.first()?, &slowed[0].load);
    let (name, is_computing) = (&load.now.name, worst.spent == Spent::Computing);
    // The added time is where runs of that kind now spend most of theirs.
    let is_added =
        |sample: &&WorkerSample| sample.task == *name && (sample.activity == Some(Activity::Runnable)) == is_computing;
    let (spent, remedy, condition) = match worst.spent {
        Spent::Computing => {
            let function = main_stack(past.stacked().filter(is_added)).and_then(|stack| stack.own_function());
            let function = function.map_or_else(String::new, |function| format!(", in {function}"));
            let remedy = "Find why they use more CPU: their input or their code.";
            (format!(": they compute more{function}"), remedy, "If the cores are free")
        }
        Spent::Waiting => {
            let place = main_place(span.samples().filter(is_added), past.stacked().filter(is_added)).words();
            let place = place.map_or_else(|| ", and use no more CPU".to_owned(), |words| format!(" {words}"));
            (
                format!(": they wait{place}"),
                "Find why the dependency that they wait on is slower.",
                "If it can take more at once",
            )
        }
        _ => (
            String::new(),
            "Find what they spend the time on.",
            "If they wait for something that can take more at once",
        ),
    };
    let mut finding = Finding::new(FindingCode::TasksSlowed, format!("{}{spent}.", describe_slowdown(worst)), remedy);
    let held = format!("they hold {} of {} workers", figure(f64::from(load.flow.busy) / span.seconds), pool.size);
    finding.evidence = vec![describe_rate(load), held];
    finding.evidence.extend(
        span.cpu.filter(|_| is_computing).map(|used| {
            format!("the workers use {} of {} cores", figure(used), figure(evidence.cpu.cores.available()))
        }),
    );
    finding.evidence.extend(describe_failure(past, name, Duration::from_secs_f64(load.run)));
    finding.evidence.extend(slowed.iter().take(LISTED).skip(1).map(|slowed| describe_slowdown(slowed)));
    finding.evidence.extend(describe_queue(pool));
    finding.culprits = blame(pool, slowed.iter().map(|slowed| &*slowed.load.now.name));
    let mut stacks = past.stack_rounds().rev().map(|round| stacks_of(round.busy.iter().filter(is_added)));
    finding.stacks = stacks.find(|stacks| !stacks.is_empty()).unwrap_or_default();
    finding.stacks.truncate(LISTED);
    advise_limit(pool, span, name, &mut finding);
    advise_tenant_limit(evidence, &mut finding);
    // A version that knows where the time goes, and how long the runs take in the end, is worth more.
    let known = 1.0 + f64::from(worst.spent != Spent::Unknown) + f64::from(load.flow.finished > 0);
    Some(finding.weighing(worst.extra * known).sized_if(condition))
}

fn describe_rate(load: &Load) -> String {
    let usual = load.usual.map_or(0.0, |usual| usual.per_second);
    format!("{} of them arrive a second, and usually {}", figure(load.per_second), figure(usual))
}

pub(in crate::diagnosis) struct Surge<'a> {
    load: Load<'a>,
    usual_rate: f64,
    /// Infinite for a name that is new.
    ratio: f64,
    /// How many workers the added arrivals need.
    extra: f64,
}

/// The names that arrive so much faster that the pool cannot serve them, those that cost the most first.
pub(in crate::diagnosis) fn surges<'a>(evidence: &Evidence, span: &Span<'a>, slowed: &[Slowdown]) -> Vec<Surge<'a>> {
    let usual_run = |load: &Load| load.usual.and_then(|usual| usual.run);
    // Only runs that have ended count. Those of a new name that hang would make any rate look like too much.
    let run = |load: &Load| match load.flow.finished {
        0 => usual_run(load).or(lifetime_run(load.now)).unwrap_or(0.0),
        _ => load.flow.mean_run().unwrap_or(0.0),
    };
    let runnable = |load: &Load| f64::from(load.flow.runnable) / span.seconds;
    let demand = |run: &dyn Fn(&Load) -> f64| span.loads.iter().map(|load| runnable(load) * run(load)).sum::<f64>();
    let (work, capacity) = (demand(&run), FULL * evidence.pool.threads as f64);
    let overloads_alone = demand(&|load| usual_run(load).unwrap_or(load.run).min(run(load))) >= capacity;
    let surge = |load: &Load<'a>| {
        let usual_rate = load.usual?.per_second;
        let (ratio, is_real) = (load.per_second / usual_rate, has_surged(span, load));
        let extra = (runnable(load) - usual_rate) * run(load);
        let matters = overloads_alone || slowed.first().is_none_or(|slowed| ratio >= slowed.ratio.powf(LEAST_POWER));
        (is_real && matters && work >= capacity && extra >= MATERIAL_SHARE * work).then_some(Surge {
            load: *load,
            usual_rate,
            ratio,
            extra,
        })
    };
    let mut surged: Vec<_> = span.loads.iter().filter_map(surge).collect();
    surged.order_by(|a, b| b.extra.total_cmp(&a.extra));
    surged
}

/// Whether more arrive than usually do, and than chance explains.
pub(in crate::diagnosis) fn has_surged(span: &Span, load: &Load) -> bool {
    load.usual.is_some_and(|usual| {
        let (arrived, expected) = (f64::from(load.flow.arrived), usual.per_second * span.seconds);
        arrived >= LEAST_SURGE * expected && arrived - expected >= (SURGE_ERRORS * expected.sqrt()).max(FEWEST_TASKS)
    })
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

pub(in crate::diagnosis) fn load_surged(evidence: &Evidence) -> Option<Cause> {
    // A surge that is over may have left a backlog, but the pool can serve what arrives now.
    let trouble = evidence.trouble.filter(|trouble| !trouble.is_silent && trouble.size != Size::Enough)?;
    // If no more arrive than usual, it is the runs that have changed, perhaps through no fault of their tenant's.
    let may_have_risen = trouble.span.loads.iter().any(|load| load.usual.is_none() || has_surged(&trouble.span, load));
    if let Some(flood) = trouble.flood.as_ref().filter(|_| may_have_risen) {
        return Some(flood.report(evidence, &trouble.span));
    }
    let (pool, span, surged, worst) = (evidence.pool, &trouble.span, &trouble.surged, trouble.surged.first()?);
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
    let summary = format!("{}, and the pool cannot serve that many.", describe_surge(worst));
    let mut finding =
        Finding::new(FindingCode::LoadSurged, summary, "Find who sends them, and whether they are retries.");
    finding.evidence.extend(runs.into_iter().chain([served]).chain(others).chain(describe_queue(pool)));
    finding.culprits = blame(pool, surged.iter().map(|surge| &*surge.load.now.name));
    advise_limit(pool, span, name, &mut finding);
    if pool.kind == PoolKind::General && evidence.past.tenants_since(span.start).iter().next().is_none() {
        finding.advice +=
            " If they are for several customers, give each task its tenant, so that one cannot crowd out the rest.";
    }
    Some(finding.weighing(worst.extra).sized_if("If the load is legitimate"))
}
