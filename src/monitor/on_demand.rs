//! Answering "what is wrong now?" for a caller, from a fresh snapshot and from what the monitor knows.

use std::time::{Duration, Instant};

use super::active::{is_saturation, replaces};
use super::observe::{self, CpuLimits};
use super::thread;
use super::tracker::Tracker;
use crate::diagnosis::{self, Evidence, Finding, Past, Sample, Size};
use crate::engine::{Engine, evidence, snapshot};
use crate::label::FindingCode::{self, *};
use crate::label::RunState;
use crate::snapshot::{News, Snapshot};

/// How many queued tasks are looked at for their call sites.
const QUEUED_LISTED: usize = 1_000;
const SHORTEST_SAMPLE: Duration = Duration::from_millis(25);
/// Counted in glances, since on a starved machine any length of time can pass in one. The most is for a mixed picture.
const FEWEST_GLANCES: u32 = 4;
const MOST_GLANCES: u32 = 64;
const LONGEST_SAMPLE: Duration = Duration::from_secs(1);
/// No round number, so that it does not keep step with tasks that sleep.
const GLANCE_GAP: Duration = Duration::from_micros(1_300);

/// What the monitor found at its last tick.
struct Known {
    findings: Vec<Finding>,
    size: Size,
}

impl Known {
    fn of(engine: &Engine) -> Option<Self> {
        let read = |tracker: &Tracker| {
            // One look can show saturation, so a caller need not wait for the monitor to be sure of it.
            let has_saturation = tracker.active.findings().any(|finding| is_saturation(finding.code));
            let early = tracker.active.pending().filter(|finding| is_saturation(finding.code) && !has_saturation);
            Self { findings: tracker.active.findings().chain(early).cloned().collect(), size: tracker.size.clone() }
        };
        thread::find(engine.id).filter(|_| evidence::is_monitored(engine))?.read_fresh(read)
    }
}

/// Blocks to watch the workers if the pool looks overloaded.
pub(crate) fn diagnose(engine: &Engine) -> Vec<Finding> {
    let mut known = Known::of(engine);
    known.iter_mut().for_each(|known| known.findings.retain(|finding| !is_saturation(finding.code)));
    let mut pool = evidence::take(engine);
    let mut others = observe::add_detail(engine, &mut pool);
    let (mut past, mut sample) = (Past::beginning_with(&pool), None);
    if diagnosis::needs_sample(&pool) || known.is_none() && diagnosis::needs_looks(&pool, &past) {
        watch_workers(engine, &mut past);
        pool = evidence::take(engine);
        others = observe::add_detail(engine, &mut pool);
        past.record(&pool, News::default());
        sample = Sample::of(&past, Duration::MAX);
    }
    let judge = |pool: &Snapshot| conclude(pool, &others, &past, sample.as_ref(), known.as_ref());
    // Listing the queue makes the workers take a lock, which a healthy pool is spared.
    if judge(&pool).is_empty() {
        return Vec::new();
    }
    pool.detail.queued = snapshot::queued_tasks(engine, QUEUED_LISTED);
    judge(&pool)
}

/// The same without blocking, or `None` if the monitor has no fresh verdict.
#[cfg(feature = "http")]
pub(crate) fn current_findings(engine: &Engine) -> Option<Vec<Finding>> {
    let known = Known::of(engine)?;
    let mut pool = evidence::take(engine);
    let others = observe::add_detail(engine, &mut pool);
    Some(conclude(&pool, &others, &Past::beginning_with(&pool), None, Some(&known)))
}

fn watch_workers(engine: &Engine, past: &mut Past) {
    let (start, mut seen) = (Instant::now(), Sample::default());
    for count in 1..=MOST_GLANCES {
        let glance = observe::glance(engine);
        seen.add(&glance);
        past.add_glance(glance);
        let is_settled = count >= FEWEST_GLANCES && seen.is_clear();
        if start.elapsed() >= if is_settled { SHORTEST_SAMPLE } else { LONGEST_SAMPLE } {
            break;
        }
        std::thread::sleep(GLANCE_GAP);
    }
}

fn conclude(
    pool: &Snapshot,
    others: &[Snapshot],
    past: &Past,
    sample: Option<&Sample>,
    known: Option<&Known>,
) -> Vec<Finding> {
    // Only a sample is set against the cores.
    let cores = if sample.is_some() { CpuLimits::default().cores_of(pool) } else { CpuLimits::UNREAD };
    let evidence = Evidence { pool, past, others, cores, advised: None, growth_failed: false, has_stalled: false };
    let deadlock = diagnosis::deadlock(&evidence);
    let (causes, size) = match known {
        Some(known) => (Vec::new(), known.size.clone()),
        None => {
            let verdict = diagnosis::causes(&evidence, deadlock.is_some());
            // A moment's arrivals are no rate, so only the news that threads are of no use is taken from it.
            let is_useless =
                verdict.causes.iter().any(|cause| matches!(cause.finding.code, Stalled | Contended | ShutdownHeld));
            (verdict.causes, if is_useless { verdict.size } else { Size::Unmeasured })
        }
    };
    let symptoms = diagnosis::symptoms(&evidence, sample, &size, deadlock.is_some());
    let mut findings: Vec<_> =
        deadlock.into_iter().chain(causes.into_iter().map(|cause| cause.finding)).chain(symptoms).collect();
    let is_replaced = |code| {
        findings.iter().any(|new: &Finding| new.code == code || is_deadlock(new.code) && replaces(new.code, code))
    };
    let remembered = known.iter().flat_map(|known| &known.findings);
    let remembered: Vec<_> =
        remembered.filter(|old| still_applies(old.code, pool) && !is_replaced(old.code)).cloned().collect();
    findings.extend(remembered);
    findings.sort_by_key(|finding| finding.code.rank());
    findings
}

fn is_deadlock(code: FindingCode) -> bool {
    matches!(code, SelfDeadlock | PoolDeadlock)
}

/// Whether a finding of the monitor's is to be given, now that there is a fresh snapshot.
fn still_applies(code: FindingCode, pool: &Snapshot) -> bool {
    match code {
        _ if pool.state == RunState::Terminated => false,
        // The snapshot itself shows these.
        StuckTask | SpawnFailing | ScheduleFailing => false,
        SelfDeadlock | PoolDeadlock | Stalled | Contended | HeldBack => !pool.is_idle(),
        _ => !(is_saturation(code) && pool.is_idle()),
    }
}
