//! `stalled` and `shutdown_held`: pools that have stopped moving.

use std::time::Duration;

use super::deadlock::describe_wait;
use super::tenants::advise_tenant_limit;
use crate::diagnosis::evidence::{Running, culprits, describe_failure, describe_queue, describe_task, origin};
use crate::diagnosis::memory::Stall;
use crate::diagnosis::past::Span;
use crate::diagnosis::sizing::{advise_limit, lifetime_run};
use crate::diagnosis::threads::may_wait_for_ever;
use crate::diagnosis::thresholds::baseline::MANY_TIMES;
use crate::diagnosis::thresholds::stall::*;
use crate::diagnosis::thresholds::{LISTED, RECENT};
use crate::diagnosis::words::{counted, seconds, time};
use crate::diagnosis::{Cause, Evidence, Finding, Past};
use crate::label::{FindingCode, RunState};
use crate::snapshot::{RunningTask, Snapshot};

/// For how long workers have been busy and nothing has finished.
pub(in crate::diagnosis) fn silence(pool: &Snapshot, past: &Past) -> Duration {
    // With no history: a worker that had finished a task would now be idle, or in a younger one.
    let youngest = pool.tasks().map(|(_, task)| task.age).min().filter(|_| pool.running() >= pool.threads);
    past.silence().max(youngest.unwrap_or_default()).min(pool.oldest_run())
}

/// A task that is meant to run for good, with nothing behind it, is no reason to look closer.
pub(in crate::diagnosis) fn is_suspected(pool: &Snapshot, past: &Past) -> bool {
    let has_ended_before = pool.names.iter().any(|name| name.running > 0 && name.totals.finished > 0);
    let matters = has_ended_before || pool.waiting() + pool.blocked_submitters > 0 || pool.state != RunState::Running;
    matters && silence(pool, past) >= SUSPECTED
}

/// In seconds.
pub(super) fn usual_run(Evidence { pool, past, .. }: &Evidence, name: &str) -> Option<f64> {
    past.usual(name).and_then(|usual| usual.run).or_else(|| lifetime_run(pool.named(name)?))
}

/// The tasks that make a stall of the silence, oldest first. Empty if it is none.
fn overdue<'a>(evidence: &Evidence<'a>) -> Vec<Running<'a>> {
    let Evidence { pool, past, .. } = *evidence;
    let Some(silence) = Some(silence(pool, past)).filter(|silence| *silence >= SHORTEST) else { return Vec::new() };
    let is_behind =
        pool.waiting() + pool.blocked_submitters > 0 || past.ticks_within(silence).any(|tick| tick.is_behind);
    let is_harmed = is_behind && !pool.config.expect_backlog;
    let samples = || past.rounds_since(past.at().saturating_sub(silence)).flat_map(|round| &round.busy);
    let is_overdue = |task: &RunningTask| {
        let Some(usual) = usual_run(evidence, &task.name) else {
            // The first samples may have caught it on its way to where it hangs.
            let settled = samples().filter(|sample| sample.task == task.name && sample.age >= SUSPECTED);
            let is_blocked = settled.clone().next().is_some() && settled.clone().all(may_wait_for_ever);
            return is_harmed && silence >= if is_blocked { SHORTEST_DOUBTFUL } else { SHORTEST_BLIND };
        };
        let rare = pool.named(&task.name).and_then(|name| name.long_run).unwrap_or_default().as_secs_f64();
        let limit = if is_harmed { TIMES_USUAL * usual } else { (MANY_TIMES * usual).max(TIMES_ENDED * rare) };
        // Runs that have lately been as long, and have ended, are slow and not stalled.
        let limit = limit.max(TIMES_ENDED * past.longest_lately(&task.name));
        // One that ran on while others came and went may be meant to, and matters only if it keeps tasks waiting.
        let before_the_silence = task.age.saturating_sub(silence + SUSPECTED).as_secs_f64();
        let was_running_anyway = !is_behind && before_the_silence > TIMES_ENDED * usual;
        !was_running_anyway && task.age >= SUSPECTED && task.age.as_secs_f64() >= limit
    };
    let overdue: Vec<_> = pool.tasks().filter(|(_, task)| is_overdue(task)).collect();
    let is_plain = is_behind || overdue.len() > 1 || pool.size == 1 && silence >= SHORTEST_DOUBTFUL;
    if is_plain && 2 * overdue.len() >= pool.running() { overdue } else { Vec::new() }
}

