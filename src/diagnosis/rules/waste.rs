//! `work_abandoned` and `thread_churn`: time that the workers spend to no purpose.

use std::time::Duration;

use crate::diagnosis::evidence::{blame, describe_queue};
use crate::diagnosis::past::{Load, Span, Tick};
use crate::diagnosis::thresholds::bursts::LULL_SLACK;
use crate::diagnosis::thresholds::waste::*;
use crate::diagnosis::thresholds::{JUST_NOW, RECENT};
use crate::diagnosis::words::{figure, percent, seconds, time};
use crate::diagnosis::{Cause, Evidence, Finding};
use crate::label::FindingCode;
use crate::sort::Sort;

pub(in crate::diagnosis) fn work_abandoned(evidence: &Evidence) -> Option<Cause> {
    let Evidence { pool, past, .. } = *evidence;
    let span = Span::of(pool, past, RECENT, |tick| tick.flow.abandoned > 0)
        .filter(|span| span.seconds >= SHORTEST_ABANDONING)?;
    let share_of = |load: &Load| f64::from(load.flow.abandoned) / f64::from(load.flow.finished.max(1));
    let wasted = |load: &Load| share_of(load) * f64::from(load.flow.run_time);
    let mut loads: Vec<_> = span.loads.iter().filter(|load| load.flow.abandoned > 0).collect();
    loads.order_by(|a, b| wasted(b).total_cmp(&wasted(a)));
    let share = loads.iter().map(|load| wasted(load)).sum::<f64>() / f64::from(span.flow.run_time);
    let is_going_on = past.ticks_within(JUST_NOW).any(|tick| tick.flow.abandoned > 0);
    // Callers that hedge their requests drop many handles, at no cost while the pool has time for them.
    let is_harmed = 2 * past.ticks().take(span.ticks).filter(|tick| tick.is_costly()).count() >= span.ticks;
    let costs =
        is_harmed && share >= ABANDONED_SHARE || share >= NEARLY_ALL && span.busy() >= NEARLY_ALL * pool.size as f64;
    let worst = loads.first().filter(|_| costs && is_going_on && span.flow.abandoned >= FEWEST_ABANDONED)?;
    let (name, count, of) = (&worst.now.name, worst.flow.abandoned, worst.flow.finished);
    let finding = Finding {
        code: FindingCode::WorkAbandoned,
        summary: format!("{} of the workers' time goes on tasks whose callers have given up waiting.", percent(share)),
        evidence: [format!(
            "in the last {}, {count} of {of} {name:?} tasks ran after their callers had waited and dropped the handle",
            seconds(span.seconds)
        )]
        .into_iter()
        .chain(describe_queue(pool))
        .collect(),
        culprits: blame(pool, loads.iter().map(|load| &*load.now.name)),
        advice:
            "Call interrupt_on_drop on the handles, so that a task is cancelled when its caller leaves, or give each \
                 task its caller's deadline."
                .into(),
        stacks: Vec::new(),
        tenants: Vec::new(),
        suggested_threads: None,
    };
    Some(finding.weighing(share))
}

pub(in crate::diagnosis) fn thread_churn(evidence: &Evidence) -> Option<Cause> {
    let Evidence { pool, past, .. } = *evidence;
    let ticks: Vec<_> = past.ticks_within(2 * LONGEST_CHURN_GAP).collect();
    // Oldest first: each tick in which new threads did their first work, after others had retired.
    let (mut rounds, mut has_retired) = (Vec::<&Tick>::new(), false);
    for &tick in ticks.iter().rev() {
        has_retired |= tick.retired > 0;
        if tick.first_runs > 0 && std::mem::take(&mut has_retired) {
            rounds.push(tick);
        }
    }
    let longest_gap = rounds.windows(2).map(|pair| pair[1].at - pair[0].at).max()?;
    let (first, last) = (rounds.first()?, rounds.last()?);
    let since = || ticks.iter().take_while(|tick| tick.at >= first.at);
    let starts = f64::from(since().map(|tick| tick.first_runs).sum::<u32>());
    let first_time = since().map(|tick| tick.first_run_time).sum::<Duration>().as_secs_f64();
    let flow = since().map(|tick| tick.flow).sum::<crate::diagnosis::Flow>();

    // The runs on threads that were already there show best what a task costs, and else the baseline does.
    let later_runs = f64::from(flow.finished) - starts;
    let count = since().count();
    let runs_of =
        |name: &crate::diagnosis::past::NamePast| name.flows().take(count).map(|flow| flow.finished).sum::<u32>();
    let name = past.names().iter().max_by_key(|name| runs_of(name))?;
    let usual = past.usual(&name.name).and_then(|usual| usual.run);
    let later = (later_runs >= FEWEST_RUNS).then(|| (f64::from(flow.run_time) - first_time).max(0.0) / later_runs);
    let plain = later.map(|later| later.max(usual.unwrap_or(0.0))).or(usual).unwrap_or(f64::MAX).min(flow.mean_run()?);
    let (first_run, price) = (first_time / starts, first_time / starts - plain);
    let is_costly =
        first_run >= COSTLY_START.0 * plain && price >= COSTLY_START.1 * pool.config.wait_target.as_secs_f64();
    let is_going_on = past.at() - last.at <= longest_gap.min(RECENT) + LULL_SLACK;
    if !(is_costly && is_going_on && starts >= FEWEST_RUNS && longest_gap <= LONGEST_CHURN_GAP) {
        return None;
    }
    let enough = Duration::from_secs((KEEP_ALIVE_GAPS * longest_gap).as_secs() + 1).max(2 * pool.config.keep_alive);
    let finding = Finding {
        code: FindingCode::ThreadChurn,
        summary: format!(
            "Threads retire and start again and again, and a task that gets a new one pays {} for it.",
            seconds(price)
        ),
        evidence: vec![
            format!(
                "{starts} threads have started again, in rounds up to {} apart; keep_alive is {:?}",
                time(longest_gap),
                pool.config.keep_alive
            ),
            format!(
                "starting and a first run take {}, {} times a later run's {}",
                seconds(first_run),
                figure(first_run / plain.max(1e-6)),
                seconds(plain)
            ),
            format!("{} of the tasks got a new thread", percent(starts / f64::from(flow.finished))),
        ],
        culprits: blame(pool, [&*name.name]),
        advice: format!(
            "Raise keep_alive to {enough:?} or more, or keep that many threads as core threads that do not time out."
        ),
        stacks: Vec::new(),
        tenants: Vec::new(),
        suggested_threads: None,
    };
    Some(finding.weighing(price * starts))
}
