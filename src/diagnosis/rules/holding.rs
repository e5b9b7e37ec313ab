//! `callers_held` and `held_back`: waits that are not for a worker.

use std::collections::HashMap;
use std::time::Duration;

use super::tenants::at_its_limit;
use crate::diagnosis::evidence::{blame, culprit};
use crate::diagnosis::past::{Load, Span, Tick};
use crate::diagnosis::thresholds::holding::{LEAST_SHARE, ONE_THREAD, SHORTEST};
use crate::diagnosis::thresholds::{A_MOMENT_AGO, JUST_NOW, LISTED, RECENT};
use crate::diagnosis::words::{percent, seconds, time};
use crate::diagnosis::{Cause, Evidence, Finding};
use crate::label::FindingCode;
use crate::snapshot::HeldCaller;
use crate::sort::Sort;

pub(in crate::diagnosis) fn callers_held(evidence: &Evidence) -> Option<Cause> {
    let Evidence { pool, past, .. } = *evidence;
    let holds = |tick: &Tick| tick.holds_callers;
    let span = Span::of(pool, past, RECENT, holds).filter(|span| span.seconds >= SHORTEST)?;
    let mut threads = HashMap::<_, (Duration, _)>::new();
    for caller in past.callers_since(span.start) {
        threads.entry(&caller.thread).or_insert((Duration::ZERO, caller)).0 += caller.time;
    }
    let mut threads: Vec<_> = threads.into_values().collect();
    threads.order_by_key(|(held, caller)| (std::cmp::Reverse(*held), &caller.thread));
    let share = threads.iter().map(|(held, _)| *held).sum::<Duration>().as_secs_f64() / span.seconds;
    let is_going_on = past.ticks_within(A_MOMENT_AGO).any(holds);
    let (_, worst) = threads.first().filter(|_| share >= LEAST_SHARE && is_going_on && !pool.config.expect_backlog)?;
    let (policy, doing) = if worst.ran_it { ("CallerRuns", "running") } else { ("Block", "waiting to submit") };
    let describe = |(held, caller): &(Duration, &HeldCaller)| {
        let (thread, task, site) = (&caller.thread, &caller.task, caller.site);
        let spent = match held.as_secs_f64() / span.seconds {
            share @ ..=ONE_THREAD => format!("{thread:?} spent {} of", percent(share)),
            _ => format!("the threads named {thread:?} spent {} between them in", time(*held)),
        };
        format!("{spent} the last {} {doing} {task:?} from {site}", seconds(span.seconds))
    };
    let mut culprits: Vec<_> =
        threads.iter().take(LISTED).map(|(_, caller)| culprit(pool, &caller.task, caller.site)).collect();
    culprits.dedup();
    let who = match (threads.len(), share) {
        (1, ..=ONE_THREAD) => format!("the thread {:?}, for {} of its time", worst.thread, percent(share)),
        (1, _) => format!("the threads named {:?}", worst.thread),
        (count, _) => format!("{count} submitting threads, {:?} most", worst.thread),
    };
    let finding = Finding {
        code: FindingCode::CallersHeld,
        summary: format!("The pool is full, and {policy} holds up {who}."),
        evidence: threads.iter().take(LISTED).map(describe).collect(),
        culprits,
        advice: "Whatever else those threads should do is waiting too. From async code, await submit_when_room; or \
            reject with Rejection::Abort. If they are meant to be slowed, set expect_backlog."
            .into(),
        stacks: Vec::new(),
        tenants: Vec::new(),
        suggested_threads: None,
    };
    Some(finding.weighing(share))
}

pub(in crate::diagnosis) fn held_back(evidence: &Evidence) -> Option<Cause> {
    let Evidence { pool, past, .. } = *evidence;
    let span = Span::of(pool, past, JUST_NOW, |_| true)?;
    let config = &pool.config;
    let waits_long =
        |load: &Load| load.now.held > 0 && load.now.oldest_held >= config.wait_target && !config.expect_backlog;
    let lost =
        |load: &Load| load.flow.limited + if load.now.held > 0 { load.flow.expired + load.flow.rejected } else { 0 };
    let mut held: Vec<_> = span.loads.iter().filter(|load| waits_long(load) || lost(load) > 0).collect();
    held.order_by_key(|load| std::cmp::Reverse((lost(load), load.now.held)));
    let worst = held.first().filter(|_| pool.has_a_free_worker() || pool.waiting() == 0)?;
    let name = &worst.now.name;
    let limit = config.limit_running.get(&**name).filter(|&&limit| worst.now.running >= limit || worst.now.held == 0);
    let (tenant, has_tenants) = (at_its_limit(evidence), past.tenants_since(span.start).iter().next().is_some());
    let (barrier, advice) = match (limit, config.limit_queued.get(&**name), tenant) {
        (Some(limit), ..) => (
            format!("their limit of {limit} running at once"),
            "If the limit is containing a fault, fix that. Otherwise raise limit_running.",
        ),
        (.., Some((tenant, limit))) => (
            format!("the tenant {tenant:?} being at its limit of {limit} running at once"),
            "If the limit is containing that tenant, find why it needs so much. Otherwise raise limit_running_per_tenant.",
        ),
        (None, Some(limit), _) if worst.now.held == 0 => {
            (format!("their limit of {limit} in the queue"), "Send fewer at once, or raise limit_queued.")
        }
        _ if has_tenants && worst.now.held == 0 && config.limit_queued_per_key.is_none() => (
            "their tenant's share of the queue".to_owned(),
            "A tenant may fill no more of the queue than is still free. Have it send fewer at once, or enlarge the queue.",
        ),
        _ => (
            "earlier tasks with the same key".to_owned(),
            "Look for a key that is slow or heavily used, and split it. limit_queued_per_key keeps it from filling \
             the queue.",
        ),
    };
    let describe = |load: &&Load| {
        let (name, now) = (&load.now.name, load.now);
        let waiting = (now.held > 0)
            .then(|| format!("{} {name:?} tasks are held, the oldest for {}", now.held, time(now.oldest_held)));
        let refused = (lost(load) > 0).then(|| {
            format!("{} {name:?} tasks were rejected or expired in the last {}", lost(load), seconds(span.seconds))
        });
        waiting.into_iter().chain(refused)
    };
    let oldest = (worst.now.running > 0)
        .then(|| format!("the oldest that is running has run for {}", time(worst.now.oldest_running)));
    // A count of this instant would differ from the one in the stats that are shown beside it.
    let busy = percent(span.busy() / pool.size.max(1) as f64);
    let busy = format!("the pool was {busy} busy on average over the last {}", seconds(span.seconds));
    let finding = Finding {
        code: FindingCode::HeldBack,
        summary: format!("{name:?} tasks are held back by {barrier}, not by a lack of workers."),
        evidence: held.iter().take(LISTED).flat_map(describe).chain(oldest).chain([busy]).collect(),
        culprits: blame(pool, held.iter().map(|load| &*load.now.name)),
        advice: format!("{advice} More threads would not help."),
        stacks: Vec::new(),
        tenants: Vec::new(),
        suggested_threads: None,
    };
    Some(finding.weighing(worst.now.oldest_held.as_secs_f64() + f64::from(lost(worst))))
}