fn start_of(pool: &Snapshot, (_, task): &Running) -> Duration {
    pool.at.saturating_sub(task.age)
}

/// Whether runs of its name had ended before it began. If not, it may be of another kind, and meant to run for good.
pub(super) fn follows_ended_runs(&Evidence { pool, past, .. }: &Evidence, running: &Running) -> bool {
    let (start, (worker, task)) = (start_of(pool, running), running);
    let first_finish = past.named(&task.name).and_then(|name| name.first_finish);
    // Within one tick, the order shows only in whether its worker had done anything before.
    first_finish.is_some_and(|(from, to)| start >= if worker.finished > 0 { from } else { to })
}

/// Whether a task hangs with a stall that `began` then, and was not merely running at the time.
fn is_part_of_it(evidence: &Evidence, running: &Running, began: Duration) -> bool {
    start_of(evidence.pool, running) + SUSPECTED >= began || follows_ended_runs(evidence, running)
}

/// `None` unless nothing is finishing.
pub(in crate::diagnosis) fn remember(evidence: &Evidence) -> Option<Stall> {
    let (pool, mut tasks) = (evidence.pool, overdue(evidence));
    let began = pool.at.saturating_sub(silence(pool, evidence.past));
    tasks.retain(|running| is_part_of_it(evidence, running, began));
    let (first, last) = (start_of(pool, tasks.first()?), start_of(pool, tasks.last()?));
    Some(Stall { count: tasks.len(), starts: first.saturating_sub(START_ERROR)..=last + START_ERROR, began })
}

/// The tasks of the last stall that have yet to end.
pub(in crate::diagnosis) fn still_hung<'a>(evidence: &Evidence<'a>) -> Vec<Running<'a>> {
    let (pool, Some(stall)) = (evidence.pool, &evidence.memory.stall) else { return Vec::new() };
    let is_hung = |running: &Running| {
        stall.starts.contains(&start_of(pool, running)) && is_part_of_it(evidence, running, stall.began)
    };
    pool.tasks().filter(is_hung).collect()
}

pub(in crate::diagnosis) fn stalled(evidence: &Evidence) -> Option<Cause> {
    let Evidence { pool, past, memory, .. } = *evidence;
    let (mut tasks, mut lasted, mut is_silent) = (overdue(evidence), silence(pool, past), true);
    if tasks.is_empty() {
        // More threads, or one task that gives up, let others finish. That is no end to it while most still hang.
        tasks = still_hung(evidence);
        memory.stall.as_ref().filter(|stall| 2 * tasks.len() >= stall.count)?;
        is_silent = false;
    }
    let (&(worker, task), &(_, youngest)) = (tasks.first()?, tasks.last()?);
    let for_all = if is_silent { lasted.min(tasks[tasks.len() / 2].1.age) } else { youngest.age };
    lasted = if is_silent { lasted } else { youngest.age };

    let whereabouts = evidence.whereabouts(tasks.iter().map(|(worker, _)| *worker));
    let workers = format!("{} of {} workers", tasks.len(), pool.size.max(pool.running()));
    let have = if tasks.len() == 1 { "has" } else { "have" };
    let places = whereabouts.list().map_or_else(String::new, |places| format!(": {places}"));
    let summary = match whereabouts.deed(&time(for_all)) {
        Some(deed) => format!("{workers} {have} {deed}."),
        None if is_silent => format!("Nothing has finished for {}, with {workers} busy{places}.", time(lasted)),
        None => format!("{workers} {have} been in one task for {}{places}.", time(lasted)),
    };
    let progress = match is_silent {
        true => format!("nothing has finished for {}", time(lasted)),
        false => "other tasks have finished since these began to hang".to_owned(),
    };
    let usual = match usual_run(evidence, &task.name) {
        Some(usual) => format!("{progress}, and {:?} usually runs for {}", task.name, seconds(usual)),
        None => format!("{progress}, and no {:?} task ever has", task.name),
    };
    let mut finding = Finding::new(FindingCode::Stalled, summary, "");
    finding.evidence = vec![usual, format!("the oldest: {}", describe_task((worker, task)))];
    let awaited = worker.waits.iter().find_map(|wait| describe_wait(evidence, wait));
    finding.evidence.extend(awaited.map(|what| format!("it waits for {what}")));
    let remedy = "Fix what the workers are blocked on, and make sure that the call has a short enough timeout. More \
        threads would only wait too.";
    whereabouts.explain(remedy, &mut finding);
    finding.evidence.extend(describe_failure(past, &task.name, task.age).into_iter().chain(describe_queue(pool)));
    finding.culprits = culprits(pool, tasks.iter().copied().map(origin));
    how_to_see_the_stack(evidence, (worker, task), whereabouts.is_computing(), &mut finding);
    let has_one_name = tasks.iter().all(|(_, other)| other.name == task.name);
    if let Some(span) = Span::of(pool, past, RECENT, |_| true).filter(|_| has_one_name) {
        advise_limit(pool, &span, &task.name, &mut finding);
    }
    advise_tenant_limit(evidence, &mut finding);
    Some(finding.weighing(lasted.as_secs_f64() * tasks.len() as f64))
}

