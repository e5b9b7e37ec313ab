//! `contended`: workers that take turns at one lock, or at something else of which there are few.

use std::collections::BTreeMap;

use super::change::{Slowdown, describe_slowdown};
use crate::diagnosis::evidence::{blame, describe_queue};
use crate::diagnosis::past::Span;
use crate::diagnosis::sizing::advise_limit;
use crate::diagnosis::words::{is_one_lock, main_place, percent, thing};
use crate::diagnosis::{Cause, Evidence, Finding, FindingCode};
use crate::raw::{Activity, Call, Target};
use crate::snapshot::Look;

/// Of four workers, one waits this much only if the lock is nearly always taken.
const LEAST_SHARE: f64 = 0.2;
const FEWEST_LOOKS: usize = 12;
const FEWEST_GLANCES_TO_INFER: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::diagnosis) enum Resource<'a> {
    Futex(u64),
    FileLock(&'a Target),
    /// Something whose waiters each sleep on a word of their own, of which this many are held at once.
    Inferred(usize),
}

impl<'a> Resource<'a> {
    fn of(look: &'a Look) -> Option<Self> {
        match look.activity.as_ref().filter(|_| !look.waits_for_a_pool)? {
            Activity::Futex { address, .. } => Some(Self::Futex(*address)),
            Activity::Io(io) if io.call == Call::Lock => Some(Self::FileLock(&io.target)),
            _ => None,
        }
    }

    fn keeps_waiting(self, look: &Look) -> bool {
        match (self, Resource::of(look)) {
            (Self::Futex(own), Some(Resource::Futex(other))) => is_one_lock(own, other),
            (Self::FileLock(own), Some(Resource::FileLock(other))) => own == other,
            (Self::Inferred(_), Some(Resource::Futex(_))) => true,
            _ => false,
        }
    }
}

/// What the workers take turns at. Turns are taken only while tasks finish.
pub(in crate::diagnosis) fn find<'a>(span: &Span<'a>, has_slowed: bool) -> Option<Resource<'a>> {
    let all = span.looks().count();
    if all < FEWEST_LOOKS || span.flow.finished == 0 {
        return None;
    }
    let mut candidates: Vec<Resource> = Vec::new();
    for look in span.looks() {
        candidates.extend(Resource::of(look).filter(|_| !candidates.iter().any(|known| known.keeps_waiting(look))));
    }
    let waiters = |resource: Resource<'a>| span.looks().filter(move |look| resource.keeps_waiting(look));
    let is_shared = |resource: &Resource<'a>| {
        let mut threads = waiters(*resource).map(|look| look.thread);
        threads.next().is_some_and(|first| threads.any(|other| other != first))
    };
    let busiest = candidates.into_iter().filter(is_shared).max_by_key(|resource| waiters(*resource).count());
    busiest
        .filter(|busiest| waiters(*busiest).count() as f64 >= LEAST_SHARE * all as f64)
        .or_else(|| infer(span).filter(|_| has_slowed))
}

/// parking_lot's locks, channels and most connection pools put each waiter to sleep on a word of its own. What gives
/// them away is that the number of workers that do not wait is never zero and hardly varies, whereas workers that wait
/// for answers of their own do so independently.
fn infer<'a>(span: &Span) -> Option<Resource<'a>> {
    let crowded = span.glances.iter().filter(|glance| glance.looks.len() >= 3);
    let free = |looks: &[Look]| looks.iter().filter(|look| !Resource::Inferred(0).keeps_waiting(look)).count() as f64;
    let counts: Vec<_> = crowded.map(|glance| (free(&glance.looks), glance.looks.len() as f64)).collect();
    let mean = |of: &dyn Fn(&(f64, f64)) -> f64| counts.iter().map(of).sum::<f64>() / counts.len() as f64;
    let (holders, workers) = (mean(&|(free, _)| *free), mean(&|(_, all)| *all));
    let (variance, by_chance) = (mean(&|(free, _)| (free - holders).powi(2)), holders * (1.0 - holders / workers));
    let is_never_free = mean(&|(free, _)| f64::from(*free == 0.0)) <= 0.04;
    let is_plain = counts.len() >= FEWEST_GLANCES_TO_INFER && holders <= 0.6 * workers && variance <= 0.35 * by_chance;
    (is_plain && is_never_free).then(|| Resource::Inferred(holders.round() as usize))
}

pub(in crate::diagnosis) fn contended(
    evidence: &Evidence,
    span: &Span,
    resource: Resource,
    slowed: &[Slowdown],
) -> Cause {
    let pool = evidence.pool;
    let waiters = span.looks().filter(|look| resource.keeps_waiting(look));
    let share = waiters.clone().count() as f64 / span.looks().count() as f64;
    let mut names = BTreeMap::<&str, usize>::new();
    // Whoever is not waiting holds it, and is to blame for how long that takes.
    let holders = span.looks().filter(|look| !resource.keeps_waiting(look));
    holders.clone().for_each(|look| *names.entry(&look.task).or_default() += 1 << 16);
    waiters.for_each(|look| *names.entry(&look.task).or_default() += 1);
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort_by_key(|(_, looks)| std::cmp::Reverse(*looks));

    let what = match resource {
        Resource::Futex(_) => "one lock or condition variable".to_owned(),
        Resource::FileLock(file) => format!("the lock on {}", thing(file)),
        Resource::Inferred(count) => format!("something that only {count} can hold at once"),
    };
    let holder = match main_place(holders) {
        _ if share > 0.95 => Some("no worker was seen holding it, so a thread outside the pool may".to_owned()),
        Some((place, _)) => {
            Some(format!("the workers that do not wait for it, and so may hold it, are {}", place.words))
        }
        None => None,
    };
    let mut finding = Finding {
        code: FindingCode::Contended,
        summary: format!(
            "The workers take turns at {what}, and spend {} of their time waiting for it.",
            percent(share)
        ),
        evidence: holder.into_iter().chain(slowed.first().map(describe_slowdown)).chain(describe_queue(pool)).collect(),
        culprits: blame(pool, names.iter().map(|(name, _)| *name)),
        advice: "Hold it for less time, keep I/O out from under it, or split it. More threads would only wait too."
            .into(),
        suggested_threads: None,
    };
    if let [(only, _)] = names[..] {
        advise_limit(pool, span, only, &mut finding);
    }
    Cause { finding, weight: share }
}
