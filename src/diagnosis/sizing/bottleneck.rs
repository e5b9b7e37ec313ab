//! Signs that what the tasks wait on is at its limit.
//!
//! Little's law takes the run time as given. Behind a hot row or a full server it is the pool's own concurrency that
//! makes runs long, and more threads would only make them longer.

use crate::diagnosis::Evidence;
use crate::diagnosis::past::{FirstFull, Span};
use crate::diagnosis::rules::change::{Slowdown, Spent, has_surged};
use crate::diagnosis::rules::tenants::at_its_limit;
use crate::diagnosis::threads::{even_pace, main_stack, share_their_delays};
use crate::diagnosis::thresholds::pace;
use crate::diagnosis::thresholds::size::*;
use crate::diagnosis::thresholds::threads::MAIN_SHARE;
use crate::diagnosis::words::{figure, percent, seconds};
use crate::raw::{Activity, Target};
use crate::snapshot::WorkerSample;
use crate::stacks::Origin;

/// The first sign that shows, in words.
pub(super) fn find(evidence: &Evidence, span: &Span, slowed: &[Slowdown]) -> Option<String> {
    let waiting = slowed.first().filter(|slowed| slowed.spent != Spent::Computing);
    more_did_not_pay(evidence.past.first_full(), span)
        .or_else(|| holds_a_tenant_back(evidence))
        .or_else(|| runs_queue(evidence.past.first_full(), span, waiting?))
        .or_else(|| slowed_by_its_load(span, waiting?))
        .or_else(|| is_broken(evidence, span, waiting?))
        .or_else(|| backs_off(evidence, waiting?))
        .or_else(|| waiting.and_then(|_| shares_a_full_machine(evidence, span)))
}

/// Whether a sign may yet show: the runs have only just slowed, or the pool has only just been given more threads.
pub(super) fn is_too_early(evidence: &Evidence, span: &Span, slowed: &[Slowdown]) -> bool {
    let running = evidence.pool.running() as f64;
    let has_grown = evidence.past.first_full().is_some_and(|first| running >= CLEAR_RISE * first.busy());
    let is_waiting = slowed.iter().any(|slowed| slowed.spent != Spent::Computing);
    is_waiting && (span.seconds < SIGNS_SHOW || has_grown && span.busy() < FULL * running)
}

fn throughput(span: &Span) -> f64 {
    f64::from(span.flow.finished) / span.seconds
}

/// The pool has grown since it was first full, by itself or by its owner's hand.
fn more_did_not_pay(first: Option<FirstFull>, span: &Span) -> Option<String> {
    let first = first?;
    let (busy, served) = (first.busy(), f64::from(first.flow.finished) / first.seconds);
    let (rise, gain) = (span.busy() / busy, throughput(span) / served);
    (rise >= CLEAR_RISE && gain - 1.0 < LEAST_RETURN * (rise - 1.0)).then(|| {
        let (busy, now, served, serves) = (figure(busy), figure(span.busy()), figure(served), figure(throughput(span)));
        format!("{busy} busy workers finished {served} tasks a second, and {now} finish {serves}")
    })
}

/// Its arrivals are in the need, and no number of threads would serve them.
fn holds_a_tenant_back(evidence: &Evidence) -> Option<String> {
    let (tenant, limit) = at_its_limit(evidence).filter(|_| evidence.pool.queued() > evidence.pool.waiting())?;
    Some(format!("the tenant {tenant:?} may have only {limit} running at once"))
}