/// For a finding that has none.
pub(super) fn how_to_see_the_stack(
    evidence: &Evidence,
    (worker, _): Running,
    is_computing: bool,
    finding: &mut Finding,
) {
    match worker.thread.filter(|_| finding.stacks.is_empty()) {
        Some(_) if is_computing && !evidence.pool.config.sample_computing => {
            finding.advice += " With sample_computing(true), this would name the function.";
        }
        Some(thread) => finding.advice += &format!(" For a stack trace: gdb -p {} -batch -ex bt", thread.id()),
        None => {}
    }
}

pub(in crate::diagnosis) fn shutdown_held(evidence: &Evidence) -> Option<Cause> {
    let Evidence { pool, past, .. } = *evidence;
    let unmoved = past.without_progress().max(silence(pool, past)).min(pool.in_state);
    let only_timers =
        pool.is_idle() && pool.timers > 0 && past.without_progress().is_zero() && past.ticks().count() <= 1;
    let unmoved = if only_timers { pool.in_state } else { unmoved };
    if !matches!(pool.state, RunState::Shutdown | RunState::Stop) || unmoved < SHUTDOWN_PATIENCE {
        return None;
    }
    let (running, timers) = (pool.running(), &pool.detail.timers);
    let holder = match (pool.tasks().next(), timers.first()) {
        (Some((_, task)), _) if running == 1 => format!("{:?} is still running", task.name),
        (Some((_, task)), _) => format!("{running} tasks are still running, the oldest {:?}", task.name),
        (None, Some(first)) => {
            format!("it waits for {} to fall due, first {:?}", counted(pool.timers, "task"), first.name)
        }
        (None, None) => return None,
    };
    let remedy = match pool.state {
        _ if running == 0 => "Cancel those tasks through their handles, or call shutdown_now.",
        RunState::Shutdown => {
            "Close what the tasks wait on before shutting down. shutdown_now interrupts those that check \
             current::is_interrupted."
        }
        _ => {
            "The tasks were interrupted, and went on. Have them check current::is_interrupted, and give their \
             blocking calls timeouts."
        }
    };
    let summary =
        format!("The pool is shut down, and has made no progress towards terminating for {}: {holder}.", time(unmoved));
    let mut finding = Finding::new(FindingCode::ShutdownHeld, summary, remedy);
    let whereabouts = evidence.whereabouts(&pool.detail.workers);
    finding.evidence.extend(pool.tasks().take(LISTED).map(describe_task));
    finding.evidence.extend(whereabouts.list().map(|places| format!("workers: {places}")));
    whereabouts.explain("", &mut finding);
    let pending = timers.iter().take(LISTED).map(|timer| format!("not yet due: {:?} from {}", timer.name, timer.site));
    finding.evidence.extend(pending.chain(describe_queue(pool)));
    let origins = pool.tasks().map(origin).chain(timers.iter().map(|timer| (&*timer.name, timer.site)));
    finding.culprits = culprits(pool, origins);
    if let Some(oldest) = pool.tasks().next() {
        how_to_see_the_stack(evidence, oldest, whereabouts.is_computing(), &mut finding);
    }
    Some(finding.weighing(unmoved.as_secs_f64()))
}