fn runs_queue(first: Option<FirstFull>, span: &Span, slowed: &Slowdown) -> Option<String> {
    let (load, first) = (slowed.load, first?);
    // Runs that go on lengthening once every worker is busy do not do so because of the pool, and keep their spacing.
    let has_gone_on_slowing =
        throughput(span) < SAME_THROUGHPUT * (f64::from(first.flow.finished) - 1.0) / first.seconds;
    if has_gone_on_slowing || !is_the_main_work(span, slowed) || (load.flow.finished as usize) < pace::FEWEST_RUNS {
        return None;
    }
    let (name, sent) = (&load.now.name, load.per_second.max(load.usual?.per_second));
    let even = even_pace(&span.rounds, name, load.run / span.busy()).filter(|(_, gap)| gap * sent >= SLOWER_THAN_SENT);
    let even = even.map(|(servers, gap)| {
        format!(
            "the tasks end at an even pace, {} apart, as if what they wait on served {servers} at a time",
            seconds(gap)
        )
    });
    even.or_else(|| {
        let sign = "runs that begin together are delayed together, as if they queued at what they wait on";
        share_their_delays(&span.rounds, name, load.run).then(|| sign.to_owned())
    })
}

fn is_the_main_work(span: &Span, slowed: &Slowdown) -> bool {
    f64::from(slowed.load.flow.finished) >= ONE_NAME * f64::from(span.flow.finished)
}

/// More arrived, and since then runs are longer and no fewer end.
fn slowed_by_its_load(span: &Span, slowed: &Slowdown) -> Option<String> {
    let (load, usual) = (slowed.load, slowed.load.usual?);
    let serves_as_many = f64::from(load.flow.finished) / span.seconds >= SAME_THROUGHPUT * usual.per_second;
    (slowed.spent == Spent::Waiting && slowed.ratio >= CLEAR_RISE && has_surged(span, &load) && serves_as_many)
        .then(|| "the runs grew longer as more ran at once, as if what they wait on were at its limit".to_owned())
}

/// Runs like these mostly end by a timeout that nothing reports, or have lost an index or a cache.
fn is_broken(evidence: &Evidence, span: &Span, slowed: &Slowdown) -> Option<String> {
    let times_the_pool = slowed.load.per_second * slowed.load.run / evidence.pool.size as f64;
    (slowed.ratio >= BROKEN.0 && times_the_pool >= BROKEN.1
        || slowed.ratio >= BROKEN_FOR_ALL && is_the_main_work(span, slowed))
    .then(|| "a slowdown of this size is a fault in what they wait on, which more calls would add to".to_owned())
}

/// A library sleeps in a call only to try it again, as SQLite does for a lock.
fn backs_off(evidence: &Evidence, slowed: &Slowdown) -> Option<String> {
    let own = evidence.past.stacked().filter(|sample| sample.task == slowed.load.now.name);
    let asleep = own.clone().filter(|sample| sample.activity == Some(Activity::Sleeping));
    let is_most = asleep.clone().count() as f64 >= MAIN_SHARE * own.count() as f64;
    let mut origins = main_stack(asleep)?.frames.iter().map(|frame| frame.origin);
    let sleeper = origins.find(|origin| matches!(origin, Origin::Own | Origin::Library))?;
    (is_most && sleeper == Origin::Library).then(|| "a library is sleeping between tries at something busy".to_owned())
}

/// The machine filled up as the runs slowed, with about a thread at work for each call.
fn shares_a_full_machine(evidence: &Evidence, span: &Span) -> Option<String> {
    let usual = evidence.memory.machine_when_well.into_iter().flatten().reduce(f64::min)?;
    let machine = evidence.cpu.machine.filter(|machine| machine.busy - usual >= MACHINE_RISE)?;
    let local = span.samples().filter(|sample| waits_on_this_machine(sample)).count() as f64;
    let share = local / span.samples().count() as f64;
    let is_full = machine.busy >= MACHINE_FULL.0 && machine.runnable >= MACHINE_FULL.1 * share * span.busy();
    (share >= MAIN_SHARE && is_full)
        .then(|| format!("what the tasks wait on runs on this machine, whose CPUs are {} busy", percent(machine.busy)))
}

fn waits_on_this_machine(sample: &WorkerSample) -> bool {
    match &sample.activity {
        Some(Activity::Child { .. }) => true,
        Some(Activity::Io(io)) => match &io.target {
            // What is no IP address is a Unix socket's path.
            Target::Peer(peer) => peer.parse().map_or(true, |peer: std::net::SocketAddr| peer.ip().is_loopback()),
            target => matches!(target, Target::Child(_)),
        },
        _ => false,
    }
}
